//! Whether an open that has not run yet will be denied. Where that is not certain, it counts as
//! allowed.

use std::fs::{File, Metadata};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

use crate::collect::launch::syscalls::file_call::OpenFlags;
use crate::collect::process::Thread;

/// The position of the id for files, among a thread's user ids and among its group ids.
const FOR_FILES: usize = 3;

pub(super) fn is_denied(
    thread: &Thread,
    (handle, metadata): (&File, &Metadata),
    flags: OpenFlags,
) -> io::Result<bool> {
    let needed = u32::from(flags.reads()) << 2 | u32::from(flags.writes()) << 1;
    let allows = |shift: u32| (metadata.mode() >> shift) & needed == needed;
    let [owner, group, others] = [6, 3, 0].map(allows);
    if owner && group && others {
        return Ok(false);
    }
    let status = thread.status()?;
    let mut groups = status.gids.iter().skip(FOR_FILES);
    let is_allowed = if status.uids.get(FOR_FILES) == Some(&metadata.uid()) {
        owner
    } else if groups.any(|gid| *gid == metadata.gid()) {
        group
    } else {
        others
    };
    Ok(!is_allowed && !status.capable && !has_access_list(handle))
}

fn has_access_list(handle: &File) -> bool {
    let path = format!("/proc/self/fd/{}", handle.as_raw_fd());
    rustix::fs::getxattr(path, "system.posix_acl_access", &mut [0_u8; 0]).is_ok()
}

/// Whether a look-up that failed for the watcher fails for the thread too. A thread can have
/// capabilities that the watcher lacks, in a user namespace of its own.
pub(in crate::collect) fn is_denied_to_both(thread: &Thread, error: &io::Error) -> bool {
    let has_no_more_rights = || {
        rustix::process::geteuid().is_root() || thread.status().is_ok_and(|status| !status.capable)
    };
    error.kind() == io::ErrorKind::PermissionDenied && has_no_more_rights()
}
