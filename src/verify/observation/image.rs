//! The container image that a root at rest was read from.

use serde::{Deserialize, Serialize};

use crate::encoding::digest::Digest;
use crate::encoding::json;

/// What identifies a container image. Each digest was computed from the bytes that were read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Image {
    /// Of its manifest: the digest by which a registry knows it. Absent for an archive that has no
    /// manifest, as from Docker before version 25.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manifest: Option<Digest>,
    /// Of the index that it was chosen from. The other images of that index were not read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub index: Option<Digest>,
    /// Of its configuration: what Docker calls the image's ID.
    pub config: Digest,
    /// Such as `linux/arm64`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub platform: Option<String>,
    /// The digests of its layers, the lowest first: as its manifest names them or, without one, as
    /// its configuration does.
    #[serde(deserialize_with = "json::list")]
    pub layers: Vec<Digest>,
}

impl Image {
    /// That of its manifest or, without one, of its configuration.
    pub fn digest(&self) -> Digest {
        self.manifest.unwrap_or(self.config)
    }
}
