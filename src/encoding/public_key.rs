//! Ed25519, ECDSA P-256 and RSA public keys, as openssl writes them.

use std::path::Path;

use ed25519_dalek::pkcs8 as ed25519_pkcs8;
use p256::ecdsa::{self, signature::hazmat::PrehashVerifier};
use p256::pkcs8::{DecodePublicKey, EncodePublicKey};
use rsa::sha2::Sha256;
use rsa::traits::PublicKeyParts;
use rsa::{Pkcs1v15Sign, Pss, RsaPublicKey};

use super::digest::Digest;
use super::key_file::{HOW_TO_MAKE_A_KEY, KeyBlock, refusal};
use crate::messages::error::Result;
use crate::messages::text;

const FEWEST_RSA_BITS: usize = 2048;

#[derive(Debug, Clone)]
pub(crate) enum PublicKey {
    Ed25519(ed25519_dalek::VerifyingKey),
    P256(ecdsa::VerifyingKey),
    Rsa(RsaPublicKey),
}

impl PublicKey {
    /// `path` names the file in errors.
    pub(crate) fn in_block(block: &KeyBlock, path: &Path) -> Result<Self> {
        if block.is_private {
            return Err(refusal(
                path,
                "holds a private key, and verifying needs only the public one",
                "Make that with `openssl pkey -in KEY.pem -pubout -out PUBLIC.pem`.",
            ));
        }
        let pem = block.pem(path)?;
        Self::from_der(pem.contents()).ok_or_else(|| {
            let problem = format!(
                "holds a \"{}\" that is neither Ed25519 nor ECDSA P-256 nor RSA of 2048 to 4096 \
                 bits, as openssl writes them",
                text::shortened(pem.tag(), 40)
            );
            refusal(path, &problem, HOW_TO_MAKE_A_KEY)
        })
    }

    fn from_der(der: &[u8]) -> Option<Self> {
        if let Ok(key) = ed25519_pkcs8::DecodePublicKey::from_public_key_der(der) {
            return Some(Self::Ed25519(key));
        }
        if let Ok(key) = ecdsa::VerifyingKey::from_public_key_der(der) {
            return Some(Self::P256(key));
        }
        let key = RsaPublicKey::from_public_key_der(der).ok()?;
        (key.n().bits() >= FEWEST_RSA_BITS).then_some(Self::Rsa(key))
    }

    /// The SHA-256 of the key in DER, as `openssl pkey -pubin -outform DER` writes it.
    pub(crate) fn id(&self) -> Digest {
        let der = match self {
            Self::Ed25519(key) => ed25519_pkcs8::EncodePublicKey::to_public_key_der(key)
                .map(|der| der.into_vec())
                .ok(),
            Self::P256(key) => key.to_public_key_der().map(|der| der.into_vec()).ok(),
            Self::Rsa(key) => key.to_public_key_der().map(|der| der.into_vec()).ok(),
        };
        Digest::of(&der.unwrap_or_default())
    }

    pub(crate) fn algorithm(&self) -> &'static str {
        match self {
            Self::Ed25519(_) => "Ed25519",
            Self::P256(_) => "ECDSA P-256",
            Self::Rsa(_) => "RSA",
        }
    }

    /// Whether this key made the signature over the message. ECDSA and RSA sign its SHA-256.
    pub(crate) fn verifies(&self, signature: &[u8], message: &[u8]) -> bool {
        match self {
            Self::Ed25519(key) => ed25519_dalek::Signature::from_slice(signature)
                .is_ok_and(|signature| key.verify_strict(message, &signature).is_ok()),
            Self::P256(_) | Self::Rsa(_) => self.verifies_digest(signature, Digest::of(message)),
        }
    }

    /// The same for a message of which only the SHA-256 is known. Ed25519 needs the message.
    pub(crate) fn verifies_digest(&self, signature: &[u8], digest: Digest) -> bool {
        let digest = digest.bytes();
        match self {
            Self::Ed25519(_) => false,
            Self::P256(key) => ecdsa::Signature::from_der(signature)
                .or_else(|_| ecdsa::Signature::from_slice(signature))
                .is_ok_and(|signature| key.verify_prehash(digest, &signature).is_ok()),
            Self::Rsa(key) => {
                // Signers make the salt of PSS as long as the digest, or as long as fits.
                let longest_salt = (key.n().bits() - 1).div_ceil(8) - digest.len() - 2;
                let has_salt = |length: usize| {
                    let scheme = Pss::new_with_salt::<Sha256>(length);
                    key.verify(scheme, digest, signature).is_ok()
                };
                (key.verify(Pkcs1v15Sign::new::<Sha256>(), digest, signature)).is_ok()
                    || has_salt(digest.len())
                    || has_salt(longest_salt)
            }
        }
    }
}
