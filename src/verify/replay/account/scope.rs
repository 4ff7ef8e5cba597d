//! The one paragraph that says how far a verdict reaches.

use std::collections::{BTreeMap, BTreeSet};

use crate::messages::text::{self, counted};
use crate::verify::code::Code;
use crate::verify::observation::{RootKind, SubjectKind};
use crate::verify::trust::Purpose;
use crate::verify::verdict::{Capture, DigestSource, Effect, Finding, Status, Verdict};

pub(super) fn paragraph(verdict: &Verdict) -> String {
    let sentences = [
        Some(subject(verdict)),
        matched(verdict),
        built(verdict),
        open(verdict),
        Some(trust(verdict)),
    ];
    text::printable(
        &sentences
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(" "),
    )
}

fn subject(verdict: &Verdict) -> String {
    let subject = &verdict.subject;
    let files = counted(verdict.summary.files, "file");
    let when = subject.ended_at.strftime("%Y-%m-%d %H:%M:%S UTC");
    if let Some(launch) = &subject.launch {
        let command = subject
            .processes
            .iter()
            .find(|process| process.pid == launch.pid);
        let command = command.map_or("a command", |process| &process.executable);
        // The first program of a script is only its interpreter.
        let typed = launch
            .command_line()
            .filter(|typed| !command.ends_with(&format!("/{typed}")));
        let command = typed.map_or(command.to_owned(), |typed| text::shortened(&typed, 200));
        let pids: BTreeSet<_> = subject
            .processes
            .iter()
            .map(|process| (process.pid, process.start_time))
            .collect();
        let reuse = launch.reused.as_ref().map(|_| {
            format!("At {when} an earlier run was reused, since no file that it depended on had changed. ")
        });
        return reuse.unwrap_or_default()
            + &format!(
                "At {} distproof ran {command} as {}, which {}. Its {} {} {files}.",
                launch.started_at.strftime("%Y-%m-%d %H:%M:%S UTC"),
                launch.user,
                launch.ending(),
                counted(pids.len(), "process"),
                if launch.capture == Capture::Snapshot {
                    "had, in snapshots of the run,"
                } else if subject.imports.is_some() {
                    "mapped or read"
                } else {
                    "mapped"
                },
            );
    }
    match (subject.kind(), &subject.processes[..]) {
        (Some(SubjectKind::Supplied), _) if verdict.files.is_empty() => {
            "The observation names no file that can be read.".to_owned()
        }
        (Some(SubjectKind::Supplied), _) => {
            format!("A list that was supplied, not observed, names {files}.")
        }
        (Some(SubjectKind::Root), _) => {
            let path = subject.roots.first().map_or("", |root| &root.path);
            let Some(image) = &subject.image else {
                return format!("At {when} the root file system {path} held {files}.");
            };
            let platform = (image.platform.as_ref()).map(|platform| format!(", for {platform}"));
            format!(
                "At {when} the image {path} (sha256:{}{}) held {files}.",
                image.digest(),
                platform.unwrap_or_default()
            )
        }
        (Some(SubjectKind::Processes), [process]) => {
            let user = process
                .user
                .clone()
                .unwrap_or_else(|| process.uid.to_string());
            let place = match subject.roots.iter().find(|root| !root.is(RootKind::Host)) {
                Some(root) if root.is(RootKind::Sysroot) => {
                    format!(", with {} taken as its root", root.path)
                }
                Some(_) => ", in a root of its own".to_owned(),
                None => String::new(),
            };
            format!(
                "At {when} process {} ({}, user {user}{place}) had {files} mapped.",
                process.pid, process.executable
            )
        }
        (_, processes) => format!(
            "At {when} {} had {files} mapped.",
            counted(processes.len(), "process")
        ),
    }
}

fn matched(verdict: &Verdict) -> Option<String> {
    let verified = || {
        verdict
            .files
            .iter()
            .filter(|file| file.status == Status::Verified)
    };
    let chains: BTreeSet<usize> = verified().filter_map(|file| file.chain).collect();
    let publishers: BTreeSet<&str> = chains
        .iter()
        .flat_map(|chain| &verdict.chains[*chain].publishers)
        .map(|publisher| publisher.name.as_str())
        .chain(verified().filter_map(|file| file.builder.as_deref()))
        .collect();
    let packages = counted(
        verified()
            .map(|file| &file.package)
            .collect::<BTreeSet<_>>()
            .len(),
        "package",
    );
    let which = match (verdict.summary.verified, verdict.summary.files) {
        (_, 0) => return None,
        (0, _) => {
            return Some("None is proved to be what an approved publisher signed.".to_owned());
        }
        (1, 1) => "It is".to_owned(),
        (1, _) => "1 is".to_owned(),
        (verified, all) if verified == all => "All are".to_owned(),
        (verified, _) => format!("{verified} are"),
    };
    Some(format!(
        "{which} byte for byte what {} signed, in {packages}.",
        text::some_of(publishers, 5)
    ))
}

/// Which sources the verified files of each builder came from.
fn built(verdict: &Verdict) -> Option<String> {
    let mut builds: BTreeMap<(&str, String), usize> = BTreeMap::new();
    for file in verdict
        .files
        .iter()
        .filter(|file| file.status == Status::Verified)
    {
        if let Some((builder, position)) = file.builder.as_deref().zip(file.attestation) {
            *builds
                .entry((builder, verdict.attestations[position].origin()))
                .or_default() += 1;
        }
    }
    builds.retain(|(_, origin), _| !origin.is_empty());
    let build =
        |((builder, origin), count)| format!("{builder} built {}{origin}", counted(count, "file"));
    (!builds.is_empty()).then(|| format!("{}.", text::some_of(builds.into_iter().map(build), 3)))
}

fn open(verdict: &Verdict) -> Option<String> {
    let summary = &verdict.summary;
    let count = |status: Status| {
        verdict
            .files
            .iter()
            .filter(|file| file.status == status && file.blocking)
            .count()
    };
    let (required, stale) = (count(Status::Unverified), count(Status::Verified));
    let others = |effect: Effect| {
        verdict.findings.iter().any(|finding| {
            finding.effect == effect
                && finding.files.is_empty()
                && !finding.is(Code::NothingVerified)
        })
    };
    let parts = [
        (summary.mismatch, "contradicted by the evidence"),
        (required, "unverified and required"),
        (stale, "signed under metadata that is not current"),
        (summary.locked, "approved by a lock, and not by a signature"),
        (summary.pinned, "pinned by the policy"),
        (summary.excused, "unverified and excused"),
        (
            summary.unverified - required - summary.excused,
            "unverified and not required",
        ),
    ];
    let parts = parts.into_iter().filter(|(count, _)| *count > 0);
    let parts: Vec<String> = parts
        .map(|(count, state)| format!("{count} {} {state}", if count == 1 { "is" } else { "are" }))
        .collect();
    let sentences = [
        (!parts.is_empty()).then(|| format!("{}.", parts.join("; "))),
        others(Effect::Fail).then(|| failure(verdict).to_owned()),
        (others(Effect::Incomplete) && summary.blocking == 0)
            .then(|| "Another requirement is open.".to_owned()),
    ];
    sentences
        .into_iter()
        .flatten()
        .reduce(|first, second| format!("{first} {second}"))
}

/// Sums up the failures that are about no file.
fn failure(verdict: &Verdict) -> &'static str {
    let failures = verdict
        .findings
        .iter()
        .filter(|finding| finding.effect == Effect::Fail && finding.files.is_empty());
    let is_mistaken_digest = |finding: &Finding| {
        verdict.observation.digest_source == DigestSource::Mistaken
            && finding.is(Code::ObservationDigestMismatch)
    };
    let failures: Vec<&Finding> = failures
        .filter(|finding| !is_mistaken_digest(finding))
        .collect();
    if failures.is_empty() {
        "The digest given is not an observation's, so the observation is not confirmed."
    } else if failures
        .iter()
        .all(|finding| finding.is(Code::UnexpectedProcess))
    {
        "The process is not the one that was expected."
    } else {
        "The bundle itself was altered, so none of this can be relied on."
    }
}

fn trust(verdict: &Verdict) -> String {
    let keys = if verdict.policy.built_in {
        "The keys are distproof's built-in ones, which no reviewer of yours approved."
    } else {
        "The keys are those that your policy approves."
    };
    let question = match verdict.purpose {
        Purpose::Historical => {
            "The purpose is historical: origin, not whether versions are current.".to_owned()
        }
        Purpose::Current => {
            format!(
                "Freshness was judged at {}.",
                verdict.evaluated_at.strftime("%Y-%m-%d %H:%M:%S UTC")
            )
        }
    };
    let custody = if verdict.observation.held_against_digest {
        ""
    } else {
        " The observation was not held against a separately kept digest."
    };
    let cache = if verdict.cache {
        " This result relies on the local cache. Replay without --cache to rely on the bundle \
         alone."
    } else {
        ""
    };
    format!("{keys} {question}{custody}{cache}")
}
