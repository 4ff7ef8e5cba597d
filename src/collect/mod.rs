//! Making an observation of a subject: live processes, a launched command, a root file system, or
//! another collector's list.
//!
//! A list can be read or made on any platform. All the rest needs Linux.

pub(crate) mod folder_list;
pub(crate) mod supplied;
mod watch;

pub(crate) use self::watch::Watch;

#[cfg(target_os = "linux")]
mod at_rest;
#[cfg(target_os = "linux")]
mod claims;
#[cfg(target_os = "linux")]
pub(crate) mod custody;
#[cfg(target_os = "linux")]
mod database;
#[cfg(target_os = "linux")]
mod database_sums;
#[cfg(target_os = "linux")]
mod description;
#[cfg(target_os = "linux")]
mod environments;
#[cfg(target_os = "linux")]
pub(crate) mod expectation;
#[cfg(target_os = "linux")]
mod hashing;
#[cfg(target_os = "linux")]
mod imports;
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
mod os_release;
#[cfg(target_os = "linux")]
mod process;
#[cfg(target_os = "linux")]
mod rootfs;
#[cfg(target_os = "linux")]
mod sha512;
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
    subjects::{command, host, prepare, processes, root},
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
