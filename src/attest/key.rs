//! Ed25519 and ECDSA P-256 keys, in PEM as openssl writes them.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use ed25519_dalek::pkcs8 as edwards;
use p256::ecdsa;
use p256::pkcs8 as nist;

use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::{disk, limits, text};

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

/// The label and the bytes of the file's first key. `openssl ecparam` puts another block before it.
fn first_key(path: &Path) -> Result<(String, Vec<u8>)> {
    let bytes = disk::read(path, limits::KEYRING)?;
    let text = text::decode(&bytes).unwrap_or_default();
    let mut blocks = text.split("-----BEGIN ").skip(1).filter_map(|block| block.split_once("-----"));
    let (label, rest) = blocks
        .find(|(label, _)| label.ends_with(" KEY"))
        .ok_or_else(|| refusal(path, "holds no key in PEM", MAKE))?;
    if label.starts_with("ENCRYPTED") || rest.contains("Proc-Type:") {
        return Err(refusal(
            path,
            "is encrypted",
            "Pass it decrypted, without storing it so: --key <(openssl pkey -in KEY.pem).",
        ));
    }
    let digits: String = rest.split("-----END").next().unwrap_or_default().split_whitespace().collect();
    let der = BASE64_STANDARD
        .decode(digits)
        .map_err(|_| refusal(path, "is damaged: its key is not base64", "Copy the file again."))?;
    Ok((label.to_owned(), der))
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
        let (label, der) = first_key(path)?;
        if label.contains("PUBLIC") {
            return Err(refusal(
                path,
                "is a public key, and signing needs the private one",
                "Name the private key's file.",
            ));
        }
        let ed25519 = edwards::DecodePrivateKey::from_pkcs8_der(&der).ok().map(Self::Ed25519);
        let p256 = || {
            nist::DecodePrivateKey::from_pkcs8_der(&der)
                .ok()
                .or_else(|| p256::SecretKey::from_sec1_der(&der).ok())
        };
        ed25519.or_else(|| Some(Self::P256(p256()?.into()))).ok_or_else(|| unsupported(path, &label))
    }

    /// ECDSA is over SHA-256 with the nonce of RFC 6979, in DER.
    pub(super) fn sign(&self, message: &[u8]) -> Vec<u8> {
        match self {
            Self::Ed25519(key) => ed25519_dalek::Signer::sign(key, message).to_bytes().to_vec(),
            Self::P256(key) => {
                ecdsa::signature::Signer::<ecdsa::DerSignature>::sign(key, message).as_bytes().to_vec()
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

impl PublicKey {
    pub(crate) fn load(path: &Path) -> Result<Self> {
        let (label, der) = first_key(path)?;
        if label.contains("PRIVATE") {
            return Err(refusal(
                path,
                "is a private key, and verifying needs only the public one",
                "Make that with `openssl pkey -in KEY.pem -pubout -out PUBLIC.pem`.",
            ));
        }
        let ed25519 = edwards::DecodePublicKey::from_public_key_der(&der).ok().map(Self::Ed25519);
        ed25519
            .or_else(|| nist::DecodePublicKey::from_public_key_der(&der).ok().map(Self::P256))
            .ok_or_else(|| unsupported(path, &label))
    }

    /// The SHA-256 of the key in DER, as `openssl pkey -pubin -outform DER` writes it.
    pub(crate) fn id(&self) -> Digest {
        let der = match self {
            Self::Ed25519(key) => {
                edwards::EncodePublicKey::to_public_key_der(key).map(|der| der.into_vec()).ok()
            }
            Self::P256(key) => nist::EncodePublicKey::to_public_key_der(key).map(|der| der.into_vec()).ok(),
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
