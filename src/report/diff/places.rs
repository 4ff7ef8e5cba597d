//! Paths that stay the same when a project and its environment move to another folder.

use super::{Pair, PathKey};
use crate::family;
use crate::messages::text::lossless;
use crate::verify::layout::{last_name, parent, up_to_folder};
use crate::verify::reason::Reason;
use crate::verify::verdict::{File, Verdict};

/// How the files of two verdicts are told apart.
#[derive(Clone, Copy)]
pub(super) enum Places {
    /// By their whole paths.
    Absolute,
    /// Files in an environment go by their paths from its package folder on, and a project's files
    /// by their paths from the working folder.
    Movable,
}

impl Places {
    pub(super) fn of(pair: Pair<'_>) -> Self {
        let knows_environments =
            |verdict: &&Verdict| verdict.subject.imports.is_some() || !verdict.locks.is_empty();
        if pair.iter().all(knows_environments) {
            Self::Movable
        } else {
            Self::Absolute
        }
    }

    pub(super) fn key(self, verdict: &Verdict, file: &File) -> PathKey {
        let movable = match self {
            Self::Absolute => None,
            Self::Movable => in_environment(file).or_else(|| in_working_folder(verdict, file)),
        };
        movable.map_or_else(
            || PathKey::within_root(verdict, file.root, &file.path),
            |path| PathKey { path },
        )
    }

    /// Whether an installer has written the environment's own folder into the file.
    pub(super) fn ignores_bytes_of(self, file: &File) -> bool {
        let is_a_record = || {
            !file.code && file.reason() == Some(Reason::Generated) && in_environment(file).is_some()
        };
        matches!(self, Self::Movable) && (file.by_installer || is_a_record())
    }
}

/// Such as `site-packages/six.py` or `bin/pytest`. A system's own packages stay where they are.
fn in_environment(file: &File) -> Option<String> {
    let path = file.path.as_bytes();
    let owner = file
        .package
        .as_ref()
        .and_then(|package| family::of_purl(&package.purl));
    if owner.is_some_and(|family| family.environments().is_none()) {
        return None;
    }
    let mut rules = family::ALL
        .iter()
        .filter_map(|family| family.environments());
    let package_folder = rules.find_map(|rules| up_to_folder(path, rules.package_folder_names()));
    let folder = package_folder.or(owner.map(|_| parent(path)))?;
    Some(lossless(
        &[last_name(folder), &path[folder.len()..]].concat(),
    ))
}

fn in_working_folder(verdict: &Verdict, file: &File) -> Option<String> {
    let folder = &verdict.subject.launch.as_ref()?.working_folder;
    let rest = file.path.strip_prefix(folder)?.strip_prefix('/')?;
    file.package.is_none().then(|| format!("./{rest}"))
}
