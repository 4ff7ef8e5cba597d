//! Reading an attestation, and finding the builders that signed it.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::Deserialize;

use super::sigstore::{Certificate, TrustedRoot};
use super::{Credential, Hash, Statement};
use crate::encoding::digest::Digest;
use crate::encoding::public_key::PublicKey;
use crate::encoding::{dsse, json};
use crate::messages::text;
use crate::resources::limits;
use crate::verify::code::Code;
use crate::verify::trust::{Fingerprint, Objection, Policy};

/// A statement, and the signatures that claim to cover it.
pub(super) struct Signed<'a> {
    pub(super) statement: Statement,
    message: Message,
    signatures: Vec<Vec<u8>>,
    /// The whole text, if it is a Sigstore bundle with a certificate.
    certified: Option<&'a str>,
}

/// What the signatures cover.
#[derive(PartialEq, Eq)]
pub(super) enum Message {
    /// An envelope's type and payload, in DSSE's encoding.
    Envelope(Vec<u8>),
    /// A file, which is known by its hash.
    File(Hash),
}

/// Whose signature holds.
#[derive(Debug, Clone)]
pub(crate) enum Signer {
    Key(Box<PublicKey>),
    Certificate(Certificate),
}

/// A DSSE envelope, or the parts of a Sigstore bundle that a key alone can check.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    payload_type: Option<String>,
    dsse_envelope: Option<dsse::Envelope>,
    message_signature: Option<MessageSignature>,
    #[serde(default)]
    verification_material: serde_json::Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct MessageSignature {
    message_digest: MessageDigest,
    signature: String,
}

#[derive(Deserialize)]
struct MessageDigest {
    digest: String,
}

impl<'a> Signed<'a> {
    pub(super) fn read(bytes: &'a [u8]) -> Result<Self, String> {
        let malformed = |error: serde_json::Error| {
            let error = text::shortened(&error.to_string(), 200);
            format!("it is neither a DSSE envelope nor a Sigstore bundle ({error})")
        };
        json::check_shape(bytes).map_err(|error| error.cause().to_owned())?;
        let document: Document = serde_json::from_slice(bytes).map_err(malformed)?;
        let signed = match (
            document.payload_type,
            document.dsse_envelope,
            document.message_signature,
        ) {
            (Some(_), None, None) => {
                Self::of_envelope(&serde_json::from_slice(bytes).map_err(malformed)?)
            }
            (None, Some(envelope), None) => Self::of_envelope(&envelope),
            (None, None, Some(signature)) => Self::of_file(&signature),
            _ => Err("it has neither one envelope nor one signature of a file".to_owned()),
        };
        let has_certificate = ["certificate", "x509CertificateChain"]
            .iter()
            .any(|field| !document.verification_material[field].is_null());
        Ok(Self {
            certified: str::from_utf8(bytes).ok().filter(|_| has_certificate),
            ..signed?
        })
    }

    fn of_envelope(envelope: &dsse::Envelope) -> Result<Self, String> {
        (limits::SIGNATURES.check(envelope.signatures.len()))
            .map_err(|error| error.cause().to_owned())?;
        if envelope.payload_type != dsse::IN_TOTO {
            let found = text::shortened(&envelope.payload_type, 200);
            return Err(format!("its payload is {found}, and no in-toto statement"));
        }
        let payload = dsse::decode_base64(&envelope.payload).ok_or("its payload is not base64")?;
        Ok(Self {
            statement: Statement::parse(&payload)?,
            message: Message::Envelope(dsse::pre_authentication_encoding(dsse::IN_TOTO, &payload)),
            signatures: envelope.decoded_signatures(),
            certified: None,
        })
    }

    fn of_file(signed: &MessageSignature) -> Result<Self, String> {
        let hash = dsse::decode_base64(&signed.message_digest.digest).and_then(Hash::from_bytes);
        let hash = hash.ok_or("it names its file by neither SHA-256 nor SHA-512")?;
        Ok(Self {
            statement: Statement::of_signed_file(hash.clone()),
            message: Message::File(hash),
            signatures: Vec::from_iter(dsse::decode_base64(&signed.signature)),
            certified: None,
        })
    }

    /// Whose signature holds; and the positions of the builders that signed, or why none did.
    pub(super) fn signers(
        &self,
        policy: &Policy,
        at: Timestamp,
    ) -> (Option<Signer>, Result<Vec<usize>, Objection>) {
        let (mut signer, mut builders, mut revoked) = (None, Vec::new(), None);
        let mut certificates: HashMap<Digest, Result<Certificate, String>> = HashMap::new();
        for (position, builder) in policy.builders.iter().enumerate() {
            let own = match &builder.credential {
                Credential::Keys(keys) => {
                    let (withdrawn, valid): (Vec<_>, Vec<_>) = (keys.iter())
                        .filter(|key| self.is_signed_by(key))
                        .partition(|key| policy.revoked.contains(&key.id().into()));
                    revoked = revoked.or(withdrawn.first().map(|key| Fingerprint::from(key.id())));
                    (valid.first()).map(|key| Signer::Key(Box::new((*key).clone())))
                }
                Credential::Sigstore(identity) => {
                    let certificate = certificates
                        .entry(identity.root.digest)
                        .or_insert_with(|| self.certificate(&identity.root, at));
                    let own = certificate.iter().find(|found| identity.matches(found));
                    own.cloned().map(Signer::Certificate)
                }
            };
            builders.extend(own.is_some().then_some(position));
            signer = signer.or(own);
        }
        match revoked {
            _ if !builders.is_empty() => (signer, Ok(builders)),
            Some(key) => {
                let message = format!("the policy lists its key {key} as revoked");
                (None, Err(Objection::new(Code::KeyRevoked, message)))
            }
            None => {
                let (stranger, objection) = self.stranger(policy, at);
                (stranger, Err(objection))
            }
        }
    }

    fn is_signed_by(&self, key: &PublicKey) -> bool {
        self.signatures.iter().any(|signature| match &self.message {
            Message::Envelope(message) => key.verifies(signature, message),
            Message::File(Hash::Sha256(digest)) => key.verifies_digest(signature, *digest),
            Message::File(Hash::Sha512(_)) => false,
        })
    }

    fn certificate(&self, root: &TrustedRoot, at: Timestamp) -> Result<Certificate, String> {
        let bundle = self.certified.ok_or("it has no certificate")?;
        let subject = self.statement.subjects.first();
        let subject = subject.ok_or("it names no file by SHA-256 or SHA-512")?;
        root.verify(bundle, &self.message, &subject.hash, at)
    }

    /// For an attestation that no builder signed: who did, as far as that can be told. Without a
    /// root of its own, a policy gets the answer of the public one.
    fn stranger(&self, policy: &Policy, at: Timestamp) -> (Option<Signer>, Objection) {
        if self.certified.is_none() {
            let message = "no key of an approved builder signed it, or it was changed afterwards";
            return (None, Objection::new(Code::BuilderNotApproved, message));
        }
        let builders = policy.builders.iter();
        let mut roots: Vec<TrustedRoot> = builders
            .filter_map(|builder| match &builder.credential {
                Credential::Sigstore(identity) => Some(identity.root.clone()),
                Credential::Keys(_) => None,
            })
            .collect();
        roots.dedup_by_key(|root| root.digest);
        if roots.is_empty() {
            roots.extend(TrustedRoot::public());
        }
        let certificates = roots.iter().map(|root| self.certificate(root, at));
        match certificates.min_by_key(Result::is_err) {
            Some(Ok(certificate)) => {
                let message = format!("it is signed by {certificate}, and no builder names that");
                let objection = Objection::new(Code::BuilderNotApproved, message);
                (Some(Signer::Certificate(certificate)), objection)
            }
            failed => {
                let why = failed.and_then(Result::err).unwrap_or_default();
                (None, Objection::new(Code::AttestationUnusable, why))
            }
        }
    }
}
