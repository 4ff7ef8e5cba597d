//! Recording who could have written the evidence.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::process::Status;
use crate::verify::observation::{Custody, Observation, Place};

/// The kernel follows no more links than this in one path.
const MOST_LINKS: usize = 40;

impl Custody {
    /// Counts a process's credentials among the subject's.
    pub(super) fn admit(&mut self, status: &Status) {
        for (known, ids) in [
            (&mut self.subject_uids, &status.uids),
            (&mut self.subject_gids, &status.gids),
        ] {
            for id in ids {
                if let Err(position) = known.binary_search(id) {
                    known.insert(position, *id);
                }
            }
        }
        self.subject_capable |= status.capable;
    }
}

/// Adds the owners and modes on the way to each output and to the collector.
pub(crate) fn record(observation: &mut Observation, outputs: &[&Path]) {
    if let Some(custody) = &mut observation.custody {
        // A regular file there will be replaced. Anything else, such as a link, will be written
        // through.
        let outputs = outputs
            .iter()
            .map(|output| match output.symlink_metadata() {
                Ok(metadata) if !metadata.is_file() => output,
                _ => crate::resources::disk::folder_of(output),
            });
        custody.output = places(outputs.filter_map(|output| std::path::absolute(output).ok()));
        custody.collector = places(std::env::current_exe());
    }
}

/// Whoever can write the folder that holds a symlink can redirect it, so both its sides count.
fn places(paths: impl IntoIterator<Item = PathBuf>) -> Vec<Place> {
    let mut open: Vec<(PathBuf, usize)> =
        paths.into_iter().map(|path| (path, MOST_LINKS)).collect();
    let mut places = BTreeSet::new();
    while let Some((path, links)) = open.pop() {
        for step in path.ancestors() {
            let folder = step.parent().and_then(|folder| folder.canonicalize().ok());
            let real = folder
                .as_ref()
                .zip(step.file_name())
                .map(|(folder, name)| folder.join(name));
            let real = real.or_else(|| step.canonicalize().ok());
            let Some((metadata, real)) =
                real.and_then(|real| Some((real.symlink_metadata().ok()?, real)))
            else {
                continue;
            };
            let is_new = places.insert(Place {
                path: real.as_os_str().as_bytes().into(),
                uid: metadata.uid(),
                gid: metadata.gid(),
                mode: if metadata.is_symlink() {
                    0
                } else {
                    metadata.mode() & 0o7777
                },
                acl: rustix::fs::lgetxattr(&real, "system.posix_acl_access", &mut [0_u8; 0])
                    .is_ok(),
            });
            if let (true, 1.., Ok(target), Some(folder)) = (is_new, links, real.read_link(), folder)
            {
                open.push((folder.join(target), links - 1));
            }
        }
    }
    places.into_iter().collect()
}
