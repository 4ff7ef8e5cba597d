//! The second link: a `Packages` index, which names the archives by their hashes.

use std::collections::HashSet;
use std::io::{self, Read};
use std::marker::PhantomData;

use super::metadata::add_hash;
use super::package;
use super::stanza::{Stanza, is_blank, lines, value_in};
use crate::chain::{Checksums, Fault};
use crate::compression::Compression;
use crate::digest::{CHUNK, Digest};
use crate::limits::{self, Capped};
use crate::observation::PackageId;

/// The metadata's word on one index.
#[derive(Debug)]
pub(crate) struct Listing<Mark> {
    name: String,
    signed: Checksums,
    every_hash: bool,
    mark: PhantomData<Mark>,
}

/// An index whose bytes are the signed ones, reduced to the packages that were asked for.
#[derive(Debug)]
pub(crate) struct Index<Mark> {
    pub(crate) digest: Digest,
    pub(crate) entries: Vec<Entry<Mark>>,
}

/// The index's word on one archive.
#[derive(Debug, Clone)]
pub(crate) struct Entry<Mark> {
    package: PackageId,
    filename: String,
    /// `Err` says why the stanza cannot vouch for any bytes.
    signed: Result<Checksums, Fault>,
    mark: PhantomData<Mark>,
}

impl<Mark> Listing<Mark> {
    pub(super) fn new(name: &str, signed: Checksums, every_hash: bool) -> Result<Self, Fault> {
        signed.require_strong()?;
        limits::INDEX.allows(signed.size)?;
        let signed = if every_hash { signed } else { signed.without_weak() };
        Ok(Self { name: name.to_owned(), signed, every_hash, mark: PhantomData })
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn signed(&self) -> &Checksums {
        &self.signed
    }

    /// Whether every hash that apt would check must hold, even one that the chain does not need.
    pub(crate) fn needs_every_hash(&self) -> bool {
        self.every_hash
    }

    /// Whether these are the signed bytes, without looking into them.
    pub(crate) fn check(&self, reader: impl Read) -> Result<Digest, Fault> {
        self.signed.check(reader)
    }

    /// Picks out the entries of the named packages from the bytes that `open` gives. The scan runs
    /// beside the hashing, and its results are withheld until the hash holds.
    pub(crate) fn read<R: Read>(
        &self,
        open: impl Fn() -> io::Result<R>,
        names: &HashSet<&str>,
    ) -> Result<Index<Mark>, Fault> {
        let compression = Compression::split(&self.name).1;
        if compression != Compression::None {
            // Here the signed size does not bound the work, so nothing is decoded before a hash holds.
            self.check(open()?)?;
        }
        let mut checking = self.signed.checking(open()?);
        let scanned =
            scan(Capped::new(compression.decoder(&mut checking)?, limits::INDEX), names, self.every_hash);
        if let Err(fault @ (Fault::Limit(_) | Fault::Unreadable(_))) = &scanned
            && compression == Compression::None
        {
            return Err(fault.clone());
        }
        let digest = checking.finish()?;
        Ok(Index { digest, entries: scanned? })
    }
}

fn scan<Mark>(
    mut reader: impl Read,
    names: &HashSet<&str>,
    every_hash: bool,
) -> Result<Vec<Entry<Mark>>, Fault> {
    let mut entries = Vec::new();
    let mut buffer = Vec::with_capacity(2 * CHUNK);
    // The buffer begins with the open stanza, and `seen` is where its unread lines begin.
    let (mut seen, mut wanted) = (0, false);
    loop {
        let at_end = reader.by_ref().take(CHUNK as u64).read_to_end(&mut buffer)? == 0;
        if at_end {
            buffer.extend_from_slice(b"\n\n");
        }
        let mut start = 0;
        for line in lines(&buffer[seen..]).filter(|line| line.ends_with(b"\n")) {
            if is_blank(line) {
                if std::mem::take(&mut wanted) {
                    let entry = Entry::parse(Stanza(&buffer[start..seen]), every_hash);
                    entries.extend(entry.filter(|entry| names.contains(entry.package.name.as_str())));
                    limits::LIST.allows(entries.len())?;
                }
                start = seen + line.len();
            } else if let Some(name) =
                value_in(line, "Package").and_then(|name| str::from_utf8(name.trim_ascii()).ok())
            {
                wanted |= names.contains(name.to_ascii_lowercase().as_str());
            }
            seen += line.len();
        }
        if at_end {
            return Ok(entries);
        }
        buffer.drain(..start);
        seen -= start;
        limits::STANZA.allows(buffer.len())?;
    }
}

impl<Mark> Entry<Mark> {
    fn parse(stanza: Stanza<'_>, every_hash: bool) -> Option<Self> {
        let signed = || {
            let size = stanza.text("Size").and_then(|size| size.parse().ok());
            let size = size.ok_or_else(|| Fault::unusable("its index entry gives no size"))?;
            let mut signed = Checksums { size, ..Checksums::default() };
            for field in &["SHA256", "SHA512", "SHA1", "MD5sum"][..if every_hash { 4 } else { 2 }] {
                if stanza.text(field).is_some_and(|hash| !add_hash(&mut signed, field, hash)) {
                    return Err(Fault::unusable(format!("its index entry has a malformed {field} field")));
                }
            }
            signed.require_strong()?;
            limits::ARCHIVE.allows(size)?;
            Ok(signed)
        };
        let filename = stanza.text("Filename").filter(|name| name.len() <= 4096).unwrap_or_default();
        Some(Self {
            package: package::identity(stanza)?,
            filename: filename.trim_start_matches("./").to_owned(),
            signed: signed(),
            mark: PhantomData,
        })
    }

    pub(crate) fn package(&self) -> &PackageId {
        &self.package
    }

    /// Where the repository keeps the archive.
    pub(crate) fn filename(&self) -> &str {
        &self.filename
    }

    pub(crate) fn signed(&self) -> Result<&Checksums, Fault> {
        self.signed.as_ref().map_err(Fault::clone)
    }
}
