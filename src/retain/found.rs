//! What a source has found, before anybody has checked it.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::encoding::compression::Compression;
use crate::encoding::digest::Digest;
use crate::resources::disk;
use crate::resources::limits::{self, Capped};
use crate::verify::bundle::Location;
use crate::verify::proof::Readable;

/// Bytes that may be the ones that were asked for.
#[derive(Debug, Clone)]
pub(crate) enum Found {
    Stored(Digest, Location),
    File {
        path: PathBuf,
        /// To be undone when reading.
        compression: Compression,
        /// Its name says that it is what was asked for, so it is worth a word if it is not.
        by_name: bool,
    },
}

impl Found {
    pub(crate) fn plain(path: &Path, by_name: bool) -> Self {
        Self::File {
            path: path.to_owned(),
            compression: Compression::None,
            by_name,
        }
    }

    /// A file whose name says that it is what was asked for.
    pub(crate) fn named(path: &Path) -> Self {
        Self::plain(path, true)
    }

    pub(crate) fn open(&self) -> io::Result<Box<dyn Read>> {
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
    pub(crate) fn read(&self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        Capped::new(self.open()?, limits::METADATA).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    pub(crate) fn path(&self) -> &Path {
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

    fn location(&self) -> Option<&Location> {
        match self {
            Self::Stored(_, location) => Some(location),
            Self::File { .. } => None,
        }
    }
}
