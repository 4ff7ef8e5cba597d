//! Which runs are asked for.

use jiff::Timestamp;

use super::Run;
use crate::ledger::PackageQuery;
use crate::verify::verdict::Outcome;

/// A run must meet every part. An empty list asks for nothing.
pub(crate) struct Selection {
    /// As it was typed, and as it was read.
    pub(crate) package: Option<(String, PackageQuery)>,
    /// Any of them, in any letter case.
    pub(crate) hosts: Vec<String>,
    /// All of them.
    pub(crate) labels: Vec<(String, String)>,
    /// Any of them.
    pub(crate) outcomes: Vec<Outcome>,
    /// Both ends are included.
    pub(crate) since: Option<Timestamp>,
    pub(crate) until: Option<Timestamp>,
}

impl Selection {
    /// Whether a run has the host and the labels, which are the same from night to night.
    pub(super) fn has_job_of(&self, run: &Run) -> bool {
        let is_host = |wanted: &String| {
            (run.host.as_ref()).is_some_and(|host| host.eq_ignore_ascii_case(wanted.trim()))
        };
        let has_label = |(key, value): &(String, String)| {
            run.labels
                .get(key)
                .is_some_and(|found| found.trim() == value.trim())
        };
        (self.hosts.is_empty() || self.hosts.iter().any(is_host))
            && self.labels.iter().all(has_label)
    }

    pub(super) fn is_too_early(&self, run: &Run) -> bool {
        self.since.is_some_and(|since| run.time < since)
    }

    pub(super) fn is_too_late(&self, run: &Run) -> bool {
        self.until.is_some_and(|until| run.time > until)
    }

    pub(super) fn has_outcome_of(&self, run: &Run) -> bool {
        self.outcomes.is_empty() || self.outcomes.contains(&run.outcome)
    }

    /// Each condition, for a page that is read apart from its command.
    pub(super) fn in_words(&self) -> Vec<String> {
        let any_of = |name: &str, values: Vec<&str>| {
            (!values.is_empty()).then(|| format!("{name} {}", values.join(" or ")))
        };
        let time = |name: &str, time: Option<Timestamp>| {
            time.map(|time| format!("{name} {}", time.strftime("%Y-%m-%d %H:%M:%S UTC")))
        };
        let labels = self
            .labels
            .iter()
            .map(|(key, value)| format!("label {key}={value}"));
        let conditions = [
            self.package
                .as_ref()
                .map(|(typed, _)| format!("package {typed}")),
            any_of("host", self.hosts.iter().map(String::as_str).collect()),
            any_of(
                "outcome",
                self.outcomes.iter().map(|outcome| outcome.name()).collect(),
            ),
            time("since", self.since),
            time("until", self.until),
        ];
        conditions.into_iter().flatten().chain(labels).collect()
    }
}
