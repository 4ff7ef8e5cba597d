//! The one way to the status `verified`.
//!
//! Finding the member that a file should be takes many rules, about lists, diversions and upgrades.
//! None of them is trusted to verify anything. They propose a member, and [`confirm`] checks the
//! proposal from the beginning. So a fault in those rules can withhold `verified`, and cannot grant
//! it.

use super::installation::Proof;
use super::tree::Tree;
use crate::verify::family::Prove;
use crate::verify::layout;
use crate::verify::observation::{File, Kind, Observation, Package};

/// Says that a file is verified. Its field is private, so only [`confirm`] can make one.
#[derive(Clone, Copy)]
pub(super) struct Confirmed {
    meets_purpose: bool,
}

impl Confirmed {
    /// False if the purpose is `current`, and the metadata or its keys are not.
    pub(super) fn meets_purpose(self) -> bool {
        self.meets_purpose
    }

    #[cfg(test)]
    pub(super) const CURRENT: Self = Self {
        meets_purpose: true,
    };
    #[cfg(test)]
    pub(super) const STALE: Self = Self {
        meets_purpose: false,
    };
}

/// That a file is the member at `shipped_path` in an archive.
pub(super) struct Proposal<'a> {
    pub(super) file: &'a File,
    /// The package that claims the file, if one does, with its family.
    pub(super) claimant: Option<(&'a Package, &'static dyn Prove)>,
    pub(super) proof: Proof<'a>,
    pub(super) shipped_path: &'a [u8],
}

pub(super) fn confirm(
    proposal: &Proposal<'_>,
    observation: &Observation,
    tree: &Tree<'_>,
) -> Option<Confirmed> {
    let Proposal {
        file,
        claimant,
        proof,
        shipped_path,
    } = *proposal;
    let name = &proof.package().name;

    // 1. The file was hashed whole, and the archive has a member with those bytes.
    let sha256 = file
        .sha256
        .filter(|_| file.kind == Kind::Regular && file.problem.is_none())?;
    let has_its_bytes = proof
        .at(shipped_path)
        .iter()
        .any(|member| member.has_bytes(sha256, file.size));

    // 2. The file lies at the member's path, or was renamed beside it, or that path leads to it.
    let path = layout::canonical(observation.path_in_root(file));
    let is_in_its_place = path == shipped_path
        || layout::only_adds_suffix(shipped_path, &path)
        || tree.leads_to(shipped_path, file);

    // 3. The archive is of the package that claims the file.
    let is_the_claimants = claimant.is_none_or(|(package, family)| {
        family.name() == proof.family.name()
            && package.identity.name == *name
            && package.prefix.as_ref() == proof.prefix
    });

    // 4. The policy lets the voucher speak for this package and this path.
    let is_in_scope = proof.covers(shipped_path);

    (has_its_bytes && is_in_its_place && is_the_claimants && is_in_scope).then(|| Confirmed {
        meets_purpose: proof.voucher().meets_purpose_for(name, shipped_path),
    })
}
