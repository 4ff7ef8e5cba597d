//! Reading live processes and root file systems. This is the only Linux-only code.

mod at_rest;
mod claims;
pub(crate) mod custody;
mod database;
mod database_sums;
pub(crate) mod expectation;
mod hashing;
pub(crate) mod launch;
mod mapped;
mod maps;
mod memory;
mod process;
mod rootfs;
mod snapshot;
pub(crate) mod supplied;
mod walk;

use std::fs;
use std::path::Path;
use std::sync::OnceLock;

use jiff::Timestamp;

pub(crate) use self::database_sums::compare_with_database;
use self::rootfs::RootFs;
use self::snapshot::Snapshot;
use crate::encoding::digest::Digest;
use crate::messages::error::{During, Result};
use crate::messages::progress::Progress;
use crate::verify::observation::{Claim, Observation, Package, RootKind, SubjectKind};

/// Observes the named processes. Any that cannot be observed is an error.
pub(crate) fn processes(
    pids: &[u32],
    sysroot: Option<&Path>,
    progress: &dyn Progress,
) -> Result<Observation> {
    observing(SubjectKind::Processes, |observation| {
        let mut snapshot = Snapshot::new(observation, sysroot)?;
        progress.stage("Reading processes", pids.len());
        for pid in pids {
            snapshot.add(*pid).map_err(|absence| absence.error(*pid))?;
            progress.step();
        }
        snapshot.finish();
        Ok(())
    })
}

/// Observes every process. Those that cannot be observed are listed.
pub(crate) fn host(progress: &dyn Progress) -> Result<Observation> {
    observing(SubjectKind::Host, |observation| {
        let pids = process::all_pids()?;
        observation.losses.extend(process::hidden_processes());
        let mut snapshot = Snapshot::new(observation, None)?;
        progress.stage("Reading processes", pids.len());
        for pid in pids {
            snapshot.add_or_skip(pid);
            progress.step();
        }
        snapshot.finish();
        Ok(())
    })
}

/// Runs a command, and observes it and all that it starts.
pub(crate) fn command(
    request: &launch::Request<'_>,
    progress: &dyn Progress,
) -> Result<Observation> {
    observing(SubjectKind::Launch, |observation| {
        *observation = launch::observe(request, progress)?;
        Ok(())
    })
}

/// Observes every entry below a folder.
pub(crate) fn root(folder: &Path, progress: &dyn Progress) -> Result<Observation> {
    observing(SubjectKind::Root, |observation| {
        walk::observe(&RootFs::at(folder)?, observation, progress)
    })
}

/// Lists the packages that are installed in a root, and no files.
pub(crate) fn installed(folder: &Path) -> Result<Observation> {
    let (root, mut observation) = (
        RootFs::at(folder)?,
        Observation::empty(SubjectKind::Root, Timestamp::now()),
    );
    let kind = if root.path.0 == b"/" {
        RootKind::Host
    } else {
        RootKind::Folder
    };
    observation.roots.push(root.describe(0, kind));
    database::list_packages(&root, &mut observation)
        .during("read the package database in", folder)?;
    Ok(observation)
}

/// Adds this machine's package claims to the unclaimed files of a supplied list. The list may be
/// from another machine, so they only say where to look.
pub(crate) fn guess_packages(list: &mut Observation) -> Result<()> {
    let mut local = Observation {
        packages: Vec::new(),
        ..list.clone()
    };
    for file in &mut local.files {
        (file.path.0, file.claims) = (crate::verify::layout::canonical(&file.path.0), Vec::new());
    }
    claims::annotate(&RootFs::at(Path::new("/"))?, 0, &mut local, |_, _| false);
    let offset = list.packages.len();
    for (file, local) in list
        .files
        .iter_mut()
        .zip(local.files)
        .filter(|(file, _)| file.claims.is_empty())
    {
        let guess = |claim: Claim| Claim {
            package: offset + claim.package,
            uncertain: true,
            configuration: false,
            ..claim
        };
        file.claims.extend(local.claims.into_iter().map(guess));
    }
    list.packages
        .extend(local.packages.into_iter().map(|package| Package {
            id: offset + package.id,
            unlisted: false,
            ..package
        }));
    list.roots[0].architecture = local.roots[0].architecture.take();
    Ok(())
}

/// Runs the parsers of text from `/proc`.
#[cfg(any(test, fuzzing))]
pub(crate) fn parse_proc_text(text: &[u8]) {
    let _ = (
        maps::parse(text),
        process::parse_stat(text),
        process::Status::parse(text),
    );
}

/// Starts the work that every observation needs, whatever its subject, and returns at once.
pub(crate) fn prepare() {
    rayon::spawn(|| _ = own_digest());
}

fn own_digest() -> Option<Digest> {
    static DIGEST: OnceLock<Option<Digest>> = OnceLock::new();
    *DIGEST.get_or_init(|| {
        Some(
            fs::File::open("/proc/self/exe")
                .and_then(Digest::of_reader)
                .ok()?
                .0,
        )
    })
}

fn observing(
    subject: SubjectKind,
    collect: impl FnOnce(&mut Observation) -> Result<()> + Send,
) -> Result<Observation> {
    let mut observation = Observation::empty(subject, Timestamp::now());
    let (collected, own_digest) = rayon::join(|| collect(&mut observation), own_digest);
    collected?;
    observation.collector.sha256 = own_digest;
    observation.collector.commit =
        Some(env!("DISTPROOF_SOURCE_COMMIT").to_owned()).filter(|commit| !commit.is_empty());
    observation.collector.uid = Some(rustix::process::geteuid().as_raw());
    observation.ended_at = Timestamp::now();
    Ok(observation)
}
