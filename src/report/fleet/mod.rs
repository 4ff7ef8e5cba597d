//! Many runs, summed up as they come, so that no verdict has to stay in memory. They come from a
//! batch or from ledgers.

pub(super) mod calendar;
mod highlights;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::RangeInclusive;

use jiff::Timestamp;

use self::calendar::{Calendar, Day, Mark};
pub(crate) use self::highlights::{Blocker, Highlights};
pub(super) use self::highlights::{MOST_OF_A_RUN, Signer};
use super::Replayed;
use super::facts::{headline, record, trust};
use crate::encoding::digest::Digest;
use crate::messages::text::counted;
use crate::verify::verdict::Outcome;

/// Some of these sentences have counts in them, so they can be as many as the runs.
const MOST_NOT_COVERED: usize = 25;

/// How a run ended, from the best to the worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum State {
    Pass,
    CommandFailed,
    Incomplete,
    Fail,
}

pub(crate) struct Run {
    /// Its ID in a ledger, or its bundle's path.
    pub(crate) name: String,
    pub(crate) host: Option<String>,
    pub(crate) time: Timestamp,
    pub(crate) what: String,
    pub(crate) state: State,
    /// Its files, counted in words.
    pub(crate) counts: String,
    pub(crate) observation: Digest,
    /// Only a ledger knows this.
    pub(crate) approval: Option<&'static str>,
    pub(crate) remarks: String,
}

/// Where and when something was met.
#[derive(Clone, Default)]
pub(super) struct Sightings {
    pub(super) runs: usize,
    /// Positions in [`Fleet::calendars`].
    pub(super) hosts: BTreeSet<usize>,
    pub(super) days: Option<RangeInclusive<Day>>,
}

#[derive(Default)]
pub(crate) struct Fleet {
    /// In the order in which they came.
    pub(super) runs: Vec<Run>,
    /// The path and the error of each bundle that gave no verdict.
    pub(super) unread: Vec<(String, String)>,
    /// Positions in `calendars`. Runs that name no host stand together.
    hosts: BTreeMap<Option<String>, usize>,
    calendars: Vec<Calendar>,
    pub(super) blockers: BTreeMap<Blocker, Sightings>,
    pub(super) signers: BTreeMap<Signer, Sightings>,
    pub(super) runs_without_signers: usize,
    /// By the whole list of `NAME=VERSION`, which many runs share.
    package_lists: HashMap<Vec<String>, Sightings>,
    /// The page goes on to this day, even if its hosts have fallen silent before.
    last_day: Option<Day>,
    /// A host that is expected misses the days from this time on.
    pub(crate) expected_from: Option<Timestamp>,
    /// How many runs' subjects could have replaced the report or the collector.
    pub(super) with_open_custody: usize,
    /// What the verdicts of a batch do not cover.
    pub(super) not_covered: BTreeSet<String>,
    /// The conditions by which the runs were chosen.
    pub(crate) selection: Vec<String>,
    pub(crate) remarks: Vec<String>,
    /// Why none of it can be relied on.
    pub(crate) faults: Vec<String>,
}

impl State {
    pub(super) const WORST_FIRST: [Self; 4] = [
        Self::Fail,
        Self::Incomplete,
        Self::CommandFailed,
        Self::Pass,
    ];

    pub(crate) fn of(outcome: Outcome, command_failed: bool) -> Self {
        match outcome {
            Outcome::Pass if command_failed => Self::CommandFailed,
            Outcome::Pass => Self::Pass,
            Outcome::Incomplete => Self::Incomplete,
            Outcome::Fail => Self::Fail,
        }
    }

    pub(super) fn words(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::CommandFailed => "pass, command failed",
            Self::Incomplete => "incomplete",
            Self::Fail => "fail",
        }
    }
}

impl Sightings {
    fn merge(&mut self, other: &Self) {
        self.runs += other.runs;
        self.hosts.extend(&other.hosts);
        self.days = hull(self.days.iter().chain(&other.days).cloned());
    }
}

/// The least range that holds them all.
fn hull(ranges: impl Iterator<Item = RangeInclusive<Day>>) -> Option<RangeInclusive<Day>> {
    ranges.reduce(|one, other| *one.start().min(other.start())..=*one.end().max(other.end()))
}

impl Fleet {
    /// Each package is written as `NAME=VERSION`.
    pub(crate) fn add(&mut self, run: Run, highlights: Highlights, packages: &[String]) {
        let (host, day) = (
            self.position_of(run.host.as_deref()),
            calendar::day_of(run.time),
        );
        self.calendars[host].mark(run.time, Mark::Ran(run.state));
        let here = Sightings {
            runs: 1,
            hosts: [host].into(),
            days: Some(day..=day),
        };
        for blocker in highlights.blockers {
            self.blockers.entry(blocker).or_default().merge(&here);
        }
        self.runs_without_signers += usize::from(highlights.signers.is_none());
        for signer in highlights.signers.into_iter().flatten() {
            self.signers.entry(signer).or_default().merge(&here);
        }
        match self.package_lists.get_mut(packages) {
            Some(sightings) => sightings.merge(&here),
            None => _ = self.package_lists.insert(packages.to_vec(), here),
        }
        self.runs.push(run);
    }

    pub(crate) fn add_result(&mut self, result: &Replayed) {
        let verdict = match result {
            Ok(verdict) => verdict,
            Err(unread) => {
                return self
                    .unread
                    .push((unread.path.clone(), unread.error.to_string()));
            }
        };
        self.with_open_custody += usize::from(trust::custody_warning(verdict).is_some());
        let room = MOST_NOT_COVERED.saturating_sub(self.not_covered.len());
        let new = verdict
            .not_covered
            .iter()
            .filter(|limit| !self.not_covered.contains(*limit));
        self.not_covered
            .extend(Vec::from_iter(new.take(room).cloned()));
        let packages = BTreeSet::from_iter(
            verdict
                .files
                .iter()
                .filter_map(|file| file.package.as_ref()),
        );
        let packages = BTreeSet::from_iter(
            packages
                .into_iter()
                .map(|package| format!("{}={}", package.name, package.version)),
        );
        let run = Run {
            name: verdict.bundle.path.clone().unwrap_or_default(),
            host: verdict.subject.host.clone(),
            time: verdict.subject.ended_at,
            what: record::what(verdict),
            state: State::of(verdict.outcome, verdict.command_failed()),
            counts: headline::counts(verdict),
            observation: verdict.observation.sha256,
            approval: None,
            remarks: headline::remarks(verdict).join("; "),
        };
        self.add(run, Highlights::of(verdict), &Vec::from_iter(packages));
    }

    /// A run that was not asked for. Its day was still not missed.
    pub(crate) fn pass_over(&mut self, host: Option<&str>, time: Timestamp) {
        let host = self.position_of(host);
        self.calendars[host].mark(time, Mark::PassedOver);
    }

    /// A host that ran before the period. It is shown even if it has been silent since.
    pub(crate) fn expect_host(&mut self, host: Option<&str>) {
        let host = self.position_of(host);
        self.calendars[host].is_expected = true;
    }

    fn position_of(&mut self, host: Option<&str>) -> usize {
        *self
            .hosts
            .entry(host.map(str::to_owned))
            .or_insert_with(|| {
                self.calendars.push(Calendar::default());
                self.calendars.len() - 1
            })
    }

    pub(super) fn len(&self) -> usize {
        self.runs.len() + self.unread.len()
    }

    /// How many runs are in each state that occurs, the worst first.
    pub(super) fn counts(&self) -> Vec<(State, usize)> {
        let count = |state: State| {
            (
                state,
                self.runs.iter().filter(|run| run.state == state).count(),
            )
        };
        let counts = State::WORST_FIRST.map(count).into_iter();
        counts.filter(|(_, count)| *count > 0).collect()
    }

    pub(crate) fn extend_to(&mut self, time: Timestamp) {
        self.last_day = self.last_day.max(Some(calendar::day_of(time)));
    }

    /// From the first day on which any host ran or was expected to.
    pub(super) fn period(&self) -> Option<RangeInclusive<Day>> {
        let expected = self
            .expected_from
            .filter(|_| self.calendars.iter().any(|calendar| calendar.is_expected));
        let expected = expected.map(calendar::day_of).map(|day| day..=day);
        let days = hull(
            self.calendars
                .iter()
                .filter_map(Calendar::extent)
                .chain(expected),
        )?;
        Some(*days.start()..=self.last_day.unwrap_or(Day::MIN).max(*days.end()))
    }

    /// The warning for the top of an overview.
    pub(super) fn custody_warning(&self) -> Option<String> {
        let runs = counted(self.with_open_custody, "run");
        (self.with_open_custody > 0).then(|| {
            format!("In {runs}, the subject could have replaced the report or the collector.")
        })
    }

    /// In the order of their names.
    pub(super) fn hosts(&self) -> impl Iterator<Item = (Option<&str>, &Calendar)> {
        let hosts = self
            .hosts
            .iter()
            .map(|(name, position)| (name.as_deref(), &self.calendars[*position]));
        hosts.filter(|(_, calendar)| calendar.is_worth_showing())
    }

    /// By name, and then by version.
    pub(super) fn packages(&self) -> BTreeMap<&str, BTreeMap<&str, Sightings>> {
        let mut packages: BTreeMap<&str, BTreeMap<&str, Sightings>> = BTreeMap::new();
        for (list, sightings) in &self.package_lists {
            for (name, version) in list.iter().filter_map(|package| package.split_once('=')) {
                packages
                    .entry(name)
                    .or_default()
                    .entry(version)
                    .or_default()
                    .merge(sightings);
            }
        }
        packages
    }

    /// The worst first, and among equals the latest. Each has its position in [`Self::runs`].
    pub(super) fn worst_first(&self) -> Vec<(usize, &Run)> {
        let mut runs = Vec::from_iter(self.runs.iter().enumerate());
        runs.sort_by_key(|(_, run)| std::cmp::Reverse((run.state, run.time)));
        runs
    }
}
