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
use crate::digest::CHUNK;
use crate::observation::Memory;

/// What debuggers and uprobes write, with its alignment as its length.
const BREAKPOINTS: &[&[u8]] = if cfg!(target_arch = "aarch64") {
    &[&[0x00, 0x00, 0x20, 0xd4], &[0xa0, 0x00, 0x20, 0xd4]]
} else {
    &[&[0xcc]]
};

/// `memory` is the process's `mem`; `size` is the size that was hashed.
pub(super) fn compare<'a>(
    memory: Option<&File>,
    file: &File,
    size: u64,
    regions: impl Iterator<Item = &'a Region>,
) -> Memory {
    let Some(memory) = memory else { return Memory::NotCompared };
    let worst =
        regions.map(|region| compare_region(memory, file, size, region)).max().unwrap_or(Memory::NotCompared);
    if worst > Memory::NotCompared && rewrites_its_code(file) { Memory::NotCompared } else { worst }
}

fn compare_region(memory: &File, file: &File, size: u64, region: &Region) -> Memory {
    // Pages past the end of the file cannot be read or run. The last one is filled with zeros.
    let backed = size.next_multiple_of(rustix::param::page_size() as u64).saturating_sub(region.offset);
    let length = backed.min(region.end - region.start);
    let (mut in_memory, mut on_disk) = (vec![0; CHUNK], vec![0; CHUNK]);
    let mut result = Memory::Equal;
    for done in (0..length).step_by(CHUNK) {
        let offset = region.offset + done;
        let bounded = |count: u64| usize::try_from(count).unwrap_or(CHUNK).min(CHUNK);
        let count = bounded(length - done);
        let (in_memory, on_disk) = (&mut in_memory[..count], &mut on_disk[..count]);
        let (stored, padding) = on_disk.split_at_mut(bounded(size.saturating_sub(offset)).min(count));
        padding.fill(0);
        if memory.read_exact_at(in_memory, region.start + done).is_err()
            || file.read_exact_at(stored, offset).is_err()
        {
            result = result.max(Memory::NotCompared);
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
            if result < Memory::Breakpoint(0) {
                result = Memory::Breakpoint(offset);
            }
        }
    }
    result
}

/// Whether the file itself asks for relocations in its code, or for code that is writable.
fn rewrites_its_code(file: &File) -> bool {
    let Ok(mut elf) = ElfStream::<AnyEndian, _>::open_stream(file) else { return false };
    let writable = elf
        .segments()
        .iter()
        .any(|segment| segment.p_type == PT_LOAD && segment.p_flags & (PF_W | PF_X) == PF_W | PF_X);
    let relocates = |entry: elf::dynamic::Dyn| {
        entry.d_tag == DT_TEXTREL
            || (entry.d_tag == DT_FLAGS && entry.d_val() & DF_TEXTREL.cast_unsigned() != 0)
    };
    writable || elf.dynamic().ok().flatten().is_some_and(|table| table.iter().any(relocates))
}
