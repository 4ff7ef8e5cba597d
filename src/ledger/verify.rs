//! Holding each record against its checksum, its neighbours and its attachments.

use std::collections::{BTreeMap, HashMap, HashSet};

use rayon::prelude::*;

use super::Ledger;
use super::checkpoint::{Checkpoint, leaf};
use super::reading::{self, Line};
use super::record::{Attachment, Record, has_its_checksum};
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::{disk, json, text};

/// What reading a whole ledger showed.
pub(crate) struct Audit {
    pub(crate) records: u64,
    pub(crate) attachments: usize,
    /// The digest of the last line.
    pub(crate) head: Option<Digest>,
    /// One sentence each, which names the record.
    pub(crate) faults: Vec<String>,
    /// An append did not finish. That is the last fault, and no acknowledged record's.
    pub(crate) is_torn: bool,
    /// Of the Merkle tree, if they were asked for.
    pub(super) leaves: Vec<Digest>,
}

struct Examined {
    record: Option<Record>,
    digest: Digest,
    leaf: Option<Digest>,
    has_checksum: bool,
    is_torn: bool,
}

/// What is kept of each line to judge the order.
struct Place {
    sequence: u64,
    id: String,
    digest: Digest,
    previous: Option<Digest>,
    previous_id: Option<String>,
    /// It has been reported as altered, so nothing that it says counts.
    altered: bool,
}

/// An append writes the line end last. A whole record that only lacks it is not torn.
pub(super) fn is_torn(line: &[u8], is_ended: bool) -> bool {
    !is_ended && serde_json::from_slice::<serde::de::IgnoredAny>(line).is_err()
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

fn named(position: usize, id: &str) -> String {
    format!("The record \"{}\" (line {})", text::shortened(id, 200), position + 1)
}

impl Ledger {
    /// Also holds the ledger against a checkpoint, if one is given.
    pub(crate) fn verify(&self, with_leaves: bool, checkpoint: Option<&Checkpoint>) -> Result<Audit> {
        let mut attachments: BTreeMap<Digest, (Attachment, String)> = BTreeMap::new();
        let mut audit = self.read(with_leaves || checkpoint.is_some(), |record, _| {
            for file in record.files {
                attachments.entry(file.sha256).or_insert_with(|| (file, record.id.clone()));
            }
        })?;
        audit.attachments = attachments.len();
        let faults: Vec<String> =
            attachments.par_iter().filter_map(|(_, (file, id))| self.fault_of(file, id)).collect();
        audit.faults.splice(
            ..0,
            faults.into_iter().chain(checkpoint.and_then(|checkpoint| checkpoint.fault(&audit.leaves))),
        );
        Ok(audit)
    }

    pub(super) fn fault_of(&self, file: &Attachment, id: &str) -> Option<String> {
        let what = match disk::open_regular(&self.attachment_path(file.sha256)).and_then(Digest::of_reader) {
            Ok(found) if found == (file.sha256, file.size) => return None,
            Ok((found, _)) => format!("was changed: its bytes give {found}"),
            Err(error) => format!("cannot be read: {error}"),
        };
        Some(format!("The attachment {} ({}) of the record \"{id}\" {what}.", file.name, file.sha256))
    }

    /// Checks the chain, and gives each record to `take` with the digest of its line.
    pub(super) fn read(&self, with_leaves: bool, mut take: impl FnMut(Record, Digest)) -> Result<Audit> {
        let (file, length) = self.open_to_read()?;
        let examine = |line: &Line<'_>| Examined {
            record: Record::parse(line.bytes),
            digest: Digest::of(line.bytes),
            leaf: with_leaves.then(|| leaf(line.bytes)),
            has_checksum: has_its_checksum(line.bytes),
            is_torn: is_torn(line.bytes, line.is_ended),
        };
        let (mut places, mut faults, mut leaves, mut is_torn) =
            (Vec::<Place>::new(), Vec::new(), Vec::new(), false);
        let (mut ids, mut unknown) = (HashMap::<String, usize>::new(), Vec::new());
        reading::lines((&file, &self.records_path()), 0..length, examine, |line| {
            is_torn = line.is_torn;
            if is_torn {
                return Ok(());
            }
            let position = places.len();
            leaves.extend(line.leaf);
            let expected = places.last().map_or(0, |last| last.sequence.saturating_add(1));
            let mut place = Place {
                sequence: expected,
                id: "?".to_owned(),
                digest: line.digest,
                previous: None,
                previous_id: None,
                altered: true,
            };
            if let Some(record) = line.record {
                place.id.clone_from(&record.id);
                let first = *ids.entry(record.id.clone()).or_insert(position);
                if line.has_checksum {
                    check_version(&record)?;
                    place = Place {
                        sequence: record.sequence,
                        previous: record.previous,
                        previous_id: record.previous_id.clone(),
                        altered: false,
                        ..place
                    };
                    faults.extend((first != position).then(|| {
                        format!(
                            "{} is a duplicate: line {} has that ID.",
                            named(position, &record.id),
                            first + 1
                        )
                    }));
                    unknown.extend(
                        record
                            .links
                            .iter()
                            .filter(|link| ids.get(*link).is_none_or(|own| *own == position))
                            .map(|link| (position, link.clone())),
                    );
                    take(record, line.digest);
                }
            }
            places.push(place);
            Ok(())
        })?;
        faults.extend(order_faults(&places));
        if faults.is_empty() {
            let relinked = |(position, link): (usize, String)| {
                format!(
                    "{} was relinked: no record before it is \"{link}\".",
                    named(position, &places[position].id)
                )
            };
            faults.extend(unknown.into_iter().map(relinked));
        }
        faults.extend(is_torn.then(|| {
            format!("Line {} is torn: an append did not finish, and was never acknowledged. The next append sets it aside.", places.len() + 1)
        }));
        Ok(Audit {
            records: places.len() as u64,
            attachments: 0,
            head: places.last().map(|last| last.digest),
            faults,
            is_torn,
            leaves,
        })
    }
}

/// Says of each break in the chain what must have happened there.
fn order_faults(places: &[Place]) -> Vec<String> {
    let mut digests: Option<HashSet<Digest>> = None;
    let mut fault = |(position, place): (usize, &Place)| {
        let (before, name) =
            (position.checked_sub(1).map(|before| &places[before]), || named(position, &place.id));
        if place.altered {
            // A line that cannot be read is known to the next one.
            let id = places
                .get(position + 1)
                .and_then(|next| next.previous_id.as_ref())
                .filter(|_| place.id == "?")
                .unwrap_or(&place.id);
            return Some(format!("{} was altered: it does not have its checksum.", named(position, id)));
        }
        let expected = before.map_or(0, |before| before.sequence.saturating_add(1));
        let follows = place.previous == before.map(|before| before.digest);
        if (follows && place.sequence == expected)
            || before.is_some_and(|before| before.altered || before.digest == place.digest)
        {
            return None;
        }
        let digests = digests.get_or_insert_with(|| places.iter().map(|place| place.digest).collect());
        let lost = place.previous_id.as_deref().unwrap_or("?");
        Some(match before {
            Some(before) if place.sequence == expected => format!(
                "{} was altered, or the next one, \"{}\", was relinked: the chain breaks between them.",
                named(position - 1, &before.id),
                place.id
            ),
            _ if place.previous.is_none_or(|previous| digests.contains(&previous)) => {
                format!(
                    "{} was reordered: it was written as number {}.",
                    name(),
                    place.sequence.saturating_add(1)
                )
            }
            _ => match place.sequence.checked_sub(expected) {
                Some(count @ 2..) => format!(
                    "{count} records were removed before line {}, the last of them \"{lost}\".",
                    position + 1
                ),
                _ => format!(
                    "The record \"{lost}\" was removed: it stood before \"{}\" (line {}).",
                    place.id,
                    position + 1
                ),
            },
        })
    };
    places.iter().enumerate().filter_map(&mut fault).collect()
}
