//! Who vouches for a chain, and for which packages and paths.
//!
//! Only `trust` can make a [`Voucher`], and `replay` uses no archive without one. So a family
//! cannot approve its own evidence.

use std::collections::{BTreeMap, BTreeSet};

use super::frozen::LastSigned;
use super::pattern::{NamePattern, PathPattern, Spellings};
use super::{Assessment, Fingerprint, Lock, Policy, Purpose, Trust};
use crate::verify::proof::Archive;

/// Keys, and what they may vouch for. An empty scope does not restrict.
#[derive(Debug, Clone)]
pub(crate) struct Publisher {
    pub(crate) name: String,
    pub(crate) fingerprints: BTreeSet<Fingerprint>,
    pub(crate) families: Vec<&'static str>,
    pub(crate) origins: Vec<NamePattern>,
    pub(crate) suites: Vec<NamePattern>,
    pub(crate) packages: Vec<NamePattern>,
    pub(crate) paths: Vec<PathPattern>,
    /// The systems that its packages are built for. If this is empty, the repository's origin says.
    pub(crate) builds_for: Vec<NamePattern>,
    /// By the suite's name in lower case.
    pub(crate) frozen: BTreeMap<String, LastSigned>,
    pub(crate) min_signatures: usize,
    pub(crate) allow_weak: bool,
    pub(crate) allow_sha1: bool,
    pub(crate) approved_by: Option<String>,
    pub(crate) reason: Option<String>,
    /// Its keys came with this program.
    pub(crate) built_in: bool,
}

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
}

impl<'a> Trust<'a> {
    /// `None` unless a publisher of the policy vouches for the text.
    pub(crate) fn voucher(&self, assessment: &'a Assessment) -> Option<Voucher<'a>> {
        let is_approved = !assessment.approval.publishers().is_empty();
        is_approved.then(|| self.rooted_in(RootOfTrust::Keys(assessment)))
    }

    /// `None` unless the policy's lock at this position has a hash that the archive was found to have.
    pub(crate) fn lock_voucher(
        &self,
        lock: usize,
        family: &str,
        archive: &Archive,
    ) -> Option<Voucher<'a>> {
        let lock = self.policy.locks.get(lock)?;
        let is_approved = archive.is_in(lock.packages(family)?);
        is_approved.then(|| self.rooted_in(RootOfTrust::Lock(lock)))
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
        matches!(self.root, RootOfTrust::Keys(_))
    }

    /// Whether it may speak for the member of this package at this canonical path.
    pub(crate) fn covers(self, package: &str, path: &[u8]) -> bool {
        self.covers_for(Purpose::Historical, package, path)
    }

    /// Whether the signed text is fresh enough for the purpose. A lock does not age.
    pub(crate) fn meets_purpose(self) -> bool {
        match self.root {
            RootOfTrust::Keys(assessment) => {
                self.purpose == Purpose::Historical || assessment.not_current.is_empty()
            }
            RootOfTrust::Lock(_) => true,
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
            (RootOfTrust::Lock(_), _) => &[],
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
