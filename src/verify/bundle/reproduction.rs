//! Whether the verdict stored in a bundle is the one that a replay has just reached.
//!
//! The bundle's digest does not cover that file, so the answer stays out of the verdict.

use std::fmt;
use std::io::{BufReader, Read};

use jiff::Timestamp;
use serde::Deserialize;

use super::Bundle;
use crate::resources::limits;
use crate::verify::trust::Purpose;
use crate::verify::verdict::{ObservationIdentity, Outcome, PolicyIdentity, Summary, Verdict};

pub(crate) enum Reproduction {
    Unreadable,
    Compared(Box<Stored>, Relation),
}

/// The parts of the stored verdict that are compared.
#[derive(Deserialize)]
pub(crate) struct Stored {
    outcome: Outcome,
    summary: Summary,
    policy: PolicyIdentity,
    observation: ObservationIdentity,
    purpose: Purpose,
    evaluated_at: Timestamp,
}

pub(crate) enum Relation {
    Same,
    SameUnderAnotherPolicy,
    OfAnotherObservation,
    DiffersUnderAnotherQuestion,
    DiffersAtAnotherTime,
    Differs,
}

impl Reproduction {
    /// `None` if the bundle stores no verdict.
    pub(crate) fn of(bundle: &Bundle, verdict: &Verdict) -> Option<Self> {
        let opened = bundle.stored_verdict()?.ok();
        let reader = opened.map(|reader| BufReader::new(reader.take(limits::OBSERVATION.most)));
        let stored: Option<Box<Stored>> =
            reader.and_then(|reader| serde_json::from_reader(reader).ok());
        Some(stored.map_or(Self::Unreadable, |stored| {
            let relation = stored.relation_to(verdict);
            Self::Compared(stored, relation)
        }))
    }
}

impl Stored {
    fn relation_to(&self, verdict: &Verdict) -> Relation {
        let has_same_result = self.outcome == verdict.outcome && self.summary == verdict.summary;
        let has_same_policy = self.policy.sha256 == verdict.policy.sha256;
        // Time can leave a question open, and never contradicts a file.
        let time_may_explain = self.evaluated_at != verdict.evaluated_at
            && ![self.outcome, verdict.outcome].contains(&Outcome::Fail);
        if self.observation.sha256 != verdict.observation.sha256 {
            Relation::OfAnotherObservation
        } else if has_same_result && has_same_policy {
            Relation::Same
        } else if has_same_result {
            Relation::SameUnderAnotherPolicy
        } else if !has_same_policy || self.purpose != verdict.purpose {
            Relation::DiffersUnderAnotherQuestion
        } else if time_may_explain {
            Relation::DiffersAtAnotherTime
        } else {
            Relation::Differs
        }
    }
}

impl fmt::Display for Reproduction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Compared(stored, relation) = self else {
            return f.write_str("The verdict stored in the bundle cannot be read.");
        };
        let relation = match relation {
            Relation::Same => "reproduces",
            Relation::SameUnderAnotherPolicy => {
                "reproduces, though it was reached under another policy"
            }
            Relation::OfAnotherObservation => "does NOT reproduce: it is about another observation",
            Relation::DiffersUnderAnotherQuestion => {
                "differs, as it may: it was reached under another policy or purpose"
            }
            Relation::DiffersAtAnotherTime => &format!(
                "differs, as it may at another time; add --at {} to test it",
                stored.evaluated_at
            ),
            Relation::Differs => "does NOT reproduce",
        };
        let (outcome, verified) = (stored.outcome.name(), stored.summary.verified);
        write!(
            f,
            "The verdict stored in the bundle ({outcome}, {verified} verified) {relation}."
        )
    }
}
