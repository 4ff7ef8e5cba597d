//! Comparing a process's pages with the file that was hashed.
//!
//! Besides finding patched code, this is the only thing that shows an overlay file system giving
//! out another file than the one whose pages are mapped.

use std::fs::File;
use std::os::unix::fs::FileExt;

use elf::ElfStream;
use elf::abi::{DF_TEXTREL, DT_FLAGS, DT_TEXTREL, PF_W, PF_X, PT_LOAD};
use elf::endian::AnyEndian;

use super::maps::Region;
use super::process::Thread;
use crate::encoding::digest::CHUNK;
use crate::verify::observation::Memory;

/// What debuggers and uprobes write, with its alignment as its length.
const BREAKPOINTS: &[&[u8]] = if cfg!(target_arch = "aarch64") {
    &[&[0x00, 0x00, 0x20, 0xd4], &[0xa0, 0x00, 0x20, 0xd4]]
} else {
    &[&[0xcc]]
};

/// The result that says more against the code. Of two changes of one kind, it is the earlier one.
pub(super) fn worse_of(one: Memory, other: Memory) -> Memory {
    use Memory::{Breakpoint, Differs, Equal, NotCompared, Rewritten};
    match (one, other) {
        (Differs(one), Differs(other)) => Differs(one.min(other)),
        (Differs(offset), _) | (_, Differs(offset)) => Differs(offset),
        (Rewritten(one), Rewritten(other)) => Rewritten(one.min(other)),
        (Rewritten(offset), _) | (_, Rewritten(offset)) => Rewritten(offset),
        (Breakpoint(one), Breakpoint(other)) => Breakpoint(one.min(other)),
        (Breakpoint(offset), _) | (_, Breakpoint(offset)) => Breakpoint(offset),
        (NotCompared, _) | (_, NotCompared) => NotCompared,
        (Equal, Equal) => Equal,
    }
}

/// Whether the comparison found bytes that are not the file's.
pub(super) fn shows_a_change(memory: Memory) -> bool {
    match memory {
        Memory::Equal | Memory::NotCompared => false,
        Memory::Breakpoint(_) | Memory::Rewritten(_) | Memory::Differs(_) => true,
    }
}

/// A process's memory.
pub(super) struct Pages {
    bytes: File,
    table: Option<File>,
}

impl Pages {
    /// `None` where ptrace rules forbid it.
    pub(super) fn open(process: &Thread) -> Option<Self> {
        Some(Self {
            bytes: process.open_file("mem").ok()?,
            table: process.open_file("pagemap").ok(),
        })
    }

    /// A region in runs of pages, each with whether the process has its own copy of them. Any other
    /// page is the file's own, and cannot differ from it.
    fn runs(&self, region: &Region) -> Option<Vec<(Region, bool)>> {
        // The bits of an entry of `pagemap`: present or swapped, and belonging to a file.
        const IN_USE: u64 = 3 << 62;
        const OF_FILE: u64 = 1 << 61;
        const MOST_PAGES: u64 = 1 << 22;
        let page = rustix::param::page_size() as u64;
        let count =
            Some((region.end - region.start) / page).filter(|count| *count <= MOST_PAGES)?;
        let mut table = vec![[0; 8]; usize::try_from(count).ok()?];
        self.table
            .as_ref()?
            .read_exact_at(table.as_flattened_mut(), region.start / page * 8)
            .ok()?;
        let is_copy = |entry: &[u8; 8]| {
            u64::from_ne_bytes(*entry) & IN_USE != 0 && u64::from_ne_bytes(*entry) & OF_FILE == 0
        };
        let (mut runs, mut start) = (Vec::new(), region.start);
        for run in table.chunk_by(|left, right| is_copy(left) == is_copy(right)) {
            let end = start + run.len() as u64 * page;
            runs.push((
                Region {
                    start,
                    end,
                    offset: region.offset + (start - region.start),
                    ..region.clone()
                },
                is_copy(&run[0]),
            ));
            start = end;
        }
        Some(runs)
    }

    /// The parts of which the process has its own copy; `None` if the kernel does not say.
    pub(super) fn copies(&self, regions: &[Region]) -> Option<Vec<Region>> {
        let runs = regions
            .iter()
            .map(|region| self.runs(region))
            .collect::<Option<Vec<_>>>()?;
        Some(
            runs.into_iter()
                .flatten()
                .filter(|(_, is_copy)| *is_copy)
                .map(|(run, _)| run)
                .collect(),
        )
    }

    pub(super) fn has_copies(&self, region: &Region) -> bool {
        self.runs(region)
            .is_some_and(|runs| runs.iter().any(|(_, is_copy)| *is_copy))
    }

    /// The parts of a region of which the process has no copy of its own.
    pub(super) fn unwritten(&self, region: &Region) -> Vec<Region> {
        // A writable page that is untouched now may be written before it is compared.
        let runs = self
            .runs(region)
            .filter(|_| !region.is_writable())
            .unwrap_or_default();
        runs.into_iter()
            .filter(|(_, is_copy)| !is_copy)
            .map(|(run, _)| run)
            .collect()
    }
}

/// As [`compare`], reading only the pages that the process has written to. That is enough where the
/// file is certainly the mapped one.
pub(super) fn compare_written<'a>(
    pages: Option<&Pages>,
    file: &File,
    size: u64,
    regions: impl Iterator<Item = &'a Region>,
) -> Memory {
    let Some(table) = pages else {
        return Memory::NotCompared;
    };
    let runs = regions.flat_map(|region| {
        table
            .runs(region)
            .unwrap_or_else(|| vec![(region.clone(), true)])
    });
    let written: Vec<Region> = runs
        .filter(|(_, is_copy)| *is_copy)
        .map(|(run, _)| run)
        .collect();
    if written.is_empty() {
        Memory::Equal
    } else {
        compare(pages, file, size, written.iter())
    }
}

/// Compares every page of the regions with the file. `size` is the size that was hashed.
pub(super) fn compare<'a>(
    pages: Option<&Pages>,
    file: &File,
    size: u64,
    regions: impl Iterator<Item = &'a Region>,
) -> Memory {
    let Some(Pages { bytes: memory, .. }) = pages else {
        return Memory::NotCompared;
    };
    let worst = regions
        .map(|region| compare_region(memory, file, size, region))
        .reduce(worse_of)
        .unwrap_or(Memory::NotCompared);
    if shows_a_change(worst) && rewrites_its_code(file) {
        Memory::NotCompared
    } else {
        worst
    }
}

fn compare_region(memory: &File, file: &File, size: u64, region: &Region) -> Memory {
    // Pages past the end of the file cannot be read or run. The last one is filled with zeros.
    let backed = size
        .next_multiple_of(rustix::param::page_size() as u64)
        .saturating_sub(region.offset);
    let length = backed.min(region.end - region.start);
    let (mut in_memory, mut on_disk) = (vec![0; CHUNK], vec![0; CHUNK]);
    let mut result = Memory::Equal;
    for done in (0..length).step_by(CHUNK) {
        let offset = region.offset + done;
        let bounded = |count: u64| usize::try_from(count).unwrap_or(CHUNK).min(CHUNK);
        let count = bounded(length - done);
        let (in_memory, on_disk) = (&mut in_memory[..count], &mut on_disk[..count]);
        let (stored, padding) =
            on_disk.split_at_mut(bounded(size.saturating_sub(offset)).min(count));
        padding.fill(0);
        if memory
            .read_exact_at(in_memory, region.start + done)
            .is_err()
            || file.read_exact_at(stored, offset).is_err()
        {
            result = worse_of(result, Memory::NotCompared);
            continue;
        }
        if in_memory == on_disk {
            continue;
        }
        let width = BREAKPOINTS[0].len();
        for (index, (found, _)) in in_memory
            .chunks(width)
            .zip(on_disk.chunks(width))
            .enumerate()
            .filter(|(_, (found, stored))| found != stored)
        {
            let offset = offset + (index * width) as u64;
            if !BREAKPOINTS.contains(&found) {
                return if region.is_writable() {
                    Memory::Rewritten(offset)
                } else {
                    Memory::Differs(offset)
                };
            }
            result = worse_of(result, Memory::Breakpoint(offset));
        }
    }
    result
}

/// Whether the file itself asks for relocations in its code, or for code that is writable.
fn rewrites_its_code(file: &File) -> bool {
    let Ok(mut elf) = ElfStream::<AnyEndian, _>::open_stream(file) else {
        return false;
    };
    let writable = elf
        .segments()
        .iter()
        .any(|segment| segment.p_type == PT_LOAD && segment.p_flags & (PF_W | PF_X) == PF_W | PF_X);
    let relocates = |entry: elf::dynamic::Dyn| {
        entry.d_tag == DT_TEXTREL
            || (entry.d_tag == DT_FLAGS && entry.d_val() & DF_TEXTREL.cast_unsigned() != 0)
    };
    writable
        || elf
            .dynamic()
            .ok()
            .flatten()
            .is_some_and(|table| table.iter().any(relocates))
}
