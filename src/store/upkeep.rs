//! Looking after a store: what it holds, what is damaged, and what nothing needs.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::{Record, Store, TEMPORARY};
use crate::encoding::digest::Digest;
use crate::messages::error::{During, Error, Result};
use crate::messages::progress::Progress;
use crate::verify::bundle::{BLOBS, BlobKind, Chain, Link, Location, parse_blob_name};
use crate::verify::observation::{Observation, PackageId};

/// What a store holds.
pub(crate) struct Inventory {
    /// Each package whose whole chain is there, with the digest of its archive.
    pub(crate) packages: BTreeSet<(PackageId, Digest)>,
    /// Archives that were added, and that are on no chain yet.
    pub(crate) unused_archives: BTreeSet<Digest>,
    pub(crate) blobs: usize,
    pub(crate) bytes: u64,
}

/// What collecting garbage would do.
pub(crate) struct Sweep {
    /// Each record that shrinks, with what is left of it.
    records: Vec<(PathBuf, Record)>,
    /// Blobs and leftovers of interrupted writes, with their sizes.
    pub(crate) files: Vec<(PathBuf, u64)>,
    pub(crate) packages: BTreeSet<PackageId>,
}

impl Inventory {
    /// `blobs` has the stored length of each.
    pub(super) fn of(blobs: &BTreeMap<Digest, u64>, records: &[Record]) -> Self {
        let chains = || records.iter().flat_map(|record| &record.chains);
        let is_present = |link: &Link| blobs.contains_key(&link.sha256);
        let mut packages = BTreeSet::new();
        for chain in chains().filter(|chain| chain.links.iter().all(is_present)) {
            let mut reached: Vec<&Link> = chain.links.iter().collect();
            while let Some(link) = reached.pop() {
                packages.extend(link.package.clone().map(|package| (package, link.sha256)));
                reached.extend(link.below.iter().filter(|link| is_present(link)));
            }
        }
        let on_a_chain: BTreeSet<Digest> = chains()
            .flat_map(Chain::archives)
            .map(|(_, digest)| digest)
            .collect();
        let archives = records
            .iter()
            .flat_map(|record| &record.blobs)
            .filter(|blob| blob.kind == BlobKind::Archive);
        let is_unused =
            |digest: &Digest| blobs.contains_key(digest) && !on_a_chain.contains(digest);
        Self {
            packages,
            unused_archives: archives.map(|blob| blob.sha256).filter(is_unused).collect(),
            blobs: blobs.len(),
            bytes: blobs
                .values()
                .fold(0, |sum, length| sum.saturating_add(*length)),
        }
    }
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
            .filter_map(|digest| Some((digest, self.locate_here(digest)?)))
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

    pub(crate) fn inventory(&self) -> Result<Inventory> {
        let blobs = self.blobs()?.into_iter();
        let lengths = blobs.map(|(digest, blob)| (digest, blob.stored_length()));
        Ok(Inventory::of(&lengths.collect(), &self.records()))
    }

    /// Finds what is neither held nor on the chain of a package that is installed, in one of
    /// `roots` or in a root that was synced. `read_root` lists the packages of such a root.
    pub(crate) fn plan_sweep(
        &self,
        mut roots: Vec<Observation>,
        read_root: &dyn Fn(&Path) -> Result<Observation>,
    ) -> Result<Sweep> {
        let synced: BTreeSet<String> = self
            .records()
            .into_iter()
            .filter_map(|record| record.root)
            .collect();
        let mut unknown_roots = BTreeSet::new();
        for root in synced
            .into_iter()
            .filter(|root| Path::new(root).try_exists().unwrap_or(true))
        {
            match read_root(Path::new(&root)) {
                Ok(packages) => roots.push(packages),
                // A root that is there and shows no packages may only be unmounted, so all of it is
                // kept.
                Err(_) => drop(unknown_roots.insert(root)),
            }
        }
        let installed = roots.into_iter().flat_map(|root| root.packages);
        let installed: &BTreeSet<PackageId> = &installed.map(|package| package.identity).collect();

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
                    .map(|(package, digest)| (digest, package.clone())),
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
    let has_a_package = |chain: &Chain| chain.archives().next().is_some();
    left.chains.retain_mut(|chain| {
        let had_a_package = has_a_package(chain);
        keep_installed(&mut chain.links, installed);
        has_a_package(chain) || !had_a_package
    });
    // A chain that never had a package keeps a frozen suite current, and stays while any package
    // does.
    if !left.chains.iter().any(has_a_package) {
        left.chains.clear();
    }
    let linked: BTreeSet<Digest> = left
        .chains
        .iter()
        .flat_map(Chain::blobs)
        .map(|(digest, _)| digest)
        .collect();
    left.blobs.retain(|blob| {
        linked.contains(&blob.sha256)
            || (matches!(blob.kind, BlobKind::Key | BlobKind::Attestation) && !linked.is_empty())
    });
    left
}

/// Cuts out each link that led to packages, and leads to no installed one. A link that never did,
/// such as a signature, stays.
fn keep_installed(links: &mut Vec<Link>, installed: &BTreeSet<PackageId>) {
    links.retain_mut(|link| {
        let led_further = !link.below.is_empty();
        keep_installed(&mut link.below, installed);
        match &link.package {
            Some(package) => installed.contains(package),
            None => !led_further || !link.below.is_empty(),
        }
    });
}
