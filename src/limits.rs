//! Every bound on input. `docs/limits.md` has the same table, and a test holds the two together.

use std::fmt;

use crate::error::{Error, Result};

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

/// An upper bound, with the words that report it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Limit {
    pub(crate) what: &'static str,
    pub(crate) most: u64,
    in_bytes: bool,
}

macro_rules! limits {
    ($($name:ident: $unit:ident($most:expr), $what:literal;)*) => {
        $(pub(crate) const $name: Limit = Limit::$unit($what, $most);)*
        #[cfg(test)]
        const ALL: &[Limit] = &[$($name),*];
    };
}

limits! {
    POLICY: bytes(4 * MIB), "size of a policy";
    KEYRING: bytes(16 * MIB), "size of a keyring";
    OBSERVATION: bytes(256 * MIB), "size of an observation or a supplied list";
    MANIFEST: bytes(32 * MIB), "size of a manifest";
    JSON_VALUES: count(16_000_000), "values in one JSON document";
    JSON_DEPTH: count(32), "nesting depth of a JSON document";
    FILES: count(1_000_000), "files in an observation";
    LIST: count(100_000), "blobs, packages, processes or roots in one document";
    PATH: bytes(64 * KIB), "length of a path";
    NAME: bytes(512), "length of a name, version or architecture";
    OBSERVED_FILE: bytes(64 * GIB), "size of a file that is hashed";
    BUNDLE_KEYS: bytes(4 * MIB), "size of all keys in a bundle";
    METADATA: bytes(16 * MIB), "size of one signed metadata file";
    ALL_METADATA: bytes(256 * MIB), "size of all signed metadata in a bundle";
    CHAINS: count(2_000), "signed metadata files in a bundle";
    SIGNATURES: count(32), "signatures on one metadata file";
    INDEX: bytes(GIB), "decompressed size of an index";
    ALL_INDEXES: bytes(32 * GIB), "decompressed size of all indexes in a bundle";
    STANZA: bytes(16 * MIB), "size of one index entry or control file";
    ARCHIVE: bytes(32 * GIB), "size of an archive";
    UNPACKED: bytes(128 * GIB), "decompressed size of an archive";
    MEMBERS: count(1_000_000), "members in one archive";
    MEMBER_NAMES: bytes(128 * MIB), "size of all member names in one archive";
    TAR_HEADER: bytes(MIB), "size of the headers before one tar member";
    DECODER: bytes(128 * MIB), "memory of one decompressor";
    DATABASE_FILE: bytes(256 * MIB), "size of one file of a package database";
}

impl Limit {
    const fn bytes(what: &'static str, most: u64) -> Self {
        Self { what, most, in_bytes: true }
    }

    const fn count(what: &'static str, most: u64) -> Self {
        Self { what, most, in_bytes: false }
    }

    pub(crate) fn check(self, found: impl TryInto<u64>) -> Result<()> {
        match found.try_into() {
            Ok(found) if found <= self.most => Ok(()),
            _ => Err(self.passed()),
        }
    }

    pub(crate) fn passed(self) -> Error {
        Error::new(
            self.to_string(),
            "Real input stays far below this limit: check where the file came from, or split the \
             subject into smaller observations.",
        )
    }

    fn amount(self) -> String {
        let units = [(GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB"), (1, "bytes")];
        match units.iter().find(|(size, _)| self.in_bytes && self.most >= *size) {
            Some((size, unit)) => format!("{} {unit}", self.most / size),
            None => self.most.to_string(),
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "over the limit on the {} ({})", self.what, self.amount())
    }
}

/// Lets a reader report a limit through `io::Error`.
impl std::error::Error for Limit {}

#[cfg(test)]
mod tests {
    #[test]
    fn the_manual_states_every_limit() {
        let page = include_str!("../docs/limits.md");
        for limit in super::ALL {
            let row = format!("| {} | {} |", limit.what, limit.amount());
            assert!(page.contains(&row), "docs/limits.md lacks: {row}");
        }
    }
}
