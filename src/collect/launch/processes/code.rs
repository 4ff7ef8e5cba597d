//! Where a process has the code of files, so that none of it goes away without being compared.
//!
//! The watcher hears of a call before it runs, and never learns its result. So a call only
//! announces a change, and the next reading of the process's maps shows what came of it.

use std::ops::Range;

use crate::collect::maps::{MappedInode, Region, overlap};

#[derive(Default)]
pub(super) struct CodeLocations {
    /// The executable regions of files when the maps were last read, in the order of their
    /// addresses.
    regions: Vec<Region>,
    expected_mappings: Vec<ExpectedMapping>,
    expected_removals: Vec<ExpectedRemoval>,
    /// Whether the fields above account for all code. They do not if another process that shares
    /// the memory has made a call.
    is_current: bool,
}

/// Code that a call is about to map, and that the maps have not shown yet.
#[derive(Clone)]
struct ExpectedMapping {
    thread: u32,
    inode: MappedInode,
    /// Absent if the kernel picks the address.
    place: Option<Range<u64>>,
}

/// Addresses whose code was compared because a call is about to take it away.
#[derive(Clone)]
struct ExpectedRemoval {
    thread: u32,
    range: Range<u64>,
}

/// Whether regions in the order of their addresses have the same part of the same file throughout
/// `wanted`.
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

impl CodeLocations {
    /// For a child that is known to have been forked just now.
    pub(super) fn inherited_by(&self, thread: u32) -> Self {
        Self {
            regions: self.regions.clone(),
            expected_mappings: self
                .expected_mappings
                .iter()
                .map(|code| ExpectedMapping {
                    thread,
                    ..code.clone()
                })
                .collect(),
            expected_removals: self
                .expected_removals
                .iter()
                .map(|code| ExpectedRemoval {
                    thread,
                    ..code.clone()
                })
                .collect(),
            is_current: false,
        }
    }

    pub(super) fn mark_outdated(&mut self) {
        self.is_current = false;
    }

    /// Whether code may lie in the range. If not, a call on it needs no reading of the maps.
    pub(super) fn may_lie_in(&self, range: &Range<u64>) -> bool {
        let may_arrive = |code: &ExpectedMapping| {
            code.place
                .as_ref()
                .is_none_or(|place| overlap(place, range))
        };
        !self.is_current
            || self
                .regions
                .iter()
                .any(|region| overlap(&region.range(), range))
            || self.expected_mappings.iter().any(may_arrive)
    }

    pub(super) fn has(&self, inode: MappedInode) -> bool {
        self.regions.iter().any(|region| region.inode == inode)
            || self.expected_files().any(|other| other == inode)
    }

    pub(super) fn expected_files(&self) -> impl Iterator<Item = MappedInode> {
        self.expected_mappings.iter().map(|code| code.inode)
    }

    /// Where an earlier call was to take code away, and no later reading of the maps has shown it
    /// gone.
    pub(super) fn unconfirmed_removals(&self) -> Vec<Range<u64>> {
        self.expected_removals
            .iter()
            .map(|code| code.range.clone())
            .collect()
    }

    pub(super) fn expect_mapping(
        &mut self,
        thread: u32,
        inode: MappedInode,
        place: Option<Range<u64>>,
    ) {
        self.expected_mappings.push(ExpectedMapping {
            thread,
            inode,
            place,
        });
    }

    pub(super) fn expect_removal(&mut self, thread: u32, range: Range<u64>) {
        if self
            .regions
            .iter()
            .any(|region| overlap(&region.range(), &range))
        {
            self.expected_removals
                .push(ExpectedRemoval { thread, range });
        }
    }

    /// Takes in maps that were read while `thread` was stopped, so that its earlier calls are over.
    /// Returns the files whose code went away without a comparison, or was never found.
    pub(super) fn update(&mut self, thread: u32, mapped: &[Region]) -> Vec<MappedInode> {
        let now: Vec<Region> = mapped
            .iter()
            .filter(|region| region.is_file_code())
            .cloned()
            .collect();
        let mut staying = std::mem::take(&mut self.regions);
        for ExpectedRemoval { range, .. } in &self.expected_removals {
            let outside = [0..range.start, range.end..u64::MAX];
            staying = staying
                .iter()
                .flat_map(|region| outside.iter().filter_map(|side| region.part(side)))
                .collect();
        }
        let vanished = staying.iter().filter(|region| !cover(&now, region));
        let mut missed: Vec<MappedInode> = vanished.map(|region| region.inode).collect();

        self.expected_mappings.retain(|code| {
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
        self.expected_removals.retain(|code| {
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
        let mut code = CodeLocations::default();
        assert_eq!(code.update(1, &[code_at(1, 4, 0)]), []);
        assert_eq!(code.update(1, &[code_at(1, 2, 0), code_at(2, 4, 1)]), []);
        code.expect_removal(1, code_at(1, 2, 0).range());
        assert_eq!(code.update(1, &[code_at(2, 4, 1)]), []);
        assert_eq!(code.update(1, &[code_at(2, 3, 1)]), [FILE]);
    }

    #[test]
    fn only_the_calling_threads_next_stop_shows_that_a_call_is_over() {
        let mut code = CodeLocations::default();
        code.update(1, &[code_at(1, 2, 0)]);
        code.expect_mapping(1, FILE, None);
        assert_eq!(code.update(2, &[code_at(1, 2, 0)]), []);
        assert_eq!(code.update(1, &[code_at(1, 2, 0)]), [FILE]);

        code.expect_removal(1, code_at(1, 2, 0).range());
        assert_eq!(code.update(2, &[code_at(1, 2, 0)]), []);
        assert_eq!(code.update(2, &[]), []);
    }
}
