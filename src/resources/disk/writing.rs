//! Writing a file whole or not at all.

use std::fs;
use std::io::Write;
use std::path::Path;

use tempfile::{Builder, NamedTempFile};

use super::folder_of;
use crate::messages::error::{During, Error, Result};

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
    temporary(0o666)
        .tempfile_in(folder)
        .during("write in", folder)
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
        fs::read_dir(folder_of(path))
            .map(drop)
            .during("write in", folder_of(path))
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
