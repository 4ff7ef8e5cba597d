//! From a line of code, a package, a digest or a record to its history. Only recorded links are followed.

mod graph;
pub(crate) mod query;
mod render;
mod target;

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;

use serde::Serialize;
use serde_json::Value;

use self::graph::{Bearing, Graph, History};
pub(crate) use self::render::Form;
use self::target::Blamed;
use super::record::Attachment;
use super::run::{self, RunFacts, VerdictFacts};
use super::{Ledger, supplied};
use crate::encoding::digest::Digest;
use crate::messages::error::{Error, Result};
use crate::resources::{disk, limits};

/// An attached text up to this size is shown.
const LONGEST_TEXT: u64 = 64 << 10;

#[derive(Serialize)]
pub(crate) struct Lineage {
    format_version: u32,
    target: String,
    /// In words.
    answer: String,
    /// The digest of the ledger's last line.
    head: Option<Digest>,
    /// If there is any, the ledger was tampered with, and the rest cannot be relied on.
    pub(crate) faults: Vec<String>,
    /// For a file.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    lines: Vec<Blamed>,
    /// The records that the target names.
    starts: Vec<String>,
    /// The verdicts that back the starts; not those of earlier attempts.
    verdicts: Vec<Standing>,
    /// In the ledger's order.
    records: Vec<Entry>,
    #[serde(skip_serializing_if = "Option::is_none")]
    steps: Option<Vec<Value>>,
}

/// A verdict is evidence. Only a decision approves it.
#[derive(Serialize)]
struct Standing {
    run: String,
    verdict: String,
    /// The starts in whose history it is.
    backs: Vec<String>,
    outcome: crate::verify::verdict::Outcome,
    command_failed: bool,
    /// `approved`, `rejected` or `undecided`.
    approval: &'static str,
    decision: Option<String>,
    /// As the decision's author supplied it.
    by: Option<String>,
}

#[derive(Serialize)]
struct Entry {
    id: String,
    kind: String,
    /// Of an earlier attempt that the start followed from.
    earlier: bool,
    sha256: Digest,
    recorded_at: jiff::Timestamp,
    links: Vec<String>,
    supplied: BTreeMap<String, String>,
    observed: Value,
    files: Vec<Attached>,
    #[serde(skip)]
    run: Option<RunFacts>,
    #[serde(skip)]
    verdict: Option<VerdictFacts>,
}

#[derive(Serialize)]
struct Attached {
    #[serde(flatten)]
    file: Attachment,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
}

impl Ledger {
    /// With `in_steps`, the target must lead to one run.
    pub(crate) fn lineage(&self, target: &str, in_steps: bool) -> Result<Lineage> {
        let mut graph = Graph::default();
        let mut audit = self.read(false, |record, digest| graph.push(record, digest))?;
        let torn = audit.faults.pop_if(|_| audit.is_torn);
        let found = target::resolve(target.trim(), &graph)?;
        let (mut history, mut backed) = (History::new(), BTreeMap::<usize, Vec<String>>::new());
        for start in &found.starts {
            for (position, bearing) in graph.walk(*start) {
                history
                    .entry(position)
                    .and_modify(|known| *known = bearing.min(*known))
                    .or_insert(bearing);
                if bearing == Bearing::Own && graph.records[position].kind == run::VERDICT {
                    backed
                        .entry(position)
                        .or_default()
                        .push(graph.records[*start].id.clone());
                }
            }
        }
        let mut faults = audit.faults;
        let records: Vec<Entry> = history
            .iter()
            .map(|(position, bearing)| self.entry(&graph, *position, *bearing, &mut faults))
            .collect();
        let own = history
            .iter()
            .filter(|(_, bearing)| **bearing == Bearing::Own)
            .map(|(position, _)| *position)
            .collect();
        let steps = in_steps
            .then(|| self.steps(&graph, [&found.starts, &own], &mut faults))
            .transpose()?;
        let standing = |(position, entry): (&usize, &Entry)| {
            standing(&graph, *position, entry, backed.remove(position)?)
        };
        Ok(Lineage {
            format_version: crate::encoding::json::FORMAT_VERSION,
            target: target.to_owned(),
            answer: torn.iter().fold(found.answer, |answer, torn| {
                format!("{answer} {torn} What it held is not known.")
            }),
            head: audit.head,
            faults,
            lines: found.lines,
            starts: found
                .starts
                .iter()
                .map(|start| graph.records[*start].id.clone())
                .collect(),
            verdicts: history.keys().zip(&records).filter_map(standing).collect(),
            records,
            steps,
        })
    }

    /// The bytes of an attachment, if they are still the attached ones.
    fn attached(&self, file: &Attachment, id: &str, faults: &mut Vec<String>) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        let read = disk::open_regular(&self.attachment_path(file.sha256)).and_then(|open| {
            open.take(file.size.min(limits::ATTACHMENT.most) + 1)
                .read_to_end(&mut bytes)
        });
        if read.is_ok() && Digest::of(&bytes) == file.sha256 {
            return Some(bytes);
        }
        faults.extend(self.fault_of(file, id));
        None
    }

    fn entry(
        &self,
        graph: &Graph,
        position: usize,
        bearing: Bearing,
        faults: &mut Vec<String>,
    ) -> Entry {
        let record = &graph.records[position];
        let is_ours = [run::RUN, run::VERDICT].contains(&record.kind.as_str());
        let attached = |file: &Attachment| {
            let bytes = (!is_ours && file.size <= LONGEST_TEXT)
                .then(|| self.attached(file, &record.id, faults))
                .flatten();
            Attached {
                file: file.clone(),
                text: bytes.and_then(|bytes| String::from_utf8(bytes).ok()),
            }
        };
        let json = record.observed.get();
        let mut observed: Value = serde_json::from_str(json).unwrap_or_default();
        // They are there for searching, and the attached verdict has them with their paths.
        observed
            .as_object_mut()
            .map(|facts| facts.remove("digests"));
        Entry {
            id: record.id.clone(),
            kind: record.kind.clone(),
            earlier: bearing == Bearing::Earlier,
            sha256: graph.digests[position],
            recorded_at: record.recorded_at,
            links: record.links.clone(),
            supplied: record.supplied.clone(),
            observed,
            files: record.files.iter().map(attached).collect(),
            run: (record.kind == run::RUN)
                .then(|| serde_json::from_str(json).ok())
                .flatten(),
            verdict: (record.kind == run::VERDICT)
                .then(|| serde_json::from_str(json).ok())
                .flatten(),
        }
    }

    /// Of the one run in the first set that has any.
    fn steps(
        &self,
        graph: &Graph,
        sets: [&BTreeSet<usize>; 2],
        faults: &mut Vec<String>,
    ) -> Result<Vec<Value>> {
        let runs_in = |set: &BTreeSet<usize>| {
            Vec::from_iter(
                set.iter()
                    .map(|position| &graph.records[*position])
                    .filter(|record| record.kind == run::RUN),
            )
        };
        let runs = sets
            .into_iter()
            .map(runs_in)
            .find(|runs| !runs.is_empty())
            .unwrap_or_default();
        let [run] = runs[..] else {
            let ids = crate::messages::text::some_of(runs.iter().map(|run| &run.id), 5);
            return Err(Error::new(
                format!(
                    "--steps is for one run, and the target leads to {} {ids}",
                    runs.len()
                )
                .trim_end(),
                "Name the run's ID.",
            ));
        };
        let bytes = run
            .files
            .iter()
            .find(|file| file.name == run::STEPS)
            .and_then(|file| self.attached(file, &run.id, faults));
        Ok(bytes
            .and_then(|bytes| serde_json::from_slice(&bytes).ok())
            .unwrap_or_default())
    }
}

fn standing(graph: &Graph, position: usize, entry: &Entry, backs: Vec<String>) -> Option<Standing> {
    let (facts, decision) = (entry.verdict.as_ref()?, graph.decision_on(position));
    Some(Standing {
        backs,
        outcome: facts.outcome,
        command_failed: facts.command_failed,
        run: entry.links.first()?.clone(),
        verdict: entry.id.clone(),
        approval: decision
            .and_then(|decision| supplied::decided(&decision.supplied))
            .unwrap_or("undecided"),
        decision: decision.map(|decision| decision.id.clone()),
        by: decision.and_then(|decision| decision.supplied.get("by").cloned()),
    })
}
