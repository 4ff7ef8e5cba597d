//! The forms in which attestations are saved and served. Each becomes a DSSE envelope or a Sigstore
//! bundle, as compact JSON, so that `replay` has only those two to read.

use memchr::memmem;
use serde_json::{Value, json};

use crate::encoding::{dsse, json, saved_text};

/// Each form has one of these near its start.
const MARKS: [&str; 8] = [
    "\"payload\"",
    "\"payloadType\"",
    "\"attestation",
    "\"envelope\"",
    "\"dsseEnvelope\"",
    "\"messageSignature\"",
    "\"verificationMaterial\"",
    "\"verification_material\"",
];

/// The fields under which PyPI, npm and GitHub put attestations.
const WRAPPERS: [&str; 4] = [
    "attestation_bundles",
    "attestations",
    "attestation",
    "bundle",
];

/// Whether a file that begins so may hold attestations.
pub(crate) fn recognises(head: &[u8]) -> bool {
    let text = saved_text::decode(head);
    let has = |mark: &&str| memmem::find(&text, mark.as_bytes()).is_some();
    matches!(text.trim_ascii_start(), [b'{' | b'[', ..]) && MARKS.iter().any(has)
}

/// The attestations in one JSON document, or in one on each line.
pub(crate) fn attestations_in(saved: &[u8]) -> Result<Vec<Vec<u8>>, String> {
    let text = saved_text::decode(saved);
    json::check_shape(&text).map_err(|error| error.cause().to_owned())?;
    let mut found = Vec::new();
    for document in serde_json::Deserializer::from_slice(&text).into_iter::<Value>() {
        let document = document.map_err(|error| format!("it is not valid JSON ({error})"))?;
        collect(&document, &mut found);
    }
    Ok(found)
}

/// The depth of a document is bounded, and so is that of this walk.
fn collect(value: &Value, found: &mut Vec<Vec<u8>>) {
    let has = |field: &str| value.get(field).is_some();
    if let Value::Array(items) = value {
        items.iter().for_each(|item| collect(item, found));
    } else if has("payloadType") || has("dsseEnvelope") || has("messageSignature") {
        found.push(value.to_string().into_bytes());
    } else if has("envelope") && has("verification_material") {
        found.push(as_sigstore_bundle(value).to_string().into_bytes());
    } else {
        let wrapped = WRAPPERS.iter().filter_map(|field| value.get(field));
        wrapped.for_each(|inner| collect(inner, found));
    }
}

/// An attestation of PEP 740 has the same signed bytes under other names.
fn as_sigstore_bundle(attestation: &Value) -> Value {
    let (envelope, material) = (
        &attestation["envelope"],
        &attestation["verification_material"],
    );
    json!({
        "mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json",
        "verificationMaterial": {
            "certificate": { "rawBytes": material["certificate"] },
            "tlogEntries": material["transparency_entries"],
        },
        "dsseEnvelope": {
            "payload": envelope["statement"],
            "payloadType": dsse::IN_TOTO,
            "signatures": [{ "sig": envelope["signature"] }],
        },
    })
}
