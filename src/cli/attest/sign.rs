//! `distproof attest sign`.

use std::fs;
use std::path::{Path, PathBuf};

use clap::builder::PossibleValue;

use crate::attest::{self, Predicate, Signer};
use crate::cli::Exit;
use crate::cli::replay::find_bundles;
use crate::cli::replaying::Replaying;
use crate::cli::signing::Signing;
use crate::cli::terminal::Terminal;
use crate::messages::error::{During, Error, Result};
use crate::messages::progress::Progress;
use crate::messages::text::counted;
use crate::report;
use crate::resources::disk;
use crate::store::{Batch, Workload};
use crate::verify::bundle::Bundle;
use crate::verify::verdict::Verdict;

/// Replay a bundle and sign what comes out, whatever the outcome
#[derive(clap::Args)]
#[command(after_help = "\
Exits 0 once the file is written. `attest verify` exits with the outcome.

For a folder of bundles, -o names a folder too. A bundle that has its file there already is left
alone, unless you pass --force.

Examples:
  distproof attest sign run.tar --key key.pem -o run.dsse.json --policy audit.toml
  distproof attest sign run.tar --key key.pem -o app.provenance.json --predicate provenance
  distproof attest sign archive/ --key key.pem -o signed/ --timestamp-url https://tsa.example/")]
pub(in crate::cli) struct Arguments {
    /// A bundle folder or tar file, or a folder of bundles
    bundle: PathBuf,
    /// What the statement says
    #[arg(long, default_value = "verdict", ignore_case = true)]
    predicate: Predicate,
    #[command(flatten)]
    signing: Signing,
    #[command(flatten)]
    replaying: Replaying,
}

impl clap::ValueEnum for Predicate {
    fn value_variants<'a>() -> &'a [Self] {
        Self::ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        let (name, help) = match self {
            Self::Verdict => ("verdict", "The whole verdict"),
            Self::VerificationSummary => ("vsa", "A SLSA verification summary"),
            Self::Provenance => (
                "provenance",
                "SLSA provenance v1, for a launched run with declared outputs",
            ),
        };
        Some(PossibleValue::new(name).help(help))
    }
}

const PURPOSE: Option<&str> = Some("an attestation");

pub(super) fn run(arguments: &Arguments, terminal: &Terminal) -> Result<Exit> {
    let batch = find_bundles(std::slice::from_ref(&arguments.bundle), None)?;
    if batch.from_folder {
        return arguments.sign_all(&batch, terminal);
    }
    arguments.signing.check_output()?;
    let signer = arguments.signing.signer()?;
    let (verdict, _) = arguments
        .replaying
        .one(&arguments.bundle, PURPOSE, terminal)?;
    arguments.sign(&verdict, &signer, &arguments.signing.output, terminal)?;
    Ok(Exit::Success)
}

impl Arguments {
    fn sign(
        &self,
        verdict: &Verdict,
        signer: &Signer,
        path: &Path,
        terminal: &Terminal,
    ) -> Result<()> {
        let outcome = verdict.outcome.name().to_uppercase();
        let mut summary = format!("{outcome}, {}", report::counts(&verdict.summary));
        if verdict.command_failed() {
            summary += ", for a command that failed";
        }
        let statement = self.predicate.statement(verdict)?;
        terminal.say(&self.signing.write(&statement, signer, path, &summary)?);
        if matches!(self.predicate, Predicate::Provenance) {
            for warning in attest::outputs_that_verify_nothing(verdict) {
                terminal.say(&format!("note: {warning}"));
            }
        }
        Ok(())
    }

    /// It goes on after a bundle that cannot be signed.
    fn sign_all(&self, batch: &Batch, terminal: &Terminal) -> Result<Exit> {
        batch.check_has_bundles()?;
        let (signer, folder) = (self.signing.signer()?, &self.signing.output);
        if folder.is_file() {
            return Err(Error::new(
                format!(
                    "{} is a file, and each of these bundles needs its own",
                    folder.display()
                ),
                "Name a folder with -o.",
            ));
        }
        let judge = self.replaying.prepare(batch.bundles.len(), terminal)?;
        let cache = self
            .replaying
            .judging
            .caching
            .open_unless(PURPOSE, terminal);
        let memo = cache.memo(Workload::Batch(batch.package_names()));
        let sign = |bundle: &Path, path: &Path| {
            let (verdict, _) = batch.on_disk(bundle, |bundle| judge.replay(bundle, &memo))?;
            fs::create_dir_all(disk::folder_of(path)).during("write in", folder)?;
            self.sign(&verdict, &signer, path, terminal)
        };
        terminal.stage("Signing bundles", batch.bundles.len());
        let (mut written, mut kept, mut failed) = (0, 0, 0);
        for bundle in &batch.bundles {
            let mut path = folder
                .join(name_below(bundle, &self.bundle))
                .into_os_string();
            path.push(signer.form.suffix());
            let path = PathBuf::from(path);
            let is_kept = !self.signing.force && path.exists();
            let done = if is_kept {
                check_is_about(&path, bundle, batch)
            } else {
                sign(bundle, &path)
            };
            match done {
                Ok(()) if is_kept => kept += 1,
                Ok(()) => written += 1,
                Err(error) => {
                    terminal.error(&error.about(bundle.display()));
                    failed += 1;
                }
            }
            terminal.step();
        }
        terminal.clear();
        batch.report_others(terminal);
        let mut summary = format!(
            "{}: {written} signed",
            counted(batch.bundles.len(), "bundle")
        );
        if kept > 0 {
            summary += &format!("; {kept} had a file already, which only --force replaces");
        }
        if failed > 0 {
            summary += &format!("; {failed} could not be signed");
        }
        terminal.say(&format!("{summary}."));
        Ok(if failed > 0 {
            Exit::CouldNotRun
        } else {
            Exit::Success
        })
    }
}

/// A bundle may have been replaced since it was signed.
fn check_is_about(envelope: &Path, bundle: &Path, batch: &Batch) -> Result<()> {
    if attest::names_bundle(
        envelope,
        batch
            .on_disk(bundle, |bundle| Bundle::open(bundle))?
            .digest(),
    ) {
        return Ok(());
    }
    Err(Error::new(
        format!(
            "{} exists, and is no attestation of this bundle",
            envelope.display()
        ),
        "Find out which of the two has changed. --force replaces the attestation.",
    ))
}

/// A bundle's path below the folder or bucket that was named. It never leads out of a folder.
fn name_below(bundle: &Path, top: &Path) -> PathBuf {
    let below = bundle
        .strip_prefix(top)
        .ok()
        .filter(|below| !below.as_os_str().is_empty());
    let parts = below.unwrap_or(bundle).components();
    parts
        .filter(|part| matches!(part, std::path::Component::Normal(_)))
        .collect()
}
