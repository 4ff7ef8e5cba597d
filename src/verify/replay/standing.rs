//! Gathering what the [`decision`](super::decision) about a file needs, and putting it into words.

use super::account::files;
use super::binding::{Binding, Bound};
use super::confirmation::{Proposal, confirm};
use super::decision::{Facts, InLists, InMemory, Obstacle, OnDisk, PinMatch, decide};
use super::locks::lists::Listing;
use super::proofs::Proofs;
use super::provenance;
use super::tree::Tree;
use crate::messages::text;
use crate::verify::layout;
use crate::verify::observation::{self, Memory, Observation, SubjectKind, SubjectPath, below};
use crate::verify::reason::Reason;
use crate::verify::trust::{Birth, Excuse, Pin, Policy, Spellings};
use crate::verify::verdict::File;

const SET_ID_BITS: u32 = 0o6000;

/// A file of the verdict, with what the notes about it need.
pub(super) struct Judged<'a> {
    pub(super) file: File,
    pub(super) observed: &'a observation::File,
    /// The set-uid and set-gid bits that it has and its member lacks.
    pub(super) added_bits: u32,
    /// Why it is unverified.
    pub(super) reason: Option<Reason>,
    pub(super) claimant: Option<&'a observation::Package>,
    pub(super) excuse: Option<&'a Excuse>,
    /// Whether it has no signed evidence to be compared with.
    pub(super) lacks_evidence: bool,
}

/// The spellings of a path that a policy's patterns are held against.
pub(super) fn spellings(path: &SubjectPath, observation: &Observation) -> Spellings {
    Spellings {
        relative: observation.in_working_folder(path),
        ..Spellings::of(&path.0)
    }
}

pub(super) fn judge<'a>(
    observed: &'a observation::File,
    bound: &Bound<'a>,
    proofs: &Proofs<'a>,
    tree: &Tree<'_>,
) -> Judged<'a> {
    let (observation, policy) = (proofs.observation, proofs.trust.policy);
    // Spellings cost allocations, and most policies need none.
    let has_patterns =
        !policy.pins.is_empty() || !policy.excuses.is_empty() || !policy.locks.is_empty();
    let path = if has_patterns {
        spellings(&observed.path, observation)
    } else {
        Spellings::default()
    };

    let is_unasked = !observed.claims.is_empty()
        && (observed.claims.iter())
            .all(|claim| proofs.is_unasked(&observation.packages[claim.package]));
    let mut on_disk = on_disk(observed, bound, proofs, tree);
    if is_unasked {
        on_disk = as_unpackaged(on_disk);
    }
    on_disk = provenance::refine(on_disk, observed, bound, proofs);
    let lacks_evidence =
        matches!(&on_disk, OnDisk::Undecided(obstacle) if obstacle.reason.is_lack_of_evidence());
    if let OnDisk::Undecided(obstacle) | OnDisk::Unsigned(obstacle) = &mut on_disk {
        explain_unmet_pins(obstacle, observed, &path, policy);
    }
    let (pin_match, pin) = best_pin(observed, &path, policy);
    let added_bits = added_bits(observed, &bound.binding, observation);
    let listing = Listing::of(observed, &path, policy);
    let facts = Facts {
        on_disk,
        in_lists: listing
            .as_ref()
            .map_or(InLists::Nothing, |listing| listing.answer),
        pin: pin_match,
        in_memory: in_memory(observed),
        forbidden_mode: (added_bits != 0 && policy.require.modes)
            .then(|| Obstacle::new(Reason::ModeChanged, None)),
        is_required: if is_unasked {
            observed.is_code() || policy.require.all_files
        } else {
            is_required(observed, bound, policy)
        },
    };
    let birth = if observed.written_by.is_empty() {
        Birth::Other
    } else {
        Birth::InRun
    };
    let decision = decide(facts, |reason| policy.excuse_for(reason, &path, birth));

    let mut file = File {
        status: decision.status,
        required: decision.is_required,
        blocking: decision.is_blocking,
        pin: pin
            .filter(|_| decision.is_pin_used)
            .map(|pin| pin.reason.clone()),
        excuse: decision.excuse.map(|excuse| excuse.reason.clone()),
        ..files::describe(observed, bound, proofs)
    };
    let reason = decision.obstacle.as_ref().map(|obstacle| obstacle.reason);
    if let Some(obstacle) = decision.obstacle {
        file.reason = Some(obstacle.reason.name().to_owned());
        file.detail = obstacle.detail;
        file.next_step = match (bound.claimant, obstacle.reason) {
            (Some(package), reason) => proofs.next_step(package, reason),
            (None, Reason::NotInArchive) => Some(provenance::AFTER_ADDITION.to_owned()),
            (None, _) => None,
        };
    } else if let Some(Memory::Differs(offset)) = observed.memory {
        file.detail = Some(difference_in_memory(offset));
    } else if let Binding::Contradicted(proof, member) = bound.binding {
        file.detail = Some(files::difference(observed, proof, member));
        file.next_step =
            (proof.family().has_no_installer()).then(|| provenance::AFTER_MISMATCH.to_owned());
    }
    if let Some(listing) = listing {
        listing.describe(observed, &bound.binding, &mut file);
    }
    Judged {
        file,
        observed,
        added_bits,
        reason,
        claimant: bound.claimant,
        excuse: decision.excuse,
        lacks_evidence,
    }
}

fn on_disk(
    file: &observation::File,
    bound: &Bound<'_>,
    proofs: &Proofs<'_>,
    tree: &Tree<'_>,
) -> OnDisk {
    match &bound.binding {
        Binding::Equal(proof, member) => {
            let claimant = bound
                .claimant
                .map(|package| (package, proofs.family(package)));
            let proposal = Proposal {
                file,
                claimant,
                proof: *proof,
                shipped_path: &member.path,
            };
            match confirm(&proposal, proofs.observation, tree) {
                Some(confirmed) => OnDisk::Confirmed(confirmed),
                None => OnDisk::Undecided(Obstacle::new(Reason::NotInArchive, None)),
            }
        }
        Binding::Contradicted(..) => OnDisk::Contradicted,
        Binding::Relocated(proof, member) | Binding::Diverted(proof, member) => {
            let detail = format!(
                "these are the bytes of {} in {}, at another path",
                text::lossless(&member.name),
                proof.package()
            );
            let mut obstacle = Obstacle::new(Reason::Relocated, Some(detail));
            // A copy of signed bytes that no package claims is unpackaged too, and would be called
            // so if the bundle lacked the archive that it was copied from.
            obstacle
                .excused_as
                .extend(file.claims.is_empty().then_some(Reason::NotPackaged));
            OnDisk::Unsigned(obstacle)
        }
        Binding::Changed(reason, detail) => {
            OnDisk::Unsigned(Obstacle::new(*reason, Some(detail.clone())))
        }
        Binding::Disputed(reason, detail) => OnDisk::Undecided(Obstacle {
            reason: *reason,
            detail: Some(detail.clone()),
            excused_as: Vec::new(),
        }),
        Binding::Open(reason, detail) if reason.is_lack_of_evidence() => {
            OnDisk::Undecided(Obstacle::new(*reason, detail.clone()))
        }
        Binding::Open(Reason::NotPackaged, None) => {
            OnDisk::Unsigned(unpackaged(file, proofs.observation))
        }
        Binding::Open(reason, detail) => OnDisk::Unsigned(Obstacle::new(*reason, detail.clone())),
    }
}

/// Where a package manager that is not understood may have installed the file, the verdict says
/// that. What accepts an unpackaged file accepts it too.
fn unpackaged(file: &observation::File, observation: &Observation) -> Obstacle {
    let mut managers = observation.roots[file.root].unsupported_managers.iter();
    let path = || layout::canonical(observation.path_in_root(file));
    let manager = managers.find(|manager| match &manager.folder.0[..] {
        b"/" => layout::is_in_system_packages_reach(&path()),
        folder => below(&path(), folder).is_some(),
    });
    let Some(manager) = manager else {
        return Obstacle::new(Reason::NotPackaged, None);
    };
    let detail = format!(
        "the system uses {}, whose packages distproof cannot prove",
        manager.name
    );
    let mut obstacle = Obstacle::new(Reason::UnsupportedSystem, Some(detail));
    obstacle.excused_as.push(Reason::NotPackaged);
    obstacle
}

/// Keeps the reason, and lets pins and excuses apply as if no package claimed the file.
fn as_unpackaged(on_disk: OnDisk) -> OnDisk {
    match on_disk {
        OnDisk::Undecided(mut obstacle) | OnDisk::Unsigned(mut obstacle) => {
            obstacle.excused_as.push(Reason::NotPackaged);
            OnDisk::Unsigned(obstacle)
        }
        decided => decided,
    }
}

fn best_pin<'a>(
    file: &observation::File,
    path: &Spellings,
    policy: &'a Policy,
) -> (PinMatch, Option<&'a Pin>) {
    let of_its_hash = || policy.pins_of(file.sha256);
    let names_its_path = |pin: &&Pin| {
        pin.path
            .as_ref()
            .is_some_and(|pattern| pattern.matches(path))
    };
    match (
        of_its_hash().find(names_its_path),
        of_its_hash().find(|pin| pin.path.is_none()),
    ) {
        (Some(pin), _) => (PinMatch::HashAndPath, Some(pin)),
        (None, Some(pin)) => (PinMatch::HashOnly, Some(pin)),
        (None, None) => (PinMatch::None, None),
    }
}

fn in_memory(file: &observation::File) -> InMemory {
    let explained = |reason, offset| {
        InMemory::Explained(Obstacle::new(reason, Some(difference_in_memory(offset))))
    };
    match file.memory {
        Some(Memory::Differs(_)) => InMemory::Differs,
        Some(Memory::Breakpoint(offset)) => explained(Reason::Breakpoint, offset),
        Some(Memory::Rewritten(offset)) => explained(Reason::WritableCode, offset),
        Some(Memory::Equal | Memory::NotCompared) | None => InMemory::NoDifference,
    }
}

fn difference_in_memory(offset: u64) -> String {
    format!("its code in memory differs from the file, first at offset {offset:#x}")
}

fn added_bits(file: &observation::File, binding: &Binding<'_>, observation: &Observation) -> u32 {
    let is_at_rest =
        observation.subject == SubjectKind::Root && file.kind == observation::Kind::Regular;
    match (binding.compared(), file.mode) {
        (Some((_, member)), Some(mode)) if is_at_rest => mode & SET_ID_BITS & !member.mode,
        _ => 0,
    }
}

/// Says why a pin that seems meant for the file does not apply. Any excuse that covered the file
/// still does.
fn explain_unmet_pins(
    obstacle: &mut Obstacle,
    file: &observation::File,
    path: &Spellings,
    policy: &Policy,
) {
    let Some(sha256) = file.sha256 else { return };
    let names_its_path = |pin: &&Pin| {
        pin.path
            .as_ref()
            .is_some_and(|pattern| pattern.names_only(path))
    };
    if let Some(pin) = policy.pins_near(path).find(names_its_path) {
        obstacle.detail = Some(format!(
            "the policy pins this path to the SHA-256 {}, and the observed one is {sha256}",
            pin.sha256
        ));
        obstacle.reason = Reason::PinDiffers;
        if !obstacle.excused_as.is_empty()
            && !obstacle
                .excused_as
                .iter()
                .any(|reason| reason.is_lack_of_evidence())
        {
            obstacle.excused_as.push(Reason::PinDiffers);
        }
    } else if policy.pins_of(file.sha256).any(|pin| pin.path.is_none()) {
        let cause = obstacle
            .detail
            .as_deref()
            .unwrap_or(obstacle.reason.meaning());
        obstacle.detail = Some(format!(
            "{cause}; the pin for its hash needs a path, because a package claims the file"
        ));
    }
}

/// Code, and what a package owns, apart from what it leaves to the machine.
fn is_required(file: &observation::File, bound: &Bound<'_>, policy: &Policy) -> bool {
    let listed_as_configuration =
        !file.claims.is_empty() && file.claims.iter().all(|claim| claim.configuration);
    match &bound.binding {
        _ if file.is_code() => true,
        Binding::Contradicted(..) | Binding::Changed(..) | Binding::Disputed(..) => true,
        Binding::Diverted(..) => policy.require.all_files && !listed_as_configuration,
        _ if bound.claimant.is_none() => policy.require.all_files,
        Binding::Equal(..) | Binding::Relocated(..) => !listed_as_configuration,
        Binding::Open(Reason::Configuration | Reason::Generated, _) => false,
        // Only the archive can confirm the database's word that a file is configuration.
        Binding::Open(reason, _)
            if reason.is_lack_of_evidence() || *reason == Reason::VersionUnknown =>
        {
            true
        }
        Binding::Open(..) => !listed_as_configuration,
    }
}
