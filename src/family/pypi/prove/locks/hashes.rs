//! Hashes as Python's tools write them: the name of an algorithm, and hexadecimal digits.

use crate::encoding::digest::Digest;
use crate::messages::error::{Error, Result};
use crate::verify::trust::LockedHash;

const WRITE_AGAIN: &str = "Write the lock again with the tool that made it.";

/// Reads `ALGORITHM:DIGITS`.
pub(super) fn prefixed(text: &str) -> Result<LockedHash> {
    let (algorithm, digits) = text
        .split_once(':')
        .ok_or_else(|| Error::new("a hash does not start with its algorithm", WRITE_AGAIN))?;
    from_parts(algorithm, digits)
}

pub(super) fn from_parts(algorithm: &str, digits: &str) -> Result<LockedHash> {
    match algorithm.to_ascii_lowercase().as_str() {
        "sha256" => decoded("SHA-256", digits).map(|b| LockedHash::Sha256(Digest::from_bytes(b))),
        "sha512" => decoded::<64>("SHA-512", digits).map(|b| LockedHash::Sha512(b.to_vec())),
        "sha384" => unusable::<48>("SHA-384", digits),
        "sha224" => unusable::<28>("SHA-224", digits),
        "sha1" => unusable::<20>("SHA-1", digits),
        "md5" => unusable::<16>("MD5", digits),
        _ if !digits.is_empty() && hex::decode(digits).is_ok() => {
            Ok(LockedHash::Unusable("an unknown algorithm"))
        }
        _ => Err(Error::new("a hash is not hexadecimal", WRITE_AGAIN)),
    }
}

/// The best of several hashes of one file.
pub(super) fn strongest(hashes: Vec<LockedHash>) -> Option<LockedHash> {
    hashes.into_iter().max_by_key(|hash| match hash {
        LockedHash::Unusable(_) => 0,
        LockedHash::Sha256(_) => 256,
        LockedHash::Sha512(_) => 512,
    })
}

fn unusable<const BYTES: usize>(algorithm: &'static str, digits: &str) -> Result<LockedHash> {
    decoded::<BYTES>(algorithm, digits).map(|_| LockedHash::Unusable(algorithm))
}

fn decoded<const BYTES: usize>(algorithm: &str, digits: &str) -> Result<[u8; BYTES]> {
    let mut bytes = [0; BYTES];
    hex::decode_to_slice(digits, &mut bytes).map_err(|_| {
        let expected = 2 * BYTES;
        let cause = format!("the {algorithm} hash is not {expected} hexadecimal digits");
        Error::new(cause, WRITE_AGAIN)
    })?;
    Ok(bytes)
}
