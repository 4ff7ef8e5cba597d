//! Evidence that is already known by its digests: the store's, and a bundle's.

use std::collections::{BTreeMap, BTreeSet};

use super::source::{Offer, Source};
use crate::encoding::digest::Digest;
use crate::family::deb::prove::Unapproved;
use crate::family::deb::prove::{Entry, FAMILY, Listing};
use crate::retain::Found;
use crate::store::Store;
use crate::verify::bundle::{Blob, BlobKind, Bundle, Chain, IndexedChain, Location};
use crate::verify::proof::Checksums;
use crate::verify::trust::Keyring;

pub(super) struct Stored<'a> {
    name: &'static str,
    blobs: BTreeSet<Blob>,
    chains: Vec<IndexedChain>,
    locate: Box<dyn Fn(Digest) -> Option<Location> + Sync + 'a>,
}

fn of_this_family(chains: &[Chain]) -> impl Iterator<Item = IndexedChain> {
    chains
        .iter()
        .filter(|chain| chain.family == FAMILY)
        .filter_map(Chain::as_indexed)
}

impl<'a> Stored<'a> {
    pub(super) fn in_store(store: &'a Store) -> Self {
        let (mut blobs, mut chains) = (BTreeSet::new(), Vec::new());
        for record in store.records() {
            blobs.extend(record.blobs);
            chains.extend(of_this_family(&record.chains));
        }
        Self {
            name: "the store",
            blobs,
            chains,
            locate: Box::new(|digest| store.locate(digest)),
        }
    }

    /// A thin bundle's blobs are looked for in the store.
    pub(super) fn in_bundle(bundle: &'a Bundle, store: &'a Store) -> Self {
        Self {
            name: "the bundle",
            blobs: bundle.manifest.blobs.iter().copied().collect(),
            chains: of_this_family(&bundle.manifest.chains).collect(),
            locate: Box::new(|digest| {
                bundle
                    .blobs()
                    .get(&digest)
                    .cloned()
                    .or_else(|| store.locate(digest))
            }),
        }
    }

    fn find(&self, digest: Digest) -> Option<Found> {
        (self.locate)(digest).map(|location| Found::Stored(digest, location))
    }

    /// Without a signed SHA-256, any blob of the signed size may be the one.
    fn matching(&self, kind: BlobKind, signed: &Checksums) -> Vec<Found> {
        match signed.sha256 {
            Some(digest) => Vec::from_iter(self.find(digest)),
            None => self
                .blobs
                .iter()
                .filter(|blob| blob.kind == kind && blob.size == signed.size)
                .filter_map(|blob| self.find(blob.sha256))
                .collect(),
        }
    }
}

impl Source for Stored<'_> {
    fn name(&self) -> &str {
        self.name
    }

    fn keys(&self) -> Keyring {
        let mut keys = Keyring::default();
        for blob in self.blobs.iter().filter(|blob| blob.kind == BlobKind::Key) {
            let bytes = self.find(blob.sha256).and_then(|found| found.read().ok());
            let _ = bytes
                .filter(|bytes| Digest::of(bytes) == blob.sha256)
                .map(|bytes| keys.add(&bytes));
        }
        keys
    }

    fn offers(&self) -> Vec<Offer> {
        let mut texts: BTreeMap<(Digest, Option<Digest>), BTreeSet<String>> = BTreeMap::new();
        for chain in &self.chains {
            texts
                .entry((chain.metadata, chain.signature))
                .or_default()
                .extend(
                    chain
                        .indexes
                        .iter()
                        .flat_map(|index| &index.archives)
                        .map(|archive| archive.package.to_string()),
                );
        }
        let offer =
            |((document, signature), packages): ((Digest, Option<Digest>), BTreeSet<String>)| {
                let signature = match signature {
                    Some(signature) => Some(self.find(signature)?),
                    None => None,
                };
                Some(Offer {
                    document: self.find(document)?,
                    signature,
                    leads_to: packages.into_iter().collect(),
                })
            };
        texts.into_iter().filter_map(offer).collect()
    }

    fn indexes(&self, _: &Offer, listing: &Listing<Unapproved>) -> Vec<Found> {
        self.matching(BlobKind::Index, listing.signed())
    }

    fn archives(&self, _: &Entry<Unapproved>, signed: &Checksums) -> Vec<Found> {
        self.matching(BlobKind::Archive, signed)
    }
}
