//! Software that no package manager installs: a builder's own files, and archives that were unpacked
//! by hand. `generic` is what package URLs call it.

#[cfg(feature = "cli")]
mod fetch;
#[cfg(all(feature = "cli", any(test, fuzzing)))]
pub(super) mod fuzz;
mod prove;
#[cfg(feature = "cli")]
mod recipe;

pub(super) struct Generic;

impl super::Family for Generic {}

/// There is no database to read. The policy says where the archives lie.
#[cfg(feature = "cli")]
impl super::installed::Installed for Generic {}
