//! What has been worked out from bytes, so that one run does no work twice.
//!
//! Everything here is keyed by content and holds whoever signed it, so no decision of trust is kept.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;
use std::io::{self, Read};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::Checksums;
use crate::encoding::digest::Digest;
use crate::family::deb::prove::{Contents, Picked};

/// A batch can meet any number of archives. Past this many members, all tables are forgotten.
const MOST_MEMBERS: usize = 400_000;
/// The same for the other maps, whose values are small.
const MOST_KEYS: usize = 20_000;

/// Bytes that can be read more than once.
pub(crate) trait Readable {
    fn open(&self) -> io::Result<Box<dyn Read + '_>>;

    /// Set for a blob of a bundle or a store.
    fn stored(&self) -> Option<Stored<'_>> {
        None
    }
}

pub(crate) struct Stored<'a> {
    /// Names the file and its present state, for the length of a run.
    pub(crate) identity: Digest,
    pub(crate) length: u64,
    /// Hashes the bytes as they are stored, which is much faster than decompressing them.
    pub(crate) fingerprint: Box<dyn Fn() -> Option<Digest> + 'a>,
}

/// Keeps derived bytes from one run to the next. `about` is the digest of what they were derived from.
pub(crate) trait Shelf: Sync {
    fn get(&self, about: Digest, variant: &str) -> Option<Vec<u8>>;

    fn put(&self, about: Digest, variant: &str, bytes: &[u8]);
}

#[derive(Default)]
pub(crate) struct Derived<'a> {
    pub(crate) shelf: Option<&'a dyn Shelf>,
    /// Whether copies of one blob are to be expected, so that fingerprints are worth their time.
    pub(crate) copies: bool,
    /// The blobs are the store's and go into no bundle, so one need not be read at all if the shelf has
    /// what the signed digest stands for.
    pub(crate) by_digest: bool,
    /// Packages that later bundles will ask the same indexes for.
    pub(crate) foreseen: BTreeSet<String>,
    fingerprints: Slots<Digest, Option<Digest>>,
    /// By [`witness`], the SHA-256 of bytes that were found to be the signed ones.
    pub(crate) checked: Slots<Digest, Option<Digest>>,
    /// By [`witness`].
    pub(crate) indexes: Slots<Digest, Option<Arc<Picked>>>,
    /// By the archive's digest.
    pub(crate) archives: Slots<Digest, Option<Arc<Contents>>>,
    members: Mutex<usize>,
}

/// A value for each key, which one thread works out while any others wait. That work must not use
/// the thread pool, which could run a task that waits for it.
pub(crate) struct Slots<K, V>(Mutex<HashMap<K, Arc<Mutex<V>>>>);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<K, V> Default for Slots<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq, V: Default> Slots<K, V> {
    pub(crate) fn with<T>(&self, key: K, work: impl FnOnce(&mut V) -> T) -> T {
        let slot = {
            let mut slots = lock(&self.0);
            if slots.len() > MOST_KEYS {
                slots.clear();
            }
            Arc::clone(slots.entry(key).or_default())
        };
        work(&mut lock(&slot))
    }
}

/// Stands for "these stored bytes are the ones that were signed so".
pub(crate) fn witness(stored: Digest, signed: &Checksums) -> Digest {
    Digest::of(format!("{stored} {signed:?}").as_bytes())
}

impl<'a> Derived<'a> {
    pub(crate) fn with(shelf: Option<&'a dyn Shelf>) -> Self {
        Self {
            shelf,
            copies: shelf.is_some(),
            ..Self::default()
        }
    }

    /// A name for stored bytes that equal copies share, if there may be any.
    pub(crate) fn name(&self, bytes: &(impl Readable + ?Sized)) -> Option<Digest> {
        let stored = bytes.stored()?;
        if self.by_digest {
            return Some(Digest::of(b""));
        } else if !self.copies {
            return Some(stored.identity);
        }
        self.fingerprints.with(stored.identity, |known| {
            *known = known.or_else(&stored.fingerprint);
            *known
        })
    }

    pub(crate) fn count_members(&self, count: usize) {
        let mut members = lock(&self.members);
        *members += count;
        if self.copies && *members > MOST_MEMBERS {
            lock(&self.archives.0).clear();
            *members = 0;
        }
    }
}

#[cfg(any(test, fuzzing))]
impl Readable for [u8] {
    fn open(&self) -> io::Result<Box<dyn Read + '_>> {
        Ok(Box::new(self))
    }
}
