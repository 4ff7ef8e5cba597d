//! Every bound on input. `docs/limits.md` has the same table, and a test holds the two together.

use std::borrow::Borrow;
use std::fmt;
use std::io::{self, Read};
use std::sync::atomic::{AtomicU64, Ordering};

use crate::messages::error::{Error, ErrorKind, Result};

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
    KEY_PACKETS: count(20_000), "packets in a keyring";
    LOCK: bytes(128 * MIB), "size of a lock file";
    OBSERVATION: bytes(256 * MIB), "size of an observation";
    MANIFEST: bytes(32 * MIB), "size of a manifest";
    JSON_VALUES: count(8_000_000), "values in one JSON document";
    JSON_DEPTH: count(32), "nesting depth of a JSON document";
    FILES: count(500_000), "files in an observation";
    LIST: count(100_000), "entries in any other list of a document";
    PATH: bytes(64 * KIB), "length of a path";
    NAME: bytes(512), "length of a name, version or architecture";
    OBSERVED_FILE: bytes(64 * GIB), "size of a file that is hashed";
    BUNDLE_KEYS: bytes(4 * MIB), "size of all keys in a bundle";
    BUNDLE_KEY_PACKETS: count(1_000), "packets in all keys of a bundle";
    METADATA: bytes(16 * MIB), "size of one signed metadata file";
    ALL_METADATA: bytes(256 * MIB), "size of all signed metadata in a bundle";
    CHAINS: count(20_000), "signed metadata files in a bundle";
    SIGNATURES: count(32), "signatures on one metadata file";
    INDEX: bytes(GIB), "decompressed size of an index";
    ALL_INDEXES: bytes(16 * GIB), "decompressed size of all indexes in a bundle";
    STANZA: bytes(16 * MIB), "size of one index entry or control file";
    ARCHIVE: bytes(32 * GIB), "size of an archive";
    ZIP: bytes(4 * GIB), "size of a zip file, which is read into memory";
    INSTALLER_INPUT: bytes(64 * MIB), "size of the metadata and the rewritten scripts in one archive";
    ARCHIVE_LINKS: count(32), "links to one archive in a manifest";
    UNPACKED: bytes(128 * GIB), "decompressed size of an archive";
    MEMBERS: count(1_000_000), "members in one archive";
    PREFIXED_MEMBERS: count(2_000_000), "members of all packages that are installed below a prefix";
    DATABASE_PATHS: bytes(64 * MIB), "size of all paths in an RPM or APK database";
    MEMBER_NAMES: bytes(128 * MIB), "size of all member names in one archive";
    TAR_HEADER: bytes(MIB), "size of the headers before one tar member";
    DECODER: bytes(128 * MIB), "memory of one decompressor";
    DATABASE_FILE: bytes(256 * MIB), "size of one file of a package database";
    PATH_FILTERS: count(1_000), "path-exclude and path-include rules that are applied";
    IMAGE_DOCUMENT: bytes(16 * MIB), "size of an image's index, manifest or configuration";
    IMAGE_DOCUMENTS: count(2_000), "manifests that an image's indexes list";
    IMAGE_LAYERS: count(500), "layers in an image";
    IMAGE_BYTES: bytes(64 * GIB), "size of all layers of an image, stored or decompressed";
    IMAGE_ENTRIES: count(2_000_000), "members and implied folders in all layers of an image";
    IMAGE_PATH: bytes(4 * KIB), "length of a path or of a link's target in an image";
    IMAGE_NAMES: bytes(256 * MIB), "size of all names in an image";
    IMAGE_STEPS: count(200_000_000), "names that are followed in all look-ups in an image";
    IMAGE_KEPT: bytes(128 * MIB), "size of the files of an image that are kept in memory";
    IMAGE_READ_AGAIN: bytes(256 * GIB), "size of all that is read again from an image's layers";
    SHARED_BLOB: bytes(4 * GIB), "size of one object in a bucket";
    LISTING: count(2_000_000), "objects in one listing of a bucket";
    TIME_STAMP: bytes(MIB), "size of a time stamp";
    WRITTEN: count(20_000), "written files that a launch lists";
    KEPT_OUTPUT: bytes(64 * MIB), "size of all outputs that a ledger keeps of one run";
    KEPT_FILES: count(200), "outputs that a ledger keeps of one run";
    BATCH: bytes(64 * MIB), "size of a batch of ledger records";
    ENVELOPE: bytes(512 * MIB), "size of an attestation";
    RECORD: bytes(64 * MIB), "size of one ledger record";
    ATTACHMENT: bytes(GIB), "size of a file attached to a record";
}

impl Limit {
    const fn bytes(what: &'static str, most: u64) -> Self {
        Self {
            what,
            most,
            in_bytes: true,
        }
    }

    const fn count(what: &'static str, most: u64) -> Self {
        Self {
            what,
            most,
            in_bytes: false,
        }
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
        .of_kind(ErrorKind::Limit)
    }

    fn amount(self) -> String {
        let units = [(GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB"), (1, "bytes")];
        match units
            .iter()
            .find(|(size, _)| self.in_bytes && self.most >= *size)
        {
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

/// One limit, drawn on by many steps and threads.
pub(crate) struct Budget(Limit, AtomicU64);

impl Budget {
    pub(crate) fn new(limit: Limit) -> Self {
        Self(limit, AtomicU64::new(0))
    }

    /// Fails once more than the limit has been spent, and ever after.
    pub(crate) fn spend(&self, amount: u64) -> Result<()> {
        self.0.check(
            self.1
                .fetch_add(amount, Ordering::Relaxed)
                .saturating_add(amount),
        )
    }

    /// A reader that spends each byte that it gives.
    pub(crate) fn charging<R: Read>(&self, reader: R) -> impl Read {
        Capped(reader, self)
    }
}

/// A reader that fails once it has given more than its own limit, or a shared budget, allows.
pub(crate) struct Capped<R, B = Budget>(R, B);

impl<R> Capped<R> {
    pub(crate) fn new(reader: R, limit: Limit) -> Self {
        Self(reader, Budget::new(limit))
    }
}

impl<R: Read, B: Borrow<Budget>> Read for Capped<R, B> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (length, budget) = (self.0.read(buffer)?, self.1.borrow());
        budget
            .spend(length as u64)
            .map(|()| length)
            .map_err(|_| io::Error::other(budget.0))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_manual_states_every_limit() {
        let page = include_str!("../../docs/limits.md");
        for limit in super::ALL {
            let row = format!("| {} | {} |", limit.what, limit.amount());
            assert!(page.contains(&row), "docs/limits.md lacks: {row}");
        }
    }
}
