//! What the verifier asks of a package family.
//!
//! Only the two ends of a chain are common to all families. At the top, [`trust`](super::trust)
//! says who vouches. At the bottom, an archive lists its members. What lies between is the family's
//! own business.

#[cfg(all(test, feature = "cli"))]
mod tests;

use std::cmp::Ordering;
use std::collections::HashSet;

use super::bundle;
use super::layout;
use super::observation::{Distribution, Observation, Package, PackageId};
use super::proof::{ArchiveFormat, Blobs, Chain, Heading, Reader, WantedMembers};
use super::trust::Trust;
use crate::messages::error::{Error, Result};
use crate::messages::text;

/// The trusted part of a family. It is pure: it reads nothing but what it is given.
pub(crate) trait Prove: Sync {
    /// Its name in observations and manifests, which is also the type in its package URLs.
    fn name(&self) -> &'static str;

    /// Follows one chain of the manifest from the top down, as far as it holds.
    ///
    /// Evidence that is missing or false is no error. It is recorded in the step where it was met.
    fn follow(&self, links: &bundle::Chain, context: &Context<'_>) -> Result<Chain>;

    fn archive_format(&self) -> &'static ArchiveFormat;

    /// Whether a repository's packages are built for this system. Any other build of a version can
    /// confirm a file, and cannot contradict one. `stated` is what the policy's `builds_for` says.
    fn is_built_for(
        &self,
        _repository: &Heading,
        _system: &Distribution,
        stated: Option<bool>,
    ) -> bool {
        stated.unwrap_or(true)
    }

    /// The package URL. `vendor` is the repository's origin or, failing that, the distribution's
    /// name.
    fn purl(&self, package: &PackageId, vendor: Option<&str>) -> String;

    /// Orders two versions as the package manager does. `None` if either is no version.
    fn compare_versions(&self, left: &str, right: &str) -> Option<Ordering>;

    /// The keyrings of its built-in publishers, by name. Holding a key approves nothing.
    fn keyrings(&self) -> &'static [(&'static str, &'static [u8])] {
        &[]
    }

    fn package_manager(&self) -> &'static PackageManager;

    /// A better next step than the general one, where the family knows of one.
    fn advice(&self, _situation: Situation<'_>) -> Option<String> {
        None
    }
}

/// What a family is given to follow a chain.
pub(crate) struct Context<'a> {
    pub(crate) blobs: &'a Blobs<'a>,
    pub(crate) trust: &'a Trust<'a>,
    pub(crate) reader: &'a dyn Reader,
    /// The names of the packages whose entries in an index matter.
    pub(crate) names: &'a HashSet<&'a str>,
    pub(crate) wanted: &'a WantedMembers,
}

/// The words with which a verdict speaks of a package manager.
pub(crate) struct PackageManager {
    pub(crate) name: &'static str,
    /// The algorithm of the checksums in its database.
    pub(crate) checksum: &'static str,
    /// Where it keeps its database. Data there that no package ships is called generated.
    pub(crate) database: &'static str,
}

pub(crate) enum Situation<'a> {
    /// The bundle has no evidence of the installed version.
    VersionNotAvailable,
    /// This suite is frozen, and the bundle has no fresh metadata of its updates.
    FrozenSuite(&'a str),
}

/// The families that a replay can judge. The first is the one that is meant where a document names
/// none.
pub(crate) struct Families(pub(crate) Vec<&'static dyn Prove>);

impl Families {
    pub(crate) fn named(&self, name: Option<&str>) -> Result<&'static dyn Prove> {
        let is_meant = |family: &&dyn Prove| name.is_none_or(|name| family.name() == name);
        self.0.iter().copied().find(is_meant).ok_or_else(|| {
            let name = text::shortened(name.unwrap_or_default(), 80);
            Error::unsupported(format!(
                "this release cannot judge the package family \"{name}\""
            ))
        })
    }

    /// A package that names no family has that of its root's database.
    pub(crate) fn of(
        &self,
        package: &Package,
        observation: &Observation,
    ) -> Result<&'static dyn Prove> {
        let of_root = observation.roots[package.root].family.as_deref();
        self.named(package.family.as_deref().or(of_root))
    }

    /// Whether a canonical path is one where a system writes files of its own.
    pub(crate) fn is_generated(&self, path: &[u8]) -> bool {
        let is_in_database = |family: &&dyn Prove| {
            super::observation::below(path, family.package_manager().database.as_bytes()).is_some()
        };
        layout::is_generated(path) || self.0.iter().any(is_in_database)
    }
}
