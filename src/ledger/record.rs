//! One record, and its line.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::{Digest as _, Sha256};

use crate::encoding::digest::Digest;
use crate::encoding::json;
use crate::encoding::saved_text;
use crate::messages::error::{Error, Result};
use crate::messages::text;
use crate::resources::limits;

/// Sorts before every other key, so that a line is this, the checksum, `",` and the rest.
const OPENING: &[u8] = br#"{"checksum":""#;
const LONGEST_ID: usize = 200;

/// `Observed` is any JSON; a reader leaves it unparsed until it is needed.
#[derive(Serialize, Deserialize)]
pub(super) struct Record<Observed = Box<RawValue>> {
    pub(super) format_version: u32,
    /// From 0.
    pub(super) sequence: u64,
    pub(super) id: String,
    pub(super) kind: String,
    /// By the writer's clock.
    pub(super) recorded_at: Timestamp,
    /// Of the line before, without its line end.
    pub(super) previous: Option<Digest>,
    /// So that a record which was removed can still be named.
    pub(super) previous_id: Option<String>,
    pub(super) links: Vec<String>,
    /// What a person or a harness said.
    pub(super) supplied: BTreeMap<String, String>,
    /// What distproof found out itself.
    pub(super) observed: Observed,
    pub(super) files: Vec<Attachment>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Attachment {
    pub(super) name: String,
    pub(super) sha256: Digest,
    pub(super) size: u64,
}

/// A record that has no place in the chain yet.
pub(super) struct Draft {
    pub(super) id: String,
    pub(super) kind: &'static str,
    pub(super) links: Vec<String>,
    pub(super) supplied: BTreeMap<String, String>,
    pub(super) observed: serde_json::Value,
    pub(super) files: Vec<Attachment>,
}

pub(super) fn check_id(id: &str) -> Result<()> {
    if id.is_empty()
        || id.len() > LONGEST_ID
        || id.contains(text::is_active)
        || id.starts_with("sha256:")
        || id.trim() != id
    {
        return Err(Error::new(
            format!("\"{}\" cannot be an ID", text::shortened(id, 80)),
            format!(
                "Use 1 to {LONGEST_ID} bytes of printable text that do not begin with \"sha256:\"."
            ),
        ));
    }
    Ok(())
}

/// A line without what an editor or git may have put around it.
pub(super) fn bare(line: &[u8]) -> Vec<u8> {
    saved_text::decode(line).trim_ascii_end().to_vec()
}

/// Whether a line has the SHA-256 of itself without that field. The next record would show a change
/// too, but the last record has no next.
pub(super) fn has_its_checksum(line: &[u8]) -> bool {
    let parts = line
        .strip_prefix(OPENING)
        .and_then(|rest| rest.split_at_checked(64));
    parts
        .and_then(|(digits, rest)| Some((digits, rest.strip_prefix(b"\",")?)))
        .is_some_and(|(digits, rest)| {
            Digest::finish(Sha256::new().chain_update(b"{").chain_update(rest))
                .to_string()
                .as_bytes()
                == digits
        })
}

impl Record<serde_json::Value> {
    /// RFC 8785, without a line end.
    pub(super) fn line(&self) -> Result<Vec<u8>> {
        let body = json::canonical(self)?;
        limits::RECORD.check(body.len() + 100)?;
        Ok([
            OPENING,
            Digest::of(&body).to_string().as_bytes(),
            b"\",",
            &body[1..],
        ]
        .concat())
    }
}

impl Record {
    pub(super) fn parse(line: &[u8]) -> Option<Self> {
        serde_json::from_slice(line).ok()
    }
}
