//! One chain, as its family found it: who signed at the top, each step, and the archives at the
//! bottom.

use std::sync::Arc;

use super::{Break, Checksums, Contents};
use crate::encoding::digest::Digest;
use crate::verify::observation::PackageId;
use crate::verify::trust::{Assessment, Dates, PackageIndex};
use crate::verify::verdict::StepKind;

pub(crate) struct Chain {
    /// The blob at its top.
    pub(crate) sha256: Digest,
    pub(crate) heading: Heading,
    /// What `trust` made of the signatures. Absent if there are none that could be read.
    pub(crate) assessment: Option<Assessment>,
    pub(crate) top: Top,
    /// The first is the one that was signed. Each comes after the one that vouches for it.
    pub(crate) steps: Vec<Step>,
    /// What its indexes list under the names that matter, whether the bundle has those archives or
    /// not.
    pub(crate) listed: Vec<Listed>,
}

/// Where a chain says that it begins. `trust` decides whether anybody vouches there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Top {
    /// At the signatures in its assessment, if it has one.
    Signatures,
    /// At the lock with this position in the policy.
    Lock(usize),
    /// At the attestation with this position, whose subjects are files.
    Attestation(usize),
    /// At whatever approves the `[[archive]]` with this position in the policy.
    Unpacked(usize),
}

/// What the signed bytes say of themselves.
#[derive(Debug, Clone, Default)]
pub(crate) struct Heading {
    /// For people.
    pub(crate) title: String,
    pub(crate) origin: Option<String>,
    pub(crate) suite: Option<String>,
    pub(crate) codename: Option<String>,
    pub(crate) dates: Dates,
}

pub(crate) struct Step {
    pub(crate) kind: StepKind,
    /// For people.
    pub(crate) title: String,
    pub(crate) sha256: Digest,
    /// The position of the step that vouches for this one.
    pub(crate) parent: Option<usize>,
    /// For a last step, the package that the manifest says it describes.
    pub(crate) package: Option<PackageId>,
    pub(crate) outcome: StepOutcome,
}

pub(crate) enum StepOutcome {
    /// Its bytes are the right ones, and it vouches for further steps.
    Holds,
    /// Its bytes are the right ones, and they say what a package installs.
    Proves(Archive),
    Broken(Break),
    /// A step above it does not hold, or nobody vouches for the chain.
    NotReached,
}

/// Bytes that were found to be the signed ones, with their table of members.
#[derive(Debug, Clone)]
pub(crate) struct Archive {
    pub(crate) digest: Digest,
    pub(crate) signed: Checksums,
    pub(crate) contents: Arc<Contents>,
}

/// An index's word that a build exists.
pub(crate) struct Listed {
    pub(crate) package: PackageId,
    pub(crate) variant: Option<String>,
    /// Absent if the entry can vouch for no bytes.
    pub(crate) signed: Option<Checksums>,
}

impl Chain {
    /// Whether what was signed is one package, and not a repository.
    pub(crate) fn is_of_one_package(&self) -> bool {
        self.steps
            .first()
            .is_some_and(|step| step.package.is_some())
    }
}

impl Step {
    pub(crate) fn broken(&self) -> Option<&Break> {
        match &self.outcome {
            StepOutcome::Broken(broken) => Some(broken),
            _ => None,
        }
    }
}

impl Archive {
    pub(crate) fn is_in(&self, lock: &PackageIndex) -> bool {
        lock.approves(self.digest, self.signed.sha512.as_deref())
    }

    /// Whether these checksums, perhaps from another index, stand for the same bytes.
    pub(crate) fn has_checksums(&self, signed: &Checksums) -> bool {
        signed.sha256 == Some(self.digest) || *signed == self.signed
    }
}
