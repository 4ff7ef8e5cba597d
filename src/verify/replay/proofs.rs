//! The archives whose chains hold, found by package, and what stands in the way for the others.

use std::collections::HashMap;

use super::blobs::Break;
use super::evidence::{Chain, Evidence};
use crate::family::deb::prove::{Archive, Entry, Member};
use crate::messages::text;
use crate::verify::layout;
use crate::verify::observation::{Observation, Package, PackageId};
use crate::verify::proof::Approved;
use crate::verify::reason::Reason;
use crate::verify::trust::Trust;

/// An archive whose whole chain holds under an approved key.
#[derive(Clone, Copy)]
pub(super) struct Proof<'a> {
    /// A position in [`Evidence::chains`].
    pub(super) chain: usize,
    pub(super) archive: &'a Archive<Approved>,
}

pub(super) struct Proofs<'a> {
    observation: &'a Observation,
    evidence: &'a Evidence<'a>,
    trust: &'a Trust<'a>,
    /// Those under metadata that meets the purpose come first.
    all: Vec<Proof<'a>>,
    by_name: HashMap<&'a str, Vec<Proof<'a>>>,
    /// Every archive that an intact, approved index lists, with its chain.
    listed: HashMap<&'a PackageId, Vec<(usize, &'a Entry<Approved>)>>,
    /// Why a package that the manifest names has no proof.
    obstacles: HashMap<&'a PackageId, (Reason, String)>,
    /// By chain and root, whether the chain's packages are built for that root's system.
    built_for: HashMap<(usize, usize), bool>,
}

impl<'a> Proof<'a> {
    pub(super) fn package(&self) -> &'a PackageId {
        self.archive.contents().package()
    }

    pub(super) fn members(&self) -> &'a [Member] {
        self.archive.contents().members()
    }

    pub(super) fn at(&self, path: &[u8]) -> &'a [Member] {
        self.archive.contents().at(path)
    }
}

impl<'a> Proofs<'a> {
    pub(super) fn new(
        observation: &'a Observation,
        evidence: &'a Evidence<'a>,
        trust: &'a Trust<'a>,
    ) -> Self {
        let mut proofs = Self {
            observation,
            evidence,
            trust,
            all: Vec::new(),
            by_name: HashMap::new(),
            listed: HashMap::new(),
            obstacles: HashMap::new(),
            built_for: HashMap::new(),
        };
        for gap in evidence.gaps {
            let reason = Reason::named(&gap.reason).filter(|reason| *reason == Reason::ChainBroken);
            let detail = format!(
                "when the bundle was made, {}",
                text::shortened(&gap.detail, 400)
            );
            proofs.obstacles.insert(
                &gap.package,
                (reason.unwrap_or(Reason::VersionNotAvailable), detail),
            );
        }
        let mut chains: Vec<_> = evidence.chains.iter().enumerate().collect();
        chains.sort_by_key(|(_, chain)| {
            !chain
                .assessment()
                .is_some_and(|assessment| trust.accepts(assessment))
        });
        for (position, chain) in chains {
            proofs.add(position, chain);
        }
        for package in &observation.packages {
            let listing = proofs
                .listed
                .get(&package.identity)
                .into_iter()
                .flatten()
                .map(|(chain, _)| *chain);
            let proving = proofs
                .by_name
                .get(package.identity.name.as_str())
                .into_iter()
                .flatten();
            for chain in listing.chain(proving.map(|proof| proof.chain)) {
                let is_built_for_it =
                    || evidence.chains[chain].is_built_for(&observation.roots[package.root], trust);
                proofs
                    .built_for
                    .entry((chain, package.root))
                    .or_insert_with(is_built_for_it);
            }
        }
        proofs
    }

    fn add(&mut self, position: usize, chain: &'a Chain<'a>) {
        let title = chain.title();
        let obstacle = |what: String, broken: &Break| match broken {
            Break::Missing => (Reason::EvidenceMissing, format!("the bundle lacks {what}")),
            Break::Altered(_) => (Reason::ChainBroken, format!("{what} was altered")),
            Break::Unusable(why) => (Reason::ChainBroken, format!("{what} proves nothing: {why}")),
        };
        for index in &chain.indexes {
            for entry in index.entries.iter().flatten().flatten() {
                self.listed
                    .entry(entry.package())
                    .or_default()
                    .push((position, entry));
            }
            for (link, archive) in &index.archives {
                let obstacle = match (&chain.text, &index.entries, archive) {
                    (_, _, Some(Ok(archive))) => {
                        self.add_proof(Proof {
                            chain: position,
                            archive,
                        });
                        continue;
                    }
                    (_, _, Some(Err(broken))) => {
                        obstacle("the package's archive".to_owned(), broken)
                    }
                    (_, Some(Err(broken)), _) => {
                        obstacle(format!("the index {} of {title}", index.link.name), broken)
                    }
                    (Err(broken), ..) => obstacle("the signed metadata".to_owned(), broken),
                    (Ok(text), ..) => match &text.assessment.forgery {
                        Some(forgery) => {
                            (Reason::ChainBroken, format!("{title}: {}", forgery.message))
                        }
                        None => {
                            let refusals = text
                                .assessment
                                .refusals
                                .iter()
                                .map(|refusal| refusal.message.as_str());
                            (
                                Reason::KeyNotApproved,
                                format!(
                                    "{title}: {}",
                                    refusals.take(3).collect::<Vec<_>>().join("; ")
                                ),
                            )
                        }
                    },
                };
                self.obstacles.insert(&link.package, obstacle);
            }
        }
    }

    fn add_proof(&mut self, proof: Proof<'a>) {
        let known = self.by_name.entry(&proof.package().name).or_default();
        let is_same = |known: &Proof<'_>| {
            known.chain == proof.chain && known.archive.digest() == proof.archive.digest()
        };
        if !known.iter().any(is_same) {
            known.push(proof);
            self.all.push(proof);
        }
    }

    pub(super) fn all(&self) -> &[Proof<'a>] {
        &self.all
    }

    /// The proofs of every version and architecture of a package.
    pub(super) fn of_name(&self, name: &str) -> &[Proof<'a>] {
        self.by_name.get(name).map_or(&[], Vec::as_slice)
    }

    /// Whether a publisher that vouches for the chain may speak for this package and path.
    pub(super) fn in_scope(&self, chain: usize, package: &PackageId, path: &[u8]) -> bool {
        self.evidence.chains[chain]
            .assessment()
            .is_some_and(|assessment| {
                self.trust
                    .covers(assessment, &package.name, || layout::spellings(path))
            })
    }

    /// Whether an archive in this chain is the build that the subject should have installed. Any other
    /// build can confirm a file, and cannot contradict one.
    fn is_own_build(&self, chain: usize, variant: Option<&str>, package: &Package) -> bool {
        variant == package.variant.as_deref()
            && self.built_for.get(&(chain, package.root)) == Some(&true)
    }

    pub(super) fn can_contradict(&self, proof: Proof<'_>, package: &Package) -> bool {
        self.is_own_build(proof.chain, proof.archive.contents().variant(), package)
    }

    /// Whether an approved index lists a build that could have this path, and that is not among `at_hand`.
    pub(super) fn lacks_another_build(
        &self,
        package: &Package,
        path: &[u8],
        at_hand: &[Proof<'_>],
    ) -> bool {
        self.listed
            .get(&package.identity)
            .into_iter()
            .flatten()
            .any(|(chain, entry)| {
                entry.signed().is_ok()
                    && self.in_scope(*chain, &package.identity, path)
                    && self.is_own_build(*chain, entry.variant(), package)
                    && !at_hand
                        .iter()
                        .any(|proof| proof.archive.is_listed_by(entry))
            })
    }

    /// Why no proof speaks for a path of this package.
    pub(super) fn obstacle(&self, package: &PackageId) -> (Reason, Option<String>) {
        if let Some(proof) = self
            .of_name(&package.name)
            .iter()
            .find(|proof| proof.package() == package)
        {
            let detail = format!(
                "{}: {} is outside the `packages` or the `paths` that the policy allows its publisher",
                self.evidence.chains[proof.chain].title(),
                package.name
            );
            return (Reason::KeyNotApproved, Some(detail));
        }
        match self.obstacles.get(package) {
            Some((reason, detail)) => (*reason, Some(detail.clone())),
            None => (Reason::VersionNotAvailable, None),
        }
    }

    pub(super) fn observation(&self) -> &'a Observation {
        self.observation
    }
}
