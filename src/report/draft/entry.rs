//! The entry of a policy that unblocks a file, and the files for which none is drafted.

use super::quoting::{path_pattern, quoted};
use crate::encoding::digest::Digest;
use crate::verify::reason::Reason;
use crate::verify::verdict::{File, Status};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Entry {
    Pin { path: String, sha256: Digest },
    Excuse { path: String, when: String },
}

impl Entry {
    /// A pin where that helps, since it accepts only these bytes.
    pub(super) fn for_file(file: &File) -> Option<Self> {
        let (path, reason) = (path_pattern(&file.path_bytes())?, file.reason.clone()?);
        // These are about what a process did, and a hash of the file says nothing of that.
        let needs_excuse = matches!(
            Reason::named(&reason),
            Some(Reason::Breakpoint | Reason::WritableCode | Reason::Changing | Reason::Device)
        );
        Some(match file.sha256 {
            Some(sha256) if !needs_excuse => Self::Pin { path, sha256 },
            _ => Self::Excuse { path, when: reason },
        })
    }

    /// The lines of its TOML table.
    pub(super) fn lines(&self) -> [String; 4] {
        match self {
            Self::Pin { path, sha256 } => [
                "[[pin]]".to_owned(),
                format!("path = {}", quoted(path)),
                format!("sha256 = \"{sha256}\""),
                "reason = \"why you accept these bytes\"".to_owned(),
            ],
            Self::Excuse { path, when } => [
                "[[excuse]]".to_owned(),
                format!("path = {}", quoted(path)),
                format!("when = [{}]", quoted(when)),
                "reason = \"why this may stay unverified\"".to_owned(),
            ],
        }
    }
}

/// Why a blocking file gets no entry.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Refusal {
    Mismatch,
    PinDiffers,
    /// The bundle names evidence that could not be used. An entry could accept a mismatch that it would show.
    EvidenceUnused(Reason),
    NoEntryHelps,
}

impl Refusal {
    /// For a file that evidence or a reviewer's pin contradicts.
    pub(super) fn for_contradiction(status: Status, reason: Option<&str>) -> Option<Self> {
        match (status, reason.and_then(Reason::named)) {
            (Status::Mismatch, _) => Some(Self::Mismatch),
            (_, Some(Reason::PinDiffers)) => Some(Self::PinDiffers),
            _ => None,
        }
    }

    pub(super) fn for_file(file: &File) -> Option<Self> {
        match file.reason() {
            Some(
                reason @ (Reason::ChainBroken | Reason::KeyNotApproved | Reason::EvidenceMissing),
            ) => Some(Self::EvidenceUnused(reason)),
            _ => Self::for_contradiction(file.status, file.reason.as_deref()),
        }
    }

    /// The cause, and the next step.
    pub(super) fn explanation(self) -> String {
        match self {
            Self::Mismatch => "mismatch: signed bytes contradict what was observed. Find out what changed it.".to_owned(),
            Self::PinDiffers => {
                "pin-differs: the bytes are not those that a reviewer pinned for the path. Find out what changed them."
                    .to_owned()
            }
            Self::EvidenceUnused(reason) => {
                format!("{}: {}, so an entry could accept a changed file. {}", reason.name(), reason.meaning(), reason.next_step())
            }
            Self::NoEntryHelps => "no pin or excuse unblocks it. `distproof explain` gives the cause.".to_owned(),
        }
    }
}
