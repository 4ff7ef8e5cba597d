//! The arguments for making and for checking a signature, which attestations and checkpoints share.

use std::path::{Path, PathBuf};

use clap::builder::PossibleValue;
use jiff::Timestamp;

use super::existing;
use super::judging::time;
use crate::attest::time_stamp::{Authority, Roots};
use crate::attest::{Form, PrivateKey, PublicKeys, Reviewer, Signer, Statement};
use crate::messages::error::{Error, Result};
use crate::resources::disk;

#[derive(clap::Args)]
pub(super) struct Signing {
    /// An Ed25519 or ECDSA P-256 private key in PEM, or cosign's with its password in COSIGN_PASSWORD
    #[arg(long, value_name = "PRIVATE.pem")]
    key: PathBuf,
    /// Where to write the signed statement
    #[arg(short, long, value_name = "FILE")]
    pub(super) output: PathBuf,
    /// The form of that file [default: "sigstore" if its name ends in .sigstore.json, else "dsse"]
    #[arg(long, value_name = "FORM", ignore_case = true)]
    envelope: Option<Form>,
    /// Have this RFC 3161 authority stamp the signature; it learns only a hash
    #[arg(long, value_name = "URL")]
    timestamp_url: Option<String>,
    /// Replace an existing file
    #[arg(long)]
    pub(super) force: bool,
}

#[derive(clap::Args)]
pub(super) struct TimeChecking {
    /// Insist on a time stamp by an authority under this certificate, in PEM or DER (repeatable)
    #[arg(long, value_name = "FILE", requires = "key")]
    timestamp_root: Vec<PathBuf>,
    /// Insist that the time stamp is earlier than this, as for a key that was retired or lost
    #[arg(long, value_name = "TIME", value_parser = time, requires = "timestamp_root")]
    signed_before: Option<Timestamp>,
}

impl clap::ValueEnum for Form {
    fn value_variants<'a>() -> &'a [Self] {
        Self::ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        let help = match self {
            Self::Dsse => "A DSSE envelope",
            Self::Sigstore => "A Sigstore bundle with that envelope inside, for cosign 3",
        };
        Some(PossibleValue::new(self.name()).help(help))
    }
}

impl Signing {
    /// Fails now, before any long work, if the one envelope could not be written.
    pub(super) fn check_output(&self) -> Result<()> {
        if let (Ok(output), Ok(key)) = (self.output.canonicalize(), self.key.canonicalize())
            && output == key
        {
            return Err(Error::new(
                format!("the envelope would replace the key {}", self.key.display()),
                "Choose another name.",
            ));
        }
        existing(self.force).check(&self.output)
    }

    pub(super) fn signer(&self) -> Result<Signer> {
        Ok(Signer {
            key: PrivateKey::load(&self.key)?,
            form: (self.envelope.or(Form::by_name_of(&self.output))).unwrap_or(Form::Dsse),
            authority: self
                .timestamp_url
                .as_deref()
                .map(Authority::at)
                .transpose()?,
        })
    }

    /// Signs the statement and writes its envelope. Gives the sentence that says so, in which
    /// `summary` tells what was signed.
    pub(super) fn write(
        &self,
        statement: &Statement,
        signer: &Signer,
        path: &Path,
        summary: &str,
    ) -> Result<String> {
        let (envelope, time) = signer.seal(statement)?;
        disk::write(path, &envelope, existing(self.force))?;
        let stamped =
            time.map(|time| format!(" and stamped {}", time.strftime("%Y-%m-%dT%H:%M:%SZ")));
        Ok(format!(
            "Wrote {}: {summary}, signed by the key sha256:{}{}.",
            path.display(),
            signer.key.public().id(),
            stamped.unwrap_or_default()
        ))
    }
}

impl TimeChecking {
    pub(super) fn reviewer(&self, keys: &[PathBuf]) -> Result<Reviewer> {
        let roots = (!self.timestamp_root.is_empty()).then(|| Roots::load(&self.timestamp_root));
        Ok(Reviewer {
            keys: PublicKeys::load(keys)?,
            roots: roots.transpose()?,
            signed_before: self.signed_before,
        })
    }
}
