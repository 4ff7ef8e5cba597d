//! Notes on attestations that vouch for nothing, and on unpacked archives that the subject lacks.

use std::collections::BTreeMap;

use crate::messages::text;
use crate::verify::code::Code;
use crate::verify::observation::{File, Observation, below};
use crate::verify::replay::proofs::Proofs;
use crate::verify::trust::{ArchiveRule, Attestation, Hash, Trust};
use crate::verify::verdict::{Effect, Finding};

pub(super) fn findings(proofs: &Proofs<'_>) -> Vec<Finding> {
    let mut findings = about_attestations(proofs.trust);
    for rule in &proofs.trust.policy.archives {
        let mut packages = proofs.observation.packages.iter();
        if let Some(link) = link_in_place_of(rule, proofs.observation) {
            let message = format!(
                "{} is a link, so nothing was held against the [[archive]] for {}. Name the real \
                 folder in `under`, or find out what put the link there.",
                link.path, rule.under
            );
            findings.push(Finding::new(
                Effect::Incomplete,
                Code::ArchiveUnused,
                message,
            ));
        } else if !packages.any(|package| package.identity.architecture == rule.under) {
            let message = format!(
                "No observed file lies in {}, the folder of an [[archive]]. If some should, check \
                 that `under` names the real folder and no link.",
                rule.under
            );
            findings.push(Finding::new(Effect::Note, Code::ArchiveUnused, message));
        }
    }
    findings
}

/// A link that stands at the rule's folder, or above it.
fn link_in_place_of<'a>(rule: &ArchiveRule, observation: &'a Observation) -> Option<&'a File> {
    let inside = [&rule.folder(observation)?[..], b"/name"].concat();
    let mut entries = observation
        .entries
        .iter()
        .chain(&observation.followed_links);
    entries.find(|entry| {
        entry.target.is_some() && below(&inside, observation.path_in_root(entry)).is_some()
    })
}

/// One note for each cause. A registry adds its own attestation to a builder's, which is no news.
fn about_attestations(trust: &Trust<'_>) -> Vec<Finding> {
    let is_vouched_for = |hash: &Hash| {
        let mut naming = trust.naming_hash(hash).iter();
        naming.any(|position| trust.attestations()[*position].refusal().is_none())
    };
    let mut by_cause: BTreeMap<&str, (Code, Vec<String>)> = BTreeMap::new();
    for attestation in trust.attestations() {
        let subjects = &attestation.statement.subjects;
        let is_spare =
            !subjects.is_empty() && subjects.iter().all(|subject| is_vouched_for(&subject.hash));
        if let Some(refusal) = attestation.refusal().filter(|_| !is_spare) {
            let (_, titles) =
                (by_cause.entry(&refusal.message)).or_insert((refusal.code, Vec::new()));
            titles.push(title(attestation));
        }
    }
    let note = |(cause, (code, titles)): (&str, (Code, Vec<String>))| {
        let titles = text::some_of(titles, 3);
        let message = format!("The attestation of {titles} vouches for nothing: {cause}.");
        Finding::new(Effect::Note, code, message)
    };
    by_cause.into_iter().map(note).collect()
}

fn title(attestation: &Attestation) -> String {
    let mut subjects = attestation.statement.subjects.iter();
    match subjects.find(|subject| !subject.name.is_empty()) {
        Some(subject) => subject.name.clone(),
        None => format!("the blob {:.12}", attestation.sha256.to_string()),
    }
}
