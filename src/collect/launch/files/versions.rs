//! Which bytes each mapped file had, hashed as seldom as is safe.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::ops::{Index, IndexMut};
use std::os::unix::fs::MetadataExt;
use std::rc::{Rc, Weak};
use std::time::SystemTime;

use jiff::{SignedDuration, Timestamp};

use super::authors::Authors;
use super::identity::Identity;
use super::roots::Age;
use super::writers::Writers;
use crate::collect::hashing::{self, Care, Stamp};
use crate::collect::mapped::Located;
use crate::collect::maps::MappedInode;
use crate::collect::rootfs;
use crate::encoding::digest::Digest;
use crate::verify::observation::{File, Kind, Problem, ReadVia};

/// A write within one tick of the last can leave a file's times as they were.
const CLOCK_TICK: SignedDuration = SignedDuration::from_millis(20);
/// How often data, or a compiler's file in memory, is hashed before it counts as ever changing.
const MOST_HASHES: u32 = 3;

pub(super) struct Versions {
    all: Vec<Version>,
    histories: HashMap<(usize, Vec<u8>, MappedInode), History>,
    pub(super) writers: Writers,
    pub(super) authors: Authors,
    launched_at: Timestamp,
}

/// One file under one name, with one content or none that is known.
pub(super) struct Version {
    pub(super) file: File,
    pub(super) inode: MappedInode,
    pub(super) identity: Option<Identity>,
    /// The job had created or emptied the file before it first had this content.
    pub(super) made_in_run: bool,
    pub(super) stamp: Option<Stamp>,
    /// The writers' clock when it was hashed, if an unchanged stamp meant unchanged bytes then.
    settled: Option<u64>,
    pub(super) age: Age,
    /// Its clean pages may be another file's, so that all must be compared.
    pub(super) doubtful: bool,
    open: Weak<fs::File>,
}

#[derive(Default)]
struct History {
    /// Inode numbers are used again.
    born: Option<SystemTime>,
    latest: Option<usize>,
    by_digest: HashMap<Option<Digest>, usize>,
    hashes: u32,
    code: bool,
}

impl Version {
    /// All processes that map one file share one descriptor.
    pub(super) fn open(&mut self, handle: &fs::File, metadata: &Metadata) -> Option<Rc<fs::File>> {
        let is_same = |open: &Rc<fs::File>| {
            open.metadata()
                .is_ok_and(|known| rootfs::inode(&known) == rootfs::inode(metadata))
        };
        let open = self
            .open
            .upgrade()
            .filter(is_same)
            .or_else(|| rootfs::reopen(handle).ok().map(Rc::new))?;
        self.open = Rc::downgrade(&open);
        Some(open)
    }
}

impl Index<usize> for Versions {
    type Output = Version;

    fn index(&self, version: usize) -> &Version {
        &self.all[version]
    }
}

impl IndexMut<usize> for Versions {
    fn index_mut(&mut self, version: usize) -> &mut Version {
        &mut self.all[version]
    }
}

impl Versions {
    pub(super) fn new(launched_at: Timestamp) -> Self {
        Self {
            all: Vec::new(),
            histories: HashMap::new(),
            writers: Writers::default(),
            authors: Authors::default(),
            launched_at,
        }
    }

    /// Whether a file with this metadata needs no new hash.
    pub(super) fn holds(&self, version: usize, metadata: &Metadata, code: bool) -> bool {
        let known = &self.all[version];
        let written = self.writers.last_began(metadata);
        known.stamp == Some(hashing::stamp(metadata))
            && known.settled.map_or(!code && written.is_none(), |settled| {
                Some(settled) >= written
            })
    }

    /// The version that a file has now.
    pub(super) fn of(&mut self, located: &Located, inode: MappedInode, code: bool) -> usize {
        self.of_while(located, inode, code, &|| true)
    }

    /// As [`Self::of`], and gives up hashing once the file is no longer mapped.
    pub(super) fn of_while(
        &mut self,
        located: &Located,
        inode: MappedInode,
        code: bool,
        is_mapped: &dyn Fn() -> bool,
    ) -> usize {
        let key = (located.root, located.path.clone(), inode);
        let handle = located
            .handle
            .as_ref()
            .filter(|_| located.kind != Kind::Device);
        let metadata = handle.and_then(|(handle, _)| handle.metadata().ok());
        let born = metadata
            .as_ref()
            .and_then(|metadata| metadata.created().ok());
        let earlier = self
            .histories
            .remove(&key)
            .filter(|history| history.born == born || metadata.is_none());
        let mut history = earlier.unwrap_or_else(|| History {
            born,
            ..History::default()
        });
        history.code |= code && located.kind == Kind::Regular;
        let unchanged = |latest: &usize| {
            metadata
                .as_ref()
                .is_some_and(|now| self.holds(*latest, now, code))
        };
        let id = history.latest.filter(unchanged).unwrap_or_else(|| {
            let version = self.read(
                located,
                inode,
                code,
                metadata.as_ref(),
                &mut history,
                is_mapped,
            );
            let id = *history
                .by_digest
                .entry(version.file.sha256)
                .or_insert(self.all.len());
            match self.all.get_mut(id) {
                Some(known) => {
                    (known.stamp, known.settled, known.doubtful) =
                        (version.stamp, version.settled, version.doubtful)
                }
                None => self.all.push(version),
            }
            id
        });
        self.histories.insert(
            key,
            History {
                latest: Some(id),
                ..history
            },
        );
        id
    }

    /// The version without a hash that stands for whatever else the same file has held.
    pub(super) fn unseen_beside(&mut self, version: usize) -> usize {
        let known = &self.all[version];
        let key = (known.file.root, known.file.path.0.clone(), known.inode);
        let unseen = Version {
            file: File {
                sha256: None,
                size: None,
                problem: Some(Problem::ChangedWhileReading),
                ..known.file.clone()
            },
            stamp: None,
            settled: None,
            age: Age::DuringLaunch,
            open: Weak::new(),
            ..*known
        };
        let history = self.histories.entry(key).or_default();
        let id = *history.by_digest.entry(None).or_insert(self.all.len());
        if id == self.all.len() {
            self.all.push(unseen);
        }
        id
    }

    fn read(
        &self,
        located: &Located,
        inode: MappedInode,
        code: bool,
        metadata: Option<&Metadata>,
        history: &mut History,
        is_mapped: &dyn Fn() -> bool,
    ) -> Version {
        let mut version = Version {
            file: located.file(inode, false),
            inode,
            identity: metadata.map(Identity::of),
            made_in_run: metadata.is_some_and(|metadata| self.authors.has_made(metadata)),
            stamp: None,
            settled: None,
            age: Age::Unknown,
            doubtful: false,
            open: Weak::new(),
        };
        let (Some((handle, _)), Some(metadata)) = (&located.handle, metadata) else {
            return version;
        };
        let unwritten_at = self.writers.clock_if_unwritten(metadata);
        if (unwritten_at.is_none() && !code) || (!history.code && history.hashes >= MOST_HASHES) {
            version.file.problem = Some(Problem::Changing);
            return version;
        }
        history.hashes += 1;
        let now = Timestamp::now();
        let opened =
            rootfs::reopen_with_metadata(handle).map_err(|error| hashing::unreadable(&error));
        match opened.and_then(|(file, metadata)| {
            hashing::hash_while(&file, metadata, Care::Metadata, is_mapped)
        }) {
            Err(problem) => version.file.problem = Some(problem),
            Ok(hashing::Hashed {
                digest, metadata, ..
            }) => {
                let file = &mut version.file;
                (file.sha256, file.size, file.mode) = (
                    Some(digest),
                    Some(metadata.len()),
                    Some(metadata.mode() & 0o7777),
                );
                let changed_at = hashing::changed_at(&metadata);
                let is_old = changed_at < self.launched_at;
                version.stamp = Some(hashing::stamp(&metadata));
                version.settled =
                    unwritten_at.filter(|_| now.duration_since(changed_at) > CLOCK_TICK);
                version.age = if is_old {
                    Age::BeforeLaunch
                } else {
                    Age::DuringLaunch
                };
                // A descriptor that was opened before a write to a lower layer's file still maps
                // the old one.
                let may_be_a_copy = !is_old
                    && file.read_via == Some(ReadVia::Descriptor)
                    && rootfs::is_on_overlay(handle);
                version.doubtful = may_be_a_copy || located.may_be_of_another_subvolume();
            }
        }
        version
    }
}
