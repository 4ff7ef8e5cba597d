//! Making an observation of a subject: live processes, a launched command, a root file system, a
//! container image, or another collector's list.
//!
//! Lists and images can be read on any platform. All the rest needs Linux.

mod at_rest;
mod claims;
mod database;
mod description;
mod environments;
pub(crate) mod folder_list;
pub(crate) mod image;
mod imports;
mod observing;
mod os_release;
mod root_tree;
mod sha512;
pub(crate) mod supplied;
mod watch;

pub(crate) use self::observing::{assume_own_digest, own_identity, prepare};
pub(crate) use self::watch::{Footprint, Watch};

#[cfg(target_os = "linux")]
pub(crate) mod custody;
#[cfg(target_os = "linux")]
mod database_sums;
#[cfg(target_os = "linux")]
pub(crate) mod expectation;
#[cfg(target_os = "linux")]
mod hashing;
#[cfg(target_os = "linux")]
pub(crate) mod launch;
#[cfg(target_os = "linux")]
mod local_packages;
#[cfg(target_os = "linux")]
mod mapped;
#[cfg(target_os = "linux")]
mod maps;
#[cfg(target_os = "linux")]
mod memory;
#[cfg(target_os = "linux")]
mod process;
#[cfg(target_os = "linux")]
mod rootfs;
#[cfg(target_os = "linux")]
mod snapshot;
#[cfg(target_os = "linux")]
mod subjects;
#[cfg(target_os = "linux")]
mod walk;

#[cfg(target_os = "linux")]
pub(crate) use self::{
    database_sums::compare_with_database,
    local_packages::{guess_packages, installed},
    subjects::{command, host, processes, root},
};

/// Runs the parsers of text from `/proc`.
#[cfg(all(target_os = "linux", any(test, fuzzing)))]
pub(crate) fn parse_proc_text(text: &[u8]) {
    let _ = (
        maps::parse(text),
        process::parse_stat(text),
        process::Status::parse(text),
    );
}
