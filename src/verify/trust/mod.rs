//! Whom to believe. Three decisions are made here, each in its own file: the signature is good
//! ([`signature`]), the key is approved ([`approval`]), and the metadata is fresh enough
//! ([`freshness`]). [`assessment`] puts them side by side, and [`voucher`] hands the result on.
//! There are two other roots of trust: a builder's [`provenance`], and a [`lock`], with which the
//! reviewer approves hashes that nobody signed.

mod approval;
mod assessment;
mod bare_key_file;
mod bare_keys;
mod claims;
mod document;
mod fingerprint;
mod freshness;
mod frozen;
mod key_freshness;
mod key_state;
mod keyring;
mod keyring_file;
mod listing;
mod lock;
mod locked_files;
mod locked_packages;
mod packets;
mod pattern;
mod pattern_index;
mod pattern_text;
mod policy;
mod provenance;
mod publisher;
mod remarks;
mod signature;
mod unusable_keys;
mod voucher;

pub(crate) use self::approval::Trust;
pub(crate) use self::assessment::Assessment;
pub(crate) use self::claims::{Claims, Topic};
#[cfg(test)]
pub(crate) use self::document::Document;
pub(crate) use self::document::{Age, Excuse, Expect, Pin};
pub(crate) use self::fingerprint::Fingerprint;
pub(crate) use self::freshness::Dates;
pub(crate) use self::frozen::Frozen;
pub(crate) use self::key_state::KeyState;
pub(crate) use self::keyring::Keyring;
pub(crate) use self::lock::{Lock, LockContent, PackageIndex};
pub(crate) use self::locked_files::{LockedFiles, UNDER_COMMENT};
pub(crate) use self::locked_packages::{
    LockedArchive, LockedHash, LockedPackage, LockedPackages, Origin,
};
pub(crate) use self::packets::{BareHash, BareSignature, Packets};
pub(crate) use self::pattern::Spellings;
pub(crate) use self::policy::{Birth, BuiltIn, BuiltInKeyring, NamedFiles, include_name};
pub use self::policy::{Policy, Purpose};
pub(crate) use self::provenance::{
    ArchiveApproval, ArchiveRule, Attestation, Builder, Credential, Endorsement, Hash, Signer,
    Subject,
};
pub(crate) use self::publisher::Publisher;
pub(crate) use self::signature::{Check, Signature};
pub(crate) use self::voucher::Voucher;

use super::code::Code;

/// Why something that might have counted does not: a finding's code and its message.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Objection {
    pub(crate) code: Code,
    pub(crate) message: String,
}

impl Objection {
    pub(crate) fn new(code: Code, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
        }
    }

    /// Whether it rests on `max_age` alone, and not on a date that the publisher set.
    pub(crate) fn is_about_age(&self) -> bool {
        matches!(self.code, Code::MetadataTooOld | Code::MetadataUnbounded)
    }
}
