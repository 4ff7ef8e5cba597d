//! `distproof replay`.

use std::io::{BufReader, Read};
use std::path::PathBuf;

use jiff::Timestamp;
use serde::Deserialize;

use super::judging::Reporting;
use super::ledger::Recording;
use super::replaying::Replaying;
use super::terminal::Terminal;
use super::{Exit, batch};
use crate::messages::error::{Error, Result};
use crate::messages::progress::Progress;
use crate::resources::limits;
use crate::store::Batch;
use crate::verify::bundle::Bundle;
use crate::verify::trust::Purpose;
use crate::verify::verdict::{ObservationIdentity, Outcome, PolicyIdentity, Summary, Verdict};

/// Judge bundles offline: no network, no other program, no file of this machine's package system
#[derive(clap::Args)]
#[command(after_help = "\
The policy and the verdict stored in a bundle are never believed.

Examples:
  distproof replay run.bundle --observation-digest sha256:HEX
  distproof replay run.tar --policy audit.toml --format json
  distproof replay archive/ --store evidence/ --observation-digests digests.txt")]
pub(super) struct Arguments {
    /// Bundles, or folders of them; with several, each gets one line and the exit status is the worst of theirs
    #[arg(value_name = "BUNDLE", required = true)]
    bundles: Vec<PathBuf>,
    #[command(flatten)]
    replaying: Replaying,
    #[command(flatten)]
    reporting: Reporting,
    #[command(flatten)]
    recording: Recording,
}

pub(super) fn run(arguments: &Arguments, terminal: &Terminal) -> Result<Exit> {
    conclude(arguments, terminal).inspect_err(|_| arguments.reporting.warn_of_old_reports(terminal))
}

fn conclude(arguments: &Arguments, terminal: &Terminal) -> Result<Exit> {
    let Arguments {
        replaying,
        reporting,
        recording,
        ..
    } = arguments;
    let batch = Batch::find(&arguments.bundles)?;
    reporting.check(&replaying.judging, &batch.bundles)?;
    if batch.bundles.len() > 1 && recording.names_one_run() {
        return Err(Error::new(
            "--run-id is for one bundle",
            "Leave it out, and each run is named by its observation.",
        ));
    }
    recording.check(false, terminal)?;
    let (false, [path]) = (batch.from_folder, &batch.bundles[..]) else {
        let (judge, cache) = (
            replaying.prepare(batch.bundles.len())?,
            replaying
                .judging
                .caching
                .open_unless(recording.purpose(), terminal),
        );
        let mut derived = cache.derived();
        batch::foresee(&batch, &mut derived);
        let exit = batch::run(
            &batch,
            &|path| Ok(judge.replay(path, &derived)?.0),
            reporting,
            recording,
            terminal,
        )?;
        if let unmet @ 1.. = judge.unmet_digests() {
            terminal.notice(&format!("no bundle here has {unmet} of the listed digests; if this is the whole archive, some are missing"));
        }
        return Ok(exit);
    };
    let (verdict, bundle) = replaying.one(path, recording.purpose(), terminal)?;
    let (exit, reproduction, results) = (
        Exit::from(&verdict),
        reproduction(&bundle, &verdict),
        [Ok(verdict)],
    );
    let mut errors = Vec::from_iter(reporting.print(&results, terminal).err());
    reproduction.iter().for_each(|line| terminal.say(line));
    errors.extend(recording.record_all(&results, terminal));
    errors.extend(reporting.write_reports(&results));
    Ok(exit.despite(errors, terminal))
}

/// Says whether the verdict in the bundle is the one just reached. The bundle's digest does not
/// cover that file, so this stays out of the verdict.
fn reproduction(bundle: &Bundle, verdict: &Verdict) -> Option<String> {
    #[derive(Deserialize)]
    struct Stored {
        outcome: Outcome,
        summary: Summary,
        policy: PolicyIdentity,
        observation: ObservationIdentity,
        purpose: Purpose,
        evaluated_at: Timestamp,
    }
    let stored = bundle
        .stored_verdict()?
        .ok()
        .map(|reader| BufReader::new(reader.take(limits::OBSERVATION.most)));
    let Some(stored) = stored.and_then(|reader| serde_json::from_reader::<_, Stored>(reader).ok())
    else {
        return Some("The verdict stored in the bundle cannot be read.".to_owned());
    };
    let same = (stored.outcome, &stored.summary) == (verdict.outcome, &verdict.summary);
    // Time can leave a question open, and never contradicts a file.
    let time_may_explain = stored.evaluated_at != verdict.evaluated_at
        && ![stored.outcome, verdict.outcome].contains(&Outcome::Fail);
    let relation = match (
        stored.observation.sha256 == verdict.observation.sha256,
        stored.policy.sha256 == verdict.policy.sha256,
        same,
    ) {
        (false, ..) => "does NOT reproduce: it is about another observation",
        (_, true, true) => "reproduces",
        (_, true, false) if stored.purpose == verdict.purpose && time_may_explain => &format!(
            "differs, as it may at another time; add --at {} to test it",
            stored.evaluated_at
        ),
        (_, true, false) if stored.purpose == verdict.purpose => "does NOT reproduce",
        (_, false, true) => "reproduces, though it was reached under another policy",
        _ => "differs, as it may: it was reached under another policy or purpose",
    };
    Some(format!(
        "The verdict stored in the bundle ({}, {} verified) {relation}.",
        stored.outcome.name(),
        stored.summary.verified
    ))
}
