//! `distproof attest`.

use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::judging::Plain;
use super::replaying::Replaying;
use super::terminal::Terminal;
use super::{Exit, existing};
use crate::attest::{self, Attested, Opened, Predicate, PrivateKey, PublicKeys};
use crate::encoding::digest::Digest;
use crate::messages::error::{Error, Result};
use crate::report;
use crate::resources::disk;
use crate::verify::bundle::Bundle;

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
    /// What to say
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

impl Signing {
    /// Fails before the work if the result could not be signed or written.
    pub(super) fn key(&self) -> Result<PrivateKey> {
        if self
            .output
            .canonicalize()
            .is_ok_and(|output| self.key.canonicalize().is_ok_and(|key| key == output))
        {
            return Err(Error::new(
                format!("the envelope would replace the key {}", self.key.display()),
                "Choose another name.",
            ));
        }
        existing(self.force).check(&self.output)?;
        PrivateKey::load(&self.key)
    }

    pub(super) fn write(
        &self,
        statement: &attest::Statement,
        key: &PrivateKey,
        what: &str,
        terminal: &Terminal,
    ) -> Result<()> {
        disk::write(
            &self.output,
            &attest::seal(statement, key)?,
            existing(self.force),
        )?;
        terminal.say(&format!(
            "Wrote {}: {what}, signed by the key sha256:{}.",
            self.output.display(),
            key.public().id()
        ));
        Ok(())
    }
}

pub(super) fn run(command: &Command, terminal: &Terminal) -> Result<Exit> {
    let Sign {
        bundle,
        predicate,
        signing,
        replaying,
    } = match command {
        Command::Sign(sign) => &**sign,
        Command::Verify(arguments) => return verify(arguments, terminal),
    };
    let key = signing.key()?;
    let (verdict, _) = replaying.one(bundle, Some("an attestation"), terminal)?;
    let what = format!(
        "{}, {}",
        verdict.outcome.name().to_uppercase(),
        report::counts(&verdict.summary)
    );
    let what = if verdict.command_failed() {
        what + ", for a command that failed"
    } else {
        what
    };
    signing
        .write(&predicate.statement(&verdict)?, &key, &what, terminal)
        .map(|()| Exit::Success)
}

fn verify(arguments: &Verify, terminal: &Terminal) -> Result<Exit> {
    let fail = |why: String| {
        match arguments.format {
            Plain::Text => terminal.lines(&[format!("FAIL  {why}")])?,
            Plain::Json => terminal.say(&format!("FAIL  {why}")),
        }
        Ok(Exit::Fail)
    };
    let keys = PublicKeys::load(&arguments.key)?;
    let (statement, signer) = match attest::open(&arguments.file, &keys)? {
        Opened::Signed { statement, signer } => (statement, signer),
        Opened::NotSigned(why) => return fail(why),
    };
    let attested = match Attested::in_statement(&statement) {
        Err(_) if arguments.signature_only && arguments.bundle.is_none() => None,
        attested => Some(attested?),
    };
    let mut lines = vec![format!(
        "The signature by the key sha256:{signer} is good, over {}.",
        statement.predicate_type
    )];
    if let Some(attested) = &attested {
        lines.push(
            match arguments
                .bundle
                .as_deref()
                .map(|path| compare(path, attested))
                .transpose()?
            {
                Some(Ok(sameness)) => sameness,
                Some(Err(difference)) => return fail(difference),
                None => format!(
                    "It is about the bundle sha256:{}; --bundle would check that.",
                    attested.bundle
                ),
            },
        );
        let failed = if attested.command_failed {
            ", for a command that failed"
        } else {
            ""
        };
        lines.extend([
            String::new(),
            format!(
                "{}  as attested{failed}, under the policy sha256:{}",
                attested.outcome.name().to_uppercase(),
                attested.policy
            ),
        ]);
        lines.extend(
            textwrap::wrap(&attested.scope, terminal.columns())
                .into_iter()
                .map(Into::into),
        );
        lines.extend(
            attested
                .not_verified
                .iter()
                .map(|file| format!("  {}: {}", report::file_state(file), file.path)),
        );
        lines.extend(
            attested
                .not_covered
                .iter()
                .map(|limit| format!("  not covered: {limit}")),
        );
    }
    match arguments.format {
        Plain::Text => terminal.lines(&lines)?,
        Plain::Json => terminal.output(|out| report::json_line(&statement, out))?,
    }
    Ok(attested
        .filter(|_| !arguments.signature_only)
        .map_or(Exit::Success, |attested| {
            Exit::of(attested.outcome, attested.command_failed)
        }))
}

/// Says that a bundle is the attested one, or how it differs. Its digest covers only the manifest, so the rest is read too.
fn compare(path: &Path, attested: &Attested) -> Result<Result<String, String>> {
    let (bundle, name) = (Bundle::open(path)?, path.display());
    let altered = bundle
        .blobs()
        .par_iter()
        .find_first(|(digest, blob)| !blob.holds(**digest));
    let lacking = bundle
        .manifest
        .named_blobs()
        .into_keys()
        .filter(|digest| !bundle.blobs().contains_key(digest))
        .count();
    Ok(match altered {
        _ if bundle.digest() != attested.bundle => Err(format!(
            "{name} is the bundle sha256:{}, and the attested one is sha256:{}.",
            bundle.digest(),
            attested.bundle
        )),
        _ if Digest::of(&bundle.observation_bytes) != attested.observation => Err(format!(
            "The observation in {name} is not the attested one."
        )),
        Some((digest, _)) => Err(format!("The blob {digest} in {name} was altered.")),
        None if lacking > 0 => Ok(format!(
            "{name} is the attested bundle, but lacks {lacking} of its blobs: replaying it needs a store that has them."
        )),
        None => Ok(format!("{name} is the attested bundle.")),
    })
}
