//! Finding the fresh metadata that keeps a frozen suite current. No file may need it, and it is
//! kept all the same.

use std::cmp::Reverse;
use std::sync::Arc;

use super::examiner::{Examiner, Parsed, Text};
use crate::verify::trust::{Frozen, Trust};

#[derive(Default)]
pub(super) struct Updates {
    /// Fresh by their dates. Checking signatures takes time, so that waits until one is needed.
    candidates: Vec<Parsed>,
    checked: Vec<Arc<Text>>,
}

impl Updates {
    /// Remembers metadata that carries the updates of a suite which the policy lists as frozen.
    pub(super) fn consider(&mut self, parsed: &Parsed, trust: &Trust<'_>) {
        let claims = parsed.metadata.claims();
        let is_frozen = |suite: &String| {
            trust
                .policy
                .publishers
                .iter()
                .any(|publisher| publisher.frozen.contains_key(suite))
        };
        if claims.updated_suites.iter().any(is_frozen)
            && claims
                .dates
                .objections(trust.policy.max_age_seconds, trust.at)
                .is_empty()
        {
            self.candidates.push(parsed.clone());
        }
    }

    /// Remembers metadata whose signatures were checked for another reason.
    pub(super) fn add_checked(&mut self, text: &Arc<Text>) {
        self.checked.push(Arc::clone(text));
    }

    pub(super) fn of(&self, frozen: &Frozen, trust: &Trust<'_>) -> Option<&Arc<Text>> {
        self.checked
            .iter()
            .find(|text| frozen.is_maintained_by(&text.assessment, trust.policy))
    }

    /// Checks candidates, the newest first, until one serves.
    pub(super) fn find(&mut self, frozen: &Frozen, examiner: &Examiner<'_>, trust: &Trust<'_>) {
        self.candidates
            .sort_by_key(|parsed| Reverse(parsed.metadata.heading().dates.issued));
        let updates_it = |parsed: &Parsed| {
            parsed
                .metadata
                .claims()
                .updated_suites
                .contains(&frozen.suite)
        };
        while self.of(frozen, trust).is_none()
            && let Some(position) = self.candidates.iter().position(updates_it)
        {
            self.checked.extend(
                examiner
                    .verify(self.candidates.remove(position), trust)
                    .map(Arc::new),
            );
        }
    }
}
