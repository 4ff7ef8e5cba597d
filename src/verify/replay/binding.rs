//! What the evidence says of one observed entry, once every package that claims it has answered.

use std::collections::HashMap;

use super::comparison::{Answer, Observed};
use super::placement::Placement;
use super::proofs::{Proof, Proofs};
use super::tree::Tree;
use crate::encoding::digest::Digest;
use crate::family::deb::prove::{Member, Shape, seeks_a_twin};
use crate::messages::text;
use crate::verify::layout;
use crate::verify::observation::{Claim, File, Kind, Observation, Package, Problem};
use crate::verify::reason::Reason;

/// What the evidence says of an entry on disk.
pub(super) enum Binding<'a> {
    Equal(Proof<'a>, &'a Member),
    Contradicted(Proof<'a>, &'a Member),
    /// The bytes are those of a member at another path.
    Relocated(Proof<'a>, &'a Member),
    /// As [`Self::Relocated`], where a diversion made the package manager itself put them there.
    Diverted(Proof<'a>, &'a Member),
    /// It stands where an archive ships something else, and no archive can call that a mismatch.
    Changed(Reason, String),
    /// An archive contradicts it, and a package without evidence may have replaced it by right.
    Disputed(Reason, String),
    Open(Reason, Option<String>),
}

/// A binding, and the package whose claim gave it.
pub(super) struct Bound<'a> {
    pub(super) binding: Binding<'a>,
    pub(super) claimant: Option<&'a Package>,
}

pub(super) struct Binder<'a> {
    observation: &'a Observation,
    proofs: &'a Proofs<'a>,
    tree: &'a Tree<'a>,
    placement: &'a Placement<'a>,
    /// The members that have the bytes of a file that no package claims.
    twins: HashMap<Digest, Vec<(Proof<'a>, &'a Member)>>,
}

/// How a package comes to claim an entry.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Ground {
    /// The database lists the path for it.
    Listed,
    /// Only its archive ships the path. dpkg takes a path off the list when another package replaces the file.
    Shipped,
    /// It ships the entry at another path.
    Moved,
}

struct Answered<'a> {
    package: &'a Package,
    ground: Ground,
    by_diversion: bool,
    answer: Answer<'a>,
}

impl Answered<'_> {
    /// Of several answers the lowest counts. What an archive says comes before a claim without
    /// evidence, and among archives the one that the database names as the owner comes first.
    fn precedence(&self) -> (u8, u8) {
        let ground = match self.ground {
            Ground::Listed => 0,
            Ground::Shipped => 1,
            Ground::Moved => 2,
        };
        match self.answer {
            Answer::Equal(..) => (ground, 0),
            Answer::MayDiffer(_) => (ground, 1),
            Answer::Contradicted(..) => (ground, 2),
            Answer::Changed(..) => (ground, 3),
            Answer::Unproved(..) => (3, ground),
            Answer::NotShipped(Reason::NotInArchive) => (4, 0),
            Answer::NotShipped(_) => (4, 1),
        }
    }

    fn is_unproved_at_its_own_path(&self) -> bool {
        self.ground != Ground::Moved && matches!(self.answer, Answer::Unproved(..))
    }
}

impl<'a> Binder<'a> {
    pub(super) fn new(
        proofs: &'a Proofs<'a>,
        tree: &'a Tree<'a>,
        placement: &'a Placement<'a>,
    ) -> Self {
        let observation = proofs.observation();
        let unclaimed = observation
            .files
            .iter()
            .filter(|file| seeks_a_twin(file, observation));
        let mut twins: HashMap<Digest, Vec<_>> = unclaimed
            .filter_map(|file| Some((file.sha256?, Vec::new())))
            .collect();
        let archives = if twins.is_empty() { &[] } else { proofs.all() };
        for (proof, member) in archives
            .iter()
            .flat_map(|proof| proof.members().iter().map(move |member| (*proof, member)))
        {
            if let Some(twins) = member
                .bytes()
                .and_then(|(sha256, _)| twins.get_mut(&sha256))
            {
                twins.push((proof, member));
            }
        }
        Self {
            observation,
            proofs,
            tree,
            placement,
            twins,
        }
    }

    pub(super) fn observed(&self, file: &'a File) -> Observed<'a> {
        Observed {
            file,
            path: layout::canonical(self.observation.path_in_root(file)),
            tree: self.tree,
        }
    }

    /// For a file that was mapped or read.
    pub(super) fn bind_file(&self, file: &'a File) -> Bound<'a> {
        let (reason, detail) = match (file.kind, &file.problem, file.sha256) {
            (Kind::Regular, None, Some(_)) => return self.bind(file),
            (Kind::Device, ..) => (Reason::Device, None),
            (Kind::MemoryFile, ..) => (Reason::MemoryFile, None),
            (_, Some(Problem::ChangedWhileReading), _) => (Reason::ChangedWhileReading, None),
            (_, Some(Problem::Changing), _) => (Reason::Changing, None),
            (_, Some(Problem::Unreadable(why)), _) => {
                let reason = if file.replaced {
                    Reason::ReplacedOnDisk
                } else {
                    Reason::Unreadable
                };
                (reason, Some(text::shortened(why, 400)))
            }
            (_, None, _) => (Reason::Unreadable, None),
        };
        let claim = file.claims.iter().chain(self.placement.claims(file)).next();
        let claimant = claim.map(|claim| &self.observation.packages[claim.package]);
        Bound {
            binding: Binding::Open(reason, detail),
            claimant,
        }
    }

    /// For a hashed file, or any other entry of a root at rest.
    pub(super) fn bind(&self, file: &'a File) -> Bound<'a> {
        let observed = self.observed(file);
        let mut answers = self.answers(&observed);
        answers.sort_by_key(Answered::precedence);
        let bound = match answers.first() {
            None => Bound {
                binding: self.bind_unclaimed(&observed),
                claimant: None,
            },
            Some(first) => self.decide(&observed, first, &answers),
        };
        let has_its_own_answer = answers.iter().any(|answered| {
            answered.ground != Ground::Moved && !matches!(answered.answer, Answer::NotShipped(_))
        });
        match (self.placement.displaced(file), &bound.binding) {
            (_, Binding::Contradicted(..)) | (None, _) => bound,
            (Some((_, member)), _) if has_its_own_answer || observed.equals(member) => bound,
            // Anybody can add a diversion, so what takes the member's place needs a package of its own.
            (Some((proof, _)), _) => {
                let reason = if file.kind == Kind::Regular {
                    Reason::NotPackaged
                } else {
                    Reason::LinkChanged
                };
                let detail = format!(
                    "a diversion moved the file that {} ships here, and no package ships the {} that is in its place",
                    proof.package(),
                    file.kind.name()
                );
                Bound {
                    binding: Binding::Changed(reason, detail),
                    claimant: None,
                }
            }
        }
    }

    fn answers(&self, observed: &Observed<'a>) -> Vec<Answered<'a>> {
        let file = observed.file;
        let is_listed = |shipped: &&Claim| {
            file.claims.iter().any(|listed| {
                listed.package == shipped.package && listed.diverted_from == shipped.diverted_from
            })
        };
        let listed = file.claims.iter().map(|claim| (claim, Ground::Listed));
        let shipped = self
            .placement
            .claims(file)
            .iter()
            .filter(|claim| !is_listed(claim));
        let answer = |(claim, ground): (&Claim, Ground)| {
            let shipped = self.observation.shipped_path(file, claim);
            Answered {
                package: &self.observation.packages[claim.package],
                ground: if shipped == observed.path {
                    ground
                } else {
                    Ground::Moved
                },
                by_diversion: claim.by_diversion,
                answer: observed.compare(claim, &shipped, self.proofs),
            }
        };
        listed
            .chain(shipped.map(|claim| (claim, Ground::Shipped)))
            .map(answer)
            .collect()
    }

    fn decide(
        &self,
        observed: &Observed<'_>,
        first: &Answered<'a>,
        all: &[Answered<'a>],
    ) -> Bound<'a> {
        let mut unproved = all
            .iter()
            .filter(|answered| answered.is_unproved_at_its_own_path());
        let deciding = match first.answer {
            // The package that the database names as the owner has not spoken. Until it does, neither
            // another package's archive nor bytes from another path may stand in for its member.
            Answer::Equal(..) | Answer::MayDiffer(_) if first.ground != Ground::Listed => unproved
                .find(|other| other.ground != first.ground)
                .unwrap_or(first),
            Answer::Contradicted(..) | Answer::Changed(..) if first.ground == Ground::Shipped => {
                let took_it_over = |other: &&Answered<'_>| {
                    other.ground == Ground::Listed
                        && other
                            .package
                            .replaces
                            .contains(&first.package.identity.name)
                };
                if let Some(Answered {
                    package,
                    answer: Answer::Unproved(reason, _),
                    ..
                }) = unproved.find(took_it_over)
                {
                    let detail = format!(
                        "it is not what {} ships here. The database says that {} replaced it, and only that package's \
                         archive can confirm that, so no excuse applies",
                        first.package.identity, package.identity
                    );
                    return Bound {
                        binding: Binding::Disputed(*reason, detail),
                        claimant: Some(package),
                    };
                }
                first
            }
            _ => first,
        };
        let binding = match &deciding.answer {
            Answer::Equal(proof, member) if deciding.ground != Ground::Moved => {
                Binding::Equal(*proof, member)
            }
            Answer::Equal(proof, member)
                if layout::only_adds_suffix(&member.path, &observed.path) =>
            {
                Binding::Equal(*proof, member)
            }
            Answer::Equal(proof, member) if deciding.by_diversion => {
                Binding::Diverted(*proof, member)
            }
            Answer::Equal(proof, member) => Binding::Relocated(*proof, member),
            Answer::Contradicted(proof, member) => Binding::Contradicted(*proof, member),
            Answer::Changed(reason, proof, member) => {
                Binding::Changed(*reason, change(observed.file, *proof, member))
            }
            Answer::Unproved(reason, detail) => Binding::Open(*reason, detail.clone()),
            Answer::MayDiffer(reason) | Answer::NotShipped(reason) => Binding::Open(*reason, None),
        };
        Bound {
            binding,
            claimant: Some(deciding.package),
        }
    }

    fn bind_unclaimed(&self, observed: &Observed<'_>) -> Binding<'a> {
        let sha256 = observed
            .file
            .sha256
            .filter(|_| seeks_a_twin(observed.file, self.observation));
        let twins = sha256
            .and_then(|sha256| self.twins.get(&sha256))
            .into_iter()
            .flatten();
        let twins = twins.filter(|(proof, member)| {
            observed.equals(member)
                && self
                    .proofs
                    .in_scope(proof.chain, proof.package(), &member.path)
        });
        match twins.min_by_key(|(_, member)| *member.path != *observed.path) {
            Some((proof, member)) if *member.path == *observed.path => {
                Binding::Equal(*proof, member)
            }
            _ if observed.file.replaced => Binding::Open(Reason::ReplacedOnDisk, None),
            _ if !observed.file.is_code() && layout::is_generated(&observed.path) => {
                Binding::Open(Reason::Generated, None)
            }
            // All empty files are alike, so being one says nothing of where it came from.
            Some((proof, member)) if sha256 != Some(Digest::of(b"")) => {
                Binding::Relocated(*proof, member)
            }
            _ => Binding::Open(Reason::NotPackaged, None),
        }
    }
}

/// "a link to ../bin/sh", or "a folder".
pub(super) fn what_it_is(file: &File) -> String {
    match &file.target {
        Some(target) => format!("a link to {}", text::shortened(&target.to_string(), 400)),
        None => format!("a {}", file.kind.name()),
    }
}

fn change(file: &File, proof: Proof<'_>, member: &Member) -> String {
    let shipped = match &member.shape {
        Shape::Symlink(target) => format!(
            "a link to {}",
            text::shortened(&text::lossless(target), 400)
        ),
        Shape::Regular(..) => {
            return format!(
                "one build of {} ships other bytes here, and another none",
                proof.package()
            );
        }
        Shape::Folder | Shape::Special => "a special file".to_owned(),
    };
    format!(
        "the signed archive has {shipped} here, and this is {}",
        what_it_is(file)
    )
}
