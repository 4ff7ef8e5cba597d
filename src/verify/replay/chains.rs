//! The verdict's account of each chain.

use super::blobs::Break;
use super::evidence::{Chain, Index};
use crate::family::deb::prove;
use crate::verify::observation::PackageId;
use crate::verify::trust::{Check, Signature, Trust};
use crate::verify::verdict;

pub(super) fn package(identity: &PackageId, origin: Option<&str>) -> verdict::Package {
    let PackageId {
        name,
        version,
        architecture,
    } = identity.clone();
    verdict::Package {
        name,
        version,
        architecture,
        purl: prove::package::purl(identity, origin),
    }
}

pub(super) fn describe(chain: &Chain<'_>, trust: &Trust<'_>) -> verdict::Chain {
    let description = chain
        .text
        .as_ref()
        .map(|text| text.description.clone())
        .unwrap_or_default();
    let assessment = chain.assessment();
    let state = match &chain.text {
        Err(broken) => broken_state(broken),
        Ok(text) if text.assessment.forgery.is_some() => "bad-signature",
        Ok(text) if text.assessment.publishers.is_empty() => "not-approved",
        Ok(_) => "approved",
    };
    let signatures = assessment
        .iter()
        .flat_map(|assessment| assessment.signatures.iter().zip(&assessment.counted));
    let publishers = assessment
        .iter()
        .flat_map(|assessment| &assessment.publishers)
        .map(|position| {
            let publisher = &trust.policy.publishers[*position];
            verdict::Publisher {
                name: publisher.name.clone(),
                built_in: publisher.built_in,
                approved_by: publisher.approved_by.clone(),
                reason: publisher.reason.clone(),
            }
        });
    let not_current: Vec<String> = assessment
        .iter()
        .flat_map(|assessment| &assessment.not_current)
        .map(|objection| objection.message.clone())
        .collect();
    verdict::Chain {
        family: chain.link.family.clone(),
        title: chain.title(),
        sha256: chain.link.metadata,
        state: state.to_owned(),
        origin: description.origin,
        suite: description.suite,
        codename: description.codename,
        date: description.dates.issued,
        valid_until: description.dates.valid_until,
        age_seconds: description.dates.age_seconds(trust.at),
        signers: signatures
            .map(|(signature, counted)| signer(signature, *counted, trust))
            .collect(),
        publishers: publishers.collect(),
        current: state == "approved" && not_current.is_empty(),
        frozen: assessment.is_some_and(|assessment| assessment.frozen.is_some()),
        not_current,
        indexes: chain
            .indexes
            .iter()
            .map(|link| index(link, chain.origin()))
            .collect(),
        steps: steps(chain),
    }
}

fn steps(chain: &Chain<'_>) -> Vec<verdict::Step> {
    use verdict::{Step, StepKind, StepState};
    fn state<T>(link: Option<&Result<T, Break>>) -> StepState {
        match link {
            None => StepState::NotReached,
            Some(Ok(_)) => StepState::Intact,
            Some(Err(Break::Missing)) => StepState::Missing,
            Some(Err(Break::Altered(_))) => StepState::Altered,
            Some(Err(Break::Unusable(_))) => StepState::Unusable,
        }
    }
    let step = |kind, title, sha256, parent, state| Step {
        kind,
        title,
        sha256,
        parent,
        package: None,
        state,
    };
    let mut steps = vec![step(
        StepKind::Metadata,
        chain.title(),
        chain.link.metadata,
        None,
        state(Some(&chain.text)),
    )];
    for index in &chain.indexes {
        let parent = Some(steps.len());
        steps.push(step(
            StepKind::Index,
            index.link.name.clone(),
            index.link.sha256,
            Some(0),
            state(index.entries.as_ref()),
        ));
        steps.extend(index.archives.iter().map(|(link, archive)| Step {
            package: Some(package(&link.package, chain.origin())),
            ..step(
                StepKind::Archive,
                link.package.to_string(),
                link.sha256,
                parent,
                state(archive.as_ref()),
            )
        }));
    }
    steps
}

fn signer(signature: &Signature, counted: bool, trust: &Trust<'_>) -> verdict::Signer {
    let key = signature.key();
    let check = match signature.check {
        Check::Good(_) => "good",
        Check::Bad(_) => "bad",
        Check::Unusable(..) => "unusable",
        Check::UnknownKey => "unknown-key",
    };
    verdict::Signer {
        issuer: signature.issuer.clone(),
        signature: check.to_owned(),
        primary: key.map(|key| key.primary.to_string()),
        subkey: key
            .and_then(|key| key.subkey.as_ref())
            .map(ToString::to_string),
        user_id: key.and_then(|key| key.user_id.clone()),
        algorithm: signature.algorithm.clone(),
        created: signature.created,
        key_expires: key.and_then(|key| key.expires),
        key_source: key.map(|key| if trust.holds(key) { "policy" } else { "bundle" }.to_owned()),
        approved: key.is_some_and(|key| {
            trust
                .policy
                .publishers
                .iter()
                .any(|publisher| publisher.fingerprints.contains(&key.primary))
        }),
        counted,
    }
}

fn index(index: &Index<'_>, origin: Option<&str>) -> verdict::Index {
    let archives = index
        .archives
        .iter()
        .map(|(link, archive)| verdict::Archive {
            package: package(&link.package, origin),
            sha256: link.sha256,
            state: state(archive.as_ref()),
        });
    verdict::Index {
        name: index.link.name.clone(),
        sha256: index.link.sha256,
        state: state(index.entries.as_ref()),
        archives: archives.collect(),
    }
}

fn state<T>(link: Option<&Result<T, Break>>) -> String {
    link.map_or("not-reached", |link| {
        link.as_ref().map_or_else(broken_state, |_| "intact")
    })
    .to_owned()
}

fn broken_state(broken: &Break) -> &'static str {
    match broken {
        Break::Missing => "missing",
        Break::Altered(_) => "altered",
        Break::Unusable(_) => "unusable",
    }
}
