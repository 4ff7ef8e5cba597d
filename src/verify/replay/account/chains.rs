//! The verdict's account of each chain.

use std::collections::BTreeMap;

use super::provenance;
use crate::verify::family::Prove;
use crate::verify::observation::PackageId;
use crate::verify::proof::{Break, Chain, Step, StepOutcome, Top};
use crate::verify::trust::{Check, Signature, Trust};
use crate::verify::verdict::{self, ChainState, SignatureState, StepKind, StepState};

pub(in crate::verify::replay) fn package(
    family: &dyn Prove,
    identity: &PackageId,
    vendor: Option<&str>,
) -> verdict::Package {
    let PackageId {
        name,
        version,
        architecture,
    } = identity.clone();
    verdict::Package {
        name,
        version,
        architecture,
        purl: family.purl(identity, vendor),
    }
}

pub(super) fn describe(family: &dyn Prove, chain: &Chain, trust: &Trust<'_>) -> verdict::Chain {
    let (heading, assessment) = (chain.heading.clone(), chain.assessment.as_ref());
    let signatures = assessment
        .iter()
        .flat_map(|assessment| assessment.signatures.iter().zip(&assessment.counted));
    let publishers = assessment
        .iter()
        .flat_map(|assessment| assessment.approval.publishers())
        .map(|position| {
            let publisher = &trust.policy.publishers[*position];
            verdict::Publisher {
                name: publisher.name.clone(),
                built_in: publisher.built_in,
                allow_sha1: publisher.allow_sha1,
                approved_by: publisher.approved_by.clone(),
                reason: publisher.reason.clone(),
            }
        });
    let objections = assessment
        .iter()
        .flat_map(|assessment| &assessment.not_current);
    let not_current: Vec<String> = objections
        .map(|objection| objection.message.clone())
        .collect();
    let describe_step = |step: &Step| verdict::Step {
        kind: step.kind,
        title: step.title.clone(),
        sha256: step.sha256,
        parent: step.parent,
        package: step
            .package
            .as_ref()
            .map(|identity| package(family, identity, heading.origin.as_deref())),
        state: step_state(step),
    };
    let steps: Vec<verdict::Step> = chain.steps.iter().map(describe_step).collect();
    let state = chain_state(family, chain);
    verdict::Chain {
        family: family.name().to_owned(),
        title: heading.title,
        sha256: chain.sha256,
        state: state.name().to_owned(),
        origin: heading.origin,
        suite: heading.suite,
        codename: heading.codename,
        date: heading.dates.issued,
        valid_until: heading.dates.valid_until,
        age_seconds: heading.dates.age_seconds(trust.at),
        signers: signatures
            .map(|(signature, counted)| signer(signature, *counted, trust))
            .collect(),
        publishers: publishers.collect(),
        lock: provenance::lock_of(chain, trust.policy),
        attestation: provenance::attestation_of(chain, trust),
        current: state == ChainState::Approved && not_current.is_empty(),
        frozen: assessment.is_some_and(|assessment| assessment.frozen.is_some()),
        not_current,
        indexes: indexes(&steps),
        steps,
    }
}

fn chain_state(family: &dyn Prove, chain: &Chain) -> ChainState {
    let first = chain.steps.first().map(|step| step.kind);
    if first != Some(StepKind::Metadata)
        && (family.environments().is_some() || family.has_no_installer())
    {
        // Here no text is signed by a publisher, and what nobody approves is not followed.
        let is_unapproved = |step: &Step| matches!(step.outcome, StepOutcome::NotReached);
        return match chain.top {
            Top::Lock(_) => ChainState::Approved,
            Top::Attestation(_) | Top::Unpacked(_) if !chain.steps.iter().any(is_unapproved) => {
                ChainState::Approved
            }
            _ => ChainState::NotApproved,
        };
    }
    // The signature is judged apart from the strength of what it signs.
    let broken = chain.steps.first().and_then(Step::broken);
    match (&chain.assessment, broken) {
        (_, Some(Break::Missing)) => ChainState::Missing,
        (_, Some(Break::Altered(_))) => ChainState::Altered,
        (_, Some(Break::Unusable(_))) | (None, _) => ChainState::Unusable,
        (Some(assessment), _) if assessment.approval.forgery.is_some() => ChainState::BadSignature,
        (Some(assessment), _) if assessment.approval.publishers().is_empty() => {
            ChainState::NotApproved
        }
        (Some(_), _) => ChainState::Approved,
    }
}

fn step_state(step: &Step) -> StepState {
    match &step.outcome {
        StepOutcome::Holds | StepOutcome::Proves(_) => StepState::Intact,
        StepOutcome::Broken(Break::Missing) => StepState::Missing,
        StepOutcome::Broken(Break::Altered(_)) => StepState::Altered,
        StepOutcome::Broken(Break::Unusable(_) | Break::WeakDigest(_)) => StepState::Unusable,
        StepOutcome::NotReached => StepState::NotReached,
    }
}

/// The steps that are indexes, each with the archives that it lists.
fn indexes(steps: &[verdict::Step]) -> Vec<verdict::Index> {
    let mut indexes: BTreeMap<usize, verdict::Index> = BTreeMap::new();
    for (position, step) in steps.iter().enumerate() {
        let (sha256, state) = (step.sha256, step.state.name().to_owned());
        if step.kind == StepKind::Index {
            indexes.insert(
                position,
                verdict::Index {
                    name: step.title.clone(),
                    sha256,
                    state,
                    archives: Vec::new(),
                },
            );
        } else if let Some(package) = step.package.clone()
            && let Some(index) = step.parent.and_then(|parent| indexes.get_mut(&parent))
        {
            index.archives.push(verdict::Archive {
                package,
                sha256,
                state,
            });
        }
    }
    indexes.into_values().collect()
}

fn signer(signature: &Signature, counted: bool, trust: &Trust<'_>) -> verdict::Signer {
    let key = signature.key();
    let check = match signature.check {
        Check::Good(_) => SignatureState::Good,
        Check::Bad(_) => SignatureState::Bad,
        Check::Unusable(..) => SignatureState::Unusable,
        Check::UnknownKey => SignatureState::UnknownKey,
    };
    verdict::Signer {
        issuer: signature.issuer.clone(),
        signature: check.name().to_owned(),
        primary: key.map(|key| key.primary.to_string()),
        subkey: key
            .and_then(|key| key.subkey.as_ref())
            .map(ToString::to_string),
        user_id: key.and_then(|key| key.user_id.clone()),
        algorithm: signature.algorithm.clone(),
        created: signature.created,
        key_expires: key.and_then(|key| key.expires),
        key_source: key.map(|key| {
            if trust.has_in_keyring(key) {
                "policy"
            } else {
                "bundle"
            }
            .to_owned()
        }),
        approved: key.is_some_and(|key| trust.policy.names_key(&key.primary)),
        counted,
    }
}
