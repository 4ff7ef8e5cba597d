//! `distproof replay`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::ledger::Recording;
use super::replaying::Replaying;
use super::reporting::Reporting;
use super::terminal::Terminal;
use super::workspace::{DEFAULT_TIMEOUT, bucket_at};
use super::{Exit, batch};
use crate::messages::error::{Error, Result};
use crate::messages::progress::Progress;
use crate::report::Results;
use crate::store::{Batch, Bucket, Shard, Workload};
use crate::verify::bundle::reproduction::Reproduction;

/// Judge bundles offline: no network, no other program, no file of this machine's package system
#[derive(clap::Args)]
#[command(after_help = "\
The policy and the verdict stored in a bundle are never believed. What lies in a bucket is
downloaded first.

Examples:
  distproof replay run.bundle --observation-digest sha256:HEX
  distproof replay run.tar --policy audit.toml --format json
  distproof replay archive/ --store evidence/ --observation-digests digests.txt
  distproof replay s3://team/runs --store s3://team/evidence --shard 3/8")]
pub(super) struct Arguments {
    /// Bundles, or folders or s3://BUCKET/PREFIX with bundles below; with several, each gets one
    /// line and the exit status is the worst of theirs
    #[arg(value_name = "BUNDLE", required = true)]
    bundles: Vec<PathBuf>,
    /// Replay only part I of N, counted from 1; a bundle's part depends on its name alone
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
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

pub(super) fn find_bundles(paths: &[PathBuf], shard: Option<Shard>) -> Result<Batch> {
    let mut batch = Batch::of(shard);
    for path in paths {
        match bucket_at(path, Duration::from_secs(DEFAULT_TIMEOUT))? {
            Some(bucket) => batch.add_bucket(&(Arc::new(bucket) as Arc<dyn Bucket>))?,
            None => batch.add_path(path)?,
        }
    }
    Ok(batch)
}

fn conclude(arguments: &Arguments, terminal: &Terminal) -> Result<Exit> {
    let Arguments {
        replaying,
        reporting,
        recording,
        ..
    } = arguments;
    let batch = find_bundles(&arguments.bundles, arguments.shard)?;
    reporting.check(&replaying.judging, &batch.bundles)?;
    if batch.bundles.len() > 1 && recording.names_one_run() {
        return Err(Error::new(
            "--run-id is for one bundle",
            "Leave it out, and each run is named by its observation.",
        ));
    }
    recording.check_for_replay(terminal)?;
    let (false, [path]) = (
        batch.from_folder || arguments.shard.is_some(),
        &batch.bundles[..],
    ) else {
        let (judge, cache) = (
            replaying.prepare(batch.bundles.len(), terminal)?,
            replaying
                .judging
                .caching
                .open_unless(recording.purpose(), terminal),
        );
        let memo = cache.memo(Workload::Batch(batch.package_names()));
        let exit = batch::run(
            &batch,
            &|bundle| batch.on_disk(bundle, |path| Ok(judge.replay(path, &memo)?.0)),
            reporting,
            recording,
            terminal,
        )?;
        if let (unmet @ 1.., 0) = (judge.unmet_digests(), batch.left_to_others) {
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
    let mut errors = Vec::from_iter(
        reporting
            .print(Results::without_overview(&results), terminal)
            .err(),
    );
    reproduction
        .iter()
        .for_each(|reproduction| terminal.say(&reproduction.to_string()));
    errors.extend(recording.record_all(&results, terminal));
    errors.extend(reporting.write_reports(Results::without_overview(&results), terminal));
    Ok(exit.despite(errors, terminal))
}
