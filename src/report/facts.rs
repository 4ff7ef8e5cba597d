//! Sentences about a verdict that every format for people shares.

use crate::text::counted;
use crate::verdict::{Content, Custody, Declared, Subject, Summary, Tool};

/// "3 of 4 files verified, 1 unverified".
pub(super) fn counts(summary: &Summary) -> String {
    let others =
        [(summary.mismatch, "mismatched"), (summary.pinned, "pinned"), (summary.unverified, "unverified")];
    let others: String = others
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, status)| format!(", {count} {status}"))
        .collect();
    format!("{} of {} verified{others}", summary.verified, counted(summary.files, "file"))
}

/// A launch, as names and values.
pub(super) fn of_run(subject: &Subject) -> Vec<(&'static str, String)> {
    let Some(launch) = &subject.launch else { return Vec::new() };
    let seconds = launch.ended_at.duration_since(launch.started_at).as_secs_f64();
    let attempt =
        format!("{}, by {}, with --capture {}", launch.attempt_id, launch.operator, launch.capture.name());
    let command = format!("{} after {seconds:.2} s, in {}", launch.ending(), launch.working_folder);
    let inputs = launch.inputs.iter().map(|input| ("input", declared(input, true)));
    let outputs = launch.outputs.iter().map(|output| ("output", declared(output, false)));
    [("attempt", attempt), ("command", command)].into_iter().chain(inputs).chain(outputs).collect()
}

fn declared(declared: &Declared, is_input: bool) -> String {
    let describe = |content: Option<Content>| match content {
        Some(Content { sha256, entries: Some(entries), .. }) => {
            format!("sha256:{sha256} (a folder of {})", counted(entries, "file"))
        }
        Some(Content { sha256, .. }) => format!("sha256:{sha256}"),
        None => "absent".to_owned(),
    };
    let (content, remark) = match (is_input, declared.before == declared.after) {
        (true, true) => (declared.before, ""),
        (true, false) => (declared.before, ", changed by the end of the run"),
        (false, true) if declared.after.is_some() => (declared.after, ", as it was before the run"),
        (false, _) => (declared.after, ""),
    };
    format!("{}: {}{remark}", declared.path, describe(content))
}

pub(super) fn release(tool: &Tool) -> String {
    let commit =
        tool.commit.as_ref().map_or("an unknown commit".to_owned(), |commit| format!("commit {commit}"));
    format!("{} {}, from {commit}", tool.name, tool.version)
}

pub(super) fn custody(custody: &Custody) -> String {
    let what = match (custody.subject_could_replace_report, custody.subject_could_replace_collector) {
        (false, false) => {
            return "The subject could have replaced neither the report nor the collector.".to_owned();
        }
        (true, true) => "the report and the collector",
        (true, false) => "the report",
        (false, true) => "the collector",
    };
    format!("The subject could have replaced {what}: {}.", custody.reasons.join("; "))
}
