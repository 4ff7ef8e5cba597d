//! The structure that RPM keeps all its facts in: a table of entries, and the data that they point
//! to. All numbers are big-endian.

use crate::verify::proof::Fault;

/// Begins a header in a package file, and is part of what is signed. The database leaves it out.
pub(crate) const MAGIC: [u8; 8] = [0x8e, 0xad, 0xe8, 0x01, 0, 0, 0, 0];

pub(crate) const ENTRY_SIZE: usize = 16;

/// The entries that are read, under rpm's own numbers.
#[derive(Clone, Copy)]
pub(crate) enum Tag {
    SignedRegion = 63,
    PublicKeys = 266,
    OtherSignature = 267,
    RsaSignature = 268,
    Signatures = 278,
    Name = 1000,
    Version = 1001,
    Release = 1002,
    Epoch = 1003,
    BuildTime = 1006,
    InstallTime = 1008,
    Vendor = 1011,
    Architecture = 1022,
    WholePaths = 1027,
    FileSizes = 1028,
    FileStates = 1029,
    FileModes = 1030,
    FileDigests = 1035,
    LinkTargets = 1036,
    FileFlags = 1037,
    SourcePackage = 1044,
    VerifyFlags = 1045,
    FolderIndexes = 1116,
    BaseNames = 1117,
    Folders = 1118,
    LongFileSizes = 5008,
    DigestAlgorithm = 5011,
}

/// What an entry's data is.
mod kind {
    pub(super) const CHARACTERS: u32 = 1;
    pub(super) const INT8: u32 = 2;
    pub(super) const INT16: u32 = 3;
    pub(super) const INT32: u32 = 4;
    pub(super) const INT64: u32 = 5;
    pub(super) const STRING: u32 = 6;
    pub(super) const BINARY: u32 = 7;
    pub(super) const STRINGS: u32 = 8;
}

#[derive(Clone, Copy)]
pub(crate) struct Header<'a> {
    pub(crate) entries: &'a [[u8; ENTRY_SIZE]],
    pub(crate) data: &'a [u8],
}

pub(crate) struct Entry {
    pub(crate) tag: u32,
    kind: u32,
    pub(crate) offset: u32,
    count: u32,
}

impl Entry {
    pub(crate) fn new(bytes: &[u8; ENTRY_SIZE]) -> Self {
        let [tag, kind, offset, count] =
            std::array::from_fn(|word| number(&bytes[4 * word..][..4]) as u32);
        Self {
            tag,
            kind,
            offset,
            count,
        }
    }
}

pub(crate) fn number(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .fold(0, |sum, byte| (sum << 8) | u64::from(*byte))
}

impl<'a> Header<'a> {
    /// For bytes that begin with [`MAGIC`].
    pub(crate) fn parse(bytes: &'a [u8]) -> Result<Self, Fault> {
        let header = bytes.strip_prefix(&MAGIC).and_then(Self::without_magic);
        header.ok_or_else(|| Fault::unusable("it is no RPM header"))
    }

    pub(crate) fn without_magic(bytes: &'a [u8]) -> Option<Self> {
        let (count, rest) = bytes.split_first_chunk::<4>()?;
        let (size, rest) = rest.split_first_chunk::<4>()?;
        let length = (number(count) as usize).checked_mul(ENTRY_SIZE)?;
        let (entries, data) = rest.split_at_checked(length)?;
        Some(Self {
            entries: entries.as_chunks().0,
            data: data.get(..number(size) as usize)?,
        })
    }

    /// The last entry with the tag, and the data from its beginning on. In the database, a later
    /// entry overrides an earlier one.
    fn entry(&self, tag: Tag) -> Option<(Entry, &'a [u8])> {
        let mut entries = self.entries.iter().rev().map(Entry::new);
        let entry = entries.find(|entry| entry.tag == tag as u32)?;
        let data = self.data.get(entry.offset as usize..)?;
        Some((entry, data))
    }

    /// Empty if there is no such entry, and short if the data ends too soon.
    pub(crate) fn strings(&self, tag: Tag) -> Vec<&'a [u8]> {
        let is_text = |(entry, _): &(Entry, _)| [kind::STRING, kind::STRINGS].contains(&entry.kind);
        let Some((entry, data)) = self.entry(tag).filter(is_text) else {
            return Vec::new();
        };
        let mut start = 0;
        let up_to = |end: usize| &data[std::mem::replace(&mut start, end + 1)..end];
        memchr::memchr_iter(0, data)
            .take(entry.count as usize)
            .map(up_to)
            .collect()
    }

    pub(crate) fn text(&self, tag: Tag) -> Option<&'a str> {
        str::from_utf8(self.strings(tag).first()?).ok()
    }

    /// As [`Self::strings`], for numbers of any width.
    pub(crate) fn numbers(&self, tag: Tag) -> Vec<u64> {
        let Some((entry, data)) = self.entry(tag) else {
            return Vec::new();
        };
        let width = match entry.kind {
            kind::CHARACTERS | kind::INT8 => 1,
            kind::INT16 => 2,
            kind::INT32 => 4,
            kind::INT64 => 8,
            _ => return Vec::new(),
        };
        data.chunks_exact(width)
            .take(entry.count as usize)
            .map(number)
            .collect()
    }

    pub(crate) fn number(&self, tag: Tag) -> Option<u64> {
        self.numbers(tag).first().copied()
    }

    pub(crate) fn binary(&self, tag: Tag) -> Option<&'a [u8]> {
        let (entry, data) = self.entry(tag)?;
        data.get(..entry.count as usize)
            .filter(|_| entry.kind == kind::BINARY)
    }
}
