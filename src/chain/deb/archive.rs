//! The third link: a `.deb` whose bytes and own name are those in the index.

use std::collections::HashMap;
use std::io::{self, Read};
use std::marker::PhantomData;
use std::sync::{Arc, Mutex, PoisonError};

use super::index::Entry;
use super::unpack::Contents;
use crate::chain::{Checksums, Fault};
use crate::digest::Digest;

/// An archive that an index vouches for.
#[derive(Debug, Clone)]
pub(crate) struct Archive<Mark> {
    digest: Digest,
    signed: Checksums,
    contents: Arc<Contents>,
    mark: PhantomData<Mark>,
}

/// What this run has unpacked, by the digest of the bytes, so that none is unpacked twice.
#[derive(Debug, Default)]
pub(crate) struct Unpacked(Mutex<HashMap<Digest, Arc<Contents>>>);

impl<Mark> Entry<Mark> {
    /// Holds the bytes that `open` gives against this entry, and lists their members.
    pub(crate) fn open<R: Read>(
        &self,
        open: impl Fn() -> io::Result<R>,
        unpacked: &Unpacked,
    ) -> Result<Archive<Mark>, Fault> {
        let signed = self.signed()?;
        // No decompressor sees bytes that are not signed.
        let digest = signed.check(open()?)?;
        let known = || unpacked.0.lock().unwrap_or_else(PoisonError::into_inner);
        let contents = known().get(&digest).cloned();
        let contents = match contents {
            Some(contents) => contents,
            None => {
                // The file could have changed since, so the bytes that are unpacked are hashed too.
                let same = Checksums::exactly(digest, signed.size);
                let mut checking = same.checking(open()?);
                let contents = Contents::unpack(&mut checking);
                checking.finish()?;
                let contents = Arc::new(contents?);
                known().insert(digest, Arc::clone(&contents));
                contents
            }
        };
        if contents.package() != self.package() {
            let (own, listed) = (contents.package(), self.package());
            return Err(Fault::unusable(format!(
                "it calls itself {own}, and the index lists it as {listed}"
            )));
        }
        Ok(Archive { digest, signed: signed.clone(), contents, mark: PhantomData })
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
        entry.signed().is_ok_and(|signed| signed.sha256 == Some(self.digest) || *signed == self.signed)
    }

    pub(crate) fn contents(&self) -> &Contents {
        &self.contents
    }
}
