//! Hints from a package database: which package claims which observed file.

use std::collections::{HashMap, HashSet};
use std::io;

use rayon::prelude::*;

use super::database::{Database, Installed, Owned, split};
use super::rootfs::RootFs;
use crate::chain::deb;
use crate::observation::{Claim, File, Kind, Observation, Package, SubjectPath};

/// What one state of the database says of a file that may be from another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Bearing {
    Certain,
    Uncertain,
    None,
}

/// A file's id, a position among the database's packages, and the claim without its package's id.
type Found = (usize, usize, Claim);

/// The ids of the observed files, by their path in the root.
type ByPath<'a> = HashMap<&'a [u8], Vec<usize>>;

/// Adds claims to the files of one root. `is_replaced` is asked about each file after the database
/// has been read.
pub(super) fn annotate(
    root: &RootFs,
    id: usize,
    observation: &mut Observation,
    is_replaced: impl Fn(&[u8], &File) -> bool,
) {
    let database = Database::load(root);
    if matches!(database, Ok(Some(_))) {
        for position in 0..observation.files.len() {
            let file = &observation.files[position];
            if file.root == id
                && file.kind == Kind::Regular
                && is_replaced(observation.path_in_root(file), file)
            {
                observation.files[position].replaced = true;
            }
        }
    }
    add(&database, Some(root), id, observation, |_, _, _| Bearing::Certain);
}

/// Adds the claims of a database that was read earlier, in a root that may be gone.
pub(super) fn add(
    database: &io::Result<Option<Database>>,
    root: Option<&RootFs>,
    id: usize,
    observation: &mut Observation,
    bearing: impl Fn(&File, &[u8], &Installed) -> Bearing,
) {
    let place = observation.roots[id].path.clone();
    let lost = |what: &str, error: &io::Error| {
        format!("cannot read {what} in the root {place}: {error}. Run as root, or repair the database.")
    };
    let database = match database {
        Ok(Some(database)) => database,
        Ok(None) => return,
        Err(error) => return observation.losses.push(lost("the package database", error)),
    };
    observation.roots[id].family = Some(deb::FAMILY.to_owned());
    observation.roots[id].architecture = database.architecture();
    for package in &database.packages {
        let unread = package.list.as_ref().err();
        observation
            .losses
            .extend(unread.map(|error| lost(&format!("the file list of {}", package.identity), error)));
    }

    let (found, missing) = search(database, root, id, observation);
    if let Some(unchecked) = &mut observation.roots[id].unchecked {
        unchecked.missing = missing;
    }
    let mut ids: HashMap<usize, usize> = HashMap::new();
    for (file, position, claim) in found {
        let (installed, seen) = (&database.packages[position], &observation.files[file]);
        let bearing = bearing(seen, observation.path_in_root(seen), installed);
        if bearing == Bearing::None {
            continue;
        }
        let package =
            *ids.entry(position).or_insert_with(|| package_id(installed, id, &mut observation.packages));
        let claim = Claim { package, uncertain: claim.uncertain || bearing == Bearing::Uncertain, ..claim };
        let claims = &mut observation.files[file].claims;
        if !claims.contains(&claim) {
            claims.push(claim);
        }
    }
}

fn package_id(installed: &Installed, root: usize, packages: &mut Vec<Package>) -> usize {
    packages
        .iter()
        .position(|known| known.root == root && known.identity == installed.identity)
        .unwrap_or_else(|| {
            let (id, identity) = (packages.len(), installed.identity.clone());
            packages.push(Package {
                id,
                root,
                identity,
                installed_at: installed.installed_at,
                source: installed.source.clone(),
            });
            id
        })
}

/// The claims, and under a walk at rest the listed paths that do not exist.
fn search(
    database: &Database,
    root: Option<&RootFs>,
    id: usize,
    observation: &Observation,
) -> (Vec<Found>, Vec<SubjectPath>) {
    let files = || observation.files.iter().filter(|file| file.root == id && file.kind == Kind::Regular);
    let mut by_path = ByPath::new();
    files().for_each(|file| by_path.entry(observation.path_in_root(file)).or_default().push(file.id));
    let at_rest = root.filter(|_| observation.roots[id].unchecked.is_some());
    let replaced: Vec<&File> = files().filter(|file| file.replaced && file.is_code()).collect();
    let names = (at_rest.is_none() && replaced.is_empty())
        .then(|| by_path.keys().map(|path| split(path).1).collect());
    let lists = database.files(names.as_ref());

    let (mut found, mut others) = (Vec::new(), Vec::new());
    for (position, owned) in every(&lists) {
        let whole = database.packages[position].whole;
        match by_path.get(owned.path.as_slice()) {
            Some(files) => {
                let claim = claim(owned, owned.diverted_from.as_deref(), whole);
                found.extend(files.iter().map(|file| (*file, position, claim.clone())));
            }
            None if whole && at_rest.is_some() => others.push(owned.path.as_slice()),
            None => {}
        }
    }
    others.sort_unstable();
    others.dedup();
    let missing = others
        .into_par_iter()
        .filter(|path| at_rest.is_some_and(|root| root.find_link(path).is_err()))
        .map(Into::into)
        .collect();
    if let Some(root) = root {
        found.extend(behind_moved_folders(database, root, &lists, &by_path, &found));
    }
    // An upgrade often renames a library, and then nothing claims the old name. Its successor's
    // package is the place to look.
    for file in replaced {
        if !found.iter().any(|(claimed, ..)| *claimed == file.id) {
            let stem = library_stem(observation.path_in_root(file));
            let successors = every(&lists).filter(|(_, owned)| library_stem(&owned.path) == stem);
            found.extend(
                successors
                    .map(|(position, _)| (file.id, position, Claim { uncertain: true, ..Claim::default() })),
            );
        }
    }
    (found, missing)
}

fn every(lists: &[Vec<Owned>]) -> impl Iterator<Item = (usize, &Owned)> {
    lists.iter().enumerate().flat_map(|(position, list)| list.iter().map(move |owned| (position, owned)))
}

fn claim(owned: &Owned, diverted_from: Option<&[u8]>, whole: bool) -> Claim {
    Claim {
        package: 0,
        diverted_from: diverted_from.map(Into::into),
        configuration: owned.configuration,
        uncertain: !whole,
    }
}

/// A folder that the administrator moved behind a symlink gives its files another path. They keep
/// their claims, as if diverted.
fn behind_moved_folders(
    database: &Database,
    root: &RootFs,
    lists: &[Vec<Owned>],
    by_path: &ByPath<'_>,
    found: &[Found],
) -> Vec<Found> {
    let claimed: HashSet<usize> = found.iter().map(|(file, ..)| *file).collect();
    let mut strays: HashMap<&[u8], Vec<(&[u8], usize)>> = HashMap::new();
    for (path, files) in by_path {
        let (folder, name) = split(path);
        for file in files.iter().filter(|file| !claimed.contains(file)) {
            strays.entry(name).or_default().push((folder, *file));
        }
    }
    let mut moved = Vec::new();
    for (position, owned) in every(lists) {
        let (folder, name) = split(&owned.path);
        let Some(strays) = strays.get(name).filter(|_| root.find_direct(folder).is_err()) else { continue };
        let shipped = owned.diverted_from.as_ref().unwrap_or(&owned.path);
        let claim = claim(owned, Some(shipped), database.packages[position].whole);
        let behind = strays.iter().filter(|(real, _)| root.is_same(real, folder));
        moved.extend(behind.map(|(_, file)| (*file, position, claim.clone())));
    }
    moved
}

/// The path up to where its last component begins to name a version or a type.
fn library_stem(path: &[u8]) -> &[u8] {
    let name = split(path).0.len();
    let end = path[name..]
        .windows(2)
        .position(|pair| pair[0] == b'.' || (pair[0] == b'-' && pair[1].is_ascii_digit()));
    &path[..end.map_or(path.len(), |end| name + end)]
}
