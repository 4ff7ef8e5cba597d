//! Locks: hashes that the reviewer approves. Like a publisher's key, a lock comes with the policy,
//! and never from a bundle.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use super::pattern::PathPattern;
use super::{LockedFiles, LockedHash, LockedPackage, LockedPackages, Origin, Spellings};
use crate::encoding::digest::Digest;
use crate::encoding::saved_text;
use crate::messages::error::{Error, Result};
use crate::resources::limits;

/// Reads a package manager's lock file, and names its family. `None` if no family knows the text.
pub(crate) type ReadLock = fn(&str) -> Option<(&'static str, Result<LockedPackages>)>;

#[derive(Debug, Clone)]
pub(crate) struct Lock {
    /// As the policy or the command line names it.
    pub(crate) file: String,
    /// Of its text, as UTF-8 with LF line ends.
    pub(crate) digest: Digest,
    /// Where it was read. Only the search for archives uses this.
    pub(crate) location: Option<PathBuf>,
    /// Where it may speak. If this is empty, anywhere.
    pub(crate) paths: Vec<PathPattern>,
    pub(crate) reason: Option<String>,
    pub(crate) content: LockContent,
}

#[derive(Debug, Clone)]
pub(crate) enum LockContent {
    Packages(PackageIndex),
    Files(LockedFiles),
}

/// A lock's packages, for looking them up.
#[derive(Debug, Clone)]
pub(crate) struct PackageIndex {
    pub(crate) family: &'static str,
    pub(crate) locked: LockedPackages,
    hashes: HashSet<LockedHash>,
    /// Positions in `locked`, by name and by alias.
    by_name: HashMap<String, Vec<usize>>,
    /// The project's own folders.
    pub(crate) folders: Vec<String>,
}

impl Lock {
    /// Recognises a lock by its content. `under` is where a list's relative paths lie.
    pub(super) fn read(
        file: &str,
        bytes: &[u8],
        under: Option<&str>,
        read_lock: ReadLock,
    ) -> Result<Self> {
        limits::LOCK.check(bytes.len())?;
        let text = saved_text::with_line_feeds(&saved_text::decode(bytes));
        let content = match (LockedFiles::read(&text, under), under) {
            (Some(files), _) => LockContent::Files(files?),
            (None, None) => {
                let (family, locked) =
                    read_lock(&saved_text::to_string(&text)?).ok_or_else(unknown_form)?;
                LockContent::Packages(PackageIndex::new(family, locked?))
            }
            (None, Some(_)) => {
                return Err(Error::new(
                    "`under` is for a sha256sum list, and this is none",
                    "Remove `under`. To confine a lock of packages, use `paths`.",
                ));
            }
        };
        Ok(Self {
            file: file.to_owned(),
            digest: Digest::of(&text),
            location: None,
            paths: Vec::new(),
            reason: None,
            content,
        })
    }

    /// For people: the kind of file.
    pub(crate) fn format(&self) -> &'static str {
        match &self.content {
            LockContent::Packages(index) => index.locked.format,
            LockContent::Files(_) => "sha256sum list",
        }
    }

    /// `None` unless it locks packages of this family.
    pub(crate) fn packages(&self, family: &str) -> Option<&PackageIndex> {
        match &self.content {
            LockContent::Packages(index) if index.family == family => Some(index),
            _ => None,
        }
    }

    pub(crate) fn files(&self) -> Option<&LockedFiles> {
        match &self.content {
            LockContent::Files(files) => Some(files),
            LockContent::Packages(_) => None,
        }
    }

    pub(crate) fn covers(&self, path: &[u8]) -> bool {
        let matches = |pattern: &PathPattern| pattern.matches(&Spellings::of(path));
        self.paths.is_empty() || self.paths.iter().any(matches)
    }
}

fn unknown_form() -> Error {
    Error::new(
        "it is no lock file that distproof knows",
        "Give a package manager's lock file with hashes, or a sha256sum list. The manual's page on \
         locks names every format.",
    )
}

impl PackageIndex {
    fn new(family: &'static str, locked: LockedPackages) -> Self {
        let (mut hashes, mut folders) = (HashSet::new(), Vec::new());
        let mut by_name: HashMap<String, Vec<usize>> = HashMap::new();
        for (position, package) in locked.packages.iter().enumerate() {
            hashes.extend(
                package
                    .archives()
                    .iter()
                    .map(|archive| archive.hash.clone()),
            );
            if let Origin::Folder(folder) = &package.origin {
                folders.push(folder.clone());
            }
            for name in package.aliases.iter().chain([&package.name]) {
                by_name.entry(name.clone()).or_default().push(position);
            }
        }
        Self {
            family,
            locked,
            hashes,
            by_name,
            folders,
        }
    }

    /// Whether the lock has either hash of an archive.
    pub(crate) fn approves(&self, sha256: Digest, sha512: Option<&[u8]>) -> bool {
        self.hashes.contains(&LockedHash::Sha256(sha256))
            || sha512.is_some_and(|hash| self.hashes.contains(&LockedHash::Sha512(hash.to_vec())))
    }

    /// The packages that have this name or this alias.
    pub(crate) fn named(&self, name: &str) -> impl Iterator<Item = &LockedPackage> + use<'_> {
        let positions = self.by_name.get(name).into_iter().flatten();
        positions.map(|position| &self.locked.packages[*position])
    }
}
