//! A `sha256sum` list of a folder, to be used as a lock.

use std::path::{Path, PathBuf};

use rayon::prelude::*;
use walkdir::WalkDir;

use crate::encoding::checksum_line;
use crate::encoding::digest::Digest;
use crate::messages::error::{During, Error, Result};
use crate::messages::progress::Progress;
use crate::resources::limits;
use crate::verify::layout;
use crate::verify::trust::UNDER_COMMENT;

pub(crate) struct FolderList {
    /// The folder's path without links, which is how a process will see it.
    pub(crate) folder: PathBuf,
    pub(crate) files: usize,
    pub(crate) text: Vec<u8>,
}

/// Lists each regular file but `output`. Cached bytecode is left out: it changes with use, and
/// listing it would approve code that nobody has read.
pub(crate) fn list(
    folder: &Path,
    output: Option<&Path>,
    progress: &dyn Progress,
) -> Result<FolderList> {
    let folder = folder.canonicalize().during("read", folder)?;
    let name = folder.as_os_str().as_encoded_bytes();
    if !folder.is_dir() || name.contains(&b'\n') || name != name.trim_ascii() {
        let cause = format!("{} is no folder that a list can name", folder.display());
        return Err(Error::new(
            cause,
            "Give a folder, with no line break in its path and no space at its end.",
        ));
    }
    let output = output.and_then(|output| output.canonicalize().ok());
    let mut paths = Vec::new();
    for entry in WalkDir::new(&folder).sort_by_file_name() {
        let entry = entry
            .map_err(std::io::Error::from)
            .during("read all of", &folder)?;
        let is_cached = layout::is_cached_bytecode(entry.path().as_os_str().as_encoded_bytes());
        if entry.file_type().is_file() && !is_cached && Some(entry.path()) != output.as_deref() {
            paths.push(entry.into_path());
            limits::FILES.check(paths.len())?;
        }
    }
    if paths.is_empty() {
        let cause = format!("{} holds no file", folder.display());
        return Err(Error::new(
            cause,
            "Give the folder in which the toolchain is installed.",
        ));
    }

    progress.stage("Hashing files", paths.len());
    let line = |path: &PathBuf| {
        let digest = Digest::of_file(path).during("read", path)?;
        progress.step();
        let relative = Path::new(".").join(path.strip_prefix(&folder).unwrap_or(path));
        Ok(checksum_line::write(
            digest,
            relative.as_os_str().as_encoded_bytes(),
        ))
    };
    let lines: Vec<Vec<u8>> = paths.par_iter().map(line).collect::<Result<_>>()?;
    let text = [UNDER_COMMENT.as_bytes(), name, b"\n", &lines.concat()].concat();
    limits::LOCK.check(text.len())?;
    Ok(FolderList {
        folder,
        files: lines.len(),
        text,
    })
}
