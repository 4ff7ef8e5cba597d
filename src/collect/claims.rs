//! Hints from a package database: which package claims which observed file.

use std::collections::{HashMap, HashSet};
use std::io;

use rayon::prelude::*;

use super::database::{Database, Installed, Owned};
use super::rootfs::RootFs;
use crate::family::deb::prove;
use crate::verify::observation::{
    Claim, File, Kind, Observation, PackageId, State, SubjectPath, split,
};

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
    add(&database, Some(root), id, observation, |_, _, _| {
        Bearing::Certain
    });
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
        format!(
            "cannot read {what} in the root {place}: {error}. Run as root, or repair the database."
        )
    };
    let database = match database {
        Ok(Some(database)) => database,
        Ok(None) => return,
        Err(error) => return observation.losses.push(lost("the package database", error)),
    };
    let recorded = &mut observation.roots[id];
    // A root that is given a second database has changed, and no one table of diversions holds for it.
    recorded.diversions = recorded.family.is_none().then(|| database.diversions());
    recorded.family = Some(prove::FAMILY.to_owned());
    recorded.architecture = database.architecture();
    for package in &database.packages {
        let unread = package.list.as_ref().err();
        observation.losses.extend(
            unread.map(|error| lost(&format!("the file list of {}", package.identity), error)),
        );
    }

    let (found, missing) = search(database, root, id, observation);
    if let Some(unchecked) = &mut observation.roots[id].unchecked {
        unchecked.missing = missing;
    }
    let mut packages = Packages::of(observation, id);
    for (file, position, claim) in found {
        let (installed, seen) = (&database.packages[position], &observation.files[file]);
        let bearing = bearing(seen, observation.path_in_root(seen), installed);
        if bearing == Bearing::None {
            continue;
        }
        let package = packages.id(installed, observation);
        let claim = Claim {
            package,
            uncertain: claim.uncertain || bearing == Bearing::Uncertain,
            ..claim
        };
        let claims = &mut observation.files[file].claims;
        if !claims.contains(&claim) {
            claims.push(claim);
        }
    }
    // A package without a list may ship any file that no other claims, and only its archive can say.
    if observation
        .files
        .iter()
        .any(|file| file.root == id && crate::verify::proof::matches_by_hash(file, observation))
    {
        for unlisted in database
            .packages
            .iter()
            .filter(|package| package.is_unlisted())
        {
            packages.id(unlisted, observation);
        }
    }
}

/// The ids of one root's packages in an observation.
pub(super) struct Packages {
    root: usize,
    ids: HashMap<PackageId, usize>,
}

impl Packages {
    pub(super) fn of(observation: &Observation, root: usize) -> Self {
        let known = observation
            .packages
            .iter()
            .filter(|package| package.root == root);
        Self {
            root,
            ids: known
                .map(|package| (package.identity.clone(), package.id))
                .collect(),
        }
    }

    /// Adds the package to the observation, unless it is there.
    pub(super) fn id(&mut self, installed: &Installed, observation: &mut Observation) -> usize {
        if let Some(id) = self.ids.get(&installed.identity) {
            return *id;
        }
        let id = observation.packages.len();
        observation.packages.push(installed.describe(id, self.root));
        self.ids.insert(installed.identity.clone(), id);
        id
    }
}

/// The claims, and under a walk at rest the listed paths that do not exist.
fn search(
    database: &Database,
    root: Option<&RootFs>,
    id: usize,
    observation: &Observation,
) -> (Vec<Found>, Vec<SubjectPath>) {
    let at_rest = root.filter(|_| observation.roots[id].unchecked.is_some());
    // Every package shares its folders with others, so a claim on one would say nothing.
    let can_be_claimed =
        |kind: Kind| kind == Kind::Regular || (at_rest.is_some() && kind != Kind::Folder);
    let files = || {
        observation
            .files
            .iter()
            .filter(|file| file.root == id && can_be_claimed(file.kind))
    };
    let mut by_path = ByPath::new();
    files().for_each(|file| {
        by_path
            .entry(observation.path_in_root(file))
            .or_default()
            .push(file.id)
    });
    let replaced: Vec<&File> = files()
        .filter(|file| file.replaced && file.is_code())
        .collect();
    let names = (at_rest.is_none() && replaced.is_empty())
        .then(|| by_path.keys().map(|path| split(path).1).collect());
    let lists = database.files(names.as_ref());

    let (mut found, mut others) = (Vec::new(), Vec::new());
    for (position, owned) in every(&lists) {
        let state = database.packages[position].state;
        match by_path.get(owned.path.as_slice()) {
            Some(files) => {
                let claim = claim(owned, state);
                found.extend(files.iter().map(|file| (*file, position, claim.clone())));
            }
            None if state == State::Installed && at_rest.is_some() => {
                others.push(owned.path.as_slice())
            }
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
        found.extend(behind_moved_folders(
            database, root, &lists, &by_path, &found,
        ));
    }
    // An upgrade often renames a library, and then nothing claims the old name. Its successor's
    // package is the place to look.
    for file in replaced {
        if !found.iter().any(|(claimed, ..)| *claimed == file.id) {
            let stem = library_stem(observation.path_in_root(file));
            let successors = every(&lists).filter(|(_, owned)| library_stem(&owned.path) == stem);
            found.extend(successors.map(|(position, _)| {
                (
                    file.id,
                    position,
                    Claim {
                        uncertain: true,
                        ..Claim::default()
                    },
                )
            }));
        }
    }
    (found, missing)
}

fn every(lists: &[Vec<Owned>]) -> impl Iterator<Item = (usize, &Owned)> {
    lists
        .iter()
        .enumerate()
        .flat_map(|(position, list)| list.iter().map(move |owned| (position, owned)))
}

fn claim(owned: &Owned, state: State) -> Claim {
    Claim {
        package: 0,
        diverted_from: owned.diverted_from.as_deref().map(Into::into),
        by_diversion: owned.diverted_from.is_some(),
        configuration: owned.configuration,
        uncertain: state != State::Installed,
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
        let Some(strays) = strays
            .get(name)
            .filter(|_| root.find_direct(folder).is_err())
        else {
            continue;
        };
        let shipped = owned.diverted_from.as_ref().unwrap_or(&owned.path);
        let claim = Claim {
            diverted_from: Some(shipped.as_slice().into()),
            by_diversion: false,
            ..claim(owned, database.packages[position].state)
        };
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
