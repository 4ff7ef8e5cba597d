//! Saying of each break in a chain what must have happened there, without blaming its neighbours.

use std::collections::HashMap;

use super::record::Record;
use crate::encoding::digest::Digest;
use crate::messages::text;

/// What a line says of its place.
struct Claim {
    sequence: u64,
    id: String,
    previous: Option<Digest>,
    previous_id: Option<String>,
}

struct Place {
    line: usize,
    digest: Digest,
    /// Absent if the line is no record.
    claim: Option<Claim>,
    has_checksum: bool,
}

#[derive(Default)]
pub(super) struct Order {
    places: Vec<Place>,
    /// The line of each ID's first intact record.
    ids: HashMap<String, usize>,
    duplicates: Vec<String>,
    /// Links to no earlier record. Any other fault could be their cause.
    loose: Vec<String>,
}

fn named(id: &str, line: usize) -> String {
    format!("The record \"{}\" (line {line})", text::shortened(id, 200))
}

impl Order {
    pub(super) fn len(&self) -> usize {
        self.places.len()
    }

    pub(super) fn head(&self) -> Option<Digest> {
        self.places.last().map(|last| last.digest)
    }

    pub(super) fn push(
        &mut self,
        line: usize,
        digest: Digest,
        record: Option<&Record>,
        has_checksum: bool,
    ) {
        if let Some(Record { id, links, .. }) = record.filter(|_| has_checksum) {
            let loose = links.iter().filter(|link| !self.ids.contains_key(*link));
            self.loose.extend(loose.map(|link| {
                format!(
                    "{} was relinked: no record before it is \"{link}\".",
                    named(id, line)
                )
            }));
            let first = *self.ids.entry(id.clone()).or_insert(line);
            if first != line {
                self.duplicates.push(format!(
                    "{} is a duplicate: line {first} has that ID.",
                    named(id, line)
                ));
                if self
                    .places
                    .binary_search_by_key(&first, |place| place.line)
                    .is_ok_and(|first| self.places[first].digest == digest)
                {
                    return;
                }
            }
        }
        let claim = record.map(|record| Claim {
            sequence: record.sequence,
            id: record.id.clone(),
            previous: record.previous,
            previous_id: record.previous_id.clone(),
        });
        self.places.push(Place {
            line,
            digest,
            has_checksum: has_checksum && claim.is_some(),
            claim,
        });
    }

    pub(super) fn faults(&self) -> Vec<String> {
        let follows = |position: usize| {
            let (place, before) = (
                &self.places[position],
                position
                    .checked_sub(1)
                    .map(|before| self.places[before].digest),
            );
            place.has_checksum
                && place.claim.as_ref().is_some_and(|claim| {
                    claim.previous == before && claim.sequence == position as u64
                })
        };
        let mut faults = self.duplicates.clone();
        if !(0..self.places.len()).all(follows) {
            let numbered = self
                .places
                .iter()
                .filter_map(|place| Some((place.claim.as_ref()?.sequence, place)))
                .rev()
                .collect();
            faults.extend(
                (0..self.places.len())
                    .flat_map(|position| {
                        [
                            self.own_fault(position, &numbered),
                            self.fault_before(position, &numbered),
                        ]
                    })
                    .flatten(),
            );
            // Whatever the cause, such a chain must not pass.
            let first = (0..self.places.len())
                .find(|position| !follows(*position))
                .map(|position| &self.places[position]);
            let unexplained = first
                .filter(|_| faults.is_empty())
                .and_then(|place| Some(named(&place.claim.as_ref()?.id, place.line)));
            faults.extend(unexplained.map(|record| {
                format!("{record} was inserted or relinked: it does not follow the line before it.")
            }));
        }
        if faults.is_empty() {
            self.loose.clone()
        } else {
            faults
        }
    }

    /// Whether the record that a claim follows is not there as it was written.
    fn lacks_previous(claim: &Claim, numbered: &HashMap<u64, &Place>) -> bool {
        claim.previous
            != claim
                .sequence
                .checked_sub(1)
                .and_then(|before| numbered.get(&before))
                .map(|place| place.digest)
    }

    fn own_fault(&self, position: usize, numbered: &HashMap<u64, &Place>) -> Option<String> {
        let place = &self.places[position];
        if place.has_checksum {
            let before = self.places[..position]
                .iter()
                .rfind(|before| before.has_checksum)?
                .claim
                .as_ref()?;
            let own = place
                .claim
                .as_ref()
                .filter(|own| own.sequence < before.sequence)?;
            return Some(format!(
                "{} was reordered: it stands after \"{}\", which was written later.",
                named(&own.id, place.line),
                before.id
            ));
        }
        // What an altered line calls itself may be the alteration, so the next record's word comes first.
        let next = self
            .places
            .get(position + 1)
            .and_then(|next| next.claim.as_ref())
            .filter(|next| Self::lacks_previous(next, numbered));
        let own = place.claim.as_ref();
        let next = next.filter(|next| {
            own.is_none_or(|own| own.sequence.checked_add(1) == Some(next.sequence))
        });
        Some(
            match next
                .and_then(|next| next.previous_id.as_ref())
                .or(own.map(|own| &own.id))
            {
                Some(id) => format!(
                    "{} was altered: it does not have its checksum.",
                    named(id, place.line)
                ),
                None => format!(
                    "Line {} is no record: it was inserted, or one was altered beyond reading.",
                    place.line
                ),
            },
        )
    }

    fn fault_before(&self, position: usize, numbered: &HashMap<u64, &Place>) -> Option<String> {
        let place = &self.places[position];
        let claim = place.claim.as_ref().filter(|claim| {
            Self::lacks_previous(claim, numbered)
                || claim.previous.is_none() != (claim.sequence == 0)
        })?;
        let (id, lost) = (&claim.id, claim.previous_id.as_deref().unwrap_or("?"));
        let after_an_altered_line = position
            .checked_sub(1)
            .is_some_and(|before| !self.places[before].has_checksum);
        match claim.sequence.checked_sub(1).map(|before| numbered.get(&before)) {
            Some(None) if after_an_altered_line => None,
            Some(None) if claim.previous.is_some() => {
                let more =
                    claim.sequence.checked_sub(2).is_some_and(|earlier| !numbered.contains_key(&earlier));
                Some(format!(
                    "The record \"{lost}\" was removed{}: it stood before \"{id}\" (line {}).",
                    if more { ", and more before it" } else { "" },
                    place.line
                ))
            }
            _ if !place.has_checksum => None,
            Some(Some(before)) => before.has_checksum.then(|| {
                format!(
                    "{} was altered, or the next one, \"{id}\", was relinked: the chain breaks between them.",
                    named(lost, before.line)
                )
            }),
            _ => Some(format!(
                "{} was relinked: it does not follow the record before it.",
                named(id, place.line)
            )),
        }
    }
}
