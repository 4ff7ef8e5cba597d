//! Finding runs in one ledger or several, each with the verdict that stands and the decision on that.

mod gathering;
mod render;
mod selection;

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

pub(crate) use self::render::Format;
pub(crate) use self::selection::Selection;
use super::Ledger;
use super::decision::{Ruling, ruling_or_undecided};
use super::query::Fit;
use crate::encoding::digest::Digest;
use crate::messages::error::Result;
use crate::messages::text::counted;
use crate::report::fleet::Fleet;
use crate::verify::verdict::{Outcome, Summary};

#[derive(Serialize)]
struct Run {
    format_version: u32,
    id: String,
    ledger: String,
    host: Option<String>,
    /// When the observation ended.
    time: Timestamp,
    what: String,
    /// For a reused run, the digest of the original's observation.
    reused: Option<Digest>,
    labels: BTreeMap<String, String>,
    /// The ID of the verdict that stands. The fields that follow are that verdict's.
    verdict: String,
    outcome: Outcome,
    command_failed: bool,
    #[serde(serialize_with = "ruling_or_undecided")]
    approval: Option<Ruling>,
    /// The ID of the decision that stands.
    decision: Option<String>,
    /// Who decided, as the decision's author supplied it.
    by: Option<String>,
    /// The packages that were asked for.
    packages: Vec<Package>,
    summary: Summary,
    observation: Digest,
    bundle: Digest,
    policy: Digest,
}

#[derive(Clone, Serialize)]
struct Package {
    family: String,
    name: String,
    version: String,
}

/// The runs that a [`Selection`] takes.
pub(crate) struct Runs<'a> {
    selection: &'a Selection,
    format: Format,
    /// The oldest first.
    runs: Vec<Run>,
    /// It is filled only for a page.
    fleet: Fleet,
    /// How many runs the ledgers have.
    all: usize,
    /// Each version of the package that was asked for, in runs that are otherwise selected.
    versions: BTreeSet<(String, Fit)>,
    /// If there is any, a ledger was tampered with, and runs may be missing or wrong.
    faults: Vec<String>,
    /// What crashes have left unfinished.
    gaps: Vec<String>,
}

impl<'a> Runs<'a> {
    pub(crate) fn find(
        ledgers: &[Ledger],
        selection: &'a Selection,
        format: Format,
    ) -> Result<Self> {
        let mut found = Self {
            selection,
            format,
            runs: Vec::new(),
            fleet: Fleet::default(),
            all: 0,
            versions: BTreeSet::new(),
            faults: Vec::new(),
            gaps: Vec::new(),
        };
        for ledger in ledgers {
            found.gather(ledger)?;
        }
        found.runs.sort_by_key(|run| run.time);
        // A day that is not over has not been missed.
        let yesterday = Timestamp::now() - SignedDuration::from_hours(24);
        for end in [selection.since, selection.until].into_iter().flatten() {
            found.fleet.extend_to(end.min(yesterday));
        }
        found.fleet.expected_from = selection.since;
        found.fleet.selection = selection.in_words();
        found.fleet.remarks = found.remarks();
        found.fleet.faults.clone_from(&found.faults);
        Ok(found)
    }

    pub(crate) fn faults(&self) -> &[String] {
        &self.faults
    }

    /// What the list does not show.
    pub(crate) fn remarks(&self) -> Vec<String> {
        let query = self.selection.package.iter();
        let versions =
            query.flat_map(|(_, query)| query.remarks(&self.versions, !self.runs.is_empty()));
        let is_unknown = self.selection.package.is_some() && self.versions.is_empty();
        let unknown = is_unknown
            .then(|| "None of the runs in question used a package of that name.".to_owned());
        versions
            .chain(unknown)
            .chain(self.gaps.iter().cloned())
            .collect()
    }

    pub(crate) fn count(&self) -> String {
        format!("{} of {}.", self.runs.len(), counted(self.all, "run"))
    }
}
