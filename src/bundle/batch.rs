//! Finding the bundles in a folder of them.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Bundle, MANIFEST, OBSERVATION, VERDICT};
use crate::compression::Compression;
use crate::error::{During, Result};

/// Deeper than any archive is filed, and the end of a loop of links.
const DEEPEST: usize = 16;

/// What was found below the paths that the user named.
#[derive(Default)]
pub(crate) struct Batch {
    /// Whole or not, in the order of their names.
    pub(crate) bundles: Vec<PathBuf>,
    /// Files that look like no bundle.
    pub(crate) others: Vec<PathBuf>,
    /// Whether a named path was a folder of bundles.
    pub(crate) from_folder: bool,
}

/// A damaged bundle must be reported, not searched for others.
fn is_folder_of_bundles(path: &Path) -> bool {
    path.is_dir()
        && ![MANIFEST, OBSERVATION, VERDICT, "blobs"]
            .iter()
            .any(|name| path.join(name).symlink_metadata().is_ok())
}

impl Batch {
    pub(crate) fn find(paths: &[PathBuf]) -> Result<Self> {
        let mut batch = Self::default();
        for path in paths {
            if is_folder_of_bundles(path) {
                batch.from_folder = true;
                batch.search(path, DEEPEST)?;
            } else {
                batch.bundles.push(path.clone());
            }
        }
        Ok(batch)
    }

    fn search(&mut self, folder: &Path, depth: usize) -> Result<()> {
        let entries =
            fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut paths: Vec<PathBuf> = entries.during("list", folder)?;
        paths.retain(|path| !path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")));
        paths.sort();
        for path in paths {
            let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
            let is_named_so =
                [".tar", ".bundle", ".tgz"].iter().any(|end| Compression::split(&name).0.ends_with(end));
            let is_store = path.join("records").is_dir() && path.join("blobs").is_dir();
            if is_store || (!path.is_dir() && !is_named_so && !Bundle::is_at(&path)) {
                self.others.push(path);
            } else if is_named_so
                || depth == 0
                || !is_folder_of_bundles(&path)
                || self.search(&path, depth - 1).is_err()
            {
                self.bundles.push(path);
            }
        }
        Ok(())
    }
}
