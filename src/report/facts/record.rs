//! What a verdict is of: its subject, the run, and the digests of its inputs.

use super::trust;
use crate::encoding::digest::Digest;
use crate::messages::text::{counted, shortened};
use crate::verify::observation::SubjectKind;
use crate::verify::verdict::{Content, Declared, Launch, Tool, Verdict};

/// A name and its value.
pub(crate) type Field = (&'static str, String);

/// What a verdict is of, in a few words.
pub(in crate::report) fn title(verdict: &Verdict) -> String {
    match &verdict.bundle.path {
        Some(path) => format!("{path}: {}", what(verdict)),
        None => what(verdict),
    }
}

/// The title without the bundle's path.
pub(crate) fn what(verdict: &Verdict) -> String {
    let subject = &verdict.subject;
    let command = subject.launch.as_ref().and_then(|launch| {
        let first = subject
            .processes
            .iter()
            .find(|process| process.pid == launch.pid);
        let typed = launch.command_line().map(|line| shortened(&line, 120));
        typed.or(first.map(|process| process.executable.clone()))
    });
    if trust::observation_is_altered(verdict) {
        "an altered observation".to_owned()
    } else if let Some(command) = command {
        let is_reused = subject
            .launch
            .as_ref()
            .is_some_and(|launch| launch.reused.is_some());
        format!(
            "a {}run of {command}",
            if is_reused { "reused " } else { "" }
        )
    } else if let [process] = &subject.processes[..] {
        format!("process {} ({})", process.pid, process.executable)
    } else if subject.is(SubjectKind::Root) {
        format!(
            "the {} {}",
            if subject.image.is_some() {
                "image"
            } else {
                "root"
            },
            subject.roots.first().map_or("", |root| &root.path)
        )
    } else if subject.is(SubjectKind::Supplied) {
        "a supplied list".to_owned()
    } else {
        counted(subject.processes.len(), "process")
    }
}

/// The run, if there was one, and then everything that identifies the verdict's inputs.
pub(in crate::report) fn fields(verdict: &Verdict) -> Vec<Field> {
    let mut fields = verdict
        .subject
        .launch
        .as_ref()
        .map(of_launch)
        .unwrap_or_default();
    fields.extend(verdict.subject.host.clone().map(|host| ("host", host)));
    fields.extend(
        digests(verdict)
            .into_iter()
            .map(|(name, digest)| (name, format!("sha256:{digest}"))),
    );

    let time = verdict.evaluated_at.strftime("%Y-%m-%d %H:%M:%S UTC");
    let (collector, verifier) = (&verdict.subject.collector, &verdict.verifier);
    let executable = collector.sha256.map(|sha256| format!(", sha256:{sha256}"));
    fields.extend([
        ("purpose", format!("{}, judged at {time}", verdict.purpose)),
        (
            "collector",
            release(collector) + &executable.unwrap_or_default(),
        ),
        (
            "verifier",
            format!("{} {}", verifier.name, verifier.version),
        ),
    ]);
    fields
}

pub(in crate::report) fn digests(verdict: &Verdict) -> Vec<(&'static str, Digest)> {
    let of_image = verdict.subject.image.iter().flat_map(|image| {
        let parts = [
            ("image", image.manifest),
            ("image-id", Some(image.config)),
            ("image-index", image.index),
        ];
        parts
            .into_iter()
            .filter_map(|(name, digest)| Some((name, digest?)))
    });
    let own = [
        ("observation", verdict.observation.sha256),
        ("bundle", verdict.bundle.sha256),
        ("policy", verdict.policy.sha256),
    ];
    of_image.chain(own).collect()
}

pub(in crate::report) fn release(tool: &Tool) -> String {
    match &tool.commit {
        Some(commit) => format!("{} {}, from commit {commit}", tool.name, tool.version),
        None => format!("{} {}, from an unknown commit", tool.name, tool.version),
    }
}

pub(crate) fn of_launch(launch: &Launch) -> Vec<Field> {
    let (id, operator, capture) = (&launch.attempt_id, &launch.operator, launch.capture.name());
    let seconds = launch
        .ended_at
        .duration_since(launch.started_at)
        .as_secs_f64();
    let (ending, folder) = (launch.ending(), &launch.working_folder);
    let mut fields = vec![
        (
            "attempt",
            format!("{id}, by {operator}, with --capture {capture}"),
        ),
        (
            "command",
            format!("{ending} after {seconds:.2} s, in {folder}"),
        ),
    ];
    fields.extend(
        launch
            .command_line()
            .map(|line| ("typed", shortened(&line, 2000))),
    );
    fields.extend(
        launch
            .inputs
            .iter()
            .map(|declared| ("input", input(declared))),
    );
    fields.extend(
        launch
            .outputs
            .iter()
            .map(|declared| ("output", output(declared))),
    );
    fields.extend(launch.streams().map(|(name, stream)| {
        (
            name,
            format!(
                "sha256:{} ({})",
                stream.sha256,
                counted(stream.size, "byte")
            ),
        )
    }));
    fields.extend(launch.variables.iter().map(|variables| {
        (
            "env",
            format!(
                "{}: sha256:{}",
                variables.names.join(", "),
                variables.sha256
            ),
        )
    }));
    fields.extend(launch.reused.iter().map(|reused| {
        let when = reused.at.strftime("%Y-%m-%d %H:%M:%S UTC");
        (
            "reused",
            format!(
                "at {when}, from the run whose observation is sha256:{}",
                reused.observation
            ),
        )
    }));
    fields
}

fn input(input: &Declared) -> String {
    let changed = input.before != input.after;
    let remark = if changed {
        ", changed by the end of the run"
    } else {
        ""
    };
    format!("{}: {}{remark}", input.path, content(input.before))
}

fn output(output: &Declared) -> String {
    let untouched = output.after.is_some() && output.before == output.after;
    let remark = if untouched {
        ", as it was before the run"
    } else {
        ""
    };
    format!("{}: {}{remark}", output.path, content(output.after))
}

fn content(content: Option<Content>) -> String {
    let Some(Content {
        sha256, entries, ..
    }) = content
    else {
        return "absent".to_owned();
    };
    match entries {
        Some(entries) => format!("sha256:{sha256} (a folder of {})", counted(entries, "file")),
        None => format!("sha256:{sha256}"),
    }
}
