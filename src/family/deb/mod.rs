//! Debian packages, as Debian, Ubuntu and their derivatives and vendors publish them.

#[cfg(feature = "cli")]
mod fetch;
#[cfg(feature = "cli")]
mod installed;
pub(crate) mod prove;
#[cfg(feature = "cli")]
mod recipe;

pub(super) struct Deb;

impl super::Family for Deb {}
