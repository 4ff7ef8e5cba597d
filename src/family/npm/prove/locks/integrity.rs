//! The `integrity` of a package: a list of hashes in the syntax of Subresource Integrity.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use super::malformed;
use super::tree::Node;
use crate::encoding::digest::Digest;
use crate::messages::error::Result;
use crate::verify::trust::LockedHash;

/// Each hash gets a copy of the address, so a long list would multiply.
const MOST_HASHES: usize = 32;

/// From the least useful to the most. SHA-384 is below SHA-256 because no archive is hashed by it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Algorithm {
    Unknown,
    Md5,
    Sha1,
    Sha384,
    Sha256,
    Sha512,
}

/// The hashes in the `integrity` of an entry. There are none if it has no such key.
pub(super) fn of_entry(entry: &Node) -> Result<Vec<LockedHash>> {
    match entry.get("integrity") {
        Some(node) => strongest(node.as_text()?, node.line),
        None => Ok(Vec::new()),
    }
}

/// The hashes of the best algorithm in a list. An archive that has any one of them is approved.
pub(super) fn strongest(list: &str, line: usize) -> Result<Vec<LockedHash>> {
    if list.split_whitespace().count() > MOST_HASHES {
        return Err(malformed(
            line,
            format!("one archive has more than {MOST_HASHES} hashes"),
        ));
    }
    let all: Option<Vec<_>> = list.split_whitespace().map(parse).collect();
    let all = all.ok_or_else(|| malformed(line, "the integrity hash is malformed"))?;
    let best = all.iter().map(|(algorithm, _)| *algorithm).max();
    let mut hashes = Vec::new();
    for (algorithm, hash) in all {
        if Some(algorithm) == best && !hashes.contains(&hash) {
            hashes.push(hash);
        }
    }
    Ok(hashes)
}

/// Reads `ALGORITHM-BASE64`. Options can follow after `?`, and mean nothing.
fn parse(text: &str) -> Option<(Algorithm, LockedHash)> {
    let (name, encoded) = text.split('?').next()?.split_once('-')?;
    let bytes = STANDARD_NO_PAD.decode(encoded.trim_end_matches('=')).ok()?;
    Some(match (name, bytes.len()) {
        ("sha512", 64) => (Algorithm::Sha512, LockedHash::Sha512(bytes)),
        ("sha256", 32) => {
            let digest = Digest::from_bytes(bytes.try_into().ok()?);
            (Algorithm::Sha256, LockedHash::Sha256(digest))
        }
        ("sha384", 48) => (Algorithm::Sha384, LockedHash::Unusable("SHA-384")),
        ("sha1", 20) => (Algorithm::Sha1, LockedHash::Unusable("SHA-1")),
        ("md5", 16) => (Algorithm::Md5, LockedHash::Unusable("MD5")),
        ("sha512" | "sha256" | "sha384" | "sha1" | "md5", _) | (_, 0) => return None,
        _ => (
            Algorithm::Unknown,
            LockedHash::Unusable("an unknown algorithm"),
        ),
    })
}
