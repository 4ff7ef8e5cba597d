//! Holding an observed file against the signed members at its path.
//!
//! A file that a package claims is compared with that package alone. Were any signed archive
//! allowed to speak for it, one publisher could vouch for another's paths, and removing the right
//! archive from a bundle could turn a mismatch into a match with an older version.

use std::collections::HashMap;

use super::blobs::Break;
use super::evidence::{Chain, Evidence};
use crate::chain::Approved;
use crate::chain::deb::{Archive, Entry, Member, layout, package, seeks_a_twin};
use crate::digest::Digest;
use crate::observation::{Claim, File, Kind, Observation, PackageId, Problem};
use crate::reason::Reason;
use crate::text;
use crate::trust::Trust;

/// An archive whose whole chain holds under an approved key.
#[derive(Clone, Copy)]
pub(super) struct Proof<'a> {
    /// A position in [`Evidence::chains`].
    pub(super) chain: usize,
    pub(super) archive: &'a Archive<Approved>,
}

/// What the evidence says of a file's bytes on disk.
pub(super) enum Binding<'a> {
    Equal(Proof<'a>, &'a Member),
    Contradicted(Proof<'a>, &'a Member),
    /// The bytes are those of a member at another path.
    Relocated(Proof<'a>, &'a Member),
    Open(Reason, Option<String>),
}

pub(super) struct Binder<'a> {
    observation: &'a Observation,
    evidence: &'a Evidence<'a>,
    trust: &'a Trust<'a>,
    /// By package name, those under metadata that meets the purpose first.
    proofs: HashMap<&'a str, Vec<Proof<'a>>>,
    /// Every archive that an intact, approved index lists, with its chain.
    listed: HashMap<&'a PackageId, Vec<(usize, &'a Entry<Approved>)>>,
    /// Why a package that the manifest names has no proof.
    obstacles: HashMap<&'a PackageId, (Reason, String)>,
    /// The members that have the bytes of a file that no package claims.
    twins: HashMap<Digest, Vec<(Proof<'a>, &'a Member)>>,
}

/// The observed side of a comparison.
#[derive(Clone, Copy)]
struct Observed<'a> {
    file: &'a File,
    sha256: Digest,
    /// Canonical, within its root.
    path: &'a [u8],
}

impl Observed<'_> {
    fn equals(&self, member: &Member) -> bool {
        member.bytes.is_some_and(|(sha256, size)| {
            sha256 == self.sha256 && self.file.size.is_none_or(|observed| observed == size)
        })
    }
}

impl<'a> Binder<'a> {
    pub(super) fn new(
        observation: &'a Observation,
        evidence: &'a Evidence<'a>,
        trust: &'a Trust<'a>,
    ) -> Self {
        let mut binder = Self {
            observation,
            evidence,
            trust,
            proofs: HashMap::new(),
            listed: HashMap::new(),
            obstacles: HashMap::new(),
            twins: observation
                .files
                .iter()
                .filter(|file| seeks_a_twin(file, observation))
                .filter_map(|file| Some((file.sha256?, Vec::new())))
                .collect(),
        };
        for gap in evidence.gaps {
            let reason = Reason::named(&gap.reason).filter(|reason| *reason == Reason::ChainBroken);
            let detail = format!("when the bundle was made, {}", text::shortened(&gap.detail, 400));
            binder.obstacles.insert(&gap.package, (reason.unwrap_or(Reason::VersionNotAvailable), detail));
        }
        let mut chains: Vec<_> = evidence.chains.iter().enumerate().collect();
        chains.sort_by_key(|(_, chain)| {
            !chain.assessment().is_some_and(|assessment| trust.accepts(assessment))
        });
        for (position, chain) in chains {
            binder.add(position, chain);
        }
        binder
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
                self.listed.entry(entry.package()).or_default().push((position, entry));
            }
            for (link, archive) in &index.archives {
                let obstacle = match (&chain.text, &index.entries, archive) {
                    (_, _, Some(Ok(archive))) => {
                        self.add_proof(Proof { chain: position, archive });
                        continue;
                    }
                    (_, _, Some(Err(broken))) => obstacle("the package's archive".to_owned(), broken),
                    (_, Some(Err(broken)), _) => {
                        obstacle(format!("the index {} of {title}", index.link.name), broken)
                    }
                    (Err(broken), ..) => obstacle("the signed metadata".to_owned(), broken),
                    (Ok(text), ..) => match &text.assessment.forgery {
                        Some(forgery) => (Reason::ChainBroken, format!("{title}: {}", forgery.message)),
                        None => {
                            let refusals =
                                text.assessment.refusals.iter().map(|refusal| refusal.message.as_str());
                            (
                                Reason::KeyNotApproved,
                                format!("{title}: {}", refusals.take(3).collect::<Vec<_>>().join("; ")),
                            )
                        }
                    },
                };
                self.obstacles.insert(&link.package, obstacle);
            }
        }
    }

    fn add_proof(&mut self, proof: Proof<'a>) {
        let contents = proof.archive.contents();
        let known = self.proofs.entry(&contents.package().name).or_default();
        if known
            .iter()
            .any(|known| known.chain == proof.chain && known.archive.digest() == proof.archive.digest())
        {
            return;
        }
        known.push(proof);
        if self.twins.is_empty() {
            return;
        }
        for member in contents.members() {
            if let Some(twins) = member.bytes.and_then(|(sha256, _)| self.twins.get_mut(&sha256)) {
                twins.push((proof, member));
            }
        }
    }

    pub(super) fn bind(&self, file: &File) -> Binding<'a> {
        let sha256 = match (file.kind, &file.problem, file.sha256) {
            (Kind::Device, ..) => return Binding::Open(Reason::Device, None),
            (Kind::MemoryFile, ..) => return Binding::Open(Reason::MemoryFile, None),
            (Kind::Symlink | Kind::Folder | Kind::Fifo | Kind::Socket, ..) => {
                return Binding::Open(Reason::NotInArchive, None);
            }
            (_, Some(Problem::ChangedWhileReading), _) => {
                return Binding::Open(Reason::ChangedWhileReading, None);
            }
            (_, Some(Problem::Changing), _) => return Binding::Open(Reason::Changing, None),
            (_, Some(Problem::Unreadable(why)), _) => {
                let reason = if file.replaced { Reason::ReplacedOnDisk } else { Reason::Unreadable };
                return Binding::Open(reason, Some(text::shortened(why, 400)));
            }
            (_, None, None) => return Binding::Open(Reason::Unreadable, None),
            (_, None, Some(sha256)) => sha256,
        };
        let observed =
            Observed { file, sha256, path: &layout::canonical(self.observation.path_in_root(file)) };
        let bindings = file.claims.iter().map(|claim| self.bind_claim(observed, claim));
        // Several packages can claim one path. One match is enough, and a mismatch needs them all:
        // only a package that ships nothing there has no say.
        let rank = |binding: &Binding<'_>| match binding {
            Binding::Equal(..) => (0, None),
            Binding::Relocated(..) => (1, None),
            Binding::Open(Reason::NotInArchive | Reason::Generated, _) => (4, None),
            Binding::Open(reason, _) => (2, Some(*reason)),
            Binding::Contradicted(..) => (3, None),
        };
        bindings.min_by_key(rank).unwrap_or_else(|| self.bind_unclaimed(observed))
    }

    fn bind_unclaimed(&self, observed: Observed<'_>) -> Binding<'a> {
        let twins = self
            .twins
            .get(&observed.sha256)
            .filter(|_| seeks_a_twin(observed.file, self.observation))
            .into_iter()
            .flatten();
        let twins = twins.filter(|(proof, member)| {
            observed.equals(member) && self.in_scope(proof.chain, proof.package(), &member.path)
        });
        match twins.min_by_key(|(_, member)| *member.path != *observed.path) {
            Some((proof, member)) if *member.path == *observed.path => Binding::Equal(*proof, member),
            _ if observed.file.replaced => Binding::Open(Reason::ReplacedOnDisk, None),
            _ if !observed.file.is_code() && layout::is_generated(observed.path) => {
                Binding::Open(Reason::Generated, None)
            }
            // All empty files are alike, so being one says nothing of where it came from.
            Some((proof, member)) if observed.sha256 != Digest::of(b"") => Binding::Relocated(*proof, member),
            _ => Binding::Open(Reason::NotPackaged, None),
        }
    }

    fn bind_claim(&self, observed: Observed<'_>, claim: &Claim) -> Binding<'a> {
        let claimed = &self.observation.packages[claim.package].identity;
        let held = observed.file.is_held_to(claim);
        let shipped = claim
            .diverted_from
            .as_ref()
            .map_or_else(|| observed.path.to_vec(), |from| layout::canonical(&from.0));
        let of_package = self.proofs.get(claimed.name.as_str()).into_iter().flatten().copied();
        let of_package: Vec<Proof<'a>> =
            of_package.filter(|proof| !held || proof.package() == claimed).collect();
        let in_scope =
            || of_package.iter().copied().filter(|proof| self.in_scope(proof.chain, claimed, &shipped));

        let members = in_scope().flat_map(|proof| {
            proof.archive.contents().at(&shipped).iter().map(move |member| (proof, member))
        });
        if let Some((proof, member)) = members
            .filter(|(_, member)| observed.equals(member))
            .min_by_key(|(proof, _)| proof.package() != claimed)
        {
            let same_path = shipped == observed.path || layout::only_adds_suffix(&shipped, observed.path);
            return if same_path { Binding::Equal(proof, member) } else { Binding::Relocated(proof, member) };
        }
        if !held {
            return Binding::Open(
                match (observed.file.replaced, claim.configuration) {
                    (true, _) => Reason::ReplacedOnDisk,
                    (_, true) => Reason::Configuration,
                    _ => Reason::VersionUnknown,
                },
                None,
            );
        }

        let own: Vec<Proof<'a>> =
            in_scope().filter(|proof| self.is_own_distribution(proof.chain, observed.file)).collect();
        if !own.is_empty() {
            return self.bind_difference(observed, claim, &shipped, &own);
        }
        match (in_scope().next(), of_package.first(), self.obstacles.get(claimed)) {
            (Some(_), ..) => Binding::Open(Reason::OtherDistribution, None),
            (_, Some(proof), _) => {
                let title = self.evidence.chains[proof.chain].title();
                Binding::Open(
                    Reason::KeyNotApproved,
                    Some(format!(
                        "{title}: {} is outside the `packages` or the `paths` that the policy allows its publisher",
                        claimed.name
                    )),
                )
            }
            (.., Some((reason, detail))) => Binding::Open(*reason, Some(detail.clone())),
            _ => Binding::Open(Reason::VersionNotAvailable, None),
        }
    }

    /// For a file that equals nothing in the archives of its own package, version and distribution.
    fn bind_difference(
        &self,
        observed: Observed<'_>,
        claim: &Claim,
        shipped: &[u8],
        proofs: &[Proof<'a>],
    ) -> Binding<'a> {
        let regular = |proof: &Proof<'a>| {
            Some((
                *proof,
                proof.archive.contents().at(shipped).iter().rfind(|member| member.bytes.is_some())?,
            ))
        };
        let Some(&[(proof, member), ..]) = proofs.iter().map(regular).collect::<Option<Vec<_>>>().as_deref()
        else {
            return Binding::Open(
                match (claim.configuration, observed.file.is_code()) {
                    (true, _) => Reason::Configuration,
                    (_, false) if layout::is_generated(observed.path) => Reason::Generated,
                    _ => Reason::NotInArchive,
                },
                None,
            );
        };
        // The archive's word counts here, not the package database's.
        if member.configuration {
            return Binding::Open(Reason::Configuration, None);
        }
        let mut siblings = self.listed.get(proof.package()).into_iter().flatten().filter(|(chain, entry)| {
            entry.signed().is_ok()
                && self.in_scope(*chain, proof.package(), shipped)
                && self.is_own_distribution(*chain, observed.file)
        });
        if siblings.any(|(_, entry)| !proofs.iter().any(|proof| proof.archive.is_listed_by(entry))) {
            let detail = "the signed index lists another build of this version, which the bundle lacks; the retained one has other bytes";
            return Binding::Open(Reason::EvidenceMissing, Some(detail.to_owned()));
        }
        Binding::Contradicted(proof, member)
    }

    /// Whether a publisher that vouches for the chain may speak for this package and path.
    fn in_scope(&self, chain: usize, package: &PackageId, path: &[u8]) -> bool {
        self.evidence.chains[chain].assessment().is_some_and(|assessment| {
            self.trust.covers(assessment, &package.name, || layout::spellings(path))
        })
    }

    fn is_own_distribution(&self, chain: usize, file: &File) -> bool {
        let subject = self.observation.roots[file.root].distribution.as_ref();
        !package::is_other_distribution(self.evidence.chains[chain].origin(), subject)
    }
}

impl<'a> Proof<'a> {
    pub(super) fn package(&self) -> &'a PackageId {
        self.archive.contents().package()
    }
}
