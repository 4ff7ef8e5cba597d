//! The rule from what is known of a file to its status, as three decision tables.

#[cfg(test)]
mod tests;

use super::confirmation::{Confirmed, Strength};
use crate::verify::reason::Reason;
use crate::verify::verdict::Status;

/// All that is known of one file.
pub(super) struct Facts {
    pub(super) on_disk: OnDisk,
    pub(super) in_lists: InLists,
    pub(super) pin: PinMatch,
    pub(super) in_memory: InMemory,
    /// Set if the file has a set-id bit that its archive lacks, and the policy forbids that.
    pub(super) forbidden_mode: Option<Obstacle>,
    /// Whether the policy needs the file verified, pinned or excused.
    pub(super) is_required: bool,
}

/// What the evidence says of the file's bytes.
pub(super) enum OnDisk {
    Confirmed(Confirmed),
    /// Signed bytes contradict it.
    Contradicted,
    /// Evidence is lacking that might have contradicted it; see [`Reason::is_lack_of_evidence`].
    Undecided(Obstacle),
    /// No publisher speaks for it.
    Unsigned(Obstacle),
}

/// What the policy's locked lists say of the file's path.
#[derive(Clone, Copy)]
pub(super) enum InLists {
    Nothing,
    SameHash,
    OtherHash,
}

/// The best of the policy's pins that name the file's hash.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PinMatch {
    None,
    HashOnly,
    HashAndPath,
}

pub(super) enum InMemory {
    /// Its code was equal to the file, or was not compared.
    NoDifference,
    /// It differs in a way that has an innocent explanation, such as a breakpoint.
    Explained(Obstacle),
    Differs,
}

/// One thing that keeps a file from being verified.
pub(super) struct Obstacle {
    pub(super) reason: Reason,
    pub(super) detail: Option<String>,
    /// An excuse for any of these covers it.
    pub(super) excused_as: Vec<Reason>,
}

pub(super) struct Decision<Excuse> {
    pub(super) status: Status,
    pub(super) is_pin_used: bool,
    /// Why it is unverified.
    pub(super) obstacle: Option<Obstacle>,
    /// Set only if every obstacle is excused.
    pub(super) excuse: Option<Excuse>,
    pub(super) is_required: bool,
    pub(super) is_blocking: bool,
}

/// How the file stands by its bytes on disk alone.
enum Bytes {
    Verified,
    /// Verified, under metadata that does not meet the purpose.
    Stale,
    /// As `Stale`, and a pin accepts it.
    StaleButPinned,
    Locked,
    Pinned,
    Mismatch,
    Unverified(Obstacle),
}

/// The first table. A list contradicts as an archive does, and fills in where no archive speaks.
fn by_lists(on_disk: OnDisk, in_lists: InLists, pin: PinMatch) -> Bytes {
    match (on_disk, in_lists) {
        (_, InLists::OtherHash) => by_bytes(OnDisk::Contradicted, pin),
        (OnDisk::Undecided(_) | OnDisk::Unsigned(_), InLists::SameHash) => Bytes::Locked,
        (on_disk, _) => by_bytes(on_disk, pin),
    }
}

/// The second table. A pin without a path overrides no mismatch, and so none that withheld evidence
/// could hide.
fn by_bytes(on_disk: OnDisk, pin: PinMatch) -> Bytes {
    match (on_disk, pin) {
        (OnDisk::Confirmed(file), _) => match (file.strength(), pin) {
            (Strength::Signed, _) => Bytes::Verified,
            (Strength::Stale, PinMatch::None) => Bytes::Stale,
            (Strength::Stale, _) => Bytes::StaleButPinned,
            (Strength::Locked, _) => Bytes::Locked,
        },
        (OnDisk::Contradicted, PinMatch::HashAndPath) => Bytes::Pinned,
        (OnDisk::Contradicted, _) => Bytes::Mismatch,
        (OnDisk::Undecided(_), PinMatch::HashAndPath) => Bytes::Pinned,
        (OnDisk::Undecided(obstacle), _) => Bytes::Unverified(obstacle),
        (OnDisk::Unsigned(obstacle), PinMatch::None) => Bytes::Unverified(obstacle),
        (OnDisk::Unsigned(_), _) => Bytes::Pinned,
    }
}

/// The third table adds what no pin overrides, which is memory and mode, and then the excuses.
pub(super) fn decide<Excuse>(
    facts: Facts,
    excuse_for: impl Fn(Reason) -> Option<Excuse>,
) -> Decision<Excuse> {
    let bytes = by_lists(facts.on_disk, facts.in_lists, facts.pin);
    let is_stale = matches!(bytes, Bytes::Stale);
    let is_pin_used = matches!(bytes, Bytes::Pinned | Bytes::StaleButPinned);
    let is_required = facts.is_required || facts.forbidden_mode.is_some();

    let in_memory = match facts.in_memory {
        InMemory::Differs => return Decision::MISMATCH,
        InMemory::Explained(obstacle) => Some(obstacle),
        InMemory::NoDifference => None,
    };
    let (status_if_unhindered, on_disk) = match bytes {
        Bytes::Mismatch => return Decision::MISMATCH,
        Bytes::Verified | Bytes::Stale | Bytes::StaleButPinned => (Status::Verified, None),
        Bytes::Locked => (Status::Locked, None),
        Bytes::Pinned => (Status::Pinned, None),
        Bytes::Unverified(obstacle) => (Status::Unverified, Some(obstacle)),
    };

    // The verdict names the first obstacle that no excuse covers, or else the first one.
    let obstacles = [in_memory, facts.forbidden_mode, on_disk]
        .into_iter()
        .flatten();
    let named = obstacles
        .map(|obstacle| {
            (
                obstacle.excused_as.iter().copied().find_map(&excuse_for),
                obstacle,
            )
        })
        .min_by_key(|(excuse, _)| excuse.is_some());
    let (status, is_open, excuse, obstacle) = match named {
        None => (status_if_unhindered, is_stale, None, None),
        Some((None, obstacle)) => (Status::Unverified, true, None, Some(obstacle)),
        Some((excuse, obstacle)) => (Status::Unverified, is_stale, excuse, Some(obstacle)),
    };
    Decision {
        status,
        is_pin_used,
        obstacle,
        excuse,
        is_required,
        is_blocking: is_required && is_open,
    }
}

impl<Excuse> Decision<Excuse> {
    /// Nothing excuses a mismatch.
    const MISMATCH: Self = Self {
        status: Status::Mismatch,
        is_pin_used: false,
        obstacle: None,
        excuse: None,
        is_required: true,
        is_blocking: true,
    };
}

impl Obstacle {
    pub(super) fn new(reason: Reason, detail: Option<String>) -> Self {
        Self {
            reason,
            detail,
            excused_as: vec![reason],
        }
    }
}
