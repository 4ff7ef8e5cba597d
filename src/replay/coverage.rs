//! What the method could not see, derived from how the subject was observed.

use std::collections::BTreeSet;

use crate::observation::{Memory, Observation, SubjectKind};
use crate::text::{self, counted};

/// Programs that run code which they read instead of mapping it.
const INTERPRETERS: [&str; 14] = [
    "python", "pypy", "perl", "ruby", "node", "nodejs", "java", "php", "lua", "tclsh", "bash", "dash", "zsh",
    "busybox",
];

pub(super) fn not_covered(observation: &Observation) -> Vec<String> {
    let mut limits = match observation.subject {
        SubjectKind::Processes | SubjectKind::Host => of_processes(observation),
        SubjectKind::Root => at_rest(observation),
        SubjectKind::Supplied => vec![
            "Whether the supplied list is true and whole, and whether any process used these files."
                .to_owned(),
        ],
    };
    limits.push(
        "A kernel or collector that lies, and whether signed code is free of faults or malice.".to_owned(),
    );
    limits
}

fn of_processes(observation: &Observation) -> Vec<String> {
    let others = if observation.subject == SubjectKind::Host {
        "processes outside the collector's PID namespace"
    } else {
        "child processes"
    };
    let names = observation.processes.iter().filter_map(|process| interpreter(&process.executable.0));
    let interpreters = text::some_of(names.collect::<BTreeSet<_>>(), usize::MAX);
    let mut limits = vec![
        format!("Files mapped only before or after this snapshot, and {others}."),
        if interpreters.is_empty() {
            "Files that were read and not mapped, such as scripts and configuration; data in memory."
                .to_owned()
        } else {
            format!(
                "The scripts and modules that {interpreters} read, and other files that were not mapped; data in memory."
            )
        },
    ];
    let anonymous = observation.processes.iter().map(|process| process.anonymous_executable);
    let (regions, bytes) = anonymous.fold((0_u64, 0_u64), |sum, memory| {
        (sum.0.saturating_add(memory.regions), sum.1.saturating_add(memory.bytes))
    });
    if regions > 0 {
        limits.push(format!(
            "Anonymous executable memory, which no file backs: {}, {} KiB.",
            counted(regions, "region"),
            bytes / 1024
        ));
    }
    let unread: Vec<_> =
        observation.files.iter().filter(|file| file.memory == Some(Memory::NotCompared)).collect();
    if !unread.is_empty() {
        let paths = text::some_of(unread.iter().map(|file| file.path.to_string()), 2);
        limits.push(format!(
            "Changes in memory to the code of {}, whose pages could not be compared: {paths}.",
            counted(unread.len(), "file")
        ));
    }
    limits
}

fn interpreter(executable: &[u8]) -> Option<&'static str> {
    let name = executable.rsplit(|byte| *byte == b'/').next()?;
    let is_version = |rest: &[u8]| rest.first().is_none_or(|next| !next.is_ascii_alphabetic());
    INTERPRETERS.into_iter().find(|known| name.strip_prefix(known.as_bytes()).is_some_and(is_version))
}

fn at_rest(observation: &Observation) -> Vec<String> {
    let mut limits =
        vec!["What runs: these are files at rest. Owners, permissions and extended attributes.".to_owned()];
    for unchecked in observation.roots.iter().filter_map(|root| root.unchecked.as_ref()) {
        limits.push(format!(
            "Where {} lead, and {}.",
            counted(unchecked.symlinks, "symlink"),
            counted(unchecked.special_files, "special file")
        ));
        limits.push(match &unchecked.missing[..] {
            [] => "Missing files that the package database does not list either.".to_owned(),
            missing => {
                let paths = text::some_of(missing.iter().map(ToString::to_string), 5);
                format!("{} that packages list: {paths}.", counted(missing.len(), "missing file"))
            }
        });
        if !unchecked.mounts.is_empty() {
            limits.push(format!(
                "The kernel's file systems at {}.",
                text::some_of(unchecked.mounts.iter().map(ToString::to_string), 5)
            ));
        }
    }
    limits
}
