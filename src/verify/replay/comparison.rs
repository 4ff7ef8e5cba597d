//! Holding one observed entry against the signed members of one package that claims it.
//!
//! A claim is answered by that package's archives alone. Were any signed archive allowed to speak
//! for the file, one publisher could vouch for another's paths, and removing the right archive from
//! a bundle could turn a mismatch into a match with an older version.

use super::proofs::{Proof, Proofs};
use super::tree::Tree;
use crate::family::deb::prove::{Member, Role, Shape};
use crate::verify::layout;
use crate::verify::observation::{Claim, File, Kind, Package};
use crate::verify::reason::Reason;

/// The observed side of a comparison.
pub(super) struct Observed<'a> {
    pub(super) file: &'a File,
    /// Canonical, within its root.
    pub(super) path: Vec<u8>,
    pub(super) tree: &'a Tree<'a>,
}

/// What one package's archives say of an entry.
pub(super) enum Answer<'a> {
    /// It is the member.
    Equal(Proof<'a>, &'a Member),
    /// It differs, and the archive says that it may.
    MayDiffer(Reason),
    /// The archive has a regular file with other bytes.
    Contradicted(Proof<'a>, &'a Member),
    /// The archive has a link or a special file, and this is another.
    Changed(Reason, Proof<'a>, &'a Member),
    /// No archive at hand can say.
    Unproved(Reason, Option<String>),
    /// The archive has no file at that path.
    NotShipped(Reason),
}

impl Observed<'_> {
    pub(super) fn equals(&self, member: &Member) -> bool {
        let Self { file, tree, .. } = self;
        let destination = |target: &[u8]| tree.destination(&file.path.0, target);
        let has_the_bytes = |file: &File| {
            member.bytes().is_some_and(|(sha256, size)| {
                file.sha256 == Some(sha256) && file.size.is_none_or(|observed| observed == size)
            })
        };
        match (&member.shape, file.kind, &file.target) {
            (Shape::Regular(..), Kind::Regular, _) => has_the_bytes(file),
            (Shape::Regular(..), Kind::Symlink, Some(target)) => {
                destination(&target.0).is_some_and(has_the_bytes)
            }
            // Merging /usr rewrites some links, and they still lead to the same entry.
            (Shape::Symlink(shipped), Kind::Symlink, Some(target)) => {
                let ids = || {
                    [&shipped[..], &target.0]
                        .map(|target| destination(target).map(|entry| entry.id))
                };
                **shipped == target.0[..]
                    || matches!(ids(), [Some(left), Some(right)] if left == right)
            }
            (Shape::Special, Kind::Device | Kind::Fifo | Kind::Socket, _) => true,
            _ => false,
        }
    }

    /// `shipped` is the canonical path at which the claiming package ships the entry.
    pub(super) fn compare<'a>(
        &self,
        claim: &Claim,
        shipped: &[u8],
        proofs: &Proofs<'a>,
    ) -> Answer<'a> {
        let package = &proofs.observation().packages[claim.package];
        let is_of_this_version = self.file.is_held_to(claim);
        let archives: Vec<Proof<'a>> = (proofs.of_name(&package.identity.name).iter().copied())
            .filter(|proof| !is_of_this_version || *proof.package() == package.identity)
            .filter(|proof| proofs.in_scope(proof.chain, &package.identity, shipped))
            .collect();
        let members = || {
            archives
                .iter()
                .flat_map(|proof| proof.at(shipped).iter().map(move |member| (*proof, member)))
        };

        let equal = members().filter(|(_, member)| self.equals(member));
        if let Some((proof, member)) =
            equal.min_by_key(|(proof, _)| *proof.package() != package.identity)
        {
            return Answer::Equal(proof, member);
        }
        if !is_of_this_version {
            return self.of_unknown_version(claim, shipped, members().map(|(_, member)| member));
        }
        let own: Vec<Proof<'a>> = archives
            .iter()
            .copied()
            .filter(|proof| proofs.can_contradict(*proof, package))
            .collect();
        match (&own[..], &archives[..]) {
            ([], []) => {
                let (reason, detail) = proofs.obstacle(&package.identity);
                Answer::Unproved(reason, detail)
            }
            ([], _) => Answer::Unproved(Reason::OtherDistribution, None),
            _ => self.difference(claim, package, shipped, &own, proofs),
        }
    }

    /// For an entry that equals nothing in any version at hand, and may be from a version that is not.
    fn of_unknown_version<'a>(
        &self,
        claim: &Claim,
        shipped: &[u8],
        members: impl Iterator<Item = &'a Member>,
    ) -> Answer<'a> {
        let roles: Vec<Role> = members.map(|member| member.role).collect();
        if self.file.replaced {
            Answer::Unproved(Reason::ReplacedOnDisk, None)
        } else if roles.contains(&Role::Configuration) {
            Answer::MayDiffer(Reason::Configuration)
        } else if roles.is_empty()
            && claim.configuration
            && layout::is_in_configuration_folder(shipped)
        {
            // This is the database's word alone, so it ranks below any archive's.
            Answer::NotShipped(Reason::Configuration)
        } else if !roles
            .iter()
            .any(|role| matches!(role, Role::Fixed | Role::Control))
            && !self.file.is_code()
            && (!roles.is_empty() || layout::is_generated(&self.path))
        {
            Answer::NotShipped(Reason::Generated)
        } else {
            Answer::Unproved(Reason::VersionUnknown, None)
        }
    }

    /// For an entry that equals nothing in the archives of its own package, version and build.
    fn difference<'a>(
        &self,
        claim: &Claim,
        package: &Package,
        shipped: &[u8],
        builds: &[Proof<'a>],
        proofs: &Proofs<'a>,
    ) -> Answer<'a> {
        // Of two members at one path, dpkg installs the last.
        let member_of = |proof: &Proof<'a>| {
            Some((
                *proof,
                proof
                    .at(shipped)
                    .iter()
                    .rfind(|member| member.shape != Shape::Folder)?,
            ))
        };
        let Some((proof, member)) = builds
            .iter()
            .filter_map(member_of)
            .min_by_key(|(_, member)| member.fixes_its_bytes())
        else {
            return Answer::NotShipped(match (claim.configuration, self.file.is_code()) {
                // An earlier version shipped it, and dpkg leaves configuration behind.
                (true, _) => Reason::Configuration,
                (_, false) if layout::is_generated(&self.path) => Reason::Generated,
                _ => Reason::NotInArchive,
            });
        };
        // The archive's word counts here, and not the package database's.
        match (member.role, &member.shape, self.file.kind) {
            (Role::Configuration, ..) => Answer::MayDiffer(Reason::Configuration),
            (Role::Placeholder, _, Kind::Regular) if !self.file.is_code() => {
                Answer::MayDiffer(Reason::Generated)
            }
            (_, Shape::Regular(..), _) if builds.iter().any(|build| member_of(build).is_none()) => {
                Answer::Changed(Reason::NotInArchive, proof, member)
            }
            (_, Shape::Regular(..), _) if proofs.lacks_another_build(package, shipped, builds) => {
                let detail = "the signed index lists another build of this version, which the bundle lacks; the retained one has other bytes";
                Answer::Unproved(Reason::EvidenceMissing, Some(detail.to_owned()))
            }
            (_, Shape::Regular(..), _) => Answer::Contradicted(proof, member),
            (_, Shape::Symlink(_), kind) if kind != Kind::Regular => {
                Answer::Changed(Reason::LinkChanged, proof, member)
            }
            _ => Answer::Changed(Reason::NotInArchive, proof, member),
        }
    }
}
