//! Bare RSA keys as files: PEM blocks that each hold a SubjectPublicKeyInfo.

use std::sync::Arc;
use std::time::UNIX_EPOCH;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use rsa::RsaPublicKey;
use rsa::pkcs8::{DecodePublicKey, EncodePublicKey};
use rsa::traits::PublicKeyParts;
use sequoia_openpgp::packet::key::Key4;

use super::bare_keys::{BareKey, BareKeys};
use super::{Fingerprint, KeyState};
use crate::encoding::digest::Digest;

pub(super) const BEGIN: &str = "-----BEGIN PUBLIC KEY-----";
pub(super) const END: &str = "-----END PUBLIC KEY-----";

/// RFC 7468, 2.
const LINE_LENGTH: usize = 64;

impl BareKeys {
    /// `block` is one PEM block, from its first line to its last.
    pub(super) fn add(&mut self, block: &str) -> Result<(), String> {
        let body: String = block
            .lines()
            .filter(|line| !line.starts_with("-----"))
            .collect();
        let der = BASE64_STANDARD
            .decode(body)
            .map_err(|error| format!("a PEM block in it is damaged ({error})"))?;
        let rsa = RsaPublicKey::from_public_key_der(&der)
            .map_err(|_| "a PEM block in it is no RSA key of up to 4096 bits".to_owned())?;
        let (exponent, modulus) = (rsa.e().to_bytes_be(), rsa.n().to_bytes_be());
        let key = Key4::import_public_rsa(&exponent, &modulus, UNIX_EPOCH);
        let state = KeyState {
            primary: Digest::of(&der).into(),
            subkey: None,
            user_id: None,
            can_sign: true,
            expires: None,
            retired: None,
            compromised: false,
            sha1_self_signature: false,
            unusable: None,
            key: key.map_err(|error| error.to_string())?.into(),
        };
        self.insert(Arc::new(BareKey { rsa, state }));
        Ok(())
    }

    pub(super) fn insert(&mut self, key: Arc<BareKey>) {
        if self.get(&key.state.primary).is_none() {
            self.keys.push(key);
        }
    }

    pub(super) fn get(&self, fingerprint: &Fingerprint) -> Option<&BareKey> {
        let mut keys = self.keys.iter().map(Arc::as_ref);
        keys.find(|key| key.state.primary == *fingerprint)
    }

    /// The key as one PEM block.
    pub(super) fn export(&self, fingerprint: &Fingerprint) -> Option<Vec<u8>> {
        let der = self.get(fingerprint)?.rsa.to_public_key_der().ok()?;
        let body = BASE64_STANDARD.encode(der);
        let mut lines = vec![BEGIN.as_bytes()];
        lines.extend(body.as_bytes().chunks(LINE_LENGTH));
        lines.extend([END.as_bytes(), b""]);
        Some(lines.join(&b'\n'))
    }
}
