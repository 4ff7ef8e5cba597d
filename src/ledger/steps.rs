//! A run in order: its inputs, its start, each program, its end and its outputs.

use std::collections::HashSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::encoding::digest::Digest;
use crate::verify::verdict::{Content, Declared, Verdict};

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
    for process in &verdict.subject.processes {
        steps.push(Step::Program {
            pid: process.pid,
            parent: process.parent,
            path: process.executable.clone(),
            arguments_sha256: process.arguments_sha256,
            exit_code: process.exit_code,
            signal: process.signal,
            files: unlisted_files(verdict, process.files.iter().copied(), &mut listed),
        });
    }
    let files = unlisted_files(verdict, 0..verdict.files.len(), &mut listed);
    if !files.is_empty() {
        steps.push(Step::Files { files });
    }
    if let Some(launch) = &verdict.subject.launch {
        steps.push(Step::End {
            at: launch.ended_at,
            exit_code: launch.exit_code,
            signal: launch.signal,
        });
        for output in &launch.outputs {
            steps.push(Step::Output(HashedPath::of_declared(output, output.after)));
        }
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
