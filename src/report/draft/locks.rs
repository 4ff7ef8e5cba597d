//! Finding the lock files of the environments that a job used.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use super::quoting::quoted;
use super::table::Table;
use crate::family::{self, Family};
use crate::messages::text::counted;
use crate::resources::{disk, limits};
use crate::verify::observation::Observation;

/// A lock lies at most this many folders above a package that was installed from it.
const MOST_FOLDERS_UP: usize = 5;

struct Candidate {
    path: PathBuf,
    bytes: Vec<u8>,
    /// The observed packages that it has, by their positions.
    packages: HashSet<usize>,
}

/// As few locks as cover the observed packages. `home` is the folder that the draft goes into.
pub(super) fn tables(observation: &Observation, home: &Path) -> Vec<Table> {
    let mut candidates = Vec::new();
    for family in family::ALL {
        let paths = folders(observation, family.name())
            .into_iter()
            .flat_map(|folder| lock_files(&folder, *family));
        candidates.extend(paths.filter_map(|path| candidate(path, *family, observation)));
    }
    let mut tables = Vec::new();
    let mut covered: HashSet<usize> = HashSet::new();
    // Of two that cover as much, the earlier one is taken.
    while let Some((best, gain)) = (candidates.iter().rev())
        .map(|candidate| (candidate, candidate.packages.difference(&covered).count()))
        .max_by_key(|(_, gain)| *gain)
        .filter(|(_, gain)| *gain > 0)
    {
        covered.extend(&best.packages);
        let name = name_from(home, &best.path);
        tables.push(Table {
            explanation: format!(
                "This lock has {} that the job used. It approves every archive that it has a hash of, \
                 so review its changes as you review code.",
                counted(gain, "package")
            ),
            command: None,
            lines: vec!["[[lock]]".to_owned(), format!("file = {}", quoted(&name))],
            file: Some((name, best.bytes.clone())),
        });
    }
    tables
}

/// The working folder, this command's own, and those above each installed package.
fn folders(observation: &Observation, family: &str) -> Vec<PathBuf> {
    let working = observation
        .launch
        .as_ref()
        .map(|launch| PathBuf::from(&launch.working_folder));
    let packages = observation
        .packages
        .iter()
        .filter(|package| package.family.as_deref() == Some(family));
    let mut above = BTreeSet::new();
    for package in packages {
        let root = &observation.roots[package.root].path;
        let prefix = package
            .prefix
            .as_ref()
            .map(ToString::to_string)
            .unwrap_or_default();
        let prefix = PathBuf::from(format!("{root}/{prefix}"));
        above.extend(
            prefix
                .ancestors()
                .skip(1)
                .take(MOST_FOLDERS_UP)
                .map(Path::to_owned),
        );
    }
    working
        .into_iter()
        .chain([PathBuf::from(".")])
        .chain(above)
        .collect()
}

fn lock_files(folder: &Path, family: &dyn Family) -> BTreeSet<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let named = entries.filter(|entry| {
        entry
            .file_name()
            .to_str()
            .is_some_and(|name| family.is_lock_name(name))
    });
    named.map(|entry| entry.path()).collect()
}

fn candidate(path: PathBuf, family: &dyn Family, observation: &Observation) -> Option<Candidate> {
    let bytes = disk::read_open(disk::open_regular(&path).ok()?, &path, limits::LOCK).ok()?;
    let text = crate::encoding::saved_text::to_string(&bytes).ok()?;
    let locked = family.environments()?.read_lock(&text)?.ok()?.packages;
    let names: HashSet<&str> = locked
        .iter()
        .filter(|entry| !entry.archives().is_empty())
        .map(|entry| entry.name.as_str())
        .collect();
    let installed = observation
        .packages
        .iter()
        .filter(|package| package.family.as_deref() == Some(family.name()));
    let packages = installed.filter(|package| names.contains(package.identity.name.as_str()));
    Some(Candidate {
        path,
        bytes,
        packages: packages.map(|package| package.id).collect(),
    })
}

/// A policy names a lock by its path from the policy's own folder.
fn name_from(home: &Path, lock: &Path) -> String {
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let (home, lock) = (real(home), real(lock));
    let mut above = home.ancestors().zip(["", "../", "../../"]);
    let relative = above.find_map(|(folder, up)| {
        let rest = lock
            .strip_prefix(folder)
            .ok()
            .filter(|_| folder.parent().is_some())?;
        Some(format!("{up}{}", rest.display()))
    });
    relative.unwrap_or_else(|| lock.display().to_string())
}
