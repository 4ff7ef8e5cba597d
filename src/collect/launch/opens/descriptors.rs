//! The files that a process has open.

use std::fs::File;

use crate::collect::maps::MappedInode;
use crate::collect::process::Thread;
use crate::collect::{mapped, rootfs};

/// A handle on each of its open files whose inode is wanted. No file system is asked about the
/// others. A process that has ended has none.
pub(super) fn open_in(id: u32, is_wanted: impl Fn(MappedInode) -> bool) -> Vec<File> {
    let Ok(folder) = Thread::open(id).and_then(|thread| rootfs::handle(&thread.folder, "fd"))
    else {
        return Vec::new();
    };
    let numbers = rootfs::names_in(&folder).unwrap_or_default();
    let numbers = numbers
        .iter()
        .filter_map(|number| str::from_utf8(number).ok());
    numbers
        .filter(|number| mapped::inode_of(&folder, number).is_some_and(&is_wanted))
        .filter_map(|number| rootfs::handle(&folder, number).ok())
        .collect()
}
