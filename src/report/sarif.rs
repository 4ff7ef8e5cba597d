//! Verdicts as SARIF 2.1.0: a run for each, and a result for all that is not simply verified.

use std::collections::BTreeSet;
use std::io::{self, Write};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde::Serialize;
use serde_json::{Value, json};

use super::facts::tally::Standing;
use super::facts::{file, headline, trust};
use super::json::Streamed;
use super::{Replayed, Unread};
use crate::encoding::digest::Digest;
use crate::messages::text::printable;
use crate::verify::layout;
use crate::verify::reason::Reason;
use crate::verify::verdict::{File, Verdict};

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Error,
    Note,
    /// It only informs.
    None,
}

/// What SARIF calls a result.
struct Alert<'a> {
    rule: &'a str,
    level: Level,
    text: String,
    file: Option<&'a File>,
}

#[derive(Serialize)]
struct Log<Runs> {
    #[serde(rename = "$schema")]
    schema: &'static str,
    runs: Runs,
    version: &'static str,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Run<Artifacts, Results> {
    Failed(Value),
    Judged {
        artifacts: Artifacts,
        results: Results,
        #[serde(flatten)]
        rest: Value,
    },
}

pub(super) fn render(results: &[Replayed], out: &mut dyn Write) -> io::Result<()> {
    let runs = results.iter().map(|replayed| match replayed {
        Err(unread) => Run::Failed(failed_run(unread)),
        Ok(verdict) => {
            let alerts = alerts(verdict);
            Run::Judged {
                artifacts: Streamed(verdict.files.iter().map(artifact)),
                rest: about_run(verdict, alerts.clone()),
                results: Streamed(alerts.map(|alert| result(&alert))),
            }
        }
    });
    let log = Log {
        schema: SCHEMA,
        runs: Streamed(runs),
        version: "2.1.0",
    };
    super::json::line(&log, out)
}

fn driver() -> Value {
    json!({ "name": env!("CARGO_PKG_NAME"), "version": env!("CARGO_PKG_VERSION") })
}

fn failed_run(unread: &Unread) -> Value {
    let text = unread.error.to_string();
    let alert = Alert {
        rule: "could-not-run",
        level: Level::Error,
        text,
        file: None,
    };
    json!({
        "tool": { "driver": driver() },
        "invocations": [{ "executionSuccessful": false }],
        "results": [result(&alert)],
    })
}

fn about_run<'a>(verdict: &Verdict, alerts: impl Iterator<Item = Alert<'a>>) -> Value {
    let rules: BTreeSet<&str> = alerts.map(|alert| alert.rule).collect();
    let mut driver = driver();
    driver["rules"] = rules.into_iter().map(rule).collect();
    let mut properties = json!({
        "outcome": verdict.outcome,
        "headline": headline::plain(verdict),
        "scope": verdict.scope,
        "notCovered": verdict.not_covered,
        "suppliedLabels": verdict.labels,
        "observation": verdict.observation,
        "bundle": verdict.bundle,
        "policy": verdict.policy,
    });
    if let Some(warning) = trust::custody_warning(verdict) {
        properties["custodyWarning"] = warning.into();
    }
    json!({
        "tool": { "driver": driver },
        "invocations": [{ "executionSuccessful": true }],
        "properties": properties,
    })
}

fn alerts(verdict: &Verdict) -> impl Iterator<Item = Alert<'_>> + Clone {
    let findings = verdict
        .findings
        .iter()
        .filter(|finding| finding.files.is_empty());
    let findings = findings.map(|finding| Alert {
        rule: &finding.code,
        level: if finding.matters() {
            Level::Error
        } else {
            Level::Note
        },
        text: finding.message.clone(),
        file: None,
    });
    let files = file::worst_first(verdict)
        .into_iter()
        .filter_map(about_file);
    let limits = verdict.not_covered.iter().map(|limit| Alert {
        rule: "not-covered",
        level: Level::None,
        text: limit.clone(),
        file: None,
    });
    findings.chain(files).chain(limits)
}

fn about_file(file: &File) -> Option<Alert<'_>> {
    let text = || {
        format!(
            "{} is {}: {}.",
            file.path,
            file::state(file),
            file::why(file)
        )
    };
    let (level, text) = match Standing::of(file) {
        Standing::Verified | Standing::Locked => return None,
        Standing::Blocking => (Level::Error, format!("{} {}", text(), file.advice())),
        Standing::Pinned | Standing::Excused | Standing::NotRequired => (Level::Note, text()),
    };
    Some(Alert {
        rule: file::code(file),
        level,
        text,
        file: Some(file),
    })
}

/// Code scanning services want a location for every result, and tell alerts apart by their
/// fingerprints.
fn result(alert: &Alert<'_>) -> Value {
    let (artifact, subject) = match alert.file {
        Some(file) => (location(file), &file.path),
        None => (json!({ "uri": "observation.json" }), &alert.text),
    };
    let place = json!({ "artifactLocation": artifact, "region": { "startLine": 1 } });
    let mut result = json!({
        "ruleId": alert.rule,
        "level": alert.level,
        "message": message(&alert.text),
        "locations": [{ "physicalLocation": place }],
        "partialFingerprints": { "subject/v1": Digest::of(subject.as_bytes()) },
    });
    if alert.level == Level::None {
        result["kind"] = "informational".into();
    }
    result
}

fn rule(code: &str) -> Value {
    let mut rule = json!({ "id": code, "shortDescription": { "text": code.replace('-', " ") } });
    if let Some(reason) = Reason::named(code) {
        rule["fullDescription"] = message(&format!("Unverified: {}.", reason.meaning()));
        rule["help"] = message(reason.next_step());
    }
    rule
}

fn artifact(file: &File) -> Value {
    let mut artifact = json!({
        "location": location(file),
        "properties": { "status": file.status },
    });
    if let Some(sha256) = file.sha256 {
        artifact["hashes"] = json!({ "sha-256": sha256 });
    }
    if let Some(package) = &file.package {
        artifact["properties"]["purl"] = package.purl.as_str().into();
    }
    artifact
}

fn location(file: &File) -> Value {
    const ENCODED: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'/')
        .remove(b'.')
        .remove(b'-')
        .remove(b'_')
        .remove(b'~');
    let path = layout::relative(&file.path_bytes());
    json!({ "uri": format!("file:///{}", percent_encode(&path, ENCODED)), "index": file.id })
}

/// SARIF 3.11.5 and 3.11.6: braces would be placeholders, and brackets links.
fn message(text: &str) -> Value {
    let text = printable(text)
        .replace('\\', "\\\\")
        .replace('[', "\\[")
        .replace(']', "\\]");
    json!({ "text": text.replace('{', "{{").replace('}', "}}") })
}
