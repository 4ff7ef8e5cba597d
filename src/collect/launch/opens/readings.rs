//! The imported files that a process may still be reading.
//!
//! A file is hashed when it is opened, and read some time later. So it is looked at again until it
//! has been closed, and whatever it has become by then is recorded too.

use std::collections::{BTreeMap, HashSet};
use std::fs::{File, Metadata};
use std::io;
use std::time::{Duration, Instant};

use super::descriptors;
use crate::collect::launch::files::catalog::Catalog;
use crate::collect::maps::MappedInode;
use crate::collect::{hashing, mapped, rootfs};

/// Finding out what is still open is slow, so it waits until this many files have gathered.
const BATCH: usize = 64;
/// How long an open that `notify` let through may take to run.
const OPENING_TIME: Duration = Duration::from_millis(100);

/// Why a file is recorded.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::collect) enum Role {
    /// It lies among installed packages, and nothing shows that it is code.
    PackageFile,
    Code,
}

/// The versions that one program has read.
#[derive(Default)]
pub(in crate::collect) struct Imported(pub(in crate::collect) BTreeMap<usize, Role>);

impl Imported {
    pub(super) fn add(&mut self, version: usize, role: Role) {
        let known = self.0.entry(version).or_insert(role);
        *known = role.max(*known);
    }
}

pub(super) struct Reading {
    pub(super) handle: File,
    /// The file's name and metadata when it was last looked at.
    pub(super) name: Vec<u8>,
    pub(super) metadata: Metadata,
    pub(super) version: usize,
    pub(super) role: Role,
    /// The thread whose call may not have run yet, and when that call was let through.
    pub(super) opening: Option<(u32, Instant)>,
    /// Some process of the job has opened the file for writing.
    pub(super) has_writer: bool,
}

impl Reading {
    fn inode(&self) -> MappedInode {
        mapped::stat_inode(&self.metadata)
    }

    fn look_again(&mut self, imported: &mut Imported, catalog: &mut Catalog) -> io::Result<()> {
        let now = self.handle.metadata()?;
        let version = catalog.version_now(self.version, &self.handle, &now)?;
        if version != self.version {
            imported.add(version, self.role);
        } else if self.has_writer && hashing::looks_written(&self.metadata, &now) {
            // A rename changes the file's times too. Otherwise a change may have been undone.
            let name = rootfs::name_of(&self.handle)?;
            if name == self.name || self.metadata.modified().ok() != now.modified().ok() {
                imported.add(catalog.unseen_version(version), self.role);
            }
            self.name = name;
        }
        (self.version, self.metadata) = (version, now);
        Ok(())
    }
}

/// Those of one process. They outlast an exec, as its descriptors do.
#[derive(Default)]
pub(super) struct Readings {
    all: Vec<Reading>,
    /// How many were still open at the last review.
    kept: usize,
}

impl Readings {
    pub(super) fn add(&mut self, reading: Reading) {
        self.all.push(reading);
    }

    /// The thread has stopped again, so its open has run. The result has the name and the role of
    /// the file that it was expected to open, if that has been touched since.
    pub(super) fn finish_opening(&mut self, tid: u32) -> Option<(Vec<u8>, Role)> {
        let is_its = |reading: &&mut Reading| reading.opening.is_some_and(|(by, _)| by == tid);
        let reading = self.all.iter_mut().rev().find(is_its)?;
        reading.opening = None;
        let now = reading.handle.metadata().ok()?;
        (hashing::stamp(&now) != hashing::stamp(&reading.metadata))
            .then(|| (reading.name.clone(), reading.role))
    }

    /// A file with a writer is let go as soon as it is closed, so that a later write is not taken
    /// for something that was read.
    pub(super) fn need_review(&self) -> bool {
        self.all.len() >= self.kept + BATCH || self.all.iter().any(|reading| reading.has_writer)
    }

    /// Says whether the file is among them.
    pub(super) fn note_writer(&mut self, file: &Metadata) -> bool {
        let inode = mapped::stat_inode(file);
        let mut is_held = false;
        for reading in self.all.iter_mut().filter(|held| held.inode() == inode) {
            (reading.has_writer, is_held) = (true, true);
        }
        is_held
    }

    /// Records what the files have become, and lets go of those that none of `holders` has open.
    pub(super) fn review(
        &mut self,
        holders: &[u32],
        imported: &mut Imported,
        catalog: &mut Catalog,
    ) -> io::Result<()> {
        if self.all.is_empty() {
            return Ok(());
        }
        // In this order, no write can fall between the last look and the close.
        let held: HashSet<MappedInode> = self.all.iter().map(Reading::inode).collect();
        let mut open: HashSet<MappedInode> = holders
            .iter()
            .flat_map(|pid| descriptors::open_in(*pid, |inode| held.contains(&inode)))
            .filter_map(|handle| mapped::inode_of(&handle, ""))
            .collect();
        for reading in &mut self.all {
            reading.look_again(imported, catalog)?;
        }
        self.all
            .sort_by_key(|reading| std::cmp::Reverse(reading.role));
        self.all.retain(|reading| {
            let is_opening = |(_, since): (u32, Instant)| since.elapsed() < OPENING_TIME;
            // One reading is enough for a file that was opened many times.
            open.remove(&reading.inode()) || reading.opening.is_some_and(is_opening)
        });
        self.kept = self.all.len();
        Ok(())
    }
}
