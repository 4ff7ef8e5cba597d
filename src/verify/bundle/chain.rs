//! A chain as a manifest or a store lists it: which blobs belong together. All of it is a hint.
//!
//! A chain is a tree of links, of any depth. The common one, with signed metadata, indexes and
//! archives, has a shorter spelling in JSON: [`IndexedChain`].

use serde::{Deserialize, Serialize};

use super::BlobKind;
use crate::encoding::digest::Digest;
use crate::encoding::json;
use crate::verify::observation::PackageId;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(try_from = "StoredChain", into = "StoredChain")]
pub(crate) struct Chain {
    pub(crate) family: String,
    pub(crate) links: Vec<Link>,
}

/// One blob, and those that it vouches for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Link {
    pub(crate) kind: BlobKind,
    pub(crate) sha256: Digest,
    /// The name under which the link above lists it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) name: Option<String>,
    /// The package whose files it describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) package: Option<PackageId>,
    #[serde(
        default,
        deserialize_with = "json::list",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub(crate) below: Vec<Link>,
}

/// Signed metadata that lists indexes, which list archives.
#[derive(Debug, Clone)]
pub(crate) struct IndexedChain {
    pub(crate) metadata: Digest,
    /// Present when the signature is a file of its own.
    pub(crate) signature: Option<Digest>,
    pub(crate) indexes: Vec<IndexLink>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct IndexLink {
    /// The path under which the signed text lists it.
    #[serde(deserialize_with = "json::name")]
    pub(crate) name: String,
    pub(crate) sha256: Digest,
    #[serde(deserialize_with = "json::list")]
    pub(crate) archives: Vec<ArchiveLink>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct ArchiveLink {
    pub(crate) package: PackageId,
    pub(crate) sha256: Digest,
}

/// A chain has either `metadata` and `indexes`, or `links`.
#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct StoredChain {
    #[serde(deserialize_with = "json::name")]
    family: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    metadata: Option<Digest>,
    /// Present when the signature is a file of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    signature: Option<Digest>,
    #[serde(
        default,
        deserialize_with = "json::optional_list",
        skip_serializing_if = "Option::is_none"
    )]
    indexes: Option<Vec<IndexLink>>,
    #[serde(
        default,
        deserialize_with = "json::list",
        skip_serializing_if = "Vec::is_empty"
    )]
    links: Vec<Link>,
}

impl Link {
    pub(crate) fn new(kind: BlobKind, sha256: Digest) -> Self {
        Self {
            kind,
            sha256,
            name: None,
            package: None,
            below: Vec::new(),
        }
    }
}

impl Chain {
    /// Every link, each before those below it.
    pub(crate) fn all_links(&self) -> impl Iterator<Item = &Link> {
        let mut pending: Vec<&Link> = self.links.iter().rev().collect();
        std::iter::from_fn(move || {
            let link = pending.pop()?;
            pending.extend(link.below.iter().rev());
            Some(link)
        })
    }

    /// Each package, with the blob that describes its files.
    pub(crate) fn archives(&self) -> impl Iterator<Item = (&PackageId, Digest)> {
        self.all_links()
            .filter_map(|link| Some((link.package.as_ref()?, link.sha256)))
    }

    /// Each blob that the chain names, with the role that it has there.
    pub(crate) fn blobs(&self) -> impl Iterator<Item = (Digest, BlobKind)> {
        self.all_links().map(|link| (link.sha256, link.kind))
    }

    /// `None` if the chain has another shape.
    pub(crate) fn as_indexed(&self) -> Option<IndexedChain> {
        let archive = |link: &Link| {
            Some(ArchiveLink {
                package: link.package.clone()?,
                sha256: link.sha256,
            })
        };
        let index = |link: &Link| {
            let archives = link.below.iter().map(archive).collect::<Option<_>>()?;
            Some(IndexLink {
                name: link.name.clone()?,
                sha256: link.sha256,
                archives,
            })
        };
        let (metadata, beside) = self.links.split_first()?;
        let indexed = IndexedChain {
            metadata: metadata.sha256,
            signature: beside.first().map(|signature| signature.sha256),
            indexes: metadata.below.iter().map(index).collect::<Option<_>>()?,
        };
        // The short spelling serves only if nothing is lost in it.
        (indexed.clone().into_chain(&self.family) == *self).then_some(indexed)
    }
}

impl IndexedChain {
    pub(crate) fn into_chain(self, family: &str) -> Chain {
        let archive = |archive: ArchiveLink| Link {
            package: Some(archive.package),
            ..Link::new(BlobKind::Archive, archive.sha256)
        };
        let index = |index: IndexLink| Link {
            name: Some(index.name),
            below: index.archives.into_iter().map(archive).collect(),
            ..Link::new(BlobKind::Index, index.sha256)
        };
        let mut links = vec![Link {
            below: self.indexes.into_iter().map(index).collect(),
            ..Link::new(BlobKind::Metadata, self.metadata)
        }];
        links.extend(
            self.signature
                .map(|signature| Link::new(BlobKind::Signature, signature)),
        );
        Chain {
            family: family.to_owned(),
            links,
        }
    }
}

impl TryFrom<StoredChain> for Chain {
    type Error = &'static str;

    fn try_from(stored: StoredChain) -> Result<Self, Self::Error> {
        let StoredChain {
            family,
            metadata,
            signature,
            indexes,
            links,
        } = stored;
        match (metadata, indexes, links.is_empty()) {
            (Some(metadata), Some(indexes), true) => Ok(IndexedChain {
                metadata,
                signature,
                indexes,
            }
            .into_chain(&family)),
            (None, None, false) => Ok(Self { family, links }),
            _ => Err("a chain has either `metadata` and `indexes`, or `links`"),
        }
    }
}

impl From<Chain> for StoredChain {
    fn from(chain: Chain) -> Self {
        match chain.as_indexed() {
            Some(indexed) => Self {
                family: chain.family,
                metadata: Some(indexed.metadata),
                signature: indexed.signature,
                indexes: Some(indexed.indexes),
                links: Vec::new(),
            },
            None => Self {
                family: chain.family,
                metadata: None,
                signature: None,
                indexes: None,
                links: chain.links,
            },
        }
    }
}
