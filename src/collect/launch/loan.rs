//! A process's hold on one version of a file.

use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::rc::Rc;

use crate::collect::hashing;
use crate::collect::mapped::DELETED;
use crate::collect::maps::MappedInode;
use crate::collect::rootfs;

/// Code stays open while it is mapped, so that it can be compared even after it is deleted.
#[derive(Clone)]
pub(super) struct Loan {
    pub(super) version: usize,
    pub(super) inode: MappedInode,
    /// As `stat` gives it, which tells btrfs subvolumes apart.
    pub(super) stat_inode: Option<MappedInode>,
    pub(super) is_on_btrfs: bool,
    /// The kernel's name for the file when it was lent.
    pub(super) name: Rc<[u8]>,
    pub(super) open: Option<Opened>,
    /// Held while the process can write the file through a mapping.
    pub(super) writing: Option<Rc<()>>,
}

/// A file of code, and how it stood when the process began to use it.
#[derive(Clone)]
pub(super) struct Opened {
    pub(super) file: Rc<File>,
    pub(super) metadata: Rc<Metadata>,
    /// The writers' clock then; absent if some process could write it through a mapping.
    pub(super) unwritten_at: Option<u64>,
}

impl Opened {
    /// Whether the file's times show a write since. A new or lost link changes one of them too.
    pub(super) fn shows_a_write(&self, now: &Metadata) -> bool {
        let before = &*self.metadata;
        let only_relinked =
            before.nlink() != now.nlink() && before.modified().ok() == now.modified().ok();
        hashing::stamp(before) != hashing::stamp(now) && !only_relinked
    }
}

impl Loan {
    pub(super) fn is_open(&self) -> bool {
        self.open.is_some()
    }

    pub(super) fn close(&mut self) {
        self.open = None;
    }

    pub(super) fn end(&mut self) {
        (self.open, self.writing) = (None, None);
    }

    /// Takes in a later loan of the same version.
    pub(super) fn join(&mut self, later: Self) {
        (self.stat_inode, self.name) = (later.stat_inode, later.name);
        self.open = self.open.take().or(later.open);
        self.writing = later.writing.or(self.writing.take());
    }

    /// Whether `maps` leaves out a part of what identifies the file, as on btrfs and overlayfs.
    pub(super) fn inode_may_repeat(&self) -> bool {
        self.stat_inode.is_some_and(|inode| inode != self.inode)
    }

    /// Whether this is the kernel's name for the file, or was when it was lent.
    pub(super) fn is_called(&self, name: &[u8]) -> bool {
        *self.name == *name
            || name.strip_suffix(DELETED) == Some(&self.name)
            || self
                .open
                .as_ref()
                .is_some_and(|open| rootfs::name_of(&open.file).is_ok_and(|now| now == name))
    }
}
