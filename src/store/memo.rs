//! A [`Reader`] that does no work twice: within one run, and with a [`Cache`] from one run to the
//! next.
//!
//! It wraps the verifier's plain functions from outside. All that it keeps is keyed by content and
//! holds whoever signed it, so no decision of trust is ever remembered.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use super::slots::Slots;
use super::{Cache, tables};
use crate::encoding::digest::Digest;
use crate::messages::error::Result;
use crate::resources::parallel;
use crate::verify::bundle::{Bundle, FileIdentity, Location};
use crate::verify::family::Families;
use crate::verify::proof::reading::{self, Expected, IsCancelled, ReadIndex};
use crate::verify::proof::{
    Archive, ArchiveFormat, Checksums, Contents, Extent, Fault, IndexFormat, Readable, Reader,
    Selection, Wanted,
};
use crate::verify::replay::{Options, Replay};
use crate::verify::trust::Policy;
use crate::verify::verdict::Verdict;

/// A batch can meet any number of archives. Past this many members, all tables are forgotten.
const MOST_MEMBERS: usize = 400_000;

/// What a run is going to read, which decides how it recognises bytes that it has met before.
pub(crate) enum Workload {
    OneBundle,
    /// Many bundles, with copies of the same blobs. The names are those of all their packages, so
    /// that each index is read once for them all.
    Batch(BTreeSet<String>),
    /// The store's own blobs, which go into no bundle. With a cache, what it has for a signed
    /// digest is then used without reading the blob.
    StoreOnly,
}

pub(crate) struct Memo<'a> {
    cache: Option<&'a Cache>,
    workload: Workload,
    /// The digest of each file's bytes as they are stored, which is much faster than decompressing
    /// them.
    stored_digests: Slots<FileIdentity, Digest>,
    /// The SHA-256 of each file that was found to have these checksums.
    checked: Slots<(FileIdentity, Checksums), Digest>,
    indexes: Slots<IndexKey, Arc<Selection>>,
    /// By the name of the format and the archive's digest.
    archives: Slots<(&'static str, Digest), Arc<Contents>>,
    members: AtomicUsize,
}

/// All that decides which entries an index gives.
#[derive(Clone, PartialEq, Eq, Hash)]
struct IndexKey {
    bytes: StoredBytes,
    signed: Checksums,
    format: &'static str,
    /// The same bytes can be listed under names that decode them differently.
    compression: &'static str,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum StoredBytes {
    /// Whatever this file holds now.
    File(FileIdentity),
    /// Those with this digest, as they are stored.
    Content { digest: Digest, compressed: bool },
    /// Taken to be the signed ones, under [`Workload::StoreOnly`].
    Signed,
}

impl<'a> Memo<'a> {
    pub(crate) fn new(cache: Option<&'a Cache>, workload: Workload) -> Self {
        Self {
            cache,
            workload,
            stored_digests: Slots::default(),
            checked: Slots::default(),
            indexes: Slots::default(),
            archives: Slots::default(),
            members: AtomicUsize::new(0),
        }
    }

    /// As the library's `replay`, with what is remembered.
    pub(crate) fn replay(
        &self,
        bundle: &Bundle,
        policy: &Policy,
        options: &Options,
        families: &Families,
    ) -> Result<Verdict> {
        let replay = Replay {
            bundle,
            policy,
            options,
            families,
            reader: self,
        };
        let (observation, digest) = replay.observation()?;
        replay.judge(&observation, digest)
    }

    fn believes_signed_digests(&self) -> bool {
        self.cache.is_some() && matches!(self.workload, Workload::StoreOnly)
    }

    fn expects_copies(&self) -> bool {
        self.cache.is_some() || matches!(self.workload, Workload::Batch(_))
    }

    fn recognise(&self, location: &Location) -> Option<StoredBytes> {
        let identity = location.identity()?;
        if self.believes_signed_digests() {
            return Some(StoredBytes::Signed);
        } else if !self.expects_copies() {
            return Some(StoredBytes::File(identity));
        }
        let hash = || Some(location.open_stored().and_then(Digest::of_reader).ok()?.0);
        let digest = self.stored_digests.with(identity, |known| {
            *known = known.or_else(hash);
            *known
        })?;
        Some(StoredBytes::Content {
            digest,
            compressed: location.is_compressed(),
        })
    }

    fn check(&self, bytes: &dyn Readable, signed: &Checksums) -> Result<Digest, Fault> {
        let check = || signed.check(bytes.open()?);
        let Some(identity) = bytes.location().and_then(Location::identity) else {
            return check();
        };
        self.checked
            .with((identity, signed.clone()), |known| match known {
                Some(digest) => Ok(*digest),
                None => Ok(*known.insert(check()?)),
            })
    }

    /// The table of the archive with this digest, which `bytes` should be.
    fn contents(
        &self,
        bytes: &dyn Readable,
        digest: Digest,
        size: u64,
        format: &ArchiveFormat,
        wanted: &Wanted,
        is_cancelled: IsCancelled<'_>,
    ) -> Result<Arc<Contents>, Fault> {
        let unpack = |wanted: &Wanted| {
            let expected = Checksums::exactly(digest, size);
            // Any other file has just been checked, and a blob may not have been.
            if bytes.location().is_some() {
                self.check(bytes, &expected)?;
            }
            reading::unpack(bytes, &expected, format, wanted, is_cancelled)
        };
        let name = format!("members-4-{}", format.name);
        self.archives.with((format.name, digest), |known| {
            if let Some(contents) = known.as_ref().filter(|contents| contents.serves(wanted)) {
                return Ok(Arc::clone(contents));
            }
            if let Some(cached) = self
                .cache
                .and_then(|cache| tables::decode_contents(&cache.get(digest, &name)?))
            {
                return Ok(self.remember(known, cached));
            }
            // What is asked for twice, or is to be kept, is worth reading whole. A fault past the
            // wanted members must not count then, as it would not have otherwise.
            let contents = match wanted {
                Wanted::Only(_) if known.is_some() || self.cache.is_some() => {
                    unpack(&Wanted::Everything).or_else(|_| unpack(wanted))?
                }
                _ => unpack(wanted)?,
            };
            if let Some(cache) = self.cache.filter(|_| contents.extent == Extent::Whole) {
                cache.put(digest, &name, &tables::encode_contents(&contents));
            }
            Ok(self.remember(known, contents))
        })
    }

    fn remember(&self, slot: &mut Option<Arc<Contents>>, contents: Contents) -> Arc<Contents> {
        let remembered = self
            .members
            .fetch_add(contents.members().len(), Ordering::Relaxed);
        if self.expects_copies() && remembered > MOST_MEMBERS {
            self.archives.clear();
            self.members.store(0, Ordering::Relaxed);
        }
        Arc::clone(slot.insert(Arc::new(contents)))
    }
}

impl Reader for Memo<'_> {
    fn index(
        &self,
        bytes: &dyn Readable,
        signed: &Checksums,
        format: &IndexFormat,
        names: &HashSet<&str>,
    ) -> Result<Arc<Selection>, Fault> {
        let read = |names: &HashSet<&str>| reading::index(bytes, signed, format, names);
        let Some(stored) = bytes
            .location()
            .and_then(|location| self.recognise(location))
        else {
            return read(names).map(Arc::new);
        };
        let key = IndexKey {
            bytes: stored,
            signed: signed.clone(),
            format: format.name,
            compression: format.compression.suffix(),
        };
        let in_cache = self.cache.zip(signed.sha256).zip(key.name_in_cache());
        self.indexes.with(key, |known| {
            if known.is_none()
                && let Some(((cache, digest), name)) = &in_cache
            {
                *known = cache
                    .get(*digest, name)
                    .and_then(|kept| tables::decode_selection(*digest, &kept))
                    .map(Arc::new);
            }
            let has_every_name = |selection: &&Arc<Selection>| {
                names.iter().all(|name| selection.names.contains(*name))
            };
            if let Some(selection) = known.as_ref().filter(has_every_name) {
                return Ok(Arc::clone(selection));
            }
            let mut all = names.clone();
            all.extend(
                known
                    .iter()
                    .flat_map(|earlier| &earlier.names)
                    .map(String::as_str),
            );
            if let Workload::Batch(foreseen) = &self.workload {
                all.extend(foreseen.iter().map(String::as_str));
            }
            let selection = match read(&all) {
                // A limit that only other bundles' packages pass must not count for this one.
                Err(Fault::Limit(_)) if all.len() > names.len() => read(names)?,
                selection => selection?,
            };
            if let Some(((cache, digest), name)) = &in_cache {
                cache.put(*digest, name, &tables::encode_selection(&selection));
            }
            Ok(Arc::clone(known.insert(Arc::new(selection))))
        })
    }

    fn archive(
        &self,
        bytes: &dyn Readable,
        signed: &Checksums,
        format: &ArchiveFormat,
        wanted: &Wanted,
    ) -> Result<Archive, Fault> {
        // Unpacking hashes the bytes in any case, so they go unread only if their table is at hand.
        let is_enough = |digest: &Digest| {
            let has_that_size =
                |blob: &Location| *signed == Checksums::exactly(*digest, blob.stored_length());
            self.believes_signed_digests() && bytes.location().is_some_and(has_that_size)
        };
        let digest = signed
            .sha256
            .filter(is_enough)
            .map_or_else(|| self.check(bytes, signed), Ok)?;
        let contents = self.contents(bytes, digest, signed.size, format, wanted, &|| false)?;
        Ok(Archive {
            digest,
            signed: signed.clone(),
            contents,
        })
    }

    /// Unpacks the largest archive first. One that the index turns out not to list is given up at once,
    /// and [`Self::archive`] gives a table out only for a digest that was signed.
    fn expect(&self, mut archives: Vec<Expected<'_>>, read_index: &mut ReadIndex<'_>) {
        // Nothing goes into the cache before an index has vouched for it.
        if self.cache.is_some() {
            archives.clear();
        }
        archives.sort_by_key(|(_, blob, ..)| Reverse(blob.stored_length()));
        let listed: OnceLock<HashSet<Digest>> = OnceLock::new();
        let unpack = |(digest, blob, format, wanted): &Expected<'_>| {
            let is_cancelled = || listed.get().is_some_and(|listed| !listed.contains(digest));
            if !is_cancelled() {
                let _ = self.contents(
                    *blob,
                    *digest,
                    blob.stored_length(),
                    format,
                    wanted,
                    &is_cancelled,
                );
            }
        };
        rayon::join(
            || listed.set(read_index()).is_ok(),
            || parallel::in_order(&archives, unpack),
        );
    }

    fn relies_on_cache(&self) -> bool {
        self.cache.is_some()
    }
}

impl IndexKey {
    /// `None` for a key that means nothing in another run.
    fn name_in_cache(&self) -> Option<String> {
        let bytes = match self.bytes {
            StoredBytes::File(_) => return None,
            StoredBytes::Content { digest, compressed } => {
                format!("stored={digest} compressed={compressed}")
            }
            StoredBytes::Signed => "signed".to_owned(),
        };
        let Checksums {
            size,
            sha256,
            sha512,
            sha1,
            md5,
        } = &self.signed;
        let sha256 = sha256.map(|digest| digest.to_string()).unwrap_or_default();
        let [sha512, sha1, md5] =
            [sha512, sha1, md5].map(|hash| hash.as_ref().map(hex::encode).unwrap_or_default());
        let key = format!(
            "{bytes} format={}{} size={size} sha256={sha256} sha512={sha512} sha1={sha1} md5={md5}",
            self.format, self.compression
        );
        Some(format!("entries-3-{}", Digest::of(key.as_bytes())))
    }
}
