//! Checking what a source finds, and copying into the store what holds.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::source::{Offer, Source};
use crate::encoding::compression::Compression;
use crate::encoding::digest::Digest;
use crate::family::deb::prove::{Archive, Entry, Listing, Metadata, Signed, Unapproved, package};
use crate::messages::error::{Error, Result};
use crate::messages::progress::Progress;
use crate::retain::Found;
use crate::store::Store;
use crate::verify::bundle::{Blob, BlobKind};
use crate::verify::proof::{Fault, Reader, WantedMembers};
use crate::verify::trust::{Assessment, Check, Trust};

/// Metadata that parses, before its signatures are checked.
#[derive(Clone)]
pub(super) struct Parsed {
    pub(super) offer: Offer,
    pub(super) metadata: Metadata<Unapproved>,
    document: Vec<u8>,
    signature: Option<Vec<u8>>,
}

/// Metadata with no signature that is known to be bad.
pub(super) struct Text {
    pub(super) metadata: Metadata<Unapproved>,
    pub(super) assessment: Assessment,
    document: Vec<u8>,
    signature: Option<Vec<u8>>,
}

/// An index that holds, where a source has it.
pub(super) struct Scanned {
    pub(super) name: String,
    digest: Digest,
    size: u64,
    pub(super) found: Found,
    pub(super) entries: Vec<Entry<Unapproved>>,
}

/// An index under its metadata. It is copied only if a chain through it is kept.
pub(super) struct Listed {
    pub(super) text: Arc<Text>,
    pub(super) index: Scanned,
}

pub(super) struct Examiner<'a> {
    pub(super) store: &'a Store,
    pub(super) reader: &'a dyn Reader,
    pub(super) wanted: &'a WantedMembers,
    pub(super) progress: &'a dyn Progress,
}

/// Why evidence was left out, in words that are fit for a bundle: they name no path and no host.
pub(super) type Rejection = String;

impl Parsed {
    pub(super) fn digests(&self) -> (Digest, Option<Digest>) {
        (
            Digest::of(&self.document),
            self.signature.as_deref().map(Digest::of),
        )
    }
}

impl Examiner<'_> {
    /// Says that something was left out, unless it was only a guess. A damaged entry of the store
    /// is dropped.
    fn reject(&self, found: &Found, what: &str, why: impl std::fmt::Display) -> Option<Rejection> {
        match found {
            Found::Stored(digest, location)
                if location.path().starts_with(self.store.folder())
                    && self.store.drop_if_damaged(*digest) =>
            {
                self.progress
                    .notice(&format!("dropped a damaged entry from the store: {what}"));
                None
            }
            Found::File { by_name: false, .. } => None,
            _ => {
                self.progress.notice(&format!(
                    "left out {} ({what}): {why}",
                    found.path().display()
                ));
                Some(format!("{what} was left out: {why}"))
            }
        }
    }

    pub(super) fn parse(
        &self,
        offer: Offer,
        trust: &Trust<'_>,
    ) -> Result<Parsed, Option<Rejection>> {
        let read = |found: &Found| {
            let bytes = found
                .read()
                .map_err(|error| self.reject(found, "signed metadata", error))?;
            match found {
                Found::Stored(digest, _) if *digest != Digest::of(&bytes) => {
                    Err(self.reject(found, "signed metadata", "it contradicts its name"))
                }
                _ => Ok(bytes),
            }
        };
        let (document, signature) = (
            read(&offer.document)?,
            offer.signature.as_ref().map(read).transpose()?,
        );
        match Signed::new(&document, signature.as_deref())
            .and_then(|signed| Metadata::parse(signed, trust.purpose))
        {
            Ok(metadata) => Ok(Parsed {
                offer,
                metadata,
                document,
                signature,
            }),
            Err(fault) => Err(self.reject(
                offer.signature.as_ref().unwrap_or(&offer.document),
                "signed metadata",
                fault,
            )),
        }
    }

    /// Checks the signatures with whatever keys are at hand. A signer whose key is not stays in.
    pub(super) fn verify(
        &self,
        parsed: Parsed,
        trust: &Trust<'_>,
    ) -> Result<Text, Option<Rejection>> {
        let Parsed {
            offer,
            metadata,
            document,
            signature,
        } = parsed;
        let (assessment, _) = metadata.approve(trust);
        let any = |wanted: fn(&Check) -> bool| {
            assessment
                .signatures
                .iter()
                .any(|signature| wanted(&signature.check))
        };
        let is_guess = matches!(offer.signature, Some(Found::File { by_name: false, .. }));
        if is_guess && !any(|check| matches!(check, Check::Good(_))) {
            return Err(None);
        }
        if trust.voucher(&assessment).is_none() && any(|check| matches!(check, Check::Bad(_))) {
            let what = format!("the signed metadata of {}", metadata.heading().title);
            return Err(self.reject(
                &offer.document,
                &what,
                "a signature does not match the text",
            ));
        }
        Ok(Text {
            metadata,
            assessment,
            document,
            signature,
        })
    }

    /// The indexes that a text lists for some architectures; for each, the forms that are signed.
    pub(super) fn listings(
        metadata: &Metadata<Unapproved>,
        architectures: &BTreeSet<String>,
    ) -> Vec<Vec<Result<Listing<Unapproved>, Fault>>> {
        let is_wanted = |stem: &&str| {
            let fits = |architecture: &str| {
                architectures.is_empty()
                    || architecture == package::ANY_ARCHITECTURE
                    || architectures.contains(architecture)
            };
            !stem.contains("debian-installer/")
                && package::index_architecture(stem).is_none_or(fits)
        };
        let stems: BTreeSet<&str> = metadata
            .index_names()
            .map(|name| Compression::split(name).0)
            .filter(is_wanted)
            .collect();
        let forms = |stem: &str| {
            metadata
                .index_names()
                .filter(|name| Compression::split(name).0 == stem)
                .map(|name| metadata.listing(name))
                .collect()
        };
        stems.into_iter().map(forms).collect()
    }

    /// Finds one index in any of its signed forms. The uncompressed one comes first, and where it
    /// is signed it is the only one: every other form decodes to it.
    pub(super) fn scan(
        &self,
        sources: &[&dyn Source],
        parsed: &Parsed,
        forms: Vec<Result<Listing<Unapproved>, Fault>>,
        names: &HashSet<&str>,
    ) -> Result<Scanned, Option<Rejection>> {
        let title = &parsed.metadata.heading().title;
        let mut rejection = forms
            .iter()
            .find_map(|form| form.as_ref().err())
            .map(|fault| format!("an index of {title} proves nothing: {fault}"));
        for listing in forms
            .iter()
            .flatten()
            .filter(|listing| listing.signed().size > 0)
        {
            for found in sources
                .iter()
                .flat_map(|source| source.indexes(&parsed.offer, listing))
            {
                match check_served_form(&found, &forms)
                    .and_then(|()| listing.read(&found, names, self.reader))
                {
                    Ok(index) => {
                        let (name, size) = (listing.name().to_owned(), listing.signed().size);
                        return Ok(Scanned {
                            name,
                            digest: index.digest,
                            size,
                            found,
                            entries: index.entries,
                        });
                    }
                    Err(fault) => {
                        rejection = self
                            .reject(
                                &found,
                                &format!("the index {} of {title}", listing.name()),
                                fault,
                            )
                            .or(rejection)
                    }
                }
            }
            if Compression::split(listing.name()).1 == Compression::None {
                break;
            }
        }
        Err(rejection)
    }

    /// Finds an entry's archive and copies it into the store.
    pub(super) fn archive(
        &self,
        sources: &[&dyn Source],
        entry: &Entry<Unapproved>,
    ) -> Result<Result<Archive<Unapproved>, Option<Rejection>>> {
        let what = format!("the archive of {}", entry.package());
        let signed = match entry.signed() {
            Ok(signed) => signed,
            Err(fault) => return Ok(Err(Some(format!("{what} proves nothing: {fault}")))),
        };
        let mut rejection = None;
        for found in sources
            .iter()
            .flat_map(|source| source.archives(entry, signed))
        {
            match entry.open(
                &found,
                self.wanted.for_package(entry.package()),
                self.reader,
            ) {
                Ok(archive) => {
                    self.keep(
                        &found,
                        Blob {
                            kind: BlobKind::Archive,
                            sha256: archive.digest(),
                            size: archive.size(),
                        },
                    )?;
                    return Ok(Ok(archive));
                }
                Err(fault @ Fault::Contradicts(_)) => {
                    rejection = self.reject(&found, &what, fault).or(rejection)
                }
                // These are the signed bytes, so the fault is worth a word whatever their name.
                Err(fault) => rejection = self.reject(&Found::named(found.path()), &what, fault),
            }
        }
        Ok(Err(rejection))
    }

    /// Copies checked bytes into the store, unless it has them intact.
    fn keep(&self, found: &Found, blob: Blob) -> Result<Blob> {
        let is_from_store = match found {
            Found::Stored(_, location) => location.path().starts_with(self.store.folder()),
            Found::File { .. } => false,
        };
        if is_from_store
            || self
                .store
                .locate(blob.sha256)
                .is_some_and(|stored| stored.holds(blob.sha256))
        {
            return Ok(blob);
        }
        let reader = found
            .open()
            .map_err(|error| Error::io("read", found.path(), &error))?;
        if self.store.put(blob.kind, reader)? != blob {
            return Err(Error::new(
                format!("{} changed while it was read", found.path().display()),
                "Run the command again once nothing writes to it.",
            ));
        }
        Ok(blob)
    }

    /// Copies a text into the store; gives the blobs of the metadata and of a detached signature.
    pub(super) fn keep_text(&self, text: &Text) -> Result<(Blob, Option<Blob>)> {
        let signature = text
            .signature
            .as_ref()
            .map(|bytes| self.store.put_bytes(BlobKind::Signature, bytes));
        Ok((
            self.store.put_bytes(BlobKind::Metadata, &text.document)?,
            signature.transpose()?,
        ))
    }

    pub(super) fn keep_index(&self, index: &Scanned) -> Result<Blob> {
        self.keep(
            &index.found,
            Blob {
                kind: BlobKind::Index,
                sha256: index.digest,
                size: index.size,
            },
        )
    }
}

/// In a repository's tree, a compressed index has a signed hash of its own. The chain needs only
/// that of the decoded bytes, but apt refuses a repository in which either is wrong.
fn check_served_form(
    found: &Found,
    forms: &[Result<Listing<Unapproved>, Fault>],
) -> Result<(), Fault> {
    let Found::File {
        path, compression, ..
    } = found
    else {
        return Ok(());
    };
    match forms
        .iter()
        .flatten()
        .find(|form| form.needs_every_hash() && path.ends_with(form.name()))
    {
        Some(form) if *compression != Compression::None => {
            form.check(Found::named(path).open()?).map(drop)
        }
        _ => Ok(()),
    }
}
