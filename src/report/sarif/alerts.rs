//! What SARIF calls results: all that is not simply verified.

use std::collections::HashMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde::Serialize;
use serde_json::{Value, json};

use crate::encoding::digest::Digest;
use crate::messages::text::{counted, printable};
use crate::report::Replayed;
use crate::report::facts::file;
use crate::report::facts::tally::Standing;
use crate::verify::layout;
use crate::verify::reason::Reason;
use crate::verify::verdict::{File, Finding, Verdict};

pub(super) const NOT_COVERED: &str = "not-covered";
const COULD_NOT_RUN: &str = "could-not-run";
const MORE_RESULTS: &str = "more-results";

/// The worst comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Error,
    Note,
}

enum Topic<'a> {
    File(&'a File),
    Finding(&'a Finding),
    /// A rule of this format's own, and the text.
    Report(&'static str, String),
}

pub(super) struct Alert<'a> {
    topic: Topic<'a>,
    level: Level,
    /// Its bundle's path, if the run has several.
    bundle: Option<&'a str>,
    /// How many earlier alerts of the run have the same rule and place.
    repeats: usize,
}

/// The alerts of one run, errors first. If there are more than `most`, the last counts the others.
pub(super) fn of(results: &[Replayed], most: usize) -> Vec<Alert<'_>> {
    let mut alerts = Vec::new();
    for result in results {
        let (path, topics) = match result {
            Ok(verdict) => (verdict.bundle.path.as_deref(), topics(verdict)),
            Err(unread) => {
                let topic = Topic::Report(COULD_NOT_RUN, unread.error.to_string());
                (Some(&*unread.path), vec![(Level::Error, topic)])
            }
        };
        let bundle = path.filter(|_| results.len() > 1);
        alerts.extend(topics.into_iter().map(|(level, topic)| Alert {
            topic,
            level,
            bundle,
            repeats: 0,
        }));
    }
    alerts.sort_by_key(|alert| alert.level);
    if alerts.len() > most {
        let others = alerts.split_off(most.saturating_sub(1));
        let errors = others
            .iter()
            .filter(|alert| alert.level == Level::Error)
            .count();
        let text = format!(
            "There is no room for {}, of which {errors} block a pass.",
            counted(others.len(), "more result")
        );
        alerts.push(Alert {
            topic: Topic::Report(MORE_RESULTS, text),
            level: if errors > 0 {
                Level::Error
            } else {
                Level::Note
            },
            bundle: None,
            repeats: 0,
        });
    }
    let mut seen: HashMap<Digest, usize> = HashMap::new();
    for alert in &mut alerts {
        alert.repeats = *seen
            .entry(alert.identity())
            .and_modify(|repeats| *repeats += 1)
            .or_default();
    }
    alerts
}

fn topics(verdict: &Verdict) -> Vec<(Level, Topic<'_>)> {
    let level = |is_error: bool| if is_error { Level::Error } else { Level::Note };
    let findings = verdict
        .findings
        .iter()
        .filter(|finding| finding.files.is_empty());
    let findings = findings.map(|finding| (level(finding.matters()), Topic::Finding(finding)));
    let files = file::worst_first(verdict)
        .into_iter()
        .filter(|file| !Standing::of(file).is_proved());
    let files = files.map(|file| {
        (
            level(Standing::of(file) == Standing::Blocking),
            Topic::File(file),
        )
    });
    findings.chain(files).collect()
}

impl<'a> Alert<'a> {
    pub(super) fn rule(&self) -> &'a str {
        match self.topic {
            Topic::File(file) => file::code(file),
            Topic::Finding(finding) => &finding.code,
            Topic::Report(rule, _) => rule,
        }
    }

    fn file(&self) -> Option<&'a File> {
        match self.topic {
            Topic::File(file) => Some(file),
            Topic::Finding(_) | Topic::Report(..) => None,
        }
    }

    /// It leaves out the text, which holds process IDs and times, so that it lasts from run to run.
    fn identity(&self) -> Digest {
        let place = self.file().map_or("", |file| &file.path);
        Digest::of(
            [self.rule(), self.bundle.unwrap_or_default(), place]
                .join("\0")
                .as_bytes(),
        )
    }

    fn text(&self) -> String {
        match &self.topic {
            Topic::File(file) => {
                let state = format!(
                    "{} is {}: {}.",
                    file.path,
                    file::state(file),
                    file::why(file)
                );
                match self.level {
                    Level::Error => format!("{state} {}", file.advice()),
                    Level::Note => state,
                }
            }
            Topic::Finding(finding) => finding.message.clone(),
            Topic::Report(_, text) => text.clone(),
        }
    }

    /// Code scanning services want a location for every result. It points into the run's list of
    /// artifacts only if that list is whole.
    pub(super) fn result(&self, has_all_artifacts: bool) -> Value {
        let text = self.text();
        let (mut artifact, subject) = match self.file() {
            Some(file) => (location(file), &file.path),
            None => (json!({ "uri": "observation.json" }), &text),
        };
        if let Some(file) = self.file().filter(|_| has_all_artifacts) {
            artifact["index"] = file.id.into();
        }
        let place = json!({ "artifactLocation": artifact, "region": { "startLine": 1 } });
        let bundle = self
            .bundle
            .map(|path| format!("{path}: "))
            .unwrap_or_default();
        json!({
            "ruleId": self.rule(),
            "level": self.level,
            "message": message(&format!("{bundle}{text}")),
            "locations": [{ "physicalLocation": place }],
            "partialFingerprints": {
                "primaryLocationLineHash": format!("{:.16}:{}", self.identity().to_string(), self.repeats + 1),
                "subject/v1": Digest::of(subject.as_bytes()),
            },
        })
    }
}

pub(super) fn rule(code: &str) -> Value {
    let words = code.replace('-', " ");
    let (description, help) = match (Reason::named(code), code) {
        (Some(reason), _) => (
            format!("Unverified: {}.", reason.meaning()),
            reason.next_step(),
        ),
        (None, "pinned") => (
            "The policy names the file's hash. No signature stands behind it.".to_owned(),
            "Nothing needs doing while the policy's reason holds.",
        ),
        (None, NOT_COVERED) => (
            "Something that the method cannot see.".to_owned(),
            "Take it into account before you rely on a pass.",
        ),
        (None, COULD_NOT_RUN) => (
            "A bundle could not be replayed, so nothing is known of its run.".to_owned(),
            "The result names the cause and the next step.",
        ),
        (None, MORE_RESULTS) => (
            "The verdict has more results than code scanning takes.".to_owned(),
            "Read the JSON or HTML report, which has them all.",
        ),
        (None, _) => (
            format!("The verdict has the finding \"{words}\"."),
            "The result says what was found. distproof's manual explains each finding and what to \
             do about it, in docs/verdicts.md.",
        ),
    };
    json!({
        "id": code,
        "shortDescription": { "text": words },
        "fullDescription": message(&description),
        "help": message(help),
    })
}

pub(super) fn artifact(file: &File) -> Value {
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
    json!({ "uri": format!("file:///{}", percent_encode(&path, ENCODED)) })
}

/// SARIF 3.11.5 and 3.11.6: braces would be placeholders, and brackets links.
pub(super) fn message(text: &str) -> Value {
    let text = printable(text)
        .replace('\\', "\\\\")
        .replace('[', "\\[")
        .replace(']', "\\]");
    json!({ "text": text.replace('{', "{{").replace('}', "}}") })
}
