//! From the archives at the bottom of the chains to proofs: each is put where the subject has its
//! package, and joined to whoever vouches for its chain.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use crate::messages::error::Result;
use crate::resources::limits::{self, Budget};
use crate::verify::family::Prove;
use crate::verify::observation::{Observation, PackageId, SubjectPath};
use crate::verify::proof::{Archive, Chain, Member, StepOutcome};
use crate::verify::trust::{Trust, Voucher};

type Chains = [(&'static dyn Prove, Chain)];

/// An archive whose members have the paths at which the subject should have them.
pub(super) struct Installation<'a> {
    /// A position among the chains.
    chain: usize,
    prefix: Option<&'a SubjectPath>,
    archive: Archive,
}

/// An archive whose whole chain holds, and who vouches for it.
#[derive(Clone, Copy)]
pub(super) struct Proof<'a> {
    /// A position among the verdict's chains.
    pub(super) chain: usize,
    pub(super) family: &'static dyn Prove,
    /// The folder that the members' paths have been moved below.
    pub(super) prefix: Option<&'a SubjectPath>,
    voucher: Voucher<'a>,
    pub(super) archive: &'a Archive,
}

impl<'a> Proof<'a> {
    pub(super) fn package(&self) -> &'a PackageId {
        &self.archive.contents.package
    }

    pub(super) fn members(&self) -> &'a [Member] {
        self.archive.contents.members()
    }

    pub(super) fn at(&self, path: &[u8]) -> &'a [Member] {
        self.archive.contents.at(path)
    }

    pub(super) fn voucher(&self) -> Voucher<'a> {
        self.voucher
    }

    /// Whether the policy lets its voucher speak for this canonical path of the package.
    pub(super) fn covers(&self, path: &[u8]) -> bool {
        self.voucher.covers(&self.package().name, path)
    }
}

impl<'a> Installation<'a> {
    /// Each archive, once for each prefix below which the subject has a package of its family and
    /// name. `families` has the family of each observed package.
    pub(super) fn all(
        chains: &Chains,
        observation: &'a Observation,
        families: &[&dyn Prove],
    ) -> Result<Vec<Self>> {
        let mut prefixes: HashMap<(&str, &str), BTreeSet<Option<&SubjectPath>>> = HashMap::new();
        for (package, family) in observation.packages.iter().zip(families) {
            let key = (family.name(), package.identity.name.as_str());
            prefixes
                .entry(key)
                .or_default()
                .insert(package.prefix.as_ref());
        }
        let at_the_root = BTreeSet::from([None]);
        let budget = Budget::new(limits::PREFIXED_MEMBERS);
        let mut installations = Vec::new();
        for (chain, (family, followed)) in chains.iter().enumerate() {
            for step in &followed.steps {
                let StepOutcome::Proves(archive) = &step.outcome else {
                    continue;
                };
                let key = (family.name(), archive.contents.package.name.as_str());
                for &prefix in prefixes.get(&key).unwrap_or(&at_the_root) {
                    let mut archive = archive.clone();
                    if let Some(prefix) = prefix {
                        budget.spend(archive.contents.members().len() as u64 + 1)?;
                        archive.contents = Arc::new(archive.contents.below(&prefix.0));
                    }
                    installations.push(Self {
                        chain,
                        prefix,
                        archive,
                    });
                }
            }
        }
        Ok(installations)
    }

    /// The only way to a [`Proof`]. `None` if nobody vouches for the archive's chain.
    pub(super) fn proof(&'a self, chains: &'a Chains, trust: &Trust<'a>) -> Option<Proof<'a>> {
        let (family, chain) = &chains[self.chain];
        Some(Proof {
            chain: self.chain,
            family: *family,
            prefix: self.prefix,
            voucher: trust.voucher(chain.assessment.as_ref()?)?,
            archive: &self.archive,
        })
    }
}
