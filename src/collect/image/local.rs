//! An image on disk: an OCI layout or what `docker save` writes, as a folder or as an archive.

use std::collections::HashSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::archive::{Archive, compression_of_tar};
use super::blob::Blob;
use super::choice::{Chosen, Offer, choose};
use super::damage::{damaged, wrong_digest};
use super::documents::{Config, Descriptor, Document, SavedImage};
use super::layer::Layer;
use super::oci::{self, Blobs};
use super::platform::Platform;
use super::reference::Selector;
use crate::encoding::compression::Compression;
use crate::encoding::digest::Digest;
use crate::family::installed::if_present;
use crate::messages::error::{During, Error, Result};
use crate::messages::text;
use crate::resources::{disk, limits};

const LAYOUT_MARK: &str = "oci-layout";
const INDEX: &str = "index.json";
const SAVED_LIST: &str = "manifest.json";

pub(super) enum Local {
    /// By its real path.
    Folder(PathBuf),
    Archive(Archive),
}

/// Whether a path is a layout or a tar file, which nobody means as a root file system.
pub(crate) fn looks_like_an_image(path: &Path) -> bool {
    let is_layout = [LAYOUT_MARK, INDEX, "blobs"].map(|name| path.join(name).exists());
    let compression = disk::open_regular(path).and_then(|mut file| compression_of_tar(&mut file));
    // A root can have anything at its top, and no layout has these.
    let is_root = ["etc", "usr", "bin"].map(|name| path.join(name).exists());
    (!is_layout.contains(&false) && !is_root.contains(&true)) || matches!(compression, Ok(Some(_)))
}

impl Local {
    pub(super) fn open(path: &Path) -> Result<Self> {
        if path.is_dir() {
            Ok(Self::Folder(path.canonicalize().during("open", path)?))
        } else {
            Archive::open(path).map(Self::Archive)
        }
    }

    /// Docker 25 and later write both forms. The index is preferred, since it leads to a manifest.
    pub(super) fn choose(
        &self,
        selector: Option<&Selector>,
        platform: Option<&Platform>,
    ) -> Result<Chosen> {
        let (index, saved) = (self.top_document(INDEX)?, self.top_document(SAVED_LIST)?);
        if index.is_none() && saved.is_none() {
            return Err(Error::new(
                format!("it has neither {INDEX} nor {SAVED_LIST}, so it is not an image"),
                "For a root file system, such as `docker export` writes, unpack it and use --root.",
            ));
        }
        let top = match index.as_deref().map(Document::parse).transpose()? {
            Some(Document::Index(descriptors)) => descriptors,
            Some(Document::Manifest(_)) => return Err(damaged(format!("{INDEX} is no index"))),
            None => Vec::new(),
        };
        let saved = saved.as_deref().map(SavedImage::parse_list).transpose()?;
        let saved = (saved.into_iter().flatten()).map(|image| self.saved_offer(image));
        let saved: Vec<_> = saved.collect::<Result<_>>()?;
        if top.is_empty() {
            return self.resolve_saved(choose(saved, selector, platform)?);
        }
        let offers = oci::offers(self, top)?;
        self.check_forms_agree(&offers, &saved)?;
        let chosen = oci::resolve(self, choose(offers, selector, platform)?)?;
        match choose(saved, selector, Some(&chosen.platform)) {
            Ok(listed) if listed.digest != chosen.config => Err(damaged(format!(
                "{SAVED_LIST} and {INDEX} give different images for that choice"
            ))),
            _ => Ok(chosen),
        }
    }

    /// Some engines load by the index and others by the list, so the list may add no image.
    fn check_forms_agree(
        &self,
        offers: &[Offer<Descriptor>],
        saved: &[Offer<Saved>],
    ) -> Result<()> {
        let mut unmatched: HashSet<Digest> = saved.iter().map(|offer| offer.digest).collect();
        for offer in offers {
            if !unmatched.is_empty() {
                unmatched.remove(&oci::manifest(self, &offer.rest)?.config.sha256()?);
            }
        }
        if unmatched.is_empty() {
            return Ok(());
        }
        Err(damaged(format!(
            "{SAVED_LIST} lists an image that {INDEX} does not"
        )))
    }

    fn saved_offer(&self, image: SavedImage) -> Result<Offer<Saved>> {
        let name = &image.config;
        let bytes = self.document(name)?.ok_or_else(|| lacks(name))?;
        let digest = Digest::of(&bytes);
        // The file's name is the only digest that this form has for a configuration.
        let stem = name.strip_suffix(".json").unwrap_or(name);
        match stem.rsplit(['/', ':']).next().and_then(Digest::from_name) {
            Some(stated) if stated != digest => {
                return Err(wrong_digest("its configuration", stated, digest));
            }
            Some(_) => {}
            None => self.check_is_single(name)?,
        }
        let config = Config::parse(&bytes)?;
        let layers = image.layers.unwrap_or_default();
        config.check_layer_count(layers.len())?;
        Ok(Offer {
            names: image.repo_tags.unwrap_or_default(),
            digest,
            index: None,
            platform: config.platform,
            rest: layers.into_iter().zip(config.diff_ids).collect(),
        })
    }

    fn resolve_saved(&self, offer: Offer<Saved>) -> Result<Chosen> {
        let layer = |(name, diff_id): (String, Digest)| {
            Ok(Layer {
                blob: self.blob(&name)?.ok_or_else(|| lacks(&name))?,
                digest: None,
                diff_id,
            })
        };
        Ok(Chosen {
            index: None,
            manifest: None,
            config: offer.digest,
            platform: offer.platform,
            layers: offer.rest.into_iter().map(layer).collect::<Result<_>>()?,
        })
    }

    fn blob(&self, name: &str) -> Result<Option<Blob>> {
        let folder = match self {
            Self::Archive(archive) => return Ok(archive.blob(name)),
            Self::Folder(folder) => folder,
        };
        let path = folder.join(name);
        match if_present(path.canonicalize()).during("read", &path)? {
            Some(real) if !real.starts_with(folder) => Err(Error::new(
                format!("{} leads out of its folder", text::shortened(name, 200)),
                "Copy the image, so that its folder holds all its files.",
            )),
            real => (real.map(|real| Blob::whole_file(&real)).transpose()).during("read", &path),
        }
    }

    fn document(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let Some(blob) = self.blob(name)? else {
            return Ok(None);
        };
        limits::IMAGE_DOCUMENT.check(blob.size)?;
        match self {
            Self::Archive(archive) if blob.compression != Compression::None => {
                let not_json = || damaged(format!("{} is not JSON", text::shortened(name, 200)));
                let bytes = archive.kept_document(name).ok_or_else(not_json)?;
                Ok(Some(bytes.to_vec()))
            }
            _ => {
                let mut bytes = Vec::new();
                (blob
                    .open()
                    .and_then(|mut file| file.read_to_end(&mut bytes)))
                .during("read", &blob.file)?;
                Ok(Some(bytes))
            }
        }
    }

    fn top_document(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.check_is_single(name)?;
        self.document(name)
    }

    fn check_is_single(&self, name: &str) -> Result<()> {
        match self {
            Self::Archive(archive) => archive.check_is_single(name),
            Self::Folder(_) => Ok(()),
        }
    }
}

/// The path and the digest of each layer of a saved image.
type Saved = Vec<(String, Digest)>;

fn blob_name(sha256: Digest) -> String {
    format!("blobs/sha256/{sha256}")
}

fn lacks(name: &str) -> Error {
    damaged(format!("it lacks {}", text::shortened(name, 200)))
}

impl Blobs for Local {
    fn manifest(&self, sha256: Digest) -> Result<Vec<u8>> {
        let name = blob_name(sha256);
        self.document(&name)?.ok_or_else(|| lacks(&name))
    }

    fn config(&self, sha256: Digest) -> Result<Vec<u8>> {
        self.manifest(sha256)
    }

    fn layer(&self, sha256: Digest, _: u64) -> Result<Blob> {
        let name = blob_name(sha256);
        self.blob(&name)?.ok_or_else(|| lacks(&name))
    }

    fn was_left_out(&self, sha256: Digest) -> bool {
        matches!(self.blob(&blob_name(sha256)), Ok(None))
    }
}
