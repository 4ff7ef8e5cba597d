//! A team's store in a bucket, behind the local one. `docs/fleet.md` has its layout.
//!
//! It is believed no more than a mirror. Nothing is ever deleted from it, and an object is written
//! only after the blobs that it names, so writers need no lock and can be killed at any time.

mod borrowing;
mod bundles;
mod sharing;
mod upkeep;

use std::collections::HashSet;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use rayon::prelude::*;
use tempfile::TempPath;

pub(crate) use self::borrowing::Sought;
pub(crate) use self::bundles::BundleObjects;
pub(crate) use self::sharing::Filing;
use super::slots::Slots;
use super::{Record, Store};
use crate::encoding::digest::Digest;
use crate::messages::progress::Progress;
use crate::verify::observation::PackageId;

/// Below it, each package has small records of its own.
const PACKAGES: &str = "packages";
const REQUESTS_AT_ONCE: usize = 8;

/// Objects by their keys, which are relative to the store's prefix.
pub(crate) trait Bucket: Send + Sync {
    /// For messages.
    fn address(&self) -> &str;

    /// A file with the object's bytes, or with one more than `most` of them.
    fn get(&self, key: &str, most: u64) -> Result<Option<TempPath>, Trouble>;

    /// The object's `ETag`, if it exists. That is often the MD5 of its bytes, and can be anything.
    fn tag(&self, key: &str) -> Result<Option<String>, Trouble>;

    /// The object appears whole, or not at all.
    fn put(&self, key: &str, file: &Path) -> Result<(), Trouble>;

    fn list(&self, prefix: &str) -> Result<Vec<Object>, Trouble>;
}

pub(crate) struct Object {
    pub(crate) key: String,
    pub(crate) size: u64,
}

/// Why a request failed, in words that hold no credential.
#[derive(Debug, Clone)]
pub(crate) struct Trouble(pub(crate) String);

pub(super) struct Shared {
    bucket: Box<dyn Bucket>,
    /// Set by the first read that fails. After that the bucket is asked nothing.
    outage: OnceLock<Trouble>,
    /// Set by the first write that fails.
    unshared: OnceLock<Trouble>,
    /// The blobs that were asked for.
    asked: Slots<Digest, ()>,
    /// The blobs whose local copies were held against their digests.
    checked: Slots<Digest, ()>,
    /// The keys of the objects that were found to be damaged.
    damaged: Mutex<HashSet<String>>,
    borrowed: Mutex<Vec<Record>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Requests mostly wait, so they get more threads than there are cores.
fn for_each_request<T: Sync, R: Send>(items: &[T], request: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let all = || items.par_iter().with_max_len(1).map(&request).collect();
    let threads = REQUESTS_AT_ONCE.min(items.len().max(1));
    match rayon::ThreadPoolBuilder::new().num_threads(threads).build() {
        Ok(pool) => pool.install(all),
        Err(_) => all(),
    }
}

/// Names and versions can hold any character, so keys have digests in their place.
fn short_digest(text: &str) -> String {
    format!("{:.16}", Digest::of(text.as_bytes()).to_string())
}

fn prefix_of_name(package: &PackageId) -> String {
    format!("{PACKAGES}/{}/", short_digest(&package.name))
}

fn prefix_of_version(package: &PackageId) -> String {
    format!(
        "{}{}-",
        prefix_of_name(package),
        short_digest(&package.version)
    )
}

impl Shared {
    /// Makes a request that only reads, unless one has failed.
    fn read<T>(
        &self,
        request: impl FnOnce(&dyn Bucket) -> Result<T, Trouble>,
    ) -> Result<T, Trouble> {
        if let Some(outage) = self.outage.get() {
            return Err(outage.clone());
        }
        request(&*self.bucket).map_err(|trouble| self.outage.get_or_init(|| trouble).clone())
    }

    fn note_damage(&self, key: &str) {
        lock(&self.damaged).insert(key.to_owned());
    }
}

impl Store {
    pub(crate) fn in_front_of(self, bucket: Box<dyn Bucket>) -> Self {
        let shared = Shared {
            bucket,
            outage: OnceLock::new(),
            unshared: OnceLock::new(),
            asked: Slots::default(),
            checked: Slots::default(),
            damaged: Mutex::default(),
            borrowed: Mutex::default(),
        };
        Self {
            shared: Some(shared),
            ..self
        }
    }

    pub(crate) fn bucket_address(&self) -> Option<&str> {
        self.shared.as_ref().map(|shared| shared.bucket.address())
    }

    /// Whether some evidence that should have gone into the bucket is only here.
    pub(crate) fn has_unshared_evidence(&self) -> bool {
        (self.shared.as_ref()).is_some_and(|shared| shared.unshared.get().is_some())
    }

    /// Tells of whatever went wrong with the bucket.
    pub(crate) fn report_on_bucket(&self, progress: &dyn Progress) {
        let Some(shared) = &self.shared else { return };
        let address = shared.bucket.address();
        for key in lock(&shared.damaged).iter().take(10) {
            progress.notice(&format!(
                "{address}/{key} is damaged, and was not used; `distproof store verify --store {address}` checks the rest"
            ));
        }
        match (shared.outage.get(), shared.unshared.get()) {
            (Some(Trouble(why)), _) => progress.notice(&format!(
                "the shared store {address} could not be read, so only the local one was used: {why}"
            )),
            (None, Some(Trouble(why))) => progress.notice(&format!(
                "the shared store {address} could not be written, so new evidence is only in the local one: {why}"
            )),
            (None, None) => {}
        }
    }
}
