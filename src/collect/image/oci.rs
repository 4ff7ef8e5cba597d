//! From an index down to the layers of one image, with each document held against its digest.

use rayon::prelude::*;

use super::blob::Blob;
use super::choice::{Chosen, Offer};
use super::damage::damaged;
use super::documents::{Config, Descriptor, Document, Manifest};
use super::layer::Layer;
use crate::encoding::digest::Digest;
use crate::messages::error::Result;
use crate::resources::limits::{self, Budget};

/// Where blobs are found by their digests: a layout, an archive of one, or a registry. It checks
/// nothing of what it gives.
pub(super) trait Blobs: Sync {
    /// A manifest or an index.
    fn manifest(&self, sha256: Digest) -> Result<Vec<u8>>;

    fn config(&self, sha256: Digest) -> Result<Vec<u8>>;

    fn layer(&self, sha256: Digest, size: u64) -> Result<Blob>;

    /// An engine saves an index whole, and only the manifests of the platforms that it has pulled.
    fn was_left_out(&self, sha256: Digest) -> bool;
}

/// The images that these descriptors lead to, through any indexes, with their manifests' descriptors.
pub(super) fn offers(blobs: &dyn Blobs, top: Vec<Descriptor>) -> Result<Vec<Offer<Descriptor>>> {
    let documents = Budget::new(limits::IMAGE_DOCUMENTS);
    documents.spend(top.len() as u64)?;
    let mut ahead: Vec<(Vec<String>, Option<Digest>, Descriptor)> = (top.into_iter().rev())
        .map(|descriptor| (descriptor.names(), None, descriptor))
        .collect();
    let mut offers = Vec::new();
    while let Some((names, index, descriptor)) = ahead.pop() {
        let digest = descriptor.sha256()?;
        if descriptor.is_attachment() || (index.is_some() && blobs.was_left_out(digest)) {
            continue;
        }
        let platform = match &descriptor.platform {
            // That saves a request for each platform that is not wanted.
            Some(platform) if descriptor.is_of_a_manifest() => platform.clone(),
            stated => match document(blobs, &descriptor)? {
                Document::Index(inner) => {
                    documents.spend(inner.len() as u64)?;
                    limits::IMAGE_PATH.check(names.iter().map(String::len).sum::<usize>())?;
                    let index = index.or(Some(digest));
                    let inner = inner.into_iter().rev();
                    ahead.extend(inner.map(|inner| (names.clone(), index, inner)));
                    continue;
                }
                Document::Manifest(manifest) => match stated {
                    Some(platform) => platform.clone(),
                    None if manifest.is_of_an_image() => config(blobs, &manifest)?.platform,
                    None => continue,
                },
            },
        };
        offers.push(Offer {
            names,
            digest,
            index,
            platform,
            rest: descriptor,
        });
    }
    Ok(offers)
}

pub(super) fn resolve(blobs: &dyn Blobs, offer: Offer<Descriptor>) -> Result<Chosen> {
    let manifest = manifest(blobs, &offer.rest)?;
    let config = config(blobs, &manifest)?;
    config.check_layer_count(manifest.layers.len())?;
    let sizes = manifest.layers.iter().map(|layer| layer.size);
    limits::IMAGE_BYTES.check(sizes.fold(0, u64::saturating_add))?;
    let layer = |(descriptor, diff_id): (&Descriptor, Digest)| {
        let digest = descriptor.sha256()?;
        let blob = blobs.layer(digest, descriptor.size)?;
        descriptor.check_size("the layer", blob.size)?;
        Ok(Layer {
            blob,
            digest: Some(digest),
            diff_id,
        })
    };
    let layers = manifest.layers.par_iter().zip(config.diff_ids).map(layer);
    Ok(Chosen {
        index: offer.index,
        manifest: Some(offer.digest),
        config: manifest.config.sha256()?,
        platform: offer.platform,
        layers: layers.collect::<Result<_>>()?,
    })
}

pub(super) fn manifest(blobs: &dyn Blobs, descriptor: &Descriptor) -> Result<Manifest> {
    match document(blobs, descriptor)? {
        Document::Manifest(manifest) => Ok(*manifest),
        Document::Index(_) => Err(damaged("an index is listed as a manifest")),
    }
}

fn document(blobs: &dyn Blobs, descriptor: &Descriptor) -> Result<Document> {
    let bytes = blobs.manifest(descriptor.sha256()?)?;
    descriptor.check("a manifest or index", &bytes)?;
    Document::parse(&bytes)
}

fn config(blobs: &dyn Blobs, manifest: &Manifest) -> Result<Config> {
    let bytes = blobs.config(manifest.config.sha256()?)?;
    manifest.config.check("its configuration", &bytes)?;
    Config::parse(&bytes)
}
