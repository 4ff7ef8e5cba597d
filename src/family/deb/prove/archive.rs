//! The third link: a `.deb` whose bytes and own name are those in the index.

use std::marker::PhantomData;

use super::index::Entry;
use super::{Approved, DEB};
use crate::encoding::digest::Digest;
use crate::verify::proof::{self, Contents, Fault, Readable, Reader, Wanted};

/// An archive that an index vouches for.
#[derive(Debug, Clone)]
pub(crate) struct Archive<Mark> {
    read: proof::Archive,
    mark: PhantomData<Mark>,
}

impl<Mark> Entry<Mark> {
    /// Holds bytes against this entry, and lists their members: all that are wanted, and perhaps no
    /// more.
    pub(crate) fn open(
        &self,
        bytes: &dyn Readable,
        wanted: &Wanted,
        reader: &dyn Reader,
    ) -> Result<Archive<Mark>, Fault> {
        let read = reader.archive(bytes, self.signed()?, &DEB, wanted)?;
        let (own, listed) = (&read.contents.package, self.package());
        // apt installs an archive whose architecture differs from its entry's, and dpkg records the
        // archive's.
        if !own.is_same_version(listed) {
            return Err(Fault::unusable(format!(
                "it calls itself {own}, and the index lists it as {listed}"
            )));
        }
        Ok(Archive {
            read,
            mark: PhantomData,
        })
    }
}

impl<Mark> Archive<Mark> {
    pub(crate) fn digest(&self) -> Digest {
        self.read.digest
    }

    pub(crate) fn size(&self) -> u64 {
        self.read.signed.size
    }

    pub(crate) fn contents(&self) -> &Contents {
        &self.read.contents
    }
}

impl Archive<Approved> {
    /// Only an archive under approved metadata is handed to the verifier.
    pub(super) fn into_proof(self) -> proof::Archive {
        self.read
    }
}
