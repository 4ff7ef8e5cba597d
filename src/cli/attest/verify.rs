//! `distproof attest verify`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::attest::{
    Authentic, Demand, Expectations, Reviewer, Verification, WhichBundle, attestations_in,
};
use crate::cli::Exit;
use crate::cli::judging::{Plain, load_policy};
use crate::cli::signing::TimeChecking;
use crate::cli::terminal::Terminal;
use crate::encoding::digest::Digest;
use crate::messages::error::{Error, Result};
use crate::messages::text::counted;
use crate::report;
use crate::store::Batch;
use crate::verify::bundle::Bundle;

/// Check an attestation's signature, and exit with the outcome that it attests
#[derive(clap::Args)]
#[command(after_help = "\
Exits 1 on a bad signature or time stamp, or on another policy or bundle, and otherwise as the
attested replay did. For a folder, it exits with the worst of these.

Examples:
  distproof attest verify run.dsse.json --key public.pem --bundle run.tar
  distproof attest verify signed/ --key 2025.pem --key 2026.pem --bundle archive/ \\
      --policy audit.toml --timestamp-root tsa.pem")]
pub(in crate::cli) struct Arguments {
    /// A DSSE envelope or a Sigstore bundle, or a folder of them
    file: PathBuf,
    /// The signer's public key in PEM; each key in each file is tried (repeatable)
    #[arg(long, value_name = "PUBLIC.pem", required = true)]
    key: Vec<PathBuf>,
    #[command(flatten)]
    time_checking: TimeChecking,
    /// Also check that this is the attested bundle, and that no blob in it was altered; in a folder
    /// of bundles, each needs an attestation
    #[arg(long, value_name = "BUNDLE")]
    bundle: Option<PathBuf>,
    /// Insist that the verdict was reached under this policy
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Insist that it was reached with this --lock too (repeatable)
    #[arg(long = "lock", value_name = "FILE")]
    locks: Vec<PathBuf>,
    /// Exit 0 on a good signature, even for an attested failure
    #[arg(long)]
    signature_only: bool,
    /// "json" prints the signed statement
    #[arg(
        long,
        value_name = "FORMAT",
        default_value = "text",
        ignore_case = true
    )]
    format: Plain,
}

pub(super) fn run(arguments: &Arguments, terminal: &Terminal) -> Result<Exit> {
    let reviewer = arguments.time_checking.reviewer(&arguments.key)?;
    let asks_for_policy = arguments.policy.is_some() || !arguments.locks.is_empty();
    let policy =
        asks_for_policy.then(|| load_policy(arguments.policy.as_deref(), &arguments.locks));
    let expected = Expectations {
        demand: if arguments.signature_only {
            Demand::SignatureOnly
        } else {
            Demand::Outcome
        },
        bundle: (arguments.bundle.as_deref()).map_or(WhichBundle::Unchecked, WhichBundle::This),
        policy: policy.transpose()?.map(|policy| policy.digest),
    };
    if arguments.file.is_dir() {
        return arguments.verify_all(&reviewer, expected, terminal);
    }
    match reviewer.verify(&arguments.file, &expected)? {
        Verification::Authentic(authentic) => {
            arguments.accept(&authentic, authentic.lines(terminal.columns()), terminal)
        }
        Verification::Rejected(why) => arguments.reject(&why, terminal),
    }
}

impl Arguments {
    fn accept(
        &self,
        authentic: &Authentic,
        lines: Vec<String>,
        terminal: &Terminal,
    ) -> Result<Exit> {
        match self.format {
            Plain::Text => terminal.lines(&lines)?,
            Plain::Json => {
                terminal.output(|out| report::json_line(&authentic.statement, out))?;
                authentic
                    .signing
                    .about_time()
                    .iter()
                    .for_each(|time| terminal.say(time));
            }
        }
        let attested = authentic.attested.as_ref().filter(|_| !self.signature_only);
        Ok(attested.map_or(Exit::Success, |attested| {
            Exit::of(attested.outcome, attested.command_failed)
        }))
    }

    fn reject(&self, why: &str, terminal: &Terminal) -> Result<Exit> {
        let line = format!("FAIL  {why}");
        match self.format {
            Plain::Text => terminal.lines(&[line])?,
            Plain::Json => terminal.say(&line),
        }
        Ok(Exit::Fail)
    }

    fn verify_all(
        &self,
        reviewer: &Reviewer,
        expected: Expectations<'_>,
        terminal: &Terminal,
    ) -> Result<Exit> {
        let attestations = attestations_in(&self.file)?;
        if attestations.is_empty() {
            return Err(Error::new(
                format!("{} holds no attestation", self.file.display()),
                "Name a folder that `distproof attest sign` wrote, or one file.",
            ));
        }
        let mut errors = Vec::new();
        let bundles = self
            .bundle
            .as_deref()
            .map(|top| by_digest(top, &mut errors))
            .transpose()?;
        let bundle = bundles
            .as_ref()
            .map_or(WhichBundle::Unchecked, WhichBundle::Among);
        let expected = Expectations { bundle, ..expected };

        let (mut worst, mut good, mut attested) = (Exit::Success, 0, BTreeSet::new());
        for path in &attestations {
            match reviewer.verify(path, &expected) {
                Ok(Verification::Authentic(authentic)) => {
                    worst = worst.worse_of(self.accept(
                        &authentic,
                        vec![authentic.line(path)],
                        terminal,
                    )?);
                    attested.extend(authentic.attested.map(|attested| attested.bundle));
                    good += 1;
                }
                Ok(Verification::Rejected(why)) => {
                    worst = worst.worse_of(self.reject(&why, terminal)?)
                }
                Err(error) => errors.push(error.about(path.display())),
            }
        }
        let unattested = bundles
            .iter()
            .flatten()
            .filter(|(digest, _)| !attested.contains(digest));
        for path in unattested.flat_map(|(_, paths)| paths) {
            worst = self.reject(
                &format!("{} has no attestation that holds.", path.display()),
                terminal,
            )?;
        }
        let exit = worst.despite(errors, terminal);
        terminal.say(&format!(
            "Authentic, whatever their outcome: {good} of {}.",
            counted(attestations.len(), "attestation")
        ));
        Ok(exit)
    }
}

/// The bundles at or below a path. One that cannot be opened adds an error.
fn by_digest(top: &Path, errors: &mut Vec<Error>) -> Result<BTreeMap<Digest, Vec<PathBuf>>> {
    let (mut batch, mut bundles) = (Batch::default(), BTreeMap::<_, Vec<_>>::new());
    batch.add_path(top)?;
    for path in batch.bundles {
        match Bundle::open(&path) {
            Ok(bundle) => bundles.entry(bundle.digest()).or_default().push(path),
            Err(error) => errors.push(error),
        }
    }
    Ok(bundles)
}
