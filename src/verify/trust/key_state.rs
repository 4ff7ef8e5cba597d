//! What each key of a certificate says of itself: whether it may sign, and when its life ended.

use std::time::{SystemTime, UNIX_EPOCH};

use jiff::Timestamp;
use sequoia_openpgp::cert::prelude::*;
use sequoia_openpgp::packet::key::{PublicParts, UnspecifiedRole};
use sequoia_openpgp::packet::{Key, Signature};
use sequoia_openpgp::policy::HashAlgoSecurity;
use sequoia_openpgp::types::{HashAlgorithm, RevocationType};

use super::Fingerprint;
use super::unusable_keys::unbound_keys;
use crate::messages::text;

pub(super) type PublicKey = Key<PublicParts, UnspecifiedRole>;

/// One signing key, by its newest self-signatures.
#[derive(Debug, Clone)]
pub(crate) struct KeyState {
    pub(crate) primary: Fingerprint,
    pub(crate) subkey: Option<Fingerprint>,
    /// The key's own claim about its owner.
    pub(crate) user_id: Option<String>,
    pub(crate) can_sign: bool,
    pub(crate) expires: Option<Timestamp>,
    /// Revoked as superseded or no longer used.
    pub(crate) retired: Option<Timestamp>,
    /// Revoked as compromised, or without a reason.
    pub(crate) compromised: bool,
    pub(crate) sha1_self_signature: bool,
    /// Why nothing that the key signs can be judged. Such a key has no proven dates, flags or
    /// owner.
    pub(super) unusable: Option<String>,
    pub(super) key: PublicKey,
}

impl KeyState {
    /// For messages.
    pub(super) fn name(&self) -> String {
        self.subkey.as_ref().map_or_else(
            || self.primary.to_string(),
            |subkey| format!("{subkey} (a subkey of {})", self.primary),
        )
    }
}

/// Accepts any self-signature but an MD5 one. The key is approved by its fingerprint, so an old
/// self-signature weakens little, and widely used keys have only SHA-1 ones.
#[derive(Debug)]
struct SelfSignatures;

impl sequoia_openpgp::policy::Policy for SelfSignatures {
    fn signature(&self, signature: &Signature, _: HashAlgoSecurity) -> sequoia_openpgp::Result<()> {
        match signature.hash_algo() {
            HashAlgorithm::MD5 => {
                Err(sequoia_openpgp::Error::UnsupportedHashAlgorithm(HashAlgorithm::MD5).into())
            }
            _ => Ok(()),
        }
    }

    fn key(&self, _: &ValidErasedKeyAmalgamation<'_, PublicParts>) -> sequoia_openpgp::Result<()> {
        Ok(())
    }
}

pub(super) fn of_every_key(certificate: &Cert) -> Vec<KeyState> {
    let mut states = of_bound_keys(certificate);
    states.extend(unbound_keys(certificate, &states));
    states
}

pub(super) fn timestamp(time: SystemTime) -> Option<Timestamp> {
    Timestamp::try_from(time).ok()
}

fn of_bound_keys(certificate: &Cert) -> Vec<KeyState> {
    // The certificate is read as of its newest self-signature. That needs no clock, and a key whose
    // only self-signature extends its expiry still stands for what it signed before.
    // Each component's self-signatures come newest first.
    let self_signatures = certificate
        .keys()
        .filter_map(|key| key.self_signatures().next());
    let user_signatures = certificate
        .userids()
        .filter_map(|user| user.self_signatures().next());
    let newest = self_signatures
        .chain(user_signatures)
        .filter_map(|signature| signature.signature_creation_time())
        .max();
    let Ok(valid) = certificate.with_policy(&SelfSignatures, newest.unwrap_or(UNIX_EPOCH)) else {
        return Vec::new();
    };
    let primary = valid.primary_key();
    let user_id = valid
        .primary_userid()
        .ok()
        .map(|user| text::shortened(&text::lossless(user.userid().value()), 200));
    let state = |key: ValidErasedKeyAmalgamation<'_, PublicParts>| {
        let revocations: Vec<&Signature> = primary
            .self_revocations()
            .chain(key.self_revocations())
            .collect();
        let is_soft = |revocation: &Signature| {
            revocation
                .reason_for_revocation()
                .is_some_and(|(reason, _)| reason.revocation_type() == RevocationType::Soft)
        };
        let bindings = [primary.binding_signature(), key.binding_signature()];
        KeyState {
            primary: certificate.fingerprint().into(),
            subkey: (!key.primary()).then(|| key.key().fingerprint().into()),
            user_id: user_id.clone(),
            // Old primary keys carry no flags and may do anything.
            can_sign: key
                .key_flags()
                .map_or(key.primary(), |flags| flags.for_signing()),
            expires: [primary.key_expiration_time(), key.key_expiration_time()]
                .into_iter()
                .flatten()
                .min()
                .and_then(timestamp),
            retired: revocations
                .iter()
                .filter_map(|revocation| revocation.signature_creation_time())
                .min()
                .and_then(timestamp),
            compromised: !revocations.iter().all(|revocation| is_soft(revocation)),
            sha1_self_signature: bindings
                .iter()
                .any(|binding| binding.hash_algo() == HashAlgorithm::SHA1),
            unusable: None,
            key: key.key().clone(),
        }
    };
    valid.keys().map(state).collect()
}
