//! Sentences about a verdict that every format for people shares.

use crate::messages::text::counted;
use crate::verify::verdict::{
    Content, Custody, Declared, DigestSource, File, Launch, Status, Subject, Summary, Tool, Verdict,
};

/// "3 of 4 files verified, 1 unverified".
pub(crate) fn counts(summary: &Summary) -> String {
    let others = [
        (summary.mismatch, "mismatched"),
        (summary.pinned, "pinned"),
        (summary.unverified, "unverified"),
    ];
    let others: String = others
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, status)| format!(", {count} {status}"))
        .collect();
    format!(
        "{} of {} verified{others}",
        summary.verified,
        counted(summary.files, "file")
    )
}

/// A launch, as names and values.
pub(super) fn of_run(subject: &Subject) -> Vec<(&'static str, String)> {
    subject.launch.as_ref().map(of_launch).unwrap_or_default()
}

pub(crate) fn of_launch(launch: &Launch) -> Vec<(&'static str, String)> {
    let seconds = launch
        .ended_at
        .duration_since(launch.started_at)
        .as_secs_f64();
    let attempt = format!(
        "{}, by {}, with --capture {}",
        launch.attempt_id,
        launch.operator,
        launch.capture.name()
    );
    let command = format!(
        "{} after {seconds:.2} s, in {}",
        launch.ending(),
        launch.working_folder
    );
    let inputs = launch
        .inputs
        .iter()
        .map(|input| ("input", declared(input, true)));
    let outputs = launch
        .outputs
        .iter()
        .map(|output| ("output", declared(output, false)));
    [("attempt", attempt), ("command", command)]
        .into_iter()
        .chain(inputs)
        .chain(outputs)
        .collect()
}

fn declared(declared: &Declared, is_input: bool) -> String {
    let describe = |content: Option<Content>| match content {
        Some(Content {
            sha256,
            entries: Some(entries),
            ..
        }) => {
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
    let commit = tool
        .commit
        .as_ref()
        .map_or("an unknown commit".to_owned(), |commit| {
            format!("commit {commit}")
        });
    format!("{} {}, from {commit}", tool.name, tool.version)
}

pub(super) fn custody(custody: &Custody) -> String {
    let what = match (
        custody.subject_could_replace_report,
        custody.subject_could_replace_collector,
    ) {
        (false, false) => {
            return "The subject could have replaced neither the report nor the collector."
                .to_owned();
        }
        (true, true) => "the report and the collector",
        (true, false) => "the report",
        (false, true) => "the collector",
    };
    format!(
        "The subject could have replaced {what}: {}.",
        custody.reasons.join("; ")
    )
}

/// What a verdict is of, in a few words.
pub(super) fn title(verdict: &Verdict) -> String {
    let subject = &verdict.subject;
    let command = subject.launch.as_ref().and_then(|launch| {
        subject
            .processes
            .iter()
            .find(|process| process.pid == launch.pid)
    });
    let what = match (command, &subject.processes[..], subject.kind.as_str()) {
        _ if is_forged(verdict) => "an altered observation".to_owned(),
        (Some(command), ..) => format!("a run of {}", command.executable),
        (_, [process], _) => format!("process {} ({})", process.pid, process.executable),
        (_, _, "root") => format!(
            "the root {}",
            subject.roots.first().map_or("", |root| &root.path)
        ),
        (_, _, "supplied") => "a supplied list".to_owned(),
        (_, processes, _) => counted(processes.len(), "process"),
    };
    verdict
        .bundle
        .path
        .as_ref()
        .map_or(what.clone(), |path| format!("{path}: {what}"))
}

/// Whether the observation is not the one that was recorded, so that nothing it says of a file counts.
pub(super) fn is_forged(verdict: &Verdict) -> bool {
    verdict
        .findings
        .iter()
        .any(|finding| match finding.code.as_str() {
            "observation-altered" => true,
            "observation-digest-mismatch" => {
                verdict.observation.digest_source != DigestSource::Mistaken
            }
            _ => false,
        })
}

/// What the observation's digest shows, and on whose word.
fn digest_assumption(verdict: &Verdict) -> &'static str {
    match verdict.observation.digest_source {
        _ if is_forged(verdict) => {
            "The observation differs from its digest, so nothing that it says can be relied on."
        }
        _ if !verdict.observation.held_against_digest => {
            "The observation was not held against a separately kept digest, so whoever had the bundle could have dropped a file from it."
        }
        DigestSource::Mistaken => {
            "The digest given is not an observation's, so whoever had the bundle could have dropped a file from it."
        }
        DigestSource::SameRun => {
            "The observation was made and judged in one run of `distproof check`, which computed its digest itself. \
             Whoever ran that command and holds this report is trusted."
        }
        DigestSource::KeptApart => {
            "The observation was held against a digest kept apart from the bundle; whoever kept that digest is trusted."
        }
    }
}

/// Follows the counts in a headline.
pub(super) fn failure(verdict: &Verdict) -> String {
    let failed = verdict
        .subject
        .launch
        .as_ref()
        .filter(|launch| !launch.succeeded());
    failed
        .map(|launch| format!("; the command {}", launch.ending()))
        .unwrap_or_default()
}

/// "unverified (not-packaged), excused".
pub(crate) fn state(file: &File) -> String {
    let reason = file
        .reason
        .as_ref()
        .map(|reason| format!(" ({reason})"))
        .unwrap_or_default();
    let standing = match (file.status, file.blocking) {
        (Status::Verified, true) => ", not current",
        (Status::Unverified, false) if file.excuse.is_some() => ", excused",
        (Status::Unverified, false) => ", not required",
        _ => "",
    };
    format!("{}{reason}{standing}", file.status.name())
}

/// Why a file has its status; empty if it is simply verified.
pub(super) fn why(file: &File) -> String {
    let cause = file.cause().map(str::to_owned);
    let accepted = [("pinned", &file.pin), ("excused", &file.excuse)]
        .map(|(how, why)| Some(format!("{how} by the policy: {}", why.as_ref()?)));
    [cause]
        .into_iter()
        .chain(accepted)
        .flatten()
        .collect::<Vec<_>>()
        .join("; ")
}

/// For a file that blocks.
pub(super) fn next_step(file: &File) -> &str {
    file.advice()
}

/// The finding code that a file comes under.
pub(super) fn code(file: &File) -> &str {
    match (file.status, file.blocking) {
        (Status::Pinned, _) => "pinned",
        (Status::Verified, false) => "verified",
        _ => file.finding_code(),
    }
}

/// Mismatches, then what blocks, then the rest that is not verified; each by path.
pub(super) fn worst_first(verdict: &Verdict) -> Vec<&File> {
    let mut files: Vec<&File> = verdict.files.iter().collect();
    files.sort_by_key(|file| {
        (
            file.status != Status::Mismatch,
            !file.blocking,
            file.status == Status::Verified,
            &file.path,
        )
    });
    files
}

/// What the verdict takes on trust.
pub(super) fn assumptions(verdict: &Verdict) -> Vec<String> {
    let mut publishers: Vec<String> = (verdict.chains.iter().flat_map(|chain| &chain.publishers))
        .map(|publisher| {
            let who = publisher.approved_by.as_ref().map(|who| format!(" by {who}")).unwrap_or_default();
            let why = publisher.reason.as_ref().map(|why| format!(" ({why})")).unwrap_or_default();
            let keys =
                if publisher.built_in { " Its keys are the copies that ship with distproof." } else { "" };
            format!(
                "Whatever {} signs within its scope is accepted, as approved in the policy{who}{why}.{keys}",
                publisher.name
            )
        })
        .collect();
    publishers.sort();
    publishers.dedup();
    let policy = verdict
        .policy
        .built_in
        .then_some("The policy is the built-in one, which no reviewer of yours approved.");
    let digest = digest_assumption(verdict);
    let source = if verdict.subject.kind == "supplied" {
        "The author of the supplied list told the truth."
    } else {
        "The subject's kernel and the collector told the truth."
    };
    let cache = verdict
        .cache
        .then_some("A local cache was believed about the contents of indexes and archives.");
    let others = policy
        .into_iter()
        .chain([digest, source])
        .chain(cache)
        .map(str::to_owned);
    publishers
        .into_iter()
        .chain(others)
        .chain(verdict.subject.custody.as_ref().map(custody))
        .collect()
}

/// What names the verdict's inputs.
pub(super) fn identities(verdict: &Verdict) -> Vec<(&'static str, String)> {
    let collector = &verdict.subject.collector;
    let digests = [
        ("observation", verdict.observation.sha256),
        ("bundle", verdict.bundle.sha256),
        ("policy", verdict.policy.sha256),
    ];
    let hash = collector
        .sha256
        .map(|sha256| format!(", sha256:{sha256}"))
        .unwrap_or_default();
    (digests
        .into_iter()
        .map(|(name, digest)| (name, format!("sha256:{digest}"))))
    .chain([
        (
            "purpose",
            format!(
                "{}, judged at {}",
                verdict.purpose,
                time(verdict.evaluated_at)
            ),
        ),
        ("collector", format!("{}{hash}", release(collector))),
        (
            "verifier",
            format!("{} {}", verdict.verifier.name, verdict.verifier.version),
        ),
    ])
    .collect()
}

pub(super) fn time(time: jiff::Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}
