//! The descriptors of this process.

use std::fs::File;
use std::os::fd::RawFd;

use crate::collect::rootfs;

/// The open descriptors above 2 that are not in `kept`. One of them was the listing's own, and is
/// closed by now.
pub(crate) fn open_descriptors_but(kept: &[RawFd]) -> Vec<RawFd> {
    let names = File::open("/proc/self/fd").and_then(|folder| rootfs::names_in(&folder));
    let numbers = names
        .iter()
        .flatten()
        .filter_map(|name| str::from_utf8(name).ok()?.parse().ok());
    numbers
        .filter(|number| *number > 2 && !kept.contains(number))
        .collect()
}
