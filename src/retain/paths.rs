//! The files and folders of evidence that the user names.

use std::fs;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::messages::error::{During, Error, Result};

/// Whether a path can be walked.
pub(super) fn check(path: &Path) -> Result<()> {
    if path.to_string_lossy().contains("://") {
        return Err(Error::new(
            "evidence is read from a path here, not from an address",
            "Fetch from a repository with --mirror.",
        ));
    }
    if fs::metadata(path)
        .during("read evidence from", path)?
        .is_dir()
    {
        fs::read_dir(path).during("read evidence from", path)?;
    }
    Ok(())
}

/// Every regular file, in the order of their names. A path that cannot be opened is an error.
pub(crate) fn files_below(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        check(path)?;
        let entries = WalkDir::new(path)
            .follow_links(true)
            .sort_by_file_name()
            .into_iter()
            .flatten();
        files.extend(
            entries
                .filter(|entry| entry.file_type().is_file())
                .map(DirEntry::into_path),
        );
    }
    Ok(files)
}
