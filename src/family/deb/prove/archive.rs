//! The third link: a `.deb` whose bytes and own name are those in the index.

use std::marker::PhantomData;
use std::sync::Arc;

use super::contents::{Contents, Wanted};
use super::index::Entry;
use crate::encoding::digest::Digest;
use crate::verify::proof::derived::witness;
use crate::verify::proof::{Checksums, Derived, Fault, Readable};

/// How a member table is named on a shelf.
const TABLE: &str = "members-2";

/// An archive that an index vouches for.
#[derive(Debug, Clone)]
pub(crate) struct Archive<Mark> {
    digest: Digest,
    signed: Checksums,
    contents: Arc<Contents>,
    mark: PhantomData<Mark>,
}

impl<Mark> Entry<Mark> {
    /// Holds bytes against this entry, and lists their members: all that are wanted, and perhaps no more.
    pub(crate) fn open(
        &self,
        bytes: &impl Readable,
        wanted: &Wanted,
        derived: &Derived<'_>,
    ) -> Result<Archive<Mark>, Fault> {
        let signed = self.signed()?;
        // Unpacking hashes the bytes in any case, so they go unread only if their table is at hand.
        let is_enough = |digest: &Digest| {
            derived.by_digest
                && bytes
                    .stored()
                    .is_some_and(|stored| *signed == Checksums::exactly(*digest, stored.length))
        };
        let digest = signed
            .sha256
            .filter(is_enough)
            .map_or_else(|| derived.check(bytes, signed), Ok)?;
        let contents = derived.unpack(bytes, digest, signed.size, wanted, &|| true)?;
        // apt installs an archive whose architecture differs from its entry's, and dpkg records the archive's.
        if !contents.package().is_same_version(self.package()) {
            let (own, listed) = (contents.package(), self.package());
            return Err(Fault::unusable(format!(
                "it calls itself {own}, and the index lists it as {listed}"
            )));
        }
        Ok(Archive {
            digest,
            signed: signed.clone(),
            contents,
            mark: PhantomData,
        })
    }
}

impl Derived<'_> {
    /// Unpacks an archive that an index is expected to list, while that index is still being read,
    /// and for as long as `goes_on`. Only [`Entry::open`] gives the result out.
    pub(crate) fn anticipate(
        &self,
        bytes: &impl Readable,
        digest: Digest,
        size: u64,
        wanted: &Wanted,
        goes_on: &dyn Fn() -> bool,
    ) {
        if goes_on() {
            let _ = self.unpack(bytes, digest, size, wanted, goes_on);
        }
    }

    fn check(&self, bytes: &impl Readable, signed: &Checksums) -> Result<Digest, Fault> {
        let Some(stored) = bytes.stored() else {
            return signed.check(bytes.open()?);
        };
        self.checked
            .with(witness(stored.identity, signed), |known| match known {
                Some(digest) => Ok(*digest),
                None => Ok(*known.insert(signed.check(bytes.open()?)?)),
            })
    }

    fn unpack(
        &self,
        bytes: &impl Readable,
        digest: Digest,
        size: u64,
        wanted: &Wanted,
        goes_on: &dyn Fn() -> bool,
    ) -> Result<Arc<Contents>, Fault> {
        let unpack = |wanted: &Wanted| {
            // No decompressor sees other bytes than the digest's. The file could change after that check,
            // so the bytes that are unpacked are hashed too.
            let same = Checksums::exactly(digest, size);
            if bytes.stored().is_some() {
                self.check(bytes, &same)?;
            }
            let mut checking = same.checking(bytes.open()?);
            let contents = Contents::unpack(&mut checking, wanted, goes_on);
            checking.finish()?;
            contents
        };
        self.archives.with(digest, |known| {
            if let Some(contents) = known.as_ref().filter(|contents| contents.serves(wanted)) {
                return Ok(Arc::clone(contents));
            }
            let shelved = self
                .shelf
                .and_then(|shelf| Contents::decode(&shelf.get(digest, TABLE)?));
            let contents = match shelved {
                Some(contents) => contents,
                // What is asked for twice, or is to be kept, is worth reading whole. A fault past the
                // wanted members must not count then, as it would not have otherwise.
                None if (known.is_some() || self.shelf.is_some()) && !wanted.is_everything() => {
                    unpack(&Wanted::Everything)
                        .or_else(|_| unpack(wanted))
                        .inspect(|contents| self.shelve(digest, contents))?
                }
                None => unpack(wanted).inspect(|contents| self.shelve(digest, contents))?,
            };
            self.count_members(contents.members().len());
            Ok(Arc::clone(known.insert(Arc::new(contents))))
        })
    }

    fn shelve(&self, digest: Digest, contents: &Contents) {
        if let Some(shelf) = self.shelf.filter(|_| contents.serves(&Wanted::Everything)) {
            shelf.put(digest, TABLE, &contents.encode());
        }
    }
}

impl<Mark> Archive<Mark> {
    pub(crate) fn digest(&self) -> Digest {
        self.digest
    }

    pub(crate) fn size(&self) -> u64 {
        self.signed.size
    }

    /// Whether an entry, perhaps of another index, stands for these same bytes.
    pub(crate) fn is_listed_by(&self, entry: &Entry<Mark>) -> bool {
        entry
            .signed()
            .is_ok_and(|signed| signed.sha256 == Some(self.digest) || *signed == self.signed)
    }

    pub(crate) fn contents(&self) -> &Contents {
        &self.contents
    }
}
