//! Reading files within a limit, and writing them whole or not at all.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::path::Path;

use tempfile::{Builder, NamedTempFile};

use crate::error::{During, Error, Result};
use crate::limits::Limit;

/// Opens a regular file. A FIFO or device is refused without waiting on it.
pub(crate) fn open_regular(path: &Path) -> io::Result<File> {
    open(path, true)
}

/// As [`open_regular`], and refuses a symbolic link too.
pub(crate) fn open_unlinked(path: &Path) -> io::Result<File> {
    open(path, false)
}

fn open(path: &Path, follow: bool) -> io::Result<File> {
    let irregular = || io::Error::other("it is not a regular file");
    if !(if follow { fs::metadata(path) } else { fs::symlink_metadata(path) })?.is_file() {
        return Err(irregular());
    }
    let mut options = OpenOptions::new();
    // The flags and the second look hold if the name is swapped after the first.
    #[cfg(unix)]
    {
        use rustix::fs::OFlags;
        let flags = OFlags::NONBLOCK | if follow { OFlags::empty() } else { OFlags::NOFOLLOW };
        std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, flags.bits().cast_signed());
    }
    let file = options.read(true).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(irregular()) }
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
pub(crate) fn read_sized(reader: impl Read, size: u64, path: &Path, limit: Limit) -> Result<Vec<u8>> {
    let check = |size: u64| limit.check(size).map_err(|error| error.about(path.display()));
    check(size)?;
    let mut bytes = Vec::with_capacity(usize::try_from(size).unwrap_or(0));
    reader.take(limit.most + 1).read_to_end(&mut bytes).during("read", path)?;
    check(bytes.len() as u64)?;
    Ok(bytes)
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Names temporary files and folders, and gives them the permissions of ordinary new ones.
pub(crate) fn temporary(mode: u32) -> Builder<'static, 'static> {
    let mut builder = Builder::new();
    builder.prefix(".distproof-");
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(mode));
    #[cfg(not(unix))]
    let _ = mode;
    builder
}

pub(crate) fn temporary_file(folder: &Path) -> Result<NamedTempFile> {
    temporary(0o666).tempfile_in(folder).during("write in", folder)
}

/// Whether a write may take the place of an existing file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Existing {
    Keep,
    Replace,
}

impl Existing {
    /// Fails early, before any work that the refusal would waste.
    pub(crate) fn check(self, path: &Path) -> Result<()> {
        if self == Self::Keep && fs::symlink_metadata(path).is_ok() {
            return Err(Error::new(
                format!("{} already exists", path.display()),
                "Choose another name, or pass --force to replace it.",
            ));
        }
        fs::read_dir(folder_of(path)).map(drop).during("write in", folder_of(path))
    }
}

/// Makes a finished temporary file durable and gives it its name.
pub(crate) fn publish(file: NamedTempFile, path: &Path, existing: Existing) -> Result<()> {
    file.as_file().sync_all().during("write", path)?;
    match existing {
        Existing::Keep => file.persist_noclobber(path),
        Existing::Replace => file.persist(path),
    }
    .map(drop)
    .during("write", path)
}

pub(crate) fn write(path: &Path, bytes: &[u8], existing: Existing) -> Result<()> {
    existing.check(path)?;
    // Renaming over /dev/stdout or a FIFO would replace the name instead of writing to it.
    if fs::symlink_metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
        return fs::write(path, bytes).during("write", path);
    }
    let mut file = temporary_file(folder_of(path))?;
    file.as_file_mut().write_all(bytes).during("write", path)?;
    publish(file, path, existing)
}
