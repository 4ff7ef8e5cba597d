//! Guessing the packages of a supplied list's files from the archives at hand.

use std::collections::{BTreeMap, HashMap};

use rayon::prelude::*;

use super::Request;
use crate::encoding::digest::Digest;
use crate::verify::layout;
use crate::verify::observation::{Claim, Observation, Package};
use crate::verify::proof::Contents;

/// Adds to a supplied list, as uncertain claims, the archives that ship its unclaimed files.
/// `unpack` gives an archive's table, which nobody has vouched for.
pub(crate) fn claim_listed_files<Archive: Sync>(
    list: &mut Observation,
    family: &str,
    archives: &[Archive],
    unpack: impl Fn(&Archive) -> Option<Contents> + Sync,
    request: &Request<'_>,
) {
    let mut unclaimed: HashMap<(Vec<u8>, Digest), Vec<usize>> = HashMap::new();
    for file in &list.files {
        if let Some(sha256) = file.sha256
            && file.claims.iter().all(|claim| claim.uncertain)
        {
            let place = (layout::canonical(&file.path.0), sha256);
            unclaimed.entry(place).or_default().push(file.id);
        }
    }
    if unclaimed.is_empty() || archives.is_empty() {
        return;
    }
    request
        .progress
        .stage("Looking for the listed files", archives.len());
    let shipped = |archive: &Archive| {
        request.progress.step();
        let contents = unpack(archive)?;
        let equal = contents.members().iter().filter_map(|member| {
            let (sha256, _size) = member.bytes()?;
            unclaimed.get(&(member.path.to_vec(), sha256))
        });
        let files: Vec<usize> = equal.flatten().copied().collect();
        (!files.is_empty()).then_some((contents.package, files))
    };
    let found: BTreeMap<_, _> = archives.par_iter().filter_map(shipped).collect();
    for (identity, files) in found {
        let package = list.packages.len();
        list.packages.push(Package {
            family: Some(family.to_owned()),
            ..Package::new(package, 0, identity)
        });
        for file in files {
            list.files[file].claims.push(Claim {
                package,
                uncertain: true,
                ..Claim::default()
            });
        }
    }
}
