//! A lineage in words, which the text and the Markdown format share.

use serde::Deserialize;
use serde_json::Value;

use super::target::BlamedLines;
use super::{BackingVerdict, Lineage, ShownAttachment, ShownRecord, bytes};
use crate::ledger::audit::MOST_FAULTS_SHOWN;
use crate::ledger::commit::CommitFacts;
use crate::ledger::facts::{RunFacts, VerdictFacts};
use crate::ledger::steps::{self, HashedPath, Step};
use crate::messages::text::{self, counted};
use crate::report;
use crate::verify::observation::ending;

/// This many lines of an attached text are quoted. The JSON format has the whole text.
const MOST_QUOTED_LINES: usize = 12;

pub(super) struct Section {
    pub(super) heading: String,
    /// A line that begins with a space belongs to the one before it.
    pub(super) lines: Vec<String>,
}

impl Section {
    fn new(heading: &str, lines: impl Iterator<Item = String>) -> Self {
        Self {
            heading: heading.to_owned(),
            lines: lines.collect(),
        }
    }
}

impl Lineage {
    pub(super) fn sections(&self) -> Vec<Section> {
        let mut sections = vec![
            Section::new(
                "The ledger does not verify, so none of this can be relied on",
                self.faults.iter().take(MOST_FAULTS_SHOWN).cloned(),
            ),
            Section::new("Lines", self.lines.iter().map(blame_line)),
            Section::new(
                "Verdicts and approvals",
                self.verdicts.iter().map(approval_line),
            ),
        ];
        sections.retain(|section| !section.lines.is_empty());
        match &self.steps {
            Some(steps) => {
                let lines = (1..)
                    .zip(steps)
                    .flat_map(|(number, step)| step_lines(number, step));
                sections.push(Section::new("Steps", lines));
            }
            None => sections.extend(self.records.iter().map(record_section)),
        }
        sections
    }
}

fn blame_line(
    BlamedLines {
        first,
        last,
        commit,
        recorded,
        relative,
    }: &BlamedLines,
) -> String {
    let lines = if first == last {
        format!("line {first}")
    } else {
        format!("lines {first}-{last}")
    };
    match (commit, relative) {
        (None, _) => format!("{lines}: not committed, so there is no record"),
        (Some(commit), Some(relative)) => {
            format!("{lines}: commit {commit}, {}", relative.clause())
        }
        (Some(commit), None) if *recorded => format!("{lines}: commit {commit}"),
        (Some(commit), None) => format!("{lines}: no record of the commit {commit}"),
    }
}

fn approval_line(verdict: &BackingVerdict) -> String {
    let approval = match (verdict.approval, &verdict.decision) {
        (Some(ruling), Some(decision)) => {
            let by = verdict
                .by
                .as_ref()
                .map(|by| format!(" by {by:?}"))
                .unwrap_or_default();
            format!("{}{by}, as the decision {decision} says", ruling.name())
        }
        _ => "no decision".to_owned(),
    };
    let outcome = verdict.outcome.name().to_uppercase();
    let failed = if verdict.command_failed {
        ", and the command failed"
    } else {
        ""
    };
    let starts = text::some_of(&verdict.backs, 3);
    // It stands on the same line, so that no filter shows the approval without it.
    let joint = if verdict.wrote_committed_bytes == Some(false) {
        "; BUT "
    } else {
        "; "
    };
    let bytes = bytes::in_words(&verdict.files).join("; ");
    let bytes = if bytes.is_empty() {
        bytes
    } else {
        format!("{joint}{bytes}")
    };
    format!(
        "{}, for {starts}: {outcome}{failed}; {approval}{bytes}",
        verdict.verdict
    )
}

fn record_section(record: &ShownRecord) -> Section {
    let mut lines = Vec::new();
    if !record.links.is_empty() {
        lines.push(format!("links to {}", record.links.join(", ")));
    }
    for (key, value) in &record.supplied {
        lines.push(format!("supplied {key}: {}", text::shortened(value, 400)));
    }
    if let Some(run) = &record.run {
        lines.extend(run_lines(run));
        lines.extend(
            run.reuses
                .iter()
                .map(|original| format!("the command was not run: this reuses the run {original}")),
        );
        lines.extend(
            run.differs_from
                .iter()
                .map(|other| format!("note: {}", other.sentence(&record.id))),
        );
        let outputs = record
            .files
            .iter()
            .filter(|shown| shown.file.name != steps::ATTACHMENT);
        lines.extend(outputs.flat_map(attachment_lines));
    } else if let Ok(commit) = CommitFacts::deserialize(&record.observed) {
        let paths = commit.files.iter().map(|file| &file.path);
        lines.extend(
            (!commit.files.is_empty()).then(|| format!("changes {}", text::some_of(paths, 10))),
        );
        lines.extend(record.files.iter().flat_map(attachment_lines));
    } else {
        match &record.verdict {
            Some(verdict) => lines.extend(verdict_lines(verdict)),
            None => lines.extend(observed_lines(&record.observed)),
        }
        lines.extend(record.files.iter().flat_map(attachment_lines));
    }
    let earlier = if record.earlier {
        ", of an earlier attempt"
    } else {
        ""
    };
    let time = record.recorded_at.strftime("%Y-%m-%d %H:%M:%S UTC");
    let heading = format!("{} {}{earlier}, recorded {time}", record.kind, record.id);
    Section { heading, lines }
}

fn observed_lines(observed: &Value) -> impl Iterator<Item = String> {
    observed
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, value)| match value {
            Value::String(text) => format!("observed {key}: {text}"),
            other => format!("observed {key}: {other}"),
        })
}

fn attachment_lines(ShownAttachment { file, text }: &ShownAttachment) -> Vec<String> {
    let mut lines = vec![format!("attached {} sha256:{}", file.name, file.sha256)];
    let text = text.as_deref().unwrap_or_default();
    let mut text_lines = text.lines().filter(|line| !line.trim().is_empty());
    for line in text_lines.by_ref().take(MOST_QUOTED_LINES) {
        lines.push(format!("  > {}", text::shortened(line, 200)));
    }
    let more = text_lines.count();
    if more > 0 {
        lines.push(format!("  and {}", counted(more, "more line")));
    }
    lines
}

fn run_lines(run: &RunFacts) -> Vec<String> {
    let mut lines = match &run.launch {
        Some(launch) => {
            let facts = report::launch_facts(launch).into_iter();
            facts.map(|(name, fact)| format!("{name} {fact}")).collect()
        }
        None => vec![format!("subject: {}, until {}", run.subject, run.ended_at)],
    };
    lines.extend(run.host.iter().map(|host| format!("host {host}")));
    lines.push(format!("observation sha256:{}", run.observation));
    lines.push(format!("all steps sha256:{}", run.run_sha256));
    lines
}

fn verdict_lines(verdict: &VerdictFacts) -> Vec<String> {
    let outcome = verdict.outcome.name().to_uppercase();
    let failed = if verdict.command_failed {
        "; the command failed"
    } else {
        ""
    };
    let mut lines = vec![format!(
        "{outcome}, {}{failed}",
        report::counts(&verdict.summary)
    )];
    for file in &verdict.not_verified {
        let reason = file
            .reason
            .as_ref()
            .map(|reason| format!(" ({reason})"))
            .unwrap_or_default();
        let blocking = if file.blocking { ", blocking" } else { "" };
        lines.push(format!(
            "{}{reason}{blocking}: {}",
            file.status.name(),
            file.path
        ));
    }
    let not_verified = verdict
        .summary
        .files
        .saturating_sub(verdict.summary.verified)
        .saturating_sub(verdict.summary.locked);
    let unlisted = not_verified.saturating_sub(verdict.not_verified.len());
    if unlisted > 0 {
        lines.push(format!("and {unlisted} more in the attached verdict"));
    }
    lines.extend(
        verdict
            .not_covered
            .iter()
            .map(|limit| format!("not covered: {limit}")),
    );
    lines.push(format!("bundle sha256:{}", verdict.bundle));
    lines
}

fn step_lines(number: usize, stored: &Value) -> Vec<String> {
    let Ok(step) = Step::deserialize(stored) else {
        // A later release may have added this kind of step.
        return vec![format!("step {number}: {stored}")];
    };
    let what = match &step {
        Step::Input(input) => format!("input {}", path_and_hash(input)),
        Step::Start { at, .. } => format!("start at {at}"),
        Step::Program {
            pid,
            parent,
            path,
            exit_code,
            signal,
            ..
        } => {
            let parent = parent.map(|parent| format!(", a child of {parent},"));
            let ending = ending(*exit_code, *signal).map(|ending| format!(", and {ending}"));
            format!(
                "process {pid}{} ran {path}{}",
                parent.unwrap_or_default(),
                ending.unwrap_or_default()
            )
        }
        Step::Files { .. } => "files".to_owned(),
        Step::Written {
            complete: true,
            files,
        } if files.is_empty() => "no other file was written".to_owned(),
        Step::Written { complete: true, .. } => "other files were written".to_owned(),
        Step::Written { .. } => "not all writing was recorded".to_owned(),
        Step::Stream(stream) => path_and_hash(stream),
        Step::Reused(reused) => format!(
            "all of that was reused at {}, from the observation sha256:{}",
            reused.at, reused.observation
        ),
        Step::End {
            at,
            exit_code,
            signal,
        } => match (signal, exit_code) {
            (Some(signal), _) => format!("end at {at} by signal {signal}"),
            (None, Some(status)) => format!("end at {at} with status {status}"),
            (None, None) => format!("end at {at}"),
        },
        Step::Output(output) => format!("output {}", path_and_hash(output)),
    };
    let mut lines = vec![format!("step {number}: {what}")];
    if let Step::Program { files, .. } | Step::Files { files } = &step {
        lines.extend(
            files
                .iter()
                .map(|file| format!("  {}", path_and_hash(file))),
        );
    }
    if let Step::Program { wrote: files, .. } | Step::Written { files, .. } = &step {
        lines.extend(
            files
                .iter()
                .map(|file| format!("  wrote {}", path_and_hash(file))),
        );
    }
    lines
}

fn path_and_hash(HashedPath { path, sha256 }: &HashedPath) -> String {
    match sha256 {
        Some(sha256) => format!("{path} sha256:{sha256}"),
        None => format!("{path} (no hash)"),
    }
}
