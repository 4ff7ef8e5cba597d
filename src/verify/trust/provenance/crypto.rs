//! Gives Sigstore's verifier the hashes and signature schemes that the rest of the program uses.

use p256::ecdsa::signature::hazmat::PrehashVerifier;
use rsa::pkcs1::DecodeRsaPublicKey;
use rsa::sha2::digest::{Digest, DynDigest, const_oid::AssociatedOid};
use rsa::sha2::{Sha256, Sha384, Sha512};
use rsa::{Pkcs1v15Sign, Pss, RsaPublicKey};
use sigstore_verify::crypto::{self, CryptoProvider, Error, HashContext, SigningScheme};
use sigstore_verify::types::HashAlgorithm;

#[derive(Debug)]
struct Provider;

struct Hashing<Algorithm>(Algorithm);

/// This has to come before any other call into the crate. A program that has installed a provider
/// of its own keeps that one.
pub(super) fn install() {
    let _ = crypto::install_default_provider(&Provider);
}

impl<Algorithm: Digest + Send> HashContext for Hashing<Algorithm> {
    fn update(&mut self, data: &[u8]) {
        self.0.update(data);
    }

    fn finalize(self: Box<Self>) -> Vec<u8> {
        self.0.finalize().to_vec()
    }
}

impl CryptoProvider for Provider {
    fn hash(&self, algorithm: HashAlgorithm) -> Result<Box<dyn HashContext>, Error> {
        match algorithm {
            HashAlgorithm::Sha2256 => Ok(Box::new(Hashing(Sha256::new()))),
            HashAlgorithm::Sha2384 => Ok(Box::new(Hashing(Sha384::new()))),
            HashAlgorithm::Sha2512 => Ok(Box::new(Hashing(Sha512::new()))),
            other => Err(Error::UnsupportedAlgorithm(format!("{other:?}"))),
        }
    }

    fn verify_raw(
        &self,
        scheme: SigningScheme,
        key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), Error> {
        match scheme.hash_algorithm() {
            _ if scheme == SigningScheme::Ed25519 => {
                ed25519(key, message, signature).ok_or(Error::SignatureInvalid { scheme })
            }
            Some(algorithm) => {
                let mut hashing = self.hash(algorithm)?;
                hashing.update(message);
                self.verify_prehashed(scheme, key, &hashing.finalize(), signature)
            }
            None => Err(Error::UnsupportedAlgorithm(format!("{scheme:?}"))),
        }
    }

    fn verify_prehashed(
        &self,
        scheme: SigningScheme,
        key: &[u8],
        digest: &[u8],
        signature: &[u8],
    ) -> Result<(), Error> {
        use SigningScheme::*;
        let verify = match scheme {
            EcdsaP256Sha256 | EcdsaP256Sha384 => p256,
            EcdsaP384Sha256 | EcdsaP384Sha384 => p384,
            RsaPkcs1Sha256 => pkcs1::<Sha256>,
            RsaPkcs1Sha384 => pkcs1::<Sha384>,
            RsaPkcs1Sha512 => pkcs1::<Sha512>,
            RsaPssSha256 => pss::<Sha256>,
            RsaPssSha384 => pss::<Sha384>,
            RsaPssSha512 => pss::<Sha512>,
            _ => return Err(Error::UnsupportedAlgorithm(format!("{scheme:?}"))),
        };
        verify(key, digest, signature).ok_or(Error::SignatureInvalid { scheme })
    }
}

fn ed25519(key: &[u8], message: &[u8], signature: &[u8]) -> Option<()> {
    let signature = ed25519_dalek::Signature::from_slice(signature).ok()?;
    let key = ed25519_dalek::VerifyingKey::try_from(key).ok()?;
    key.verify_strict(message, &signature).ok()
}

fn p256(key: &[u8], digest: &[u8], signature: &[u8]) -> Option<()> {
    let signature = p256::ecdsa::Signature::from_der(signature).ok()?;
    let key = p256::ecdsa::VerifyingKey::from_sec1_bytes(key).ok()?;
    key.verify_prehash(digest, &signature).ok()
}

fn p384(key: &[u8], digest: &[u8], signature: &[u8]) -> Option<()> {
    let signature = p384::ecdsa::Signature::from_der(signature).ok()?;
    let key = p384::ecdsa::VerifyingKey::from_sec1_bytes(key).ok()?;
    key.verify_prehash(digest, &signature).ok()
}

fn pkcs1<Algorithm>(key: &[u8], digest: &[u8], signature: &[u8]) -> Option<()>
where
    Algorithm: Digest + AssociatedOid,
{
    let key = RsaPublicKey::from_pkcs1_der(key).ok()?;
    (key.verify(Pkcs1v15Sign::new::<Algorithm>(), digest, signature)).ok()
}

fn pss<Algorithm>(key: &[u8], digest: &[u8], signature: &[u8]) -> Option<()>
where
    Algorithm: Digest + DynDigest + Send + Sync + 'static,
{
    let key = RsaPublicKey::from_pkcs1_der(key).ok()?;
    key.verify(Pss::new::<Algorithm>(), digest, signature).ok()
}
