//! The blocking files for which no entry is drafted, and why.

use std::collections::HashMap;
use std::io::{BufReader, Read};

use serde::Deserialize;

use crate::encoding::digest::Digest;
use crate::resources::limits;
use crate::verify::bundle::Bundle;
use crate::verify::reason::Reason;
use crate::verify::verdict::{File, Status};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Refusal {
    Mismatch,
    PinDiffers,
    /// The bundle names evidence that could not be used. That evidence might show a mismatch, which
    /// an entry would then accept.
    EvidenceUnused(Reason),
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
        }
    }

    pub(super) fn of(&self, file: &File) -> Option<Refusal> {
        if let Some(refusal) = self
            .contradicted_earlier
            .get(&(file.path.clone(), file.sha256))
        {
            return Some(*refusal);
        }
        match file.reason() {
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
