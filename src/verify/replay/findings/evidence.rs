//! Findings about the chains: broken steps, signatures that do not count, and metadata that is not
//! current.

use std::collections::{HashMap, HashSet};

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
    for Alike { positions, title } in alike(evidence) {
        let chains = || positions.iter().map(|position| &evidence.chains[*position]);
        findings.extend(chains().flat_map(|(_, chain)| about_steps(chain)));
        let Some((family, chain)) = chains().next() else {
            continue;
        };
        let Some(assessment) = &chain.assessment else {
            continue;
        };
        findings.extend(about_signatures(&title, chain, assessment, trust));
        if trust.purpose == Purpose::Current && trust.voucher(assessment).is_some() {
            // Metadata that is not current matters only where a file depends on it.
            let effect = if positions.iter().any(|chain| relied_on.contains(chain)) {
                Effect::Incomplete
            } else {
                Effect::Note
            };
            let signed = (*family, chain, assessment);
            findings.extend(about_freshness(&title, signed, effect, trust));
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

/// Chains of which the findings would say the same.
struct Alike {
    positions: Vec<usize>,
    title: String,
}

/// A repository stands alone. Packages that are signed one by one can be thousands, so those with
/// the same objections stand together.
fn alike(evidence: &Evidence<'_>) -> Vec<Alike> {
    let (mut groups, mut places): (Vec<Vec<usize>>, _) = (Vec::new(), HashMap::new());
    for (position, (family, chain)) in evidence.chains.iter().enumerate() {
        let place = match chain
            .assessment
            .as_ref()
            .filter(|_| chain.is_of_one_package())
        {
            Some(assessment) => {
                let approval = &assessment.approval;
                let signers = assessment
                    .signatures
                    .iter()
                    .map(|signature| &signature.issuer);
                let objections = [
                    &approval.refusals,
                    &assessment.notes,
                    &assessment.not_current,
                ];
                let key = (
                    family.name(),
                    Vec::from_iter(signers),
                    &approval.forgery,
                    objections,
                );
                *places.entry(key).or_insert(groups.len())
            }
            None => groups.len(),
        };
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(position);
    }
    let titled = |positions: Vec<usize>| {
        let chains = positions.iter().map(|chain| &evidence.chains[*chain].1);
        let packages = chains
            .clone()
            .filter_map(|chain| chain.steps.first()?.package.as_ref());
        let title = match positions.len() {
            1 => chains.map(|chain| chain.heading.title.as_str()).collect(),
            count => format!(
                "Each of {count} packages ({})",
                text::some_of(packages.map(|package| &package.name), 3)
            ),
        };
        Alike { positions, title }
    };
    groups.into_iter().map(titled).collect()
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
            StepKind::Lock | StepKind::Attestation => return None,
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
            Break::Missing | Break::WeakDigest(_) => None,
        }
    })
}

fn about_signatures(
    title: &str,
    chain: &Chain,
    assessment: &Assessment,
    trust: &Trust<'_>,
) -> Vec<Finding> {
    if let Some(forgery) = &assessment.approval.forgery {
        const TAMPERED: &str = "Unless the bundle was altered later, this is what the subject \
             installed or recorded: treat the subject as tampered with.";
        let advice = if chain.is_of_one_package() {
            TAMPERED
        } else {
            DISTRUST
        };
        let title = title.replacen("Each of", "each of", 1);
        let message = format!(
            "The signed metadata of {title} was altered: {}. {advice}",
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
    title: &str,
    (family, chain, assessment): (&dyn Prove, &Chain, &Assessment),
    effect: Effect,
    trust: &Trust<'_>,
) -> Vec<Finding> {
    let remedy_for_age = || remedy_for_age(family, chain, assessment);
    let mut findings = Vec::new();
    for objection in &assessment.not_current {
        let remedy = match objection.code {
            _ if objection.is_about_age() => remedy_for_age(),
            Code::NotListed => {
                let publisher = assessment.approval.publishers().first();
                let name =
                    publisher.map_or("", |position| &trust.policy.publishers[*position].name);
                let advice = family.advice(Situation::NotListed(name));
                advice.unwrap_or_else(|| "Retain a fresh index".to_owned())
            }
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
        BlobKind::Attestation => Code::AttestationAltered,
    }
}
