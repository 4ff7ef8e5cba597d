//! dpkg's database at one moment: its packages, and where the files of each one lie.

use std::collections::{BTreeMap, HashSet};
use std::io;

use rayon::prelude::*;

use super::diversions::Diversions;
use super::info::{self, Info};
use super::status::{Disputed, Origin, Record, Status};
use super::{chisel, folder, path_filters};
use crate::family::deb::prove::control_files::DATABASE;
use crate::family::deb::prove::{md5sums, package};
use crate::family::installed::{
    Content, Database, MergedFolders, NameFilter, OwnedFile, Stamp, Tree, if_present,
};
use crate::messages::text;
use crate::verify::layout;
use crate::verify::observation::{Diversion, Package, PathFilter, State};

pub(super) struct Dpkg {
    stamps: Vec<Option<Stamp>>,
    packages: Vec<Package>,
    /// In the order of `packages`.
    files: Vec<PackageFiles>,
    disputed: Disputed,
    diversions: Diversions,
    info: Info,
    merged_folders: MergedFolders,
}

struct PackageFiles {
    /// `None` if the package has no list.
    list: io::Result<Option<List>>,
    conffiles: HashSet<Vec<u8>>,
}

/// The file that names a package's files.
enum List {
    /// dpkg's own, or what Chisel's manifest gives, with a path on each line.
    Paths(Content),
    /// A distroless image has only the MD5 sums.
    Sums(Content),
}

impl Dpkg {
    /// `None` if the tree has no database.
    pub(super) fn read(tree: &dyn Tree) -> io::Result<Option<Self>> {
        // The stamps come first, so that a change during the reading shows later.
        let stamps = folder::stamps(tree);
        let Some(Status { records, disputed }) = Status::read(tree)? else {
            return Ok(None);
        };
        let diversions = Diversions::read(tree)?;
        let info = Info::read(tree)?;
        let (packages, files) = records
            .into_par_iter()
            .map(|record| read_package(tree, &info, record))
            .unzip();
        Ok(Some(Self {
            stamps,
            packages,
            files,
            disputed,
            diversions,
            info,
            merged_folders: MergedFolders::of(tree),
        }))
    }

    fn files_of(
        &self,
        package: &Package,
        files: &PackageFiles,
        filter: &NameFilter<'_>,
    ) -> Vec<OwnedFile> {
        let Ok(list) = &files.list else {
            return Vec::new();
        };
        let listed = list
            .iter()
            .flat_map(List::paths)
            .filter(|path| filter.admits(path))
            .map(|path| self.place(package, files, path));
        let control_files = self
            .info
            .control_files(&package.identity)
            .filter(|name| filter.admits(name))
            .map(|name| OwnedFile {
                path: info::path(name),
                diverted_from: None,
                configuration: false,
            });
        listed.chain(control_files).collect()
    }

    /// Finds where a listed file lies, after any diversion and with a merged `/usr`.
    fn place(&self, package: &Package, files: &PackageFiles, listed: &[u8]) -> OwnedFile {
        let listed = [b"/", &layout::relative(listed)[..]].concat();
        let diverted_to = self.diversions.destination(&listed, &package.identity.name);
        let path = diverted_to.unwrap_or(&listed);
        OwnedFile {
            path: self.merged_folders.place(path),
            configuration: files.conffiles.contains(&listed),
            diverted_from: diverted_to.is_some().then_some(listed),
        }
    }

    /// The names of the packages that have a list of files and no stanza. dpkg leaves none.
    fn forgotten_packages(&self) -> Vec<String> {
        let known: HashSet<&[u8]> = self
            .packages
            .iter()
            .map(|package| package.identity.name.as_bytes())
            .collect();
        let mut forgotten: Vec<String> = self
            .info
            .listed_packages()
            .filter(|name| !known.contains(name))
            .map(text::lossless)
            .collect();
        forgotten.sort();
        forgotten
    }
}

impl Database for Dpkg {
    fn packages(&self) -> &[Package] {
        &self.packages
    }

    fn files(&self, filter: &NameFilter<'_>) -> Vec<Vec<OwnedFile>> {
        // A diversion can give a file a wanted name that it does not have in its list.
        let filter = filter.clone().or_like(self.diversions.diverted_paths());
        (self.packages.par_iter().zip(&self.files))
            .map(|(package, files)| self.files_of(package, files, &filter))
            .collect()
    }

    fn is_current(&self, tree: &dyn Tree) -> bool {
        folder::stamps(tree) == self.stamps
    }

    /// That of dpkg itself or, failing that, the one that most packages have.
    fn architecture(&self) -> Option<String> {
        let mut votes: BTreeMap<&str, usize> = BTreeMap::new();
        for Package { identity, .. } in &self.packages {
            let is_dpkg = identity.name == "dpkg";
            let weight = if is_dpkg { self.packages.len() } else { 1 };
            *votes.entry(&identity.architecture).or_default() += weight;
        }
        votes.remove(package::ANY_ARCHITECTURE);
        let (architecture, _) = votes.into_iter().max_by_key(|(_, count)| *count)?;
        Some(architecture.to_owned())
    }

    fn unreadable_lists(&self) -> Vec<(&Package, &io::Error)> {
        (self.packages.iter().zip(&self.files))
            .filter_map(|(package, files)| Some((package, files.list.as_ref().err()?)))
            .collect()
    }

    fn contradictions(&self) -> Vec<String> {
        let mut contradictions = Vec::new();
        let forgotten = self.forgotten_packages();
        if !forgotten.is_empty() {
            contradictions.push(format!(
                "dpkg has a list of files for {}, and its status file does not say which version \
                 is installed. Restore {DATABASE}/status, or remove the list if the package is \
                 gone.",
                text::some_of(forgotten, 5)
            ));
        }
        if !self.disputed.by_distroless.is_empty() {
            contradictions.push(format!(
                "{DATABASE}/status.d gives a second version or state for {}, which was ignored. \
                 Remove the stanza that is out of date, there or in {DATABASE}/status.",
                text::some_of(&self.disputed.by_distroless, 5)
            ));
        }
        if !self.disputed.by_chisel.is_empty() {
            contradictions.push(format!(
                "{} gives a second version or state for {}, which was ignored. Build the root \
                 with one version of each package.",
                chisel::MANIFEST,
                text::some_of(&self.disputed.by_chisel, 5)
            ));
        }
        contradictions
    }

    fn diversions(&self) -> Vec<Diversion> {
        self.diversions.sorted()
    }

    fn path_filters(&self, tree: &dyn Tree) -> Vec<PathFilter> {
        path_filters::read(tree)
    }
}

/// Completes what a stanza says with what the package's other files in the database say.
fn read_package(tree: &dyn Tree, info: &Info, record: Record) -> (Package, PackageFiles) {
    let (list, state) = (List::read(tree, info, &record), state(info, &record));
    let (list, partial) = match (list, record.sliced) {
        (Ok(None), Some(sliced)) => (Ok(Some(List::Paths(sliced))), true),
        (list, _) => (list, false),
    };
    let found = list.as_ref().ok().and_then(Option::as_ref);
    let package = Package {
        state,
        partial,
        installed_at: found.and_then(|list| list.content().modified_at),
        unlisted: matches!(list, Ok(None)) && state != State::Removed,
        ..record.package
    };
    let conffiles = record.conffiles;
    (package, PackageFiles { list, conffiles })
}

/// Nobody looks for the files of a removed package, so that state is believed only where the
/// database looks as dpkg leaves it. Nothing ever removes a package from `status.d`.
fn state(info: &Info, record: &Record) -> State {
    let looks_removed = || {
        !matches!(record.origin, Origin::Distroless(_))
            && info.shows_removal_of(&record.package.identity)
    };
    match record.package.state {
        State::Removed if !looks_removed() => State::Changing,
        stated => stated,
    }
}

impl List {
    fn read(tree: &dyn Tree, info: &Info, record: &Record) -> io::Result<Option<Self>> {
        let paths = || {
            let file = if_present(tree.read(&info.list_path(&record.package.identity)));
            file.map(|file| file.map(Self::Paths))
        };
        let sums = |name: &[u8]| {
            let file = folder::read(tree, &[b"status.d/", name, b".md5sums"]);
            file.map(|file| file.map(Self::Sums))
        };
        match &record.origin {
            Origin::Dpkg => paths(),
            Origin::Chisel => Ok(None),
            Origin::Distroless(name) => sums(name),
            Origin::Both(name) => match paths()? {
                None => sums(name),
                own => Ok(own),
            },
        }
    }

    fn content(&self) -> &Content {
        match self {
            Self::Paths(content) | Self::Sums(content) => content,
        }
    }

    fn paths(&self) -> Box<dyn Iterator<Item = &[u8]> + '_> {
        match self {
            Self::Paths(file) => Box::new(folder::values(&file.bytes)),
            Self::Sums(file) => Box::new(md5sums(&file.bytes).map(|(_, path)| path)),
        }
    }
}
