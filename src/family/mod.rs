//! The package families. Each is one folder, and one line in [`ALL`].
//!
//! A family has three parts. `prove` follows a chain of evidence, and is pure and trusted.
//! `installed` reads hints from a root's package database. `fetch` finds evidence.

mod apk;
mod deb;
mod generic;
#[cfg(feature = "cli")]
pub(crate) mod installed;
mod npm;
mod pypi;
#[cfg(feature = "cli")]
pub(crate) mod recipe;
mod rpm;

use crate::messages::error::Result;
#[cfg(feature = "cli")]
use crate::retain::{Fetch, Fetchers};
use crate::verify::family::{Families, Prove};
use crate::verify::trust::{BuiltIn, BuiltInKeyring, LockedPackages};

/// Every family. The first is the one that is meant where a document names none.
pub(crate) const ALL: &[&dyn Family] = &[
    &deb::Deb,
    &rpm::Rpm,
    &apk::Apk,
    &pypi::Pypi,
    &npm::Npm,
    &generic::Generic,
];

/// The entry points to each family's parsers.
#[cfg(all(feature = "cli", any(test, fuzzing)))]
pub(crate) mod fuzz {
    pub use super::apk::fuzz::*;
    pub use super::deb::fuzz::*;
    pub use super::generic::fuzz::*;
    pub use super::npm::fuzz::*;
    pub use super::pypi::fuzz::*;
    pub use super::rpm::fuzz::*;
}

/// All that the command needs of a family.
#[cfg(feature = "cli")]
pub(crate) trait Family: Prove + installed::Installed + Fetch + recipe::Recipe {}

/// All that the verifier alone needs of a family.
#[cfg(not(feature = "cli"))]
pub(crate) trait Family: Prove {}

pub(crate) fn provers() -> Families {
    Families(ALL.iter().map(|family| *family as &dyn Prove).collect())
}

#[cfg(feature = "cli")]
pub(crate) fn fetchers() -> Fetchers {
    Fetchers(ALL.iter().map(|family| *family as &dyn Fetch).collect())
}

/// The publishers and the readers of locks that come with the program.
pub(crate) fn built_in() -> BuiltIn {
    let keyrings = |family: &&'static dyn Family| {
        let (keyrings, family) = (family.keyrings().iter(), family.name());
        keyrings.map(move |(name, bytes)| BuiltInKeyring {
            name,
            family,
            bytes,
        })
    };
    let signed = ALL.iter().filter(|family| family.environments().is_none());
    BuiltIn {
        read_lock,
        policy: include_str!("../../policy/built-in.toml"),
        keyrings: ALL.iter().flat_map(keyrings).collect(),
        signed_families: signed.map(|family| family.name()).collect(),
    }
}

fn read_lock(text: &str) -> Option<(&'static str, Result<LockedPackages>)> {
    ALL.iter()
        .find_map(|family| Some((family.name(), family.environments()?.read_lock(text)?)))
}

pub(crate) fn named(name: &str) -> Option<&'static dyn Family> {
    ALL.iter().copied().find(|family| family.name() == name)
}

/// The family that a package URL such as `pkg:TYPE/...` names.
pub(crate) fn of_purl(purl: &str) -> Option<&'static dyn Family> {
    named(purl.parse::<packageurl::PackageUrl<'_>>().ok()?.ty())
}
