//! Finding the bundles in a folder of them.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use crate::encoding::compression::Compression;
use crate::messages::error::{During, Result};
use crate::verify::bundle::{Bundle, MANIFEST, OBSERVATION, VERDICT};

/// What was found below the paths that the user named.
#[derive(Default)]
pub(crate) struct Batch {
    /// Whole or not, in the order of their names.
    pub(crate) bundles: Vec<PathBuf>,
    /// Files that look like no bundle.
    pub(crate) others: Vec<PathBuf>,
    /// Whether a named path was a folder of bundles.
    pub(crate) from_folder: bool,
    /// Links can lead to one place by many ways.
    seen: HashSet<PathBuf>,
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
                batch.seen.extend(path.canonicalize());
                batch.search(path)?;
            } else {
                batch.bundles.push(path.clone());
            }
        }
        Ok(batch)
    }

    /// The names of all the packages that the bundles mention.
    pub(crate) fn package_names(&self) -> BTreeSet<String> {
        let names = |path: &PathBuf| {
            Vec::from_iter(
                Bundle::open(path)
                    .iter()
                    .flat_map(Bundle::package_names)
                    .map(str::to_owned),
            )
        };
        // A few at a time, so that no more than their names are in memory at once.
        self.bundles
            .chunks(256)
            .flat_map(|some| some.par_iter().flat_map_iter(names).collect::<Vec<_>>())
            .collect()
    }

    fn search(&mut self, folder: &Path) -> Result<()> {
        let entries = fs::read_dir(folder)
            .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut paths: Vec<PathBuf> = entries.during("list", folder)?;
        paths.sort();
        for path in paths {
            let name = path
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .to_lowercase();
            let is_one = Bundle::is_at(&path)
                || [MANIFEST, OBSERVATION]
                    .iter()
                    .any(|name| path.join(name).exists());
            let is_named_so = [".tar", ".bundle", ".tgz"]
                .iter()
                .any(|end| Compression::split(&name).0.ends_with(end));
            let is_store = path.join("records").is_dir() && path.join("blobs").is_dir();
            if (name.starts_with('.') && !is_one)
                || path
                    .canonicalize()
                    .is_ok_and(|real| !self.seen.insert(real))
            {
                continue;
            } else if !is_one && !is_named_so && (is_store || path.is_file()) {
                self.others.push(path);
            } else if is_one
                || is_named_so
                || !is_folder_of_bundles(&path)
                || self.search(&path).is_err()
            {
                self.bundles.push(path);
            }
        }
        Ok(())
    }
}
