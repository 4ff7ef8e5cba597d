//! `distproof attest`.

use std::path::PathBuf;

use clap::builder::PossibleValue;

use super::judging::Plain;
use super::replaying::Replaying;
use super::terminal::Terminal;
use super::{Exit, existing};
use crate::attest::{self, Demand, Predicate, PrivateKey, PublicKeys, Statement, Verification};
use crate::messages::error::{Error, Result};
use crate::report;
use crate::resources::disk;

/// Sign a bundle's verdict as an in-toto statement, or check such a signature
#[derive(clap::Subcommand)]
#[command(after_help = "\
Examples:
  distproof attest sign run.tar --key key.pem -o run.dsse.json
  distproof attest verify run.dsse.json --key public.pem --bundle run.tar")]
pub(super) enum Command {
    Sign(Box<Sign>),
    Verify(Verify),
}

/// Replay a bundle and sign what comes out, whatever the outcome
#[derive(clap::Args)]
#[command(after_help = "\
Exits 0 once the file is written. `attest verify` exits with the outcome.

Examples:
  distproof attest sign run.tar --key key.pem -o run.dsse.json --policy audit.toml
  distproof attest sign run.tar --key key.pem -o app.provenance.json --predicate provenance")]
pub(super) struct Sign {
    /// A bundle folder or tar file
    bundle: PathBuf,
    /// What the statement says
    #[arg(long, default_value = "verdict", ignore_case = true)]
    predicate: Predicate,
    #[command(flatten)]
    signing: Signing,
    #[command(flatten)]
    replaying: Replaying,
}

#[derive(clap::Args)]
pub(super) struct Signing {
    /// An Ed25519 or ECDSA P-256 private key in PEM
    #[arg(long, value_name = "PRIVATE.pem")]
    key: PathBuf,
    /// Where to write the DSSE envelope
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Replace an existing file
    #[arg(long)]
    force: bool,
}

/// Check an attestation's signature, and exit with the outcome that it attests
#[derive(clap::Args)]
#[command(after_help = "\
Exits 1 on a bad signature or another bundle, and otherwise as the attested replay did.

Example:
  distproof attest verify run.dsse.json --key public.pem --bundle run.tar")]
pub(super) struct Verify {
    /// The DSSE envelope
    file: PathBuf,
    /// The signer's public key in PEM; each key in the file is tried
    #[arg(long, value_name = "PUBLIC.pem")]
    key: PathBuf,
    /// Also check that this is the attested bundle, and that no blob in it was altered
    #[arg(long, value_name = "BUNDLE")]
    bundle: Option<PathBuf>,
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

impl Signing {
    /// Loads the key. It fails now, before any long work, if the envelope could not be written.
    pub(super) fn key(&self) -> Result<PrivateKey> {
        if let (Ok(output), Ok(key)) = (self.output.canonicalize(), self.key.canonicalize())
            && output == key
        {
            return Err(Error::new(
                format!("the envelope would replace the key {}", self.key.display()),
                "Choose another name.",
            ));
        }
        existing(self.force).check(&self.output)?;
        PrivateKey::load(&self.key)
    }

    /// Signs the statement and writes its envelope. `summary` tells the user what was signed.
    pub(super) fn write(
        &self,
        statement: &Statement,
        key: &PrivateKey,
        summary: &str,
        terminal: &Terminal,
    ) -> Result<()> {
        let envelope = attest::seal(statement, key)?;
        disk::write(&self.output, &envelope, existing(self.force))?;
        terminal.say(&format!(
            "Wrote {}: {summary}, signed by the key sha256:{}.",
            self.output.display(),
            key.public().id()
        ));
        Ok(())
    }
}

pub(super) fn run(command: &Command, terminal: &Terminal) -> Result<Exit> {
    match command {
        Command::Sign(arguments) => sign(arguments, terminal),
        Command::Verify(arguments) => verify(arguments, terminal),
    }
}

fn sign(arguments: &Sign, terminal: &Terminal) -> Result<Exit> {
    let Sign {
        bundle,
        predicate,
        signing,
        replaying,
    } = arguments;
    let key = signing.key()?;
    let (verdict, _) = replaying.one(bundle, Some("an attestation"), terminal)?;
    let outcome = verdict.outcome.name().to_uppercase();
    let mut summary = format!("{outcome}, {}", report::counts(&verdict.summary));
    if verdict.command_failed() {
        summary += ", for a command that failed";
    }
    signing.write(&predicate.statement(&verdict)?, &key, &summary, terminal)?;
    if matches!(predicate, Predicate::Provenance) {
        for warning in attest::outputs_that_verify_nothing(&verdict) {
            terminal.say(&format!("note: {warning}"));
        }
    }
    Ok(Exit::Success)
}

fn verify(arguments: &Verify, terminal: &Terminal) -> Result<Exit> {
    let keys = PublicKeys::load(&arguments.key)?;
    let demand = if arguments.signature_only {
        Demand::SignatureOnly
    } else {
        Demand::Outcome
    };
    let bundle = arguments.bundle.as_deref();
    let authentic = match attest::verify(&arguments.file, &keys, bundle, demand)? {
        Verification::Authentic(authentic) => authentic,
        Verification::Rejected(why) => {
            match arguments.format {
                Plain::Text => terminal.lines(&[format!("FAIL  {why}")])?,
                Plain::Json => terminal.say(&format!("FAIL  {why}")),
            }
            return Ok(Exit::Fail);
        }
    };
    match arguments.format {
        Plain::Text => terminal.lines(&authentic.lines(terminal.columns()))?,
        Plain::Json => terminal.output(|out| report::json_line(&authentic.statement, out))?,
    }
    Ok(match (&authentic.attested, demand) {
        (Some(attested), Demand::Outcome) => Exit::of(attested.outcome, attested.command_failed),
        _ => Exit::Success,
    })
}
