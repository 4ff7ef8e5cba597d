//! The full fingerprints of OpenPGP keys and of bare keys.

use std::fmt;
use std::str::FromStr;

use crate::encoding::digest::Digest;
use crate::messages::text;

const BARE_PREFIX: &str = "sha256:";

/// For OpenPGP, upper-case hex: 40 digits for a version 4 key, 64 for version 6. For a bare key,
/// `sha256:` and the digest of its SubjectPublicKeyInfo.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Fingerprint(String);

impl From<sequoia_openpgp::Fingerprint> for Fingerprint {
    fn from(fingerprint: sequoia_openpgp::Fingerprint) -> Self {
        Self(fingerprint.to_hex())
    }
}

impl From<Digest> for Fingerprint {
    fn from(digest: Digest) -> Self {
        Self(format!("{BARE_PREFIX}{digest}"))
    }
}

impl Fingerprint {
    pub(crate) fn is_bare(&self) -> bool {
        self.0.starts_with(BARE_PREFIX)
    }

    pub(crate) fn is_version_4(&self) -> bool {
        self.0.len() == 40
    }
}

impl FromStr for Fingerprint {
    type Err = String;

    /// Accepts a fingerprint as people paste it.
    fn from_str(pasted: &str) -> Result<Self, String> {
        let is_filler = |character: char| {
            character.is_whitespace() || character == ':' || text::is_active(character)
        };
        let digits = pasted.replace(is_filler, "").to_ascii_uppercase();
        if let Some(digest) = digits.strip_prefix("SHA256") {
            let digest = digest.parse::<Digest>();
            return digest
                .map(Self::from)
                .map_err(|error| format!("{} of 64 hexadecimal digits", error.cause()));
        }
        let digits = digits.strip_prefix("0X").unwrap_or(&digits);
        let shown = text::shortened(pasted, 80);
        if let Some(stray) = digits
            .chars()
            .find(|character| !character.is_ascii_hexdigit())
        {
            return Err(format!(
                "\"{shown}\" is not a fingerprint: '{stray}' is not a hexadecimal digit"
            ));
        }
        match digits.len() {
            40 | 64 => Ok(Self(digits.to_owned())),
            8 | 16 => Err(format!(
                "\"{shown}\" is a short key id, which another key can share; give the full \
                 fingerprint of 40 digits, as `gpg --show-keys KEYRING` prints it"
            )),
            length => Err(format!(
                "\"{shown}\" has {length} digits, and a full fingerprint has 40 or 64"
            )),
        }
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
