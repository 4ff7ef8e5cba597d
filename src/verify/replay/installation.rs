//! From the archives at the bottom of the chains to proofs: each is put where the subject has its
//! package, and joined to whoever vouches for its chain.

use std::collections::HashMap;
use std::sync::Arc;

use crate::messages::error::Result;
use crate::resources::limits::{self, Budget};
use crate::verify::family::Prove;
use crate::verify::observation::{Observation, Package, PackageId, SubjectPath};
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

/// An archive whose whole chain holds, and who vouches for it. No other file can make or change one.
#[derive(Clone, Copy)]
pub(super) struct Proof<'a> {
    installation: &'a Installation<'a>,
    family: &'static dyn Prove,
    voucher: Voucher<'a>,
}

impl<'a> Proof<'a> {
    pub(super) fn chain(&self) -> usize {
        self.installation.chain
    }

    pub(super) fn family(&self) -> &'static dyn Prove {
        self.family
    }

    /// The folder that the members' paths have been moved below.
    pub(super) fn prefix(&self) -> Option<&'a SubjectPath> {
        self.installation.prefix
    }

    pub(super) fn archive(&self) -> &'a Archive {
        &self.installation.archive
    }

    pub(super) fn package(&self) -> &'a PackageId {
        &self.archive().contents.package
    }

    pub(super) fn members(&self) -> &'a [Member] {
        self.archive().contents.members()
    }

    pub(super) fn at(&self, path: &[u8]) -> &'a [Member] {
        self.archive().contents.at(path)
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
    /// Each archive, once for each prefix below which the subject has its package. `families` has
    /// the family of each observed package.
    pub(super) fn all(
        chains: &Chains,
        observation: &'a Observation,
        families: &[&dyn Prove],
    ) -> Result<Vec<Self>> {
        let mut prefixed: HashMap<(&str, &PackageId), Vec<&Package>> = HashMap::new();
        for (package, family) in observation.packages.iter().zip(families) {
            let same_build = prefixed
                .entry((family.name(), &package.identity))
                .or_default();
            same_build.extend(package.prefix.is_some().then_some(package));
        }
        let budget = Budget::new(limits::PREFIXED_MEMBERS);
        let mut installations = Vec::new();
        for (chain, (family, followed)) in chains.iter().enumerate() {
            for step in &followed.steps {
                let StepOutcome::Proves(archive) = &step.outcome else {
                    continue;
                };
                let mut add = |prefix, archive| {
                    installations.push(Self {
                        chain,
                        prefix,
                        archive,
                    })
                };
                if family.environments().is_none() {
                    add(None, archive.clone());
                }
                let packages = prefixed.get(&(family.name(), &archive.contents.package));
                for package in packages.into_iter().flatten() {
                    let Some(prefix) = &package.prefix else {
                        continue;
                    };
                    let contents = Arc::new(family.install(&archive.contents, &prefix.0, package));
                    budget.spend(contents.members().len() as u64 + 1)?;
                    add(
                        Some(prefix),
                        Archive {
                            contents,
                            ..archive.clone()
                        },
                    );
                }
            }
        }
        Ok(installations)
    }

    /// The same for an archive that a chain lists twice.
    pub(super) fn identity(&self) -> impl Eq + std::hash::Hash {
        (self.chain, self.prefix, self.archive.digest)
    }

    /// The only way to a [`Proof`]: one for each who vouches for the archive.
    pub(super) fn proofs(&'a self, chains: &'a Chains, trust: &Trust<'a>) -> Vec<Proof<'a>> {
        let (family, chain) = &chains[self.chain];
        let proof = |voucher| Proof {
            installation: self,
            family: *family,
            voucher,
        };
        let vouchers = trust.vouchers(chain, family.name(), &self.archive);
        vouchers.into_iter().map(proof).collect()
    }
}
