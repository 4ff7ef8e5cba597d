//! Writing the verdict down. Nothing here decides anything.

pub(super) mod chains;
mod coverage;
pub(super) mod custody;
pub(super) mod files;
mod provenance;
mod scope;
mod subject;

use super::Replay;
use super::placement::Placement;
use super::proofs::Proofs;
use crate::encoding::json;
use crate::verify::trust;
use crate::verify::verdict::{
    BundleIdentity, File, Finding, Lock, Missing, ObservationIdentity, Outcome, PolicyIdentity,
    Status, Summary, Tool, Verdict,
};

/// What a replay has decided.
pub(super) struct Conclusion {
    pub(super) outcome: Outcome,
    pub(super) observation: ObservationIdentity,
    pub(super) files: Vec<File>,
    pub(super) missing: Vec<Missing>,
    pub(super) findings: Vec<Finding>,
}

pub(super) fn verdict(
    conclusion: Conclusion,
    replay: &Replay<'_>,
    proofs: &Proofs<'_>,
    placement: &Placement<'_>,
) -> Verdict {
    let Conclusion {
        outcome,
        files,
        missing,
        findings,
        ..
    } = conclusion;
    let Proofs {
        observation,
        evidence,
        trust,
        ..
    } = *proofs;
    let mut verdict = Verdict {
        format_version: json::FORMAT_VERSION,
        outcome,
        scope: String::new(),
        verifier: Tool {
            name: env!("CARGO_PKG_NAME").to_owned(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            sha256: None,
            commit: None,
        },
        purpose: trust.purpose,
        evaluated_at: trust.at,
        subject: subject::describe(observation, &files, &findings),
        labels: observation.labels.clone(),
        observation: conclusion.observation,
        bundle: BundleIdentity {
            sha256: replay.bundle.digest(),
            path: None,
        },
        cache: evidence.relies_on_cache,
        policy: PolicyIdentity {
            sha256: replay.policy.digest,
            built_in: replay.policy.built_in,
        },
        locks: (replay.policy.locks.iter().map(lock))
            .chain(provenance::hashes_as_locks(&replay.policy.archives))
            .collect(),
        summary: summary(&files),
        chains: evidence
            .chains
            .iter()
            .map(|(family, chain)| chains::describe(*family, chain, trust))
            .collect(),
        attestations: provenance::attestations(trust),
        not_covered: coverage::not_covered(proofs, placement),
        files,
        links: subject::links(observation),
        missing,
        findings,
    };
    let image = observation.image.iter();
    verdict
        .not_covered
        .extend(image.flat_map(subject::outside_of));
    verdict.scope = scope::paragraph(&verdict);
    verdict
}

fn lock(lock: &trust::Lock) -> Lock {
    Lock {
        file: lock.file.clone(),
        format: lock.format().to_owned(),
        sha256: lock.digest,
        reason: lock.reason.clone(),
    }
}

fn summary<'a>(files: impl IntoIterator<Item = &'a File>) -> Summary {
    let mut summary = Summary::default();
    for file in files {
        summary.files += 1;
        match file.status {
            Status::Verified => summary.verified += 1,
            Status::Locked => summary.locked += 1,
            Status::Mismatch => summary.mismatch += 1,
            Status::Pinned => summary.pinned += 1,
            Status::Unverified => summary.unverified += 1,
        }
        summary.excused += usize::from(file.excuse.is_some());
        summary.blocking += usize::from(file.blocking);
    }
    summary
}
