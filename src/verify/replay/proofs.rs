//! The archives that somebody vouches for, found by package, and what stands in the way for the
//! others.

use std::collections::{HashMap, HashSet};

use super::evidence::Evidence;
use super::installation::Proof;
use super::locks::unlocked;
use crate::messages::text;
use crate::verify::family::{LockScope, Prove, Situation};
use crate::verify::observation::{Observation, Package, PackageId, Root, SubjectPath};
use crate::verify::proof::{Break, Chain, Listed, Step, StepOutcome, Top};
use crate::verify::reason::Reason;
use crate::verify::trust::{Assessment, Trust, Voucher};
use crate::verify::verdict::StepKind;

/// A family's name and a package of it. Every look-up has the family in its key, so that a proof
/// never speaks for another family's package.
type Build<'a> = (&'a str, &'a PackageId);

/// A family's name, a prefix, and a package's name.
type Name<'a> = (&'a str, Option<&'a SubjectPath>, &'a str);

pub(super) struct Proofs<'a> {
    pub(super) observation: &'a Observation,
    pub(super) evidence: &'a Evidence<'a>,
    pub(super) trust: &'a Trust<'a>,
    /// Those under metadata that meets the purpose come first.
    all: Vec<Proof<'a>>,
    by_name: HashMap<Name<'a>, Vec<Proof<'a>>>,
    /// Every build that an intact index lists, with the position of its chain.
    listed: HashMap<Build<'a>, Vec<(usize, &'a Listed)>>,
    /// Why a package that the manifest names has no proof.
    obstacles: HashMap<Build<'a>, (Reason, String)>,
    /// The packages whose archives could have been downloaded.
    not_downloaded: HashSet<Build<'a>>,
    /// By chain and root, whether the chain's packages are built for that root's system.
    built_for: HashMap<(usize, usize), bool>,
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
            not_downloaded: HashSet::new(),
            built_for: HashMap::new(),
        };
        proofs.add_proofs();
        proofs.add_gaps();
        for (position, (family, chain)) in evidence.chains.iter().enumerate() {
            for listed in &chain.listed {
                proofs
                    .listed
                    .entry((family.name(), &listed.package))
                    .or_default()
                    .push((position, listed));
            }
            let obstacle = |step: &'a Step| {
                Some((
                    (family.name(), step.package.as_ref()?),
                    obstacle_at(step, chain)?,
                ))
            };
            proofs
                .obstacles
                .extend(chain.steps.iter().filter_map(obstacle));
        }
        let mut built_for = HashMap::new();
        for package in &observation.packages {
            let listing = proofs.listings(package).iter().map(|(chain, _)| *chain);
            for chain in listing.chain(proofs.of(package).iter().map(|proof| proof.chain())) {
                let is_built_for_it =
                    || proofs.is_built_for(chain, &observation.roots[package.root]);
                built_for
                    .entry((chain, package.root))
                    .or_insert_with(is_built_for_it);
            }
        }
        Self {
            built_for,
            ..proofs
        }
    }

    fn add_proofs(&mut self) {
        let mut seen = HashSet::new();
        let installations = self.evidence.archives.iter();
        self.all = installations
            .filter(|installation| seen.insert(installation.identity()))
            .flat_map(|installation| installation.proofs(&self.evidence.chains, self.trust))
            .collect();
        self.all
            .sort_by_key(|proof| !proof.voucher().meets_purpose());
        for proof in &self.all {
            let name = (
                proof.family().name(),
                proof.prefix(),
                proof.package().name.as_str(),
            );
            self.by_name.entry(name).or_default().push(*proof);
        }
    }

    fn add_gaps(&mut self) {
        for (family, gap) in &self.evidence.gaps {
            let reason = match Reason::named(&gap.reason) {
                Some(
                    reason @ (Reason::ChainBroken | Reason::BuiltFromSource | Reason::NotSigned),
                ) => reason,
                _ => Reason::VersionNotAvailable,
            };
            let detail = format!(
                "when the bundle was made, {}",
                text::shortened(&gap.detail, 400)
            );
            self.obstacles
                .insert((family.name(), &gap.package), (reason, detail));
            self.not_downloaded
                .extend(gap.not_downloaded.then_some((family.name(), &gap.package)));
        }
    }

    pub(super) fn chain(&self, position: usize) -> &'a Chain {
        &self.evidence.chains[position].1
    }

    fn voucher(&self, chain: usize) -> Option<Voucher<'a>> {
        self.trust.voucher(self.chain(chain).assessment.as_ref()?)
    }

    pub(super) fn family(&self, package: &Package) -> &'static dyn Prove {
        self.evidence.package_families[package.id]
    }

    /// Whether the policy leaves the package's family alone; see [`Prove::must_be_asked_for`].
    pub(super) fn is_unasked(&self, package: &Package) -> bool {
        self.evidence.unasked.contains(&self.family(package).name())
    }

    pub(super) fn all(&self) -> &[Proof<'a>] {
        &self.all
    }

    /// The proofs of every version and architecture of a package.
    pub(super) fn of(&self, package: &'a Package) -> &[Proof<'a>] {
        let name = (
            self.family(package).name(),
            package.prefix.as_ref(),
            package.identity.name.as_str(),
        );
        self.by_name.get(&name).map_or(&[], Vec::as_slice)
    }

    fn build(&self, package: &'a Package) -> Build<'a> {
        (self.family(package).name(), &package.identity)
    }

    fn listings(&self, package: &'a Package) -> &[(usize, &'a Listed)] {
        self.listed
            .get(&self.build(package))
            .map_or(&[], Vec::as_slice)
    }

    /// A subject that does not say what it is can be contradicted by any build.
    pub(super) fn is_built_for(&self, chain: usize, root: &Root) -> bool {
        let Some(system) = &root.distribution else {
            return true;
        };
        let stated = self
            .voucher(chain)
            .and_then(|voucher| voucher.builds_for(&system.id));
        let (family, chain) = &self.evidence.chains[chain];
        family.is_built_for(&chain.heading, system, stated)
    }

    /// Whether an archive in this chain is the build that the subject should have installed. Any
    /// other build can confirm a file, and cannot contradict one.
    fn is_own_build(&self, chain: usize, variant: Option<&String>, package: &Package) -> bool {
        self.family(package).is_same_build(variant, package)
            && self.built_for.get(&(chain, package.root)) == Some(&true)
    }

    pub(super) fn can_contradict(&self, proof: Proof<'_>, package: &Package) -> bool {
        self.is_own_build(
            proof.chain(),
            proof.archive().contents.variant.as_ref(),
            package,
        )
    }

    /// Whether an approved index lists a build that could have this path, and that is not among
    /// `at_hand`.
    pub(super) fn lacks_another_build(
        &self,
        package: &'a Package,
        path: &[u8],
        at_hand: &[Proof<'_>],
    ) -> bool {
        self.listings(package).iter().any(|(chain, listed)| {
            let Some(signed) = &listed.signed else {
                return false;
            };
            self.voucher(*chain)
                .is_some_and(|voucher| voucher.covers(&package.identity.name, path))
                && self.is_own_build(*chain, listed.variant.as_ref(), package)
                && !at_hand
                    .iter()
                    .any(|proof| proof.archive().has_checksums(signed))
        })
    }

    /// Why no proof speaks for a path of this package.
    pub(super) fn obstacle(&self, package: &'a Package) -> (Reason, Option<String>) {
        let family = self.family(package);
        if let Some(rules) = family.environments() {
            let scope = LockScope::new(family.name(), rules, self.trust.policy);
            let is_at_hand = self
                .of(package)
                .iter()
                .any(|proof| *proof.package() == package.identity);
            if is_at_hand {
                let detail = "it lies outside the `paths` of its package's lock";
                return (Reason::NotInLock, Some(detail.to_owned()));
            } else if let Some((reason, detail)) = unlocked::why(package, &scope) {
                return (reason, Some(detail));
            }
        }
        if let Some(proof) = self
            .of(package)
            .iter()
            .find(|proof| *proof.package() == package.identity)
        {
            let detail = format!(
                "{}: {} is outside the `packages` or the `paths` that the policy allows its \
                 publisher",
                self.chain(proof.chain()).heading.title,
                package.identity.name
            );
            return (Reason::KeyNotApproved, Some(detail));
        }
        match self.obstacles.get(&self.build(package)) {
            Some((reason, detail)) => (*reason, Some(detail.clone())),
            None => (Reason::VersionNotAvailable, None),
        }
    }

    /// Better advice than the reason's own, where the manifest or the family has some.
    pub(super) fn next_step(&self, package: &'a Package, reason: Reason) -> Option<String> {
        const DOWNLOAD: &str =
            "Drop --offline, so that the archive can be downloaded; or supply it with --from.";
        let family = self.family(package);
        let system = self.observation.roots[package.root].distribution.as_ref();
        match reason {
            Reason::VersionNotAvailable if self.not_downloaded.contains(&self.build(package)) => {
                Some(DOWNLOAD.to_owned())
            }
            Reason::VersionNotAvailable => family.advice(Situation::VersionNotAvailable(system)),
            Reason::KeyNotApproved => family.advice(Situation::NotApproved),
            Reason::NotSigned => family.advice(Situation::NotSigned),
            Reason::WeakDigest => family.advice(Situation::WeakDigest),
            _ => None,
        }
    }
}

/// Why a package's step gives no proof: the nearest step on its way that is broken, or else the
/// signatures.
fn obstacle_at(step: &Step, chain: &Chain) -> Option<(Reason, String)> {
    let title = &chain.heading.title;
    let mut upwards = std::iter::successors(Some(step), |step| chain.steps.get(step.parent?));
    if let Some((step, broken)) = upwards.find_map(|step| Some((step, step.broken()?))) {
        let what = match step.kind {
            StepKind::Metadata => "the signed metadata".to_owned(),
            StepKind::Index => format!("the index {} of {title}", step.title),
            StepKind::Archive => "the package's archive".to_owned(),
            StepKind::Lock => format!("the lock {title}"),
            StepKind::Attestation => "the attestation".to_owned(),
        };
        return Some(match broken {
            Break::Missing => (Reason::EvidenceMissing, format!("the bundle lacks {what}")),
            Break::Altered(_) => (Reason::ChainBroken, format!("{what} was altered")),
            Break::Unusable(why) => (Reason::ChainBroken, format!("{what} proves nothing: {why}")),
            Break::WeakDigest(why) => (Reason::WeakDigest, why.clone()),
        });
    }
    let is_refused = |text: &Assessment| text.approval.publishers().is_empty();
    if matches!(
        (chain.top, &step.outcome),
        (Top::Unpacked(_), StepOutcome::NotReached)
    ) && !chain.assessment.as_ref().is_some_and(is_refused)
    {
        let detail = "nothing that the `signed_by` of its [[archive]] signed names the archive";
        return Some((Reason::KeyNotApproved, detail.to_owned()));
    }
    let approval = &chain.assessment.as_ref()?.approval;
    if let Some(forgery) = &approval.forgery {
        return Some((Reason::ChainBroken, format!("{title}: {}", forgery.message)));
    }
    let is_proved =
        matches!(step.outcome, StepOutcome::Proves(_)) && !approval.publishers().is_empty();
    let refusals: Vec<&str> = approval
        .refusals
        .iter()
        .take(3)
        .map(|refusal| refusal.message.as_str())
        .collect();
    (!is_proved).then(|| {
        (
            Reason::KeyNotApproved,
            format!("{title}: {}", refusals.join("; ")),
        )
    })
}
