//! Copying evidence into the store before any observation asks for it.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use rayon::prelude::*;

use super::examiner::Examiner;
use super::folder::Folder;
use super::source::Source;
use crate::family::deb::prove::{self, Form};
use crate::messages::error::{During, Result};
use crate::retain::{Found, Retained};
use crate::verify::bundle::{BlobKind, IndexedChain};
use crate::verify::trust::Trust;

/// Imports what a file or folder holds. Indexes and archives may come without the metadata that
/// vouches for them: they are checked whenever they are used.
pub(super) fn import(
    path: &Path,
    examiner: &Examiner<'_>,
    mut trust: Trust<'_>,
) -> Result<Retained> {
    let folder = Folder::walk(&[path.to_owned()])?;
    let keys = folder.keys();
    trust.supply(&keys);
    let exported = keys.primaries().filter_map(|primary| keys.export(primary));
    let mut blobs = exported
        .map(|key| examiner.store.put_bytes(BlobKind::Key, &key))
        .collect::<Result<BTreeSet<_>>>()?;
    let (mut chains, mut kept) = (Vec::new(), HashSet::new());
    for parsed in folder
        .offers()
        .into_iter()
        .filter_map(|offer| examiner.parse(offer, &trust).ok())
    {
        let scan = |forms| {
            examiner
                .scan(&[&folder], &parsed, forms, &HashSet::new())
                .ok()
        };
        let indexes: Vec<_> = Examiner::listings(&parsed.metadata, &BTreeSet::new())
            .into_par_iter()
            .filter_map(scan)
            .collect();
        let Ok(text) = examiner.verify(parsed, &trust) else {
            continue;
        };
        let (metadata, signature) = examiner.keep_text(&text)?;
        blobs.extend([metadata].into_iter().chain(signature));
        for index in &indexes {
            blobs.insert(examiner.keep_index(index)?);
            kept.insert(index.found.path().with_extension(""));
        }
        let signature = signature.map(|blob| blob.sha256);
        let chain = IndexedChain {
            metadata: metadata.sha256,
            signature,
            indexes: Vec::new(),
        };
        chains.push(chain.into_chain(prove::FAMILY));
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
    examiner
        .progress
        .stage("Copying into the store", loose.len());
    let copy = |(kind, found): &(BlobKind, Found)| {
        examiner.progress.step();
        examiner
            .store
            .put(*kind, found.open().during("read", found.path())?)
            .map_err(|error| error.about(found.path().display()))
    };
    blobs.extend(loose.par_iter().map(copy).collect::<Result<Vec<_>>>()?);
    Ok(Retained {
        blobs,
        chains,
        ..Retained::default()
    })
}
