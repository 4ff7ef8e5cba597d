//! A run in order: its inputs, its start, each program, its end and its outputs.

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::encoding::digest::Digest;
use crate::verify::verdict::{Content, Declared, Reused, Verdict};

/// The name under which a run's steps are attached to its record.
pub(super) const ATTACHMENT: &str = "steps.json";

#[derive(Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "kebab-case")]
pub(super) enum Step {
    /// As it was when the run began.
    Input(HashedPath),
    Start {
        at: Timestamp,
        arguments_sha256: Digest,
    },
    Program {
        pid: u32,
        parent: Option<u32>,
        path: String,
        arguments_sha256: Digest,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        exit_code: Option<i32>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        signal: Option<i32>,
        /// The files that no earlier program had mapped.
        files: Vec<HashedPath>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        wrote: Vec<HashedPath>,
    },
    /// The written files whose program is not known. It is there whenever written files were recorded.
    Written {
        /// Whether this and the programs have them all.
        complete: bool,
        files: Vec<HashedPath>,
    },
    /// The files that belong to no program, as in a root at rest.
    Files { files: Vec<HashedPath> },
    End {
        at: Timestamp,
        exit_code: Option<i32>,
        signal: Option<i32>,
    },
    /// As it was when the run had ended.
    Output(HashedPath),
    /// Standard output or standard error, with `stdout` or `stderr` as its path.
    Stream(HashedPath),
    /// All the steps before are those of an earlier run.
    Reused(Reused),
}

#[derive(Serialize, Deserialize)]
pub(super) struct HashedPath {
    pub(super) path: String,
    pub(super) sha256: Option<Digest>,
}

impl HashedPath {
    fn of_declared(declared: &Declared, content: Option<Content>) -> Self {
        Self {
            path: declared.path.clone(),
            sha256: content.map(|content| content.sha256),
        }
    }
}

pub(super) fn of(verdict: &Verdict) -> Vec<Step> {
    let mut steps = Vec::new();
    if let Some(launch) = &verdict.subject.launch {
        for input in &launch.inputs {
            steps.push(Step::Input(HashedPath::of_declared(input, input.before)));
        }
        steps.push(Step::Start {
            at: launch.started_at,
            arguments_sha256: launch.arguments_sha256,
        });
    }
    let mut listed = HashSet::new();
    let written = verdict
        .subject
        .launch
        .as_ref()
        .and_then(|launch| launch.written.as_ref());
    let mut by_program: BTreeMap<Option<usize>, Vec<HashedPath>> = BTreeMap::new();
    for file in written.iter().flat_map(|written| &written.files) {
        let (path, sha256) = (file.path.clone(), file.sha256);
        by_program
            .entry(file.process)
            .or_default()
            .push(HashedPath { path, sha256 });
    }
    for (position, process) in verdict.subject.processes.iter().enumerate() {
        steps.push(Step::Program {
            pid: process.pid,
            parent: process.parent,
            path: process.executable.clone(),
            arguments_sha256: process.arguments_sha256,
            exit_code: process.exit_code,
            signal: process.signal,
            files: unlisted_files(verdict, process.files.iter().copied(), &mut listed),
            wrote: by_program.remove(&Some(position)).unwrap_or_default(),
        });
    }
    let files = unlisted_files(verdict, 0..verdict.files.len(), &mut listed);
    if !files.is_empty() {
        steps.push(Step::Files { files });
    }
    if let Some(launch) = &verdict.subject.launch {
        steps.extend(written.map(|written| Step::Written {
            complete: written.complete,
            files: by_program.into_values().flatten().collect(),
        }));
        steps.push(Step::End {
            at: launch.ended_at,
            exit_code: launch.exit_code,
            signal: launch.signal,
        });
        for output in &launch.outputs {
            steps.push(Step::Output(HashedPath::of_declared(output, output.after)));
        }
        for (name, stream) in launch.streams() {
            let (path, sha256) = (name.to_owned(), Some(stream.sha256));
            steps.push(Step::Stream(HashedPath { path, sha256 }));
        }
        steps.extend(launch.reused.clone().map(Step::Reused));
    }
    steps
}

/// The files with these IDs that are not in `listed`, to which they are then added.
fn unlisted_files(
    verdict: &Verdict,
    ids: impl Iterator<Item = usize>,
    listed: &mut HashSet<usize>,
) -> Vec<HashedPath> {
    ids.filter(|id| listed.insert(*id))
        .filter_map(|id| verdict.files.get(id))
        .map(|file| HashedPath {
            path: file.path.clone(),
            sha256: file.sha256,
        })
        .collect()
}
