//! Hashing a file that somebody may be writing.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek};
use std::os::unix::fs::MetadataExt;

use crate::digest::Digest;
use crate::limits;
use crate::observation::Problem;

const ATTEMPTS: usize = 3;

/// Changes whenever a write through the file system changes the bytes.
pub(super) type Stamp = (u64, u64, u64, [i64; 4]);

pub(super) fn stamp(metadata: &Metadata) -> Stamp {
    let times = [metadata.mtime(), metadata.mtime_nsec(), metadata.ctime(), metadata.ctime_nsec()];
    (metadata.dev(), metadata.ino(), metadata.len(), times)
}

/// When the inode last changed, which no user can set.
pub(super) fn changed_at(metadata: &Metadata) -> jiff::Timestamp {
    jiff::Timestamp::new(metadata.ctime(), metadata.ctime_nsec() as i32).unwrap_or(jiff::Timestamp::MAX)
}

/// How sure to be that the bytes stood still.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Care {
    /// The metadata is the same after reading.
    Metadata,
    /// A second reading agrees too: a write through a shared mapping can leave the metadata alone.
    ReadAgain,
}

/// The digest, and the metadata that held while it was taken.
pub(super) fn hash(file: &File, care: Care) -> Result<(Digest, Metadata), Problem> {
    let attempt = || {
        let before = file.metadata()?;
        limits::OBSERVED_FILE.check(before.len()).map_err(|_| io::Error::other(limits::OBSERVED_FILE))?;
        let read = || {
            let mut file = file;
            file.rewind()?;
            Digest::of_reader(file.take(before.len() + 1))
        };
        let first = read()?;
        let steady = first.1 == before.len()
            && (care == Care::Metadata || read()? == first)
            && stamp(&file.metadata()?) == stamp(&before);
        Ok(steady.then_some((first.0, before)))
    };
    for _ in 0..ATTEMPTS {
        if let Some(hashed) = attempt().map_err(|error: io::Error| unreadable(&error))? {
            return Ok(hashed);
        }
    }
    Err(Problem::ChangedWhileReading)
}

pub(super) fn unreadable(error: &io::Error) -> Problem {
    Problem::Unreadable(format!("it could not be read: {error}"))
}
