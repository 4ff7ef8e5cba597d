//! The records of a ledger, with their links in both directions.

use std::collections::{BTreeSet, HashMap};

use super::Kind;
use super::decision::Ruling;
use super::record::Record;
use crate::encoding::digest::Digest;

/// Each record is known by its position in the ledger.
#[derive(Default)]
pub(super) struct Graph {
    pub(super) records: Vec<Record>,
    /// The digest of each record's line.
    pub(super) digests: Vec<Digest>,
    kinds: Vec<Option<Kind>>,
    positions: HashMap<String, usize>,
    backlinks: Vec<Vec<usize>>,
}

impl Graph {
    pub(super) fn push(&mut self, record: Record, digest: Digest) {
        let position = self.records.len();
        for earlier in record
            .links
            .iter()
            .filter_map(|link| self.positions.get(link))
        {
            self.backlinks[*earlier].push(position);
        }
        self.positions.entry(record.id.clone()).or_insert(position);
        self.kinds.push(record.kind());
        self.records.push(record);
        self.digests.push(digest);
        self.backlinks.push(Vec::new());
    }

    pub(super) fn position(&self, id: &str) -> Option<usize> {
        self.positions.get(id).copied()
    }

    pub(super) fn kind(&self, position: usize) -> Option<Kind> {
        self.kinds[position]
    }

    pub(super) fn is(&self, position: usize, kind: Kind) -> bool {
        self.kind(position) == Some(kind)
    }

    /// The earlier records that this one links to.
    pub(super) fn links(&self, position: usize) -> impl Iterator<Item = usize> {
        self.records[position]
            .links
            .iter()
            .filter_map(|link| self.position(link))
    }

    /// The later records that link to this one.
    pub(super) fn backlinks(&self, position: usize) -> impl Iterator<Item = usize> {
        self.backlinks[position].iter().copied()
    }

    /// The run that a verdict is about, which is its first link.
    pub(super) fn run_of(&self, verdict: usize) -> Option<usize> {
        self.position(self.records[verdict].links.first()?)
    }

    fn ruling(&self, position: usize) -> Option<Ruling> {
        let fields = &self.records[position].supplied;
        self.is(position, Kind::Decision)
            .then(|| Ruling::in_fields(fields))?
    }

    /// The latest decision that counts for a verdict, by the rule of
    /// [`Ruling::counts_when_linked_to`].
    pub(super) fn decision_on(&self, verdict: usize) -> Option<&Record> {
        let names_another_verdict = |decision: usize| {
            self.links(decision)
                .any(|other| self.is(other, Kind::Verdict) && other != verdict)
        };
        let mut decisions: BTreeSet<usize> = self
            .backlinks(verdict)
            .filter(|later| self.ruling(*later).is_some())
            .collect();
        // Look for rejections of the run, and of each decision that counts.
        let mut pending: Vec<usize> = decisions
            .iter()
            .copied()
            .chain(self.run_of(verdict))
            .collect();
        while let Some(rejected) = pending.pop() {
            for later in self.backlinks(rejected) {
                if self.ruling(later) == Some(Ruling::Rejected)
                    && !names_another_verdict(later)
                    && decisions.insert(later)
                {
                    pending.push(later);
                }
            }
        }
        decisions.last().map(|latest| &self.records[*latest])
    }
}
