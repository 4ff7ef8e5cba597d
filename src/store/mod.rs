//! Evidence on disk, by content, shared by all runs.
//!
//! Nothing here is believed: whoever reads a blob holds it against a hash. Every file is written
//! under a temporary name and renamed, so that a crash or a full disk leaves no half of one.

mod batch;
mod cache;
mod destination;
mod digest_list;
mod memo;
mod misses;
mod record;
mod shard;
mod shared;
mod slots;
mod tables;
mod upkeep;

use std::env;
use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

pub(crate) use self::batch::Batch;
pub(crate) use self::cache::{Bounds, Cache, RunEntry};
pub(crate) use self::destination::{Conclusion, Destination, Form};
pub(crate) use self::digest_list::DigestList;
pub(crate) use self::memo::{Memo, Workload};
pub(crate) use self::record::{Keeping, Record};
pub(crate) use self::shard::Shard;
use self::shared::Shared;
pub(crate) use self::shared::{Bucket, BundleObjects, Filing, Object, Sought, Trouble};
pub(crate) use self::upkeep::Inventory;
use crate::encoding::digest::Digest;
use crate::messages::error::{During, Error, Result};
use crate::messages::progress::Progress;
use crate::resources::disk::{self, Existing};
use crate::verify::bundle::{BLOBS, Blob, BlobKind, COMPRESSED, Location};

const RECORDS: &str = "records";
const TEMPORARY: &str = "tmp";
/// Fast enough not to be noticed, and a fifth of the size.
const ZSTD_LEVEL: i32 = 3;

pub(crate) struct Store {
    folder: PathBuf,
    /// Held for as long as the store is open. The kernel lets go of it if the process dies.
    _lock: fs::File,
    /// The team's store, which is asked for what this one lacks.
    shared: Option<Shared>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    /// Any number of processes may read and add at once.
    Shared,
    /// For deleting, which must not meet a run that has added a blob and not yet recorded it.
    Exclusive,
}

/// `name` in `DISTPROOF_HOME`, or else in `distproof` in the XDG folder that `variable` names.
fn own_folder(name: &str, variable: &str, in_home: &str) -> Result<PathBuf> {
    let value = |name: &str| {
        env::var_os(name)
            .filter(|value| !value.is_empty())
            .map(PathBuf::from)
    };
    let xdg = || {
        value(variable)
            .filter(|path| path.is_absolute())
            .or_else(|| Some(env::home_dir()?.join(in_home)))
    };
    let home = value("DISTPROOF_HOME").or_else(|| Some(xdg()?.join("distproof")));
    home.map(|home| home.join(name)).ok_or_else(|| {
        Error::new(
            format!("there is no home folder for the {name}"),
            "Set DISTPROOF_HOME.",
        )
    })
}

impl Store {
    /// `DISTPROOF_HOME/store`, or `distproof/store` in the XDG data folder.
    pub(crate) fn default_folder() -> Result<PathBuf> {
        own_folder("store", "XDG_DATA_HOME", ".local/share")
    }

    /// Opens a store for writing, and makes it if need be.
    pub(crate) fn open(folder: &Path, access: Access, progress: &dyn Progress) -> Result<Self> {
        for part in [BLOBS, RECORDS, TEMPORARY] {
            fs::create_dir_all(folder.join(part)).during("make the store", folder)?;
        }
        let path = folder.join("lock");
        let lock = fs::File::options()
            .create(true)
            .append(true)
            .read(true)
            .open(&path)
            .during("open", &path)?;
        let shared = access == Access::Shared;
        // A file system without locks is no reason to refuse a run that only adds.
        match if shared {
            lock.try_lock_shared()
        } else {
            lock.try_lock()
        } {
            Err(fs::TryLockError::WouldBlock) => {
                progress.notice("waiting for another distproof that is using the store");
                if shared {
                    lock.lock_shared()
                } else {
                    lock.lock()
                }
                .during("lock", &path)?;
            }
            Err(fs::TryLockError::Error(error)) if !shared => {
                return Err(Error::io("lock", &path, &error));
            }
            _ => {}
        }
        Ok(Self {
            folder: folder.to_owned(),
            _lock: lock,
            shared: None,
        })
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    /// A blob that is not here yet is downloaded, if there is a shared store that has it.
    pub(crate) fn locate(&self, digest: Digest) -> Option<Location> {
        self.locate_here(digest).or_else(|| {
            self.shared.as_ref()?.download_blob(digest, &self.folder);
            self.locate_here(digest)
        })
    }

    fn locate_here(&self, digest: Digest) -> Option<Location> {
        Location::in_folder(&self.folder.join(BLOBS), digest)
    }

    /// Drops a blob if its bytes no longer have its digest; says whether it did.
    pub(crate) fn drop_if_damaged(&self, digest: Digest) -> bool {
        self.locate_here(digest)
            .is_some_and(|blob| !blob.holds(digest) && fs::remove_file(blob.path()).is_ok())
    }

    /// Stores bytes under their digest, an index compressed. An entry of that name is replaced,
    /// which mends a damaged one.
    pub(crate) fn put(&self, kind: BlobKind, reader: impl Read) -> Result<Blob> {
        let mut file = disk::temporary_file(&self.folder.join(TEMPORARY))?;
        let compressed = kind == BlobKind::Index;
        let copy = |out: &mut fs::File| -> io::Result<(Digest, u64)> {
            if !compressed {
                return Digest::of_copy(reader, out);
            }
            let mut encoder = zstd::Encoder::new(out, ZSTD_LEVEL)?;
            encoder.include_checksum(true)?;
            let copied = Digest::of_copy(reader, &mut encoder)?;
            encoder.finish()?.flush()?;
            Ok(copied)
        };
        let (sha256, size) = copy(file.as_file_mut()).during("copy evidence into", &self.folder)?;
        let name = format!("{sha256}{}", if compressed { COMPRESSED } else { "" });
        disk::publish(file, &self.folder.join(BLOBS).join(name), Existing::Replace)?;
        Ok(Blob { kind, sha256, size })
    }

    pub(crate) fn put_bytes(&self, kind: BlobKind, bytes: &[u8]) -> Result<Blob> {
        let sha256 = Digest::of(bytes);
        if self
            .locate_here(sha256)
            .is_some_and(|blob| blob.holds(sha256))
        {
            return Ok(Blob {
                kind,
                sha256,
                size: bytes.len() as u64,
            });
        }
        self.put(kind, bytes)
    }
}
