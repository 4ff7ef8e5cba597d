//! From a line of code, a package, a digest or a record to its history. Only recorded links are
//! followed.
//!
//! [`target`] finds the records to start from, [`history`] walks the links from each, and
//! [`render`] writes the result.

mod bytes;
mod commits;
mod history;
mod render;
mod search;
mod sections;
mod target;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use self::bytes::{Comparison, RunsFiles};
use self::commits::{Commits, Relative};
use self::history::{Attempt, History};
pub(crate) use self::render::Format;
use self::target::BlamedLines;
use super::attachments::Attachment;
use super::decision::{AUTHOR_FIELD, Ruling, ruling_or_undecided};
use super::details::Detail;
use super::facts::{RunFacts, SEARCH_FIELDS, VerdictFacts};
use super::graph::Graph;
use super::record::Record;
use super::verify::Leaves;
use super::{Kind, Ledger, steps};
use crate::encoding::digest::Digest;
use crate::encoding::{json, saved_text};
use crate::messages::error::{Error, Result};
use crate::messages::text;
use crate::verify::verdict::Outcome;

/// An attached text is shown if it has at most this many bytes.
const LONGEST_TEXT: u64 = 64 << 10;

#[derive(Clone, Copy)]
pub(crate) enum View {
    Records,
    /// Also the steps of the one run that the target leads to.
    Steps,
}

#[derive(Serialize)]
pub(crate) struct Lineage {
    format_version: u32,
    target: String,
    /// What was found, in words.
    answer: String,
    /// The digest of the ledger's last line.
    head: Option<Digest>,
    /// If there is any, the ledger was tampered with, and the rest cannot be relied on.
    faults: Vec<String>,
    /// Empty unless the target is a file.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    lines: Vec<BlamedLines>,
    /// Set if the target is a commit that was found by its content.
    #[serde(flatten)]
    relative: Option<Relative>,
    /// The IDs of the records that the target names.
    starts: Vec<String>,
    /// The verdicts that back the starts. Those of earlier attempts are not among them.
    verdicts: Vec<BackingVerdict>,
    /// In the ledger's order.
    records: Vec<ShownRecord>,
    #[serde(skip_serializing_if = "Option::is_none")]
    steps: Option<Vec<Value>>,
}

/// A verdict is evidence. Only a decision approves it.
#[derive(Serialize)]
struct BackingVerdict {
    run: String,
    verdict: String,
    /// The starts in whose history it is.
    backs: Vec<String>,
    outcome: Outcome,
    command_failed: bool,
    #[serde(serialize_with = "ruling_or_undecided")]
    approval: Option<Ruling>,
    /// The ID of the decision that stands.
    decision: Option<String>,
    /// Who decided, as the decision's author supplied it.
    by: Option<String>,
    /// Whether the run wrote the bytes of all of `files`. An approval says nothing of other bytes.
    /// Absent if no commit with files is in question.
    wrote_committed_bytes: Option<bool>,
    /// The files of the commits that it backs, each held against the run.
    files: Vec<Comparison>,
}

#[derive(Serialize)]
struct ShownRecord {
    id: String,
    kind: String,
    /// Whether it belongs to an earlier attempt at the change.
    earlier: bool,
    sha256: Digest,
    recorded_at: jiff::Timestamp,
    links: Vec<String>,
    supplied: BTreeMap<String, String>,
    observed: Value,
    files: Vec<ShownAttachment>,
    #[serde(skip)]
    run: Option<RunFacts>,
    #[serde(skip)]
    verdict: Option<VerdictFacts>,
}

#[derive(Serialize)]
struct ShownAttachment {
    #[serde(flatten)]
    file: Attachment,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
}

impl Lineage {
    /// Whether the chain holds, and each attachment that was read is intact.
    pub(crate) fn is_reliable(&self) -> bool {
        self.faults.is_empty()
    }
}

impl Ledger {
    pub(crate) fn lineage(&self, target: &str, view: View) -> Result<Lineage> {
        let mut graph = Graph::default();
        let audit =
            self.check_records(Leaves::Skip, |record, digest| graph.push(record, digest))?;
        let mut reader = Reader {
            ledger: self,
            graph: &graph,
            faults: audit.faults.clone(),
        };
        let found = target::resolve(target.trim(), &mut reader)?;
        let mut answer = found.answer;
        // A torn line was never acknowledged, so the records before it can still be relied on.
        if let Some(torn) = audit.torn_line_fault() {
            answer += &format!(" {torn} What it held is not known.");
        }

        let id_of = |position: usize| graph.records[position].id.clone();
        let mut history = History::default();
        // For each verdict, the IDs of the starts that it backs.
        let mut backed: BTreeMap<usize, Vec<String>> = BTreeMap::new();
        // For each verdict, the commits in the same histories.
        let mut commits_of: BTreeMap<usize, BTreeSet<usize>> = BTreeMap::new();
        for start in found.starts.iter().copied() {
            let own = History::of(start, &graph);
            own.iter()
                .for_each(|(position, attempt)| _ = history.add(position, attempt));
            for verdict in own
                .current()
                .filter(|position| graph.is(*position, Kind::Verdict))
            {
                backed.entry(verdict).or_default().push(id_of(start));
            }
            for commit in own
                .current()
                .filter(|position| graph.is(*position, Kind::Commit))
            {
                // A requirement's history has many changes, and each commit has only its own.
                let of_commit = (commit != start).then(|| History::of(commit, &graph));
                let verdicts = of_commit
                    .as_ref()
                    .unwrap_or(&own)
                    .current()
                    .filter(|position| graph.is(*position, Kind::Verdict));
                verdicts
                    .for_each(|verdict| _ = commits_of.entry(verdict).or_default().insert(commit));
            }
        }
        let (commits, mut files_of) = (Commits::new(&graph, Path::new(".")), found.files);

        let (mut records, mut verdicts) = (Vec::new(), Vec::new());
        for (position, attempt) in history.iter() {
            let shown = reader.show(position, attempt);
            if let Some(backs) = backed.remove(&position) {
                let mut files = Vec::new();
                if let Some(of_verdict) = commits_of.get(&position) {
                    let of_run = reader.files_of_run(position);
                    for commit in of_verdict {
                        let recorded = commits.repository_at(*commit);
                        let tops = of_run.tops(recorded.as_deref());
                        let committed = files_of
                            .entry(*commit)
                            .or_insert_with(|| target::files_in(commits.content_at(*commit)));
                        files.extend(
                            committed
                                .iter()
                                .map(|file| of_run.compare(&id_of(*commit), file.as_ref(), &tops)),
                        );
                    }
                }
                verdicts.extend(BackingVerdict::of(
                    &shown,
                    graph.decision_on(position),
                    backs,
                    files,
                ));
            }
            records.push(shown);
        }
        let steps = match view {
            View::Records => None,
            View::Steps => {
                let run = the_one_run(found.starts.iter().copied(), &history, &graph)?;
                Some(reader.steps(run))
            }
        };
        Ok(Lineage {
            format_version: json::FORMAT_VERSION,
            target: target.to_owned(),
            answer,
            head: audit.head,
            faults: reader.faults,
            lines: found.lines,
            relative: found.relative,
            starts: found.starts.into_iter().map(id_of).collect(),
            verdicts,
            records,
            steps,
        })
    }
}

/// The run that the target names or, if it names none, the run in its history.
fn the_one_run<'a>(
    starts: impl Iterator<Item = usize>,
    history: &History,
    graph: &'a Graph,
) -> Result<&'a Record> {
    let is_run = |position: &usize| graph.is(*position, Kind::Run);
    let mut runs: Vec<usize> = starts.filter(is_run).collect();
    if runs.is_empty() {
        runs.extend(history.current().filter(is_run));
    }
    let found = match runs[..] {
        [run] => return Ok(&graph.records[run]),
        [] => "none".to_owned(),
        _ => {
            let ids = runs.iter().map(|run| &graph.records[*run].id);
            format!("{}: {}", runs.len(), text::some_of(ids, 5))
        }
    };
    Err(Error::new(
        format!("--steps is for one run, and the target leads to {found}"),
        "Name the run's ID.",
    ))
}

impl BackingVerdict {
    fn of(
        verdict: &ShownRecord,
        decision: Option<&Record>,
        backs: Vec<String>,
        files: Vec<Comparison>,
    ) -> Option<Self> {
        let facts = verdict.verdict.as_ref()?;
        Some(Self {
            run: verdict.links.first()?.clone(),
            verdict: verdict.id.clone(),
            backs,
            wrote_committed_bytes: bytes::are_all_written(&files),
            files,
            outcome: facts.outcome,
            command_failed: facts.command_failed,
            approval: decision.and_then(|decision| Ruling::in_fields(&decision.supplied)),
            decision: decision.map(|decision| decision.id.clone()),
            by: decision.and_then(|decision| decision.supplied.get(AUTHOR_FIELD).cloned()),
        })
    }
}

/// Reads records with their attachments, and notes each attachment that is not intact.
struct Reader<'a> {
    ledger: &'a Ledger,
    graph: &'a Graph,
    faults: Vec<String>,
}

impl Reader<'_> {
    fn show(&mut self, position: usize, attempt: Attempt) -> ShownRecord {
        let record = &self.graph.records[position];
        let mut observed: Value = serde_json::from_str(record.observed.get()).unwrap_or_default();
        if let Some(facts) = observed.as_object_mut() {
            for file in Detail::ALL
                .iter()
                .filter_map(|detail| detail.attached_to(record))
            {
                let fields = self
                    .read(file, record)
                    .and_then(|bytes| serde_json::from_slice::<Map<_, _>>(&bytes).ok());
                facts.extend(fields.unwrap_or_default());
            }
            facts.retain(|field, _| !SEARCH_FIELDS.contains(&field.as_str()));
        }
        ShownRecord {
            id: record.id.clone(),
            kind: record.kind_name.clone(),
            earlier: attempt == Attempt::Earlier,
            sha256: self.graph.digests[position],
            recorded_at: record.recorded_at,
            links: record.links.clone(),
            supplied: record.supplied.clone(),
            verdict: VerdictFacts::deserialize(&observed)
                .ok()
                .filter(|_| self.graph.is(position, Kind::Verdict)),
            observed,
            files: record
                .files
                .iter()
                .map(|file| self.show_attachment(file, record))
                .collect(),
            run: record.facts(Kind::Run),
        }
    }

    /// The text of a short file that somebody supplied is shown with it.
    fn show_attachment(&mut self, file: &Attachment, record: &Record) -> ShownAttachment {
        let is_supplied = !matches!(record.kind(), Some(Kind::Run | Kind::Verdict));
        let mut text = None;
        if is_supplied
            && file.size <= LONGEST_TEXT
            && let Some(saved) = self.read(file, record)
        {
            text = String::from_utf8(saved_text::decode(&saved)).ok();
        }
        ShownAttachment {
            file: file.clone(),
            text,
        }
    }

    fn files_of_run(&mut self, verdict: usize) -> RunsFiles {
        let Some(run) = self
            .graph
            .run_of(verdict)
            .map(|run| &self.graph.records[run])
        else {
            return RunsFiles::of(None, &[]);
        };
        let launch = run
            .facts::<RunFacts>(Kind::Run)
            .and_then(|facts| facts.launch);
        RunsFiles::of(launch.as_ref(), &self.steps(run))
    }

    /// They stay JSON, so that the steps of a later release pass through whole.
    fn steps(&mut self, run: &Record) -> Vec<Value> {
        (run.files.iter().find(|file| file.name == steps::ATTACHMENT))
            .and_then(|file| self.read(file, run))
            .and_then(|bytes| serde_json::from_slice(&bytes).ok())
            .unwrap_or_default()
    }

    fn read(&mut self, file: &Attachment, record: &Record) -> Option<Vec<u8>> {
        let bytes = self.ledger.read_attachment(file);
        let fault = bytes
            .as_ref()
            .err()
            .map(|problem| file.fault(&record.id, problem));
        self.faults
            .extend(fault.filter(|fault| !self.faults.contains(fault)));
        bytes.ok()
    }

    /// What `examine` finds in one detail of each record, wherever the record keeps it.
    fn in_each_record<T: Clone + Default + Send + Sync>(
        &mut self,
        detail: Detail,
        examine: impl Fn(&[u8]) -> Option<T> + Sync,
    ) -> Vec<T> {
        let records = &self.graph.records;
        let attached = records
            .iter()
            .filter_map(|record| Some((detail.attached_to(record)?, &*record.id)));
        let in_attachments = self
            .ledger
            .examine_details(attached, &mut self.faults, &examine);
        let in_record = |record: &Record| match detail.attached_to(record) {
            Some(file) => in_attachments.get(&file.sha256).cloned(),
            None => examine(record.observed.get().as_bytes()),
        };
        records
            .par_iter()
            .map(|record| in_record(record).unwrap_or_default())
            .collect()
    }
}
