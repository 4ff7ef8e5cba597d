//! Where a process has the code of files, so that none of it goes away without being compared.
//!
//! The watcher hears of a call before it runs, and never learns its result. So a call only announces
//! a change, and the next look at the process's maps shows what came of it.

use std::ops::Range;

use crate::collect::maps::{MappedInode, Region, overlap};

#[derive(Default)]
pub(super) struct Code {
    /// The executable regions of files at the last look, in the order of their addresses.
    regions: Vec<Region>,
    arriving: Vec<Arriving>,
    leaving: Vec<Leaving>,
    /// Whether the last look and the calls since tell of all code. Another process can have added some.
    is_current: bool,
}

/// Code that a call is about to map, and that no look has found yet.
#[derive(Clone)]
struct Arriving {
    thread: u32,
    inode: MappedInode,
    /// Absent if the kernel picks the address.
    place: Option<Range<u64>>,
}

/// Addresses whose code was compared because a call is about to take it away.
#[derive(Clone)]
struct Leaving {
    thread: u32,
    range: Range<u64>,
}

/// Whether regions in the order of their addresses have the same part of the same file throughout `wanted`.
fn cover(regions: &[Region], wanted: &Region) -> bool {
    let origin = |region: &Region| (region.inode, region.start.wrapping_sub(region.offset));
    let mut reached = wanted.start;
    for region in &regions[regions.partition_point(|region| region.end <= wanted.start)..] {
        if reached >= wanted.end || region.start > reached || origin(region) != origin(wanted) {
            break;
        }
        reached = region.end;
    }
    reached >= wanted.end
}

impl Code {
    /// For a child that is known to have been forked just now.
    pub(super) fn inherited_by(&self, thread: u32) -> Self {
        Self {
            regions: self.regions.clone(),
            arriving: self
                .arriving
                .iter()
                .map(|code| Arriving {
                    thread,
                    ..code.clone()
                })
                .collect(),
            leaving: self
                .leaving
                .iter()
                .map(|code| Leaving {
                    thread,
                    ..code.clone()
                })
                .collect(),
            is_current: false,
        }
    }

    pub(super) fn outdate(&mut self) {
        self.is_current = false;
    }

    /// If not, a call on these addresses needs no look.
    pub(super) fn may_lie_in(&self, range: &Range<u64>) -> bool {
        let may_arrive = |code: &Arriving| {
            code.place
                .as_ref()
                .is_none_or(|place| overlap(place, range))
        };
        !self.is_current
            || self
                .regions
                .iter()
                .any(|region| overlap(&region.range(), range))
            || self.arriving.iter().any(may_arrive)
    }

    pub(super) fn has(&self, inode: MappedInode) -> bool {
        self.regions.iter().any(|region| region.inode == inode)
            || self.awaited().any(|other| other == inode)
    }

    pub(super) fn awaited(&self) -> impl Iterator<Item = MappedInode> {
        self.arriving.iter().map(|code| code.inode)
    }

    /// Where an earlier call was to take code away, and no later reading of the maps has shown it gone.
    pub(super) fn unconfirmed_removals(&self) -> Vec<Range<u64>> {
        self.leaving.iter().map(|code| code.range.clone()).collect()
    }

    pub(super) fn arrives(&mut self, thread: u32, inode: MappedInode, place: Option<Range<u64>>) {
        self.arriving.push(Arriving {
            thread,
            inode,
            place,
        });
    }

    pub(super) fn leaves(&mut self, thread: u32, range: Range<u64>) {
        if self
            .regions
            .iter()
            .any(|region| overlap(&region.range(), &range))
        {
            self.leaving.push(Leaving { thread, range });
        }
    }

    /// Takes in a look that was made while `thread` was stopped, so that its earlier calls are over.
    /// Gives the files whose code went away without a comparison, or was never found.
    pub(super) fn update(&mut self, thread: u32, mapped: &[Region]) -> Vec<MappedInode> {
        let now: Vec<Region> = mapped
            .iter()
            .filter(|region| region.is_file_code())
            .cloned()
            .collect();
        let mut staying = std::mem::take(&mut self.regions);
        for Leaving { range, .. } in &self.leaving {
            let outside = [0..range.start, range.end..u64::MAX];
            staying = staying
                .iter()
                .flat_map(|region| outside.iter().filter_map(|side| region.part(side)))
                .collect();
        }
        let vanished = staying.iter().filter(|region| !cover(&now, region));
        let mut missed: Vec<MappedInode> = vanished.map(|region| region.inode).collect();

        self.arriving.retain(|code| {
            let is_found = now
                .iter()
                .filter(|region| region.inode == code.inode)
                .any(|region| match &code.place {
                    Some(place) => overlap(place, &region.range()),
                    None => !cover(&staying, region),
                });
            missed.extend((!is_found && code.thread == thread).then_some(code.inode));
            !is_found && code.thread != thread
        });
        // Another thread's call may not have run yet.
        self.leaving.retain(|code| {
            code.thread != thread
                && now
                    .iter()
                    .any(|region| overlap(&region.range(), &code.range))
        });
        (self.regions, self.is_current) = (now, true);
        missed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: MappedInode = ([8, 1], 7);

    fn code_at(start: u64, end: u64, offset: u64) -> Region {
        let [start, end, offset] = [start, end, offset].map(|number| number << 16);
        Region {
            start,
            end,
            permissions: "r-xp".to_owned(),
            offset,
            inode: FILE,
            name: Vec::new(),
        }
    }

    #[test]
    fn code_may_be_split_but_not_vanish_unannounced() {
        let mut code = Code::default();
        assert_eq!(code.update(1, &[code_at(1, 4, 0)]), []);
        assert_eq!(code.update(1, &[code_at(1, 2, 0), code_at(2, 4, 1)]), []);
        code.leaves(1, code_at(1, 2, 0).range());
        assert_eq!(code.update(1, &[code_at(2, 4, 1)]), []);
        assert_eq!(code.update(1, &[code_at(2, 3, 1)]), [FILE]);
    }

    #[test]
    fn only_the_calling_threads_next_stop_shows_that_a_call_is_over() {
        let mut code = Code::default();
        code.update(1, &[code_at(1, 2, 0)]);
        code.arrives(1, FILE, None);
        assert_eq!(code.update(2, &[code_at(1, 2, 0)]), []);
        assert_eq!(code.update(1, &[code_at(1, 2, 0)]), [FILE]);

        code.leaves(1, code_at(1, 2, 0).range());
        assert_eq!(code.update(2, &[code_at(1, 2, 0)]), []);
        assert_eq!(code.update(2, &[]), []);
    }
}
