//! Changes in how programs were run: their arguments, and a launch's inputs and outputs.

use serde::Serialize;

use super::change::{Change, changes};
use super::{Pair, PathKey};
use crate::encoding::digest::Digest;
use crate::verify::verdict::{Launch, Process, Verdict};

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct ProgramKey {
    /// The path of its executable; absent for the command of a launch.
    pub(super) program: Option<String>,
}

/// A digest is absent where the path did not exist.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Input {
    /// When the run began.
    pub(super) sha256: Option<Digest>,
    pub(super) sha256_after_run: Option<Digest>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Output {
    /// When the run had ended; absent if the path did not exist.
    pub(super) sha256: Option<Digest>,
}

pub(super) fn arguments(pair: Pair<'_>) -> Vec<Change<ProgramKey, Digest>> {
    changes(pair.map(|verdict| arguments_in(verdict).into_iter()))
}

/// Of a launch, only the command counts. What it starts often gets new temporary names in each run.
fn arguments_in(verdict: &Verdict) -> Vec<(ProgramKey, Vec<Digest>)> {
    if let Some(launch) = &verdict.subject.launch {
        return vec![(ProgramKey { program: None }, vec![launch.arguments_sha256])];
    }
    let of_process = |process: &Process| {
        let executable = PathKey::within_root(verdict, process.root, &process.executable);
        let program = Some(executable.path);
        (ProgramKey { program }, vec![process.arguments_sha256])
    };
    verdict.subject.processes.iter().map(of_process).collect()
}

pub(super) fn inputs(pair: Pair<'_>) -> Vec<Change<PathKey, Input>> {
    changes(pair.map(|verdict| {
        let inputs = verdict
            .subject
            .launch
            .iter()
            .flat_map(|launch| &launch.inputs);
        inputs.map(|declared| {
            let input = Input {
                sha256: declared.before.map(|content| content.sha256),
                sha256_after_run: declared.after.map(|content| content.sha256),
            };
            (PathKey::as_declared(&declared.path), vec![input])
        })
    }))
}

pub(super) fn outputs(pair: Pair<'_>) -> Vec<Change<PathKey, Output>> {
    changes(pair.map(|verdict| {
        let outputs = verdict
            .subject
            .launch
            .iter()
            .flat_map(|launch| &launch.outputs);
        outputs.map(|declared| {
            let sha256 = declared.after.map(|content| content.sha256);
            (
                PathKey::as_declared(&declared.path),
                vec![Output { sha256 }],
            )
        })
    }))
}

/// They are compared only if both runs hashed them.
pub(super) fn streams(pair: Pair<'_>) -> Vec<Change<PathKey, Output>> {
    let sides =
        pair.map(|verdict| Vec::from_iter(verdict.subject.launch.iter().flat_map(Launch::streams)));
    if sides.iter().any(Vec::is_empty) {
        return Vec::new();
    }
    changes(sides.map(|streams| {
        streams.into_iter().map(|(name, stream)| {
            (
                PathKey {
                    path: name.to_owned(),
                },
                vec![Output {
                    sha256: Some(stream.sha256),
                }],
            )
        })
    }))
}
