//! Asking each family for its package database in a root, and recording the packages.

use std::collections::{HashMap, HashSet};
use std::io;

use crate::family::installed::{Database, Tree};
use crate::family::{self, Family};
use crate::verify::observation::{Observation, Package, PackageId, Root, SubjectPath};

/// The result of reading one family's database in one root, at one moment.
pub(super) struct Reading {
    pub(super) family: &'static dyn Family,
    /// `Ok(None)` if the root has no database of this family.
    pub(super) result: io::Result<Option<Box<dyn Database>>>,
}

/// What tells the packages of one family in one root apart: the prefix and the identity.
type Key = (Option<SubjectPath>, PackageId);

fn key(package: &Package) -> Key {
    (package.prefix.clone(), package.identity.clone())
}

impl Reading {
    pub(super) fn new(family: &'static dyn Family, tree: &dyn Tree) -> Self {
        let result = family.database(tree);
        Self { family, result }
    }

    pub(super) fn of_every_family(tree: &dyn Tree) -> Vec<Self> {
        let read = |family: &&'static dyn Family| Self::new(*family, tree);
        family::ALL.iter().map(read).collect()
    }

    pub(super) fn database(&self) -> Option<&dyn Database> {
        self.result.as_ref().ok()?.as_deref()
    }

    pub(super) fn packages(&self) -> &[Package] {
        self.database().map_or(&[], Database::packages)
    }

    /// Whether a database was read, and this tree still has that very one.
    pub(super) fn is_current(&self, tree: &dyn Tree) -> bool {
        self.database()
            .is_some_and(|database| database.is_current(tree))
    }

    /// A root's own fields describe the first family that has a database in it.
    pub(super) fn describe_root(&self, root: &mut Root) {
        let Some(database) = self.database() else {
            return;
        };
        for key in database.keys() {
            if !root.keys.contains(&key) {
                root.keys.push(key);
            }
        }
        if root.family.is_none() {
            root.family = Some(self.family.name().to_owned());
            root.architecture = database.architecture();
            root.diversions = Some(database.diversions());
        } else if self.describes(root) {
            // This is a second reading, so the database has changed, and no one table of diversions
            // applies to all that was observed.
            root.architecture = database.architecture();
            root.diversions = None;
        }
    }

    /// Whether the root's own fields are about this family.
    pub(super) fn describes(&self, root: &Root) -> bool {
        root.family.as_deref() == Some(self.family.name())
    }

    /// What could not be read, as entries for an observation's `losses`.
    pub(super) fn losses(&self, root: &SubjectPath) -> Vec<String> {
        let loss = |what: &str, error: &io::Error| {
            let next_step = match error.kind() {
                io::ErrorKind::PermissionDenied => "Run as root",
                _ => "Repair the database",
            };
            format!("cannot read {what} in the root {root}: {error}. {next_step}.")
        };
        let lost_list = |(package, error): (&Package, &io::Error)| {
            loss(&format!("the file list of {}", package.identity), error)
        };
        match &self.result {
            Err(error) => vec![loss("the package database", error)],
            Ok(None) => Vec::new(),
            Ok(Some(database)) => (database.unreadable_lists().into_iter())
                .map(lost_list)
                .collect(),
        }
    }
}

/// The packages that were neither installed, removed nor changed between two readings of a
/// database.
pub(super) struct Unchanged(HashSet<Key>);

impl Unchanged {
    pub(super) fn between(before: &Reading, after: &Reading) -> Self {
        let earlier: HashMap<Key, &Package> = (before.packages().iter())
            .map(|package| (key(package), package))
            .collect();
        let is_unchanged = |later: &&Package| {
            earlier.get(&key(later)).is_some_and(|earlier| {
                earlier.state == later.state && earlier.installed_at == later.installed_at
            })
        };
        let unchanged = after.packages().iter().filter(is_unchanged);
        Self(unchanged.map(key).collect())
    }

    pub(super) fn contains(&self, package: &Package) -> bool {
        self.0.contains(&key(package))
    }
}

/// The ids that an observation has given to one family's packages in one root.
pub(super) struct PackageIds {
    root: usize,
    family: &'static str,
    ids: HashMap<Key, usize>,
}

impl PackageIds {
    pub(super) fn of(observation: &Observation, root: usize, family: &dyn Family) -> Self {
        let family = family.name();
        let ids = (observation.packages.iter())
            .filter(|package| package.root == root && package.family.as_deref() == Some(family))
            .map(|package| (key(package), package.id))
            .collect();
        Self { root, family, ids }
    }

    /// Adds a database's package to the observation unless it is there, and gives its id.
    pub(super) fn record(&mut self, package: &Package, observation: &mut Observation) -> usize {
        *self.ids.entry(key(package)).or_insert_with(|| {
            let id = observation.packages.len();
            observation.packages.push(Package {
                id,
                root: self.root,
                family: Some(self.family.to_owned()),
                ..package.clone()
            });
            id
        })
    }
}
