//! The DSSE envelope, version 1.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use serde::{Deserialize, Serialize};

/// The type of a payload that is an in-toto statement.
pub(crate) const IN_TOTO: &str = "application/vnd.in-toto+json";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Envelope {
    pub(crate) payload_type: String,
    pub(crate) payload: String,
    pub(crate) signatures: Vec<Signature>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Signature {
    /// Nobody signed this, so it is never read.
    #[serde(skip_deserializing)]
    pub(crate) keyid: String,
    pub(crate) sig: String,
    /// in-toto's extension: a list of objects with a `type` and `data`. Others may write anything here.
    #[serde(default, skip_serializing_if = "serde_json::Value::is_null")]
    pub(crate) timestamps: serde_json::Value,
}

impl Envelope {
    /// Those that can be decoded.
    pub(crate) fn decoded_signatures(&self) -> Vec<Vec<u8>> {
        let signatures = self.signatures.iter();
        signatures
            .filter_map(|signature| decode_base64(&signature.sig))
            .collect()
    }
}

/// The bytes that a signature covers.
pub(crate) fn pre_authentication_encoding(payload_type: &str, payload: &[u8]) -> Vec<u8> {
    let (type_length, length) = (payload_type.len(), payload.len());
    let header = format!("DSSEv1 {type_length} {payload_type} {length} ");
    [header.as_bytes(), payload].concat()
}

/// DSSE allows the standard and the URL-safe alphabet. Padding may be left out.
pub(crate) fn decode_base64(encoded: &str) -> Option<Vec<u8>> {
    let unpadded = encoded.trim().trim_end_matches('=');
    let standard = unpadded.replace('-', "+").replace('_', "/");
    BASE64_STANDARD_NO_PAD.decode(standard).ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_encoding_is_that_of_the_specifications_example() {
        assert_eq!(
            super::pre_authentication_encoding("http://example.com/HelloWorld", b"hello world"),
            b"DSSEv1 29 http://example.com/HelloWorld 11 hello world"
        );
    }
}
