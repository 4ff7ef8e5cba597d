//! A second hash, for the files of packages that are signed with SHA-512. Few are, so those files
//! are read again, and all others only once.

use std::io::Read;

use crate::encoding::digest::in_chunks;
use crate::encoding::hasher::{Sha256, Sha512};
use crate::verify::observation::{File, Observation};

/// A file that is no longer what was observed is left without one.
#[cfg(target_os = "linux")]
pub(super) fn add(observation: &mut Observation) {
    use rayon::prelude::*;

    use super::{database_sums, rootfs};

    let files: Vec<&File> = wanted(observation).collect();
    if files.is_empty() {
        return;
    }
    let reopen = |root| database_sums::reopen(root, observation);
    let roots: Vec<_> = observation.roots.iter().map(reopen).collect();
    let hash = |file: &&File| {
        let found = roots[file.root]
            .as_ref()?
            .find(observation.path_in_root(file));
        let content = rootfs::reopen(&found.ok()?).ok()?;
        Some((file.id, of(file, content)?))
    };
    let hashes: Vec<_> = files.par_iter().filter_map(hash).collect();
    for (id, sha512) in hashes {
        observation.files[id].sha512 = Some(sha512);
    }
}

pub(super) fn wanted(observation: &Observation) -> impl Iterator<Item = &File> {
    observation.files.iter().filter(|file| {
        let mut packages = file.claims.iter().map(|claim| claim.package);
        packages.any(|package| observation.packages[package].uses_sha512)
    })
}

/// `None` unless `content` has the SHA-256 that was observed.
pub(super) fn of(file: &File, content: impl Read) -> Option<Box<str>> {
    let (mut sha256, mut sha512) = (Sha256::new(), Sha512::new());
    let update = |chunk: &[u8]| {
        sha256.update(chunk);
        sha512.update(chunk);
        Ok(())
    };
    in_chunks(content.take(file.size?), update).ok()?;
    (Some(sha256.finish()) == file.sha256).then(|| hex::encode(sha512.finish()).into())
}
