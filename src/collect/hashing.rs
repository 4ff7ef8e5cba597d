//! Hashing a file that somebody may be writing.

use std::cell::Cell;
use std::fs::{File, Metadata};
use std::io::{self, Read, Write};
use std::iter;
use std::os::unix::fs::{FileExt, MetadataExt};

use flate2::CrcWriter;

use crate::encoding::digest::{Digest, in_chunks};
use crate::resources::limits;
use crate::verify::observation::Problem;

const ATTEMPTS: usize = 3;

/// Changes whenever a write through the file system changes the bytes.
pub(super) type Stamp = (u64, u64, u64, [i64; 4]);

pub(super) fn stamp(metadata: &Metadata) -> Stamp {
    let times = [
        metadata.mtime(),
        metadata.mtime_nsec(),
        metadata.ctime(),
        metadata.ctime_nsec(),
    ];
    (metadata.dev(), metadata.ino(), metadata.len(), times)
}

pub(super) fn has_same_mtime((.., times): Stamp, metadata: &Metadata) -> bool {
    times[..2] == [metadata.mtime(), metadata.mtime_nsec()]
}

/// Whether the file has changed in a way that no new link, mode or owner explains.
pub(super) fn looks_written(before: &Metadata, now: &Metadata) -> bool {
    let attributes = |file: &Metadata| (file.nlink(), file.mode(), file.uid(), file.gid());
    stamp(before) != stamp(now)
        && (!has_same_mtime(stamp(before), now)
            || before.len() != now.len()
            || attributes(before) == attributes(now))
}

/// When the inode last changed, which no user can set.
pub(super) fn changed_at(metadata: &Metadata) -> jiff::Timestamp {
    jiff::Timestamp::new(metadata.ctime(), metadata.ctime_nsec() as i32)
        .unwrap_or(jiff::Timestamp::MAX)
}

/// The time by the coarse clock that stamps files. No later change gets an earlier time.
pub(super) fn file_clock() -> jiff::Timestamp {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::RealtimeCoarse);
    jiff::Timestamp::new(now.tv_sec, now.tv_nsec as i32).unwrap_or(jiff::Timestamp::MIN)
}

/// How to check that the bytes did not change while they were hashed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Care {
    /// The metadata is the same after reading.
    Metadata,
    /// A second reading agrees too: a write through a shared mapping can leave the metadata alone.
    ReadAgain,
}

pub(super) struct Hashed {
    pub(super) digest: Digest,
    /// The file's metadata, which did not change while it was read.
    pub(super) metadata: Metadata,
    /// Its first bytes, with zeros for any that it lacks.
    pub(super) start: [u8; 4],
}

/// Reads a file of a known size, and one byte more if it has that.
struct Whole<'a> {
    file: &'a File,
    start: &'a Cell<[u8; 4]>,
    is_mapped: &'a dyn Fn() -> bool,
    position: u64,
    size: u64,
}

impl Read for Whole<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // A short read that ends at the known size has shown that nothing follows.
        if self.position >= self.size.max(1) && !self.position.is_multiple_of(buffer.len() as u64)
            || self.position > self.size
        {
            return Ok(0);
        }
        if (1..self.size).contains(&self.position) && !(self.is_mapped)() {
            return Err(io::Error::other(
                "it was unmapped first, and holding it would have kept the job from unmounting it",
            ));
        }
        let length = self.file.read_at(buffer, self.position)?;
        if self.position == 0 {
            let byte = |position: usize| buffer[..length].get(position).copied().unwrap_or(0);
            self.start.set(std::array::from_fn(byte));
        }
        self.position += length as u64;
        Ok(length)
    }
}

/// `metadata` was just read of the same inode. Only a further attempt asks for it again.
pub(super) fn hash(file: &File, metadata: Metadata, care: Care) -> Result<Hashed, Problem> {
    hash_while(file, metadata, care, &|| true)
}

/// As [`hash`], and gives up once the file is no longer mapped.
pub(super) fn hash_while(
    file: &File,
    metadata: Metadata,
    care: Care,
    is_mapped: &dyn Fn() -> bool,
) -> Result<Hashed, Problem> {
    let start = &Cell::new([0; 4]);
    let attempt = |before: Metadata| {
        limits::OBSERVED_FILE
            .check(before.len())
            .map_err(|_| io::Error::other(limits::OBSERVED_FILE))?;
        let reader = || Whole {
            file,
            start,
            is_mapped,
            position: 0,
            size: before.len(),
        };
        // The second reading only has to show a change, and a checksum does that in a fraction of
        // the time.
        let checksum = |reading: &mut dyn FnMut(&mut dyn Write) -> io::Result<()>| {
            let mut sum = CrcWriter::new(io::sink());
            reading(&mut sum).map(|()| sum.crc().sum())
        };
        let mut first = (Digest::of(b""), 0);
        let mut hash =
            |copy: &mut dyn Write| Digest::of_copy(reader(), copy).map(|hashed| first = hashed);
        let agrees = match care {
            Care::Metadata => hash(&mut io::sink()).map(|()| true)?,
            Care::ReadAgain => {
                checksum(&mut hash)?
                    == checksum(&mut |sum| in_chunks(reader(), |chunk| sum.write_all(chunk)))?
            }
        };
        let stood_still =
            agrees && first.1 == before.len() && stamp(&file.metadata()?) == stamp(&before);
        Ok(stood_still.then_some(Hashed {
            digest: first.0,
            metadata: before,
            start: start.get(),
        }))
    };
    for before in iter::once(Ok(metadata))
        .chain(iter::repeat_with(|| file.metadata()))
        .take(ATTEMPTS)
    {
        if let Some(hashed) = before
            .and_then(attempt)
            .map_err(|error| unreadable(&error))?
        {
            return Ok(hashed);
        }
    }
    Err(Problem::ChangedWhileReading)
}

pub(super) fn unreadable(error: &io::Error) -> Problem {
    Problem::Unreadable(format!("it could not be read: {error}"))
}
