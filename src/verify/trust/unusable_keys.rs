//! Naming the real cause when a key cannot be used.

use std::collections::HashSet;

use sequoia_openpgp::Cert;
use sequoia_openpgp::crypto::mpi;
use sequoia_openpgp::packet::Signature;
use sequoia_openpgp::types::{Curve, HashAlgorithm};

use super::key_state::{KeyState, PublicKey};

/// The keys of a certificate that no valid self-signature binds. They are kept only so that a
/// signature by one of them is refused for its real cause, and not as by an unknown key.
pub(super) fn unbound_keys(certificate: &Cert, bound: &[KeyState]) -> Vec<KeyState> {
    let primary: PublicKey = certificate
        .primary_key()
        .key()
        .clone()
        .role_into_unspecified();
    let is_md5 = |signature: &Signature| signature.hash_algo() == HashAlgorithm::MD5;
    let has_md5 = certificate
        .userids()
        .any(|user| user.self_signatures().any(is_md5))
        || certificate
            .keys()
            .any(|key| key.self_signatures().any(is_md5));
    let cause =
        |key: &PublicKey| match (unsupported_algorithm(key), unsupported_algorithm(&primary)) {
            (Some(algorithm), _) => {
                format!("the key uses {algorithm}, which distproof does not support")
            }
            (_, Some(algorithm)) => {
                format!("its primary key uses {algorithm}, which distproof does not support")
            }
            _ if has_md5 => "the key's self-signature uses MD5".to_owned(),
            _ => "the key has no valid self-signature".to_owned(),
        };
    let state = |key: &PublicKey| KeyState {
        primary: certificate.fingerprint().into(),
        subkey: (key.fingerprint() != primary.fingerprint()).then(|| key.fingerprint().into()),
        user_id: None,
        can_sign: false,
        expires: None,
        retired: None,
        compromised: false,
        sha1_self_signature: false,
        unusable: Some(cause(key)),
        key: key.clone(),
    };
    let bound: HashSet<_> = bound.iter().map(|state| state.key.fingerprint()).collect();
    certificate
        .keys()
        .filter(|key| !bound.contains(&key.key().fingerprint()))
        .map(|key| state(key.key()))
        .collect()
}

/// The name of the key's algorithm or curve, if signatures with it cannot be checked.
pub(super) fn unsupported_algorithm(key: &PublicKey) -> Option<String> {
    match key.mpis() {
        mpi::PublicKey::ECDSA { curve, .. } | mpi::PublicKey::EdDSA { curve, .. }
            if !curve.is_supported() =>
        {
            Some(format!("the curve {}", curve_name(curve)))
        }
        _ => (!key.pk_algo().is_supported()).then(|| key.pk_algo().to_string()),
    }
}

/// GnuPG offers two curves that Sequoia knows only by their object identifiers.
pub(super) fn curve_name(curve: &Curve) -> String {
    match curve.oid() {
        [0x2b, 0x81, 0x04, 0x00, 0x0a] => "secp256k1".to_owned(),
        [0x2b, 0x65, 0x71] => "Ed448 in GnuPG's form".to_owned(),
        _ => curve.to_string(),
    }
}
