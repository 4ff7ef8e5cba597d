//! The key that signs, which is Ed25519 or ECDSA P-256, and the keys that may have signed.

use std::path::{Path, PathBuf};

use ed25519_dalek::pkcs8 as ed25519_pkcs8;
use p256::ecdsa;
use p256::pkcs8 as p256_pkcs8;

use super::cosign_key;
use crate::encoding::key_file::{HOW_TO_MAKE_A_KEY, key_blocks, refusal};
use crate::encoding::public_key::PublicKey;
use crate::messages::error::{Error, Result};
use crate::messages::text;
use crate::resources::{disk, limits};

pub(crate) enum PrivateKey {
    Ed25519(ed25519_dalek::SigningKey),
    P256(ecdsa::SigningKey),
}

/// The keys of which any may have signed.
#[derive(Default)]
pub(crate) struct PublicKeys {
    pub(super) usable: Vec<PublicKey>,
    /// Why each other key of their files cannot be tried.
    pub(super) unusable: Vec<Error>,
}

fn unsupported(path: &Path, label: &str) -> Error {
    let problem = format!(
        "holds a \"{}\" that is neither Ed25519 nor ECDSA P-256 as openssl writes them",
        text::shortened(label, 40)
    );
    refusal(path, &problem, HOW_TO_MAKE_A_KEY)
}

impl PrivateKey {
    /// The file must hold exactly one private key.
    pub(crate) fn load(path: &Path) -> Result<Self> {
        let mut blocks = key_blocks(&disk::read(path, limits::KEYRING)?, path)?;
        blocks.retain(|block| block.is_private);
        blocks.dedup();
        match &blocks[..] {
            [block] => {
                let pem = block.pem(path)?;
                let der = if cosign_key::LABELS.contains(&pem.tag()) {
                    cosign_key::decrypt(pem.contents(), path)?
                } else {
                    pem.contents().to_vec()
                };
                Self::from_der(&der).ok_or_else(|| unsupported(path, pem.tag()))
            }
            [] => Err(refusal(
                path,
                "is a public key, and signing needs the private one",
                "Name the private key's file.",
            )),
            several => {
                let count = several.len();
                Err(refusal(
                    path,
                    &format!("holds {count} private keys, and it is not clear which should sign"),
                    "Name a file that holds only the key to sign with.",
                ))
            }
        }
    }

    fn from_der(der: &[u8]) -> Option<Self> {
        if let Ok(key) = ed25519_pkcs8::DecodePrivateKey::from_pkcs8_der(der) {
            return Some(Self::Ed25519(key));
        }
        if let Ok(key) = p256_pkcs8::DecodePrivateKey::from_pkcs8_der(der) {
            return Some(Self::P256(key));
        }
        let key = p256::SecretKey::from_sec1_der(der).ok()?;
        Some(Self::P256(key.into()))
    }

    /// An ECDSA signature is over SHA-256, uses the nonce of RFC 6979, and is written in DER.
    pub(super) fn sign(&self, message: &[u8]) -> Vec<u8> {
        match self {
            Self::Ed25519(key) => ed25519_dalek::Signer::sign(key, message).to_vec(),
            Self::P256(key) => {
                let signature: ecdsa::DerSignature = ecdsa::signature::Signer::sign(key, message);
                signature.as_bytes().to_vec()
            }
        }
    }

    pub(crate) fn public(&self) -> PublicKey {
        match self {
            Self::Ed25519(key) => PublicKey::Ed25519(key.verifying_key()),
            Self::P256(key) => PublicKey::P256(*key.verifying_key()),
        }
    }
}

impl PublicKeys {
    pub(crate) fn load(paths: &[PathBuf]) -> Result<Self> {
        let mut all = Self::default();
        for path in paths {
            let keys = Self::parse(&disk::read(path, limits::KEYRING)?, path)?;
            all.usable.extend(keys.usable);
            all.unusable.extend(keys.unusable);
        }
        Ok(all)
    }

    /// Fails unless at least one key can be used. `path` names the file in errors.
    pub(crate) fn parse(bytes: &[u8], path: &Path) -> Result<Self> {
        let (mut usable, mut unusable) = (Vec::new(), Vec::new());
        for block in key_blocks(bytes, path)? {
            match PublicKey::in_block(&block, path) {
                // Nothing that this program signs is signed with RSA.
                Ok(PublicKey::Rsa(_)) => unusable.push(unsupported(path, "PUBLIC KEY")),
                Ok(key) => usable.push(key),
                Err(error) => unusable.push(error),
            }
        }
        match unusable.first() {
            Some(error) if usable.is_empty() => Err(error.clone()),
            _ => Ok(Self { usable, unusable }),
        }
    }
}
