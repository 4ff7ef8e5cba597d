//! What lay at a path when a job used it, in a form that can be compared with what lies there later.

use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Listing;
use crate::encoding::digest::Digest;
use crate::messages::text;
use crate::verify::observation::SubjectPath;

/// A larger file that was never read is known by its size and time.
const LARGEST_HASHED_UNREAD: u64 = 1 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Dependency {
    pub(crate) path: SubjectPath,
    pub(crate) state: State,
    pub(crate) need: Need,
}

/// What a job wants of a path. The greater includes the lesser.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Need {
    /// It only adds to what is there, which matters if that is an output.
    Nothing,
    Kind,
    Bytes,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum State {
    /// Nothing can be found there, even with links followed.
    Unreachable,
    /// Nothing lies there, not even a link.
    Absent,
    File {
        mode: u32,
        sha256: Digest,
    },
    /// `make` decides by the times of files that it never opens, so such a file counts too.
    LargeFile {
        mode: u32,
        size: u64,
        modified: (i64, i64),
    },
    Link(SubjectPath),
    Folder {
        mode: u32,
    },
    /// A folder with these names, and with any that are ignored.
    Listed {
        names: Listing,
        ignored: Vec<String>,
    },
    Special,
}

pub(crate) fn as_path(path: &SubjectPath) -> &Path {
    Path::new(OsStr::from_bytes(&path.0))
}

pub(super) fn listing(folder: &Path) -> io::Result<Listing> {
    let entry = |entry: io::Result<fs::DirEntry>| {
        let (name, kind) = entry.and_then(|entry| Ok((entry.file_name(), entry.file_type()?)))?;
        let letter = [
            (kind.is_file(), 'f'),
            (kind.is_dir(), 'd'),
            (kind.is_symlink(), 'l'),
        ];
        let letter = letter
            .into_iter()
            .find(|(is_it, _)| *is_it)
            .map_or('s', |(_, letter)| letter);
        Ok((text::lossless(name.as_bytes()), letter))
    };
    fs::read_dir(folder)?.map(entry).collect()
}

impl State {
    /// Of the entry at this path, which is not followed if it is a link.
    pub(crate) fn of(path: &Path, entry: &Metadata, is_read: bool) -> io::Result<Self> {
        let (mode, size) = (entry.mode() & 0o7777, entry.size());
        let by_time = Self::LargeFile {
            mode,
            size,
            modified: (entry.mtime(), entry.mtime_nsec()),
        };
        if entry.is_symlink() {
            return Ok(Self::Link(path.read_link()?.as_os_str().as_bytes().into()));
        } else if !entry.is_file() {
            return Ok(if entry.is_dir() {
                Self::Folder { mode }
            } else {
                Self::Special
            });
        } else if !is_read && size > LARGEST_HASHED_UNREAD {
            return Ok(by_time);
        }
        match Digest::of_file(path) {
            Ok(sha256) => Ok(Self::File { mode, sha256 }),
            // The job runs as the same user, so it cannot read the file either.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(by_time),
            Err(error) => Err(error),
        }
    }
}

impl Dependency {
    /// Which path differs now, and how, as the end of a sentence that begins with it.
    pub(crate) fn difference(&self) -> Option<(PathBuf, &'static str)> {
        let path = as_path(&self.path);
        let entry = match self.state {
            State::Unreachable => path.metadata(),
            _ => path.symlink_metadata(),
        };
        let how = match (entry, &self.state) {
            (Err(_), State::Unreachable | State::Absent) => return None,
            (Ok(_), State::Unreachable | State::Absent) => "exists now",
            (Err(_), _) => "is gone",
            (Ok(_), State::Listed { names, ignored }) => {
                return difference_in(path, names, ignored);
            }
            (Ok(entry), then) => match (
                State::of(path, &entry, matches!(then, State::File { .. })),
                then,
            ) {
                (Ok(now), _) if now == *then => return None,
                (Ok(State::File { sha256: now, .. }), State::File { sha256, .. })
                    if now == *sha256 =>
                {
                    "has another mode"
                }
                (Ok(State::Folder { .. }), State::Folder { .. }) => "has another mode",
                _ => "has changed",
            },
        };
        Some((path.to_owned(), how))
    }
}

fn difference_in(
    folder: &Path,
    names: &Listing,
    ignored: &[String],
) -> Option<(PathBuf, &'static str)> {
    let Ok(mut now) = listing(folder) else {
        return Some((folder.to_owned(), "cannot be listed"));
    };
    ignored.iter().for_each(|name| _ = now.remove(name));
    let new = now
        .iter()
        .find(|(name, kind)| names.get(*name) != Some(kind));
    let gone = names.keys().find(|name| !now.contains_key(*name));
    let new = new.map(|(name, _)| (folder.join(name), "is new in a folder that the run listed"));
    new.or(gone.map(|name| {
        (
            folder.join(name),
            "is gone from a folder that the run listed",
        )
    }))
}
