//! The second link: a `Packages` index, which names the archives by their hashes.

use std::collections::HashSet;
use std::io::Read;
use std::marker::PhantomData;
use std::sync::Arc;

use super::metadata::add_hash;
use super::package;
use super::picked::{self, Picked};
use super::stanza::Stanza;
use crate::encoding::compression::Compression;
use crate::encoding::digest::Digest;
use crate::resources::limits::{self, Capped};
use crate::verify::observation::PackageId;
use crate::verify::proof::derived::witness;
use crate::verify::proof::{Checksums, Derived, Fault, Readable};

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
    variant: Option<String>,
    filename: String,
    /// `Err` says why the stanza cannot vouch for any bytes.
    signed: Result<Checksums, Fault>,
    mark: PhantomData<Mark>,
}

impl<Mark> Listing<Mark> {
    pub(super) fn new(name: &str, signed: Checksums, every_hash: bool) -> Result<Self, Fault> {
        signed.require_strong()?;
        limits::INDEX.allows(signed.size)?;
        let signed = if every_hash {
            signed
        } else {
            signed.without_weak()
        };
        Ok(Self {
            name: name.to_owned(),
            signed,
            every_hash,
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
        self.every_hash
    }

    /// Whether these are the signed bytes, without looking into them.
    pub(crate) fn check(&self, reader: impl Read) -> Result<Digest, Fault> {
        self.signed.check(reader)
    }

    /// Picks out the entries of the named packages.
    pub(crate) fn read(
        &self,
        bytes: &(impl Readable + ?Sized),
        names: &HashSet<&str>,
        derived: &Derived<'_>,
    ) -> Result<Index<Mark>, Fault> {
        let index = |picked: &Picked| Index {
            digest: picked.digest,
            entries: picked
                .stanzas(names)
                .filter_map(|stanza| Entry::parse(stanza, self.every_hash))
                .collect(),
        };
        let Some(stored) = derived.name(bytes) else {
            return Ok(index(&self.pick(bytes, names.iter().copied())?));
        };
        // The same bytes can be listed under names that decode them differently.
        let named =
            Digest::of(format!("{stored} {:?}", Compression::split(&self.name).1).as_bytes());
        let witness = witness(named, &self.signed);
        let shelf = derived.shelf.zip(self.signed.sha256);
        let variant = format!("entries-2-{witness}");
        derived.indexes.with(witness, |known| {
            if known.is_none() {
                *known = shelf
                    .and_then(|(shelf, digest)| {
                        Picked::decode(digest, &shelf.get(digest, &variant)?)
                    })
                    .map(Arc::new);
            }
            if let Some(picked) = known.as_ref().filter(|picked| picked.covers(names)) {
                return Ok(index(picked));
            }
            let earlier = known.iter().flat_map(|picked| picked.names());
            let all = names
                .iter()
                .copied()
                .chain(earlier)
                .chain(derived.foreseen.iter().map(String::as_str));
            // A limit that only other bundles' packages pass must not count for this one.
            let picked = match self.pick(bytes, all) {
                Err(Fault::Limit(_)) if derived.copies => self.pick(bytes, names.iter().copied()),
                picked => picked,
            }?;
            shelf
                .into_iter()
                .for_each(|(shelf, digest)| shelf.put(digest, &variant, &picked.encode()));
            Ok(index(known.insert(Arc::new(picked))))
        })
    }

    /// The scan runs beside the hashing, and its results are withheld until the hash holds.
    fn pick<'a>(
        &self,
        bytes: &(impl Readable + ?Sized),
        names: impl Iterator<Item = &'a str>,
    ) -> Result<Picked, Fault> {
        let compression = Compression::split(&self.name).1;
        if compression != Compression::None {
            // Here the signed size does not bound the work, so nothing is decoded before a hash holds.
            self.check(bytes.open()?)?;
        }
        let names: HashSet<String> = names.map(str::to_owned).collect();
        let mut checking = self.signed.checking(bytes.open()?);
        let scanned = picked::scan(
            Capped::new(compression.decoder(&mut checking)?, limits::INDEX),
            &names,
        );
        if let Err(fault @ (Fault::Limit(_) | Fault::Unreadable(_))) = &scanned
            && compression == Compression::None
        {
            return Err(fault.clone());
        }
        let digest = checking.finish()?;
        Ok(Picked::new(digest, names, scanned?))
    }
}

impl<Mark> Entry<Mark> {
    fn parse(stanza: Stanza<'_>, every_hash: bool) -> Option<Self> {
        let signed = || {
            let size = stanza.text("Size").and_then(|size| size.parse().ok());
            let size = size.ok_or_else(|| Fault::unusable("its index entry gives no size"))?;
            let mut signed = Checksums {
                size,
                ..Checksums::default()
            };
            for field in &["SHA256", "SHA512", "SHA1", "MD5sum"][..if every_hash { 4 } else { 2 }] {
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
