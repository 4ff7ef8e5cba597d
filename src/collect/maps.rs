//! The text of `/proc/PID/maps`.

use std::fs::{self, File};
use std::io;
use std::ops::Range;

use rustix::mm::{MapFlags, ProtFlags};

use super::process::Thread;
use crate::verify::observation::AnonymousMemory;

/// Code that the kernel supplies.
const KERNEL_PAGES: [&[u8]; 5] = [
    b"[vdso]",
    b"[vsyscall]",
    b"[sigpage]",
    b"[vectors]",
    b"[uprobes]",
];

/// Device (major, minor) and inode, as `maps` prints them. They repeat across btrfs subvolumes.
pub(super) type MappedInode = ([u32; 2], u64);

/// One line of `maps`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Region {
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) permissions: String,
    pub(super) offset: u64,
    pub(super) inode: MappedInode,
    /// Ambiguous: a newline prints as `\012`, and so does `\012`.
    pub(super) name: Vec<u8>,
}

impl Region {
    pub(super) fn is_executable(&self) -> bool {
        self.permissions.contains('x')
    }

    pub(super) fn is_writable(&self) -> bool {
        self.permissions.contains('w')
    }

    pub(super) fn is_shared(&self) -> bool {
        self.permissions.ends_with('s')
    }

    pub(super) fn is_file_code(&self) -> bool {
        self.has_file() && self.is_executable()
    }

    pub(super) fn has_file(&self) -> bool {
        self.inode != ([0, 0], 0)
    }

    pub(super) fn is_the_kernels(&self) -> bool {
        !self.has_file() && KERNEL_PAGES.contains(&&self.name[..])
    }

    pub(super) fn range(&self) -> Range<u64> {
        self.start..self.end
    }

    /// Its pages that a range touches.
    pub(super) fn part(&self, range: &Range<u64>) -> Option<Self> {
        let page = rustix::param::page_size() as u64;
        let (start, end) = (
            self.start.max(range.start / page * page),
            self.end.min(range.end).next_multiple_of(page),
        );
        (start < end).then(|| Self {
            start,
            end,
            offset: self.offset + (start - self.start),
            ..self.clone()
        })
    }

    /// Its page that maps the end of a file of this size, if that page reaches beyond the end.
    pub(super) fn page_with_end_of_file(&self, size: u64) -> Option<Self> {
        let page = rustix::param::page_size() as u64;
        let end = self.start.checked_add(size.checked_sub(self.offset)?)?;
        if end.is_multiple_of(page) || end >= self.end {
            return None;
        }
        self.part(&(end..end + 1))
    }

    /// Whether it has the same bytes of the same file at all of the other's addresses.
    pub(super) fn holds(&self, other: &Self) -> bool {
        self.part(&other.range()).is_some_and(|part| {
            (part.range(), part.offset, part.inode) == (other.range(), other.offset, other.inode)
        })
    }

    /// `maps` pads addresses with zeros, and `map_files` does not.
    pub(super) fn link_name(&self) -> String {
        format!("map_files/{:x}-{:x}", self.start, self.end)
    }
}

impl AnonymousMemory {
    pub(super) fn count<'a>(&mut self, regions: impl IntoIterator<Item = &'a Region>) {
        for region in regions
            .into_iter()
            .filter(|region| region.is_executable() && !region.is_the_kernels())
        {
            self.regions += 1;
            self.bytes += region.end - region.start;
        }
    }
}

pub(super) fn overlap(left: &Range<u64>, right: &Range<u64>) -> bool {
    left.start.max(right.start) < left.end.min(right.end)
}

pub(super) fn of(thread: &Thread) -> io::Result<Vec<Region>> {
    parse(&thread.read("maps")?).ok_or_else(|| io::Error::other("its maps have an unknown form"))
}

/// Whether the thread still has any region of a file.
pub(super) fn has(thread: &Thread, inode: MappedInode) -> bool {
    of(thread).is_ok_and(|regions| regions.iter().any(|region| region.inode == inode))
}

/// `None` if any line has an unknown form: a line passed over would be a file passed over.
pub(super) fn parse(maps: &[u8]) -> Option<Vec<Region>> {
    maps.split(|byte| *byte == b'\n')
        .filter(|line| !line.is_empty())
        .map(parse_line)
        .collect()
}

fn parse_line(line: &[u8]) -> Option<Region> {
    let mut fields = line.splitn(6, |byte| *byte == b' ');
    let mut word = || str::from_utf8(fields.next()?).ok();
    let (start, end) = word()?.split_once('-')?;
    let (permissions, offset, (major, minor), inode) =
        (word()?, word()?, word()?.split_once(':')?, word()?);
    Some(Region {
        start: u64::from_str_radix(start, 16).ok()?,
        end: u64::from_str_radix(end, 16).ok()?,
        permissions: permissions.to_owned(),
        offset: u64::from_str_radix(offset, 16).ok()?,
        inode: (
            [
                u32::from_str_radix(major, 16).ok()?,
                u32::from_str_radix(minor, 16).ok()?,
            ],
            inode.parse().ok()?,
        ),
        name: fields
            .next()
            .unwrap_or_default()
            .trim_ascii_start()
            .to_vec(),
    })
}

/// What `maps` would print for an open file. On overlayfs and btrfs that is not what `stat` says,
/// and the only way to learn it is to map the file.
#[allow(unsafe_code)]
pub(super) fn inode_when_mapped(file: &File) -> Option<MappedInode> {
    // SAFETY: the kernel picks a free address, so no existing memory is replaced, and the page
    // allows no access, so nothing can read it.
    let page = unsafe {
        rustix::mm::mmap(
            std::ptr::null_mut(),
            1,
            ProtFlags::empty(),
            MapFlags::PRIVATE,
            file,
            0,
        )
    }
    .ok()?;
    let maps = fs::read("/proc/self/maps");
    // SAFETY: this is the mapping made above, and no reference into it exists.
    let _ = unsafe { rustix::mm::munmap(page, 1) };
    let address = page.addr() as u64;
    parse(&maps.ok()?)?
        .into_iter()
        .find(|region| (region.start..region.end).contains(&address))
        .map(|region| region.inode)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn low_addresses_lose_their_padding_and_names_keep_their_bytes() {
        let maps = b"00400000-0041f000 r-xp 00001000 fe:1a 42     /a b\x1b\xff (deleted) \n\
                     7f00-8f00 rw-p 00000000 00:00 0 \n";
        let regions = parse(maps).unwrap();
        assert_eq!(regions[0].link_name(), "map_files/400000-41f000");
        assert_eq!(regions[0].inode, ([0xfe, 0x1a], 42));
        assert_eq!(regions[0].name, b"/a b\x1b\xff (deleted) ");
        assert!(!regions[1].has_file());
        assert_eq!(parse(b"what is this\n"), None);
    }
}
