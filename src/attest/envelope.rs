//! The DSSE envelope, version 1.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use serde::{Deserialize, Serialize};

use super::{PrivateKey, PublicKey, STATEMENT, Statement};
use crate::error::{Error, Result};
use crate::{disk, json, limits, text};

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
    Signed(Statement),
    /// Says so, with the next step.
    NotSigned(String),
}

/// The pre-authentication encoding, which is what is signed.
fn encoded(payload_type: &str, payload: &[u8]) -> Vec<u8> {
    [format!("DSSEv1 {} {payload_type} {} ", payload_type.len(), payload.len()).as_bytes(), payload].concat()
}

/// Either alphabet, with or without padding.
fn decode(digits: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD_NO_PAD
        .decode(digits.trim().trim_end_matches('=').replace('-', "+").replace('_', "/"))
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
pub(crate) fn open(path: &Path, key: &PublicKey) -> Result<Opened> {
    let refusal = |what: &str, error: String| {
        Error::new(
            format!("{} is {what}: {}", path.display(), text::shortened(&error, 200)),
            "Name a file that `distproof attest sign` or `distproof ledger checkpoint` wrote.",
        )
    };
    let about = |error: Error| error.about(path.display());
    let text = text::decode(&disk::read(path, limits::ENVELOPE)?).map_err(about)?;
    json::check_shape(text.as_bytes()).map_err(about)?;
    let envelope: Envelope =
        serde_json::from_str(&text).map_err(|error| refusal("no DSSE envelope", error.to_string()))?;
    limits::SIGNATURES.check(envelope.signatures.len()).map_err(about)?;
    let is_signed = |payload: &Vec<u8>| {
        let message = encoded(&envelope.payload_type, payload);
        envelope
            .signatures
            .iter()
            .filter_map(|signature| decode(&signature.sig))
            .any(|signature| key.made(&signature, &message))
    };
    let Some(payload) = decode(&envelope.payload).filter(is_signed) else {
        return Ok(Opened::NotSigned(format!(
            "{} has no good signature by the key sha256:{}. Check that it is the signer's key; if it is, the file was altered.",
            path.display(),
            key.id()
        )));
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
    Ok(Opened::Signed(statement))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_encoding_is_that_of_the_specifications_example() {
        let encoded = super::encoded("http://example.com/HelloWorld", b"hello world");
        assert_eq!(encoded, b"DSSEv1 29 http://example.com/HelloWorld 11 hello world");
    }
}
