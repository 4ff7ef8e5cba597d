//! What a report says of attestations and the builders that signed them.

use std::collections::BTreeMap;

use crate::messages::text::{self, counted};
use crate::verify::verdict::{Attestation, Status, Verdict};

/// Who signed, and what was built from which source.
pub(in crate::report) fn facts(attestation: &Attestation) -> Vec<String> {
    let builders = attestation.builders.iter().map(|builder| &builder.name);
    let builders = Some(text::some_of(builders, 5)).filter(|names| !names.is_empty());
    let fields = [
        ("builder", &builders),
        ("vouches for nothing", &attestation.refusal),
        ("key", &attestation.key),
        ("issuer", &attestation.issuer),
        ("signer", &attestation.identity),
        ("repository", &attestation.repository),
        ("commit", &attestation.commit),
        ("workflow", &attestation.workflow),
    ];
    // Without a signature that holds, the rest is anybody's word.
    let is_signed = attestation.key.is_some() || attestation.issuer.is_some();
    let fields = fields
        .into_iter()
        .take(if is_signed { usize::MAX } else { 2 });
    fields
        .filter_map(|(name, value)| Some(format!("{name}: {}", value.as_ref()?)))
        .collect()
}

/// For each attestation that verifies a file: a line such as "app verifies 3 files", and its facts.
pub(in crate::report) fn describe(verdict: &Verdict) -> Vec<(String, Vec<String>)> {
    let mut counts: BTreeMap<usize, usize> = BTreeMap::new();
    let verified = verdict
        .files
        .iter()
        .filter(|file| file.status == Status::Verified);
    for position in verified.filter_map(|file| file.attestation) {
        *counts.entry(position).or_default() += 1;
    }
    let describe = |(position, count): (usize, usize)| {
        let attestation = verdict.attestations.get(position)?;
        let title = match text::some_of(&attestation.subjects, 3) {
            subjects if subjects.is_empty() => "A signature".to_owned(),
            subjects => format!("The attestation of {subjects}"),
        };
        Some((
            format!("{title} verifies {}", counted(count, "file")),
            facts(attestation),
        ))
    };
    counts.into_iter().filter_map(describe).collect()
}
