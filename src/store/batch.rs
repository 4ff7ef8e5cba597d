//! Finding the bundles in a folder of them, or in a bucket.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;

use super::{Bucket, BundleObjects, Shard};
use crate::encoding::compression::Compression;
use crate::messages::error::{During, Error, Result};
use crate::messages::progress::Progress;
use crate::messages::text;
use crate::verify::bundle::{Bundle, MANIFEST, OBSERVATION, VERDICT};

/// What was found below the paths that the user named.
#[derive(Default)]
pub(crate) struct Batch {
    /// Whole or not, in the order of their names.
    pub(crate) bundles: Vec<PathBuf>,
    /// Files that look like no bundle.
    others: Vec<PathBuf>,
    /// Whether a named path was a folder of bundles.
    pub(crate) from_folder: bool,
    /// The objects of those bundles that lie in a bucket.
    in_buckets: HashMap<PathBuf, BundleObjects>,
    /// How many bundles were left to other shards.
    pub(crate) left_to_others: usize,
    shard: Option<Shard>,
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

pub(super) fn is_named_as_a_bundle(name: &str) -> bool {
    let name = name.to_lowercase();
    let (name, _) = Compression::split(&name);
    [".tar", ".bundle", ".tgz"]
        .iter()
        .any(|end| name.ends_with(end))
}

impl Batch {
    pub(crate) fn of(shard: Option<Shard>) -> Self {
        Self {
            shard,
            ..Self::default()
        }
    }

    pub(crate) fn add_path(&mut self, path: &Path) -> Result<()> {
        let before = self.bundles.len();
        let top = if is_folder_of_bundles(path) {
            self.from_folder = true;
            self.seen.extend(path.canonicalize());
            self.search(path)?;
            path
        } else {
            self.bundles.push(path.to_owned());
            Path::new("")
        };
        // Machines may mount an archive at different places, so a name begins below it.
        for bundle in self.bundles.split_off(before) {
            let name = bundle.strip_prefix(top).unwrap_or(&bundle);
            if self.takes(name.as_os_str().as_encoded_bytes()) {
                self.bundles.push(bundle);
            }
        }
        Ok(())
    }

    pub(crate) fn add_bucket(&mut self, bucket: &Arc<dyn Bucket>) -> Result<()> {
        let (bundles, others) = BundleObjects::find(bucket)?;
        let address =
            |key: &str| PathBuf::from(format!("{}/{key}", bucket.address()).trim_end_matches('/'));
        self.from_folder = true;
        self.others.extend(others.iter().map(|key| address(key)));
        for (key, objects) in bundles {
            if self.takes(key.as_bytes()) {
                self.bundles.push(address(&key));
                self.in_buckets.insert(address(&key), objects);
            }
        }
        Ok(())
    }

    pub(crate) fn check_has_bundles(&self) -> Result<()> {
        if self.bundles.is_empty() && self.left_to_others == 0 {
            return Err(Error::new(
                "the folder is not a bundle, and holds none",
                "Name a bundle, or a folder of bundle folders or .tar files.",
            ));
        }
        Ok(())
    }

    pub(crate) fn report_others(&self, progress: &dyn Progress) {
        if !self.others.is_empty() {
            let names = text::some_of(self.others.iter().map(|path| path.to_string_lossy()), 3);
            progress.notice(&format!("passed over what is no bundle: {names}"));
        }
    }

    fn takes(&mut self, name: &[u8]) -> bool {
        let is_ours = self.shard.is_none_or(|shard| shard.has(name));
        self.left_to_others += usize::from(!is_ours);
        is_ours
    }

    /// Gives `read` a path on disk for one of the bundles.
    pub(crate) fn on_disk<T>(
        &self,
        bundle: &Path,
        read: impl FnOnce(&Path) -> Result<T>,
    ) -> Result<T> {
        let Some(objects) = self.in_buckets.get(bundle) else {
            return read(bundle);
        };
        let (copy, _folder) = objects.download()?;
        read(&copy).map_err(|error| {
            let cause = error
                .cause()
                .replace(&*copy.to_string_lossy(), &bundle.to_string_lossy());
            Error::new(cause, error.next_step())
        })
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
            let is_named_so = is_named_as_a_bundle(&name);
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
