//! Archives among the user's files, under any names.

use std::io::Read;
use std::path::PathBuf;

use crate::messages::error::{During, Result};
use crate::retain::{Found, Request, paths};
use crate::verify::bundle::{Blob, BlobKind, Bundle};

/// The files below these paths that begin with `magic`, and such blobs of the bundles among them.
pub(super) fn archives(from: &[PathBuf], magic: &[u8]) -> Result<Vec<Found>> {
    let mut all = Vec::new();
    for path in paths::files_below(from)? {
        match Bundle::is_at(&path).then(|| Bundle::open(&path)) {
            Some(Ok(bundle)) => {
                let blobs = bundle.blobs().iter();
                all.extend(blobs.map(|(digest, blob)| Found::Stored(*digest, blob.clone())));
            }
            _ => all.push(Found::plain(&path, false)),
        }
    }
    let has_magic = |found: &Found| {
        let mut head = vec![0; magic.len()];
        found
            .open()
            .and_then(|mut bytes| bytes.read_exact(&mut head))
            .is_ok()
            && head == magic
    };
    all.retain(has_magic);
    Ok(all)
}

pub(super) fn keep(found: &Found, request: &Request<'_>) -> Result<Blob> {
    let bytes = found.open().during("read", found.path())?;
    request.store.put(BlobKind::Archive, bytes)
}
