//! APK packages of version 2, as Alpine and Wolfi publish them.

#[cfg(feature = "cli")]
mod fetch;
#[cfg(all(feature = "cli", any(test, fuzzing)))]
pub(super) mod fuzz;
#[cfg(feature = "cli")]
mod installed;
mod prove;
#[cfg(feature = "cli")]
mod recipe;

pub(super) struct Apk;

impl super::Family for Apk {}
