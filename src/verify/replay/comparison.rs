//! Holding one observed entry against the signed members of one package that claims it.
//!
//! A claim is answered by that package's archives alone. Were any signed archive allowed to speak
//! for the file, one publisher could vouch for another's paths, and removing the right archive from
//! a bundle could turn a mismatch into a match with an older version.

use super::installation::Proof;
use super::proofs::Proofs;
use super::tree::Tree;
use crate::verify::layout;
use crate::verify::observation::{Claim, File, Kind, Package};
use crate::verify::proof::{Explanation, Member, Nature, Role, Shape};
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
            file.sha256
                .is_some_and(|sha256| member.has_bytes(sha256, file.size))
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

    /// Whether it is data at a path where the system writes files of its own.
    pub(super) fn is_generated(&self, proofs: &Proofs<'_>) -> bool {
        !self.file.is_code() && proofs.evidence.families.is_generated(&self.path)
    }

    fn lacks_sha512(&self) -> bool {
        self.file.kind == Kind::Regular && self.file.sha512.is_none()
    }

    fn explained_by<'a>(&self, proof: Proof<'a>, shipped: &[u8]) -> Explanation<'a> {
        proof
            .archive()
            .contents
            .explain(shipped, Nature::of(self.file), |member| self.equals(member))
    }

    /// `shipped` is the canonical path at which the claiming package ships the entry.
    pub(super) fn compare<'a>(
        &self,
        claim: &Claim,
        shipped: &[u8],
        proofs: &Proofs<'a>,
    ) -> Answer<'a> {
        let package = &proofs.observation.packages[claim.package];
        let is_version_bound = self.file.is_bound_to_version(claim);
        let archives: Vec<Proof<'a>> = (proofs.of(package).iter().copied())
            .filter(|proof| !is_version_bound || *proof.package() == package.identity)
            .filter(|proof| proof.covers(shipped))
            .collect();

        let equal = archives
            .iter()
            .filter_map(|proof| match self.explained_by(*proof, shipped) {
                Explanation::Equal(member) => Some((*proof, member)),
                _ => None,
            });
        if let Some((proof, member)) =
            equal.min_by_key(|(proof, _)| *proof.package() != package.identity)
        {
            return Answer::Equal(proof, member);
        }
        if !is_version_bound {
            let members = archives.iter().flat_map(|proof| proof.at(shipped));
            return self.of_unknown_version(claim, shipped, members, proofs);
        }
        let own: Vec<Proof<'a>> = archives
            .iter()
            .copied()
            .filter(|proof| proofs.can_contradict(*proof, package))
            .collect();
        match (&own[..], &archives[..]) {
            ([], []) => {
                let (reason, detail) = proofs.obstacle(package);
                Answer::Unproved(reason, detail)
            }
            ([], _) => Answer::Unproved(Reason::OtherDistribution, None),
            _ => self.difference(claim, package, shipped, &own, proofs),
        }
    }

    /// For an entry that equals nothing in any version at hand, and may be from a version that is
    /// not.
    fn of_unknown_version<'a>(
        &self,
        claim: &Claim,
        shipped: &[u8],
        members: impl Iterator<Item = &'a Member>,
        proofs: &Proofs<'_>,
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
            && (!roles.is_empty() || self.is_generated(proofs))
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
        package: &'a Package,
        shipped: &[u8],
        builds: &[Proof<'a>],
        proofs: &Proofs<'a>,
    ) -> Answer<'a> {
        // The archives' word counts here, and not the package database's. One build that allows the
        // difference is enough.
        let (mut differing, mut some_build_lacks_it) = (Vec::new(), false);
        for proof in builds {
            match self.explained_by(*proof, shipped) {
                Explanation::Equal(member) => return Answer::Equal(*proof, member),
                Explanation::MayDiffer(member) if member.role == Role::Configuration => {
                    return Answer::MayDiffer(Reason::Configuration);
                }
                Explanation::MayDiffer(member) if member.role == Role::Written => {
                    return Answer::MayDiffer(Reason::LauncherDiffers);
                }
                Explanation::MayDiffer(_) => return Answer::MayDiffer(Reason::Generated),
                Explanation::Differs(member) => differing.push((*proof, member)),
                Explanation::NotShipped => some_build_lacks_it = true,
            }
        }
        let Some((proof, member)) = differing.into_iter().min_by_key(|(_, member)| {
            matches!(member.shape, Shape::Regular(..) | Shape::Sha512(..))
        }) else {
            return Answer::NotShipped(if claim.configuration {
                // An earlier version shipped it, and an upgrade leaves configuration behind.
                Reason::Configuration
            } else if self.is_generated(proofs) {
                Reason::Generated
            } else {
                Reason::NotInArchive
            });
        };
        match member.shape {
            Shape::Sha512(..) if self.lacks_sha512() => {
                let detail = "its package is signed with SHA-512, and only its SHA-256 is known";
                Answer::Unproved(Reason::Unreadable, Some(detail.to_owned()))
            }
            Shape::Regular(..) | Shape::Sha512(..) if some_build_lacks_it => {
                Answer::Changed(Reason::NotInArchive, proof, member)
            }
            Shape::Regular(..) if proofs.lacks_another_build(package, shipped, builds) => {
                let detail = "the signed index lists another build of this version, which the \
                     bundle lacks; the retained one has other bytes";
                Answer::Unproved(Reason::EvidenceMissing, Some(detail.to_owned()))
            }
            Shape::Regular(..) | Shape::Sha512(..) => Answer::Contradicted(proof, member),
            Shape::Symlink(_) if self.file.kind != Kind::Regular => {
                Answer::Changed(Reason::LinkChanged, proof, member)
            }
            _ => Answer::Changed(Reason::NotInArchive, proof, member),
        }
    }
}
