//! Where an address space has no file, so that its maps need not be read for each `mprotect` of a
//! just-in-time compiler.

use std::collections::HashSet;
use std::ops::Range;

use crate::collect::maps::Region;

#[derive(Default)]
pub(super) struct Backing {
    /// The last reading of the maps. It is dropped whenever a file may have been mapped since.
    known: Option<Reading>,
    /// The threads whose last call was to map or move a file. It may not have run yet.
    mapping: HashSet<u32>,
}

/// Both lists are in the order of their addresses.
struct Reading {
    anonymous: Vec<Range<u64>>,
    /// Absent if a file was on its way, which can land wherever nothing was mapped.
    files: Option<Vec<Range<u64>>>,
}

impl Backing {
    /// `is_shared` says whether another process, whose calls are not known here, has this memory.
    pub(super) fn read(&mut self, regions: &[Region], is_shared: bool) {
        let ranges = |has_file: bool| {
            let alike = regions
                .iter()
                .filter(|region| region.has_file() == has_file);
            alike.map(Region::range).collect()
        };
        self.known = Some(Reading {
            anonymous: ranges(false),
            files: (self.mapping.is_empty() && !is_shared).then(|| ranges(true)),
        });
    }

    pub(super) fn forget(&mut self) {
        self.known = None;
    }

    pub(super) fn expect_file(&mut self, thread: u32) {
        self.mapping.insert(thread);
        self.forget();
    }

    /// A thread is stopped, so its earlier call is over.
    pub(super) fn note_call_from(&mut self, thread: u32) {
        if self.mapping.remove(&thread) {
            self.forget();
        }
    }

    pub(super) fn has_no_file_in(&self, range: &Range<u64>) -> bool {
        let Some(Reading { anonymous, files }) = &self.known else {
            return false;
        };
        let first_from = |ranges: &[Range<u64>]| {
            let position = ranges.partition_point(|known| known.end <= range.start);
            ranges.get(position).cloned()
        };
        // An empty range stands for its page: `mremap` copies a shared mapping so.
        let end = range.end.max(range.start.saturating_add(1));
        match files {
            Some(files) => first_from(files).is_none_or(|file| file.start >= end),
            None => first_from(anonymous)
                .is_some_and(|known| known.start <= range.start && end <= known.end),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn new_memory_has_no_file_unless_one_may_have_landed_there() {
        let regions = crate::collect::maps::parse(
            b"1000-2000 r--p 0 08:01 7 /file\n2000-3000 rw-p 0 00:00 0 \n",
        )
        .unwrap();
        let answers = |backing: &Backing| {
            [0x1000..0x1000, 0x0..0x1001, 0x2000..0x3000, 0x5000..0x6000]
                .map(|range| backing.has_no_file_in(&range))
        };
        let mut backing = Backing::default();
        assert_eq!(answers(&backing), [false; 4]);
        backing.read(&regions, false);
        assert_eq!(answers(&backing), [false, false, true, true]);
        backing.read(&regions, true);
        assert_eq!(answers(&backing), [false, false, true, false]);

        backing.expect_file(1);
        assert_eq!(answers(&backing), [false; 4]);
        backing.note_call_from(2);
        backing.read(&regions, false);
        assert_eq!(answers(&backing), [false, false, true, false]);
        backing.note_call_from(1);
        assert_eq!(answers(&backing), [false; 4]);
        backing.read(&regions, false);
        assert_eq!(answers(&backing), [false, false, true, true]);
    }
}
