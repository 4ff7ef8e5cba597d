//! The two files that can hold a signed statement: a bare DSSE envelope, and a Sigstore bundle with
//! one inside.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};

use super::time_stamp::Token;
use crate::encoding::digest::Digest;
use crate::encoding::dsse::{Envelope, IN_TOTO, Signature, decode_base64};
use crate::encoding::json;
use crate::encoding::names::named_enum;
use crate::messages::error::Result;

const SIGSTORE_BUNDLE: &str = "application/vnd.dev.sigstore.bundle.v0.3+json";
/// The type under which in-toto's tools keep an RFC 3161 token beside a signature.
const TIME_STAMP_PROTOCOL: &str = "tsp";

named_enum! {
    pub(crate) enum Form {
        Dsse = "dsse",
        Sigstore = "sigstore",
    }
}

/// What a file holds, in either form. Nothing has been checked.
pub(crate) struct Sealed {
    pub(super) envelope: Envelope,
    /// Each is about one of the signatures.
    pub(super) time_stamps: Vec<Token>,
}

impl Form {
    /// The end of such a file's usual name.
    pub(crate) fn suffix(self) -> String {
        format!(".{}.json", self.name())
    }

    pub(crate) fn by_name_of(path: &Path) -> Option<Self> {
        let name = path.to_string_lossy().to_lowercase();
        Self::ALL
            .iter()
            .copied()
            .find(|form| name.ends_with(&form.suffix()))
    }

    /// As one line of JSON, without its end.
    pub(super) fn write(
        self,
        payload: &[u8],
        (signer, signature): (Digest, &[u8]),
        token: Option<&Token>,
    ) -> Result<Vec<u8>> {
        let envelope = |keyid: String, timestamps: Value| Envelope {
            payload_type: IN_TOTO.to_owned(),
            payload: BASE64_STANDARD.encode(payload),
            signatures: vec![Signature {
                keyid,
                sig: BASE64_STANDARD.encode(signature),
                timestamps,
            }],
        };
        match self {
            Self::Dsse => {
                let stamps = token.map(|token| json!([{ "type": TIME_STAMP_PROTOCOL, "data": BASE64_STANDARD.encode(&token.0) }]));
                json::canonical(&envelope(signer.to_string(), stamps.unwrap_or_default()))
            }
            Self::Sigstore => {
                // cosign would pass over a signature whose `keyid` is not the one that it computes.
                let hint = BASE64_STANDARD.encode(signer.bytes());
                let mut material = json!({ "publicKey": { "hint": hint } });
                if let Some(response) = token.and_then(Token::as_response) {
                    let stamps = json!([{ "signedTimestamp": BASE64_STANDARD.encode(response) }]);
                    material["timestampVerificationData"] = json!({ "rfc3161Timestamps": stamps });
                }
                json::canonical(&json!({
                    "mediaType": SIGSTORE_BUNDLE,
                    "verificationMaterial": material,
                    "dsseEnvelope": envelope(String::new(), Value::Null),
                }))
            }
        }
    }
}

impl Sealed {
    pub(crate) fn parse(text: &str) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Bundle {
            dsse_envelope: Option<Envelope>,
            #[serde(default)]
            verification_material: Value,
        }
        let bundle: Bundle = serde_json::from_str(text)?;
        let envelope = match bundle.dsse_envelope {
            Some(envelope) => envelope,
            None => serde_json::from_str(text)?,
        };
        let decoded = |list: &Value, field: &str| {
            let items = list.as_array().into_iter().flatten();
            Vec::from_iter(items.filter_map(|item| decode_base64(item[field].as_str()?)))
        };
        let beside = envelope
            .signatures
            .iter()
            .flat_map(|signature| decoded(&signature.timestamps, "data"));
        let responses = decoded(
            &bundle.verification_material["timestampVerificationData"]["rfc3161Timestamps"],
            "signedTimestamp",
        );
        // What is no response stays as it is, to be refused as a token.
        let in_bundle = responses
            .into_iter()
            .map(|response| Token::in_response(&response).unwrap_or(Token(response)));
        Ok(Self {
            time_stamps: beside.map(Token).chain(in_bundle).collect(),
            envelope,
        })
    }
}
