//! What the verifier asks of a package family.
//!
//! Only the two ends of a chain are common to all families. At the top, [`trust`](super::trust)
//! says who vouches. At the bottom, an archive lists its members. What lies between is the family's
//! own business.

mod environments;
#[cfg(all(test, feature = "cli"))]
mod tests;

use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};

pub(crate) use self::environments::{Environments, Link, LockScope};
use super::bundle;
use super::layout;
use super::observation::{Distribution, Observation, Package, PackageId};
use super::proof::{Blobs, Chain, Contents, Heading, Reader, WantedMembers};
use super::trust::Trust;
use crate::encoding::digest::Digest;
use crate::messages::error::{Error, Result};
use crate::messages::text;

/// The trusted part of a family. It is pure: it reads nothing but what it is given.
pub(crate) trait Prove: Sync {
    /// Its name in observations and manifests, which is also the type in its package URLs.
    fn name(&self) -> &'static str;

    /// Follows one chain of the manifest from the top down, as far as it holds. Archives under
    /// several locks come back as one chain for each lock.
    ///
    /// Evidence that is missing or false is no error. It is recorded in the step where it was met.
    fn follow(&self, links: &bundle::Chain, context: &Context<'_>) -> Result<Vec<Chain>>;

    /// The chains from the bundle's attestations to the observed files that they name.
    fn follow_attestations(&self, _context: &Context<'_>) -> Result<Vec<Chain>> {
        Ok(Vec::new())
    }

    /// Whether its files are copied or unpacked by hand, so that no database lists them.
    fn has_no_installer(&self) -> bool {
        false
    }

    /// Set if its packages are approved by a lock, and installed in environments.
    fn environments(&self) -> Option<&'static dyn Environments> {
        None
    }

    /// Whether its packages can be installed below any folder, and not only at the root.
    fn allows_prefixes(&self) -> bool {
        self.environments().is_some()
    }

    /// An archive's table as it lies once the package is installed below its prefix.
    fn install(&self, archive: &Contents, prefix: &[u8], _package: &Package) -> Contents {
        archive.below(prefix)
    }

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

    /// Whether an archive's variant is the one that the installed package should have.
    fn is_same_build(&self, variant: Option<&String>, installed: &Package) -> bool {
        variant == installed.variant.as_ref()
    }

    /// Whether a policy has to ask for this family, by a publisher's `families` or by approving a
    /// signer. Until it does, its pins and excuses treat the family's files as unpackaged.
    fn must_be_asked_for(&self) -> bool {
        false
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

    /// Set if a system keeps one database of its packages.
    fn package_manager(&self) -> Option<&'static PackageManager> {
        None
    }

    /// A better next step than the general one, where the family knows of one.
    fn advice(&self, _situation: Situation<'_>) -> Option<String> {
        None
    }
}

/// What a family is given to follow a chain.
pub(crate) struct Context<'a> {
    pub(crate) observation: &'a Observation,
    pub(crate) blobs: &'a Blobs<'a>,
    pub(crate) trust: &'a Trust<'a>,
    pub(crate) reader: &'a dyn Reader,
    /// The names of the packages whose entries in an index matter.
    pub(crate) names: &'a HashSet<&'a str>,
    pub(crate) wanted: &'a WantedMembers,
    /// The SHA-256 of each observed file whose SHA-512 was recorded, by the latter.
    pub(crate) by_sha512: &'a HashMap<&'a str, Digest>,
}

/// The words with which a verdict speaks of a package manager.
pub(crate) struct PackageManager {
    pub(crate) name: &'static str,
    /// The algorithm of the checksums in its database.
    pub(crate) checksum: &'static str,
    /// The folders in which it may keep its database. Data there that no package ships is called
    /// generated.
    pub(crate) database: &'static [&'static str],
}

pub(crate) enum Situation<'a> {
    /// The bundle has no evidence of the version that is installed on this system.
    VersionNotAvailable(Option<&'a Distribution>),
    /// The policy approves nobody who vouches for the package's archive.
    NotApproved,
    /// Nobody signed the package, and no signed index lists it.
    NotSigned,
    /// The package's files are signed only by a weak hash.
    WeakDigest,
    /// This suite is frozen, and the bundle has no fresh metadata of its updates.
    FrozenSuite(&'a str),
    /// No fresh, signed index lists a build that the publisher of this name signed.
    NotListed(&'a str),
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
    fn of(&self, package: &Package, observation: &Observation) -> Result<&'static dyn Prove> {
        let of_root = observation.roots[package.root].family.as_deref();
        let family = self.named(package.family.as_deref().or(of_root))?;
        if package.prefix.is_some() && !family.allows_prefixes() {
            return Err(Error::new(
                format!(
                    "the observation gives {} a prefix, which its family does not allow",
                    package.identity
                ),
                "The file is damaged; get it again from whoever made it.",
            ));
        }
        Ok(family)
    }

    /// The family of each package of an observation.
    pub(crate) fn of_each(&self, observation: &Observation) -> Result<Vec<&'static dyn Prove>> {
        observation
            .packages
            .iter()
            .map(|package| self.of(package, observation))
            .collect()
    }

    /// Whether a canonical path is one where a system writes files of its own.
    pub(crate) fn is_generated(&self, path: &[u8]) -> bool {
        let managers = self.0.iter().filter_map(|family| family.package_manager());
        let mut folders = managers.flat_map(|manager| manager.database);
        let holds_it = |folder: &&str| super::observation::below(path, folder.as_bytes()).is_some();
        layout::is_generated(path) || folders.any(holds_it)
    }
}
