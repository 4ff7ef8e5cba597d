//! Signed statements about a verdict: an in-toto Statement v1 in a DSSE envelope.

mod envelope;
mod key;
mod predicate;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) use self::envelope::{Opened, open, seal};
pub(crate) use self::key::{PrivateKey, PublicKeys};
pub(crate) use self::predicate::{Attested, Predicate};
use crate::encoding::digest::Digest;

const STATEMENT: &str = "https://in-toto.io/Statement/v1";

#[derive(Serialize, Deserialize)]
pub(crate) struct Statement {
    #[serde(rename = "_type")]
    kind: String,
    subject: Vec<Value>,
    #[serde(rename = "predicateType")]
    pub(crate) predicate_type: String,
    pub(crate) predicate: Value,
}

impl Statement {
    pub(crate) fn new(subject: Vec<Value>, predicate_type: &str, predicate: Value) -> Self {
        Self {
            kind: STATEMENT.to_owned(),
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
