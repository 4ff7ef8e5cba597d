//! `distproof replay`.

use std::path::PathBuf;

use super::judging::Reporting;
use super::ledger::Recording;
use super::replaying::Replaying;
use super::terminal::Terminal;
use super::{Exit, batch};
use crate::messages::error::{Error, Result};
use crate::messages::progress::Progress;
use crate::store::{Batch, Workload};
use crate::verify::bundle::reproduction::Reproduction;

/// Judge bundles offline: no network, no other program, no file of this machine's package system
#[derive(clap::Args)]
#[command(after_help = "\
The policy and the verdict stored in a bundle are never believed.

Examples:
  distproof replay run.bundle --observation-digest sha256:HEX
  distproof replay run.tar --policy audit.toml --format json
  distproof replay archive/ --store evidence/ --observation-digests digests.txt")]
pub(super) struct Arguments {
    /// Bundles, or folders of them; with several, each gets one line and the exit status is the
    /// worst of theirs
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
        let memo = cache.memo(Workload::Batch(batch.package_names()));
        let exit = batch::run(
            &batch,
            &|path| Ok(judge.replay(path, &memo)?.0),
            reporting,
            recording,
            terminal,
        )?;
        if let unmet @ 1.. = judge.unmet_digests() {
            terminal.notice(&format!(
                "no bundle here has {unmet} of the listed digests; if this is the whole archive, \
                 some are missing"
            ));
        }
        return Ok(exit);
    };
    let (verdict, bundle) = replaying.one(path, recording.purpose(), terminal)?;
    let (exit, reproduction, results) = (
        Exit::from(&verdict),
        Reproduction::of(&bundle, &verdict),
        [Ok(verdict)],
    );
    let mut errors = Vec::from_iter(reporting.print(&results, terminal).err());
    reproduction
        .iter()
        .for_each(|reproduction| terminal.say(&reproduction.to_string()));
    errors.extend(recording.record_all(&results, terminal));
    errors.extend(reporting.write_reports(&results));
    Ok(exit.despite(errors, terminal))
}
