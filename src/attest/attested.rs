//! The part of a verdict that every predicate carries.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::resource;
use crate::encoding::digest::Digest;
use crate::verify::bundle::{MANIFEST, OBSERVATION};
use crate::verify::verdict::{File, Outcome, Status, Verdict};

/// SLSA's predicates have no place for an outcome or for unverified files, so each of them gets an
/// [`Attested`] in a field of this name.
pub(super) const OUTCOME_FIELD: &str = "urn:distproof:outcome:v1";
/// How SLSA's predicates name this program, and the start of the other names that it gives.
pub(super) const PROGRAM_URI: &str = "urn:distproof";

#[derive(Serialize, Deserialize)]
pub(crate) struct Attested {
    pub(crate) outcome: Outcome,
    pub(crate) command_failed: bool,
    pub(super) scope: String,
    pub(crate) bundle: Digest,
    pub(super) observation: Digest,
    pub(super) policy: Digest,
    /// Every file that is not verified, as the verdict has it.
    pub(super) not_verified: Vec<File>,
    pub(super) not_covered: Vec<String>,
    supplied_labels: BTreeMap<String, String>,
}

impl Attested {
    pub(super) fn of(verdict: &Verdict) -> Self {
        let not_verified = verdict
            .files
            .iter()
            .filter(|file| file.status != Status::Verified);
        Self {
            outcome: verdict.outcome,
            command_failed: verdict.command_failed(),
            scope: verdict.scope.clone(),
            bundle: verdict.bundle.sha256,
            observation: verdict.observation.sha256,
            policy: verdict.policy.sha256,
            not_verified: not_verified.cloned().collect(),
            not_covered: verdict.not_covered.clone(),
            supplied_labels: verdict.labels.clone(),
        }
    }

    /// Whether the verdict passed and its command, if there was one, succeeded.
    pub(super) fn is_success(&self) -> bool {
        self.outcome == Outcome::Pass && !self.command_failed
    }

    /// The bundle's manifest and observation, as in-toto resource descriptors.
    pub(super) fn evidence(&self) -> Vec<Value> {
        vec![
            resource(MANIFEST, self.bundle),
            resource(OBSERVATION, self.observation),
        ]
    }
}
