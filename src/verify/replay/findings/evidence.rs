//! Findings about the chains: broken steps, signatures that do not count, and metadata that is not
//! current.

use std::collections::HashSet;

use super::DISTRUST;
use crate::messages::text::{self, counted};
use crate::verify::bundle::BlobKind;
use crate::verify::code::Code;
use crate::verify::family::{Prove, Situation};
use crate::verify::proof::{Break, Chain};
use crate::verify::reason::Reason;
use crate::verify::replay::evidence::Evidence;
use crate::verify::replay::standing::Judged;
use crate::verify::trust::{Assessment, Check, Purpose, Trust};
use crate::verify::verdict::{Effect, Finding, Status, StepKind};

pub(super) fn about_chains(
    evidence: &Evidence<'_>,
    judged: &[Judged<'_>],
    trust: &Trust<'_>,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    let relied_on: HashSet<usize> = judged
        .iter()
        .map(|judged| &judged.file)
        .filter(|file| file.blocking && file.status != Status::Mismatch)
        .filter_map(|file| file.chain)
        .collect();
    for (position, (family, chain)) in evidence.chains.iter().enumerate() {
        findings.extend(about_steps(chain));
        let Some(assessment) = &chain.assessment else {
            continue;
        };
        findings.extend(about_signatures(&chain.heading.title, assessment, trust));
        if trust.purpose == Purpose::Current && trust.voucher(assessment).is_some() {
            // Metadata that is not current matters only where a file depends on it.
            let effect = if relied_on.contains(&position) {
                Effect::Incomplete
            } else {
                Effect::Note
            };
            findings.extend(about_freshness(*family, chain, assessment, effect, trust));
        }
    }
    for (name, kind, why) in &evidence.altered {
        let (code, kind) = (
            kind.map_or(Code::BlobAltered, altered),
            kind.map_or("blob", BlobKind::name),
        );
        findings.push(Finding::new(
            Effect::Fail,
            code,
            format!("The {kind} {name} was altered: {why}. {DISTRUST}"),
        ));
    }
    // A missing link stops blocking only where the policy excuses what it would have proved.
    let excused = judged
        .iter()
        .any(|judged| judged.excuse.is_some() && judged.reason == Some(Reason::EvidenceMissing));
    if !evidence.missing.is_empty() {
        let names = text::some_of(
            evidence
                .missing
                .iter()
                .map(|(name, kind)| format!("the {} {name}", kind.name())),
            3,
        );
        let message = format!(
            "The bundle lacks {}: {names}. {}",
            counted(evidence.missing.len(), "blob"),
            Reason::EvidenceMissing.next_step()
        );
        findings.push(Finding::new(
            if excused {
                Effect::Note
            } else {
                Effect::Incomplete
            },
            Code::BlobMissing,
            message,
        ));
    }
    let mut seen = HashSet::new();
    findings.retain(|finding| seen.insert(finding.message.clone()));
    findings
}

/// A step that proves nothing is a note here: the files that needed it are what blocks.
fn about_steps(chain: &Chain) -> impl Iterator<Item = Finding> {
    chain.steps.iter().filter_map(|step| {
        let (what, if_altered, if_unusable) = match step.kind {
            StepKind::Metadata => (
                format!("The signed metadata {}", step.sha256),
                Code::MetadataAltered,
                Code::MetadataUnusable,
            ),
            StepKind::Index => (
                format!("The index {} of {}", step.title, chain.heading.title),
                Code::IndexAltered,
                Code::IndexUnusable,
            ),
            StepKind::Archive => (
                format!("The archive of {}", step.title),
                Code::ArchiveAltered,
                Code::ArchiveUnusable,
            ),
            StepKind::Lock => return None,
        };
        match step.broken()? {
            Break::Altered(why) => {
                let message = format!("{what} was altered: {why}. {DISTRUST}");
                Some(Finding::new(Effect::Fail, if_altered, message))
            }
            Break::Unusable(why) => {
                let message = format!(
                    "{what} proves nothing: {why}. {}",
                    Reason::ChainBroken.next_step()
                );
                Some(Finding::new(Effect::Note, if_unusable, message))
            }
            Break::Missing => None,
        }
    })
}

fn about_signatures(title: &str, assessment: &Assessment, trust: &Trust<'_>) -> Vec<Finding> {
    if let Some(forgery) = &assessment.approval.forgery {
        let message = format!(
            "The signed metadata of {title} was altered: {}. {DISTRUST}",
            forgery.message
        );
        return vec![Finding::new(Effect::Fail, forgery.code, message)];
    }
    // What keeps the text from being current has a finding of its own.
    let has_own_finding =
        |note: &_| trust.purpose == Purpose::Current && assessment.not_current.contains(note);
    let notes = assessment
        .notes
        .iter()
        .filter(|note| !has_own_finding(note));
    let mut findings: Vec<Finding> = (assessment.approval.refusals.iter().chain(notes))
        .map(|objection| {
            Finding::new(
                Effect::Note,
                objection.code,
                format!("{title}: {}.", objection.message),
            )
        })
        .collect();
    if trust.voucher(assessment).is_some() {
        for signature in assessment
            .signatures
            .iter()
            .filter(|signature| matches!(signature.check, Check::UnknownKey))
        {
            let message = format!(
                "{title} is also signed by the unknown key {}, which counts for nothing.",
                signature.issuer
            );
            findings.push(Finding::new(Effect::Note, Code::UnknownSigner, message));
        }
    }
    findings
}

fn about_freshness(
    family: &dyn Prove,
    chain: &Chain,
    assessment: &Assessment,
    effect: Effect,
    trust: &Trust<'_>,
) -> Vec<Finding> {
    let title = &chain.heading.title;
    let remedy_for_age = || remedy_for_age(family, chain, assessment);
    let mut findings = Vec::new();
    for objection in &assessment.not_current {
        let remedy = match objection.code {
            _ if objection.is_about_age() => remedy_for_age(),
            Code::MetadataExpired | Code::MetadataFromFuture | Code::MetadataUndated => {
                "Retain fresh metadata".to_owned()
            }
            Code::SignatureFormOutdated => {
                "Ask the publisher to sign in a form that package managers accept".to_owned()
            }
            _ => "Put the publisher's present key into the policy's keyring and retain fresh \
                 metadata"
                .to_owned(),
        };
        let message = format!(
            "{title} is not current: {}. {remedy}. If origin alone matters, use --purpose \
             historical.",
            objection.message
        );
        findings.push(Finding::new(effect, objection.code, message));
    }
    let has_no_age_limit = assessment
        .frozen
        .as_ref()
        .is_some_and(|frozen| frozen.is_maintained);
    if findings.is_empty()
        && !has_no_age_limit
        && let Some(end) = chain
            .heading
            .dates
            .ages_out_soon(trust.policy.max_age_seconds, trust.at)
    {
        let day = end.strftime("%Y-%m-%d");
        let message = format!(
            "{title} reaches max_age on {day}, and stops being current then. {}.",
            remedy_for_age()
        );
        findings.push(Finding::new(Effect::Note, Code::MetadataAgesOut, message));
    }
    findings
}

fn remedy_for_age(family: &dyn Prove, chain: &Chain, assessment: &Assessment) -> String {
    const RENEW: &str = "Retain fresh metadata, or set max_age to suit the publisher";
    if let Some(frozen) = &assessment.frozen {
        return family
            .advice(Situation::FrozenSuite(&frozen.suite))
            .unwrap_or_else(|| RENEW.to_owned());
    }
    match (&assessment.own_suite, chain.heading.dates.issued) {
        // A suite of updates cannot be frozen, because no other suite carries its updates.
        (Some(suite), Some(issued)) if assessment.updated_suites.is_empty() => format!(
            "{RENEW}. If the suite will not be signed again, give its [[publisher]] the setting \
             frozen = {{ {} = \"{}\" }}",
            toml_key(suite),
            issued.strftime("%Y-%m-%d")
        ),
        _ => RENEW.to_owned(),
    }
}

/// The name as TOML writes a key, with quotation marks only if it needs them.
fn toml_key(name: &str) -> String {
    let table = toml::Table::from_iter([(name.to_owned(), toml::Value::Boolean(true))]);
    table
        .to_string()
        .trim_end()
        .trim_end_matches(" = true")
        .to_owned()
}

fn altered(kind: BlobKind) -> Code {
    match kind {
        BlobKind::Key => Code::KeyAltered,
        BlobKind::Metadata => Code::MetadataAltered,
        BlobKind::Signature => Code::SignatureAltered,
        BlobKind::Index => Code::IndexAltered,
        BlobKind::Archive => Code::ArchiveAltered,
    }
}
