//! The two records that a verdict gives: the run, and what was concluded about it.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Ledger;
use super::append::reused_id;
use super::record::Draft;
use crate::encoding::digest::Digest;
use crate::messages::error::{Error, Result};
use crate::messages::progress::Progress;
use crate::verify::verdict::{Content, Declared, File, Launch, Outcome, Status, Summary, Verdict};

pub(super) const RUN: &str = "run";
pub(super) const VERDICT: &str = "verdict";
/// The attachment of a run.
pub(super) const STEPS: &str = "steps.json";
/// The attached verdict has them all.
const MOST_UNVERIFIED: usize = 200;

#[derive(Serialize, Deserialize)]
pub(super) struct RunFacts {
    pub(super) observation: Digest,
    pub(super) subject: String,
    pub(super) ended_at: jiff::Timestamp,
    pub(super) launch: Option<Launch>,
    /// Of the attached steps, and so of the whole run in its order.
    pub(super) run_sha256: Digest,
}

#[derive(Serialize, Deserialize)]
pub(super) struct VerdictFacts {
    pub(super) outcome: Outcome,
    pub(super) command_failed: bool,
    pub(super) summary: Summary,
    pub(super) bundle: Digest,
    pub(super) policy: Digest,
    pub(super) not_verified: Vec<OpenFile>,
    pub(super) not_covered: Vec<String>,
    /// `NAME=VERSION` of each package, proved or only claimed. With `digests`, it lets a search skip the attachment.
    pub(super) packages: BTreeSet<String>,
    /// The same for their source packages, by which advisories go.
    pub(super) sources: BTreeSet<String>,
    /// Of each file and archive.
    pub(super) digests: BTreeSet<Digest>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct OpenFile {
    pub(super) path: String,
    pub(super) status: Status,
    pub(super) reason: Option<String>,
    pub(super) blocking: bool,
}

/// The run in order: its inputs, each program with the files that it was the first to map, its end, its outputs.
fn steps(verdict: &Verdict) -> Vec<Value> {
    let launch = verdict.subject.launch.iter();
    let declared = |step: &str, declared: &Declared, content: Option<Content>| json!({ "step": step, "path": declared.path, "sha256": content.map(|content| content.sha256) });
    let mut seen = HashSet::new();
    let mut new_files = |ids: &mut dyn Iterator<Item = usize>| {
        let files = ids
            .filter(|id| seen.insert(*id))
            .filter_map(|id| verdict.files.get(id));
        files
            .map(|file| json!({ "path": file.path, "sha256": file.sha256 }))
            .collect::<Vec<_>>()
    };
    let mut steps: Vec<Value> = launch
        .clone()
        .flat_map(|launch| &launch.inputs)
        .map(|input| declared("input", input, input.before))
        .collect();
    steps.extend(launch.clone().map(|launch| json!({ "step": "start", "at": launch.started_at, "arguments_sha256": launch.arguments_sha256 })));
    for process in &verdict.subject.processes {
        steps.push(json!({
            "step": "program",
            "pid": process.pid,
            "parent": process.parent,
            "path": process.executable,
            "arguments_sha256": process.arguments_sha256,
            "files": new_files(&mut process.files.iter().copied()),
        }));
    }
    let rest = new_files(&mut (0..verdict.files.len()));
    steps.extend((!rest.is_empty()).then(|| json!({ "step": "files", "files": rest })));
    steps.extend(launch.clone().map(|launch| json!({ "step": "end", "at": launch.ended_at, "exit_code": launch.exit_code, "signal": launch.signal })));
    steps.extend(
        launch
            .flat_map(|launch| &launch.outputs)
            .map(|output| declared("output", output, output.after)),
    );
    steps
}

fn facts(verdict: &Verdict) -> VerdictFacts {
    let mut open: Vec<_> = verdict
        .files
        .iter()
        .filter(|file| file.status != Status::Verified)
        .collect();
    open.sort_by_key(|file| (file.status != Status::Mismatch, !file.blocking));
    let archives = verdict
        .chains
        .iter()
        .flat_map(|chain| &chain.indexes)
        .flat_map(|index| &index.archives);
    VerdictFacts {
        outcome: verdict.outcome,
        command_failed: verdict.command_failed(),
        summary: verdict.summary.clone(),
        bundle: verdict.bundle.sha256,
        policy: verdict.policy.sha256,
        not_verified: (open.into_iter().take(MOST_UNVERIFIED))
            .map(|file| OpenFile {
                path: file.path.clone(),
                status: file.status,
                reason: file.reason.clone(),
                blocking: file.blocking,
            })
            .collect(),
        not_covered: verdict.not_covered.clone(),
        packages: verdict
            .files
            .iter()
            .filter_map(|file| file.package.as_ref())
            .map(|package| format!("{}={}", package.name, package.version))
            .collect(),
        sources: verdict
            .files
            .iter()
            .filter_map(File::source)
            .map(|(name, version)| format!("{name}={version}"))
            .collect(),
        digests: verdict
            .files
            .iter()
            .filter_map(|file| file.sha256)
            .chain(archives.map(|archive| archive.sha256))
            .collect(),
    }
}

impl Ledger {
    /// Gives the IDs of the run and the verdict. A run that is there already gets one more verdict.
    pub(crate) fn record(
        &self,
        verdict: &Verdict,
        id: Option<&str>,
        links: &[String],
        progress: &dyn Progress,
    ) -> Result<[String; 2]> {
        if verdict.cache {
            return Err(Error::new(
                "a verdict that used the cache cannot be recorded",
                "Leave out --cache.",
            ));
        }
        let observation = verdict.observation.sha256;
        let run_id = id.map_or_else(
            || format!("run-{:.16}", observation.to_string()),
            str::to_owned,
        );
        let steps = self.attach(
            STEPS,
            &crate::encoding::json::canonical(&steps(verdict))?[..],
        )?;
        let whole = self.attach("verdict.json", &crate::encoding::json::write(verdict)?[..])?;
        let subject = &verdict.subject;
        let run = RunFacts {
            observation,
            subject: subject.kind.clone(),
            ended_at: subject.ended_at,
            launch: subject.launch.clone(),
            run_sha256: steps.sha256,
        };
        let mut verdict_id = format!("{run_id}-verdict");
        self.append(progress, |index| {
            let mut links: Vec<String> = links.iter().map(|link| link.trim().to_owned()).collect();
            let mut drafts = Vec::new();
            match index.find(&run_id)?.map(|known| {
                (
                    known.kind == RUN,
                    serde_json::from_str::<RunFacts>(known.observed.get()),
                )
            }) {
                Some((true, Ok(known))) if known.observation == observation => {}
                Some(_) => return Err(reused_id(&run_id)),
                None => {
                    let (id, links, supplied) = (
                        run_id.clone(),
                        std::mem::take(&mut links),
                        verdict.labels.clone(),
                    );
                    drafts.push(Draft {
                        id,
                        kind: RUN,
                        links,
                        supplied,
                        observed: json!(run),
                        files: vec![steps],
                    });
                }
            }
            for number in 2.. {
                if index.find(&verdict_id)?.is_none() {
                    break;
                }
                verdict_id = format!("{run_id}-verdict-{number}");
            }
            links.insert(0, run_id.clone());
            drafts.push(Draft {
                id: verdict_id.clone(),
                kind: VERDICT,
                links,
                supplied: BTreeMap::new(),
                observed: json!(facts(verdict)),
                files: vec![whole],
            });
            Ok(drafts)
        })?;
        Ok([run_id, verdict_id])
    }
}
