//! What the verifier asks of a family whose packages are locked, and where its locks apply.

use std::borrow::Cow;

use super::Families;
use crate::encoding::digest::Digest;
use crate::messages::error::Result;
use crate::verify::layout;
use crate::verify::observation::{Observation, Package, PackageId, SubjectPath};
use crate::verify::proof::{ArchiveFormat, Contents};
use crate::verify::trust::{
    Lock, LockedArchive, LockedPackage, LockedPackages, PackageIndex, Policy,
};

/// All paths here are canonical. A package folder is one that installers put packages into, and
/// that is known by its name.
pub(crate) trait Environments: Sync {
    /// `None` if the text is none of this family's lock files.
    fn read_lock(&self, text: &str) -> Option<Result<LockedPackages>>;

    fn archive_format(&self) -> &'static ArchiveFormat;

    /// The bytes with which each of its archives begins.
    fn archive_magic(&self) -> &'static [u8];

    fn package_folder_names(&self) -> &'static [&'static str];

    /// The name by which other code finds an installed package. An alias differs from its own.
    fn installed_name<'a>(&self, package: &'a Package) -> Cow<'a, str> {
        Cow::Borrowed(&package.identity.name)
    }

    /// Whether an installer that is asked for the one version may install the other.
    fn is_same_version(&self, locked: &str, installed: &str) -> bool {
        locked == installed
    }

    /// Whether a locked archive is this build, going by its file's name.
    fn is_build(&self, _file_name: &str, _package: &PackageId) -> bool {
        true
    }

    /// Whether a locked archive holds source, from which an installer builds other files.
    fn is_source(&self, _file_name: &str) -> bool {
        false
    }

    /// Whether the file is one of the installers' own notes, which no program runs.
    fn is_record(&self, path: &[u8]) -> bool;

    /// The package manager that the file is part of, if it lies in a package folder as one.
    fn package_manager_at(&self, _path: &[u8]) -> Option<&'static str> {
        None
    }

    /// Whether an installer that follows these locks would make the link.
    fn makes_link(&self, link: &Link<'_>, locks: &[&PackageIndex]) -> bool;

    /// Whether an installer can have written this file for a package that is the project's own.
    fn may_be_editable(&self, sha256: Digest, path: &[u8], package: &Package) -> bool;
}

/// A symlink in an environment.
pub(crate) struct Link<'a> {
    pub(crate) path: &'a [u8],
    /// With every further link followed.
    pub(crate) destination: &'a [u8],
    /// The locked archives that speak for an observed file there, each with its package's prefix.
    pub(crate) archives: Vec<(&'a [u8], &'a Contents)>,
}

/// One family's locks in a policy.
pub(crate) struct LockScope<'a> {
    pub(crate) family: &'static str,
    pub(crate) rules: &'static dyn Environments,
    locks: Vec<(&'a Lock, &'a PackageIndex)>,
}

impl<'a> LockScope<'a> {
    /// One for each family that can be locked, whether the policy locks it or not.
    pub(crate) fn all(families: &Families, policy: &'a Policy) -> Vec<Self> {
        let scope = |family: &&dyn super::Prove| {
            Some(Self::new(family.name(), family.environments()?, policy))
        };
        families.0.iter().filter_map(scope).collect()
    }

    pub(crate) fn new(
        family: &'static str,
        rules: &'static dyn Environments,
        policy: &'a Policy,
    ) -> Self {
        let of_family = |lock: &'a Lock| Some((lock, lock.packages(family)?));
        Self {
            family,
            rules,
            locks: policy.locks.iter().filter_map(of_family).collect(),
        }
    }

    pub(crate) fn has_locks(&self) -> bool {
        !self.locks.is_empty()
    }

    /// The locks whose `paths` take in this one.
    pub(crate) fn locks_at(&self, path: &[u8]) -> Vec<(&'a Lock, &'a PackageIndex)> {
        self.locks
            .iter()
            .copied()
            .filter(|(lock, _)| lock.covers(path))
            .collect()
    }

    /// Whether a file of this family at this path has to be locked. The package manager that runs
    /// a job is no dependency of it, unless it lies in the project or a lock says so.
    pub(crate) fn applies(&self, path: &[u8], observation: &Observation) -> bool {
        let locks = self.locks_at(path);
        let is_toolchain = self.rules.package_manager_at(path).is_some_and(|manager| {
            observation
                .in_working_folder(&SubjectPath::from(path))
                .is_none()
                && locks
                    .iter()
                    .all(|(_, index)| index.named(manager).next().is_none())
        });
        !is_toolchain && (!locks.is_empty() || !self.has_locks())
    }

    /// Whether a package's hints are to be followed. Those of one package in the folder of another
    /// are not, so that swapping two locked packages does not pass.
    pub(crate) fn admits(&self, package: &'a Package, observation: &Observation) -> bool {
        let (own, installed) = (&package.identity.name, self.rules.installed_name(package));
        let is_alias = || {
            self.entries(package)
                .any(|(_, entry)| entry.aliases.iter().any(|alias| *alias == installed))
        };
        self.applies(&path_in(package), observation) && (*own == installed || is_alias())
    }

    /// What the locks say under an installed package's name, of any version.
    pub(crate) fn entries(
        &self,
        package: &'a Package,
    ) -> impl Iterator<Item = (&'a Lock, &'a LockedPackage)> + use<'a> {
        let name = &package.identity.name;
        self.locks_at(&path_in(package))
            .into_iter()
            .flat_map(move |(lock, index)| {
                let own = index.named(name).filter(move |entry| entry.name == *name);
                own.map(move |entry| (lock, entry))
            })
    }

    /// The archives, with a usable hash, from which the installed version can have come unbuilt.
    pub(crate) fn archives(&self, package: &'a Package) -> Vec<(&'a Lock, &'a LockedArchive)> {
        let entries = self
            .entries(package)
            .filter(|(_, entry)| self.may_be_version(entry, &package.identity));
        let archives = entries
            .flat_map(|(lock, entry)| entry.archives().iter().map(move |archive| (lock, archive)));
        archives
            .filter(|(_, archive)| archive.hash.is_usable() && !self.is_source(archive))
            .collect()
    }

    /// True also if the lock gives no version.
    pub(crate) fn may_be_version(&self, entry: &LockedPackage, package: &PackageId) -> bool {
        entry
            .version
            .as_ref()
            .is_none_or(|locked| self.rules.is_same_version(locked, &package.version))
    }

    pub(crate) fn is_source(&self, archive: &LockedArchive) -> bool {
        archive
            .file_name
            .as_ref()
            .is_some_and(|name| self.rules.is_source(name))
    }

    /// True also if the lock does not say which file it is.
    pub(crate) fn may_be_build(&self, archive: &LockedArchive, package: &PackageId) -> bool {
        archive
            .file_name
            .as_ref()
            .is_none_or(|name| self.rules.is_build(name, package))
    }

    /// The observation without the hints that these scopes do not admit. Without any lock, files in
    /// environments are thereby judged as files that no package claims.
    pub(crate) fn narrow<'o: 'a>(
        scopes: &[Self],
        observation: &'o Observation,
        families: &Families,
    ) -> Result<Cow<'o, Observation>> {
        let of_packages = families.of_each(observation)?;
        let is_kept = |package: &'o Package| {
            let family = of_packages[package.id];
            let admits =
                |scope: &Self| scope.family == family.name() && scope.admits(package, observation);
            family.environments().is_none() || scopes.iter().any(admits)
        };
        Ok(observation.with_packages(&Vec::from_iter(observation.packages.iter().map(is_kept))))
    }
}

/// A path that lies directly in the package's prefix.
fn path_in(package: &Package) -> Vec<u8> {
    let prefix = package.prefix.as_ref().map_or(&[][..], |prefix| &prefix.0);
    layout::canonical(&[prefix, b"/", package.identity.name.as_bytes()].concat())
}
