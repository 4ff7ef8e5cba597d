//! Who vouches for a chain, and for which packages and paths.
//!
//! Only `trust` can make a [`Voucher`], and `replay` uses no archive without one. So a family
//! cannot approve its own evidence.

use super::pattern::{NamePattern, Spellings};
use super::provenance::Role;
use super::{ArchiveApproval, Assessment, Endorsement, Lock, Policy, Publisher, Purpose, Trust};
use crate::verify::proof::{Archive, Chain, Top};

#[derive(Clone, Copy)]
pub(crate) struct Voucher<'a> {
    policy: &'a Policy,
    purpose: Purpose,
    root: RootOfTrust<'a>,
}

/// The closed set of ways in which a policy can approve evidence.
#[derive(Clone, Copy)]
enum RootOfTrust<'a> {
    /// Enough keys whose fingerprints a publisher lists have signed: OpenPGP keys, or bare ones.
    Keys(&'a Assessment),
    /// A lock of the policy has the archive's hash. Nobody signed it.
    Lock(&'a Lock),
    /// An `[[archive]]` of the policy has its hash. Nobody signed it.
    Hash,
    /// A builder signed provenance that names it.
    Builder(Endorsement<'a>),
}

impl<'a> Trust<'a> {
    /// `None` unless a publisher of the policy vouches for the text.
    pub(crate) fn voucher(&self, assessment: &'a Assessment) -> Option<Voucher<'a>> {
        let is_approved = !assessment.approval.publishers().is_empty();
        is_approved.then(|| self.rooted_in(RootOfTrust::Keys(assessment)))
    }

    /// All who vouch for an archive at the bottom of a chain, the signers first.
    pub(crate) fn vouchers(
        &self,
        chain: &'a Chain,
        family: &str,
        archive: &Archive,
    ) -> Vec<Voucher<'a>> {
        let naming_it = || self.naming(archive.digest, archive.signed.sha512.as_deref());
        let builders = |attestations: &[usize], role| {
            let endorsements = self.endorsements(attestations, role).into_iter();
            endorsements.map(RootOfTrust::Builder)
        };
        let signed_by = |is_meant: &dyn Fn(&usize) -> bool| {
            let has_it = |text: &&Assessment| text.approval.publishers().iter().any(is_meant);
            Vec::from_iter(
                chain
                    .assessment
                    .iter()
                    .filter(has_it)
                    .map(RootOfTrust::Keys),
            )
        };
        let roots = match chain.top {
            Top::Signatures => signed_by(&|_| true),
            Top::Attestation(position) => builders(&[position], Role::Files).collect(),
            Top::Lock(position) => {
                let lock = &self.policy.locks[position];
                let is_locked = lock
                    .packages(family)
                    .is_some_and(|lock| archive.is_in(lock));
                let lock = is_locked.then_some(RootOfTrust::Lock(lock));
                builders(&naming_it(), Role::Package).chain(lock).collect()
            }
            Top::Unpacked(position) => match self.policy.archives[position].approval {
                ArchiveApproval::Hash(hash) => {
                    Vec::from_iter((hash == archive.digest).then_some(RootOfTrust::Hash))
                }
                ArchiveApproval::Publisher(named) => signed_by(&|publisher| *publisher == named),
                ArchiveApproval::Builder(named) => Vec::from_iter(
                    self.endorsement_by(named, &naming_it())
                        .map(RootOfTrust::Builder),
                ),
            },
        };
        roots.into_iter().map(|root| self.rooted_in(root)).collect()
    }

    fn rooted_in(&self, root: RootOfTrust<'a>) -> Voucher<'a> {
        let Self {
            policy, purpose, ..
        } = *self;
        Voucher {
            policy,
            purpose,
            root,
        }
    }
}

impl<'a> Voucher<'a> {
    pub(crate) fn is_a_signer(self) -> bool {
        matches!(self.root, RootOfTrust::Keys(_) | RootOfTrust::Builder(_))
    }

    pub(crate) fn endorsement(self) -> Option<Endorsement<'a>> {
        match self.root {
            RootOfTrust::Builder(endorsement) => Some(endorsement),
            _ => None,
        }
    }

    /// Whether it may speak for the member of this package at this canonical path.
    pub(crate) fn covers(self, package: &str, path: &[u8]) -> bool {
        self.covers_for(Purpose::Historical, package, path)
    }

    /// Whether the signed text is fresh enough for the purpose. Hashes and provenance do not age.
    pub(crate) fn meets_purpose(self) -> bool {
        match self.root {
            RootOfTrust::Keys(assessment) => {
                self.purpose == Purpose::Historical || assessment.not_current.is_empty()
            }
            _ => true,
        }
    }

    /// As [`Self::covers`], and the text and that publisher's signatures meet the purpose.
    pub(crate) fn meets_purpose_for(self, package: &str, path: &[u8]) -> bool {
        self.meets_purpose() && self.covers_for(self.purpose, package, path)
    }

    fn covers_for(self, purpose: Purpose, package: &str, path: &[u8]) -> bool {
        match self.root {
            RootOfTrust::Keys(_) => self
                .publishers(purpose)
                .any(|publisher| publisher.covers_member(package, path)),
            RootOfTrust::Lock(lock) => lock.covers(path),
            RootOfTrust::Hash => true,
            RootOfTrust::Builder(endorsement) => endorsement.covers(package, path),
        }
    }

    /// Whether the policy's `builds_for` names this system. `None` if the policy does not say.
    pub(crate) fn builds_for(self, system: &str) -> Option<bool> {
        let publishers = self.publishers(Purpose::Historical);
        let stated: Vec<&NamePattern> = publishers
            .flat_map(|publisher| &publisher.builds_for)
            .collect();
        (!stated.is_empty()).then(|| stated.iter().any(|pattern| pattern.matches(system)))
    }

    fn publishers(self, purpose: Purpose) -> impl Iterator<Item = &'a Publisher> {
        let positions = match (self.root, purpose) {
            (RootOfTrust::Keys(assessment), Purpose::Historical) => {
                assessment.approval.publishers()
            }
            (RootOfTrust::Keys(assessment), Purpose::Current) => &assessment.current,
            _ => &[],
        };
        positions
            .iter()
            .map(|position| &self.policy.publishers[*position])
    }
}

impl Publisher {
    pub(crate) fn covers_family(&self, family: &str) -> bool {
        in_scope(&self.families, |own| *own == family)
    }

    pub(super) fn covers_repository(&self, origin: Option<&str>, suites: &[&str]) -> bool {
        in_scope(&self.origins, |pattern| {
            origin.is_some_and(|origin| pattern.matches(origin))
        }) && in_scope(&self.suites, |pattern| {
            suites.iter().any(|suite| pattern.matches(suite))
        })
    }

    fn covers_member(&self, package: &str, path: &[u8]) -> bool {
        in_scope(&self.packages, |pattern| pattern.matches(package))
            && in_scope(&self.paths, |pattern| pattern.matches(&Spellings::of(path)))
    }
}

fn in_scope<P>(scope: &[P], matches: impl FnMut(&P) -> bool) -> bool {
    scope.is_empty() || scope.iter().any(matches)
}
