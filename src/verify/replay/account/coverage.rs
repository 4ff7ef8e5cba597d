//! What the method could not see, derived from how the subject was observed.

use std::collections::BTreeSet;

use crate::messages::text::{self, counted};
use crate::verify::observation::{Capture, Memory, Observation, PathFilter, SubjectKind};
use crate::verify::replay::placement::Placement;
use crate::verify::replay::proofs::Proofs;

/// Programs that run code which they read instead of mapping it.
const INTERPRETERS: [&str; 21] = [
    "python", "pypy", "perl", "ruby", "node", "nodejs", "java", "php", "lua", "tclsh", "bash",
    "dash", "zsh", "busybox", "luajit", "deno", "bun", "gawk", "mawk", "dotnet", "guile",
];

pub(super) fn not_covered(proofs: &Proofs<'_>, placement: &Placement<'_>) -> Vec<String> {
    let observation = proofs.observation;
    let mut limits = match observation.subject {
        SubjectKind::Processes | SubjectKind::Host | SubjectKind::Launch => {
            of_processes(observation)
        }
        SubjectKind::Root => at_rest(observation, placement),
        SubjectKind::Supplied => vec![
            "Whether the supplied list is true and whole, and whether any process used these files."
                .to_owned(),
        ],
    };
    if (proofs.all().iter()).any(|proof| proof.voucher().endorsement().is_some()) {
        limits.push(
            "Whether a builder's source was reviewed, and whether this is the build that should \
             run here: any bytes that it ever signed are accepted anywhere in its scope."
                .to_owned(),
        );
    }
    if observation
        .launch
        .as_ref()
        .is_some_and(|launch| launch.reused.is_some())
    {
        limits.push(
            "Whether a new run would do the same: the network, the clock, randomness, /proc, /sys and \
             environment variables that were not named were not compared."
                .to_owned(),
        );
    }
    limits.push(
        "A kernel or collector that lies, and whether signed code is free of faults or malice."
            .to_owned(),
    );
    limits
}

/// What lies outside the times and the processes that were observed.
fn of_method(observation: &Observation) -> Vec<String> {
    const HANDED_OVER: &str = "Work that was handed to a process outside the tree, such as a \
         daemon that was already running.";
    let limits: &[&str] = match (
        observation.launch.as_ref().map(|launch| launch.capture),
        observation.subject,
    ) {
        (Some(Capture::Snapshot), _) => &[
            "Processes and mappings that came and went between snapshots, such as a short \
             compiler run or a library that was closed again, and changes to code after the last \
             one.",
            HANDED_OVER,
        ],
        (Some(_), _) => &[
            "A subject that races the collector from a second thread, by swapping a descriptor \
             or patching code just after it is compared.",
            HANDED_OVER,
        ],
        (_, SubjectKind::Host) => &[
            "Files mapped only before or after this snapshot, and processes outside the \
             collector's PID namespace.",
        ],
        _ => &["Files mapped only before or after this snapshot, and child processes."],
    };
    limits.iter().map(|limit| (*limit).to_owned()).collect()
}

fn of_processes(observation: &Observation) -> Vec<String> {
    // The files also name an interpreter that was started through the loader, or is embedded.
    let code = observation
        .files
        .iter()
        .filter(|file| file.is_code())
        .map(|file| &file.path);
    let programs = observation
        .processes
        .iter()
        .map(|process| &process.executable)
        .chain(code);
    let names: BTreeSet<_> = programs.filter_map(|path| interpreter(&path.0)).collect();
    let interpreters = text::some_of(names, usize::MAX);
    let mut limits = of_method(observation);
    limits.extend(of_reading(observation, &interpreters));
    let anonymous = observation
        .processes
        .iter()
        .map(|process| process.anonymous_executable);
    let (regions, bytes) = anonymous.fold((0_u64, 0_u64), |sum, memory| {
        (
            sum.0.saturating_add(memory.regions),
            sum.1.saturating_add(memory.bytes),
        )
    });
    if regions > 0 {
        limits.push(format!(
            "Anonymous executable memory, which no file backs: {}, {} KiB.",
            counted(regions, "region"),
            bytes / 1024
        ));
    }
    let unread: Vec<_> = observation
        .files
        .iter()
        .filter(|file| file.memory == Some(Memory::NotCompared))
        .collect();
    if !unread.is_empty() {
        let paths = text::some_of(unread.iter().map(|file| file.path.to_string()), 2);
        limits.push(format!(
            "Changes in memory to the code of {}, whose pages could not be compared: {paths}.",
            counted(unread.len(), "file")
        ));
    }
    limits
}

/// What is not known about the files that were read, and not mapped.
fn of_reading(observation: &Observation, interpreters: &str) -> Vec<String> {
    if let Some(imports) = &observation.imports {
        let unseen = "Code that is in no file, as with -c, eval and pipes; code in a file whose name \
            does not show it; configuration; data in memory.";
        let steered = imports.steered.iter().map(|change| {
            format!(
                "How the job runs unwatched. {}",
                text::shortened(change, 400)
            )
        });
        return [unseen.to_owned()].into_iter().chain(steered).collect();
    }
    let is_watched = observation
        .launch
        .as_ref()
        .is_some_and(|launch| launch.capture != Capture::Snapshot);
    let remedy = if is_watched {
        "Add --imports to cover that code."
    } else {
        "A launch with --imports, under trace or notify, covers that code."
    };
    vec![if interpreters.is_empty() {
        "Files that were read and not mapped, such as scripts and configuration; data in memory."
            .to_owned()
    } else {
        format!(
            "The scripts and imported modules that {interpreters} read, and other files that \
             were not mapped; data in memory. {remedy}"
        )
    }]
}

fn interpreter(executable: &[u8]) -> Option<&'static str> {
    let name = executable.rsplit(|byte| *byte == b'/').next()?;
    let name = name.strip_prefix(b"lib").unwrap_or(name);
    let is_version = |rest: &[u8]| {
        rest.first()
            .is_none_or(|next| next.is_ascii_digit() || b".-".contains(next))
    };
    INTERPRETERS
        .into_iter()
        .find(|known| name.strip_prefix(known.as_bytes()).is_some_and(is_version))
}

fn at_rest(observation: &Observation, placement: &Placement<'_>) -> Vec<String> {
    let mut limits = vec![
        "What runs: these are files at rest. Owners, extended attributes, and permissions other \
         than set-uid and set-gid."
            .to_owned(),
    ];
    if !placement.without_archive.is_empty() {
        let names = placement
            .without_archive
            .iter()
            .map(|package| &package.identity.name);
        limits.push(format!(
            "The links and modes of {} whose archives are not at hand, and any files that their \
             lists leave out: {}.",
            counted(placement.without_archive.len(), "package"),
            text::some_of(names, 5)
        ));
    }
    let partial = observation
        .packages
        .iter()
        .filter(|package| package.partial);
    let partial = text::some_of(partial.map(|package| &package.identity.name), 5);
    if !partial.is_empty() {
        limits.push(format!(
            "The absence of files from the packages that the database says were installed only in \
             part: {partial}."
        ));
    }
    let filters = observation.roots.iter().flat_map(|root| &root.path_filters);
    let excluded = filters.filter_map(|filter| match filter {
        PathFilter::Exclude(pattern) => Some(pattern),
        PathFilter::Include(_) => None,
    });
    let excluded = text::some_of(excluded, 20);
    if !excluded.is_empty() {
        limits.push(format!(
            "Whether files are missing at {excluded}, which the package manager is configured to \
             leave out."
        ));
    }
    let left_out: usize = observation
        .roots
        .iter()
        .map(|root| root.left_out.len())
        .sum();
    if left_out > 0 {
        limits.push(format!(
            "The absence of {}, which the package manager says that it left out.",
            counted(left_out, "file")
        ));
    }
    for unchecked in observation
        .roots
        .iter()
        .filter_map(|root| root.unchecked.as_ref())
    {
        let (links, special) = (
            counted(unchecked.symlinks, "symlink"),
            counted(unchecked.special_files, "special file"),
        );
        limits.push(if observation.has_entries() {
            format!(
                "The root has {links} and {special}. Those at paths that no package ships were \
                 not checked."
            )
        } else {
            format!("The targets of {links} were not checked. {special} were not read.")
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
