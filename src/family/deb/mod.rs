//! Debian packages, as Debian, Ubuntu and their derivatives and vendors publish them.

#[cfg(feature = "cli")]
mod fetch;
#[cfg(all(feature = "cli", any(test, fuzzing)))]
pub(super) mod fuzz;
#[cfg(feature = "cli")]
mod installed;
mod prove;
#[cfg(feature = "cli")]
mod recipe;

pub(super) struct Deb;

impl super::Family for Deb {}
