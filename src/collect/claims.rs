//! Hints from a package database: which package claims which observed file.

use std::collections::{HashMap, HashSet};

use rayon::prelude::*;

use super::database::{PackageIds, Reading};
use super::root_tree::{Inode, RootTree};
use crate::family::installed::{Database, NameFilter, OwnedFile};
use crate::verify::observation::{
    Claim, File, Kind, Observation, Package, State, SubjectPath, split,
};
use crate::verify::proof::matches_by_hash;

/// Whether a database's word about a package applies to a file that was observed at another moment.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Applies {
    Yes,
    /// The file may be from another version of the package.
    Perhaps,
    No,
}

/// A claim whose package has no id in the observation yet.
struct Found<'a> {
    file: usize,
    package: &'a Package,
    claim: Claim,
}

/// Adds claims to the files of one root, from its databases as they are now. `is_replaced` is asked
/// about each file after the databases have been read.
pub(super) fn annotate(
    root: &dyn RootTree,
    root_id: usize,
    observation: &mut Observation,
    is_replaced: impl Fn(&[u8], &File) -> bool,
) {
    let readings = Reading::of_every_family(root);
    if readings.iter().any(|reading| reading.database().is_some()) {
        for id in 0..observation.files.len() {
            let file = &observation.files[id];
            if file.root == root_id
                && file.kind == Kind::Regular
                && is_replaced(observation.path_in_root(file), file)
            {
                observation.files[id].replaced = true;
            }
        }
    }
    for reading in &readings {
        add(reading, Some(root), root_id, observation, |_, _, _| {
            Applies::Yes
        });
    }
}

/// Adds the claims of a database that was read earlier, in a root that may be gone by now.
/// `applies` is given a file, its path in the root, and a package that claims it.
///
/// For a root at rest, the result is the paths that installed packages list and that do not exist.
pub(super) fn add(
    reading: &Reading,
    root: Option<&dyn RootTree>,
    root_id: usize,
    observation: &mut Observation,
    applies: impl Fn(&File, &[u8], &Package) -> Applies,
) -> Vec<SubjectPath> {
    let recorded_root = &mut observation.roots[root_id];
    reading.describe_root(recorded_root);
    let root_at_rest = root.filter(|_| recorded_root.unchecked.is_some());
    let losses = reading.losses(&recorded_root.path);
    if reading.family.must_be_asked_for() {
        let by_family = losses
            .into_iter()
            .map(|loss| (reading.family.name().to_owned(), loss));
        recorded_root.unread_databases.extend(by_family);
    } else {
        observation.losses.extend(losses);
    }
    let Some(database) = reading.database() else {
        return Vec::new();
    };

    let search = Search::new(database, root_id, observation);
    let found = search.claims(root);
    let missing = root_at_rest.map_or_else(Vec::new, |root| search.missing_paths(root));

    let mut ids = PackageIds::of(observation, root_id, reading.family);
    for mut found in found {
        let file = &observation.files[found.file];
        match applies(file, observation.path_in_root(file), found.package) {
            Applies::Yes => {}
            Applies::Perhaps => found.claim.uncertain = true,
            Applies::No => continue,
        }
        found.claim.package = ids.record(found.package, observation);
        let claims = &mut observation.files[found.file].claims;
        if !claims.contains(&found.claim) {
            claims.push(found.claim);
        }
    }
    // A package without a list may ship any file that no other claims. Only its archive can say.
    let is_unclaimed = |file: &File| file.root == root_id && matches_by_hash(file, observation);
    if observation.files.iter().any(is_unclaimed) {
        for package in database
            .packages()
            .iter()
            .filter(|package| package.unlisted)
        {
            ids.record(package, observation);
        }
    }
    missing
}

/// The observed files of one root, beside the files that one database lists.
struct Search<'d, 'o> {
    packages: &'d [Package],
    /// In the order of `packages`.
    lists: Vec<Vec<OwnedFile>>,
    /// The ids of the observed files, by their path in the root.
    observed: HashMap<&'o [u8], Vec<usize>>,
    /// The id and path of each file of code that its path no longer leads to.
    replaced: Vec<(usize, &'o [u8])>,
}

impl<'d, 'o> Search<'d, 'o> {
    fn new(database: &'d dyn Database, root_id: usize, observation: &'o Observation) -> Self {
        let is_at_rest = observation.roots[root_id].unchecked.is_some();
        // Every package shares its folders with others, so a claim on one would say nothing.
        let can_be_claimed = |file: &&File| {
            file.root == root_id
                && (file.kind == Kind::Regular || (is_at_rest && file.kind != Kind::Folder))
        };
        let mut observed: HashMap<&[u8], Vec<usize>> = HashMap::new();
        let mut replaced = Vec::new();
        for file in observation.files.iter().filter(can_be_claimed) {
            let path = observation.path_in_root(file);
            observed.entry(path).or_default().push(file.id);
            if file.replaced && file.is_code() {
                replaced.push((file.id, path));
            }
        }
        // Missing files and the successors of replaced ones have names that were not observed.
        let filter = if is_at_rest || !replaced.is_empty() {
            NameFilter::EVERYTHING
        } else {
            NameFilter::like(observed.keys().copied())
        };
        Self {
            packages: database.packages(),
            lists: database.files(&filter),
            observed,
            replaced,
        }
    }

    fn listed(&self) -> impl Iterator<Item = (&'d Package, &OwnedFile)> {
        (self.packages.iter().zip(&self.lists))
            .flat_map(|(package, list)| list.iter().map(move |owned| (package, owned)))
    }

    /// Each step looks only at the files that the steps before it left without a claim.
    fn claims(&self, root: Option<&dyn RootTree>) -> Vec<Found<'d>> {
        let claimed = |found: &[Found<'_>]| found.iter().map(|found| found.file).collect();
        let mut found = self.at_listed_paths();
        if let Some(root) = root {
            found.extend(self.behind_moved_folders(root, &claimed(&found)));
        }
        if !self.replaced.is_empty() {
            found.extend(self.successors_of_replaced(&claimed(&found)));
        }
        found
    }

    fn at_listed_paths(&self) -> Vec<Found<'d>> {
        let mut found = Vec::new();
        for (package, owned) in self.listed() {
            let files = self.observed.get(&owned.path[..]).into_iter().flatten();
            found.extend(files.map(|file| Found {
                file: *file,
                package,
                claim: claim(package, owned),
            }));
        }
        found
    }

    /// A folder that the administrator moved behind a symlink gives its files another path. They
    /// keep their claims, as if they were diverted.
    ///
    /// Thousands of files can share one name, so they are matched by the inode of their folder, and
    /// each folder is looked up only once.
    fn behind_moved_folders(
        &self,
        root: &dyn RootTree,
        claimed: &HashSet<usize>,
    ) -> Vec<Found<'d>> {
        let mut unclaimed_by_name: HashMap<&[u8], Vec<(&[u8], usize)>> = HashMap::new();
        for (path, files) in &self.observed {
            let (folder, name) = split(path);
            for file in files.iter().filter(|file| !claimed.contains(file)) {
                let same_name = unclaimed_by_name.entry(name).or_default();
                same_name.push((folder, *file));
            }
        }

        let mut moved_folders: HashMap<&[u8], Option<Inode>> = HashMap::new();
        let mut real_folders: HashMap<&[u8], Option<Inode>> = HashMap::new();
        let mut unclaimed_by_place: HashMap<(Inode, &[u8]), Vec<usize>> = HashMap::new();
        let mut indexed_names = HashSet::new();
        let mut found = Vec::new();
        for (package, owned) in self.listed() {
            let (folder, name) = split(&owned.path);
            let Some(same_name) = unclaimed_by_name.get(name) else {
                continue;
            };
            let moved_to = moved_folders.entry(folder);
            let Some(moved_to) = *moved_to.or_insert_with(|| inode_behind_link(root, folder))
            else {
                continue;
            };
            if indexed_names.insert(name) {
                for (real, file) in same_name {
                    let inode = real_folders.entry(real);
                    if let Some(inode) = *inode.or_insert_with(|| root.inode_at(real)) {
                        let same_place = unclaimed_by_place.entry((inode, name)).or_default();
                        same_place.push(*file);
                    }
                }
            }
            let shipped_path = owned.diverted_from.as_ref().unwrap_or(&owned.path);
            let files = unclaimed_by_place.get(&(moved_to, name));
            found.extend(files.into_iter().flatten().map(|file| Found {
                file: *file,
                package,
                claim: Claim {
                    diverted_from: Some(shipped_path.as_slice().into()),
                    by_diversion: false,
                    ..claim(package, owned)
                },
            }));
        }
        found
    }

    /// An upgrade often renames a library, and then nothing claims the old name. The package of its
    /// successor is the place to look.
    fn successors_of_replaced(&self, claimed: &HashSet<usize>) -> Vec<Found<'d>> {
        let mut by_stem: HashMap<&[u8], Vec<usize>> = HashMap::new();
        for (file, path) in &self.replaced {
            if !claimed.contains(file) {
                by_stem.entry(library_stem(path)).or_default().push(*file);
            }
        }
        let mut found = Vec::new();
        for (package, owned) in self.listed() {
            let files = by_stem.get(library_stem(&owned.path));
            found.extend(files.into_iter().flatten().map(|file| Found {
                file: *file,
                package,
                claim: Claim {
                    uncertain: true,
                    ..Claim::default()
                },
            }));
        }
        found
    }

    fn missing_paths(&self, root: &dyn RootTree) -> Vec<SubjectPath> {
        let mut unobserved: Vec<&[u8]> = self
            .listed()
            .filter(|(package, _)| package.state == State::Installed)
            .map(|(_, owned)| owned.path.as_slice())
            .filter(|path| !self.observed.contains_key(path))
            .collect();
        unobserved.sort_unstable();
        unobserved.dedup();
        unobserved
            .into_par_iter()
            .filter(|path| !root.has_entry(path))
            .map(Into::into)
            .collect()
    }
}

fn claim(package: &Package, owned: &OwnedFile) -> Claim {
    Claim {
        package: 0,
        diverted_from: owned.diverted_from.as_deref().map(Into::into),
        by_diversion: owned.diverted_from.is_some(),
        configuration: owned.configuration,
        uncertain: package.state != State::Installed,
    }
}

/// The folder that a path leads to, if there is a symlink on the way.
fn inode_behind_link(root: &dyn RootTree, folder: &[u8]) -> Option<Inode> {
    if root.is_reached_without_links(folder) {
        return None;
    }
    root.inode_at(folder)
}

/// The path up to where its last component begins to name a version or a type.
fn library_stem(path: &[u8]) -> &[u8] {
    let name = split(path).0.len();
    let end = path[name..]
        .windows(2)
        .position(|pair| pair[0] == b'.' || (pair[0] == b'-' && pair[1].is_ascii_digit()));
    &path[..end.map_or(path.len(), |end| name + end)]
}
