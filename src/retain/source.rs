//! What every source of evidence can be asked. A source only finds bytes; the search checks them.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::encoding::compression::Compression;
use crate::encoding::digest::Digest;
use crate::family::deb::prove::{Entry, Listing};
use crate::resources::limits::Capped;
use crate::resources::{disk, limits};
use crate::verify::bundle::Location;
use crate::verify::proof::{Checksums, Readable, Stored, Unapproved};
use crate::verify::trust::Keyring;

/// Signed metadata, as a source has it.
#[derive(Clone)]
pub(super) struct Offer {
    pub(super) document: Found,
    /// `None` when the document is signed in the clear.
    pub(super) signature: Option<Found>,
    /// The packages that it is known to lead to; empty when that is unknown.
    pub(super) leads_to: Vec<String>,
}

/// Bytes that may be the ones that were asked for.
#[derive(Debug, Clone)]
pub(super) enum Found {
    Stored(Digest, Location),
    File {
        path: PathBuf,
        /// To be undone when reading.
        compression: Compression,
        /// Its name says that it is what was asked for, so it is worth a word if it is not.
        by_name: bool,
    },
}

pub(super) trait Source: Sync {
    /// For messages.
    fn name(&self) -> &str;

    /// Public keys that came with the evidence. They approve nothing.
    fn keys(&self) -> Keyring;

    fn offers(&self) -> Vec<Offer>;

    fn indexes(&self, offer: &Offer, listing: &Listing<Unapproved>) -> Vec<Found>;

    fn archives(&self, entry: &Entry<Unapproved>, signed: &Checksums) -> Vec<Found>;

    /// Downloads what it can of these archives, for [`Source::archives`] to find.
    fn fetch(&self, _entries: &[&Entry<Unapproved>]) {}
}

impl Found {
    pub(super) fn plain(path: &Path, by_name: bool) -> Self {
        Self::File {
            path: path.to_owned(),
            compression: Compression::None,
            by_name,
        }
    }

    pub(super) fn open(&self) -> io::Result<Box<dyn Read>> {
        match self {
            Self::Stored(_, location) => location.open(),
            Self::File {
                path,
                compression: Compression::None,
                ..
            } => Ok(Box::new(disk::open_regular(path)?)),
            Self::File {
                path, compression, ..
            } => Ok(Box::new(Capped::new(
                compression.decoder(disk::open_regular(path)?)?,
                limits::INDEX,
            ))),
        }
    }

    /// Reads metadata, a signature or keys whole.
    pub(super) fn read(&self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        Capped::new(self.open()?, limits::METADATA).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    pub(super) fn path(&self) -> &Path {
        match self {
            Self::Stored(_, location) => location.path(),
            Self::File { path, .. } => path,
        }
    }
}

impl Readable for Found {
    fn open(&self) -> io::Result<Box<dyn Read + '_>> {
        Self::open(self)
    }

    fn stored(&self) -> Option<Stored<'_>> {
        match self {
            Self::Stored(_, location) => location.stored(),
            Self::File { .. } => None,
        }
    }
}
