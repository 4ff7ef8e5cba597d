//! Pulling an image by the OCI distribution specification. The layers stay as the registry serves
//! them, in a temporary folder.

pub(super) mod challenge;
mod credentials;
mod session;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use self::session::Session;
use super::blob::Blob;
use super::choice::{Chosen, choose};
use super::damage::{damaged, wrong_digest};
use super::documents::{self, Descriptor, INDEX_TYPES, MANIFEST_TYPES};
use super::oci::{self, Blobs};
use super::platform::Platform;
use super::reference::{Repository, Selector};
use crate::encoding::digest::Digest;
use crate::messages::error::{During, Error, Result};
use crate::resources::{disk, limits};

/// The header in which a registry states the digest of a manifest.
const CONTENT_DIGEST: &str = "docker-content-digest";

/// Dropping it removes what it has downloaded.
pub(super) struct Registry {
    session: Session,
    /// Each blob is downloaded once, however often the image names it.
    downloads: Mutex<HashMap<Digest, Arc<OnceLock<Result<Blob>>>>>,
}

impl Registry {
    pub(super) fn new(repository: &Repository, timeout: Duration) -> Result<Self> {
        Ok(Self {
            session: Session::new(repository, timeout)?,
            downloads: Mutex::default(),
        })
    }

    pub(super) fn choose(
        &self,
        selector: &Selector,
        platform: Option<&Platform>,
    ) -> Result<Chosen> {
        let (blob, stated) = match selector {
            Selector::Tag(tag) => self.download_manifest(tag)?,
            Selector::Digest(digest) => {
                let (blob, _) = self.download_manifest(&format!("sha256:{digest}"))?;
                (blob, Some(*digest))
            }
        };
        let top = Descriptor::of(&disk::read(&blob.file, limits::IMAGE_DOCUMENT)?);
        let found = top.sha256()?;
        if let Some(stated) = stated.filter(|stated| *stated != found) {
            return Err(wrong_digest("the registry's manifest", stated, found));
        }
        self.once(found, || Ok(blob))?;
        oci::resolve(self, choose(oci::offers(self, vec![top])?, None, platform)?)
    }

    /// Also gives the digest that the registry states.
    fn download_manifest(&self, name: &str) -> Result<(Blob, Option<Digest>)> {
        let accept = [INDEX_TYPES, MANIFEST_TYPES].concat().join(", ");
        let (path, most) = (format!("manifests/{name}"), limits::IMAGE_DOCUMENT.most);
        let (file, headers) = self.session.get(&path, &accept, most)?.ok_or_else(|| {
            Error::new(
                format!("the registry has no manifest {name} in that repository"),
                "Check the image's name and tag.",
            )
        })?;
        let stated = (headers.get(CONTENT_DIGEST))
            .and_then(|value| documents::digest(value.to_str().ok()?).ok());
        Ok((Blob::whole_file(&file).during("read", &file)?, stated))
    }

    fn once(&self, sha256: Digest, download: impl FnOnce() -> Result<Blob>) -> Result<Blob> {
        let mut downloads = (self.downloads.lock()).unwrap_or_else(PoisonError::into_inner);
        let slot = Arc::clone(downloads.entry(sha256).or_default());
        drop(downloads);
        slot.get_or_init(download).clone()
    }
}

impl Blobs for Registry {
    fn manifest(&self, sha256: Digest) -> Result<Vec<u8>> {
        let download = || Ok(self.download_manifest(&format!("sha256:{sha256}"))?.0);
        disk::read(&self.once(sha256, download)?.file, limits::IMAGE_DOCUMENT)
    }

    fn config(&self, sha256: Digest) -> Result<Vec<u8>> {
        let limit = limits::IMAGE_DOCUMENT;
        disk::read(&self.layer(sha256, limit.most)?.file, limit)
    }

    /// A descriptor's own `urls` are never followed.
    fn layer(&self, sha256: Digest, size: u64) -> Result<Blob> {
        self.once(sha256, || {
            let served = (self.session).get(&format!("blobs/sha256:{sha256}"), "*/*", size)?;
            let (file, _) =
                served.ok_or_else(|| damaged(format!("the registry lacks sha256:{sha256}")))?;
            Blob::whole_file(&file).during("read", &file)
        })
    }

    fn was_left_out(&self, _: Digest) -> bool {
        false
    }
}
