//! RPM packages, as Fedora, Red Hat, SUSE and their kin publish them.

#[cfg(feature = "cli")]
mod fetch;
#[cfg(all(feature = "cli", any(test, fuzzing)))]
pub(super) mod fuzz;
#[cfg(feature = "cli")]
mod installed;
mod prove;
#[cfg(feature = "cli")]
mod recipe;
#[cfg(feature = "cli")]
mod signed_header;

pub(super) struct Rpm;

impl super::Family for Rpm {}
