//! Checking each record against its checksum, its neighbours and its attachments.

use std::collections::BTreeMap;
use std::fs::{self, File};

use rayon::prelude::*;

use super::attachments::Attachment;
use super::audit::Audit;
use super::chain::{Chain, Content};
use super::checkpoint::{Checkpoint, merkle_leaf};
use super::reading::{Line, RecordsFile};
use super::record::{Record, has_valid_checksum};
use super::{Ledger, RECORDS, TORN_PREFIX};
use crate::encoding::digest::Digest;
use crate::messages::error::{During, Error, Result};
use crate::resources::disk;

/// Whether to compute the leaves of the Merkle tree, which takes a second hash of each line.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Leaves {
    Compute,
    Skip,
}

/// What can be found out about a line without its neighbours.
struct ExaminedLine {
    number: usize,
    record: Option<Record>,
    digest: Digest,
    leaf: Option<Digest>,
    has_valid_checksum: bool,
    is_torn: bool,
}

impl Ledger {
    /// Checks the whole ledger and, if a checkpoint is given, that the ledger extends it.
    pub(crate) fn verify(&self, checkpoint: Option<Checkpoint>) -> Result<Audit> {
        let Some(checkpoint) = checkpoint else {
            return self.check_records_and_attachments(Leaves::Skip);
        };
        let mut audit = self.check_records_and_attachments(Leaves::Compute)?;
        audit.faults.splice(..0, checkpoint.fault(&audit.leaves));
        audit.checkpoint = Some(checkpoint);
        Ok(audit)
    }

    pub(super) fn check_records_and_attachments(&self, leaves: Leaves) -> Result<Audit> {
        // Each attachment, with the ID of the first record that has it.
        let mut attachments: BTreeMap<Digest, (Attachment, String)> = BTreeMap::new();
        let mut audit = self.check_records(leaves, |record, _| {
            for file in record.files {
                attachments
                    .entry(file.sha256)
                    .or_insert_with(|| (file, record.id.clone()));
            }
        })?;
        audit.attachments = attachments.len();
        let faults: Vec<String> = (attachments.par_iter())
            .filter_map(|(_, (attachment, id))| self.attachment_fault(attachment, id))
            .collect();
        audit.faults.splice(..0, faults);
        Ok(audit)
    }

    /// Checks the chain, and gives each intact record to `take` with the digest of its line.
    pub(super) fn check_records(
        &self,
        leaves: Leaves,
        mut take: impl FnMut(Record, Digest),
    ) -> Result<Audit> {
        let (file, length, is_unfinished) = self.open_to_read()?;
        let records = RecordsFile {
            file: &file,
            path: &self.records_path(),
        };
        let examine = |line: &Line| ExaminedLine {
            number: line.number,
            record: Record::parse(&line.content),
            digest: Digest::of(&line.content),
            leaf: (leaves == Leaves::Compute).then(|| merkle_leaf(&line.content)),
            has_valid_checksum: has_valid_checksum(&line.content),
            is_torn: line.is_torn,
        };
        let (mut chain, mut audit) = (Chain::default(), Audit::default());
        records.for_each_line(0..length, examine, |line| {
            if line.is_torn {
                audit.torn_line = Some(line.number);
                return Ok(());
            }
            audit.leaves.extend(line.leaf);
            match line.record {
                Some(record) if line.has_valid_checksum => {
                    record.check_version()?;
                    chain.push(line.number, line.digest, Content::Intact(&record));
                    take(record, line.digest);
                }
                Some(record) => {
                    chain.push(line.number, line.digest, Content::WrongChecksum(&record));
                }
                None => chain.push(line.number, line.digest, Content::NoRecord),
            }
            Ok(())
        })?;
        if is_unfinished {
            audit.torn_line = Some(chain.len() + 1);
        }
        Ok(Audit {
            records: chain.len() as u64,
            head: chain.head(),
            faults: chain.faults(),
            torn_earlier: self.count_torn_files(),
            ..audit
        })
    }

    /// The file of records, and its length at a moment when no append was under way. That leaves
    /// out an unfinished group, and the flag says whether there is one.
    fn open_to_read(&self) -> Result<(File, u64, bool)> {
        let path = self.records_path();
        if !path.exists() {
            return Err(Error::new(
                format!(
                    "{} is not a ledger: it has no {RECORDS}",
                    self.folder.display()
                ),
                "Check the path. `distproof ledger add` and `check --ledger` make one.",
            ));
        }
        let file = disk::open_regular(&path).during("read", &path)?;
        // A medium without locks has no writer either, so a failure does no harm.
        let _ = file.lock_shared();
        let length = file.metadata().during("read", &path)?.len();
        let unfinished = self.unfinished_group(length);
        let _ = file.unlock();
        Ok((file, unfinished.unwrap_or(length), unfinished.is_some()))
    }

    fn count_torn_files(&self) -> usize {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        entries
            .filter(|entry| entry.file_name().to_string_lossy().starts_with(TORN_PREFIX))
            .count()
    }
}
