//! One entry point for each kind of subject on a running Linux.

use std::path::Path;

use super::rootfs::RootFs;
use super::snapshot::Snapshot;
use super::{Watch, launch, process, walk};
use crate::messages::error::Result;
use crate::messages::progress::Progress;
use crate::verify::observation::{Observation, SubjectKind};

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
) -> Result<(Observation, launch::Results)> {
    super::observing::observing(SubjectKind::Launch, |observation| {
        let results;
        (*observation, results) = launch::observe(request, progress)?;
        super::environments::annotate_after_launch(observation);
        Ok(results)
    })
}

/// Observes every entry below a folder.
pub(crate) fn root(folder: &Path, watch: Watch, progress: &dyn Progress) -> Result<Observation> {
    observing(SubjectKind::Root, |observation| {
        walk::observe(&RootFs::at(folder)?, watch, observation, progress)
    })
}

fn observing(
    subject: SubjectKind,
    collect: impl FnOnce(&mut Observation) -> Result<()> + Send,
) -> Result<Observation> {
    let (observation, ()) = super::observing::observing(subject, |observation| {
        collect(observation).map(|()| super::sha512::add(observation))
    })?;
    Ok(observation)
}
