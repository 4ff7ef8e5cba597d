//! The files that some process can write through a shared mapping. Such a write can leave a file's
//! times as they were.

use std::collections::HashMap;
use std::fs::Metadata;
use std::rc::{Rc, Weak};

use super::identity::Identity;

/// A file counts as being written for as long as any copy of this lives.
#[derive(Clone)]
pub(in crate::collect) struct WriteAccess(Rc<()>);

impl PartialEq for WriteAccess {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }
}

#[derive(Default)]
pub(super) struct Writers {
    /// The processes that could write each file, and the clock when the last of them began to.
    by_file: HashMap<Identity, (Weak<()>, u64)>,
    /// Counts such beginnings.
    clock: u64,
}

impl Writers {
    pub(super) fn begin(&mut self, metadata: &Metadata) -> WriteAccess {
        self.clock += 1;
        let (writers, since) = self.by_file.entry(Identity::of(metadata)).or_default();
        let writing = writers.upgrade().unwrap_or_default();
        (*writers, *since) = (Rc::downgrade(&writing), self.clock);
        WriteAccess(writing)
    }

    /// The clock, unless a process can write the file now.
    pub(super) fn clock_if_unwritten(&self, metadata: &Metadata) -> Option<u64> {
        let is_written = self
            .by_file
            .get(&Identity::of(metadata))
            .is_some_and(|(writers, _)| writers.strong_count() > 0);
        (!is_written).then_some(self.clock)
    }

    pub(super) fn last_began(&self, metadata: &Metadata) -> Option<u64> {
        self.by_file
            .get(&Identity::of(metadata))
            .map(|(_, since)| *since)
    }
}
