//! Verdicts as SARIF 2.1.0: a run for each, and a result for all that is not simply verified.

use std::collections::BTreeMap;
use std::io::{self, Write};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};

use super::{Replayed, facts};
use crate::encoding::digest::Digest;
use crate::messages::text::printable;
use crate::verify::reason::Reason;
use crate::verify::verdict::{File, Status, Verdict};

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";

/// SARIF 3.11.5 and 3.11.6: braces would be placeholders, and brackets links.
fn message(text: &str) -> Value {
    let text = printable(text)
        .replace('\\', "\\\\")
        .replace('[', "\\[")
        .replace(']', "\\]");
    json!({ "text": text.replace('{', "{{").replace('}', "}}") })
}

fn uri(file: &File) -> String {
    const KEPT: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'/')
        .remove(b'.')
        .remove(b'-')
        .remove(b'_')
        .remove(b'~');
    format!(
        "file:///{}",
        percent_encode(&crate::verify::layout::relative(&file.path_bytes()), KEPT)
    )
}

fn result(code: &str, level: &str, text: &str, file: Option<&File>) -> Value {
    let mut result = json!({ "ruleId": code, "level": level, "message": message(text) });
    if level == "none" {
        result["kind"] = "informational".into();
    }
    // Code scanning services want a location for every result, and tell alerts apart by the fingerprint.
    let artifact = file.map_or_else(
        || json!({ "uri": "observation.json" }),
        |file| json!({ "uri": uri(file), "index": file.id }),
    );
    result["locations"] = json!([{ "physicalLocation": { "artifactLocation": artifact, "region": { "startLine": 1 } } }]);
    result["partialFingerprints"] =
        json!({ "subject/v1": Digest::of(file.map_or(text, |file| &file.path).as_bytes()) });
    result
}

fn results(verdict: &Verdict) -> Vec<Value> {
    let general = verdict
        .findings
        .iter()
        .filter(|finding| finding.files.is_empty())
        .map(|finding| {
            let level = if finding.matters() { "error" } else { "note" };
            result(&finding.code, level, &finding.message, None)
        });
    let files = facts::worst_first(verdict)
        .into_iter()
        .filter(|file| file.blocking || file.status != Status::Verified)
        .map(|file| {
            let (level, next_step) = if file.blocking {
                ("error", facts::next_step(file))
            } else {
                ("note", "")
            };
            let text = format!(
                "{} is {}: {}. {next_step}",
                file.path,
                facts::state(file),
                facts::why(file)
            );
            result(facts::code(file), level, text.trim_end(), Some(file))
        });
    general
        .chain(files)
        .chain(
            verdict
                .not_covered
                .iter()
                .map(|limit| result("not-covered", "none", limit, None)),
        )
        .collect()
}

fn rule(code: &str) -> Value {
    let mut rule = json!({ "id": code, "shortDescription": { "text": code.replace('-', " ") } });
    if let Some(reason) = Reason::named(code) {
        (rule["fullDescription"], rule["help"]) = (
            message(&format!("Unverified: {}.", reason.meaning())),
            message(reason.next_step()),
        );
    }
    rule
}

fn run(replayed: &Replayed) -> Value {
    let mut driver =
        json!({ "name": env!("CARGO_PKG_NAME"), "version": env!("CARGO_PKG_VERSION") });
    let verdict = match replayed {
        Ok(verdict) => verdict,
        Err(unread) => {
            let failure = result("could-not-run", "error", &unread.error.to_string(), None);
            return json!({ "tool": { "driver": driver }, "invocations": [{ "executionSuccessful": false }], "results": [failure] });
        }
    };
    let results = results(verdict);
    let rules: BTreeMap<&str, Value> = results
        .iter()
        .filter_map(|result| result["ruleId"].as_str())
        .map(|code| (code, rule(code)))
        .collect();
    driver["rules"] = rules.into_values().collect();
    let artifact = |file: &File| {
        let mut artifact = json!({ "location": { "uri": uri(file), "index": file.id }, "properties": { "status": file.status } });
        file.sha256
            .iter()
            .for_each(|sha256| artifact["hashes"] = json!({ "sha-256": sha256 }));
        file.package
            .iter()
            .for_each(|package| artifact["properties"]["purl"] = package.purl.as_str().into());
        artifact
    };
    json!({
        "tool": { "driver": driver },
        "invocations": [{ "executionSuccessful": true }],
        "artifacts": verdict.files.iter().map(artifact).collect::<Value>(),
        "results": results,
        "properties": {
            "outcome": verdict.outcome,
            "scope": verdict.scope,
            "notCovered": verdict.not_covered,
            "suppliedLabels": verdict.labels,
            "observation": verdict.observation,
            "bundle": verdict.bundle,
            "policy": verdict.policy,
        },
    })
}

pub(super) fn render(results: &[Replayed], out: &mut dyn Write) -> io::Result<()> {
    super::json::line(
        &json!({ "$schema": SCHEMA, "version": "2.1.0", "runs": results.iter().map(run).collect::<Value>() }),
        out,
    )
}
