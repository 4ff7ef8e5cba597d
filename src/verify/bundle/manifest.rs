//! `manifest.json`: what a bundle holds and where to look. All of it is a hint.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use super::Chain;
use crate::encoding::digest::Digest;
use crate::encoding::json;
use crate::messages::error::Result;
use crate::resources::limits;
use crate::verify::observation::PackageId;
use crate::verify::reason::Reason;

/// The feature that a manifest requires if it lists an attestation.
pub(super) const ATTESTATIONS: &str = "attestations";

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Manifest {
    pub(crate) format_version: u32,
    #[serde(default, deserialize_with = "json::list")]
    pub(crate) requires: Vec<String>,
    pub(crate) observation_sha256: Digest,
    #[serde(deserialize_with = "json::list")]
    pub(crate) blobs: Vec<Blob>,
    #[serde(deserialize_with = "json::list")]
    pub(crate) chains: Vec<Chain>,
    #[serde(default, deserialize_with = "json::list")]
    pub(crate) gaps: Vec<Gap>,
}

/// Digest and size are those of the publisher's bytes, however the blob is stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Blob {
    pub(crate) kind: BlobKind,
    pub(crate) sha256: Digest,
    pub(crate) size: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub(crate) enum BlobKind {
    Key,
    Metadata,
    Signature,
    Index,
    Archive,
    /// A DSSE envelope or a Sigstore bundle. It is on no chain, since it names its own subjects.
    Attestation,
}

/// Why `retain` kept nothing for a package.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Gap {
    /// The package's family. If this is absent, it is the first one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) family: Option<String>,
    pub(crate) package: PackageId,
    #[serde(deserialize_with = "json::name")]
    pub(crate) reason: String,
    pub(crate) detail: String,
    /// A signed index listed the version, and downloading was turned off.
    #[serde(default, skip_serializing_if = "json::is_false")]
    pub(crate) not_downloaded: bool,
}

impl Gap {
    pub(crate) fn new(family: &str, package: &PackageId, reason: Reason, detail: &str) -> Self {
        Self {
            family: Some(family.to_owned()),
            package: package.clone(),
            reason: reason.name().to_owned(),
            detail: detail.to_owned(),
            not_downloaded: false,
        }
    }
}

impl BlobKind {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Key => "key",
            Self::Metadata => "metadata",
            Self::Signature => "signature",
            Self::Index => "index",
            Self::Archive => "archive",
            Self::Attestation => "attestation",
        }
    }
}

impl Manifest {
    pub(crate) fn from_json(bytes: &[u8]) -> Result<Self> {
        let manifest: Self = json::read(bytes, "manifest", &[ATTESTATIONS])?;
        manifest.check()?;
        Ok(manifest)
    }

    /// Every blob that is listed or linked, with its role.
    pub(crate) fn named_blobs(&self) -> BTreeMap<Digest, BlobKind> {
        let listed = self.blobs.iter().map(|blob| (blob.sha256, blob.kind));
        listed
            .chain(self.chains.iter().flat_map(Chain::blobs))
            .collect()
    }

    pub(crate) fn blobs_of(&self, kind: BlobKind) -> impl Iterator<Item = &Blob> {
        self.blobs.iter().filter(move |blob| blob.kind == kind)
    }

    fn check(&self) -> Result<()> {
        limits::CHAINS.check(self.blobs_of(BlobKind::Attestation).count())?;
        limits::CHAINS.check(self.chains.len())?;
        limits::LIST.check(self.chains.iter().flat_map(Chain::blobs).count())?;
        let mut links: BTreeMap<Digest, u64> = BTreeMap::new();
        self.chains
            .iter()
            .flat_map(Chain::archives)
            .for_each(|(_, sha256)| *links.entry(sha256).or_default() += 1);
        limits::ARCHIVE_LINKS.check(links.into_values().max().unwrap_or(0))?;
        let indexes = self
            .blobs
            .iter()
            .filter(|blob| blob.kind == BlobKind::Index);
        limits::ALL_INDEXES
            .check(indexes.fold(0_u64, |sum, blob| sum.saturating_add(blob.size)))?;
        let mut seen = HashSet::new();
        for blob in &self.blobs {
            match blob.kind {
                BlobKind::Key => limits::BUNDLE_KEYS,
                BlobKind::Metadata | BlobKind::Signature | BlobKind::Attestation => {
                    limits::METADATA
                }
                BlobKind::Index => limits::INDEX,
                BlobKind::Archive => limits::ARCHIVE,
            }
            .check(blob.size)?;
            if !seen.insert(blob.sha256) {
                return Err(super::damaged(format!(
                    "the manifest lists the blob {} twice",
                    blob.sha256
                )));
            }
        }
        Ok(())
    }
}
