//! SLSA provenance v1: how a launched run made its declared outputs.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::attested::{Attested, OUTCOME_FIELD, PROGRAM_URI};
use super::resource;
use crate::encoding::digest::Digest;
use crate::messages::error::{Error, Result};
use crate::verify::verdict::{
    Content, Declared, Effect, File, Finding, Status, StepKind, StepState, Verdict,
};

pub(super) fn subjects_and_predicate(
    verdict: &Verdict,
    attested: &Attested,
) -> Result<(Vec<Value>, Value)> {
    refuse_an_altered_bundle(verdict)?;
    let launch = verdict.subject.launch.as_ref().ok_or_else(no_outputs)?;
    if let Some(reused) = &launch.reused {
        return Err(Error::new(
            "provenance says that a run made its outputs, and this one was reused from the cache",
            format!(
                "Sign the bundle of the original, whose observation is sha256:{}, or run the command without --reuse.",
                reused.observation
            ),
        ));
    }
    let outputs: Vec<Value> = (launch.outputs.iter())
        .filter_map(|output| Some(descriptor(output, output.after?)))
        .collect();
    if outputs.is_empty() {
        return Err(no_outputs());
    }
    let inputs = (launch.inputs.iter()).filter_map(|input| Some(descriptor(input, input.before?)));
    let dependencies: Vec<Value> = inputs.chain(proved_packages(verdict)).collect();
    let collector = &verdict.subject.collector;
    let predicate = json!({
        "buildDefinition": {
            "buildType": format!("{PROGRAM_URI}:launch:v1"),
            "externalParameters": {
                "argumentsSha256": launch.arguments_sha256,
                "workingFolder": launch.working_folder,
                "suppliedLabels": verdict.labels,
            },
            "internalParameters": {
                "capture": launch.capture,
                "operator": launch.operator,
                "user": launch.user,
            },
            "resolvedDependencies": dependencies,
        },
        "runDetails": {
            "builder": { "id": PROGRAM_URI, "version": { &collector.name: collector.version } },
            "metadata": {
                "invocationId": launch.attempt_id,
                "startedOn": launch.started_at,
                "finishedOn": launch.ended_at,
            },
            "byproducts": attested.evidence(),
        },
        OUTCOME_FIELD: attested,
    });
    Ok((outputs, predicate))
}

/// A sentence for each subject that a `[[builder]]` would not take as built.
pub(crate) fn outputs_that_verify_nothing(verdict: &Verdict) -> impl Iterator<Item = String> {
    let outputs = verdict
        .subject
        .launch
        .iter()
        .flat_map(|launch| &launch.outputs);
    outputs.filter_map(|output| {
        let why = match output.after? {
            after if after.entries.is_some() => "it is a folder; name each program with --output",
            after if output.before == Some(after) => {
                "it was there before the run; delete it, and build again"
            }
            _ => return None,
        };
        Some(format!(
            "this provenance cannot verify {}: {why}",
            output.path
        ))
    })
}

/// Other verifiers read only the signature and the subjects. Whoever altered a bundle could have
/// chosen those subjects.
fn refuse_an_altered_bundle(verdict: &Verdict) -> Result<()> {
    let fails_the_bundle =
        |finding: &&Finding| finding.effect == Effect::Fail && finding.files.is_empty();
    match verdict.findings.iter().find(fails_the_bundle) {
        Some(Finding { code, .. }) => Err(Error::new(
            format!("no provenance is signed for a bundle that fails with {code}"),
            "Sign the verdict instead, or get an intact bundle.",
        )),
        None => Ok(()),
    }
}

fn no_outputs() -> Error {
    Error::new(
        "provenance is about the outputs of a launched run, and this bundle has none",
        "Make the bundle with `distproof check --output PATH -o BUNDLE -- COMMAND`, or choose \
         another predicate.",
    )
}

fn descriptor(declared: &Declared, content: Content) -> Value {
    let mut descriptor = resource(&declared.path, content.sha256);
    if let Some(dir_hash) = content.dir_hash {
        descriptor["digest"]["dirHash"] = json!(dir_hash);
    }
    descriptor["annotations"] = json!({
        "folder": content.entries.is_some(),
        "changedDuringRun": declared.before != declared.after,
    });
    descriptor
}

/// One descriptor for each package that has a verified or locked file, in the order of their
/// package URLs.
fn proved_packages(verdict: &Verdict) -> impl Iterator<Item = Value> {
    let mut by_url = BTreeMap::new();
    for file in verdict
        .files
        .iter()
        .filter(|file| matches!(file.status, Status::Verified | Status::Locked))
    {
        if let Some(package) = &file.package {
            let archive = archive_of(file, verdict);
            by_url.insert(&package.purl, (&package.name, archive, file.status));
        }
    }
    by_url.into_iter().map(|(url, (name, archive, status))| {
        let mut descriptor = json!({ "uri": url, "name": name });
        if let Some(archive) = archive {
            descriptor["digest"] = json!({ "sha256": archive });
        }
        if status == Status::Locked {
            descriptor["annotations"] = json!({ "status": status });
        }
        descriptor
    })
}

/// The digest of the intact archive that a file was compared with. A file that a signed header
/// proves has none.
fn archive_of(file: &File, verdict: &Verdict) -> Option<Digest> {
    let archive = verdict.chains.get(file.chain?)?.steps.iter().find(|step| {
        step.kind == StepKind::Archive
            && step.state == StepState::Intact
            && step.package == file.package
    })?;
    Some(archive.sha256)
}
