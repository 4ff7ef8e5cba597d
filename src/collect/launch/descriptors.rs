//! The descriptors of this process.

use std::fs::File;
use std::os::fd::RawFd;

use crate::collect::rootfs;

/// Apart from the three standard ones too. The list's own descriptor is in it, and is closed by now.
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
