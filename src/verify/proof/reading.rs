//! Reading an index or an archive, so that nothing comes out unless its bytes are the signed ones.
//!
//! The functions here remember nothing. A program that wants a cache wraps them in a [`Reader`] of
//! its own.

use std::collections::HashSet;
use std::io::{self, Read};
use std::sync::Arc;

use super::{Archive, Checksums, Contents, Fault, Wanted};
use crate::encoding::compression::Compression;
use crate::encoding::digest::Digest;
use crate::resources::limits::{self, Capped};
use crate::verify::bundle::Location;

/// Bytes that can be read more than once.
pub(crate) trait Readable {
    fn open(&self) -> io::Result<Box<dyn Read + '_>>;

    /// Set for a blob of a bundle or a store.
    fn location(&self) -> Option<&Location>;
}

/// Says whether the result of unpacking is no longer needed.
pub(crate) type IsCancelled<'a> = &'a dyn Fn() -> bool;

/// A family's parser of archives.
pub(crate) struct ArchiveFormat {
    pub(crate) name: &'static str,
    pub(crate) unpack: fn(&mut dyn Read, &Wanted, IsCancelled<'_>) -> Result<Contents, Fault>,
}

/// A family's parser of indexes, which picks out the entries of the named packages.
pub(crate) struct IndexFormat {
    pub(crate) name: &'static str,
    pub(crate) compression: Compression,
    pub(crate) scan: Scan,
}

type Scan = fn(&mut dyn Read, &HashSet<String>) -> Result<Vec<IndexEntry>, Fault>;

/// A package's name, and its entry in the family's own syntax.
pub(crate) type IndexEntry = (String, Vec<u8>);

/// Every entry that an index has for some names.
pub(crate) struct Selection {
    /// Of the index.
    pub(crate) digest: Digest,
    pub(crate) names: HashSet<String>,
    pub(crate) entries: Vec<IndexEntry>,
}

/// Gives what [`index`] and [`archive`] give, and perhaps more entries or members than were asked
/// for.
pub(crate) trait Reader: Sync {
    fn index(
        &self,
        bytes: &dyn Readable,
        signed: &Checksums,
        format: &IndexFormat,
        names: &HashSet<&str>,
    ) -> Result<Arc<Selection>, Fault>;

    fn archive(
        &self,
        bytes: &dyn Readable,
        signed: &Checksums,
        format: &ArchiveFormat,
        wanted: &Wanted,
    ) -> Result<Archive, Fault>;

    /// Whether its answers can come from an earlier run. The verdict says so.
    fn relies_on_cache(&self) -> bool;
}

/// The reader that reads everything anew.
pub(crate) struct Direct;

impl Reader for Direct {
    fn index(
        &self,
        bytes: &dyn Readable,
        signed: &Checksums,
        format: &IndexFormat,
        names: &HashSet<&str>,
    ) -> Result<Arc<Selection>, Fault> {
        index(bytes, signed, format, names).map(Arc::new)
    }

    fn archive(
        &self,
        bytes: &dyn Readable,
        signed: &Checksums,
        format: &ArchiveFormat,
        wanted: &Wanted,
    ) -> Result<Archive, Fault> {
        archive(bytes, signed, format, wanted)
    }

    fn relies_on_cache(&self) -> bool {
        false
    }
}

/// The scan runs beside the hashing, and its results are withheld until the hash holds.
pub(crate) fn index(
    bytes: &dyn Readable,
    signed: &Checksums,
    format: &IndexFormat,
    names: &HashSet<&str>,
) -> Result<Selection, Fault> {
    let is_compressed = format.compression != Compression::None;
    if is_compressed {
        // Here the signed size does not bound the work, so nothing is decoded before a hash holds.
        signed.check(bytes.open()?)?;
    }
    let names = names.iter().copied().map(str::to_owned).collect();
    let mut checking = signed.checking(bytes.open()?);
    let mut decoded = Capped::new(format.compression.decoder(&mut checking)?, limits::INDEX);
    let scanned = (format.scan)(&mut decoded, &names);
    drop(decoded);
    match scanned {
        // Past a limit, the rest of the bytes are not worth hashing.
        Err(fault @ (Fault::Limit(_) | Fault::Unreadable(_))) if !is_compressed => Err(fault),
        scanned => Ok(Selection {
            digest: checking.finish()?,
            names,
            entries: scanned?,
        }),
    }
}

/// No decompressor sees the bytes before their hash holds.
pub(crate) fn archive(
    bytes: &dyn Readable,
    signed: &Checksums,
    format: &ArchiveFormat,
    wanted: &Wanted,
) -> Result<Archive, Fault> {
    let digest = signed.check(bytes.open()?)?;
    let checked = Checksums::exactly(digest, signed.size);
    let contents = Arc::new(unpack(bytes, &checked, format, wanted, &|| false)?);
    Ok(Archive {
        digest,
        signed: signed.clone(),
        contents,
    })
}

/// The file could change after it was checked, so the bytes that are unpacked are hashed again.
pub(crate) fn unpack(
    bytes: &dyn Readable,
    checked: &Checksums,
    format: &ArchiveFormat,
    wanted: &Wanted,
    is_cancelled: IsCancelled<'_>,
) -> Result<Contents, Fault> {
    let mut checking = checked.checking(bytes.open()?);
    let contents = (format.unpack)(&mut checking, wanted, is_cancelled);
    checking.finish()?;
    contents
}
