//! The one way to the status `verified`, and from an archive to the status `locked`.
//!
//! Finding the member that a file should be takes many rules, about lists, diversions and upgrades.
//! They only propose a member, and [`confirm`] checks the proposal from the beginning.

use super::installation::Proof;
use super::tree::Tree;
use crate::verify::family::Prove;
use crate::verify::layout;
use crate::verify::observation::{File, Kind, Observation, Package, State};

/// Says that a file is an approved member. Its field is private, so only [`confirm`] can make one.
pub(super) struct Confirmed(Strength);

#[derive(Clone, Copy)]
pub(super) enum Strength {
    Signed,
    /// Signed, but the purpose is `current`, and the metadata or its keys are not.
    Stale,
    Locked,
}

impl Confirmed {
    pub(super) fn strength(&self) -> Strength {
        self.0
    }

    #[cfg(test)]
    pub(super) fn assumed(strength: Strength) -> Self {
        Self(strength)
    }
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

    // 3. The archive is of the package that claims the file, and of its version where that is known.
    let is_the_claimants = claimant.map_or(file.claims.is_empty(), |(package, family)| {
        let mut claims = file
            .claims
            .iter()
            .filter(|claim| claim.package == package.id);
        let is_uncertain = file.replaced
            || package.state != State::Installed
            || claims.any(|claim| claim.uncertain);
        family.name() == proof.family().name()
            && package.prefix.as_ref() == proof.prefix()
            && package.identity.name == *name
            && (package.identity == *proof.package() || is_uncertain)
    });

    // 4. The policy lets the voucher speak for this package and this path.
    let is_in_scope = proof.covers(shipped_path);

    let strength = match proof.voucher() {
        voucher if !voucher.is_a_signer() => Strength::Locked,
        voucher if voucher.meets_purpose_for(name, shipped_path) => Strength::Signed,
        _ => Strength::Stale,
    };
    (has_its_bytes && is_in_its_place && is_the_claimants && is_in_scope)
        .then_some(Confirmed(strength))
}
