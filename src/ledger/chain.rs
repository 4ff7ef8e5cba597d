//! Checking the hash chain, and saying what must have happened at each break.
//!
//! One edit breaks the chain at its neighbours too. The work here is to name only the record that
//! was touched.

use std::collections::HashMap;

use super::record::Record;
use crate::encoding::digest::Digest;
use crate::messages::text;

/// What a record says of its own place in the chain.
struct Claim {
    sequence: u64,
    id: String,
    previous: Option<Digest>,
    previous_id: Option<String>,
}

struct Line {
    number: usize,
    digest: Digest,
    /// Absent if the line is no record.
    claim: Option<Claim>,
    /// Whether it is a record with a valid checksum.
    is_intact: bool,
}

/// A line of the ledger, as it was read.
#[derive(Clone, Copy)]
pub(super) enum Content<'a> {
    Intact(&'a Record),
    WrongChecksum(&'a Record),
    NoRecord,
}

#[derive(Default)]
pub(super) struct Chain {
    /// A line that is an exact copy of an earlier one is left out.
    lines: Vec<Line>,
    /// For each ID, the position in `lines` of its first intact record.
    first_with_id: HashMap<String, usize>,
    duplicates: Vec<String>,
    /// The faults for links that name no earlier record.
    dangling_links: Vec<String>,
}

fn the_record(id: &str, line: usize) -> String {
    format!("The record \"{}\" (line {line})", text::shortened(id, 200))
}

impl Chain {
    pub(super) fn len(&self) -> usize {
        self.lines.len()
    }

    /// The digest of the last line.
    pub(super) fn head(&self) -> Option<Digest> {
        self.lines.last().map(|last| last.digest)
    }

    pub(super) fn push(&mut self, number: usize, digest: Digest, content: Content<'_>) {
        if let Content::Intact(Record { id, links, .. }) = content {
            for link in links
                .iter()
                .filter(|link| !self.first_with_id.contains_key(*link))
            {
                let record = the_record(id, number);
                let fault = format!("{record} was relinked: no record before it is \"{link}\".");
                self.dangling_links.push(fault);
            }
            let first = *self
                .first_with_id
                .entry(id.clone())
                .or_insert(self.lines.len());
            if let Some(first) = self.lines.get(first) {
                let record = the_record(id, number);
                let fault = format!(
                    "{record} is a duplicate: line {} has that ID.",
                    first.number
                );
                self.duplicates.push(fault);
                if first.digest == digest {
                    return;
                }
            }
        }
        let claim = match content {
            Content::Intact(record) | Content::WrongChecksum(record) => Some(Claim {
                sequence: record.sequence,
                id: record.id.clone(),
                previous: record.previous,
                previous_id: record.previous_id.clone(),
            }),
            Content::NoRecord => None,
        };
        let is_intact = matches!(content, Content::Intact(_));
        self.lines.push(Line {
            number,
            digest,
            claim,
            is_intact,
        });
    }

    /// One sentence for each fault. There is none only if the chain holds.
    pub(super) fn faults(&self) -> Vec<String> {
        let mut faults = self.duplicates.clone();
        if let Some(first_break) = (0..self.lines.len()).find(|position| !self.follows(*position)) {
            let diagnosis = Diagnosis::of(&self.lines);
            for position in 0..self.lines.len() {
                faults.extend(diagnosis.fault_in(position));
                faults.extend(diagnosis.fault_before(position));
            }
            // Even where no cause was found, a broken chain must not pass.
            if faults.is_empty() {
                let line = &self.lines[first_break];
                let id = line.claim.as_ref().map_or("?", |claim| &claim.id);
                faults.push(format!(
                    "{} was inserted or relinked: it does not follow the line before it.",
                    the_record(id, line.number)
                ));
            }
        }
        // Any other fault could be the cause of a dangling link.
        if faults.is_empty() {
            self.dangling_links.clone()
        } else {
            faults
        }
    }

    /// The rule of the chain: an intact record has its position as its sequence number, and names
    /// the digest of the line before it.
    fn follows(&self, position: usize) -> bool {
        let line = &self.lines[position];
        let before = self.lines[..position].last().map(|before| before.digest);
        let is_in_place =
            |claim: &Claim| claim.previous == before && claim.sequence == position as u64;
        line.is_intact && line.claim.as_ref().is_some_and(is_in_place)
    }
}

/// Finds the causes of a broken chain.
struct Diagnosis<'a> {
    lines: &'a [Line],
    /// The first line that claims each sequence number.
    by_sequence: HashMap<u64, &'a Line>,
}

impl<'a> Diagnosis<'a> {
    fn of(lines: &'a [Line]) -> Self {
        let mut by_sequence = HashMap::new();
        for line in lines {
            if let Some(claim) = &line.claim {
                by_sequence.entry(claim.sequence).or_insert(line);
            }
        }
        Self { lines, by_sequence }
    }

    /// The line whose sequence number is one less than the claim's, wherever it stands now.
    fn predecessor(&self, claim: &Claim) -> Option<&'a Line> {
        self.by_sequence
            .get(&claim.sequence.checked_sub(1)?)
            .copied()
    }

    /// Whether the record that the claim follows is gone, or is no longer as it was written.
    fn has_lost_predecessor(&self, claim: &Claim) -> bool {
        claim.previous != self.predecessor(claim).map(|line| line.digest)
    }

    /// What happened to the line at this position itself.
    fn fault_in(&self, position: usize) -> Option<String> {
        if self.lines[position].is_intact {
            self.reordering(position)
        } else {
            Some(self.alteration(position))
        }
    }

    fn reordering(&self, position: usize) -> Option<String> {
        let line = &self.lines[position];
        let before = self.lines[..position]
            .iter()
            .rfind(|before| before.is_intact)?;
        let (claim, before) = (line.claim.as_ref()?, before.claim.as_ref()?);
        (claim.sequence < before.sequence).then(|| {
            format!(
                "{} was reordered: it stands after \"{}\", which was written later.",
                the_record(&claim.id, line.number),
                before.id
            )
        })
    }

    fn alteration(&self, position: usize) -> String {
        let Line { number, claim, .. } = &self.lines[position];
        let is_successor = |next: &&Claim| {
            let is_next_number = |own: &Claim| own.sequence.checked_add(1) == Some(next.sequence);
            self.has_lost_predecessor(next) && claim.as_ref().is_none_or(is_next_number)
        };
        let next = self
            .lines
            .get(position + 1)
            .and_then(|next| next.claim.as_ref());
        // The line's ID may be what was altered, so the next record's word for it comes first.
        let id = (next.filter(is_successor))
            .and_then(|next| next.previous_id.as_ref())
            .or(claim.as_ref().map(|own| &own.id));
        match id {
            Some(id) => {
                format!(
                    "{} was altered: it does not have its checksum.",
                    the_record(id, *number)
                )
            }
            None => format!(
                "Line {number} is no record: it was inserted, or one was altered beyond reading."
            ),
        }
    }

    /// What happened between the line at this position and the record that it follows.
    fn fault_before(&self, position: usize) -> Option<String> {
        let line = &self.lines[position];
        let claim = line.claim.as_ref()?;
        let is_first = claim.sequence == 0;
        if !self.has_lost_predecessor(claim) && claim.previous.is_none() == is_first {
            return None;
        }
        let (id, previous_id) = (&claim.id, claim.previous_id.as_deref().unwrap_or("?"));
        let predecessor = self.predecessor(claim);
        if predecessor.is_none() && !is_first {
            // An altered line just before is that predecessor, and has a fault of its own.
            if self.lines[..position]
                .last()
                .is_some_and(|before| !before.is_intact)
            {
                return None;
            }
            if claim.previous.is_some() {
                let lacks = |sequence: u64| !self.by_sequence.contains_key(&sequence);
                let lacks_more = claim.sequence.checked_sub(2).is_some_and(lacks);
                let more = if lacks_more {
                    ", and more before it"
                } else {
                    ""
                };
                return Some(format!(
                    "The record \"{previous_id}\" was removed{more}: it stood before \"{id}\" \
                     (line {}).",
                    line.number
                ));
            }
        }
        // If either of the two was altered, that is reported already and explains the break.
        if !line.is_intact || predecessor.is_some_and(|predecessor| !predecessor.is_intact) {
            return None;
        }
        Some(match predecessor {
            Some(predecessor) => format!(
                "{} was altered, or the next one, \"{id}\", was relinked: the chain breaks between \
                 them.",
                the_record(previous_id, predecessor.number)
            ),
            None => format!(
                "{} was relinked: it does not follow the record before it.",
                the_record(id, line.number)
            ),
        })
    }
}
