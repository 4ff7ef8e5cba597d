//! How much of each archive an observation needs. Unpacking stops once that much has been found.

use std::collections::{HashMap, HashSet};

use super::{Contents, Extent};
use crate::encoding::digest::Digest;
use crate::verify::layout;
use crate::verify::observation::{File, Kind, Observation, PackageId};

#[derive(Debug)]
pub(crate) enum Wanted {
    Everything,
    /// Canonical paths with their bytes. One that differs is never found, so the whole archive is
    /// read before it is called a mismatch.
    Only(HashSet<(Box<[u8]>, Digest)>),
}

/// What is wanted of each package's archives, by name. Of a package that is not named, everything
/// is.
#[derive(Default)]
pub(crate) struct WantedMembers(HashMap<String, Wanted>);

impl WantedMembers {
    pub(crate) fn of(observation: &Observation) -> Self {
        let any_unclaimed = || {
            observation
                .files
                .iter()
                .any(|file| matches_by_hash(file, observation))
        };
        if observation.has_entries() || any_unclaimed() {
            return Self::default();
        }
        let mut wanted: HashMap<String, Wanted> = HashMap::new();
        for (file, sha256) in observation
            .files
            .iter()
            .filter_map(|file| Some((file, file.sha256?)))
        {
            for claim in &file.claims {
                let name = observation.packages[claim.package].identity.name.clone();
                let of_package = wanted
                    .entry(name)
                    .or_insert_with(|| Wanted::Only(HashSet::new()));
                if let Wanted::Only(members) = of_package {
                    members.insert((observation.shipped_path(file, claim).into(), sha256));
                }
            }
        }
        // Below a prefix, the observed paths are not those in the archive.
        for package in observation
            .packages
            .iter()
            .filter(|package| package.prefix.is_some())
        {
            wanted.remove(&package.identity.name);
        }
        Self(wanted)
    }

    pub(crate) fn for_package(&self, package: &PackageId) -> &Wanted {
        self.0.get(&package.name).unwrap_or(&Wanted::Everything)
    }
}

/// Whether the file is looked for by its hash among the members of all archives, because no package
/// claims it.
pub(crate) fn matches_by_hash(file: &File, observation: &Observation) -> bool {
    let is_generated = || layout::is_generated(&layout::canonical(observation.path_in_root(file)));
    file.claims.is_empty()
        && file.kind == Kind::Regular
        && file.sha256.is_some()
        && (file.is_code() || !is_generated())
}

impl Contents {
    pub(crate) fn has(&self, path: &[u8], sha256: Digest) -> bool {
        self.at(path)
            .iter()
            .any(|member| member.has_bytes(sha256, None))
    }

    /// Whether the table has all that is wanted, so that the archive need not be read again.
    pub(crate) fn serves(&self, wanted: &Wanted) -> bool {
        match (self.extent, wanted) {
            (Extent::Whole, _) => true,
            (Extent::AsWanted, Wanted::Everything) => false,
            (Extent::AsWanted, Wanted::Only(members)) => {
                members.iter().all(|(path, sha256)| self.has(path, *sha256))
            }
        }
    }
}
