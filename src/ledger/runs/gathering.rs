//! Reading one ledger for [`Runs`]. Of each record, only what the answer needs stays in memory.

use std::collections::HashMap;

use serde_json::value::RawValue;

use super::{Format, Package, Run, Runs};
use crate::encoding::digest::Digest;
use crate::encoding::json;
use crate::ledger::attachments::Attachment;
use crate::ledger::decision::{AUTHOR_FIELD, Ruling, UNDECIDED};
use crate::ledger::details::Detail;
use crate::ledger::facts::{RunFacts, UsedPackages, VerdictFacts};
use crate::ledger::graph::Graph;
use crate::ledger::query::Fit;
use crate::ledger::record::Record;
use crate::ledger::verify::Leaves;
use crate::ledger::{Kind, Ledger};
use crate::messages::error::Result;
use crate::report::fleet::{self, Blocker, Highlights};
use crate::verify::verdict::Outcome;

/// A run that was recorded without its host's name may have this label.
const HOST_LABEL: &str = "host";

/// A run with one of its verdicts.
struct Candidate {
    run: Run,
    /// The position of that verdict's record.
    verdict: usize,
    /// Only for a page.
    highlights: Option<Highlights>,
    /// The key of its [`Packages`].
    packages: Digest,
}

/// What the answer needs of a verdict's packages. Many runs share one.
struct Packages {
    /// Those with the name that was asked for.
    named: Vec<(Package, Fit)>,
    /// Only for a page: each as `NAME=VERSION`.
    all: Vec<String>,
}

#[derive(Default)]
struct Reading {
    graph: Graph,
    /// By the position of the run's record.
    facts: HashMap<usize, RunFacts>,
    candidates: HashMap<usize, Vec<Candidate>>,
    packages: HashMap<Digest, Packages>,
    /// The lists of packages that are attachments, each with a record that has it.
    attached: HashMap<Digest, (Attachment, String)>,
    /// The IDs of the runs and verdicts whose facts cannot be read.
    unreadable: Vec<String>,
}

impl Candidate {
    fn with_decision(mut self, graph: &Graph) -> Self {
        if let Some(decision) = graph.decision_on(self.verdict) {
            self.run.approval = Ruling::in_fields(&decision.supplied);
            self.run.decision = Some(decision.id.clone());
            self.run.by = decision.supplied.get(AUTHOR_FIELD).cloned();
        }
        self
    }

    /// Which of two verdicts on one run stands. A replay without the evidence or the digest must not
    /// hide a failure or a rejection, so only an approval of the later verdict does that.
    fn followed_by(self, later: Self) -> Self {
        let is_bad =
            self.run.outcome == Outcome::Fail || self.run.approval == Some(Ruling::Rejected);
        let is_superseded = later.run.approval == Some(Ruling::Approved)
            || (later.run.outcome == Outcome::Fail && self.run.outcome != Outcome::Fail);
        if is_bad && !is_superseded {
            self
        } else {
            later
        }
    }
}

impl Runs<'_> {
    pub(super) fn gather(&mut self, ledger: &Ledger) -> Result<()> {
        let (name, mut reading) = (ledger.folder.to_string_lossy(), Reading::default());
        let audit = ledger.check_records(Leaves::Skip, |mut record, digest| {
            if self.note(&record, &name, &mut reading).is_none() {
                reading.unreadable.push(record.id.clone());
            }
            (record.observed, record.files) = (RawValue::NULL.to_owned(), Vec::new());
            reading.graph.push(record, digest);
        })?;
        let torn = audit.torn_line_fault();
        self.gaps
            .extend(torn.map(|torn| format!("{name}: {torn} What it held is not known.")));
        let mut faults = audit.faults;
        let unreadable = reading.unreadable.iter();
        faults.extend(
            unreadable.map(|id| format!("The record \"{id}\" does not hold what its kind should.")),
        );
        // A crash between a run's line and its verdict's leaves the run alone.
        let mut alone = Vec::from_iter(
            reading
                .facts
                .keys()
                .filter(|run| !reading.candidates.contains_key(run)),
        );
        alone.sort();
        self.all += alone.len();
        let alone = alone.into_iter().map(|run| &reading.graph.records[*run].id);
        self.gaps.extend(
            alone.map(|id| format!("{name}: the run {id} has no verdict, and is left out.")),
        );

        if self.needs_packages() {
            let attached = reading
                .attached
                .values()
                .map(|(file, id)| (file, id.as_str()));
            let read = |json: &[u8]| Some(self.reduce(serde_json::from_slice(json).ok()?));
            reading
                .packages
                .extend(ledger.examine_details(attached, &mut faults, read));
        }
        self.faults
            .extend(faults.iter().map(|fault| format!("{name}: {fault}")));
        let mut candidates = Vec::from_iter(reading.candidates);
        candidates.sort_by_key(|(position, _)| *position);
        for (_, verdicts) in candidates {
            let decided = verdicts
                .into_iter()
                .map(|candidate| candidate.with_decision(&reading.graph));
            let Some(candidate) = decided.reduce(Candidate::followed_by) else {
                continue;
            };
            let packages = reading.packages.get(&candidate.packages);
            self.select(candidate, packages);
        }
        Ok(())
    }

    fn is_for_a_page(&self) -> bool {
        self.format == Format::Html
    }

    fn needs_packages(&self) -> bool {
        self.is_for_a_page() || self.selection.package.is_some()
    }

    /// `None` if the record is a run or a verdict that cannot be read.
    fn note(&self, record: &Record, ledger: &str, reading: &mut Reading) -> Option<()> {
        let position = reading.graph.records.len();
        match record.kind() {
            Some(Kind::Run) => _ = reading.facts.insert(position, record.facts(Kind::Run)?),
            Some(Kind::Verdict) => {
                let mut facts: VerdictFacts = record.facts(Kind::Verdict)?;
                let run = reading.graph.position(record.links.first()?)?;
                let packages = self.note_packages(record, std::mem::take(&mut facts.used), reading);
                let highlights = self.is_for_a_page().then(|| highlights(&mut facts));
                let of_run = (&reading.graph.records[run], reading.facts.get(&run)?);
                let candidate = Candidate {
                    run: Run::of(of_run, (record, facts), ledger),
                    verdict: position,
                    highlights,
                    packages,
                };
                reading
                    .candidates
                    .entry(run)
                    .or_insert_with(|| Vec::with_capacity(1))
                    .push(candidate);
            }
            _ => {}
        }
        Some(())
    }

    fn note_packages(
        &self,
        record: &Record,
        inline: UsedPackages,
        reading: &mut Reading,
    ) -> Digest {
        if let Some(file) = Detail::Packages.attached_to(record) {
            (reading.attached.entry(file.sha256))
                .or_insert_with(|| (file.clone(), record.id.clone()));
            return file.sha256;
        }
        let key = Digest::of(&serde_json::to_vec(&inline).unwrap_or_default());
        reading
            .packages
            .entry(key)
            .or_insert_with(|| self.reduce(inline));
        key
    }

    fn reduce(&self, used: UsedPackages) -> Packages {
        let mut named = Vec::new();
        if let Some((_, query)) = &self.selection.package {
            for (family, version) in used.versions_of(&query.name) {
                let (name, fit) = (query.name.clone(), query.fit(&family, &version));
                named.push((
                    Package {
                        family,
                        name,
                        version,
                    },
                    fit,
                ));
            }
        }
        let all = used.packages.into_iter().filter(|_| self.is_for_a_page());
        Packages {
            named,
            all: all.collect(),
        }
    }

    fn select(&mut self, candidate: Candidate, packages: Option<&Packages>) {
        let (mut run, selection) = (candidate.run, self.selection);
        self.all += 1;
        if !selection.is_too_late(&run) {
            self.fleet.extend_to(run.time);
        }
        if !selection.has_job_of(&run) || selection.is_too_late(&run) {
            return;
        }
        if selection.is_too_early(&run) {
            return self.fleet.expect_host(run.host.as_deref());
        }
        let named = packages.iter().flat_map(|packages| &packages.named);
        if selection.has_outcome_of(&run) {
            self.versions.extend(
                named
                    .clone()
                    .map(|(package, fit)| (package.version.clone(), *fit)),
            );
            run.packages = named
                .filter(|(_, fit)| *fit == Fit::Inside)
                .map(|(package, _)| package.clone())
                .collect();
        }
        if !selection.has_outcome_of(&run)
            || (selection.package.is_some() && run.packages.is_empty())
        {
            return self.fleet.pass_over(run.host.as_deref(), run.time);
        }
        if let Some(highlights) = candidate.highlights {
            let all = packages.map_or(&[][..], |packages| &packages.all);
            self.fleet.add(run.for_page(), highlights, all);
        }
        self.runs.push(run);
    }
}

/// An older record names no signers, and only the files that block.
fn highlights(facts: &mut VerdictFacts) -> Highlights {
    facts.highlights.take().unwrap_or_else(|| {
        let blocking = facts.not_verified.iter().filter(|file| file.blocking);
        Highlights::of_blockers(blocking.map(|file| {
            Blocker::new(
                file.reason.as_deref().unwrap_or(file.status.name()),
                &file.path,
            )
        }))
    })
}

impl Run {
    fn of(
        (run, of_run): (&Record, &RunFacts),
        (verdict, facts): (&Record, VerdictFacts),
        ledger: &str,
    ) -> Self {
        Self {
            format_version: json::FORMAT_VERSION,
            id: run.id.clone(),
            ledger: ledger.to_owned(),
            host: (of_run.host.as_ref().or(run.supplied.get(HOST_LABEL))).cloned(),
            time: of_run.ended_at,
            what: of_run.what.as_ref().unwrap_or(&of_run.subject).clone(),
            reused: of_run
                .launch
                .as_ref()
                .and_then(|launch| Some(launch.reused.as_ref()?.observation)),
            labels: run.supplied.clone(),
            verdict: verdict.id.clone(),
            outcome: facts.outcome,
            command_failed: facts.command_failed,
            approval: None,
            decision: None,
            by: None,
            packages: Vec::new(),
            summary: facts.summary,
            observation: of_run.observation,
            bundle: facts.bundle,
            policy: facts.policy,
        }
    }

    fn for_page(&self) -> fleet::Run {
        let remarks = [self.packages_in_words(), self.labels_in_words()];
        fleet::Run {
            name: self.id.clone(),
            host: self.host.clone(),
            time: self.time,
            what: self.what.clone(),
            state: fleet::State::of(self.outcome, self.command_failed),
            counts: crate::report::counts(&self.summary),
            observation: self.observation,
            approval: Some(self.approval.map_or(UNDECIDED, Ruling::name)),
            remarks: remarks.join(" ").trim().to_owned(),
        }
    }
}
