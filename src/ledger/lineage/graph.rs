//! The records with their links in both directions, and which of them are one change's history.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::encoding::digest::Digest;
use crate::ledger::Kind;
use crate::ledger::record::Record;
use crate::ledger::run::{RUN, VERDICT};
use crate::ledger::supplied::{REJECTED, decided};

const COMMIT: &str = Kind::Commit.name();
const AGENT_CALL: &str = Kind::AgentCall.name();
const REVIEW: &str = Kind::Review.name();
const DECISION: &str = Kind::Decision.name();
const CLARIFICATION: &str = Kind::Clarification.name();

/// Records are known by their positions.
#[derive(Default)]
pub(super) struct Graph {
    pub(super) records: Vec<Record>,
    pub(super) digests: Vec<Digest>,
    positions: HashMap<String, usize>,
    /// For each record, the later ones that link to it.
    linking: Vec<Vec<usize>>,
}

impl Graph {
    pub(super) fn push(&mut self, record: Record, digest: Digest) {
        let position = self.records.len();
        for earlier in record
            .links
            .iter()
            .filter_map(|link| self.positions.get(link))
        {
            self.linking[*earlier].push(position);
        }
        self.positions.entry(record.id.clone()).or_insert(position);
        self.records.push(record);
        self.digests.push(digest);
        self.linking.push(Vec::new());
    }

    pub(super) fn position(&self, id: &str) -> Option<usize> {
        self.positions.get(id).copied()
    }

    pub(super) fn linking(&self, position: usize) -> &[usize] {
        &self.linking[position]
    }

    fn linked(&self, position: usize) -> impl Iterator<Item = usize> {
        self.records[position]
            .links
            .iter()
            .filter_map(|link| self.position(link))
    }

    fn kind(&self, position: usize) -> &str {
        &self.records[position].kind
    }

    fn is_remark(&self, position: usize) -> bool {
        matches!(self.kind(position), REVIEW | DECISION | CLARIFICATION)
    }

    /// What was done, or said of that; the rest is what was asked for.
    fn is_result(&self, position: usize) -> bool {
        self.is_remark(position) || matches!(self.kind(position), RUN | VERDICT | COMMIT)
    }

    /// Whether a commit says that it came of this run.
    fn made_a_commit(&self, run: usize) -> bool {
        let verdicts = self
            .linking(run)
            .iter()
            .filter(|later| self.kind(**later) == VERDICT);
        verdicts
            .chain([&run])
            .flat_map(|record| self.linking(*record))
            .any(|later| self.kind(*later) == COMMIT)
    }

    /// The latest decision about a verdict. An approval must link to the verdict itself; a rejection
    /// also counts if it links to the run, or to an earlier decision.
    pub(super) fn decision_on(&self, verdict: usize) -> Option<&Record> {
        let says = |position: usize| {
            (self.kind(position) == DECISION)
                .then(|| decided(&self.records[position].supplied))
                .flatten()
        };
        let mut counted: BTreeSet<usize> = self
            .linking(verdict)
            .iter()
            .copied()
            .filter(|later| says(*later).is_some())
            .collect();
        let mut open: Vec<usize> = counted
            .iter()
            .copied()
            .chain(self.linked(verdict).take(1))
            .collect();
        while let Some(about) = open.pop() {
            let is_about_another = |later: usize| {
                self.linked(later)
                    .any(|other| self.kind(other) == VERDICT && other != verdict)
            };
            let rejections = self
                .linking(about)
                .iter()
                .filter(|later| says(**later) == Some(REJECTED) && !is_about_another(**later));
            open.extend(rejections.filter(|later| counted.insert(**later)));
        }
        counted.last().map(|last| &self.records[*last])
    }

    /// One record's history. All that is connected in any way would be the whole ledger, since changes
    /// share requirements and build on each other's commits; `docs/ledger.md` has the rules in words.
    pub(super) fn walk(&self, start: usize) -> History {
        let mut walk = Walk {
            graph: self,
            start,
            history: History::from([(start, Bearing::Own)]),
        };
        walk.follow(vec![start]);
        // A run and its commit may both hang from the agent's call, and not from each other.
        let own =
            |kind: &str| Vec::from_iter(walk.own().filter(|position| self.kind(*position) == kind));
        let lacking = [RUN, COMMIT].map(|kind| own(kind).is_empty().then_some(kind));
        let beside = own(AGENT_CALL)
            .into_iter()
            .flat_map(|call| self.linking(call))
            .copied();
        let beside: Vec<usize> = beside
            .filter(|later| lacking.contains(&Some(self.kind(*later))))
            .collect();
        walk.follow(beside);
        walk.annotate();
        // A decision may be all that ties a commit to a verdict.
        if !walk.own().any(|position| self.kind(position) == VERDICT) {
            let on_a_commit = |remark: &usize| {
                self.is_remark(*remark) && self.linked(*remark).any(|about| about == start)
            };
            let tied = walk
                .own()
                .filter(on_a_commit)
                .flat_map(|remark| self.linked(remark));
            walk.follow(tied.filter(|about| self.kind(*about) == VERDICT).collect());
            walk.annotate();
        }
        walk.history
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Bearing {
    Own,
    /// Of an earlier attempt, whose verdicts and approvals are not the start's.
    Earlier,
}

pub(super) type History = BTreeMap<usize, Bearing>;

struct Walk<'a> {
    graph: &'a Graph,
    start: usize,
    history: History,
}

impl Walk<'_> {
    fn own(&self) -> impl Iterator<Item = usize> {
        self.history
            .iter()
            .filter(|(_, bearing)| **bearing == Bearing::Own)
            .map(|(position, _)| *position)
    }

    /// Says whether that is news.
    fn add(&mut self, position: usize, bearing: Bearing) -> bool {
        let is_new = self
            .history
            .get(&position)
            .is_none_or(|known| bearing < *known);
        self.history.extend(is_new.then_some((position, bearing)));
        is_new
    }

    /// Adds these records, what came of them, and all that those rest on.
    fn follow(&mut self, mut found: Vec<usize>) {
        let (graph, start) = (self.graph, self.start);
        found
            .iter()
            .for_each(|position| _ = self.add(*position, Bearing::Own));
        let from_a_commit = graph.kind(start) == COMMIT;
        let came_of = |from: usize, to: usize| match (graph.kind(from), graph.kind(to)) {
            // What else links to a commit takes it as the base of another change.
            (COMMIT, RUN) => !graph.made_a_commit(to),
            (COMMIT, _) => graph.is_remark(to),
            _ if !graph.is_result(start) => true,
            (RUN | VERDICT | DECISION, COMMIT) => !from_a_commit,
            (_, kind) => kind == VERDICT || graph.is_remark(to),
        };
        let mut next = 0;
        while let Some(from) = found.get(next).copied() {
            found.extend(
                graph
                    .linking(from)
                    .iter()
                    .filter(|to| came_of(from, **to) && self.add(**to, Bearing::Own)),
            );
            next += 1;
        }

        // A remark that was only met on the way can be about many changes, so its other links are left.
        found.retain(|position| *position == start || !graph.is_remark(*position));
        while let Some(from) = found.pop() {
            for to in graph.linked(from) {
                let is_a_step_back = graph.is_result(to)
                    && graph.kind(to) != COMMIT
                    && (!graph.is_result(from) || graph.kind(from) == RUN);
                let bearing = if is_a_step_back {
                    Bearing::Earlier
                } else {
                    self.history[&from]
                };
                let was_tested = match graph.kind(from) {
                    RUN => !graph.made_a_commit(from),
                    kind => kind != COMMIT && graph.is_result(from),
                };
                let is_another_commit = graph.kind(to) == COMMIT
                    && (from_a_commit || bearing == Bearing::Earlier || !was_tested);
                found.extend((!is_another_commit && self.add(to, bearing)).then_some(to));
            }
        }
    }

    /// Adds each run's verdicts and commit, and what was said about any record.
    fn annotate(&mut self) {
        let graph = self.graph;
        let mut open: Vec<usize> = self.history.keys().copied().collect();
        while let Some(about) = open.pop() {
            let bearing = self.history[&about];
            let belongs = |later: usize| match (graph.kind(about), graph.kind(later)) {
                (RUN, VERDICT) => graph.linked(later).next() == Some(about),
                (RUN | VERDICT, COMMIT) => {
                    bearing == Bearing::Own && graph.kind(self.start) != COMMIT
                }
                _ if graph.is_result(about) => graph.is_remark(later),
                // A remark that is also about a run or a commit belongs to that one's history.
                _ => {
                    graph.is_remark(later)
                        && !graph
                            .linked(later)
                            .any(|other| matches!(graph.kind(other), RUN | VERDICT | COMMIT))
                }
            };
            let later: Vec<usize> = graph
                .linking(about)
                .iter()
                .copied()
                .filter(|later| belongs(*later))
                .collect();
            open.extend(later.into_iter().filter(|later| self.add(*later, bearing)));
        }
    }
}
