//! Is a signature by a bare RSA key good? Such a key has no owner, dates or revocation, and its
//! signatures do not say which key made them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rsa::traits::PublicKeyParts;
use rsa::{BigUint, Pkcs1v15Sign, RsaPublicKey};
use sha2::Digest as _;

use super::signature::describe;
use super::{BareHash, BareSignature, Check, KeyState, Signature};

#[derive(Debug, Clone, Default)]
pub(super) struct BareKeys {
    pub(super) keys: Vec<Arc<BareKey>>,
    /// The position of the key that signed last. Most texts have the same signer, so it is tried first.
    latest: Arc<AtomicUsize>,
}

#[derive(Debug)]
pub(super) struct BareKey {
    pub(super) rsa: RsaPublicKey,
    pub(super) state: KeyState,
}

impl BareKeys {
    pub(super) fn examine(&self, signature: &BareSignature, document: &[u8]) -> Signature {
        // RFC 8017, 9.2, note 1: what stands before each kind of hash in a signature.
        let (name, prefix, digest): (_, &[u8], _) = match signature.hash {
            BareHash::Sha1 => (
                "SHA1",
                b"\x30\x21\x30\x09\x06\x05\x2b\x0e\x03\x02\x1a\x05\x00\x04\x14",
                sha1::Sha1::digest(document).to_vec(),
            ),
            BareHash::Sha256 => (
                "SHA256",
                b"\x30\x31\x30\x0d\x06\x09\x60\x86\x48\x01\x65\x03\x04\x02\x01\x05\x00\x04\x20",
                sha2::Sha256::digest(document).to_vec(),
            ),
            BareHash::Sha512 => (
                "SHA512",
                b"\x30\x51\x30\x0d\x06\x09\x60\x86\x48\x01\x65\x03\x04\x02\x03\x05\x00\x04\x40",
                sha2::Sha512::digest(document).to_vec(),
            ),
        };
        let latest = self.latest.load(Ordering::Relaxed);
        let mut keys = self
            .keys
            .iter()
            .enumerate()
            .cycle()
            .skip(latest)
            .take(self.keys.len());
        let signer = keys.find_map(|(position, key)| {
            let signed = key.signed_digest(&signature.bytes, prefix, digest.len())?;
            self.latest.store(position, Ordering::Relaxed);
            Some((key.state.clone(), signed == digest))
        });
        let key = signer.as_ref().map(|(state, _)| describe(&state.key));
        let (algorithm, is_short) = key.unwrap_or(("RSA".to_owned(), false));
        Signature {
            issuer: signature.label.clone(),
            created: None,
            expires: None,
            algorithm: format!("{algorithm} with {name}"),
            // Whether SHA-1 may link a chain is decided for the whole chain, by `allow_sha1`.
            weak: is_short,
            check: match signer {
                Some((key, true)) => Check::Good(key),
                Some((key, false)) => Check::Bad(key),
                None => Check::UnknownKey,
            },
        }
    }
}

impl BareKey {
    /// The digest that this key signed, if it made the signature at all. That tells a text which
    /// was altered from one that another key signed.
    fn signed_digest(&self, signature: &[u8], prefix: &[u8], length: usize) -> Option<Vec<u8>> {
        let number =
            (signature.len() == self.rsa.size()).then(|| BigUint::from_bytes_be(signature))?;
        let padded = number.modpow(self.rsa.e(), self.rsa.n()).to_bytes_be();
        let (padding, digest) = padded.split_at_checked(padded.len().checked_sub(length)?)?;
        let scheme = Pkcs1v15Sign {
            hash_len: Some(length),
            prefix: prefix.into(),
        };
        let is_valid =
            padding.ends_with(prefix) && self.rsa.verify(scheme, digest, signature).is_ok();
        is_valid.then(|| digest.to_vec())
    }
}
