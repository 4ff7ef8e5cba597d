//! Verdicts as SARIF 2.1.0, within what GitHub's code scanning accepts.

mod alerts;

use std::collections::BTreeSet;
use std::io::{self, Write};

use flate2::write::GzEncoder;
use serde::Serialize;
use serde_json::{Value, json};

use self::alerts::{Alert, NOT_COVERED, message};
use super::Replayed;
use super::facts::{headline, trust};
use super::json::Streamed;
use crate::verify::verdict::Verdict;

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";

/// A larger batch becomes one run.
const MOST_RUNS: usize = 20;
const MOST_RESULTS: usize = 25_000;
/// The limit is 10 MB, and the uploader adds a little to each run.
const MOST_GZIPPED: u64 = 9_000_000;

/// How much each run may list.
#[derive(Clone, Copy)]
struct Room {
    results: usize,
    /// Artifacts, or bundles, and statements of what is not covered.
    others: usize,
}

#[derive(Serialize)]
struct Log<Runs> {
    #[serde(rename = "$schema")]
    schema: &'static str,
    runs: Runs,
    version: &'static str,
}

#[derive(Serialize)]
struct Run<Artifacts, Results> {
    artifacts: Artifacts,
    results: Results,
    #[serde(flatten)]
    rest: Value,
}

/// Keeps nothing but the number of bytes.
#[derive(Default)]
struct Counter(u64);

impl Write for Counter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Until the log is small enough, it loses artifacts, and then results.
pub(super) fn render(results: &[Replayed], out: &mut dyn Write) -> io::Result<()> {
    let files = results.iter().flatten().map(|verdict| verdict.files.len());
    let mut room = Room {
        results: MOST_RESULTS,
        others: files.max().unwrap_or(0).max(MOST_RESULTS),
    };
    while room.results > 1 && gzipped_size(results, room)? > MOST_GZIPPED {
        if room.others > room.results {
            room.others /= 2;
        } else {
            room.results /= 2;
        }
    }
    write(results, room, out)
}

fn gzipped_size(results: &[Replayed], room: Room) -> io::Result<u64> {
    let mut encoder = io::BufWriter::new(GzEncoder::new(
        Counter::default(),
        flate2::Compression::new(2),
    ));
    write(results, room, &mut encoder)?;
    Ok(encoder.into_inner()?.finish()?.0)
}

fn write(results: &[Replayed], room: Room, out: &mut dyn Write) -> io::Result<()> {
    let has_distinct_paths =
        BTreeSet::from_iter(results.iter().map(path_of)).len() == results.len();
    let in_a_run = if results.len() <= MOST_RUNS && has_distinct_paths {
        1
    } else {
        results.len()
    };
    let runs = Vec::from_iter(
        results
            .chunks(in_a_run)
            .map(|some| (some, alerts::of(some, room.results))),
    );
    let is_one_of_several = runs.len() > 1;
    let runs = runs.iter().map(|(results, alerts)| {
        let files = match results {
            [Ok(verdict)] => &verdict.files[..],
            _ => &[],
        };
        let has_all_artifacts = !files.is_empty() && files.len() <= room.others;
        let mut rest = about_run(results, alerts, room);
        if let left_out @ 1.. = files.len().saturating_sub(room.others) {
            rest["properties"]["artifactsLeftOut"] = left_out.into();
        }
        if let ([result], true) = (results, is_one_of_several) {
            // What stands before the last slash is the category, which no two runs may share.
            rest["automationDetails"] = json!({ "id": format!("distproof/{}/", path_of(result)) });
        }
        Run {
            artifacts: Streamed(files.iter().take(room.others).map(alerts::artifact)),
            results: Streamed(
                alerts
                    .iter()
                    .map(move |alert| alert.result(has_all_artifacts)),
            ),
            rest,
        }
    });
    let log = Log {
        schema: SCHEMA,
        runs: Streamed(runs),
        version: "2.1.0",
    };
    super::json::line(&log, out)
}

fn path_of(result: &Replayed) -> &str {
    match result {
        Ok(verdict) => verdict.bundle.path.as_deref().unwrap_or_default(),
        Err(unread) => &unread.path,
    }
}

fn about_run(results: &[Replayed], alerts: &[Alert<'_>], room: Room) -> Value {
    let rules: BTreeSet<&str> = alerts.iter().map(Alert::rule).collect();
    let limits = BTreeSet::from_iter(
        results
            .iter()
            .flatten()
            .flat_map(|verdict| &verdict.not_covered),
    );
    let notification = |limit: &String| json!({ "descriptor": { "id": NOT_COVERED }, "level": "note", "message": message(limit) });
    let properties = match results {
        [Ok(verdict)] => properties(verdict),
        [Err(_)] => json!({}),
        _ => {
            json!({ "bundles": Value::from_iter(results.iter().flatten().take(room.others).map(identity)) })
        }
    };
    json!({
        "tool": { "driver": {
            "name": env!("CARGO_PKG_NAME"),
            "version": env!("CARGO_PKG_VERSION"),
            "rules": Value::from_iter(rules.into_iter().map(alerts::rule)),
            "notifications": [alerts::rule(NOT_COVERED)],
        } },
        "invocations": [{
            "executionSuccessful": results.iter().any(Result::is_ok),
            "toolExecutionNotifications": Value::from_iter(limits.into_iter().take(room.others).map(notification)),
        }],
        "properties": properties,
    })
}

fn identity(verdict: &Verdict) -> Value {
    let mut identity = json!({
        "outcome": verdict.outcome,
        "headline": headline::plain(verdict),
        "suppliedLabels": verdict.labels,
        "observation": verdict.observation,
        "bundle": verdict.bundle,
        "policy": verdict.policy,
    });
    if let Some(warning) = trust::custody_warning(verdict) {
        identity["custodyWarning"] = warning.into();
    }
    identity
}

fn properties(verdict: &Verdict) -> Value {
    let mut properties = identity(verdict);
    properties["scope"] = json!(verdict.scope);
    properties["notCovered"] = json!(verdict.not_covered);
    properties
}
