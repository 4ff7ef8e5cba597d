//! A builder's key, and the attestations that it signs.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use ed25519_dalek::pkcs8::EncodePublicKey as _;
use ed25519_dalek::{Signer as _, SigningKey};
use serde_json::{Value, json};

use super::{World, sha256, write};

pub(crate) const SLSA: &str = "https://slsa.dev/provenance/v1";
pub(crate) const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

pub(crate) struct Builder {
    pub(crate) name: &'static str,
    key: SigningKey,
}

/// SLSA provenance of files with these names and bytes.
pub(crate) fn provenance(subjects: &[(&str, &[u8])]) -> Value {
    let subject = |(name, bytes): &(&str, &[u8])| json!({ "name": name, "digest": { "sha256": sha256(bytes) } });
    json!({
        "_type": "https://in-toto.io/Statement/v1",
        "subject": Vec::from_iter(subjects.iter().map(subject)),
        "predicateType": SLSA,
        "predicate": { "buildDefinition": {
            "externalParameters": { "workflow": { "path": "release.yml" } },
            "resolvedDependencies": [
                { "uri": "git+https://git.example/team/app@refs/heads/main", "digest": { "gitCommit": COMMIT } },
            ],
        } },
    })
}

/// The bytes that a DSSE signature covers.
pub(crate) fn signed_bytes(statement: &Value) -> String {
    let payload = statement.to_string();
    format!(
        "DSSEv1 28 application/vnd.in-toto+json {} {payload}",
        payload.len()
    )
}

pub(crate) fn envelope(statement: &Value, signature: &[u8]) -> Value {
    json!({
        "payloadType": "application/vnd.in-toto+json",
        "payload": BASE64_STANDARD.encode(statement.to_string()),
        "signatures": [{ "sig": BASE64_STANDARD.encode(signature) }],
    })
}

impl Builder {
    /// The same name gives the same key.
    pub(crate) fn new(name: &'static str) -> Self {
        let seed = hex::decode(sha256(name)).unwrap().try_into().unwrap();
        Self {
            name,
            key: SigningKey::from_bytes(&seed),
        }
    }

    pub(crate) fn fingerprint(&self) -> String {
        format!(
            "sha256:{}",
            sha256(self.key.verifying_key().to_public_key_der().unwrap())
        )
    }

    /// Writes its key into the world, and gives its table in a policy.
    pub(crate) fn table(&self, world: &World, scope: &str) -> String {
        let (name, key) = (self.name, self.key.verifying_key());
        write(
            world.path(&format!("{name}.pem")),
            key.to_public_key_pem(Default::default()).unwrap(),
        );
        format!("[[builder]]\nname = \"{name}\"\nkey = \"{name}.pem\"\n{scope}\n")
    }

    pub(crate) fn sign(&self, statement: &Value) -> Value {
        envelope(
            statement,
            &self.key.sign(signed_bytes(statement).as_bytes()).to_bytes(),
        )
    }

    /// Signed provenance of one file, as JSON.
    pub(crate) fn attest(&self, name: &str, bytes: impl AsRef<[u8]>) -> String {
        self.sign(&provenance(&[(name, bytes.as_ref())]))
            .to_string()
    }
}
