//! Bundles that lie in a bucket, as tar files or as folders.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use tempfile::TempDir;

use super::{Bucket, Object, Trouble};
use crate::messages::error::{During, Error, Result};
use crate::resources::limits;
use crate::store::batch::is_named_as_a_bundle;
use crate::verify::bundle::{BLOBS, Bundle, MANIFEST, OBSERVATION, parse_blob_name};

/// The name that a tar file gets on disk.
const TAR_FILE: &str = "bundle.tar";
const TAR_BLOCK: u64 = 512;

/// The objects of one bundle.
pub(crate) struct BundleObjects {
    bucket: Arc<dyn Bucket>,
    /// Each key, by the path that its object gets on disk. No such path is of the bucket's choice.
    keys: BTreeMap<String, String>,
}

/// The folder of the bundle that a key would be part of, and its path in there.
fn split(key: &str) -> Option<(&str, &str)> {
    let name = key.rsplit('/').next()?;
    let length = match name {
        MANIFEST | OBSERVATION => name.len(),
        _ => parse_blob_name(name).map(|_| BLOBS.len() + 1 + name.len())?,
    };
    let (folder, path) = key.split_at_checked(key.len().checked_sub(length)?)?;
    let is_in_place = (path == name || path == format!("{BLOBS}/{name}"))
        && (folder.is_empty() || folder.ends_with('/'));
    is_in_place.then(|| (folder.trim_end_matches('/'), path))
}

fn unreadable(bucket: &dyn Bucket, Trouble(why): Trouble) -> Error {
    Error::new(
        format!("cannot read {}: {why}", bucket.address()),
        "Check the address and the AWS variables, and try again.",
    )
}

impl BundleObjects {
    /// The bundles at or below the bucket's prefix, by their keys, and then the other objects' keys.
    pub(crate) fn find(bucket: &Arc<dyn Bucket>) -> Result<(BTreeMap<String, Self>, Vec<String>)> {
        let fail = |trouble| unreadable(&**bucket, trouble);
        let objects = bucket.list("").map_err(fail)?;
        // As in a folder, a tar file counts under any name. Few other objects have a size that fits one.
        let mut tar_files = BTreeSet::new();
        for Object { key, size } in &objects {
            let could_be_one = *size > 0 && size % TAR_BLOCK == 0 && split(key).is_none();
            let begins_as_one = || {
                Ok(bucket
                    .get(key, TAR_BLOCK)?
                    .is_some_and(|head| Bundle::is_at(&head)))
            };
            if is_named_as_a_bundle(key) || (could_be_one && begins_as_one().map_err(fail)?) {
                tar_files.insert(key.clone());
            }
        }
        let mut keys = Vec::from_iter(objects.into_iter().map(|object| object.key));
        // The prefix may be the whole key of a tar file.
        let is_one_object = keys.is_empty()
            && is_named_as_a_bundle(bucket.address())
            && bucket.tag("").map_err(fail)?.is_some();
        keys.retain(|key| !key.is_empty() && !key.ends_with('/'));

        // A store's folder has blobs too, and neither of the two documents.
        let documents = keys
            .iter()
            .filter_map(|key| split(key))
            .filter(|(_, path)| !path.starts_with(BLOBS));
        let folders: BTreeSet<&str> = documents.map(|(folder, _)| folder).collect();
        let (mut bundles, mut others) = (BTreeMap::new(), Vec::new());
        let mut add = |name: &str, path: &str, key: &str| {
            let bundle = bundles.entry(name.to_owned()).or_insert_with(|| Self {
                bucket: Arc::clone(bucket),
                keys: BTreeMap::new(),
            });
            bundle.keys.insert(path.to_owned(), key.to_owned());
        };
        if is_one_object {
            add("", TAR_FILE, "");
        }
        for key in &keys {
            let parent = key.rsplit_once('/').map_or("", |(parent, _)| parent);
            match split(key) {
                Some((folder, path)) if folders.contains(folder) => add(folder, path, key),
                None if tar_files.contains(key) => add(key, TAR_FILE, key),
                _ if folders.contains(parent) => {}
                _ => others.push(key.clone()),
            }
        }
        Ok((bundles, others))
    }

    /// Gives the bundle's path, which is good for as long as the folder is kept.
    pub(crate) fn download(&self) -> Result<(PathBuf, TempDir)> {
        let folder = tempfile::tempdir().during("write in", &std::env::temp_dir())?;
        fs::create_dir_all(folder.path().join(BLOBS)).during("write in", folder.path())?;
        for (path, key) in &self.keys {
            let download = self.bucket.get(key, limits::SHARED_BLOB.most);
            if let Some(download) =
                download.map_err(|trouble| unreadable(&*self.bucket, trouble))?
            {
                limits::SHARED_BLOB.check(download.metadata().during("read", &download)?.len())?;
                download
                    .persist(folder.path().join(path))
                    .during("write in", folder.path())?;
            }
        }
        let path = if self.keys.contains_key(TAR_FILE) {
            folder.path().join(TAR_FILE)
        } else {
            folder.path().to_owned()
        };
        Ok((path, folder))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_bundles_own_names_become_paths() {
        let blob = format!("blobs/sha256/{}", "a".repeat(64));
        assert_eq!(split("manifest.json"), Some(("", "manifest.json")));
        assert_eq!(split("../b/manifest.json"), Some(("../b", "manifest.json")));
        assert_eq!(split(&format!("é/{blob}")), Some(("é", &*blob)));
        for key in [
            "a/other.json",
            &blob[1..],
            &format!("x{blob}"),
            &format!("a/../../../../{}", "a".repeat(64)),
        ] {
            assert_eq!(split(key), None, "{key}");
        }
    }
}
