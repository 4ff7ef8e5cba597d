//! Python's wheels, as pip, uv and Poetry install them under a lock.

#[cfg(feature = "cli")]
mod fetch;
#[cfg(all(feature = "cli", any(test, fuzzing)))]
pub(super) mod fuzz;
#[cfg(feature = "cli")]
mod installed;
mod prove;
#[cfg(feature = "cli")]
mod provenance;
#[cfg(feature = "cli")]
mod recipe;

pub(super) struct Pypi;

impl super::Family for Pypi {}
