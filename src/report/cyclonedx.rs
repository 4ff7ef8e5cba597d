//! A verdict as a CycloneDX 1.6 bill of what really ran. It is marked incomplete, as the method is.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use serde_json::{Value, json};

use super::{Replayed, facts};
use crate::encoding::digest::Digest;
use crate::verify::verdict::{File, Package, Root, Status, Verdict};

fn properties<'a>(pairs: impl IntoIterator<Item = (&'a str, Option<String>)>) -> Value {
    pairs
        .into_iter()
        .filter_map(|(name, value)| {
            Some(json!({ "name": name, "value": value.filter(|value| !value.is_empty())? }))
        })
        .collect()
}

fn file(file: &File) -> Value {
    json!({
        "type": "file",
        "bom-ref": format!("file-{}", file.id),
        "name": file.path,
        "hashes": Vec::from_iter(file.sha256.map(|sha256| json!({ "alg": "SHA-256", "content": sha256 }))),
        "properties": properties([
            ("distproof:status", Some(file.status.name().to_owned())),
            ("distproof:reason", file.reason.clone()),
            ("distproof:detail", Some(facts::why(file))),
            ("distproof:blocking", Some(file.blocking.to_string())),
            ("distproof:package", file.package.as_ref().map(|package| package.purl.clone())),
        ]),
    })
}

/// Only a package of which a file was proved is identified by more than its database's word.
fn package(package: &Package, files: &[&File], verdict: &Verdict) -> Value {
    let statuses: BTreeSet<&str> = files.iter().map(|file| file.status.name()).collect();
    let status = ["mismatch", "unverified", "pinned", "verified"]
        .into_iter()
        .find(|status| statuses.contains(status));
    let proved = files.iter().any(|file| file.status == Status::Verified)
        && status != Some("mismatch")
        && !facts::is_forged(verdict);
    let (technique, confidence) = if proved {
        ("hash-comparison", 1.0)
    } else {
        ("manifest-analysis", 0.0)
    };
    let archives = verdict
        .chains
        .iter()
        .flat_map(|chain| &chain.indexes)
        .flat_map(|index| &index.archives);
    let hashes: BTreeSet<Digest> = archives
        .filter(|archive| proved && archive.state == "intact" && archive.package == *package)
        .map(|archive| archive.sha256)
        .collect();
    // Advisories are filed by source package, for which each scanner has its own property.
    let (name, version) = files
        .iter()
        .find_map(|file| file.source())
        .unwrap_or((&package.name, &package.version));
    json!({
        "type": "library",
        "bom-ref": package.purl,
        "name": package.name,
        "version": package.version,
        "purl": package.purl,
        "hashes": hashes.iter().map(|sha256| json!({ "alg": "SHA-256", "content": sha256 })).collect::<Value>(),
        "evidence": {
            "identity": [{ "field": "purl", "confidence": confidence, "methods": [{ "technique": technique, "confidence": confidence }] }],
            "occurrences": files.iter().map(|file| json!({ "location": file.path })).collect::<Value>(),
        },
        "properties": properties([
            ("distproof:status", status),
            ("syft:package:metadataType", Some("dpkg-db-entry")),
            ("syft:metadata:source", Some(name)),
            ("syft:metadata:sourceVersion", Some(version)),
            ("aquasecurity:trivy:SrcName", Some(name)),
            ("aquasecurity:trivy:SrcVersion", Some(version)),
        ].map(|(name, value)| (name, value.map(str::to_owned)))),
    })
}

/// Scanners choose their advisories by it.
fn system(root: &Root) -> Option<(String, Value)> {
    let (name, version) = (
        root.distribution.as_ref()?.split(' ').next()?,
        root.version.as_ref()?,
    );
    let reference = format!("system-{name}-{version}");
    let known = properties([
        ("syft:distro:id", Some(name.to_owned())),
        ("syft:distro:versionID", Some(version.clone())),
    ]);
    Some((
        reference.clone(),
        json!({ "type": "operating-system", "bom-ref": reference, "name": name, "version": version, "properties": known }),
    ))
}

pub(super) fn render(result: &Replayed, out: &mut dyn Write) -> io::Result<()> {
    let verdict = match result {
        Ok(verdict) => verdict,
        Err(unread) => {
            let metadata = json!({ "properties": properties([("distproof:error", Some(unread.error.to_string()))]) });
            let empty = json!({ "bomFormat": "CycloneDX", "specVersion": "1.6", "metadata": metadata, "compositions": [{ "aggregate": "unknown" }] });
            return super::json::line(&empty, out);
        }
    };
    let mut packages: BTreeMap<&str, (&Package, Vec<&File>)> = BTreeMap::new();
    for (file, package) in verdict
        .files
        .iter()
        .filter_map(|file| Some((file, file.package.as_ref()?)))
    {
        packages
            .entry(&package.purl)
            .or_insert_with(|| (package, Vec::new()))
            .1
            .push(file);
    }
    let systems: BTreeMap<String, Value> =
        verdict.subject.roots.iter().filter_map(system).collect();
    let components = systems.into_values().chain(
        packages
            .values()
            .map(|(own, files)| package(own, files, verdict)),
    );
    let components: Vec<Value> = components.chain(verdict.files.iter().map(file)).collect();

    let record = facts::of_run(&verdict.subject)
        .into_iter()
        .chain(facts::identities(verdict));
    let notes: Vec<(String, String)> = [
        ("outcome", verdict.outcome.name().to_owned()),
        ("scope", verdict.scope.clone()),
    ]
    .into_iter()
    .chain(
        verdict
            .not_covered
            .iter()
            .map(|limit| ("not-covered", limit.clone())),
    )
    .chain(
        verdict
            .findings
            .iter()
            .map(|finding| ("finding", format!("{}: {}", finding.code, finding.message))),
    )
    .chain(
        verdict
            .labels
            .iter()
            .map(|(key, value)| ("supplied-label", format!("{key}={value}"))),
    )
    .chain(record)
    .map(|(name, value)| (format!("distproof:{name}"), value))
    .collect();
    // The same verdict gives the same bill, so its serial number is derived and not drawn.
    let seed = Digest::of(format!("{notes:?}").as_bytes());
    let serial =
        uuid::Builder::from_custom_bytes(seed.bytes().first_chunk().copied().unwrap_or_default())
            .into_uuid();
    let bill = json!({
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "serialNumber": serial.urn().to_string(),
        "version": 1,
        "metadata": {
            "timestamp": verdict.subject.ended_at.strftime("%Y-%m-%dT%H:%M:%SZ").to_string(),
            "lifecycles": [{ "phase": "operations" }],
            "tools": { "components": [{ "type": "application", "name": verdict.verifier.name, "version": verdict.verifier.version }] },
            "component": { "type": "application", "bom-ref": "subject", "name": facts::title(verdict) },
            "properties": properties(notes.iter().map(|(name, value)| (name.as_str(), Some(value.clone())))),
        },
        "dependencies": [{ "ref": "subject", "dependsOn": components.iter().map(|component| &component["bom-ref"]).collect::<Vec<_>>() }],
        "components": components,
        "compositions": [{ "aggregate": "incomplete", "assemblies": ["subject"] }],
    });
    super::json::line(&bill, out)
}
