//! A publisher's list of sums, such as Node's `SHASUMS256.txt`, signed with OpenPGP.

use super::FAMILY;
use crate::encoding::digest::Digest;
use crate::encoding::{checksum_line, saved_text};
use crate::messages::text;
use crate::verify::proof::Fault;
use crate::verify::proof::signed::Signed;
use crate::verify::trust::{Assessment, Claims, Hash, Topic, Trust};

pub(crate) struct Sums {
    pub(crate) assessment: Assessment,
    /// Each file's name and hash. A line with anything else, such as MD5, is left out.
    pub(crate) entries: Vec<(String, Hash)>,
}

impl Sums {
    /// Without `signature`, the list is signed in the clear.
    pub(crate) fn read(
        list: &[u8],
        signature: Option<&[u8]>,
        trust: &Trust<'_>,
    ) -> Result<Self, Fault> {
        let signed = Signed::new(list, signature)?;
        let claims = Claims {
            family: FAMILY,
            topic: Topic::Release,
            ..Claims::default()
        };
        Ok(Self {
            assessment: trust.assess(&signed.text, &signed.signatures, &claims),
            entries: entries(&signed.text).collect(),
        })
    }

    /// The names under which it lists bytes with these hashes.
    pub(crate) fn names_of(&self, sha256: Digest, sha512: Option<&[u8]>) -> Vec<&str> {
        let hashes = Vec::from_iter(Hash::both(sha256, sha512));
        let equal = self
            .entries
            .iter()
            .filter(|(_, hash)| hashes.contains(hash));
        equal.map(|(name, _)| name.as_str()).collect()
    }
}

/// A repository's signed metadata has sums too, on indented lines, and is no such list.
pub(crate) fn entries(list: &[u8]) -> impl Iterator<Item = (String, Hash)> {
    let lines = saved_text::lines(list).filter(|line| !line.starts_with(b" "));
    lines.filter_map(|line| {
        let (digits, name) = checksum_line::split(line);
        let hash = Hash::from_bytes(hex::decode(digits.trim_ascii()).ok()?)?;
        Some((text::lossless(&name), hash))
    })
}
