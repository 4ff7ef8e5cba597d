//! The private keys that `cosign generate-key-pair` writes: PKCS #8 in a NaCl secret box, whose key
//! scrypt makes from a password.

use std::path::Path;

use crypto_secretbox::aead::{Aead, KeyInit};
use crypto_secretbox::{Nonce, XSalsa20Poly1305};
use serde::Deserialize;

use crate::encoding::dsse::decode_base64;
use crate::encoding::key_file::refusal;
use crate::messages::error::Result;

pub(super) const LABELS: [&str; 2] = [
    "ENCRYPTED SIGSTORE PRIVATE KEY",
    "ENCRYPTED COSIGN PRIVATE KEY",
];
/// cosign reads it too.
const PASSWORD_VARIABLE: &str = "COSIGN_PASSWORD";
/// The most that cosign accepts. A file could otherwise ask for any amount of memory.
const MOST_COST: u32 = 1 << 17;
const BLOCK_SIZE: u32 = 8;

#[derive(Deserialize)]
struct Encrypted {
    kdf: Derivation,
    cipher: Cipher,
    ciphertext: String,
}

#[derive(Deserialize)]
struct Derivation {
    params: Cost,
    salt: String,
}

#[derive(Deserialize)]
struct Cost {
    #[serde(rename = "N")]
    cost: u32,
    r: u32,
    p: u32,
}

#[derive(Deserialize)]
struct Cipher {
    nonce: String,
}

/// The key in DER. `path` names the file in errors.
pub(super) fn decrypt(contents: &[u8], path: &Path) -> Result<Vec<u8>> {
    let password = std::env::var_os(PASSWORD_VARIABLE);
    let given = password.as_deref().unwrap_or_default().as_encoded_bytes();
    let (secret_box, nonce, ciphertext) = prepare(contents, given).ok_or_else(|| {
        refusal(
            path,
            "is damaged, or is not encrypted as cosign does it",
            "Copy the file again.",
        )
    })?;
    secret_box
        .decrypt(&Nonce::from(nonce), &ciphertext[..])
        .map_err(|_| {
            let problem = match password {
                Some(_) => format!("cannot be opened with the password in {PASSWORD_VARIABLE}"),
                None => "is a cosign key that needs its password".to_owned(),
            };
            refusal(
                path,
                &problem,
                &format!("Put the key's password into the variable {PASSWORD_VARIABLE}."),
            )
        })
}

fn prepare(contents: &[u8], password: &[u8]) -> Option<(XSalsa20Poly1305, [u8; 24], Vec<u8>)> {
    let Encrypted {
        kdf,
        cipher,
        ciphertext,
    } = serde_json::from_slice(contents).ok()?;
    let Cost { cost, r, p } = kdf.params;
    if !cost.is_power_of_two() || cost > MOST_COST || (r, p) != (BLOCK_SIZE, 1) {
        return None;
    }
    let (parameters, mut key) = (scrypt::Params::new(cost.ilog2() as u8, r, p).ok()?, [0; 32]);
    scrypt::scrypt(password, &decode_base64(&kdf.salt)?, &parameters, &mut key).ok()?;
    let nonce = decode_base64(&cipher.nonce)?.try_into().ok()?;
    Some((
        XSalsa20Poly1305::new(&key.into()),
        nonce,
        decode_base64(&ciphertext)?,
    ))
}
