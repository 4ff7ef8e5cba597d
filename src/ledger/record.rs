//! One record, and the line that holds it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Kind;
use super::attachments::Attachment;
use crate::encoding::digest::Digest;
use crate::encoding::hasher::Sha256;
use crate::encoding::json;
use crate::messages::error::{Error, Result};
use crate::messages::text;
use crate::resources::limits;

/// The key `checksum` sorts before every other key, so each line begins with this.
const BEFORE_CHECKSUM: &[u8] = br#"{"checksum":""#;
const CHECKSUM_DIGITS: usize = 64;
const AFTER_CHECKSUM: &[u8] = br#"","#;
/// Enough for the checksum field and a line end.
const LINE_OVERHEAD: usize = 100;
const LONGEST_ID: usize = 200;
/// The version of a record that has patches or details among its attachments. A reader of the first
/// version would miss those.
pub(super) const COMPACT_VERSION: u32 = 2;

/// `Observed` is any JSON. A reader leaves it unparsed until it is needed.
#[derive(Serialize, Deserialize)]
pub(super) struct Record<Observed = Box<RawValue>> {
    pub(super) format_version: u32,
    /// Its position in the ledger, from 0.
    pub(super) sequence: u64,
    pub(super) id: String,
    /// A later release may add kinds, so this is kept as it is written.
    #[serde(rename = "kind")]
    pub(super) kind_name: String,
    /// By the writer's clock.
    pub(super) recorded_at: Timestamp,
    /// The digest of the line before, without its line end.
    pub(super) previous: Option<Digest>,
    /// With this, a record that was removed can still be named.
    pub(super) previous_id: Option<String>,
    pub(super) links: Vec<String>,
    /// What a person or a harness said.
    pub(super) supplied: BTreeMap<String, String>,
    /// What distproof found out itself.
    pub(super) observed: Observed,
    pub(super) files: Vec<Attachment>,
}

/// A record that has no place in the chain yet.
pub(super) struct NewRecord {
    pub(super) format_version: u32,
    pub(super) id: String,
    pub(super) kind: Kind,
    pub(super) links: Vec<String>,
    pub(super) supplied: BTreeMap<String, String>,
    pub(super) observed: serde_json::Value,
    pub(super) files: Vec<Attachment>,
}

pub(super) fn check_id(id: &str) -> Result<()> {
    let is_usable = (1..=LONGEST_ID).contains(&id.len())
        && !id.contains(text::is_active)
        && !id.starts_with("sha256:")
        && id.trim() == id;
    if is_usable {
        return Ok(());
    }
    Err(Error::new(
        format!("\"{}\" cannot be an ID", text::shortened(id, 80)),
        format!(
            "Use 1 to {LONGEST_ID} bytes of printable text that do not begin with \"sha256:\"."
        ),
    ))
}

/// Whether a line's checksum is the SHA-256 of the line without that field.
///
/// The next record's `previous` would show a change too, but the last record has no next.
pub(super) fn has_valid_checksum(line: &[u8]) -> bool {
    split_at_checksum(line).is_some_and(|(digits, other_fields)| {
        let digest = Sha256::new().and(b"{").and(other_fields).finish();
        digest.to_string().as_bytes() == digits
    })
}

/// The checksum's digits, and all that follows that field.
fn split_at_checksum(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let (digits, rest) = line
        .strip_prefix(BEFORE_CHECKSUM)?
        .split_at_checked(CHECKSUM_DIGITS)?;
    Some((digits, rest.strip_prefix(AFTER_CHECKSUM)?))
}

impl Record<serde_json::Value> {
    /// The record with its checksum, in the canonical JSON of RFC 8785 and without a line end.
    pub(super) fn line(&self) -> Result<Vec<u8>> {
        let body = json::canonical(self)?;
        limits::RECORD.check(body.len() + LINE_OVERHEAD)?;
        let (checksum, after_the_brace) = (Digest::of(&body).to_string(), &body[1..]);
        Ok([
            BEFORE_CHECKSUM,
            checksum.as_bytes(),
            AFTER_CHECKSUM,
            after_the_brace,
        ]
        .concat())
    }
}

impl Record {
    pub(super) fn parse(line: &[u8]) -> Option<Self> {
        serde_json::from_slice(line).ok()
    }

    /// `None` for a kind that this release does not know.
    pub(super) fn kind(&self) -> Option<Kind> {
        Kind::named(&self.kind_name)
    }

    /// What was observed, if the record is of this kind and that can be read as a `T`.
    pub(super) fn facts<'a, T: Deserialize<'a>>(&'a self, kind: Kind) -> Option<T> {
        if self.kind() != Some(kind) {
            return None;
        }
        serde_json::from_str(self.observed.get()).ok()
    }

    pub(super) fn check_version(&self) -> Result<()> {
        if (json::FORMAT_VERSION..=COMPACT_VERSION).contains(&self.format_version) {
            return Ok(());
        }
        let cause = format!(
            "the ledger has a record of format version {}, and this release reads up to version {COMPACT_VERSION}",
            self.format_version,
        );
        Err(Error::new(cause, "Use a newer release of distproof."))
    }
}
