//! The blocking files for which no entry is drafted, and why.

use std::collections::{HashMap, HashSet};
use std::io::{BufReader, Read};

use serde::Deserialize;

use crate::encoding::digest::Digest;
use crate::family;
use crate::resources::limits;
use crate::verify::bundle::Bundle;
use crate::verify::observation::Observation;
use crate::verify::reason::Reason;
use crate::verify::verdict::{File, Status};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Refusal {
    Mismatch,
    PinDiffers,
    /// The bundle names evidence that could not be used. That evidence might show a mismatch, which
    /// an entry would then accept.
    EvidenceUnused(Reason),
    /// A lock has the file's package, and the bundle was made without that lock.
    ArchiveNotKept,
    /// The file lies in an environment of the project, for which no lock was found.
    NoLock,
    NoEntryHelps,
}

impl Refusal {
    /// For a file that signed bytes or a reviewer's pin contradict.
    fn for_contradiction(status: Status, reason: Option<Reason>) -> Option<Self> {
        match (status, reason) {
            (Status::Mismatch, _) => Some(Self::Mismatch),
            (_, Some(Reason::PinDiffers)) => Some(Self::PinDiffers),
            _ => None,
        }
    }

    /// The cause, and the next step.
    pub(super) fn explanation(self) -> String {
        match self {
            Self::Mismatch => "mismatch: signed bytes contradict what was observed. Find out what \
                               changed it."
                .to_owned(),
            Self::PinDiffers => "pin-differs: the bytes are not those that a reviewer pinned for \
                                 the path. Find out what changed them."
                .to_owned(),
            Self::EvidenceUnused(reason) => format!(
                "{}: {}, so an entry could accept a changed file. {}",
                reason.name(),
                reason.meaning(),
                reason.next_step()
            ),
            Self::ArchiveNotKept => "a lock above has their packages, and this bundle lacks the \
                archives. `distproof check` fetches and compares them under this policy."
                .to_owned(),
            Self::NoLock => {
                "they were installed by a package manager, and no lock file with hashes \
                was found for them. Have the package manager write one, and name it in a [[lock]]."
                    .to_owned()
            }
            Self::NoEntryHelps => {
                "no pin or excuse unblocks it. `distproof explain` gives the cause.".to_owned()
            }
        }
    }
}

/// Decides which files must get no entry.
pub(super) struct Refusals {
    /// The files that the bundle's stored verdict calls contradicted, by path and hash. That
    /// verdict was reached under the user's own pins, which a trial lacks. It is only a hint, and
    /// can do no more than keep an entry out of the draft.
    contradicted_earlier: HashMap<(String, Option<Digest>), Refusal>,
    /// The positions of the observed files that belong to a package in an environment.
    in_environments: HashSet<usize>,
}

#[derive(Deserialize)]
struct StoredVerdict {
    files: Vec<StoredFile>,
}

#[derive(Deserialize)]
struct StoredFile {
    path: String,
    sha256: Option<Digest>,
    status: Status,
    reason: Option<String>,
}

impl Refusals {
    pub(super) fn for_bundle(bundle: &Bundle) -> Self {
        let mut contradicted_earlier = HashMap::new();
        for file in stored_files(bundle).unwrap_or_default() {
            let reason = file.reason.as_deref().and_then(Reason::named);
            if let Some(refusal) = Refusal::for_contradiction(file.status, reason) {
                contradicted_earlier.insert((file.path, file.sha256), refusal);
            }
        }
        Self {
            contradicted_earlier,
            in_environments: HashSet::new(),
        }
    }

    /// Without their lock such files count as unpackaged, and an excuse for the project would take
    /// them in. The package manager that ran the job is a toolchain, and needs no such lock.
    pub(super) fn refuse_environments(&mut self, observation: &Observation) {
        let rules = || {
            family::ALL
                .iter()
                .filter_map(|family| family.environments())
        };
        for file in &observation.files {
            let is_installed = file
                .claims
                .iter()
                .any(|claim| observation.packages[claim.package].prefix.is_some());
            if is_installed && rules().all(|rules| rules.package_manager_at(&file.path.0).is_none())
            {
                self.in_environments.insert(file.id);
            }
        }
    }

    pub(super) fn of(&self, file: &File) -> Option<Refusal> {
        if let Some(refusal) = self
            .contradicted_earlier
            .get(&(file.path.clone(), file.sha256))
        {
            return Some(*refusal);
        }
        let owner = file
            .package
            .as_ref()
            .and_then(|package| family::of_purl(&package.purl));
        let has_a_lock = owner.is_some_and(|family| family.environments().is_some());
        match file.reason() {
            Some(Reason::VersionNotAvailable) if has_a_lock => Some(Refusal::ArchiveNotKept),
            // Pins for the hundreds of modules of one package would go unread.
            Some(reason @ Reason::VersionNotAvailable) if file.imported => {
                Some(Refusal::EvidenceUnused(reason))
            }
            Some(Reason::NotPackaged) if self.in_environments.contains(&file.id) => {
                Some(Refusal::NoLock)
            }
            Some(
                reason @ (Reason::ChainBroken | Reason::KeyNotApproved | Reason::EvidenceMissing),
            ) => Some(Refusal::EvidenceUnused(reason)),
            reason => Refusal::for_contradiction(file.status, reason),
        }
    }
}

fn stored_files(bundle: &Bundle) -> Option<Vec<StoredFile>> {
    let reader = bundle
        .stored_verdict()?
        .ok()?
        .take(limits::OBSERVATION.most);
    let verdict: StoredVerdict = serde_json::from_reader(BufReader::new(reader)).ok()?;
    Some(verdict.files)
}
