//! Putting this program's statements into DSSE envelopes, and taking them out.

use std::fmt::Display;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{PrivateKey, PublicKeys, STATEMENT_TYPE, Statement};
use crate::encoding::digest::Digest;
use crate::encoding::dsse::{
    Envelope, IN_TOTO, Signature, decode_base64, pre_authentication_encoding,
};
use crate::encoding::{json, saved_text};
use crate::messages::error::{Error, Result};
use crate::messages::text;
use crate::resources::{disk, limits};

pub(crate) enum Opened {
    Signed {
        statement: Statement,
        /// The ID of the key whose signature holds.
        signer: Digest,
    },
    /// None of the keys signed it. The message says so, and gives the next step.
    NotSigned(String),
}

/// Signs a statement, and gives its envelope as one line of JSON.
pub(crate) fn seal(statement: &Statement, key: &PrivateKey) -> Result<Vec<u8>> {
    let payload = json::canonical(statement)?;
    json::check_shape(&payload)?;
    let message = pre_authentication_encoding(IN_TOTO, &payload);
    let envelope = Envelope {
        payload_type: IN_TOTO.to_owned(),
        payload: BASE64_STANDARD.encode(payload),
        signatures: vec![Signature {
            keyid: key.public().id().to_string(),
            sig: BASE64_STANDARD.encode(key.sign(&message)),
        }],
    };
    let mut line = json::canonical(&envelope)?;
    line.push(b'\n');
    limits::ENVELOPE.check(line.len())?;
    Ok(line)
}

/// Reads an envelope. Its payload is parsed only after a signature by one of the keys has held.
pub(crate) fn open(path: &Path, keys: &PublicKeys) -> Result<Opened> {
    let envelope = Envelope::load(path)?;
    let Some((payload, signer)) = envelope.signed_payload(keys) else {
        return Ok(Opened::NotSigned(why_not_signed(path, keys)));
    };
    json::check_shape(&payload).map_err(|error| error.about(path.display()))?;
    let statement: Statement = serde_json::from_slice(&payload)
        .map_err(|error| wrong_file(path, "is signed, but holds no in-toto statement", error))?;
    if envelope.payload_type != IN_TOTO || statement.statement_type != STATEMENT_TYPE {
        let found = format!("{} of {}", statement.statement_type, envelope.payload_type);
        let problem = "is signed, but holds no in-toto Statement v1";
        return Err(wrong_file(path, problem, found));
    }
    Ok(Opened::Signed { statement, signer })
}

impl Envelope {
    fn load(path: &Path) -> Result<Self> {
        let in_this_file = |error: Error| error.about(path.display());
        let saved = disk::read(path, limits::ENVELOPE)?;
        let text = saved_text::to_string(&saved).map_err(in_this_file)?;
        json::check_shape(text.as_bytes()).map_err(in_this_file)?;
        let envelope: Self = serde_json::from_str(&text)
            .map_err(|error| wrong_file(path, "is no DSSE envelope", error))?;
        let signatures = envelope.signatures.len();
        limits::SIGNATURES.check(signatures).map_err(in_this_file)?;
        Ok(envelope)
    }

    /// The payload and the ID of the first key that signed it, if any did.
    fn signed_payload(&self, keys: &PublicKeys) -> Option<(Vec<u8>, Digest)> {
        let payload = decode_base64(&self.payload)?;
        let message = pre_authentication_encoding(&self.payload_type, &payload);
        let signatures = self.decoded_signatures();
        let signer = keys.usable.iter().find(|key| {
            signatures
                .iter()
                .any(|signature| key.verifies(signature, &message))
        })?;
        Some((payload, signer.id()))
    }
}

fn wrong_file(path: &Path, problem: &str, detail: impl Display) -> Error {
    let detail = text::shortened(&detail.to_string(), 200);
    Error::new(
        format!("{} {problem}: {detail}", path.display()),
        "Name a file that `distproof attest sign` or `distproof ledger checkpoint` wrote.",
    )
}

fn why_not_signed(path: &Path, keys: &PublicKeys) -> String {
    let ids = keys.usable.iter().map(|key| format!("sha256:{}", key.id()));
    let ids = text::some_of(ids, 5);
    let (tried, check) = match keys.usable.len() {
        1 => (format!("the key {ids}"), "it is the signer's key; if it is"),
        _ => (
            format!("any of the keys {ids}"),
            "one of them is the signer's key; if one is",
        ),
    };
    let mut message = format!("{} has no good signature by {tried}.", path.display());
    if let Some(error) = keys.unusable.first() {
        let others = text::counted(keys.unusable.len(), "other key");
        message += &format!(" {others} could not be tried: {}.", error.cause());
    }
    format!("{message} Check that {check}, the file was altered.")
}
