//! Changes in files, in links, and in which files are missing.

use std::collections::BTreeSet;

use serde::Serialize;

use super::change::{Change, ChangeKind, changes, refined};
use super::places::Places;
use super::{Pair, PathKey};
use crate::encoding::digest::Digest;
use crate::verify::verdict::{File, Status, Verdict};

/// All that is compared of a file.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct FileState<'a> {
    pub(super) status: &'static str,
    pub(super) reason: Option<&'a str>,
    pub(super) blocking: bool,
    pub(super) sha256: Option<Digest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) kind: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) link_target: Option<&'a str>,
    /// Absent unless each side that has the path records its mode.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) mode: Option<u32>,
    #[serde(skip)]
    pub(super) is_mismatch: bool,
}

pub(super) fn states<'a>(pair: Pair<'a>) -> Vec<Change<PathKey, FileState<'a>>> {
    let places = Places::of(pair);
    let with_paths = |verdict: &'a Verdict| {
        verdict
            .files
            .iter()
            .map(move |file| (places.key(verdict, file), file))
    };
    // A supplied list has no modes, and that is no change of mode.
    let without_mode: BTreeSet<PathKey> = (pair.into_iter().flat_map(with_paths))
        .filter(|(_, file)| file.mode.is_none())
        .map(|(path, _)| path)
        .collect();
    let with_state = |(path, file): (PathKey, &'a File)| {
        let state = FileState {
            status: file.status.name(),
            reason: file.reason.as_deref(),
            blocking: file.blocking,
            sha256: file.sha256.filter(|_| !places.ignores_bytes_of(file)),
            kind: file.kind.as_deref(),
            link_target: file.link_target.as_deref(),
            mode: file.mode.filter(|_| !without_mode.contains(&path)),
            is_mismatch: file.status == Status::Mismatch,
        };
        (path, vec![state])
    };
    let sides = pair.map(|verdict| with_paths(verdict).map(with_state));
    refined(changes(sides), most_important_difference)
}

fn most_important_difference(change: &Change<PathKey, FileState<'_>>) -> ChangeKind {
    if differs(change, |state| (state.status, state.reason, state.blocking)) {
        ChangeKind::FileStatus
    } else if differs(change, |state| state.kind) {
        ChangeKind::FileKind
    } else if differs(change, |state| state.link_target) {
        ChangeKind::LinkTarget
    } else if differs(change, |state| (state.status, state.sha256)) {
        ChangeKind::Content
    } else {
        ChangeKind::Mode
    }
}

/// Whether the two sides differ in this part of their values.
fn differs<V, T: Ord>(change: &Change<PathKey, V>, part: impl Fn(&V) -> T) -> bool {
    let parts = |side: &BTreeSet<V>| side.iter().map(&part).collect::<BTreeSet<T>>();
    parts(&change.before) != parts(&change.after)
}

pub(super) fn link_targets(pair: Pair<'_>) -> Vec<Change<PathKey, &str>> {
    if pair.iter().any(|verdict| verdict.links.is_none()) {
        return Vec::new();
    }
    changes(pair.map(|verdict| {
        verdict.links.iter().flatten().map(|link| {
            let path = PathKey::within_root(verdict, link.root, &link.path);
            (path, vec![link.target.as_str()])
        })
    }))
}

pub(super) fn missing(pair: Pair<'_>) -> Vec<Change<PathKey, &str>> {
    let mut missing = changes(pair.map(|verdict| {
        verdict.missing.iter().map(|missing| {
            let path = PathKey::within_root(verdict, missing.root, &missing.path);
            let package = missing.package.iter().map(|package| package.name.as_str());
            (path, package.collect())
        })
    }));
    // Whether the package is known depends on the evidence, and is no change of the root.
    missing.retain(|change| change.kind != ChangeKind::Changed);
    missing
}
