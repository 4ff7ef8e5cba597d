//! What the collector asks of a family: which packages a root has, and which paths each one owns.
//!
//! Every answer is a hint. The subject can edit its package database, so an answer only says where
//! to look for evidence.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, ErrorKind, Read};

use jiff::Timestamp;

use crate::verify::layout;
use crate::verify::observation::{
    DatabaseSum, Distribution, Diversion, Package, PackageId, PathFilter, SubjectPath,
    UnsupportedManager, split,
};

/// A root file system, as a family may read it. Paths are absolute, and no link leads out of it.
pub(crate) trait Tree: Sync {
    /// Reads a regular file. One that is too large for a package database is an error.
    fn read(&self, path: &[u8]) -> io::Result<Content>;

    /// The names in a folder, sorted.
    fn list(&self, folder: &[u8]) -> io::Result<Vec<Vec<u8>>>;

    /// `None` if the path leads nowhere.
    fn stamp(&self, path: &[u8]) -> Option<Stamp>;

    /// The path without links of what a path leads to.
    fn real_path(&self, path: &[u8]) -> Option<Vec<u8>>;

    /// Whether two paths lead to one file or folder.
    fn is_same(&self, left: &[u8], right: &[u8]) -> bool;
}

pub(crate) struct Content {
    pub(crate) bytes: Vec<u8>,
    pub(crate) modified_at: Option<Timestamp>,
}

/// A value that changes when a file is written or replaced, or when a folder gains or loses a name.
/// Two trees give the same stamp only for a file that they share.
#[derive(PartialEq, Eq)]
pub(crate) struct Stamp(pub(crate) Vec<u8>);

/// The part of a family that reads hints. It never runs the package manager. A family has either one
/// database for a whole root, or any number of environments.
pub(crate) trait Installed {
    /// Reads this family's package database. `None` if the tree has none.
    fn database(&self, _tree: &dyn Tree) -> io::Result<Option<Box<dyn Database>>> {
        Ok(None)
    }

    /// Set if the tree has a database of this family in a version that is not understood.
    fn unsupported_manager(&self, _tree: &dyn Tree) -> Option<UnsupportedManager> {
        None
    }

    /// Looks for this family's environments around some observed files. A hint that cannot be read
    /// is passed over, and its files stay without a package.
    fn packages_around(&self, _tree: &dyn Tree, _paths: &[&[u8]]) -> InEnvironments {
        InEnvironments::default()
    }

    /// Whether this family is likely to read the file at this path. An image keeps such files in
    /// memory, and has to decompress a layer again for any other.
    fn may_read(&self, _path: &[u8]) -> bool {
        false
    }

    /// The checksums that the package manager keeps for one package's files.
    fn checksums(&self, _tree: &dyn Tree, _package: &Package) -> Option<Box<dyn Checksums>> {
        None
    }

    /// Whether the package manager would run the file at this path, whatever its mode is.
    fn is_install_script(&self, _tree: &dyn Tree, _path: &[u8]) -> bool {
        false
    }

    /// Whether a system that calls itself so has packages of this family. A supplied list says no more.
    fn is_used_by(&self, _system: &Distribution) -> bool {
        false
    }

    /// Spells a name and a version from another collector's list as the package manager does.
    fn normalise(&self, listed: PackageId) -> PackageId {
        listed
    }

    /// Spells a name that a user has typed, in lower case, as the package manager does.
    fn normalise_name(&self, name: &str) -> String {
        name.to_owned()
    }

    /// Whether a file of this name may be one of this family's locks. Its content decides.
    fn is_lock_name(&self, _name: &str) -> bool {
        false
    }

    /// The release that a version such as `12.5` belongs to. `None` unless the distribution, which
    /// is named by its `ID` in os-release(5), is of this family.
    fn release(&self, _distribution: &str, _version: &str) -> Option<Release> {
        None
    }

    /// A key of os-release(5) that gives the repositories' codename better than the standard one.
    fn codename_key(&self) -> Option<&'static str> {
        None
    }
}

/// What a family found around some observed files.
#[derive(Default)]
pub(crate) struct InEnvironments {
    /// Each with a prefix, and with the positions of the paths that it owns. One that owns none is
    /// there because its archive may explain a file all the same.
    pub(crate) packages: Vec<(Package, Vec<usize>)>,
    /// Folders that installers fill, and whose names do not show that.
    pub(crate) install_folders: Vec<Vec<u8>>,
}

/// One family's package database at one moment.
pub(crate) trait Database: Sync {
    /// Every package that has files on disk. No two have the same identity and `prefix`.
    /// The collector fills in `id`, `root` and `family`.
    fn packages(&self) -> &[Package];

    /// The files of each package, in the order of [`Self::packages`]. A file that `filter` refuses
    /// may be left out.
    fn files(&self, filter: &NameFilter<'_>) -> Vec<Vec<OwnedFile>>;

    /// Whether reading the database from this tree would give the same again.
    fn is_current(&self, tree: &dyn Tree) -> bool;

    /// The architecture of the system as a whole.
    fn architecture(&self) -> Option<String>;

    /// The packages whose lists of files exist and could not be read.
    fn unreadable_lists(&self) -> Vec<(&Package, &io::Error)> {
        Vec::new()
    }

    /// Where the database contradicts itself, so that it may hide a package. Each entry says so in
    /// whole sentences, with the next step. Any entry keeps a root at rest from passing.
    fn contradictions(&self) -> Vec<String> {
        Vec::new()
    }

    /// Sorted by the path that is diverted.
    fn diversions(&self) -> Vec<Diversion> {
        Vec::new()
    }

    /// Which files the package manager was told to leave out.
    fn path_filters(&self, _tree: &dyn Tree) -> Vec<PathFilter> {
        Vec::new()
    }

    /// The files that the package manager says that it left out, as their packages spell them.
    fn left_out(&self) -> Vec<SubjectPath> {
        Vec::new()
    }

    /// The public keys that the package manager holds, as text.
    fn keys(&self) -> Vec<String> {
        Vec::new()
    }
}

/// One file of one package.
pub(crate) struct OwnedFile {
    /// Where it lies in the tree, with the package's prefix and any diversion applied.
    pub(crate) path: Vec<u8>,
    /// The path under which the package ships it, if a diversion sends it elsewhere.
    pub(crate) diverted_from: Option<Vec<u8>>,
    pub(crate) configuration: bool,
}

/// The top-level folders that are links into `/usr` in one tree.
pub(crate) struct MergedFolders(Vec<&'static str>);

impl MergedFolders {
    pub(crate) fn of(tree: &dyn Tree) -> Self {
        let is_merged = |name: &&str| {
            let (top, below_usr) = (format!("/{name}"), format!("/usr/{name}"));
            tree.is_same(top.as_bytes(), below_usr.as_bytes())
        };
        Self(layout::MERGED.into_iter().filter(is_merged).collect())
    }

    /// Where a file with this absolute path lies in the tree.
    pub(crate) fn place(&self, path: &[u8]) -> Vec<u8> {
        match layout::merged_folder(path.get(1..).unwrap_or_default()) {
            Some(folder) if self.0.contains(&folder) => layout::canonical(path),
            _ => path.to_vec(),
        }
    }
}

/// The package manager's own checksums of one package's files.
pub(crate) trait Checksums: Sync {
    /// Reads `content` to its end, and compares it with the checksum for the canonical path at
    /// which the package ships it. `None` if there is no such checksum, or if reading fails.
    fn compare(&self, shipped_path: &[u8], content: &mut dyn Read) -> Option<DatabaseSum>;
}

/// A distribution's release, in the words of os-release(5).
pub(crate) struct Release {
    pub(crate) version: String,
    pub(crate) codename: Option<&'static str>,
}

/// Picks paths by their last component. A process maps a few dozen files, and a database lists
/// hundreds of thousands, so most must be passed over cheaply.
#[derive(Clone)]
pub(crate) struct NameFilter<'a> {
    /// `None` admits every name.
    names: Option<HashSet<&'a [u8]>>,
    /// One bit for each length and last byte that a name has. It refuses nearly every other name
    /// without hashing it.
    sketch: [u64; 64],
}

impl<'a> NameFilter<'a> {
    pub(crate) const EVERYTHING: Self = Self {
        names: None,
        sketch: [u64::MAX; 64],
    };

    /// Admits the paths that end in the same name as one of these.
    pub(crate) fn like(paths: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let nothing = Self {
            names: Some(HashSet::new()),
            sketch: [0; 64],
        };
        nothing.or_like(paths)
    }

    /// Admits the names of these paths too.
    pub(crate) fn or_like(mut self, paths: impl IntoIterator<Item = &'a [u8]>) -> Self {
        if let Some(names) = &mut self.names {
            for (_, name) in paths.into_iter().map(split) {
                let (row, bit) = place_in_sketch(name);
                self.sketch[row] |= bit;
                names.insert(name);
            }
        }
        self
    }

    pub(crate) fn admits(&self, path: &[u8]) -> bool {
        let (_, name) = split(path);
        let (row, bit) = place_in_sketch(name);
        self.sketch[row] & bit != 0 && self.names.as_ref().is_none_or(|names| names.contains(name))
    }
}

fn place_in_sketch(name: &[u8]) -> (usize, u64) {
    (name.len() % 64, 1 << (name.last().unwrap_or(&0) % 64))
}

/// The architecture that most packages have, apart from the one that stands for any.
pub(crate) fn usual_architecture(packages: &[Package], any: &str) -> Option<String> {
    let mut votes: BTreeMap<&str, usize> = BTreeMap::new();
    for package in packages {
        *votes.entry(&package.identity.architecture).or_default() += 1;
    }
    votes.remove(any);
    let (architecture, _) = votes.into_iter().max_by_key(|(_, count)| *count)?;
    Some(architecture.to_owned())
}

/// Turns the error for a path that does not exist into `None`.
pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        other => other.map(Some),
    }
}
