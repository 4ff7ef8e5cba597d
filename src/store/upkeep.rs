//! Looking after a store: what it holds, what is damaged, and what nothing needs.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use rayon::prelude::*;

use super::{Record, Store, TEMPORARY};
use crate::encoding::digest::Digest;
use crate::messages::error::{During, Error, Result};
use crate::messages::progress::Progress;
use crate::verify::bundle::{BLOBS, BlobKind, Chain, Location, parse_blob_name};
use crate::verify::observation::PackageId;

/// What collecting garbage would do.
pub(crate) struct Sweep {
    /// Each record that shrinks, with what is left of it.
    records: Vec<(PathBuf, Record)>,
    /// Blobs and leftovers of interrupted writes, with their sizes.
    pub(crate) files: Vec<(PathBuf, u64)>,
    pub(crate) packages: BTreeSet<PackageId>,
}

impl Store {
    pub(crate) fn blobs(&self) -> Result<BTreeMap<Digest, Location>> {
        let folder = self.folder.join(BLOBS);
        let names = fs::read_dir(&folder)
            .during("read", &folder)?
            .flatten()
            .map(|entry| entry.file_name());
        let digests = names.filter_map(|name| Some(parse_blob_name(name.to_str()?)?.0));
        Ok(digests
            .filter_map(|digest| Some((digest, self.locate(digest)?)))
            .collect())
    }

    /// Reads everything, drops the damaged blobs, and describes each fault.
    pub(crate) fn verify(&self, progress: &dyn Progress) -> Result<Vec<String>> {
        let blobs = self.blobs()?;
        progress.stage("Reading blobs", blobs.len());
        let damaged = blobs
            .par_iter()
            .filter(|(digest, blob)| !blob.holds(**digest))
            .map(|(digest, _)| {
                let fate = if self.drop_if_damaged(*digest) {
                    "was dropped"
                } else {
                    "could not be read or dropped"
                };
                format!("the blob {digest} is damaged, and {fate}")
            });
        let mut faults: Vec<String> = damaged.collect();
        let mut held = BTreeSet::new();
        for (path, record) in self.record_files() {
            match record {
                Some(record) => held.extend(
                    record
                        .blobs
                        .into_iter()
                        .filter(|_| record.held || record.root.is_some()),
                ),
                None => faults.push(format!("the record {} cannot be read", path.display())),
            }
        }
        let lost = held.iter().filter(|blob| !blobs.contains_key(&blob.sha256));
        faults.extend(lost.map(|blob| {
            format!(
                "the {} {}, which was added, synced or needed by a thin bundle, is missing",
                blob.kind.name(),
                blob.sha256
            )
        }));
        Ok(faults)
    }

    /// Finds what is neither held, nor synced from one of `unknown_roots`, nor on the chain of an
    /// installed package.
    pub(crate) fn plan_sweep(
        &self,
        installed: &BTreeSet<PackageId>,
        unknown_roots: &BTreeSet<String>,
    ) -> Result<Sweep> {
        let (mut records, mut needed, mut packages) =
            (Vec::new(), BTreeSet::new(), BTreeMap::new());
        for (path, record) in self.record_files() {
            let record = record.ok_or_else(|| {
                Error::new(
                    format!(
                        "the record {} cannot be read, so what it keeps is unknown",
                        path.display()
                    ),
                    "Use the release of distproof that wrote it; if it is damaged, delete it.",
                )
            })?;
            packages.extend(
                record
                    .chains
                    .iter()
                    .flat_map(Chain::archives)
                    .map(|archive| (archive.sha256, archive.package.clone())),
            );
            let is_kept = record.held
                || record
                    .root
                    .as_ref()
                    .is_some_and(|root| unknown_roots.contains(root));
            let left = if is_kept {
                record.clone()
            } else {
                only_installed(&record, installed)
            };
            needed.extend(left.blobs.iter().map(|blob| blob.sha256));
            if left.chains != record.chains {
                records.push((path, left));
            }
        }
        let mut blobs = self.blobs()?;
        blobs.retain(|digest, _| !needed.contains(digest));
        packages.retain(|digest, _| blobs.contains_key(digest));
        let leftovers = fs::read_dir(self.folder.join(TEMPORARY))
            .into_iter()
            .flatten()
            .flatten();
        let leftovers = leftovers.map(|entry| {
            (
                entry.path(),
                entry.metadata().map_or(0, |metadata| metadata.len()),
            )
        });
        let files = blobs
            .values()
            .map(|blob| (blob.path().to_owned(), blob.stored_length()))
            .chain(leftovers)
            .collect();
        Ok(Sweep {
            records,
            files,
            packages: packages.into_values().collect(),
        })
    }

    /// Blobs go first, to make room on a full disk. A record that outlives its blobs is harmless.
    pub(crate) fn sweep(&self, sweep: &Sweep) -> Result<()> {
        sweep
            .files
            .iter()
            .try_for_each(|(path, _)| fs::remove_file(path).during("delete", path))?;
        sweep.records.iter().try_for_each(|(path, left)| {
            self.record(left)
                .and_then(|()| fs::remove_file(path).during("delete", path))
        })
    }
}

fn only_installed(record: &Record, installed: &BTreeSet<PackageId>) -> Record {
    let mut left = record.clone();
    for chain in &mut left.chains {
        chain.indexes.iter_mut().for_each(|index| {
            index
                .archives
                .retain(|archive| installed.contains(&archive.package))
        });
        chain.indexes.retain(|index| !index.archives.is_empty());
    }
    // A chain that never had an index keeps a frozen suite current, and stays while any package does.
    let keeps_a_package = left.chains.iter().any(|chain| !chain.indexes.is_empty());
    left.chains.retain(|chain| {
        !chain.indexes.is_empty() || (keeps_a_package && record.chains.contains(chain))
    });
    let linked: BTreeSet<Digest> = left
        .chains
        .iter()
        .flat_map(Chain::blobs)
        .map(|(digest, _)| digest)
        .collect();
    left.blobs.retain(|blob| {
        linked.contains(&blob.sha256) || (blob.kind == BlobKind::Key && !linked.is_empty())
    });
    left
}
