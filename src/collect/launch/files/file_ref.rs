//! A process's reference to one version of a file.

use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::rc::Rc;

use super::writers::WriteAccess;
use crate::collect::hashing;
use crate::collect::mapped::DELETED;
use crate::collect::maps::MappedInode;
use crate::collect::rootfs;

/// Code stays open while it is mapped, so that it can be compared even after it is deleted.
#[derive(Clone)]
pub(in crate::collect) struct FileRef {
    /// A position in the catalog's versions.
    pub(in crate::collect) version: usize,
    pub(in crate::collect) inode: MappedInode,
    /// As `stat` gives it, which tells btrfs subvolumes apart.
    pub(in crate::collect) stat_inode: Option<MappedInode>,
    pub(in crate::collect) is_on_btrfs: bool,
    /// The kernel's name for the file when the reference was made.
    pub(in crate::collect) name: Rc<[u8]>,
    pub(in crate::collect) open: Option<OpenFile>,
    /// Held while the process can write the file through a mapping.
    pub(in crate::collect) writing: Option<WriteAccess>,
}

/// A file of code that the watcher keeps open.
#[derive(Clone)]
pub(in crate::collect) struct OpenFile {
    pub(in crate::collect) file: Rc<File>,
    pub(in crate::collect) baseline: Baseline,
}

/// How a file stood when its code was mapped.
#[derive(Clone)]
pub(in crate::collect) struct Baseline {
    pub(in crate::collect) metadata: Rc<Metadata>,
    /// The writers' clock then; absent if some process could write the file through a mapping.
    pub(in crate::collect) unwritten_at: Option<u64>,
}

impl Baseline {
    /// Every write changes the file's change time, which no process can put back.
    pub(in crate::collect) fn is_unchanged(&self, now: &Metadata) -> bool {
        hashing::stamp(&self.metadata) == hashing::stamp(now)
    }

    /// Whether a new or a removed link would explain all that has changed. It does not rule out a
    /// write, since a process can put the modification time back.
    pub(in crate::collect) fn looks_only_relinked(&self, now: &Metadata) -> bool {
        self.metadata.nlink() != now.nlink() && self.metadata.modified().ok() == now.modified().ok()
    }
}

impl FileRef {
    pub(in crate::collect) fn is_open(&self) -> bool {
        self.open.is_some()
    }

    pub(in crate::collect) fn close(&mut self) {
        self.open = None;
    }

    /// Takes in a later reference to the same version.
    pub(in crate::collect) fn join(&mut self, later: Self) {
        (self.stat_inode, self.name) = (later.stat_inode, later.name);
        self.open = self.open.take().or(later.open);
    }

    /// Whether `maps` leaves out a part of what identifies the file, as on btrfs and overlayfs.
    pub(in crate::collect) fn inode_may_repeat(&self) -> bool {
        self.stat_inode.is_some_and(|inode| inode != self.inode)
    }

    /// Whether this is the kernel's name for the file, or was when the reference was made.
    pub(in crate::collect) fn has_name(&self, name: &[u8]) -> bool {
        *self.name == *name
            || name.strip_suffix(DELETED) == Some(&self.name)
            || self
                .open
                .as_ref()
                .is_some_and(|open| rootfs::name_of(&open.file).is_ok_and(|now| now == name))
    }
}
