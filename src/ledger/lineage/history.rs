//! Which records are the history of one change.
//!
//! The history of a record is that record, everything that followed from it, and everything that
//! those records link to. Taken without limit, that would be the whole ledger, because changes
//! share requirements and build on each other's commits. So each step here has a rule that keeps it
//! to one change. `docs/ledger.md` gives the rules with examples.

use std::collections::{BTreeMap, VecDeque};

use crate::ledger::Kind::{self, AgentCall, Clarification, Commit, Decision, Review, Run, Verdict};
use crate::ledger::graph::Graph;

/// Which attempt at a change a record belongs to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Attempt {
    Current,
    /// One that was reworked. Its verdicts and approvals do not back the record that was asked
    /// about.
    Earlier,
}

/// Records by their positions, in the ledger's order.
#[derive(Default)]
pub(super) struct History(BTreeMap<usize, Attempt>);

impl History {
    pub(super) fn of(start: usize, graph: &Graph) -> Self {
        let mut walk = Walk {
            graph,
            start,
            history: Self::default(),
        };
        walk.add_with_effects_and_causes(vec![start]);
        walk.add_with_effects_and_causes(walk.siblings_under_agent_calls());
        walk.add_attached_records();
        if walk.current(Verdict).next().is_none() {
            walk.add_with_effects_and_causes(walk.verdicts_tied_by_a_remark());
            walk.add_attached_records();
        }
        walk.history
    }

    /// Says whether that changed anything. A record of both attempts belongs to the current one.
    pub(super) fn add(&mut self, position: usize, attempt: Attempt) -> bool {
        match (self.0.get(&position), attempt) {
            (None, _) | (Some(Attempt::Earlier), Attempt::Current) => {
                self.0.insert(position, attempt);
                true
            }
            _ => false,
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (usize, Attempt)> {
        self.0
            .iter()
            .map(|(position, attempt)| (*position, *attempt))
    }

    /// The records of the current attempt.
    pub(super) fn current(&self) -> impl Iterator<Item = usize> {
        self.iter()
            .filter_map(|(position, attempt)| (attempt == Attempt::Current).then_some(position))
    }

    fn attempt(&self, position: usize) -> Attempt {
        self.0.get(&position).copied().unwrap_or(Attempt::Current)
    }
}

/// The part that a record plays in a change.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// What was asked for, from a requirement down to an agent's call.
    Request,
    /// What was done: a run, its verdict, or a commit.
    Work,
    /// What somebody said about other records.
    Remark,
}

struct Walk<'a> {
    graph: &'a Graph,
    start: usize,
    history: History,
}

impl Walk<'_> {
    fn role(&self, position: usize) -> Role {
        match self.graph.kind(position) {
            Some(Run | Verdict | Commit) => Role::Work,
            Some(Review | Decision | Clarification) => Role::Remark,
            _ => Role::Request,
        }
    }

    fn current(&self, kind: Kind) -> impl Iterator<Item = usize> {
        self.history
            .current()
            .filter(move |position| self.graph.is(*position, kind))
    }

    fn starts_at_a_commit(&self) -> bool {
        self.graph.is(self.start, Commit)
    }

    /// Whether a commit links to this run or to one of its verdicts.
    fn led_to_a_commit(&self, run: usize) -> bool {
        let graph = self.graph;
        let verdicts = graph
            .backlinks(run)
            .filter(|later| graph.is(*later, Verdict));
        let mut later = verdicts
            .chain([run])
            .flat_map(|record| graph.backlinks(record));
        later.any(|later| graph.is(later, Commit))
    }

    /// Adds these records, all that followed from them, and all that any of those links to.
    fn add_with_effects_and_causes(&mut self, records: Vec<usize>) {
        let mut reached = self.add_with_effects(records);
        // A remark that was only met on the way can be about many changes, so its other links are
        // not followed.
        reached.retain(|position| *position == self.start || self.role(*position) != Role::Remark);
        self.add_causes(reached);
    }

    /// Goes forwards in time, and gives the records that it reached.
    fn add_with_effects(&mut self, records: Vec<usize>) -> Vec<usize> {
        for position in &records {
            self.history.add(*position, Attempt::Current);
        }
        let (mut pending, mut reached) = (VecDeque::from(records), Vec::new());
        while let Some(earlier) = pending.pop_front() {
            reached.push(earlier);
            for later in self.graph.backlinks(earlier) {
                if self.followed_from(earlier, later) && self.history.add(later, Attempt::Current) {
                    pending.push_back(later);
                }
            }
        }
        reached
    }

    /// Whether a record that links to an earlier one is part of the same change.
    fn followed_from(&self, earlier: usize, later: usize) -> bool {
        let is_remark = self.role(later) == Role::Remark;
        match (self.graph.kind(earlier), self.graph.kind(later)) {
            // A run either tested the commit, or built on it to make another.
            (Some(Commit), Some(Run)) => !self.led_to_a_commit(later),
            // Anything else but a remark takes the commit as the base of another change.
            (Some(Commit), _) => is_remark,
            // Whoever asks about a request wants all that came of it.
            _ if self.role(self.start) == Role::Request => true,
            (Some(Run | Verdict | Decision), Some(Commit)) => !self.starts_at_a_commit(),
            (_, kind) => kind == Some(Verdict) || is_remark,
        }
    }

    /// Goes backwards in time from these records.
    fn add_causes(&mut self, mut pending: Vec<usize>) {
        while let Some(later) = pending.pop() {
            for earlier in self.graph.links(later) {
                let attempt = if self.is_rework_of(earlier, later) {
                    Attempt::Earlier
                } else {
                    self.history.attempt(later)
                };
                let is_another_change = self.graph.is(earlier, Commit)
                    && (self.starts_at_a_commit()
                        || attempt == Attempt::Earlier
                        || !self.examines_its_commit(later));
                if !is_another_change && self.history.add(earlier, attempt) {
                    pending.push(earlier);
                }
            }
        }
    }

    /// Whether a link leads from a new request or run back to what came of an earlier attempt.
    fn is_rework_of(&self, earlier: usize, later: usize) -> bool {
        let is_a_result = self.role(earlier) != Role::Request && !self.graph.is(earlier, Commit);
        let is_a_new_try = self.role(later) == Role::Request || self.graph.is(later, Run);
        is_a_result && is_a_new_try
    }

    /// Whether a record that links to a commit is about that commit, and does not build on it.
    fn examines_its_commit(&self, position: usize) -> bool {
        match self.graph.kind(position) {
            Some(Run) => !self.led_to_a_commit(position),
            Some(Verdict) => true,
            _ => self.role(position) == Role::Remark,
        }
    }

    /// A run and its commit may both link to the agent's call, and not to each other. This gives
    /// whichever of the two the history still lacks.
    fn siblings_under_agent_calls(&self) -> Vec<usize> {
        let lacking: Vec<Kind> = [Run, Commit]
            .into_iter()
            .filter(|kind| self.current(*kind).next().is_none())
            .collect();
        (self
            .current(AgentCall)
            .flat_map(|call| self.graph.backlinks(call)))
        .filter(|later| lacking.iter().any(|kind| self.graph.is(*later, *kind)))
        .collect()
    }

    /// A decision that links to both may be all that ties a commit to a verdict.
    fn verdicts_tied_by_a_remark(&self) -> Vec<usize> {
        let graph = self.graph;
        (self.history.current())
            .filter(|position| self.role(*position) == Role::Remark)
            .filter(|remark| graph.links(*remark).any(|about| about == self.start))
            .flat_map(|remark| graph.links(remark))
            .filter(|about| graph.is(*about, Verdict))
            .collect()
    }

    /// Adds each run's verdicts and commit, and what was said about any record.
    fn add_attached_records(&mut self) {
        let mut pending: Vec<usize> = self.history.iter().map(|(position, _)| position).collect();
        while let Some(record) = pending.pop() {
            let attempt = self.history.attempt(record);
            for later in self.graph.backlinks(record) {
                if self.is_attached_to(record, later) && self.history.add(later, attempt) {
                    pending.push(later);
                }
            }
        }
    }

    fn is_attached_to(&self, record: usize, later: usize) -> bool {
        let graph = self.graph;
        match (graph.kind(record), graph.kind(later)) {
            (Some(Run), Some(Verdict)) => graph.run_of(later) == Some(record),
            (Some(Run | Verdict), Some(Commit)) => {
                self.history.attempt(record) == Attempt::Current && !self.starts_at_a_commit()
            }
            _ if self.role(later) != Role::Remark => false,
            // A remark on a request that is also about some work belongs to that work's history.
            _ if self.role(record) == Role::Request => !graph
                .links(later)
                .any(|other| self.role(other) == Role::Work),
            _ => true,
        }
    }
}
