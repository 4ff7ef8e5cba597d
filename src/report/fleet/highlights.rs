//! The few facts of a verdict that are counted across a fleet. A ledger keeps them in each
//! verdict's record.

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};

use crate::messages::text::shortened;
use crate::report::facts::{file, headline, signature};
use crate::verify::verdict::{File, SignatureState, Status, Verdict};

/// Of each list, a run keeps this many.
pub(in crate::report) const MOST_OF_A_RUN: usize = 12;
const LONGEST_NAME: usize = 160;

#[derive(Serialize, Deserialize)]
pub(crate) struct Highlights {
    /// The worst first.
    pub(super) blockers: Vec<Blocker>,
    /// Absent if they were not recorded.
    pub(super) signers: Option<Vec<Signer>>,
}

/// Something that stood in the way of a pass.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Blocker {
    /// That of its finding.
    pub(in crate::report) code: String,
    /// A path, a package's name, or nothing.
    pub(in crate::report) about: String,
}

/// A key with a good signature, or a builder.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(in crate::report) struct Signer {
    /// Whether the policy let it vouch.
    pub(in crate::report) counted: bool,
    pub(in crate::report) name: String,
}

impl Blocker {
    pub(crate) fn new(code: &str, about: &str) -> Self {
        Self {
            code: code.to_owned(),
            about: shortened(about, LONGEST_NAME),
        }
    }

    /// A package's files are mostly unproved together, for one cause. A changed file stands alone.
    fn of(file: &File) -> Self {
        let package = file
            .package
            .as_ref()
            .filter(|_| file.status != Status::Mismatch);
        Self::new(
            file.finding_code(),
            package.map_or(&file.path, |package| &package.name),
        )
    }
}

impl Highlights {
    pub(crate) fn of(verdict: &Verdict) -> Self {
        let findings = headline::other_problems(verdict).into_iter();
        let findings = findings.map(|finding| Blocker::new(&finding.code, ""));
        let files = file::worst_first(verdict)
            .into_iter()
            .filter(|file| file.blocking);

        let signatures = verdict.chains.iter().flat_map(|chain| &chain.signers);
        let keys = signatures
            .filter(|signer| signer.signature() == SignatureState::Good)
            .map(|signer| Signer {
                counted: signer.counted,
                name: shortened(&signature::key(signer), LONGEST_NAME),
            });
        let builders = verdict
            .attestations
            .iter()
            .flat_map(|attestation| &attestation.builders);
        let builders = builders.map(|builder| Signer {
            counted: true,
            name: shortened(&format!("the builder {}", builder.name), LONGEST_NAME),
        });
        let signers = BTreeSet::from_iter(keys.chain(builders));
        Self {
            signers: Some(signers.into_iter().rev().take(MOST_OF_A_RUN).collect()),
            ..Self::of_blockers(findings.chain(files.map(Blocker::of)))
        }
    }

    pub(crate) fn of_blockers(worst_first: impl Iterator<Item = Blocker>) -> Self {
        let mut seen = HashSet::new();
        let distinct = worst_first.filter(|blocker| seen.insert(blocker.clone()));
        Self {
            blockers: distinct.take(MOST_OF_A_RUN).collect(),
            signers: None,
        }
    }
}
