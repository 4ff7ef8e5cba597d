//! The three ways to state a verdict: whole, as a SLSA verification summary, or as SLSA provenance.

use serde::Deserialize;
use serde_json::json;

use super::attested::{Attested, OUTCOME_FIELD, PROGRAM_URI};
use super::{Statement, provenance, resource};
use crate::encoding::json::FORMAT_VERSION;
use crate::encoding::names::named_enum;
use crate::messages::error::{Error, Result};
use crate::messages::text;
use crate::verify::verdict::Verdict;

named_enum! {
    /// What a statement says. Each is named by its `predicateType`.
    pub(crate) enum Predicate {
        Verdict = "urn:distproof:verdict:v1",
        VerificationSummary = "https://slsa.dev/verification_summary/v1",
        Provenance = "https://slsa.dev/provenance/v1",
    }
}

impl Predicate {
    pub(crate) fn statement(self, verdict: &Verdict) -> Result<Statement> {
        let attested = Attested::of(verdict);
        let (subjects, predicate) = match self {
            Self::Verdict => (subjects(verdict, &attested), json!(verdict)),
            Self::VerificationSummary => {
                (subjects(verdict, &attested), summary(verdict, &attested))
            }
            Self::Provenance => provenance::subjects_and_predicate(verdict, &attested)?,
        };
        Ok(Statement::new(subjects, self.name(), predicate))
    }
}

/// The image, if there is one, and the bundle's manifest and observation. An image's index is no
/// subject, since its other images were not checked.
fn subjects(verdict: &Verdict, attested: &Attested) -> Vec<serde_json::Value> {
    let subject = &verdict.subject;
    let image = (subject.image.iter().zip(&subject.roots))
        .map(|(image, root)| resource(&root.path, image.digest()));
    image.chain(attested.evidence()).collect()
}

/// Reads back what [`Predicate::statement`] wrote.
pub(super) fn attested_in(statement: &Statement) -> Result<Attested> {
    let predicate = &statement.predicate;
    let in_outcome_field = || Attested::deserialize(&predicate[OUTCOME_FIELD]).ok();
    let attested = match Predicate::named(&statement.predicate_type) {
        Some(Predicate::Verdict) if predicate["format_version"] == FORMAT_VERSION => {
            Verdict::deserialize(predicate)
                .ok()
                .as_ref()
                .map(Attested::of)
        }
        // Other verifiers read only SLSA's own result, so the two must agree.
        Some(Predicate::VerificationSummary) => in_outcome_field()
            .filter(|attested| predicate["verificationResult"] == verification_result(attested)),
        Some(Predicate::Provenance) => in_outcome_field(),
        Some(Predicate::Verdict) | None => None,
    };
    attested.ok_or_else(|| {
        Error::new(
            format!(
                "the signature is good, but the statement ({}) has no outcome that this release \
                 can read",
                text::shortened(&statement.predicate_type, 200)
            ),
            "Pass --signature-only. For a checkpoint, use `distproof ledger verify --checkpoint`.",
        )
    })
}

fn verification_result(attested: &Attested) -> &'static str {
    if attested.is_success() {
        "PASSED"
    } else {
        "FAILED"
    }
}

fn summary(verdict: &Verdict, attested: &Attested) -> serde_json::Value {
    // No SLSA level was assessed, and a level of one's own must not begin with SLSA_.
    let level = if attested.is_success() {
        "DISTPROOF_POLICY_MET"
    } else {
        "FAILED"
    };
    json!({
        "verifier": {
            "id": PROGRAM_URI,
            "version": { &verdict.verifier.name: verdict.verifier.version },
        },
        "timeVerified": verdict.evaluated_at,
        "resourceUri": format!("{PROGRAM_URI}:bundle:sha256:{}", attested.bundle),
        "policy": {
            "uri": format!("{PROGRAM_URI}:policy:sha256:{}", attested.policy),
            "digest": { "sha256": attested.policy },
        },
        "verificationResult": verification_result(attested),
        "verifiedLevels": [level],
        OUTCOME_FIELD: attested,
    })
}
