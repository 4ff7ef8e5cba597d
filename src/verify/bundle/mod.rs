//! The bundle format: a folder, or the same as one tar file. `docs/formats.md` describes it.

mod chain;
mod location;
mod manifest;
mod read;
pub(crate) mod reproduction;

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::Path;

pub(crate) use self::chain::{ArchiveLink, Chain, IndexLink, IndexedChain, Link};
pub(crate) use self::location::{FileIdentity, Location};
pub(crate) use self::manifest::{Blob, BlobKind, Gap, Manifest};
use crate::encoding::digest::Digest;
use crate::encoding::json;
use crate::messages::error::{Error, Result};
use crate::resources::limits;

pub(crate) const MANIFEST: &str = "manifest.json";
pub(crate) const OBSERVATION: &str = "observation.json";
pub(crate) const VERDICT: &str = "verdict.json";
pub(crate) const POLICY: &str = "policy.toml";
pub(crate) const BLOBS: &str = "blobs/sha256";
/// Ends the name of a blob that is stored compressed.
pub(crate) const COMPRESSED: &str = ".zst";

/// An observation with the evidence that was retained for it. Opening one checks its form and
/// believes none of its content.
#[derive(Debug)]
pub struct Bundle {
    pub(crate) manifest: Manifest,
    pub(crate) manifest_bytes: Vec<u8>,
    pub(crate) observation_bytes: Vec<u8>,
    blobs: BTreeMap<Digest, Location>,
    verdict: Option<Location>,
    policy: Option<Location>,
    /// Absent until it is written.
    observation: Option<Location>,
}

impl Bundle {
    /// Opens a bundle folder or tar file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        read::open(path.as_ref())
    }

    /// Opens a bundle from the bytes of its tar file.
    pub fn from_bytes(tar: impl Into<Vec<u8>>) -> Result<Self, Error> {
        read::from_bytes(tar.into())
    }

    /// Takes the blobs that the bundle lacks from a store, as a thin bundle needs.
    pub fn with_store(mut self, store: impl AsRef<Path>) -> Result<Self, Error> {
        let store = store.as_ref();
        let folders = [store.join(BLOBS), store.join("store").join(BLOBS)];
        let Some(folder) = folders.iter().find(|folder| folder.is_dir()) else {
            return Err(Error::new(
                format!(
                    "{} is not a store: it has no {BLOBS} folder",
                    store.display()
                ),
                "`distproof store list` prints where the store is.",
            ));
        };
        for digest in self.manifest.named_blobs().into_keys() {
            if !self.blobs.contains_key(&digest) {
                self.blobs
                    .extend(Location::in_folder(folder, digest).map(|location| (digest, location)));
            }
        }
        Ok(self)
    }

    /// The digest of the manifest, which the folder, tar and thin forms share.
    pub fn digest(&self) -> Digest {
        Digest::of(&self.manifest_bytes)
    }

    /// What `sha256sum` gives for a bundle that is one tar file.
    pub(crate) fn tar_file_digest(&self) -> Option<Digest> {
        let (digest, _) = self
            .observation
            .as_ref()?
            .open_tar_file()?
            .and_then(Digest::of_reader)
            .ok()?;
        Some(digest)
    }

    /// A thin bundle in memory.
    pub(crate) fn assemble(
        observation_bytes: Vec<u8>,
        blobs: Vec<Blob>,
        chains: Vec<Chain>,
        gaps: Vec<Gap>,
    ) -> Result<Self> {
        let has_attestations = blobs.iter().any(|blob| blob.kind == BlobKind::Attestation);
        let manifest_bytes = json::write(&Manifest {
            format_version: json::FORMAT_VERSION,
            requires: Vec::from_iter(has_attestations.then(|| manifest::ATTESTATIONS.to_owned())),
            observation_sha256: Digest::of(&observation_bytes),
            blobs,
            chains,
            gaps,
        })?;
        limits::MANIFEST.check(manifest_bytes.len())?;
        let manifest = Manifest::from_json(&manifest_bytes)?;
        Ok(Self {
            manifest,
            manifest_bytes,
            observation_bytes,
            blobs: BTreeMap::new(),
            verdict: None,
            policy: None,
            observation: None,
        })
    }

    /// Whether a path has the outward form of a bundle.
    pub(crate) fn is_at(path: &Path) -> bool {
        read::is_tar(path)
            || [MANIFEST, OBSERVATION]
                .iter()
                .all(|name| path.join(name).exists())
    }

    /// The names of the packages that the manifest mentions.
    pub(crate) fn package_names(&self) -> impl Iterator<Item = &str> {
        let linked = self
            .manifest
            .chains
            .iter()
            .flat_map(Chain::archives)
            .map(|(package, _)| package);
        linked
            .chain(self.manifest.gaps.iter().map(|gap| &gap.package))
            .map(|package| package.name.as_str())
    }

    pub(crate) fn blobs(&self) -> &BTreeMap<Digest, Location> {
        &self.blobs
    }

    pub(crate) fn observation_location(&self) -> Option<&Location> {
        self.observation.as_ref()
    }

    /// What the bundle's author says was concluded.
    pub(crate) fn stored_verdict(&self) -> Option<io::Result<impl Read>> {
        self.verdict.as_ref().map(Location::open)
    }

    /// The policy under which the bundle's author says it was checked. No replay reads it.
    pub(crate) fn stored_policy(&self) -> Option<io::Result<impl Read>> {
        self.policy.as_ref().map(Location::open)
    }
}

/// A blob's digest, and whether it is stored compressed.
pub(crate) fn parse_blob_name(name: &str) -> Option<(Digest, bool)> {
    let digits = name.strip_suffix(COMPRESSED);
    Some((Digest::from_name(digits.unwrap_or(name))?, digits.is_some()))
}

fn damaged(cause: impl Into<String>) -> Error {
    Error::new(
        cause,
        "The bundle is damaged or was not made by distproof; get it again from whoever made it.",
    )
}
