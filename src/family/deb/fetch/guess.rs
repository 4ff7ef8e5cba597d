//! Guessing the packages of listed files from the archives at hand.

use std::collections::{BTreeMap, HashMap};

use rayon::prelude::*;

use super::folder::Folder;
use crate::encoding::digest::Digest;
use crate::family::deb::prove::{DEB, FAMILY, Form};
use crate::messages::error::Result;
use crate::retain::Found;
use crate::retain::Request;
use crate::verify::layout;
use crate::verify::observation::{Claim, Observation, Package};
use crate::verify::proof::Wanted;

/// Adds to a supplied list, as uncertain claims, the packages in `--from` that ship its unclaimed
/// paths.
pub(super) fn guess_packages(list: &mut Observation, request: &Request<'_>) -> Result<()> {
    let mut unclaimed: HashMap<(Vec<u8>, Digest), Vec<usize>> = HashMap::new();
    for file in list
        .files
        .iter()
        .filter(|file| file.claims.iter().all(|claim| claim.uncertain))
    {
        if let Some(sha256) = file.sha256 {
            unclaimed
                .entry((layout::canonical(&file.path.0), sha256))
                .or_default()
                .push(file.id);
        }
    }
    let folder = Folder::walk(request.from)?;
    let archives: Vec<_> = folder
        .all(Form::Archive)
        .filter(|_| !unclaimed.is_empty())
        .collect();
    request
        .progress
        .stage("Looking for the listed files", archives.len());
    let shipped = |archive: &Found| {
        request.progress.step();
        let contents =
            (DEB.unpack)(&mut archive.open().ok()?, &Wanted::Everything, &|| false).ok()?;
        let equal = contents.members().iter().filter_map(|member| {
            let (sha256, _size) = member.bytes()?;
            unclaimed.get(&(member.path.to_vec(), sha256))
        });
        Some((
            contents.package.clone(),
            equal.flatten().copied().collect::<Vec<_>>(),
        ))
    };
    let found: BTreeMap<_, _> = archives
        .par_iter()
        .filter_map(shipped)
        .filter(|(_, files)| !files.is_empty())
        .collect();
    for (identity, files) in found {
        let package = list.packages.len();
        list.packages.push(Package {
            family: Some(FAMILY.to_owned()),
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
    Ok(())
}
