//! The DSSE envelope, version 1.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use serde::{Deserialize, Serialize};

use super::{PrivateKey, PublicKeys, STATEMENT, Statement};
use crate::encoding::digest::Digest;
use crate::encoding::json;
use crate::encoding::saved_text;
use crate::messages::error::{Error, Result};
use crate::messages::text;
use crate::resources::{disk, limits};

const IN_TOTO: &str = "application/vnd.in-toto+json";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    payload_type: String,
    payload: String,
    signatures: Vec<Signature>,
}

#[derive(Serialize, Deserialize)]
struct Signature {
    /// Nobody signed this, so it is never read.
    #[serde(skip_deserializing)]
    keyid: String,
    sig: String,
}

pub(crate) enum Opened {
    Signed {
        statement: Statement,
        /// The ID of the key whose signature holds.
        signer: Digest,
    },
    /// Says so, with the next step.
    NotSigned(String),
}

/// The pre-authentication encoding, which is what is signed.
fn encoded(payload_type: &str, payload: &[u8]) -> Vec<u8> {
    [
        format!(
            "DSSEv1 {} {payload_type} {} ",
            payload_type.len(),
            payload.len()
        )
        .as_bytes(),
        payload,
    ]
    .concat()
}

/// Either alphabet, with or without padding.
fn decode(digits: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD_NO_PAD
        .decode(
            digits
                .trim()
                .trim_end_matches('=')
                .replace('-', "+")
                .replace('_', "/"),
        )
        .ok()
}

/// One line of JSON.
pub(crate) fn seal(statement: &Statement, key: &PrivateKey) -> Result<Vec<u8>> {
    let payload = json::canonical(statement)?;
    json::check_shape(&payload)?;
    let signature = Signature {
        keyid: key.public().id().to_string(),
        sig: BASE64_STANDARD.encode(key.sign(&encoded(IN_TOTO, &payload))),
    };
    let envelope = Envelope {
        payload_type: IN_TOTO.to_owned(),
        payload: BASE64_STANDARD.encode(payload),
        signatures: vec![signature],
    };
    let line = [json::canonical(&envelope)?, vec![b'\n']].concat();
    limits::ENVELOPE.check(line.len()).map(|()| line)
}

/// The payload is parsed only once its signature holds.
pub(crate) fn open(path: &Path, keys: &PublicKeys) -> Result<Opened> {
    let refusal = |what: &str, error: String| {
        Error::new(
            format!(
                "{} is {what}: {}",
                path.display(),
                text::shortened(&error, 200)
            ),
            "Name a file that `distproof attest sign` or `distproof ledger checkpoint` wrote.",
        )
    };
    let about = |error: Error| error.about(path.display());
    let text = saved_text::to_string(&disk::read(path, limits::ENVELOPE)?).map_err(about)?;
    json::check_shape(text.as_bytes()).map_err(about)?;
    let envelope: Envelope = serde_json::from_str(&text)
        .map_err(|error| refusal("no DSSE envelope", error.to_string()))?;
    limits::SIGNATURES
        .check(envelope.signatures.len())
        .map_err(about)?;
    let signatures: Vec<Vec<u8>> = envelope
        .signatures
        .iter()
        .filter_map(|signature| decode(&signature.sig))
        .collect();
    let with_signer = |payload: Vec<u8>| {
        let message = encoded(&envelope.payload_type, &payload);
        let signer = keys.usable.iter().find(|key| {
            signatures
                .iter()
                .any(|signature| key.made(signature, &message))
        })?;
        Some((payload, signer.id()))
    };
    let Some((payload, signer)) = decode(&envelope.payload).and_then(with_signer) else {
        return Ok(Opened::NotSigned(not_signed(path, keys)));
    };
    json::check_shape(&payload).map_err(about)?;
    let statement: Statement = serde_json::from_slice(&payload)
        .map_err(|error| refusal("signed, and no in-toto statement", error.to_string()))?;
    if envelope.payload_type != IN_TOTO || statement.kind != STATEMENT {
        return Err(refusal(
            "signed, and no in-toto Statement v1",
            format!("{} of {}", statement.kind, envelope.payload_type),
        ));
    }
    Ok(Opened::Signed { statement, signer })
}

fn not_signed(path: &Path, keys: &PublicKeys) -> String {
    let ids = text::some_of(
        keys.usable.iter().map(|key| format!("sha256:{}", key.id())),
        5,
    );
    let (tried, check) = match keys.usable.len() {
        1 => (format!("the key {ids}"), "it is the signer's key; if it is"),
        _ => (
            format!("any of the keys {ids}"),
            "one of them is the signer's key; if one is",
        ),
    };
    let untried = keys.unusable.first().map(|error| {
        format!(
            " {} could not be tried: {}.",
            text::counted(keys.unusable.len(), "other key"),
            error.cause()
        )
    });
    format!(
        "{} has no good signature by {tried}.{} Check that {check}, the file was altered.",
        path.display(),
        untried.unwrap_or_default()
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_encoding_is_that_of_the_specifications_example() {
        let encoded = super::encoded("http://example.com/HelloWorld", b"hello world");
        assert_eq!(
            encoded,
            b"DSSEv1 29 http://example.com/HelloWorld 11 hello world"
        );
    }
}
