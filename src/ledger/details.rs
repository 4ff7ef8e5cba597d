//! The facts of a verdict that grow with its files. In a large verdict's record they are
//! attachments, so that runs can share them and the chain stays short.

use std::collections::HashMap;

use rayon::prelude::*;
use serde_json::{Map, Value};

use super::attachments::Attachment;
use super::record::Record;
use super::{Kind, Ledger};
use crate::encoding::digest::Digest;
use crate::encoding::json;
use crate::encoding::names::named_enum;
use crate::messages::error::Result;

/// Facts of up to this many bytes all stay in their record.
const MOST_INLINE: usize = 8 << 10;

named_enum! {
    /// Each is named as its attachment is.
    pub(super) enum Detail {
        Packages = "packages.json",
        Files = "files.json",
    }
}

impl Detail {
    fn fields(self) -> [&'static str; 3] {
        match self {
            Self::Packages => ["packages", "sources", "packages_by_family"],
            Self::Files => ["not_verified", "not_covered", "digests"],
        }
    }

    /// Takes the details out of facts that are large, and gives each as a JSON object.
    pub(super) fn split_off(facts: &mut Value) -> Result<Vec<(Self, Vec<u8>)>> {
        let is_large = json::canonical(facts)?.len() > MOST_INLINE;
        let Some(facts) = facts.as_object_mut().filter(|_| is_large) else {
            return Ok(Vec::new());
        };
        let take = |detail: &Self| {
            let fields = Map::from_iter(
                detail
                    .fields()
                    .into_iter()
                    .filter_map(|field| facts.remove_entry(field)),
            );
            Ok((*detail, json::canonical(&fields)?))
        };
        Self::ALL.iter().map(take).collect()
    }

    /// `None` if the record holds this detail itself.
    pub(super) fn attached_to(self, record: &Record) -> Option<&Attachment> {
        let files = record
            .files
            .iter()
            .filter(|_| record.kind() == Some(Kind::Verdict));
        files.into_iter().find(|file| file.name == self.name())
    }
}

impl Ledger {
    /// Examines each distinct attachment once. Each comes with the ID of a record that has it. One
    /// that is not intact, or that `examine` cannot read, adds a fault and has no result.
    pub(super) fn examine_details<'a, T: Send>(
        &self,
        attachments: impl Iterator<Item = (&'a Attachment, &'a str)>,
        faults: &mut Vec<String>,
        examine: impl Fn(&[u8]) -> Option<T> + Sync,
    ) -> HashMap<Digest, T> {
        let mut distinct = Vec::from_iter(attachments);
        distinct.sort_by_key(|(file, _)| file.sha256);
        distinct.dedup_by_key(|(file, _)| file.sha256);
        let examined = distinct.par_iter().map(|(file, id)| {
            let bytes = self
                .read_attachment(file)
                .map_err(|problem| file.fault(id, &problem))?;
            let result = examine(&bytes)
                .ok_or_else(|| file.fault(id, "does not hold what its name says"))?;
            Ok((file.sha256, result))
        });
        let examined: Vec<Result<(Digest, T), String>> = examined.collect();
        let results = examined.into_iter();
        results
            .filter_map(|result| result.map_err(|fault| faults.push(fault)).ok())
            .collect()
    }
}
