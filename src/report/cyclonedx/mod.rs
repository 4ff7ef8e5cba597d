//! A verdict as a CycloneDX 1.6 bill of what really ran. The bill is marked as incomplete, since
//! the method cannot see everything.

mod systems;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{self, Write};

use packageurl::PackageUrl;
use serde::Serialize;
use serde_json::{Value, json};

pub(crate) use self::systems::System;
use super::facts::{file, record, tally, trust};
use super::json::Streamed;
use super::{Replayed, Unread};
use crate::encoding::digest::Digest;
use crate::family;
use crate::verify::verdict::{File, Package, Status, StepKind, StepState, Verdict};

/// A package with its files, by its package URL.
type Packages<'a> = BTreeMap<String, (&'a Package, Vec<&'a File>)>;

/// With `only`, the bill leaves out the roots of other systems. Those of no known system stay.
pub(crate) fn render(
    result: &Replayed,
    only: Option<System<'_>>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let verdict = match result {
        Ok(verdict) => verdict,
        Err(unread) => return super::json::line(&empty_bill(unread), out),
    };
    let is_wanted =
        |system: Option<System<'_>>| only.zip(system).is_none_or(|(only, system)| only == system);
    let systems = Vec::from_iter(
        System::all_of(verdict)
            .into_iter()
            .filter(|system| is_wanted(Some(*system))),
    );
    let files = verdict
        .files
        .iter()
        .filter(|file| is_wanted(System::of_file(file, verdict)));
    let packages = packages(files.clone(), verdict);
    let purls: HashMap<usize, &str> = (packages.iter())
        .flat_map(|(purl, (_, files))| files.iter().map(|file| (file.id, purl.as_str())))
        .collect();

    let libraries = packages
        .iter()
        .map(|(purl, (package, files))| library(purl, package, files, verdict));
    let components = (systems.iter().map(|system| system.component()))
        .chain(libraries)
        .chain(
            files
                .clone()
                .map(|file| observed_file(file, purls.get(&file.id).copied())),
        );
    let references = (systems.iter().map(|system| system.reference()))
        .chain(packages.keys().cloned())
        .chain(files.map(reference));
    let bill = Bill {
        rest: about_bill(verdict, systems.first().copied(), only),
        components: Streamed(components),
        dependencies: [Dependency {
            depends_on: Streamed(references),
            r#ref: "subject",
        }],
    };
    super::json::line(&bill, out)
}

#[derive(Serialize)]
struct Bill<Components, References> {
    #[serde(flatten)]
    rest: Value,
    /// The operating systems, then the packages, then the files.
    components: Components,
    dependencies: [Dependency<References>; 1],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Dependency<References> {
    depends_on: References,
    r#ref: &'static str,
}

fn empty_bill(unread: &Unread) -> Value {
    let error = unread.error.to_string();
    json!({
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "metadata": { "properties": properties([("distproof:error", Some(error.as_str()))]) },
        "compositions": [{ "aggregate": "unknown" }],
    })
}

fn about_bill(verdict: &Verdict, first: Option<System<'_>>, only: Option<System<'_>>) -> Value {
    let only = only.map(|system| system.to_string());
    let parts = [
        verdict_properties(verdict),
        properties([("distproof:only-system", only.as_deref())]),
        systems::gitlab_properties(verdict, first),
    ];
    let about_verdict =
        Value::from_iter(parts.iter().filter_map(Value::as_array).flatten().cloned());
    let verifier = &verdict.verifier;
    let tool = json!({ "type": "application", "name": verifier.name, "version": verifier.version });
    let title = record::title(verdict);
    json!({
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "serialNumber": serial_number(&about_verdict),
        "version": 1,
        "metadata": {
            "timestamp": verdict.subject.ended_at.strftime("%Y-%m-%dT%H:%M:%SZ").to_string(),
            "lifecycles": [{ "phase": "operations" }],
            "tools": { "components": [tool] },
            "component": { "type": "application", "bom-ref": "subject", "name": title },
            "properties": about_verdict,
        },
        "compositions": [{ "aggregate": "incomplete", "assemblies": ["subject"] }],
    })
}

/// The same verdict must give the same bill, so the number is not random. It is the start of the
/// SHA-256 of `metadata.properties` as JSON, which hold the digests of the verdict's inputs.
fn serial_number(about_verdict: &Value) -> String {
    let digest = Digest::of(about_verdict.to_string().as_bytes());
    let bytes = digest.bytes().first_chunk().copied().unwrap_or_default();
    uuid::Builder::from_custom_bytes(bytes)
        .into_uuid()
        .urn()
        .to_string()
}

fn verdict_properties(verdict: &Verdict) -> Value {
    let mut fields = vec![
        ("outcome", verdict.outcome.name().to_owned()),
        ("scope", verdict.scope.clone()),
    ];
    for limit in &verdict.not_covered {
        fields.push(("not-covered", limit.clone()));
    }
    for finding in &verdict.findings {
        fields.push(("finding", format!("{}: {}", finding.code, finding.message)));
    }
    for (key, value) in &verdict.labels {
        fields.push(("supplied-label", format!("{key}={value}")));
    }
    fields.extend(record::fields(verdict));
    let property = |(name, value)| json!({ "name": format!("distproof:{name}"), "value": value });
    fields.into_iter().map(property).collect()
}

/// Leaves out the properties that have no value.
fn properties<const N: usize>(pairs: [(&str, Option<&str>); N]) -> Value {
    let property = |(name, value): (&str, Option<&str>)| {
        let value = value.filter(|value| !value.is_empty())?;
        Some(json!({ "name": name, "value": value }))
    };
    pairs.into_iter().filter_map(property).collect()
}

fn hashes(digests: impl IntoIterator<Item = Digest>) -> Value {
    let hash = |sha256| json!({ "alg": "SHA-256", "content": sha256 });
    digests.into_iter().map(hash).collect()
}

fn packages<'a>(files: impl Iterator<Item = &'a File>, verdict: &'a Verdict) -> Packages<'a> {
    let mut by_system: BTreeMap<Option<System<'_>>, Vec<&File>> = BTreeMap::new();
    files.for_each(|file| {
        by_system
            .entry(System::of_file(file, verdict))
            .or_default()
            .push(file)
    });
    let mut packages = Packages::new();
    for (package, files) in by_system.into_values().flat_map(tally::packages) {
        let purl = purl(package, &files, verdict).unwrap_or_else(|| package.purl.clone());
        packages
            .entry(purl)
            .or_insert((package, Vec::new()))
            .1
            .extend(files);
    }
    packages
}

/// The URL of a system's package. Without `distro` and `upstream`, a scanner finds no advisory for
/// it, and does not say so.
fn purl(package: &Package, files: &[&File], verdict: &Verdict) -> Option<String> {
    let mut purl: PackageUrl<'_> = package.purl.parse().ok()?;
    let family = family::named(purl.ty()).filter(|family| family.package_manager().is_some())?;
    if let Some(system) = System::of_file(files.first()?, verdict) {
        purl.with_namespace(system.namespace().to_owned()).ok()?;
        purl.add_qualifier("distro", system.to_string()).ok()?;
    }
    if let Some(upstream) = family.upstream(package, source(files)?) {
        purl.add_qualifier("upstream", upstream).ok()?;
    }
    Some(purl.to_string())
}

/// Only a file that the package database claims says what its package was built from.
fn source<'a>(files: &[&'a File]) -> Option<(&'a str, &'a str)> {
    let claimed = files.iter().find(|file| file.source_package.is_some());
    claimed.or(files.first())?.source()
}

/// Unless one of its files was proved, a package's identity rests on the package database alone.
fn library(purl: &str, package: &Package, files: &[&File], verdict: &Verdict) -> Value {
    let has = |status: &Status| files.iter().any(|file| file.status == *status);
    let worst_first = [
        Status::Mismatch,
        Status::Unverified,
        Status::Pinned,
        Status::Locked,
        Status::Verified,
    ];
    let built = files.iter().find(|file| file.attestation.is_some());
    let attestation = built.and_then(|file| verdict.attestations.get(file.attestation?));
    let worst = worst_first.into_iter().find(has);
    let equals_a_member = |file: &&File| file.status == Status::Locked && file.chain.is_some();
    let is_proved = (has(&Status::Verified) || files.iter().any(equals_a_member))
        && !has(&Status::Mismatch)
        && !trust::observation_is_altered(verdict);
    let (technique, confidence, archives) = if is_proved {
        ("hash-comparison", 1.0, intact_archives(package, verdict))
    } else {
        ("manifest-analysis", 0.0, BTreeSet::new())
    };
    let method = json!({ "technique": technique, "confidence": confidence });
    let occurrences = Vec::from_iter(files.iter().map(|file| json!({ "location": file.path })));

    // Advisories are filed by source package, for which each scanner has its own properties.
    let family = family::of_purl(&package.purl);
    let has_sources = family.is_none_or(|family| family.environments().is_none());
    let (source_name, source_version) = source(files).filter(|_| has_sources).unwrap_or_default();
    let syft_type = family.and_then(|family| family.syft_metadata_type());
    json!({
        "type": "library",
        "bom-ref": purl,
        "name": package.name,
        "version": package.version,
        "purl": purl,
        "hashes": hashes(archives),
        "evidence": {
            "identity": [{ "field": "purl", "confidence": confidence, "methods": [method] }],
            "occurrences": occurrences,
        },
        "properties": properties([
            ("distproof:purl", Some(&*package.purl).filter(|own| *own != purl)),
            ("distproof:status", worst.map(Status::name)),
            ("distproof:builder", built.and_then(|file| file.builder.as_deref())),
            ("distproof:repository", attestation.and_then(|built| built.repository.as_deref())),
            ("distproof:commit", attestation.and_then(|built| built.commit.as_deref())),
            ("distproof:workflow", attestation.and_then(|built| built.workflow.as_deref())),
            ("syft:package:metadataType", syft_type),
            ("syft:metadata:source", Some(source_name)),
            ("syft:metadata:sourceVersion", Some(source_version)),
            ("aquasecurity:trivy:SrcName", Some(source_name)),
            ("aquasecurity:trivy:SrcVersion", Some(source_version)),
        ]),
    })
}

fn intact_archives(package: &Package, verdict: &Verdict) -> BTreeSet<Digest> {
    let steps = verdict.chains.iter().flat_map(|chain| &chain.steps);
    steps
        .filter(|step| step.kind == StepKind::Archive)
        .filter(|step| step.state == StepState::Intact && step.package.as_ref() == Some(package))
        .map(|step| step.sha256)
        .collect()
}

fn reference(file: &File) -> String {
    format!("file-{}", file.id)
}

fn observed_file(file: &File, purl: Option<&str>) -> Value {
    json!({
        "type": "file",
        "bom-ref": reference(file),
        "name": file.path,
        "hashes": hashes(file.sha256),
        "properties": properties([
            ("distproof:status", Some(file.status.name())),
            ("distproof:reason", file.reason.as_deref()),
            ("distproof:detail", Some(&file::why(file))),
            ("distproof:blocking", Some(&file.blocking.to_string())),
            ("distproof:package", purl),
        ]),
    })
}
