//! Wording everything that contradicts, stays open or is worth knowing.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::blobs::Break;
use super::evidence::{Chain, Evidence, SignedText};
use crate::family::deb::prove::package::compare_versions;
use crate::messages::text::{self, counted};
use crate::verify::bundle::BlobKind;
use crate::verify::code::Code;
use crate::verify::observation::{Capture, Observation, SubjectKind};
use crate::verify::reason::Reason;
use crate::verify::trust::{Check, Frozen, Purpose, Trust};
use crate::verify::verdict::{Effect, File, Finding, Package, Status};

pub(super) const DISTRUST: &str = "Do not rely on this bundle; get it again from whoever made it.";

pub(super) fn about_evidence(
    evidence: &Evidence<'_>,
    files: &[File],
    trust: &Trust<'_>,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    let relied_on: HashSet<usize> = files
        .iter()
        .filter(|file| file.blocking && file.status != Status::Mismatch)
        .filter_map(|file| file.chain)
        .collect();
    for (position, chain) in evidence.chains.iter().enumerate() {
        about_links(chain, &mut findings);
        about_signatures(chain, relied_on.contains(&position), trust, &mut findings);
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
    let excused = files.iter().any(|file| {
        file.excuse.is_some() && file.reason.as_deref() == Some(Reason::EvidenceMissing.name())
    });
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

/// A link that proves nothing is a note here: the files that needed it are what blocks.
fn about_links(chain: &Chain<'_>, findings: &mut Vec<Finding>) {
    let title = chain.title();
    let mut report = |kind: BlobKind, what: String, broken: Option<&Break>| match broken {
        Some(Break::Altered(why)) => {
            findings.push(Finding::new(
                Effect::Fail,
                altered(kind),
                format!("{what} was altered: {why}. {DISTRUST}"),
            ));
        }
        Some(Break::Unusable(why)) => {
            let message = format!(
                "{what} proves nothing: {why}. {}",
                Reason::ChainBroken.next_step()
            );
            findings.push(Finding::new(Effect::Note, unusable(kind), message));
        }
        Some(Break::Missing) | None => {}
    };
    report(
        BlobKind::Metadata,
        format!(
            "The signed metadata (InRelease or Release) {}",
            chain.link.metadata
        ),
        chain.text.as_ref().err(),
    );
    for index in &chain.indexes {
        report(
            BlobKind::Index,
            format!("The index {} of {title}", index.link.name),
            index
                .entries
                .as_ref()
                .and_then(|entries| entries.as_ref().err()),
        );
        for (link, archive) in &index.archives {
            report(
                BlobKind::Archive,
                format!("The archive of {}", link.package),
                archive.as_ref().and_then(|archive| archive.as_ref().err()),
            );
        }
    }
}

fn about_signatures(
    chain: &Chain<'_>,
    blocks_a_file: bool,
    trust: &Trust<'_>,
    findings: &mut Vec<Finding>,
) {
    let Ok(text @ SignedText { assessment, .. }) = &chain.text else {
        return;
    };
    let title = chain.title();
    if let Some(forgery) = &assessment.forgery {
        findings.push(Finding::new(
            Effect::Fail,
            forgery.code,
            format!(
                "The signed metadata of {title} was altered: {}. {DISTRUST}",
                forgery.message
            ),
        ));
        return;
    }
    let not_current = if trust.purpose == Purpose::Current {
        &assessment.not_current[..]
    } else {
        &[]
    };
    for objection in assessment.refusals.iter().chain(
        assessment
            .notes
            .iter()
            .filter(|note| !not_current.contains(note)),
    ) {
        findings.push(Finding::new(
            Effect::Note,
            objection.code,
            format!("{title}: {}.", objection.message),
        ));
    }
    if assessment.publishers.is_empty() {
        return;
    }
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
    let has_no_age_limit = assessment
        .frozen
        .as_ref()
        .is_some_and(|frozen| frozen.is_maintained);
    if trust.purpose == Purpose::Current
        && not_current.is_empty()
        && !has_no_age_limit
        && !chain.indexes.is_empty()
        && let Some(end) = text
            .description
            .dates
            .ages_out_soon(trust.policy.max_age_seconds, trust.at)
    {
        let message = format!(
            "{title} reaches max_age on {}, and stops being current then. {}.",
            end.strftime("%Y-%m-%d"),
            remedy_for_age(text)
        );
        findings.push(Finding::new(Effect::Note, Code::MetadataAgesOut, message));
    }
    for objection in not_current {
        let remedy = if objection.is_about_age() {
            remedy_for_age(text)
        } else if matches!(
            objection.code,
            Code::MetadataExpired | Code::MetadataFromFuture | Code::MetadataUndated
        ) {
            "Retain fresh metadata".to_owned()
        } else {
            "Put the publisher's present key into the policy's keyring and retain fresh metadata"
                .to_owned()
        };
        let message = format!(
            "{title} is not current: {}. {remedy}. If origin alone matters, use --purpose historical.",
            objection.message
        );
        findings.push(Finding::new(
            if blocks_a_file {
                Effect::Incomplete
            } else {
                Effect::Note
            },
            objection.code,
            message,
        ));
    }
}

fn remedy_for_age(text: &SignedText) -> String {
    if let Some(Frozen { suite, .. }) = &text.assessment.frozen {
        return format!(
            "The suite is frozen, and counts as current beside fresh metadata of {suite}-security or {suite}-updates. \
             Add one of those to apt's sources, or supply it with --mirror or --from"
        );
    }
    let description = &text.description;
    let suite = description.codename.as_ref().or(description.suite.as_ref());
    let setting = suite.zip(description.dates.issued).map_or_else(
        || "frozen".to_owned(),
        |(suite, issued)| {
            format!(
                "frozen = {{ {suite} = \"{}\" }}",
                issued.strftime("%Y-%m-%d")
            )
        },
    );
    format!(
        "Retain fresh metadata, or set max_age to suit the publisher. If the suite will not be signed again, give its \
         [[publisher]] the setting {setting}"
    )
}

pub(super) fn about_collection(observation: &Observation, files: &[File]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for loss in &observation.losses {
        findings.push(Finding::new(
            Effect::Incomplete,
            Code::CollectionIncomplete,
            format!("The observation is not whole: {loss}"),
        ));
    }
    if !files
        .iter()
        .any(|file| matches!(file.status, Status::Verified | Status::Pinned))
    {
        let is_sampled = observation
            .launch
            .as_ref()
            .is_some_and(|launch| launch.capture == Capture::Snapshot);
        let message = if files.is_empty() && is_sampled {
            "No snapshot caught a file, as happens when a command ends at once. Use --capture trace or notify."
        } else if files.is_empty() {
            "The observation lists no file, so there is nothing to prove. Check that the right subject was observed."
        } else {
            "No file is verified or pinned, and a pass needs at least one."
        };
        findings.push(Finding::new(
            Effect::Incomplete,
            Code::NothingVerified,
            message,
        ));
    }
    if observation.subject == SubjectKind::Supplied && !files.is_empty() {
        let message =
            "The paths and hashes were supplied as a list; distproof did not observe them.";
        findings.push(Finding::new(Effect::Note, Code::SuppliedList, message));
    }
    let touched = observation.files.iter().zip(files).filter(|(seen, file)| {
        seen.changed_since_start && !seen.replaced && file.code && file.status == Status::Verified
    });
    let touched = text::some_of(touched.map(|(_, file)| &file.path), 3);
    if !touched.is_empty() {
        let message = format!(
            "The inode of {touched} changed after the process started, so other bytes may have run for a time. Start the \
             process again to rule that out."
        );
        findings.push(Finding::new(Effect::Note, Code::ChangedSinceStart, message));
    }
    findings
}

/// One finding for the blocking files of each package and cause.
pub(super) fn about_files(files: &[File]) -> Vec<Finding> {
    let mut groups: BTreeMap<(&str, Option<&Package>), Vec<&File>> = BTreeMap::new();
    for file in files.iter().filter(|file| file.blocking) {
        groups
            .entry((file.finding_code(), file.package.as_ref()))
            .or_default()
            .push(file);
    }
    let finding = |((code, package), files): ((&str, Option<&Package>), Vec<&File>)| {
        let first = files[0];
        let (effect, state) = match first.status {
            Status::Mismatch => (Effect::Fail, "Mismatch"),
            Status::Verified => (Effect::Incomplete, "Not current"),
            _ => (Effect::Incomplete, "Unverified"),
        };
        let (cause, next_step) = (first.cause().unwrap_or_default(), first.advice());
        let place = package
            .map(|package| format!(" in {package}"))
            .unwrap_or_default();
        let paths = text::some_of(files.iter().map(|file| &file.path), 3);
        let message = format!("{state}{place}: {paths}: {cause}. {next_step}");
        Finding {
            code: code.to_owned(),
            effect,
            message,
            files: files.iter().map(|file| file.id).collect(),
        }
    };
    groups.into_iter().map(finding).collect()
}

/// Notes each package of which the retained metadata lists a later version.
pub(super) fn about_versions(
    observation: &Observation,
    evidence: &Evidence<'_>,
    files: &[File],
    trust: &Trust<'_>,
) -> Vec<Finding> {
    let mut listed: HashMap<(&str, &str), Vec<(&str, &Chain<'_>)>> = HashMap::new();
    for chain in &evidence.chains {
        for entry in chain
            .indexes
            .iter()
            .flat_map(|index| index.entries.iter().flatten().flatten())
        {
            let package = entry.package();
            listed
                .entry((&package.name, &package.architecture))
                .or_default()
                .push((&package.version, chain));
        }
    }
    let used: BTreeSet<(&Package, usize)> = files
        .iter()
        .filter_map(|file| Some((file.package.as_ref()?, file.root)))
        .collect();
    let note = |(package, root): (&Package, usize)| {
        let is_later =
            |version: &str, than: &str| compare_versions(version, than) == Some(Ordering::Greater);
        let (version, chain) = listed
            .get(&(package.name.as_str(), package.architecture.as_str()))?
            .iter()
            .filter(|(version, chain)| {
                is_later(version, &package.version)
                    && chain.is_built_for(&observation.roots[root], trust)
            })
            .reduce(|latest, next| {
                if is_later(next.0, latest.0) {
                    next
                } else {
                    latest
                }
            })?;
        Some(Finding::new(
            Effect::Note,
            Code::NewerVersion,
            format!(
                "{package} is superseded: {} lists {version}.",
                chain.title()
            ),
        ))
    };
    let mut findings: Vec<Finding> = used.into_iter().filter_map(note).collect();
    findings.dedup();
    findings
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

fn unusable(kind: BlobKind) -> Code {
    match kind {
        BlobKind::Index => Code::IndexUnusable,
        BlobKind::Archive => Code::ArchiveUnusable,
        _ => Code::MetadataUnusable,
    }
}
