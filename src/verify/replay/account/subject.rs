//! The verdict's account of what was observed, with a result for each process.

use crate::verify::observation::{self, Image, Observation};
use crate::verify::verdict::{File, Finding, Link, Outcome, Process, Root, Skipped, Subject, Tool};

pub(super) fn describe(observation: &Observation, files: &[File], findings: &[Finding]) -> Subject {
    // Evidence that contradicts itself casts doubt on every process.
    let all_fail =
        crate::verify::replay::outcome(findings.iter().filter(|finding| finding.files.is_empty()))
            == Outcome::Fail;
    // A step of a job that maps only excused files, such as a static compiler, leaves nothing open.
    let stands_alone = observation.launch.is_none();
    let collector = &observation.collector;
    Subject {
        kind: observation.subject.name().to_owned(),
        started_at: observation.started_at,
        ended_at: observation.ended_at,
        collector: Tool {
            name: collector.name.clone(),
            version: collector.version.clone(),
            sha256: collector.sha256,
            commit: collector.commit.clone(),
        },
        host: observation.host.clone(),
        launch: observation.launch.clone(),
        image: observation.image.clone(),
        imports: observation.imports.clone(),
        custody: super::custody::judge(observation),
        roots: observation.roots.iter().map(root).collect(),
        processes: observation
            .processes
            .iter()
            .map(|seen| process(seen, files, all_fail, stands_alone))
            .collect(),
        skipped: observation
            .skipped
            .iter()
            .map(|skipped| Skipped {
                pid: skipped.pid,
                reason: skipped.reason.clone(),
            })
            .collect(),
    }
}

/// What a verdict on an image's files does not cover.
pub(super) fn outside_of(image: &Image) -> impl Iterator<Item = String> {
    let own = "The image's configuration, such as its entry point and environment; who built or \
        signed the image; and files that a later layer replaces or deletes.";
    let others = image
        .index
        .map(|index| format!("Any other image of the index sha256:{index}."));
    [own.to_owned()].into_iter().chain(others)
}

pub(super) fn links(observation: &Observation) -> Option<Vec<Link>> {
    let link = |entry: &observation::File| {
        Some(Link {
            root: entry.root,
            path: entry.path.to_string(),
            target: entry.target.as_ref()?.to_string(),
        })
    };
    observation
        .has_entries()
        .then(|| observation.entries.iter().filter_map(link).collect())
}

fn root(root: &observation::Root) -> Root {
    let distribution =
        root.distribution
            .as_ref()
            .map(|distribution| match &distribution.codename {
                Some(codename) => format!("{} {codename}", distribution.id),
                None => distribution.id.clone(),
            });
    Root {
        kind: root.kind.name().to_owned(),
        path: root.path.to_string(),
        distribution,
        version: root
            .distribution
            .as_ref()
            .and_then(|distribution| distribution.version.clone()),
    }
}

fn process(
    process: &observation::Process,
    files: &[File],
    all_fail: bool,
    stands_alone: bool,
) -> Process {
    let ids: Vec<usize> = process
        .mappings
        .iter()
        .map(|mapping| mapping.file)
        .collect();
    let summary = super::summary(ids.iter().map(|id| &files[*id]));
    let outcome = if all_fail || summary.mismatch > 0 {
        Outcome::Fail
    } else if summary.blocking > 0 || (stands_alone && summary.approved() == 0) {
        Outcome::Incomplete
    } else {
        Outcome::Pass
    };
    Process {
        pid: process.pid,
        parent: process.parent,
        start_time: process.start_time,
        boot_id: process.boot_id.clone(),
        uid: process.uid,
        user: process.user.clone(),
        executable: process.executable.to_string(),
        arguments_sha256: process.arguments_sha256,
        exit_code: process.exit_code,
        signal: process.signal,
        root: process.root,
        outcome,
        summary,
        files: ids,
    }
}
