//! Reading a tar stream as container engines do.
//!
//! Engines use Go's `archive/tar`. The `tar` crate reads some streams differently: it skips the size
//! that a link declares, takes the first of two PAX records, and cuts a PAX value at a line feed.
//! Each difference would let an image show one file to the check and another to the engine.

use std::io::{self, ErrorKind, Read};
use std::ops::Range;

use crate::resources::limits;

const BLOCK: usize = 512;
const NAME: Range<usize> = 0..100;
const MODE: Range<usize> = 100..108;
const SIZE: Range<usize> = 124..136;
const MODIFIED: Range<usize> = 136..148;
const CHECKSUM: Range<usize> = 148..156;
const TYPE: usize = 156;
const LINK: Range<usize> = 157..257;
const MAGIC: Range<usize> = 257..265;
const PREFIX: Range<usize> = 345..500;
const STAR_PREFIX: Range<usize> = 345..476;
const GNU_TIMES: [Range<usize>; 2] = [345..357, 357..369];

type Block = [u8; BLOCK];

pub(super) struct Header {
    pub(super) path: Vec<u8>,
    pub(super) kind: MemberKind,
    pub(super) mode: u32,
    /// In seconds since 1970.
    pub(super) modified: Option<i64>,
    /// Where the content begins in the stream.
    pub(super) offset: u64,
    pub(super) size: u64,
}

pub(super) enum MemberKind {
    Regular,
    Folder,
    Symlink(Vec<u8>),
    HardLink(Vec<u8>),
    Device,
    Fifo,
}

/// The headers that describe the member after them.
#[derive(Default)]
struct Extensions {
    pax: Option<Vec<u8>>,
    long_name: Option<Vec<u8>>,
    long_link: Option<Vec<u8>>,
}

/// Gives one header after another. Reading from it gives the content of the last one.
pub(super) struct TarReader<R> {
    reader: R,
    skip: fn(&mut R, u64) -> io::Result<()>,
    position: u64,
    unread: u64,
}

/// Whether these bytes begin with a tar header.
pub(super) fn begins_as_tar(start: &[u8]) -> bool {
    start.first_chunk().is_some_and(has_its_checksum)
}

/// Passes over bytes of a stream that cannot seek.
pub(super) fn discard(reader: &mut impl Read, length: u64) -> io::Result<()> {
    if io::copy(&mut reader.take(length), &mut io::sink())? < length {
        return Err(cut_short());
    }
    Ok(())
}

impl<R: Read> TarReader<R> {
    pub(super) fn new(reader: R) -> Self {
        Self::skipping_with(reader, discard)
    }

    pub(super) fn skipping_with(reader: R, skip: fn(&mut R, u64) -> io::Result<()>) -> Self {
        Self {
            reader,
            skip,
            position: 0,
            unread: 0,
        }
    }

    pub(super) fn next_member(&mut self) -> io::Result<Option<Header>> {
        let mut extensions = Extensions::default();
        while let Some(block) = self.next_header_block()? {
            let size = number(&block[SIZE]).ok_or_else(|| invalid("a member has no valid size"))?;
            let place = match block[TYPE] {
                b'x' => &mut extensions.pax,
                b'L' => &mut extensions.long_name,
                b'K' => &mut extensions.long_link,
                // Engines ignore a global header, and forget the extensions before it.
                b'g' => {
                    self.extension(size)?;
                    extensions = Extensions::default();
                    continue;
                }
                _ => {
                    let header = header(&block, size, &extensions, self.position)?;
                    self.unread = header.size;
                    return Ok(Some(header));
                }
            };
            *place = Some(self.extension(size)?);
        }
        Ok(None)
    }

    fn extension(&mut self, size: u64) -> io::Result<Vec<u8>> {
        let limit = limits::TAR_HEADER;
        limit.check(size).map_err(|_| io::Error::other(limit))?;
        self.unread = size;
        let mut bytes = Vec::new();
        self.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Some builders end a layer right after the last content, without padding or zero blocks.
    fn next_header_block(&mut self) -> io::Result<Option<Block>> {
        let unread = std::mem::take(&mut self.unread);
        (self.skip)(&mut self.reader, unread)?;
        self.position = self.position.saturating_add(unread);
        let padding = (self.position.wrapping_neg() % BLOCK as u64) as usize;
        self.fill(&mut [0; BLOCK][..padding])?;
        let is_zero = |block: &Block| *block == [0; BLOCK];
        match self.block()? {
            None => Ok(None),
            Some(block) if has_its_checksum(&block) => Ok(Some(block)),
            Some(block) if is_zero(&block) && self.block()?.as_ref().is_none_or(is_zero) => {
                Ok(None)
            }
            Some(_) => Err(invalid("it is not in tar format, or a header is damaged")),
        }
    }

    fn block(&mut self) -> io::Result<Option<Block>> {
        let mut block = [0; BLOCK];
        match self.fill(&mut block)? {
            0 => Ok(None),
            BLOCK => Ok(Some(block)),
            _ => Err(cut_short()),
        }
    }

    fn fill(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = fill(&mut self.reader, buffer)?;
        self.position = self.position.saturating_add(length as u64);
        Ok(length)
    }
}

/// Reads until the buffer is full or the stream ends, and gives the length.
pub(super) fn fill(reader: &mut (impl Read + ?Sized), buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match reader.read(&mut buffer[filled..]) {
            Ok(0) => break,
            Ok(length) => filled += length,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}

impl<R: Read> Read for TarReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let most = usize::try_from(self.unread).map_or(buffer.len(), |left| left.min(buffer.len()));
        if most == 0 {
            return Ok(0);
        }
        match self.reader.read(&mut buffer[..most])? {
            0 => Err(cut_short()),
            length => {
                self.unread -= length as u64;
                self.position = self.position.saturating_add(length as u64);
                Ok(length)
            }
        }
    }
}

fn header(block: &Block, size: u64, extensions: &Extensions, offset: u64) -> io::Result<Header> {
    let (mut path, mut link) = (path_in(block), until_zero(&block[LINK]).to_vec());
    let mut modified = number(&block[MODIFIED]).and_then(|time| i64::try_from(time).ok());
    let mut size = size;
    let records = pax_records(extensions.pax.as_deref().unwrap_or_default())?;
    let last = |key: &[u8]| {
        let (_, value) = records.iter().rfind(|(known, _)| *known == key)?;
        Some(*value).filter(|value| !value.is_empty())
    };
    for (field, key, long) in [
        (&mut path, &b"path"[..], &extensions.long_name),
        (&mut link, b"linkpath", &extensions.long_link),
    ] {
        let long = long.as_deref().map(until_zero);
        if let Some(value) = long.filter(|name| !name.is_empty()).or(last(key)) {
            *field = value.to_vec();
        }
        let limit = limits::IMAGE_PATH;
        (limit.check(field.len())).map_err(|_| io::Error::other(limit))?;
        if field.contains(&0) {
            return Err(invalid("a name has a zero byte in it"));
        }
    }
    if let Some(value) = last(b"size") {
        size = decimal(value).ok_or_else(|| invalid("a member has no valid size"))?;
    }
    if let Some(value) = last(b"mtime") {
        modified = value.split(|byte| *byte == b'.').next().and_then(decimal);
    }
    let unreadable = |what: &str| {
        let path = crate::messages::text::lossless(&path);
        invalid(&format!("{path} is stored as {what}, which is not read"))
    };
    let is_sparse = (records.iter()).any(|(key, _)| key.starts_with(b"GNU.sparse."));
    let kind = match block[TYPE] {
        flag if is_sparse || flag == b'S' => return Err(unreadable("a sparse file")),
        0 if path.ends_with(b"/") => MemberKind::Folder,
        0 | b'0' => MemberKind::Regular,
        b'1' => MemberKind::HardLink(link),
        b'2' => MemberKind::Symlink(link),
        b'3' | b'4' => MemberKind::Device,
        b'5' => MemberKind::Folder,
        b'6' => MemberKind::Fifo,
        flag => return Err(unreadable(&format!("tar type '{}'", flag.escape_ascii()))),
    };
    let mode = number(&block[MODE]).ok_or_else(|| invalid("a member has no valid mode"))?;
    Ok(Header {
        // Only a regular file has content, whatever size the others declare.
        size: if matches!(kind, MemberKind::Regular) {
            size
        } else {
            0
        },
        path,
        kind,
        mode: (mode & 0o7777) as u32,
        modified,
        offset,
    })
}

fn path_in(block: &Block) -> Vec<u8> {
    let is_a_time =
        |field: Range<usize>| block[field.start] == 0 || number(&block[field]).is_some();
    let prefix = match &block[MAGIC] {
        [b'u', b's', b't', b'a', b'r', 0, ..] if block.ends_with(b"tar\0") => &block[STAR_PREFIX],
        [b'u', b's', b't', b'a', b'r', 0, ..] => &block[PREFIX],
        // Go before 1.8 wrote a prefix where GNU has times, and Go still reads it.
        b"ustar  \0"
            if !GNU_TIMES.into_iter().all(is_a_time) && until_zero(&block[PREFIX]).is_ascii() =>
        {
            &block[PREFIX]
        }
        _ => &[],
    };
    match (until_zero(prefix), until_zero(&block[NAME])) {
        ([], name) => name.to_vec(),
        (prefix, name) => [prefix, b"/", name].concat(),
    }
}

/// Each record is `LENGTH KEY=VALUE` and a line feed, and its length counts all of that.
fn pax_records(mut text: &[u8]) -> io::Result<Vec<(&[u8], &[u8])>> {
    let mut records = Vec::new();
    while !text.is_empty() {
        let record = (|| {
            let space = memchr::memchr(b' ', text)?;
            let (record, rest) = text.split_at_checked(decimal(&text[..space])?)?;
            let record = record.get(space + 1..)?.strip_suffix(b"\n")?;
            let equals = memchr::memchr(b'=', record)?;
            text = rest;
            Some((&record[..equals], &record[equals + 1..]))
        })();
        records.push(record.ok_or_else(|| invalid("a PAX header is damaged"))?);
    }
    Ok(records)
}

/// Old writers summed the bytes as signed ones.
fn has_its_checksum(block: &Block) -> bool {
    let sum = |value: fn(u8) -> i64| {
        let outside = block[..CHECKSUM.start].iter().chain(&block[CHECKSUM.end..]);
        outside.map(|byte| value(*byte)).sum::<i64>() + 8 * i64::from(b' ')
    };
    let stated = number(&block[CHECKSUM]).and_then(|stated| i64::try_from(stated).ok());
    stated == Some(sum(i64::from)) || stated == Some(sum(|byte| i64::from(byte.cast_signed())))
}

/// In octal digits, or in base 256 if the top bit is set. `None` for a negative one.
fn number(field: &[u8]) -> Option<u64> {
    if let [first @ 0x80..0xc0, rest @ ..] = field {
        let append = |value: u64, byte: &u8| Some(value.checked_mul(256)? | u64::from(*byte));
        return rest.iter().try_fold(u64::from(first & 0x3f), append);
    }
    let is_digit = |byte: &u8| !matches!(byte, b' ' | 0);
    let (Some(first), Some(last)) = (
        field.iter().position(is_digit),
        field.iter().rposition(is_digit),
    ) else {
        return Some(0);
    };
    let append = |value: u64, byte: &u8| {
        Some(value.checked_mul(8)? | u64::from(char::from(*byte).to_digit(8)?))
    };
    until_zero(&field[first..=last]).iter().try_fold(0, append)
}

fn decimal<T: std::str::FromStr>(digits: &[u8]) -> Option<T> {
    str::from_utf8(digits).ok()?.parse().ok()
}

fn until_zero(field: &[u8]) -> &[u8] {
    &field[..memchr::memchr(0, field).unwrap_or(field.len())]
}

fn invalid(why: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, why)
}

pub(super) fn cut_short() -> io::Error {
    io::Error::new(ErrorKind::UnexpectedEof, "it is cut short")
}
