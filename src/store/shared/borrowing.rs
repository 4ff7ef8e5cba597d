//! Taking records and blobs from the bucket.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use super::{Object, PACKAGES, Shared, for_each_request, lock, prefix_of_name, prefix_of_version};
use crate::encoding::compression::Compression;
use crate::encoding::digest::Digest;
use crate::messages::error::Result;
use crate::resources::disk::{self, Existing};
use crate::resources::limits::{self, Capped};
use crate::store::{RECORDS, Record, Store, TEMPORARY};
use crate::verify::bundle::{BLOBS, BlobKind, Bundle, COMPRESSED, Chain};
use crate::verify::observation::PackageId;

/// The local folder with copies of the records that were added to a bucket.
const BORROWED: &str = "borrowed";
/// More records of one package would only repeat each other.
const MOST_RECORDS: usize = 4096;

/// A package whose evidence is looked for.
pub(crate) enum Sought<'a> {
    Exactly(&'a PackageId),
    /// Its files may be those of another version.
    InAnyVersion(&'a PackageId),
}

/// Whether a downloaded object holds the blob that its key names.
pub(super) fn holds(download: &Path, key: &str, digest: Digest) -> bool {
    let hash = || {
        let file = File::open(download)?;
        if key.ends_with(COMPRESSED) {
            Digest::of_reader(Capped::new(Compression::Zstd.decoder(file)?, limits::INDEX))
        } else {
            Digest::of_reader(file)
        }
    };
    hash().is_ok_and(|(found, _)| found == digest)
}

impl Shared {
    pub(in crate::store) fn borrowed(&self) -> Vec<Record> {
        lock(&self.borrowed).clone()
    }

    /// Puts the blob into the store in this folder, if the bucket has it intact.
    pub(in crate::store) fn download_blob(&self, digest: Digest, store: &Path) {
        let download = |suffix: &str| {
            let key = format!("{BLOBS}/{digest}{suffix}");
            let download = self
                .read(|bucket| bucket.get(&key, limits::SHARED_BLOB.most))
                .ok()??;
            if !holds(&download, &key, digest) {
                self.note_damage(&key);
                return None;
            }
            let mut copy = disk::temporary_file(&store.join(TEMPORARY)).ok()?;
            io::copy(&mut File::open(&download).ok()?, copy.as_file_mut()).ok()?;
            disk::publish(copy, &store.join(&key), Existing::Replace).ok()
        };
        self.asked.with(digest, |asked| {
            asked.get_or_insert_with(|| _ = ["", COMPRESSED].into_iter().find_map(download));
        });
    }

    fn download_bytes(&self, key: &str) -> Option<Vec<u8>> {
        let download = self
            .read(|bucket| bucket.get(key, limits::MANIFEST.most))
            .ok()??;
        fs::read(download).ok()
    }

    pub(super) fn download_record(&self, key: &str) -> Option<Record> {
        let has_a_package = |record: &Record| {
            record
                .chains
                .iter()
                .flat_map(Chain::archives)
                .next()
                .is_some()
        };
        let record = Record::parse(&self.download_bytes(key)?)
            .filter(|record| !key.starts_with(PACKAGES) || has_a_package(record));
        if record.is_none() {
            self.note_damage(key);
        }
        record
    }

    fn records_of(&self, sought: &Sought<'_>) -> Vec<Record> {
        let prefix = match sought {
            Sought::Exactly(package) => prefix_of_version(package),
            Sought::InAnyVersion(package) => prefix_of_name(package),
        };
        let objects = self.read(|bucket| bucket.list(&prefix)).unwrap_or_default();
        let objects = objects.iter().take(MOST_RECORDS);
        objects
            .filter_map(|object| self.download_record(&object.key))
            .collect()
    }

    /// What `store add` put there. Each is named by its digest, so it is downloaded only once.
    fn added_records(&self, store: &Path) -> Vec<Record> {
        let prefix = format!("{RECORDS}/");
        let read = |Object { key, .. }: &Object| {
            let digest = Digest::from_name(key.strip_prefix(&prefix)?.strip_suffix(".json")?)?;
            let is_whole = |bytes: &Vec<u8>| Digest::of(bytes) == digest;
            let copy = store.join(BORROWED).join(digest.to_string());
            if let Some(bytes) = fs::read(&copy).ok().filter(is_whole) {
                return Record::parse(&bytes);
            }
            let bytes = self.download_bytes(key)?;
            if !is_whole(&bytes) {
                self.note_damage(key);
                return None;
            }
            // A failure costs the next run a download.
            let _ = fs::create_dir_all(store.join(BORROWED)).and_then(|()| fs::write(copy, &bytes));
            Record::parse(&bytes)
        };
        let objects = self.read(|bucket| bucket.list(&prefix)).unwrap_or_default();
        for_each_request(&objects, read)
            .into_iter()
            .flatten()
            .collect()
    }
}

impl Store {
    /// Lets [`Self::records`] also give what the bucket knows of these packages. Even if one has
    /// evidence here, the bucket may have another build of it, or fresher metadata.
    pub(crate) fn borrow_records(&self, sought: Vec<Sought<'_>>) {
        let Some(shared) = &self.shared else { return };
        // This comes first and alone, so that an outage costs one request.
        let mut borrowed = shared.added_records(&self.folder);
        let found = for_each_request(&sought, |sought| {
            let records = shared.records_of(sought);
            // These will be needed, and the search would download fewer at a time.
            if let Sought::Exactly(_) = sought {
                let blobs = records.iter().flat_map(|record| &record.blobs);
                let archives = blobs.filter(|blob| blob.kind == BlobKind::Archive);
                archives.for_each(|blob| drop(self.locate(blob.sha256)));
            }
            records
        });
        borrowed.extend(found.into_iter().flatten());
        *lock(&shared.borrowed) = borrowed;
    }

    /// Gives a thin bundle the blobs that it lacks, from here or from the bucket.
    pub(crate) fn complete(&self, bundle: Bundle) -> Result<Bundle> {
        let Some(shared) = &self.shared else {
            return bundle.with_store(&self.folder);
        };
        let mut lacking = Vec::from_iter(bundle.manifest.named_blobs().into_keys());
        lacking.retain(|digest| !bundle.blobs().contains_key(digest));
        let found = for_each_request(&lacking, |digest| {
            // A damaged copy here would look like an altered bundle.
            shared.checked.with(*digest, |checked| {
                checked.get_or_insert_with(|| _ = self.drop_if_damaged(*digest));
            });
            self.locate(*digest).is_some()
        });
        if found.contains(&false) {
            // Only a listing tells a missing bucket from a missing object.
            let _ = shared.read(|bucket| bucket.list(&format!("{RECORDS}/")));
        }
        bundle.with_store(&self.folder)
    }
}
