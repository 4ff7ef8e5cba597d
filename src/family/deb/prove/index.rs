//! The second link: a `Packages` index, which names the archives by their hashes.

use std::collections::HashSet;
use std::io::Read;
use std::marker::PhantomData;

use super::metadata::{Hashes, add_hash};
use super::package;
use super::scan::scan;
use super::stanza::Stanza;
use crate::encoding::compression::Compression;
use crate::encoding::digest::Digest;
use crate::resources::limits;
use crate::verify::observation::PackageId;
use crate::verify::proof::{Checksums, Fault, IndexFormat, Readable, Reader};

/// The metadata's word on one index.
#[derive(Debug)]
pub(crate) struct Listing<Mark> {
    name: String,
    signed: Checksums,
    hashes: Hashes,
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
    variant: Option<String>,
    filename: String,
    /// `Err` says why the stanza cannot vouch for any bytes.
    signed: Result<Checksums, Fault>,
    mark: PhantomData<Mark>,
}

impl<Mark> Listing<Mark> {
    pub(super) fn new(name: &str, signed: Checksums, hashes: Hashes) -> Result<Self, Fault> {
        signed.require_strong()?;
        limits::INDEX.allows(signed.size)?;
        let signed = if hashes == Hashes::All {
            signed
        } else {
            signed.without_weak()
        };
        Ok(Self {
            name: name.to_owned(),
            signed,
            hashes,
            mark: PhantomData,
        })
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn signed(&self) -> &Checksums {
        &self.signed
    }

    /// Whether every hash that apt would check must hold, even one that the chain does not need.
    pub(crate) fn needs_every_hash(&self) -> bool {
        self.hashes == Hashes::All
    }

    /// Whether these are the signed bytes, without looking into them.
    pub(crate) fn check(&self, reader: impl Read) -> Result<Digest, Fault> {
        self.signed.check(reader)
    }

    /// The algorithm's folder and the file's name below a mirror's `by-hash`.
    pub(crate) fn name_by_hash(&self) -> Option<String> {
        let sha512 = || {
            self.signed
                .sha512
                .as_ref()
                .map(|hash| format!("SHA512/{}", hex::encode(hash)))
        };
        self.signed
            .sha256
            .map(|hash| format!("SHA256/{hash}"))
            .or_else(sha512)
    }

    /// Picks out the entries of the named packages.
    pub(crate) fn read(
        &self,
        bytes: &dyn Readable,
        names: &HashSet<&str>,
        reader: &dyn Reader,
    ) -> Result<Index<Mark>, Fault> {
        let format = IndexFormat {
            name: "packages",
            compression: Compression::split(&self.name).1,
            scan,
        };
        let selection = reader.index(bytes, &self.signed, &format, names)?;
        let named = selection
            .entries
            .iter()
            .filter(|(name, _)| names.contains(name.as_str()));
        let entries = named.filter_map(|(_, stanza)| Entry::parse(Stanza(stanza), self.hashes));
        Ok(Index {
            digest: selection.digest,
            entries: entries.collect(),
        })
    }
}

impl<Mark> Entry<Mark> {
    fn parse(stanza: Stanza<'_>, hashes: Hashes) -> Option<Self> {
        let signed = || {
            let size = stanza.text("Size").and_then(|size| size.parse().ok());
            let size = size.ok_or_else(|| Fault::unusable("its index entry gives no size"))?;
            let mut signed = Checksums {
                size,
                ..Checksums::default()
            };
            let fields: &[&str] = match hashes {
                Hashes::Strong => &["SHA256", "SHA512"],
                Hashes::All => &["SHA256", "SHA512", "SHA1", "MD5sum"],
            };
            for field in fields {
                if stanza
                    .text(field)
                    .is_some_and(|hash| !add_hash(&mut signed, field, hash))
                {
                    return Err(Fault::unusable(format!(
                        "its index entry has a malformed {field} field"
                    )));
                }
            }
            signed.require_strong()?;
            limits::ARCHIVE.allows(size)?;
            Ok(signed)
        };
        let filename = stanza
            .text("Filename")
            .filter(|name| name.len() <= 4096)
            .unwrap_or_default();
        Some(Self {
            package: package::identity(stanza)?,
            variant: package::variant(stanza),
            filename: filename.trim_start_matches("./").to_owned(),
            signed: signed(),
            mark: PhantomData,
        })
    }

    pub(crate) fn package(&self) -> &PackageId {
        &self.package
    }

    pub(crate) fn variant(&self) -> Option<&str> {
        self.variant.as_deref()
    }

    /// Where the repository keeps the archive.
    pub(crate) fn filename(&self) -> &str {
        &self.filename
    }

    pub(crate) fn signed(&self) -> Result<&Checksums, Fault> {
        self.signed.as_ref().map_err(Fault::clone)
    }
}
