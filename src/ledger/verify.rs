//! Holding each record against its checksum, its neighbours and its attachments.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::Ledger;
use super::checkpoint::{Checkpoint, leaf};
use super::order::Order;
use super::reading::{self, Line};
use super::record::{Attachment, Record, has_its_checksum};
use crate::encoding::digest::Digest;
use crate::encoding::json;
use crate::messages::error::{Error, Result};
use crate::resources::disk;

/// What reading a whole ledger showed.
pub(crate) struct Audit {
    pub(crate) records: u64,
    pub(crate) attachments: usize,
    /// The digest of the last line.
    pub(crate) head: Option<Digest>,
    /// One sentence each, which names the record.
    pub(crate) faults: Vec<String>,
    /// Whether the last fault is a torn last line.
    pub(crate) is_torn: bool,
    /// How many torn lines were moved out of the way earlier.
    pub(crate) set_aside: usize,
    /// Of the Merkle tree, if they were asked for.
    pub(super) leaves: Vec<Digest>,
}

struct Examined {
    number: usize,
    record: Option<Record>,
    digest: Digest,
    leaf: Option<Digest>,
    has_checksum: bool,
    is_torn: bool,
}

/// An append writes the line end last. A line that begins with a whole record is not torn.
pub(super) fn is_torn(line: &[u8], is_ended: bool) -> bool {
    !is_ended
        && <Record as serde::Deserialize>::deserialize(&mut serde_json::Deserializer::from_slice(
            line,
        ))
        .is_err()
}

pub(super) fn check_version(record: &Record) -> Result<()> {
    if record.format_version == json::FORMAT_VERSION {
        return Ok(());
    }
    let cause = format!(
        "the ledger has a record of format version {}, and this release reads version {}",
        record.format_version,
        json::FORMAT_VERSION
    );
    Err(Error::new(cause, "Use a newer release of distproof."))
}

impl Ledger {
    /// Also holds the ledger against a checkpoint, if one is given.
    pub(crate) fn verify(
        &self,
        with_leaves: bool,
        checkpoint: Option<&Checkpoint>,
    ) -> Result<Audit> {
        let mut attachments: BTreeMap<Digest, (Attachment, String)> = BTreeMap::new();
        let mut audit = self.read(with_leaves || checkpoint.is_some(), |record, _| {
            for file in record.files {
                attachments
                    .entry(file.sha256)
                    .or_insert_with(|| (file, record.id.clone()));
            }
        })?;
        audit.attachments = attachments.len();
        let faults: Vec<String> = attachments
            .par_iter()
            .filter_map(|(_, (file, id))| self.fault_of(file, id))
            .collect();
        audit.faults.splice(
            ..0,
            faults
                .into_iter()
                .chain(checkpoint.and_then(|checkpoint| checkpoint.fault(&audit.leaves))),
        );
        Ok(audit)
    }

    pub(super) fn fault_of(&self, file: &Attachment, id: &str) -> Option<String> {
        let what = match disk::open_regular(&self.attachment_path(file.sha256))
            .and_then(Digest::of_reader)
        {
            Ok(found) if found == (file.sha256, file.size) => return None,
            Ok((found, _)) => format!("was changed: its bytes give {found}"),
            Err(error) => format!("cannot be read: {error}"),
        };
        Some(format!(
            "The attachment {} ({}) of the record \"{id}\" {what}.",
            file.name, file.sha256
        ))
    }

    /// Checks the chain, and gives each record to `take` with the digest of its line.
    pub(super) fn read(
        &self,
        with_leaves: bool,
        mut take: impl FnMut(Record, Digest),
    ) -> Result<Audit> {
        let (file, length) = self.open_to_read()?;
        let examine = |line: &Line| Examined {
            number: line.number,
            record: Record::parse(&line.bytes),
            digest: Digest::of(&line.bytes),
            leaf: with_leaves.then(|| leaf(&line.bytes)),
            has_checksum: has_its_checksum(&line.bytes),
            is_torn: is_torn(&line.bytes, line.is_ended),
        };
        let (mut order, mut leaves, mut torn) = (Order::default(), Vec::new(), None);
        reading::lines((&file, &self.records_path()), 0..length, examine, |line| {
            if line.is_torn {
                torn = Some(line.number);
                return Ok(());
            }
            leaves.extend(line.leaf);
            order.push(
                line.number,
                line.digest,
                line.record.as_ref(),
                line.has_checksum,
            );
            let record = line.record.filter(|_| line.has_checksum);
            record
                .into_iter()
                .try_for_each(|record| check_version(&record).map(|()| take(record, line.digest)))
        })?;
        let mut faults = order.faults();
        faults.extend(torn.map(|line| {
            format!("Line {line} is torn, as an append that did not finish leaves it, or a cut.")
        }));
        let set_aside = std::fs::read_dir(&self.folder)
            .into_iter()
            .flatten()
            .flatten();
        let set_aside = set_aside
            .filter(|entry| {
                entry
                    .file_name()
                    .as_encoded_bytes()
                    .starts_with(super::TORN.as_bytes())
            })
            .count();
        Ok(Audit {
            records: order.len() as u64,
            attachments: 0,
            head: order.head(),
            faults,
            is_torn: torn.is_some(),
            set_aside,
            leaves,
        })
    }
}
