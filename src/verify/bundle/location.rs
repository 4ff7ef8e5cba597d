//! Where the stored bytes of one of a bundle's files are.

use std::fmt;
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use super::COMPRESSED;
use crate::encoding::compression::Compression;
use crate::encoding::digest::Digest;
use crate::resources::disk;
use crate::resources::limits::{self, Capped};
use crate::verify::proof::Readable;

#[derive(Debug, Clone)]
pub(crate) struct Location {
    pub(super) container: Container,
    /// For a member of a tar file, its name and where its bytes begin.
    pub(super) member: Option<(Vec<u8>, u64)>,
    pub(super) length: u64,
    pub(super) compressed: bool,
}

/// The file itself, or the tar file that it is a member of.
#[derive(Debug, Clone)]
pub(super) enum Container {
    File(PathBuf),
    Memory(SharedBytes),
}

#[derive(Clone)]
pub(super) struct SharedBytes(pub(super) Arc<Vec<u8>>);

/// Names a stored file and its present state, for the length of a run.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct FileIdentity {
    path: PathBuf,
    offset: Option<u64>,
    length: u64,
    modified: SystemTime,
}

pub(super) trait ReadAndSeek: Read + Seek {}

impl<T: Read + Seek> ReadAndSeek for T {}

impl Container {
    pub(super) fn open(&self) -> io::Result<Box<dyn ReadAndSeek>> {
        Ok(match self {
            Self::File(path) => Box::new(disk::open_regular(path)?),
            Self::Memory(bytes) => Box::new(Cursor::new(bytes.clone())),
        })
    }

    /// For messages.
    pub(super) fn path(&self) -> &Path {
        match self {
            Self::File(path) => path,
            Self::Memory(_) => Path::new("the bundle in memory"),
        }
    }
}

impl Location {
    pub(super) fn of_file(path: PathBuf, length: u64) -> Self {
        Self {
            container: Container::File(path),
            member: None,
            length,
            compressed: false,
        }
    }

    /// Looks for a blob in a folder of blobs.
    pub(crate) fn in_folder(folder: &Path, digest: Digest) -> Option<Self> {
        ["", COMPRESSED].into_iter().find_map(|suffix| {
            let path = folder.join(format!("{digest}{suffix}"));
            let length = path
                .symlink_metadata()
                .ok()
                .filter(std::fs::Metadata::is_file)?
                .len();
            Some(Self {
                compressed: suffix == COMPRESSED,
                ..Self::of_file(path, length)
            })
        })
    }

    pub(crate) fn path(&self) -> &Path {
        self.container.path()
    }

    pub(crate) fn member(&self) -> Option<&[u8]> {
        self.member.as_ref().map(|(name, _)| &name[..])
    }

    pub(crate) fn stored_length(&self) -> u64 {
        self.length
    }

    pub(crate) fn is_compressed(&self) -> bool {
        self.compressed
    }

    /// `None` for bytes in memory, and for a file that is gone.
    pub(crate) fn identity(&self) -> Option<FileIdentity> {
        let Container::File(path) = &self.container else {
            return None;
        };
        Some(FileIdentity {
            path: path.clone(),
            offset: self.member.as_ref().map(|(_, offset)| *offset),
            length: self.length,
            modified: path.metadata().ok()?.modified().ok()?,
        })
    }

    /// The whole tar file, if this is a member of one.
    pub(super) fn open_tar_file(&self) -> Option<io::Result<impl Read + use<>>> {
        self.member.as_ref().map(|_| self.container.open())
    }

    /// The bytes as they are stored, which may be compressed.
    pub(crate) fn open_stored(&self) -> io::Result<Box<dyn Read>> {
        let Some((_, offset)) = self.member else {
            return Ok(Box::new(
                disk::open_unlinked(self.path())?.take(self.length),
            ));
        };
        let mut tar_file = self.container.open()?;
        tar_file.seek(SeekFrom::Start(offset))?;
        Ok(Box::new(tar_file.take(self.length)))
    }

    /// The publisher's bytes, as far as anybody knows: the caller checks them.
    pub(crate) fn open(&self) -> io::Result<Box<dyn Read>> {
        let stored = self.open_stored()?;
        if !self.compressed {
            return Ok(stored);
        }
        Ok(Box::new(Capped::new(
            Compression::Zstd.decoder(stored)?,
            limits::INDEX,
        )))
    }

    /// Whether the bytes have the digest.
    pub(crate) fn holds(&self, digest: Digest) -> bool {
        self.open()
            .and_then(Digest::of_reader)
            .is_ok_and(|(found, _)| found == digest)
    }
}

impl Readable for Location {
    fn open(&self) -> io::Result<Box<dyn Read + '_>> {
        Self::open(self)
    }

    fn location(&self) -> Option<&Location> {
        Some(self)
    }
}

impl AsRef<[u8]> for SharedBytes {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Debug for SharedBytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.0.len())
    }
}
