//! The JSON documents that describe an image: index, manifest, configuration, and the list in an
//! archive of `docker save`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::damage::{damaged, wrong_digest};
use super::platform::Platform;
use crate::encoding::digest::Digest;
use crate::encoding::json;
use crate::messages::error::{Error, Result};
use crate::messages::text;
use crate::resources::limits;

pub(super) const INDEX_TYPES: [&str; 2] = [
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
];
pub(super) const MANIFEST_TYPES: [&str; 2] = [
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
];
const CONFIG_TYPES: [&str; 2] = [
    "application/vnd.oci.image.config.v1+json",
    "application/vnd.docker.container.image.v1+json",
];
/// The annotations in which a layout names its images.
const NAME_ANNOTATIONS: [&str; 2] = [
    "org.opencontainers.image.ref.name",
    "io.containerd.image.name",
];

/// A pointer to a blob.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Descriptor {
    media_type: Option<String>,
    artifact_type: Option<String>,
    digest: String,
    pub(super) size: u64,
    pub(super) platform: Option<Platform>,
    annotations: Option<BTreeMap<String, String>>,
}

pub(super) enum Document {
    Index(Vec<Descriptor>),
    Manifest(Box<Manifest>),
}

pub(super) struct Manifest {
    pub(super) config: Descriptor,
    pub(super) layers: Vec<Descriptor>,
}

pub(super) struct Config {
    pub(super) platform: Platform,
    /// The digests of the decompressed layers, the lowest first.
    pub(super) diff_ids: Vec<Digest>,
}

/// One image in the `manifest.json` of `docker save`. It names its parts by their paths.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct SavedImage {
    pub(super) config: String,
    pub(super) repo_tags: Option<Vec<String>>,
    pub(super) layers: Option<Vec<String>>,
}

impl Descriptor {
    /// For a document that was asked for by its tag, and so has no descriptor yet.
    pub(super) fn of(document: &[u8]) -> Self {
        Self {
            media_type: None,
            artifact_type: None,
            digest: format!("sha256:{}", Digest::of(document)),
            size: document.len() as u64,
            platform: None,
            annotations: None,
        }
    }

    pub(super) fn sha256(&self) -> Result<Digest> {
        digest(&self.digest)
    }

    pub(super) fn names(&self) -> Vec<String> {
        let value = |key: &&str| self.annotations.as_ref()?.get(*key).cloned();
        NAME_ANNOTATIONS.iter().filter_map(value).collect()
    }

    /// Whether it points to a signature, an attestation or the like, which no engine runs.
    pub(super) fn is_attachment(&self) -> bool {
        let is_other = |kind: &String| !CONFIG_TYPES.contains(&kind.as_str());
        match &self.platform {
            Some(platform) => platform.marks_an_attestation(),
            None => self.artifact_type.as_ref().is_some_and(is_other),
        }
    }

    pub(super) fn is_of_a_manifest(&self) -> bool {
        (self.media_type.as_deref()).is_some_and(|kind| MANIFEST_TYPES.contains(&kind))
    }

    pub(super) fn check_size(&self, what: &str, found: u64) -> Result<()> {
        if found == self.size {
            return Ok(());
        }
        Err(damaged(format!(
            "{what} sha256:{} should have {} bytes, and has {found}",
            self.sha256()?,
            self.size
        )))
    }

    /// Holds a document against this descriptor.
    pub(super) fn check(&self, what: &str, bytes: &[u8]) -> Result<()> {
        let (stated, found) = (self.sha256()?, Digest::of(bytes));
        if stated != found {
            return Err(wrong_digest(what, stated, found));
        }
        self.check_size(what, bytes.len() as u64)
    }
}

impl Document {
    pub(super) fn parse(bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Either {
            schema_version: Option<u64>,
            manifests: Option<Vec<Descriptor>>,
            config: Option<Descriptor>,
            layers: Option<Vec<Descriptor>>,
        }
        let fields = [
            "manifests",
            "config",
            "layers",
            "digest",
            "mediaType",
            "artifactType",
            "platform",
            "os",
            "architecture",
            "variant",
        ];
        let either: Either = parse(bytes, "manifest or index", &fields)?;
        if either.schema_version == Some(1) {
            return Err(Error::new(
                "its manifest has Docker's old schema 1",
                "Convert it with `skopeo copy`, or build it again.",
            ));
        }
        match (either.manifests, either.config, either.layers) {
            (manifests, None, None) => Ok(Self::Index(manifests.unwrap_or_default())),
            (None, Some(config), layers) => {
                let layers = layers.unwrap_or_default();
                Ok(Self::Manifest(Box::new(Manifest { config, layers })))
            }
            _ => Err(damaged(
                "a document is neither just an index nor just a manifest",
            )),
        }
    }
}

impl Manifest {
    /// Registries also hold charts, signatures and other things that have a manifest.
    pub(super) fn is_of_an_image(&self) -> bool {
        (self.config.media_type.as_deref()).is_none_or(|kind| CONFIG_TYPES.contains(&kind))
    }
}

impl Config {
    pub(super) fn parse(bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Stored {
            rootfs: Option<RootFs>,
        }
        #[derive(Deserialize)]
        struct RootFs {
            diff_ids: Option<Vec<String>>,
        }
        let fields = ["rootfs", "diff_ids", "os", "architecture", "variant"];
        let Stored { rootfs } = parse(bytes, "configuration", &fields)?;
        let diff_ids = rootfs.and_then(|rootfs| rootfs.diff_ids);
        Ok(Self {
            platform: parse(bytes, "configuration", &[])?,
            diff_ids: (diff_ids.iter().flatten().map(|id| digest(id))).collect::<Result<_>>()?,
        })
    }

    /// Fails unless the image has as many layers as this has digests.
    pub(super) fn check_layer_count(&self, count: usize) -> Result<()> {
        limits::IMAGE_LAYERS.check(count)?;
        if count == self.diff_ids.len() {
            return Ok(());
        }
        Err(damaged(format!(
            "it has {}, and its configuration lists {}",
            text::counted(count, "layer"),
            self.diff_ids.len()
        )))
    }
}

impl SavedImage {
    pub(super) fn parse_list(bytes: &[u8]) -> Result<Vec<Self>> {
        let list: Vec<Self> = parse(bytes, "manifest.json", &["Config", "RepoTags", "Layers"])?;
        limits::IMAGE_DOCUMENTS.check(list.len())?;
        Ok(list)
    }
}

/// Only the canonical spelling, since a digest becomes part of a path or of an address.
pub(super) fn digest(spelled: &str) -> Result<Digest> {
    let sha256 = spelled.strip_prefix("sha256:").and_then(Digest::from_name);
    sha256.ok_or_else(|| {
        Error::new(
            format!(
                "\"{}\" is not a SHA-256 digest",
                text::shortened(spelled, 80)
            ),
            "An image must name its parts by \"sha256:\" and 64 lower-case hexadecimal digits.",
        )
    })
}

fn parse<T: DeserializeOwned>(bytes: &[u8], what: &str, fields: &[&str]) -> Result<T> {
    let invalid = |error: serde_json::Error| {
        let why = text::shortened(&error.to_string(), 200);
        damaged(format!("its {what} is not valid: {why}"))
    };
    json::check_shape(bytes)?;
    if let Some(key) = misspelled(&serde_json::from_slice(bytes).map_err(invalid)?, fields) {
        return Err(damaged(format!(
            "its {what} has the field \"{key}\", which programs read in different ways"
        )));
    }
    serde_json::from_slice(bytes).map_err(invalid)
}

/// Engines are written in Go, which takes `Layers` for `layers`. An image could use that to give
/// them other layers than those that were checked.
fn misspelled(value: &Value, fields: &[&str]) -> Option<String> {
    let in_field = |(key, value): (&String, &Value)| {
        let folded = key.to_lowercase().to_uppercase();
        if fields.contains(&key.as_str()) {
            misspelled(value, fields)
        } else {
            let is_alike = |field: &&str| field.eq_ignore_ascii_case(&folded);
            fields.iter().any(is_alike).then(|| key.clone())
        }
    };
    match value {
        Value::Array(items) => items.iter().find_map(|item| misspelled(item, fields)),
        Value::Object(object) => object.iter().find_map(in_field),
        _ => None,
    }
}
