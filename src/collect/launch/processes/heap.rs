//! Noticing when code could come to lie inside the heap.
//!
//! `brk` unmaps whatever lies in the part of the heap that it gives back, and it is not a watched
//! call. But code can get there only after a watched call has unmapped, covered or moved a part of
//! the heap. So the watcher looks out for those calls instead.

use std::io;
use std::ops::Range;

use crate::collect::maps::{self, Region, overlap};
use crate::collect::process::Thread;

/// Calls on addresses further than this from the heap's start are not examined, which keeps
/// ordinary calls to `munmap` fast.
const WATCHED_SIZE: u64 = 64 << 30;

#[derive(Clone, Copy)]
pub(super) struct Heap {
    start: u64,
}

fn is_heap(region: &Region) -> bool {
    region.name == b"[heap]"
}

impl Heap {
    pub(super) fn starting_at(start: u64) -> Self {
        Self { start }
    }

    fn watched(self) -> Range<u64> {
        self.start..self.start.saturating_add(WATCHED_SIZE)
    }

    /// Whether a call that removes this range would leave a hole in the heap.
    pub(super) fn is_cut_by(self, tid: u32, removed: &Range<u64>) -> io::Result<bool> {
        if !overlap(&self.watched(), removed) {
            return Ok(false);
        }
        let is_hit = |region: &Region| is_heap(region) && overlap(&region.range(), removed);
        Ok(maps::of(&Thread::open(tid)?)?.iter().any(is_hit))
    }

    /// Whether the heap has grown so far that a hole in it could have gone unnoticed.
    pub(super) fn outgrows_the_watch(self, regions: &[Region]) -> bool {
        let limit = self.watched().end;
        regions
            .iter()
            .any(|region| is_heap(region) && region.end >= limit)
    }
}
