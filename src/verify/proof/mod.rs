//! What a family makes of a chain's blobs, and the checks that all families share.

mod blobs;
mod chain;
mod checksum;
mod contents;
mod explanation;
mod installer;
pub(crate) mod locked;
pub(crate) mod reading;
pub(crate) mod signed;
mod tar_members;
mod wanted;

use std::io;

pub(crate) use self::blobs::{Blobs, Break, Checked};
pub(crate) use self::chain::{Archive, Chain, Heading, Listed, Step, StepOutcome, Top};
pub(crate) use self::checksum::Checksums;
pub(crate) use self::contents::{Contents, Extent, Member, Role, Shape};
pub(crate) use self::explanation::{Explanation, Nature};
pub(crate) use self::installer::{InstallerInput, Unpacking, is_plain_path};
pub(crate) use self::reading::{
    ArchiveFormat, Direct, IndexEntry, IndexFormat, Readable, Reader, Selection,
};
pub(crate) use self::tar_members::{read_tar, read_tar_with_names};
pub(crate) use self::wanted::{Wanted, WantedMembers, matches_by_hash};
use crate::encoding::compression;
use crate::resources::limits::Limit;

/// Why a link does not hold.
#[derive(Debug, Clone, thiserror::Error)]
pub(crate) enum Fault {
    /// The bytes are not the ones that were signed.
    #[error("{0}")]
    Contradicts(String),
    /// The bytes may be the signed ones, and prove nothing.
    #[error("{0}")]
    Unusable(String),
    #[error("it is {0}")]
    Limit(Limit),
    /// The machine failed to read the bytes, which says nothing of them.
    #[error("it cannot be read ({0})")]
    Unreadable(String),
}

impl Fault {
    pub(crate) fn unusable(why: impl Into<String>) -> Self {
        Self::Unusable(why.into())
    }

    /// For a failed read of bytes that a hash has yet to cover: only damage makes them undecodable.
    pub(crate) fn before_hash(error: io::Error) -> Self {
        match Self::from(error) {
            Self::Unusable(why) => Self::Contradicts(why),
            other => other,
        }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        match compression::limit_in(&error) {
            Some(limit) => Self::Limit(limit),
            None if error.raw_os_error().is_some() => Self::Unreadable(error.to_string()),
            None => Self::Unusable(format!(
                "it does not unpack ({})",
                crate::messages::text::shortened(&error.to_string(), 200)
            )),
        }
    }
}

impl Limit {
    pub(crate) fn allows(self, found: impl TryInto<u64>) -> Result<(), Fault> {
        self.check(found).map_err(|_| Fault::Limit(self))
    }
}
