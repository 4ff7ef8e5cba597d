//! The archives, signed lists of sums and attestations that are at hand.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

use crate::encoding::compression::Compression;
use crate::encoding::digest::Digest;
use crate::family::generic::prove::FAMILY;
use crate::family::generic::prove::archive::ZIP_MAGIC;
use crate::family::generic::prove::sums::{self, Sums};
use crate::messages::error::Result;
use crate::retain::provenance::{Attestations, forms};
use crate::retain::{Found, Holdings, Request};
use crate::verify::bundle::{BlobKind, Chain};
use crate::verify::proof::signed::{BEGIN_MESSAGE, BEGIN_SIGNATURE};
use crate::verify::proof::{Checksums, locked};
use crate::verify::trust::{Check, Hash, Trust};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Archive,
    Attestations,
    /// A list of sums that is signed in the clear.
    SignedList,
    List,
    Signature,
}

pub(super) struct Sources<'a> {
    pub(super) holdings: Holdings<'a, Form>,
    pub(super) attestations: Attestations,
    /// Hashing them is costly, so it is done only if a rule needs them.
    loose_archives: OnceLock<Vec<Measured>>,
}

#[derive(Clone)]
pub(super) struct Measured {
    pub(super) found: Found,
    pub(super) sha256: Digest,
    pub(super) checksums: Checksums,
}

#[derive(Clone)]
pub(super) struct List {
    pub(super) text: Found,
    /// Absent if the list is signed in the clear.
    pub(super) signature: Option<Found>,
    pub(super) sums: Arc<Sums>,
}

/// An archive, with the list that has it if a publisher is to vouch for it.
pub(super) struct Candidate {
    pub(super) archive: Measured,
    pub(super) list: Option<List>,
}

fn recognise(head: &[u8]) -> Option<Form> {
    // A packet of a binary signature begins with one of these.
    const SIGNATURE_TAGS: [u8; 4] = [0x88, 0x89, 0x8a, 0xc2];
    let is_tar = head.get(257..262) == Some(b"ustar");
    if is_tar || head.starts_with(ZIP_MAGIC) || Compression::sniff(head) != Compression::None {
        Some(Form::Archive)
    } else if forms::recognises(head) {
        Some(Form::Attestations)
    } else if head.starts_with(BEGIN_SIGNATURE) || SIGNATURE_TAGS.contains(head.first()?) {
        Some(Form::Signature)
    } else if head.starts_with(BEGIN_MESSAGE) {
        Some(Form::SignedList)
    } else {
        sums::entries(head).next().map(|_| Form::List)
    }
}

impl<'a> Sources<'a> {
    /// Also gives `trust` the keys that are at hand, if a publisher's list could need them.
    pub(super) fn gather(
        from: &'a [PathBuf],
        trust: &mut Trust<'_>,
        request: &Request<'a>,
    ) -> Result<Self> {
        let holdings = Holdings::gather(FAMILY, from, request.store, recognise)?;
        if !trust.policy.archives.is_empty() {
            trust.supply(&holdings.keys(&[]));
        }
        Ok(Self {
            attestations: Attestations::at_hand(
                &holdings,
                Form::Attestations,
                trust.policy,
                request,
            ),
            holdings,
            loose_archives: OnceLock::new(),
        })
    }

    pub(super) fn loose_archives(&self) -> &[Measured] {
        self.loose_archives.get_or_init(|| {
            let paths = self.holdings.loose(Form::Archive);
            paths
                .par_iter()
                .filter_map(|path| Measured::of(Found::named(path)))
                .collect()
        })
    }

    /// The archives of these chains that are still there, each once.
    pub(super) fn archives_in(&self, chains: &[Chain]) -> Vec<Measured> {
        let links = chains.iter().flat_map(Chain::all_links);
        let archives = links.filter(|link| link.kind == BlobKind::Archive);
        let found: BTreeMap<Digest, Found> = archives
            .filter_map(|link| Some((link.sha256, self.holdings.find(link.sha256)?)))
            .collect();
        found.into_values().filter_map(Measured::of).collect()
    }

    /// Every list, with the signature that fits it best.
    pub(super) fn lists(&self, trust: &Trust<'_>) -> Vec<List> {
        let holdings = &self.holdings;
        let signatures = holdings.loose(Form::Signature);
        let with_signature = |text: &Path| {
            let is_beside = |signature: &Path| signature.with_extension("") == text;
            let read = |signature: &&Path| {
                let list = List::read(Found::named(text), Some(Found::named(signature)), trust)?;
                let mut checks = list.sums.assessment.signatures.iter();
                let is_good = checks.any(|signature| matches!(signature.check, Check::Good(_)));
                (is_good || is_beside(signature)).then_some((is_good, list))
            };
            let best = signatures
                .iter()
                .filter_map(read)
                .max_by_key(|(is_good, _)| *is_good);
            best.map(|(_, list)| list)
        };
        let in_chain = |chain: &Chain| {
            let (text, beside) = chain
                .links
                .split_first()
                .filter(|(top, _)| top.kind == BlobKind::Metadata)?;
            let signature = beside.first().and_then(|link| holdings.find(link.sha256));
            List::read(holdings.find(text.sha256)?, signature, trust)
        };
        let clear = holdings.loose(Form::SignedList).into_iter();
        let chains = holdings.given_chains.iter().chain(&holdings.stored_chains);
        (holdings
            .loose(Form::List)
            .into_iter()
            .filter_map(with_signature))
        .chain(clear.filter_map(|path| List::read(Found::named(path), None, trust)))
        .chain(chains.filter_map(in_chain))
        .filter(|list| !list.sums.entries.is_empty())
        .collect()
    }
}

impl Measured {
    pub(super) fn of(found: Found) -> Option<Self> {
        let (sha256, checksums) = locked::measure(found.open().ok()?).ok()?;
        Some(Self {
            found,
            sha256,
            checksums,
        })
    }

    pub(super) fn hashes(&self) -> impl Iterator<Item = Hash> {
        Hash::both(self.sha256, self.checksums.sha512.as_deref())
    }
}

impl List {
    fn read(text: Found, signature: Option<Found>, trust: &Trust<'_>) -> Option<Self> {
        let signature_bytes = signature.as_ref().map(Found::read).transpose().ok()?;
        let sums = Sums::read(&text.read().ok()?, signature_bytes.as_deref(), trust).ok()?;
        Some(Self {
            text,
            signature,
            sums: Arc::new(sums),
        })
    }

    pub(super) fn names_of(&self, archive: &Measured) -> Vec<&str> {
        self.sums
            .names_of(archive.sha256, archive.checksums.sha512.as_deref())
    }
}
