//! Finding attestations, and keeping those that name an observed file or a retained archive. Whether
//! they are believed is for `replay` to decide.

pub(crate) mod forms;

use std::collections::BTreeMap;
use std::path::Path;

use rayon::prelude::*;

use super::{Found, Holdings, Request};
use crate::encoding::digest::Digest;
use crate::messages::error::Result;
use crate::verify::bundle::{Blob, BlobKind};
use crate::verify::trust::{Attestation, Hash, Policy, Subject};

/// Attestations by their digests, each with what it claims to be about.
#[derive(Default)]
pub(crate) struct Attestations(BTreeMap<Digest, (Vec<u8>, Vec<Subject>)>);

impl Attestations {
    /// Those in the named bundles and in the loose files of this form. The store's are added only
    /// for a policy with builders.
    pub(crate) fn at_hand<Form: PartialEq + Send + Sync>(
        holdings: &Holdings<'_, Form>,
        form: Form,
        policy: &Policy,
        request: &Request<'_>,
    ) -> Self {
        let in_file = |path: &&Path| {
            let read = Found::named(path).read().map_err(|error| error.to_string());
            read.and_then(|saved| Self::in_text(&saved))
                .unwrap_or_else(|why| {
                    let notice = format!("left out the attestation {}: {why}", path.display());
                    request.progress.notice(&notice);
                    Self::default()
                })
        };
        let in_blob = |blob: &Found| Self::in_text(&blob.read().ok()?).ok();
        let loose = holdings.loose(form);
        let stored = match policy.builders.is_empty() {
            true => holdings.given_blobs_of(BlobKind::Attestation),
            false => holdings.blobs_of(BlobKind::Attestation),
        };
        let found = (loose.par_iter().map(in_file)).chain(stored.par_iter().filter_map(in_blob));
        Self(found.flat_map_iter(|found| found.0).collect())
    }

    /// One that cannot be read is passed over, unless there is no other.
    pub(crate) fn in_text(saved: &[u8]) -> Result<Self, String> {
        let (mut all, mut failure) = (BTreeMap::new(), None);
        for bytes in forms::attestations_in(saved)? {
            match Attestation::claimed_subjects(&bytes) {
                Ok(subjects) => drop(all.insert(Digest::of(&bytes), (bytes, subjects))),
                Err(why) => failure = Some(why),
            }
        }
        failure
            .filter(|_| all.is_empty())
            .map_or(Ok(Self(all)), Err)
    }

    pub(crate) fn add(&mut self, others: Self) {
        self.0.extend(others.0);
    }

    pub(crate) fn subjects(&self) -> impl Iterator<Item = &Subject> {
        self.0.values().flat_map(|(_, subjects)| subjects)
    }

    /// The bytes of each one that has such a subject.
    pub(crate) fn naming(&self, is_wanted: impl Fn(&Hash) -> bool) -> Vec<&[u8]> {
        let all = self.0.values();
        all.filter(|(_, subjects)| subjects.iter().any(|subject| is_wanted(&subject.hash)))
            .map(|(bytes, _)| bytes.as_slice())
            .collect()
    }

    /// Copies into the store those that have such a subject.
    pub(crate) fn keep(
        &self,
        is_wanted: impl Fn(&Hash) -> bool,
        request: &Request<'_>,
    ) -> Result<Vec<Blob>> {
        let keep = |bytes| request.store.put_bytes(BlobKind::Attestation, bytes);
        self.naming(is_wanted).into_iter().map(keep).collect()
    }
}
