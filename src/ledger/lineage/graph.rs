//! The records with their links in both directions, and which of them are one change's history.

use std::collections::{BTreeSet, HashMap};

use crate::digest::Digest;
use crate::ledger::Kind;
use crate::ledger::record::Record;
use crate::ledger::run::{RUN, VERDICT};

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
        for earlier in record.links.iter().filter_map(|link| self.positions.get(link)) {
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
        self.records[position].links.iter().filter_map(|link| self.position(link))
    }

    fn kind(&self, position: usize) -> &str {
        &self.records[position].kind
    }

    /// Adds all that `next` reaches from the records in a set.
    fn close(set: &mut BTreeSet<usize>, next: impl Fn(usize) -> Vec<usize>) {
        let mut open: Vec<usize> = set.iter().copied().collect();
        while let Some(position) = open.pop() {
            open.extend(next(position).into_iter().filter(|found| set.insert(*found)));
        }
    }

    /// All that came of the starts; all that those rest on; and what was said about any of them.
    ///
    /// Every record that is connected in any way would be the whole ledger, since changes share
    /// requirements and commits have parents. So the walk never turns from a shared record down into
    /// another change, and never steps from one commit to another.
    pub(super) fn walk(&self, starts: &BTreeSet<usize>) -> BTreeSet<usize> {
        let crosses = |from: usize, to: usize| self.kind(from) == COMMIT && self.kind(to) == COMMIT;
        // One review or clarification can be about many changes.
        let earlier = |from: usize| {
            let is_remark =
                matches!(self.kind(from), REVIEW | DECISION | CLARIFICATION) && !starts.contains(&from);
            let is_a_change = |to: usize| matches!(self.kind(to), RUN | VERDICT | COMMIT | AGENT_CALL);
            self.linked(from).filter(move |to| !(crosses(from, *to) || is_remark && is_a_change(*to)))
        };
        let mut set = starts.clone();
        Self::close(&mut set, |from| {
            self.linking(from).iter().copied().filter(|to| !crosses(from, *to)).collect()
        });

        Self::close(&mut set, |from| earlier(from).collect());

        // A run or a commit that is still missing may hang from the same record as the start does.
        let had = |kind: &str| set.iter().any(|position| self.kind(*position) == kind);
        let (had_run, had_commit) = (had(RUN), had(COMMIT));
        let around = |from: usize| {
            let later =
                self.linking(from).iter().copied().filter(|to| match (self.kind(from), self.kind(*to)) {
                    (RUN, VERDICT) => true,
                    (RUN | VERDICT, COMMIT) => !had_commit,
                    (AGENT_CALL, RUN) => !had_run,
                    (RUN | VERDICT | COMMIT | REVIEW | DECISION, REVIEW | DECISION) | (_, CLARIFICATION) => {
                        true
                    }
                    // A remark that is also about a run or a commit belongs to that one's history.
                    (_, REVIEW | DECISION) => {
                        !self.linked(*to).any(|other| matches!(self.kind(other), RUN | VERDICT | COMMIT))
                    }
                    _ => false,
                });
            earlier(from).chain(later).collect()
        };
        Self::close(&mut set, around);
        // A decision may be all that ties a commit to a verdict.
        if !set.iter().any(|position| self.kind(*position) == VERDICT) {
            let tied: Vec<usize> = set
                .iter()
                .flat_map(|from| self.linked(*from))
                .filter(|to| self.kind(*to) == VERDICT)
                .collect();
            set.extend(tied);
            Self::close(&mut set, around);
        }
        set
    }
}
