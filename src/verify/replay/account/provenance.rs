//! The verdict's account of attestations, and of the archives that the policy approves by hash.

use crate::verify::proof::{Chain, Top};
use crate::verify::trust::{
    ArchiveApproval, ArchiveRule, Attestation, Fingerprint, Policy, Signer, Trust,
};
use crate::verify::verdict::{self, StepKind};

const MOST_SUBJECTS: usize = 10;

pub(super) fn attestations(trust: &Trust<'_>) -> Vec<verdict::Attestation> {
    let attestations = trust.attestations().iter();
    attestations
        .map(|attestation| describe(attestation, trust.policy))
        .collect()
}

fn describe(attestation: &Attestation, policy: &Policy) -> verdict::Attestation {
    let builder = |position: &usize| {
        let builder = &policy.builders[*position];
        verdict::Publisher {
            name: builder.name.clone(),
            built_in: false,
            allow_sha1: false,
            approved_by: builder.approved_by.clone(),
            reason: builder.reason.clone(),
        }
    };
    let (key, certificate) = match &attestation.signer {
        Some(Signer::Key(key)) => (Some(key), None),
        Some(Signer::Certificate(certificate)) => (None, Some(certificate)),
        None => (None, None),
    };
    let (statement, source) = (&attestation.statement, attestation.source().clone());
    let names = statement
        .subjects
        .iter()
        .map(|subject| subject.name.clone());
    verdict::Attestation {
        sha256: attestation.sha256,
        builders: attestation.builders().iter().map(builder).collect(),
        refusal: attestation.refusal().map(|refusal| refusal.message.clone()),
        predicate_type: statement.predicate_type.clone(),
        subjects: names
            .filter(|name| !name.is_empty())
            .take(MOST_SUBJECTS)
            .collect(),
        key: key.map(|key| Fingerprint::from(key.id()).to_string()),
        algorithm: key.map(|key| key.algorithm().to_owned()),
        issuer: certificate.map(|certificate| certificate.issuer.clone()),
        identity: certificate.map(|certificate| certificate.identity.clone()),
        signed_at: certificate.map(|certificate| certificate.signed_at),
        repository: source.repository,
        commit: source.commit,
        workflow: source.workflow,
    }
}

/// The position of the attestation at which a chain begins.
pub(super) fn attestation_of(chain: &Chain, trust: &Trust<'_>) -> Option<usize> {
    match chain.top {
        Top::Attestation(position) => Some(position),
        _ => {
            let top = chain
                .steps
                .first()
                .filter(|step| step.kind == StepKind::Attestation)?;
            (trust.attestations().iter()).position(|attestation| attestation.sha256 == top.sha256)
        }
    }
}

/// A verdict lists these after the policy's locks.
pub(super) fn hashes_as_locks(rules: &[ArchiveRule]) -> impl Iterator<Item = verdict::Lock> {
    rules.iter().filter_map(|rule| {
        let ArchiveApproval::Hash(sha256) = rule.approval else {
            return None;
        };
        Some(verdict::Lock {
            file: format!("the archive in {}", rule.under),
            format: "unpacked archive".to_owned(),
            sha256,
            reason: rule.reason.clone(),
        })
    })
}

/// The position in the verdict of the lock at which a chain begins.
pub(super) fn lock_of(chain: &Chain, policy: &Policy) -> Option<usize> {
    match chain.top {
        Top::Lock(position) => Some(position),
        Top::Unpacked(position) => {
            let (earlier, rest) = policy.archives.split_at_checked(position)?;
            let is_by_hash = matches!(rest.first()?.approval, ArchiveApproval::Hash(_));
            is_by_hash.then(|| policy.locks.len() + hashes_as_locks(earlier).count())
        }
        Top::Signatures | Top::Attestation(_) => None,
    }
}
