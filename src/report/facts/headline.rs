//! The first line of a report: the outcome, the files counted, and whatever else decided it.

use std::collections::BTreeSet;

use super::tally::Tally;
use crate::messages::text::{self, counted};
use crate::verify::code::Code;
use crate::verify::verdict::{Effect, Finding, Verdict};

/// A headline names this many finding codes, and counts the rest.
pub(in crate::report) const MOST_CODES: usize = 5;

pub(in crate::report) fn outcome(verdict: &Verdict) -> String {
    verdict.outcome.name().to_uppercase()
}

/// The code files, and then the data files if there are any, each under its label.
pub(in crate::report) fn tallies(verdict: &Verdict) -> Vec<(&'static str, Tally)> {
    let code = Tally::of(verdict.files.iter().filter(|file| file.code));
    let data = Tally::of(verdict.files.iter().filter(|file| !file.code));
    let mut tallies = vec![("code files", code)];
    if !data.is_empty() {
        tallies.push(("data files", data));
    }
    tallies
}

/// "code files: 3 verified, 1 excused; data files: 12 verified".
pub(in crate::report) fn counts(verdict: &Verdict) -> String {
    let parts = tallies(verdict)
        .into_iter()
        .map(|(label, tally)| format!("{label}: {tally}"));
    Vec::from_iter(parts).join("; ")
}

/// The findings that block a pass and that no blocking file accounts for.
pub(in crate::report) fn other_problems(verdict: &Verdict) -> Vec<&Finding> {
    // Where files block, it is no news that none is verified.
    let is_implied =
        |finding: &Finding| finding.is(Code::NothingVerified) && verdict.summary.blocking > 0;
    let findings = verdict.findings.iter();
    findings
        .filter(|finding| finding.effect != Effect::Note && finding.files.is_empty())
        .filter(|finding| !is_implied(finding))
        .collect()
}

/// What the counts do not show. Without this, "FAIL" could stand beside nothing but verified files.
pub(in crate::report) fn remarks(verdict: &Verdict) -> Vec<String> {
    let mut remarks = Vec::new();
    if !verdict.missing.is_empty() {
        remarks.push(format!(
            "{} missing",
            counted(verdict.missing.len(), "packaged file")
        ));
    }
    let problems = other_problems(verdict);
    let codes: BTreeSet<&str> = problems
        .iter()
        .map(|finding| finding.code.as_str())
        .collect();
    if !codes.is_empty() {
        let also = if verdict.summary.blocking > 0 {
            "also "
        } else {
            ""
        };
        remarks.push(format!(
            "{also}blocked by {}",
            text::some_of(codes, MOST_CODES)
        ));
    }
    remarks.extend(command_failure(verdict));
    let reused = verdict
        .subject
        .launch
        .iter()
        .flat_map(|launch| &launch.reused);
    remarks.extend(reused.map(|_| "an earlier run was reused".to_owned()));
    remarks
}

/// "the command exited with status 1", for a launched command that failed.
pub(in crate::report) fn command_failure(verdict: &Verdict) -> Option<String> {
    let launch = verdict.subject.launch.as_ref()?;
    (!launch.succeeded()).then(|| format!("the command {}", launch.ending()))
}

/// The whole headline, for a format that has no styles.
pub(in crate::report) fn plain(verdict: &Verdict) -> String {
    let parts = [vec![counts(verdict)], remarks(verdict)].concat();
    format!("{}, {}", outcome(verdict), parts.join("; "))
}
