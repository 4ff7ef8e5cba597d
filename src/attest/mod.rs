//! Signed statements about a verdict: an in-toto Statement v1 in a DSSE envelope.
//!
//! [`Predicate::statement`] words a verdict, a [`Signer`] seals it, and a [`Reviewer`] checks the result.

mod attested;
mod comparison;
mod cosign_key;
mod envelope;
mod folder;
mod form;
mod key;
mod predicate;
mod provenance;
pub(crate) mod time_stamp;
mod verification;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) use self::envelope::{Opened, Reviewer, Signer, names_bundle};
pub(crate) use self::folder::attestations_in;
pub(crate) use self::form::Form;
#[cfg(any(test, fuzzing))]
pub(crate) use self::form::Sealed;
pub(crate) use self::key::{PrivateKey, PublicKeys};
pub(crate) use self::predicate::Predicate;
pub(crate) use self::provenance::outputs_that_verify_nothing;
pub(crate) use self::verification::{Authentic, Demand, Expectations, Verification, WhichBundle};
use crate::encoding::digest::Digest;

const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";

/// An in-toto statement: what is said (the predicate) about which files (the subjects).
#[derive(Serialize, Deserialize)]
pub(crate) struct Statement {
    #[serde(rename = "_type")]
    statement_type: String,
    subject: Vec<Value>,
    #[serde(rename = "predicateType")]
    pub(crate) predicate_type: String,
    pub(crate) predicate: Value,
}

impl Statement {
    pub(crate) fn new(subject: Vec<Value>, predicate_type: &str, predicate: Value) -> Self {
        Self {
            statement_type: STATEMENT_TYPE.to_owned(),
            subject,
            predicate_type: predicate_type.to_owned(),
            predicate,
        }
    }
}

/// An in-toto resource descriptor.
pub(crate) fn resource(name: &str, sha256: Digest) -> Value {
    json!({ "name": name, "digest": { "sha256": sha256 } })
}
