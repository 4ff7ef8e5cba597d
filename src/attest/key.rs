//! Ed25519 and ECDSA P-256 keys, in PEM as openssl writes them.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use ed25519_dalek::pkcs8 as edwards;
use p256::ecdsa;
use p256::pkcs8 as nist;

use crate::encoding::digest::Digest;
use crate::encoding::saved_text;
use crate::messages::error::{Error, Result};
use crate::messages::text;
use crate::resources::{disk, limits};

const MAKE: &str = "Make a key with `openssl genpkey -algorithm ed25519 -out key.pem`, or with `-algorithm EC -pkeyopt \
                    ec_paramgen_curve:P-256`; `openssl pkey -in key.pem -pubout` gives its public half.";

pub(crate) enum PrivateKey {
    Ed25519(ed25519_dalek::SigningKey),
    P256(ecdsa::SigningKey),
}

pub(crate) enum PublicKey {
    Ed25519(ed25519_dalek::VerifyingKey),
    P256(ecdsa::VerifyingKey),
}

/// The keys of one file, of which any may have signed.
pub(crate) struct PublicKeys {
    pub(super) usable: Vec<PublicKey>,
    /// Why each other key of the file cannot be tried.
    pub(super) unusable: Vec<Error>,
}

/// A PEM block that holds a key.
#[derive(PartialEq)]
struct Block {
    label: String,
    /// Without white space.
    body: String,
}

/// The keys in a file, of which there is at least one. Text and other blocks may stand between them, as
/// `openssl ecparam` writes one. A damaged block does not hide those after it.
fn key_blocks(bytes: &[u8], path: &Path) -> Result<Vec<Block>> {
    let text = String::from_utf8_lossy(&saved_text::decode(bytes)).into_owned();
    let blocks: Vec<Block> = (text.split("-----BEGIN ").skip(1))
        .filter_map(|block| block.split_once("-----"))
        .filter(|(label, _)| label.ends_with(" KEY"))
        .map(|(label, rest)| Block {
            label: label.to_owned(),
            body: rest
                .split("-----END")
                .next()
                .unwrap_or_default()
                .split_whitespace()
                .collect(),
        })
        .collect();
    if blocks.is_empty() {
        return Err(refusal(path, "holds no key in PEM", MAKE));
    }
    Ok(blocks)
}

impl Block {
    fn is_private(&self) -> bool {
        self.label.contains("PRIVATE")
    }

    fn der(&self, path: &Path) -> Result<Vec<u8>> {
        if self.label.starts_with("ENCRYPTED") || self.body.contains("Proc-Type:") {
            return Err(refusal(
                path,
                "is encrypted",
                "Pass it decrypted, without storing it so: --key <(openssl pkey -in KEY.pem).",
            ));
        }
        BASE64_STANDARD.decode(&self.body).map_err(|_| {
            refusal(
                path,
                "is damaged: a key is not base64",
                "Copy the file again.",
            )
        })
    }
}

fn refusal(path: &Path, what: &str, next_step: &str) -> Error {
    Error::new(format!("{} {what}", path.display()), next_step)
}

fn unsupported(path: &Path, label: &str) -> Error {
    refusal(
        path,
        &format!(
            "holds a \"{}\" that is neither Ed25519 nor ECDSA P-256 as openssl writes them",
            text::shortened(label, 40)
        ),
        MAKE,
    )
}

impl PrivateKey {
    pub(crate) fn load(path: &Path) -> Result<Self> {
        let mut blocks = key_blocks(&disk::read(path, limits::KEYRING)?, path)?;
        blocks.retain(Block::is_private);
        blocks.dedup();
        let block = match &blocks[..] {
            [block] => block,
            [] => {
                return Err(refusal(
                    path,
                    "is a public key, and signing needs the private one",
                    "Name the private key's file.",
                ));
            }
            several => {
                return Err(refusal(
                    path,
                    &format!(
                        "holds {} private keys, and it is not clear which should sign",
                        several.len()
                    ),
                    "Name a file that holds only the key to sign with.",
                ));
            }
        };
        let der = block.der(path)?;
        let ed25519 = edwards::DecodePrivateKey::from_pkcs8_der(&der)
            .ok()
            .map(Self::Ed25519);
        let p256 = || {
            nist::DecodePrivateKey::from_pkcs8_der(&der)
                .ok()
                .or_else(|| p256::SecretKey::from_sec1_der(&der).ok())
        };
        ed25519
            .or_else(|| Some(Self::P256(p256()?.into())))
            .ok_or_else(|| unsupported(path, &block.label))
    }

    /// ECDSA is over SHA-256 with the nonce of RFC 6979, in DER.
    pub(super) fn sign(&self, message: &[u8]) -> Vec<u8> {
        match self {
            Self::Ed25519(key) => ed25519_dalek::Signer::sign(key, message)
                .to_bytes()
                .to_vec(),
            Self::P256(key) => ecdsa::signature::Signer::<ecdsa::DerSignature>::sign(key, message)
                .as_bytes()
                .to_vec(),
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
    pub(crate) fn load(path: &Path) -> Result<Self> {
        Self::parse(&disk::read(path, limits::KEYRING)?, path)
    }

    /// Fails unless at least one key can be used; `path` names the file in errors.
    pub(crate) fn parse(bytes: &[u8], path: &Path) -> Result<Self> {
        let mut keys = Self {
            usable: Vec::new(),
            unusable: Vec::new(),
        };
        for block in key_blocks(bytes, path)? {
            match PublicKey::in_block(&block, path) {
                Ok(key) => keys.usable.push(key),
                Err(error) => keys.unusable.push(error),
            }
        }
        match keys.unusable.first() {
            Some(error) if keys.usable.is_empty() => Err(error.clone()),
            _ => Ok(keys),
        }
    }
}

impl PublicKey {
    fn in_block(block: &Block, path: &Path) -> Result<Self> {
        if block.is_private() {
            return Err(refusal(
                path,
                "holds a private key, and verifying needs only the public one",
                "Make that with `openssl pkey -in KEY.pem -pubout -out PUBLIC.pem`.",
            ));
        }
        let der = block.der(path)?;
        let ed25519 = edwards::DecodePublicKey::from_public_key_der(&der)
            .ok()
            .map(Self::Ed25519);
        ed25519
            .or_else(|| {
                nist::DecodePublicKey::from_public_key_der(&der)
                    .ok()
                    .map(Self::P256)
            })
            .ok_or_else(|| unsupported(path, &block.label))
    }

    /// The SHA-256 of the key in DER, as `openssl pkey -pubin -outform DER` writes it.
    pub(crate) fn id(&self) -> Digest {
        let der = match self {
            Self::Ed25519(key) => edwards::EncodePublicKey::to_public_key_der(key)
                .map(|der| der.into_vec())
                .ok(),
            Self::P256(key) => nist::EncodePublicKey::to_public_key_der(key)
                .map(|der| der.into_vec())
                .ok(),
        };
        Digest::of(&der.unwrap_or_default())
    }

    pub(super) fn made(&self, signature: &[u8], message: &[u8]) -> bool {
        match self {
            Self::Ed25519(key) => ed25519_dalek::Signature::from_slice(signature)
                .is_ok_and(|signature| key.verify_strict(message, &signature).is_ok()),
            Self::P256(key) => {
                let signature = ecdsa::Signature::from_der(signature)
                    .or_else(|_| ecdsa::Signature::from_slice(signature));
                signature.is_ok_and(|signature| {
                    ecdsa::signature::Verifier::verify(key, message, &signature).is_ok()
                })
            }
        }
    }
}
