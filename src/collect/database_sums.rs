//! Comparing files with dpkg's own MD5 sums.
//!
//! Root can edit those sums, so they decide nothing. They only help a reader to tell a changed file
//! from another build. MD5 is several times slower than the rest of a check, so this is a second
//! reading, of only the files that need it.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use md5::Md5;
use rayon::prelude::*;
use sha2::{Digest as _, Sha256};

use super::rootfs::{self, RootFs};
use crate::encoding::digest::{Digest, in_chunks};
use crate::family::deb::prove::control_files::DATABASE;
use crate::family::deb::prove::md5sums;
use crate::verify::layout;
use crate::verify::observation::{
    Claim, DatabaseSum, File, Observation, Package, PackageId, Root, RootKind,
};

/// Records for each of these files whether its package's MD5 sum fits it. A file that is no longer
/// what was observed, or has no sum, is left as it is.
pub(crate) fn compare_with_database(
    observation: &mut Observation,
    files: impl IntoIterator<Item = usize>,
) {
    let mut by_package: BTreeMap<usize, Vec<(&File, &Claim)>> = BTreeMap::new();
    for file in files.into_iter().map(|id| &observation.files[id]) {
        if let Some(claim) = file
            .claims
            .iter()
            .find(|claim| file.is_bound_to_version(claim) && !claim.configuration)
        {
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
fn reopen(root: &Root, observation: &Observation) -> Option<RootFs> {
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
    let PackageId {
        name, architecture, ..
    } = &package.identity;
    let stems = [
        format!("info/{name}:{architecture}"),
        format!("info/{name}"),
        format!("status.d/{name}"),
    ];
    let (text, _) = stems.iter().find_map(|stem| {
        root.read(format!("{DATABASE}/{stem}.md5sums").as_bytes())
            .ok()
    })?;
    let sums: HashMap<Vec<u8>, &[u8]> = md5sums(&text)
        .map(|(sum, path)| (layout::canonical(path), sum))
        .collect();
    let compare = |(file, claim): &(&File, &Claim)| {
        let listed = sums.get(&observation.shipped_path(file, claim))?;
        let found = md5_in_hex(root, observation.path_in_root(file), file)?;
        let agrees = listed.eq_ignore_ascii_case(found.as_bytes());
        Some((
            file.id,
            if agrees {
                DatabaseSum::Agrees
            } else {
                DatabaseSum::Differs
            },
        ))
    };
    Some(files.par_iter().filter_map(compare).collect())
}

/// `None` unless the path still has the observed bytes.
fn md5_in_hex(root: &RootFs, path: &[u8], observed: &File) -> Option<String> {
    let opened = rootfs::reopen(&root.find(path).ok()?).ok()?;
    let (mut md5, mut sha256) = (Md5::new(), Sha256::new());
    let hash = |chunk: &[u8]| {
        md5.update(chunk);
        sha256.update(chunk);
        Ok(())
    };
    in_chunks(opened.take(observed.size?), hash).ok()?;
    (Some(Digest::finish(sha256)) == observed.sha256).then(|| hex::encode(md5.finalize()))
}
