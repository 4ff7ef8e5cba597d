//! The first decision: is the signature good? No policy and no time has a say in it.

use std::borrow::Cow;

use jiff::Timestamp;
use rayon::prelude::*;
use sequoia_openpgp::crypto::mpi;
use sequoia_openpgp::packet;
use sequoia_openpgp::packet::signature::subpacket::SubpacketTag;
use sequoia_openpgp::types::{HashAlgorithm, SignatureType};

use super::key_state::{KeyState, PublicKey, timestamp};
use super::unusable_keys::{curve_name, unsupported_algorithm};
use super::{Keyring, Packets};

/// One signature over a document.
#[derive(Debug, Clone)]
pub(crate) struct Signature {
    /// The key that the signature names: a fingerprint or a key id.
    pub(crate) issuer: String,
    /// The signer chooses this date.
    pub(crate) created: Option<Timestamp>,
    pub(crate) expires: Option<Timestamp>,
    pub(crate) algorithm: String,
    /// Made with SHA-1 or RIPEMD-160, or by a key of under 2048 bits.
    pub(crate) weak: bool,
    pub(crate) check: Check,
}

#[derive(Debug, Clone)]
pub(crate) enum Check {
    Good(KeyState),
    /// The key did not make this signature over these bytes.
    Bad(KeyState),
    /// Neither good nor bad can be said; the text says why.
    Unusable(KeyState, String),
    UnknownKey,
}

impl Signature {
    pub(crate) fn key(&self) -> Option<&KeyState> {
        match &self.check {
            Check::Good(key) | Check::Bad(key) | Check::Unusable(key, _) => Some(key),
            Check::UnknownKey => None,
        }
    }
}

impl Packets {
    /// Checks each signature as a detached one over `document`.
    pub(crate) fn check(&self, document: &[u8], keys: &Keyring) -> Vec<Signature> {
        let open_pgp = self.open_pgp.par_iter();
        let bare = self.bare.par_iter();
        (open_pgp.map(|signature| examine(signature, document, keys)))
            .chain(bare.map(|signature| keys.bare.examine(signature, document)))
            .collect()
    }
}

fn examine(signature: &packet::Signature, document: &[u8], keys: &Keyring) -> Signature {
    let issuers = signature.get_issuers();
    let signed = match signature.typ() {
        SignatureType::Text => Cow::Owned(with_crlf(document)),
        _ => Cow::Borrowed(document),
    };
    // A key id can name several keys; the one that made the signature decides.
    let checks = keys
        .named(&issuers)
        .into_iter()
        .map(|key| check(signature, &signed, key));
    // Anyone can attach a key to a certificate of their own, so an unbound copy is the last choice.
    let is_unbound =
        |check: &Check| matches!(check, Check::Unusable(key, _) if key.unusable.is_some());
    let best = checks.min_by_key(|check| (!matches!(check, Check::Good(_)), is_unbound(check)));
    let check = best.unwrap_or(Check::UnknownKey);
    let mut examined = Signature {
        issuer: issuers
            .first()
            .map_or_else(|| "an unnamed key".to_owned(), |issuer| issuer.to_hex()),
        created: signature.signature_creation_time().and_then(timestamp),
        expires: signature.signature_expiration_time().and_then(timestamp),
        algorithm: signature.hash_algo().to_string(),
        weak: matches!(
            signature.hash_algo(),
            HashAlgorithm::SHA1 | HashAlgorithm::RipeMD
        ),
        check,
    };
    if let Some((name, short)) = examined.key().map(|key| describe(&key.key)) {
        examined.algorithm = format!("{name} with {}", examined.algorithm);
        examined.weak |= short;
    }
    examined
}

fn check(signature: &packet::Signature, signed: &[u8], key: KeyState) -> Check {
    // RFC 9580, 5.2.3.7: a critical subpacket that is not understood invalidates the signature.
    let not_understood = signature.hashed_area().iter().any(|subpacket| {
        subpacket.critical()
            && !matches!(
                subpacket.tag(),
                SubpacketTag::SignatureCreationTime
                    | SubpacketTag::SignatureExpirationTime
                    | SubpacketTag::Issuer
                    | SubpacketTag::IssuerFingerprint
                    | SubpacketTag::SignersUserID
            )
    });
    let unusable = if key.unusable.is_some() {
        key.unusable.clone()
    } else if !matches!(signature.typ(), SignatureType::Binary | SignatureType::Text) {
        Some("it is not a signature over a document".to_owned())
    } else if signature.hash_algo() == HashAlgorithm::MD5 || !signature.hash_algo().is_supported() {
        Some(format!("it uses {}", signature.hash_algo()))
    } else if let Some(algorithm) = unsupported_algorithm(&key.key) {
        Some(format!(
            "the key uses {algorithm}, which distproof does not support"
        ))
    } else if !key.can_sign {
        Some("the key is not marked for signing".to_owned())
    } else if not_understood {
        Some("it has a critical subpacket that is not understood".to_owned())
    } else {
        None
    };
    match unusable {
        Some(why) => Check::Unusable(key, why),
        None if signature.verify_message(&key.key, signed).is_ok() => Check::Good(key),
        None => Check::Bad(key),
    }
}

/// The key's algorithm, and whether it is too short for today.
pub(super) fn describe(key: &PublicKey) -> (String, bool) {
    let bits = key.mpis().bits().unwrap_or(0);
    match key.mpis() {
        mpi::PublicKey::RSA { .. } => (format!("RSA-{bits}"), bits < 2040),
        mpi::PublicKey::DSA { .. } => (format!("DSA-{bits}"), bits < 2040),
        mpi::PublicKey::EdDSA { curve, .. } | mpi::PublicKey::ECDSA { curve, .. } => {
            (curve_name(curve), false)
        }
        _ => (key.pk_algo().to_string(), false),
    }
}

/// RFC 9580, 5.2.1.2: a text signature is over the text with CRLF line ends.
fn with_crlf(document: &[u8]) -> Vec<u8> {
    let mut text = Vec::with_capacity(document.len() + document.len() / 32);
    for line in document.split_inclusive(|byte| *byte == b'\n') {
        match line.strip_suffix(b"\n") {
            Some(line) => {
                text.extend_from_slice(line.strip_suffix(b"\r").unwrap_or(line));
                text.extend_from_slice(b"\r\n");
            }
            None => text.extend_from_slice(line),
        }
    }
    text
}
