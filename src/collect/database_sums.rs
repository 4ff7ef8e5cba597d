//! Comparing files with the package manager's own checksums.
//!
//! Root can edit those sums, so they decide nothing. They only help a reader to tell a changed file
//! from another build. Their algorithm can be several times slower than the rest of a check, so
//! this is a second reading, of only the files that need it.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rayon::prelude::*;

use super::rootfs::{self, RootFs};
use crate::encoding::hasher::Sha256;
use crate::family;
use crate::verify::observation::{Claim, DatabaseSum, File, Observation, Package, Root, RootKind};

/// Records for each of these files whether its package's checksum fits it. A file that is no
/// longer what was observed, or has no sum, is left as it is.
pub(crate) fn compare_with_database(
    observation: &mut Observation,
    files: impl IntoIterator<Item = usize>,
) {
    let mut by_package: BTreeMap<usize, Vec<(&File, &Claim)>> = BTreeMap::new();
    for file in files.into_iter().map(|id| &observation.files[id]) {
        if let Some(claim) = file.claim_with_checksum() {
            by_package
                .entry(claim.package)
                .or_default()
                .push((file, claim));
        }
    }
    let roots: Vec<Option<RootFs>> = observation
        .roots
        .iter()
        .map(|root| reopen(root, observation))
        .collect();
    let compare = |(package, files): (&usize, &Vec<(&File, &Claim)>)| {
        let package = &observation.packages[*package];
        compare_package(roots[package.root].as_ref()?, package, files, observation)
    };
    let results: Vec<(usize, DatabaseSum)> = by_package
        .par_iter()
        .filter_map(compare)
        .flatten()
        .collect();
    for (id, result) in results {
        observation.files[id].database_sum = Some(result);
    }
}

/// A container's root is reached through one of its processes, for as long as that runs.
pub(super) fn reopen(root: &Root, observation: &Observation) -> Option<RootFs> {
    let inside = observation
        .processes
        .iter()
        .find(|process| root.kind == RootKind::Container && process.root == root.id);
    let through_process = inside
        .filter(|_| observation.launch.is_none())
        .and_then(|process| {
            RootFs::new(
                std::fs::File::open(format!("/proc/{}/root", process.pid)).ok()?,
                root.path.clone(),
            )
            .ok()
        });
    through_process.or_else(|| RootFs::at(Path::new(OsStr::from_bytes(&root.path.0))).ok())
}

fn compare_package(
    root: &RootFs,
    package: &Package,
    files: &[(&File, &Claim)],
    observation: &Observation,
) -> Option<Vec<(usize, DatabaseSum)>> {
    let checksums = family::named(package.family.as_deref()?)?.checksums(root, package)?;
    let compare = |(file, claim): &(&File, &Claim)| {
        let opened = rootfs::reopen(&root.find(observation.path_in_root(file)).ok()?).ok()?;
        let mut content = WithSha256 {
            reader: opened.take(file.size?),
            sha256: Sha256::new(),
        };
        let result = checksums.compare(&observation.shipped_path(file, claim), &mut content)?;
        let is_as_observed = Some(content.sha256.finish()) == file.sha256;
        is_as_observed.then_some((file.id, result))
    };
    Some(files.par_iter().filter_map(compare).collect())
}

/// Hashes all that is read through it, which shows whether these are still the observed bytes.
struct WithSha256<R> {
    reader: R,
    sha256: Sha256,
}

impl<R: Read> Read for WithSha256<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.reader.read(buffer)?;
        self.sha256.update(&buffer[..length]);
        Ok(length)
    }
}
