//! Copying evidence into the store before any observation asks for it.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use rayon::prelude::*;

use super::folder::Folder;
use super::reading::Reader;
use super::source::Source;
use crate::family::deb::prove::{self, Form};
use crate::messages::error::{During, Result};
use crate::store::Record;
use crate::verify::bundle::{Blob, BlobKind, Bundle, Chain};
use crate::verify::trust::Trust;

/// Imports a bundle, or what a file or folder holds. Indexes and archives may come without the
/// metadata that vouches for them: they are checked whenever they are used.
pub(super) fn import(path: &Path, reader: &Reader<'_>, trust: Trust<'_>) -> Result<Record> {
    let (blobs, chains) = if Bundle::is_at(path) {
        from_bundle(path, reader)?
    } else {
        from_folder(path, reader, trust)?
    };
    let record = Record::new(blobs.into_iter().collect(), chains, true);
    reader.store.record(&record)?;
    Ok(record)
}

fn from_bundle(path: &Path, reader: &Reader<'_>) -> Result<(BTreeSet<Blob>, Vec<Chain>)> {
    let bundle = Bundle::open(path)?.with_store(reader.store.folder())?;
    let copy = |blob: &Blob| match bundle
        .blobs()
        .get(&blob.sha256)
        .filter(|stored| stored.holds(blob.sha256))
    {
        Some(stored) => Some(
            stored
                .open()
                .during("read", path)
                .and_then(|bytes| reader.store.put(blob.kind, bytes)),
        ),
        None => {
            reader.progress.notice(&format!(
                "left out the {} {}: it is missing or contradicts its name",
                blob.kind.name(),
                blob.sha256
            ));
            None
        }
    };
    Ok((
        bundle
            .manifest
            .blobs
            .par_iter()
            .filter_map(copy)
            .collect::<Result<_>>()?,
        bundle.manifest.chains.clone(),
    ))
}

fn from_folder(
    path: &Path,
    reader: &Reader<'_>,
    mut trust: Trust<'_>,
) -> Result<(BTreeSet<Blob>, Vec<Chain>)> {
    let folder = Folder::walk(&[path.to_owned()])?;
    let keys = folder.keys();
    trust.supply(&keys);
    let exported = keys.primaries().filter_map(|primary| keys.export(primary));
    let mut blobs = exported
        .map(|key| reader.store.put_bytes(BlobKind::Key, &key))
        .collect::<Result<BTreeSet<_>>>()?;
    let (mut chains, mut kept) = (Vec::new(), HashSet::new());
    for parsed in folder
        .offers()
        .into_iter()
        .filter_map(|offer| reader.parse(offer, &trust).ok())
    {
        let scan = |forms| {
            reader
                .scan(&[&folder], &parsed, forms, &HashSet::new())
                .ok()
        };
        let indexes: Vec<_> = Reader::listings(&parsed.metadata, &BTreeSet::new())
            .into_par_iter()
            .filter_map(scan)
            .collect();
        let Ok(text) = reader.verify(parsed, &trust) else {
            continue;
        };
        let (metadata, signature) = reader.keep_text(&text)?;
        blobs.extend([metadata].into_iter().chain(signature));
        for index in &indexes {
            blobs.insert(reader.keep_index(index)?);
            kept.insert(index.found.path().with_extension(""));
        }
        let signature = signature.map(|blob| blob.sha256);
        chains.push(Chain {
            family: prove::FAMILY.to_owned(),
            metadata: metadata.sha256,
            signature,
            indexes: Vec::new(),
        });
    }
    let indexes = folder
        .all(Form::Index)
        .filter(|found| !kept.contains(&found.path().with_extension("")));
    let loose: Vec<_> = indexes
        .map(|found| (BlobKind::Index, found))
        .chain(
            folder
                .all(Form::Archive)
                .map(|found| (BlobKind::Archive, found)),
        )
        .collect();
    reader.progress.stage("Copying into the store", loose.len());
    let copy = |(kind, found): &(BlobKind, super::source::Found)| {
        reader.progress.step();
        reader
            .store
            .put(*kind, found.open().during("read", found.path())?)
            .map_err(|error| error.about(found.path().display()))
    };
    blobs.extend(loose.par_iter().map(copy).collect::<Result<Vec<_>>>()?);
    Ok((blobs, chains))
}
