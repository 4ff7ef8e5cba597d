//! Reading files within a limit, and writing them whole or not at all.

#[cfg(feature = "cli")]
mod writing;

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read};
use std::path::Path;

#[cfg(feature = "cli")]
pub(crate) use self::writing::{Existing, publish, temporary, temporary_file, write};
use crate::messages::error::{During, Result};
use crate::resources::limits::Limit;

/// Opens a regular file. A FIFO or device is refused without waiting on it.
pub(crate) fn open_regular(path: &Path) -> io::Result<File> {
    open(path, Links::Follow)
}

/// As [`open_regular`], and refuses a symbolic link too.
pub(crate) fn open_unlinked(path: &Path) -> io::Result<File> {
    open(path, Links::Refuse)
}

#[derive(PartialEq, Eq)]
enum Links {
    Follow,
    Refuse,
}

fn open(path: &Path, links: Links) -> io::Result<File> {
    let follow = links == Links::Follow;
    let irregular = || io::Error::other("it is not a regular file");
    if !(if follow {
        fs::metadata(path)
    } else {
        fs::symlink_metadata(path)
    })?
    .is_file()
    {
        return Err(irregular());
    }
    let mut options = OpenOptions::new();
    // The flags and the second look hold if the name is swapped after the first.
    #[cfg(unix)]
    {
        use rustix::fs::OFlags;
        let flags = OFlags::NONBLOCK
            | if follow {
                OFlags::empty()
            } else {
                OFlags::NOFOLLOW
            };
        std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, flags.bits().cast_signed());
    }
    let file = options.read(true).open(path)?;
    if file.metadata()?.is_file() {
        Ok(file)
    } else {
        Err(irregular())
    }
}

/// Reads a file that the user named; it may be a pipe.
pub(crate) fn read(path: &Path, limit: Limit) -> Result<Vec<u8>> {
    read_open(File::open(path).during("read", path)?, path, limit)
}

/// Reads an open file; `path` names it in errors.
pub(crate) fn read_open(file: File, path: &Path, limit: Limit) -> Result<Vec<u8>> {
    let size = file.metadata().during("read", path)?.len();
    read_sized(file, size, path, limit)
}

/// Reads a stream that is expected to have `size` bytes; `path` names it in errors.
pub(crate) fn read_sized(
    reader: impl Read,
    size: u64,
    path: &Path,
    limit: Limit,
) -> Result<Vec<u8>> {
    let check = |size: u64| {
        limit
            .check(size)
            .map_err(|error| error.about(path.display()))
    };
    check(size)?;
    let mut bytes = Vec::with_capacity(usize::try_from(size).unwrap_or(0));
    reader
        .take(limit.most + 1)
        .read_to_end(&mut bytes)
        .during("read", path)?;
    check(bytes.len() as u64)?;
    Ok(bytes)
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent()
        .filter(|parent| !parent.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}
