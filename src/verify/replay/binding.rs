//! What the evidence says of one observed entry, once every package that claims it has answered.

use std::collections::{BTreeMap, HashMap};

use super::comparison::{Answer, Observed};
use super::installation::Proof;
use super::placement::Placement;
use super::precedence::{
    Answered, Answers, Ground, Weight, first_to_count, yield_to_system_packages,
};
use super::proofs::Proofs;
use super::tree::Tree;
use crate::encoding::digest::Digest;
use crate::messages::text;
use crate::verify::layout;
use crate::verify::observation::{Claim, File, Kind, Package, Problem};
use crate::verify::proof::{Member, Shape, matches_by_hash};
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

impl<'a> Binding<'a> {
    /// The member that the entry was compared with, if its bytes were.
    pub(super) fn compared(&self) -> Option<(Proof<'a>, &'a Member)> {
        match *self {
            Self::Equal(proof, member)
            | Self::Contradicted(proof, member)
            | Self::Relocated(proof, member)
            | Self::Diverted(proof, member) => Some((proof, member)),
            Self::Changed(..) | Self::Disputed(..) | Self::Open(..) => None,
        }
    }
}

/// A binding, and the package whose claim gave it.
pub(super) struct Bound<'a> {
    pub(super) binding: Binding<'a>,
    pub(super) claimant: Option<&'a Package>,
}

pub(super) struct Binder<'a> {
    pub(super) proofs: &'a Proofs<'a>,
    pub(super) tree: &'a Tree<'a>,
    pub(super) placement: &'a Placement<'a>,
    /// The members that have the bytes of a file that no package claims, or that an install script
    /// may have replaced.
    by_hash: HashMap<Digest, Vec<(Proof<'a>, &'a Member)>>,
}

impl<'a> Binder<'a> {
    pub(super) fn new(
        proofs: &'a Proofs<'a>,
        tree: &'a Tree<'a>,
        placement: &'a Placement<'a>,
    ) -> Self {
        let observation = proofs.observation;
        let has_install_script = |file: &File| {
            let packages = file
                .claims
                .iter()
                .map(|claim| &observation.packages[claim.package]);
            let mut archives = packages
                .filter(|package| package.prefix.is_some())
                .flat_map(|package| proofs.of(package));
            archives.any(|proof| proof.archive().contents.for_installer.runs_script)
        };
        let unclaimed = observation
            .files
            .iter()
            .filter(|file| matches_by_hash(file, observation) || has_install_script(file));
        let mut by_hash: HashMap<Digest, Vec<_>> = unclaimed
            .filter_map(|file| Some((file.sha256?, Vec::new())))
            .collect();
        let archives = if by_hash.is_empty() {
            &[]
        } else {
            proofs.all()
        };
        for proof in archives {
            for member in proof.members() {
                if let Some(equal) = member
                    .bytes()
                    .and_then(|(sha256, _)| by_hash.get_mut(&sha256))
                {
                    equal.push((*proof, member));
                }
            }
        }
        Self {
            proofs,
            tree,
            placement,
            by_hash,
        }
    }

    pub(super) fn observed(&self, file: &'a File) -> Observed<'a> {
        Observed {
            file,
            path: layout::canonical(self.proofs.observation.path_in_root(file)),
            tree: self.tree,
        }
    }

    /// The members, of any archive at hand, that have the bytes of a file.
    pub(super) fn members_like(&self, file: &File) -> &[(Proof<'a>, &'a Member)] {
        let equal = file.sha256.and_then(|sha256| self.by_hash.get(&sha256));
        equal.map_or(&[], Vec::as_slice)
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
        let claimant = claim.map(|claim| &self.proofs.observation.packages[claim.package]);
        Bound {
            binding: Binding::Open(reason, detail),
            claimant,
        }
    }

    /// For a hashed file, or any other entry of a root at rest.
    ///
    /// Links and diversions can make several shipped paths lead to one entry. It has to be right
    /// for each of them, so the answers about each path are weighed apart, and any objection
    /// stands.
    pub(super) fn bind(&self, file: &'a File) -> Bound<'a> {
        let observed = self.observed(file);
        let mut by_path = self.answers(&observed);
        let own = by_path.remove(&observed.path).unwrap_or_default();
        let has_its_own_answer = own
            .iter()
            .any(|answered| !matches!(answered.answer, Answer::NotShipped(_)));
        let deciding = [&own]
            .into_iter()
            .chain(by_path.values())
            .filter_map(|answers| self.weigh(&observed, answers));
        let bound = match deciding.min_by_key(|(weight, _)| weight.precedence()) {
            Some((_, bound)) => bound,
            None => Bound {
                binding: self.bind_unclaimed(&observed),
                claimant: None,
            },
        };
        // Anybody can add a diversion, so what takes a member's place needs a package that ships it there.
        let is_usurped = |(_, member): &&(Proof<'a>, &'a Member)| {
            !(observed.equals(member)
                || (has_its_own_answer && self.is_in_its_place(&observed, member)))
        };
        match self.placement.displaced(file).iter().find(is_usurped) {
            Some((proof, member)) if !matches!(bound.binding, Binding::Contradicted(..)) => {
                usurps(file, *proof, member)
            }
            _ => bound,
        }
    }

    /// What each claiming package says, by the path at which it ships the entry.
    fn answers(&self, observed: &Observed<'a>) -> BTreeMap<Vec<u8>, Answers<'a>> {
        let (file, observation) = (observed.file, self.proofs.observation);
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
        let mut by_path: BTreeMap<Vec<u8>, Answers<'a>> = BTreeMap::new();
        for (claim, ground) in listed.chain(shipped.map(|claim| (claim, Ground::Shipped))) {
            let path = observation.shipped_path(file, claim);
            let answered = Answered {
                package: &observation.packages[claim.package],
                ground,
                by_diversion: claim.by_diversion,
                answer: observed.compare(claim, &path, self.proofs),
            };
            by_path.entry(path).or_default().push(answered);
        }
        if let Some(answers) = by_path.get_mut(&observed.path) {
            let is_unpacked = |package: &Package| self.proofs.family(package).has_no_installer();
            let is_a_systems = |package: &Package| {
                !is_unpacked(package) && self.proofs.family(package).environments().is_none()
            };
            yield_to_system_packages(answers, is_unpacked, is_a_systems);
        }
        by_path
    }

    /// What the answers about one shipped path come to.
    fn weigh(&self, observed: &Observed<'a>, answers: &Answers<'a>) -> Option<(Weight, Bound<'a>)> {
        let first = first_to_count(answers)?;
        let owner_without_evidence = answers.iter().filter(|other| {
            other.ground == Ground::Listed && matches!(other.answer, Answer::Unproved(..))
        });
        let mut owners = owner_without_evidence.filter(|_| first.ground == Ground::Shipped);
        let deciding = match first.answer {
            // The package that the database names as the owner has not spoken. Until it does,
            // another package's archive may not stand in for its member.
            Answer::Equal(..) | Answer::MayDiffer(_) => owners.next().unwrap_or(first),
            Answer::Contradicted(..) | Answer::Changed(..) => {
                match owners.find(|owner| {
                    owner
                        .package
                        .replaces
                        .contains(&first.package.identity.name)
                }) {
                    Some(owner) => {
                        return Some((Weight::Objection, disputed(first.package, owner)));
                    }
                    None => first,
                }
            }
            Answer::Unproved(..) | Answer::NotShipped(_) => first,
        };
        let (weight, binding) = match &deciding.answer {
            Answer::Equal(proof, member) if self.is_in_its_place(observed, member) => {
                (Weight::Verifies, Binding::Equal(*proof, member))
            }
            Answer::Equal(proof, member) if deciding.by_diversion => {
                (Weight::Allows, Binding::Diverted(*proof, member))
            }
            Answer::Equal(proof, member) => (Weight::Allows, Binding::Relocated(*proof, member)),
            Answer::Contradicted(proof, member) => {
                (Weight::Contradiction, Binding::Contradicted(*proof, member))
            }
            Answer::Changed(reason, proof, member) => (
                Weight::Objection,
                Binding::Changed(*reason, change(observed.file, *proof, member)),
            ),
            Answer::Unproved(reason, detail) => {
                (Weight::NoEvidence, Binding::Open(*reason, detail.clone()))
            }
            Answer::MayDiffer(reason) => (Weight::Allows, Binding::Open(*reason, None)),
            Answer::NotShipped(reason) => (Weight::Silence, Binding::Open(*reason, None)),
        };
        Some((
            weight,
            Bound {
                binding,
                claimant: Some(deciding.package),
            },
        ))
    }

    /// Whether the entry lies at the member's path, or was renamed beside it, or lies where that
    /// path leads through links that packages ship.
    fn is_in_its_place(&self, observed: &Observed<'a>, member: &Member) -> bool {
        let is_behind_shipped_links = || {
            self.tree.leads_to(&member.path, observed.file)
                && self
                    .tree
                    .links_towards(&member.path)
                    .into_iter()
                    .all(|link| self.is_shipped_link(link))
        };
        *member.path == *observed.path
            || layout::only_adds_suffix(&member.path, &observed.path)
            || is_behind_shipped_links()
    }

    fn is_shipped_link(&self, link: &'a File) -> bool {
        let observed = self.observed(link);
        let is_as_shipped = |claim: &Claim| {
            matches!(
                observed.compare(claim, &observed.path, self.proofs),
                Answer::Equal(..)
            )
        };
        let merges_usr = || {
            let inside = [&link.path.0[..], b"/name"].concat();
            let merged = layout::canonical(&inside);
            merged != inside
                && self
                    .tree
                    .folder(&link.path.0)
                    .is_ok_and(|real| [&real, &b"/name"[..]].concat() == merged)
        };
        self.placement.claims(link).iter().any(is_as_shipped) || merges_usr()
    }

    fn bind_unclaimed(&self, observed: &Observed<'_>) -> Binding<'a> {
        let sha256 = observed
            .file
            .sha256
            .filter(|_| matches_by_hash(observed.file, self.proofs.observation));
        let equal = sha256
            .and_then(|sha256| self.by_hash.get(&sha256))
            .into_iter()
            .flatten();
        let equal =
            equal.filter(|(proof, member)| observed.equals(member) && proof.covers(&member.path));
        match equal.min_by_key(|(_, member)| *member.path != *observed.path) {
            Some((proof, member)) if *member.path == *observed.path => {
                Binding::Equal(*proof, member)
            }
            _ if observed.file.replaced => Binding::Open(Reason::ReplacedOnDisk, None),
            _ if observed.is_generated(self.proofs) => Binding::Open(Reason::Generated, None),
            // All empty files are alike, so being one says nothing of where it came from.
            Some((proof, member)) if member.bytes().is_some_and(|(_, size)| size > 0) => {
                Binding::Relocated(*proof, member)
            }
            _ => Binding::Open(Reason::NotPackaged, None),
        }
    }
}

fn usurps<'a>(file: &File, proof: Proof<'_>, member: &Member) -> Bound<'a> {
    let reason = if file.kind == Kind::Regular {
        Reason::NotPackaged
    } else {
        Reason::LinkChanged
    };
    let detail = format!(
        "a diversion moved {} of {}, and no package ships the {} that is in its place",
        text::lossless(&member.path),
        proof.package(),
        file.kind.name()
    );
    Bound {
        binding: Binding::Changed(reason, detail),
        claimant: None,
    }
}

fn disputed<'a>(contradicting: &Package, owner: &Answered<'a>) -> Bound<'a> {
    let reason = match owner.answer {
        Answer::Unproved(reason, _) => reason,
        _ => Reason::VersionNotAvailable,
    };
    let detail = format!(
        "it is not what {} ships here. The database says that {} replaced it, and only that \
         package's archive can confirm that, so no excuse applies",
        contradicting.identity, owner.package.identity
    );
    Bound {
        binding: Binding::Disputed(reason, detail),
        claimant: Some(owner.package),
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
        Shape::Regular(..) | Shape::Sha512(..) => {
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
