//! Checking an attestation: first its signature, then what it attests, then the bundle.

use std::path::Path;

use super::attested::Attested;
use super::comparison::Comparison;
use super::{Opened, PublicKeys, Statement, open, predicate};
use crate::encoding::digest::Digest;
use crate::messages::error::Result;
use crate::report;
use crate::verify::bundle::Bundle;
use crate::verify::verdict::Status;

/// What a signed statement must hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Demand {
    /// An outcome that this release can read.
    Outcome,
    /// Anything; a ledger's checkpoint will do too.
    SignatureOnly,
}

pub(crate) enum Verification {
    /// The signature is good. That says nothing yet of the outcome, which may be a failure.
    Authentic(Box<Authentic>),
    /// The signature is bad, or the bundle is another one. The message says which.
    Rejected(String),
}

pub(crate) struct Authentic {
    pub(crate) statement: Statement,
    /// Absent only under [`Demand::SignatureOnly`], for a statement that has no outcome.
    pub(crate) attested: Option<Attested>,
    signer: Digest,
    /// The sentence that confirms the bundle, if one was given.
    about_bundle: Option<String>,
}

/// Checks an envelope against the keys and, if a bundle is given, against that bundle.
pub(crate) fn verify(
    envelope: &Path,
    keys: &PublicKeys,
    bundle: Option<&Path>,
    demand: Demand,
) -> Result<Verification> {
    let (statement, signer) = match open(envelope, keys)? {
        Opened::Signed { statement, signer } => (statement, signer),
        Opened::NotSigned(why) => return Ok(Verification::Rejected(why)),
    };
    let attested = match predicate::attested_in(&statement) {
        Ok(attested) => Some(attested),
        Err(_) if demand == Demand::SignatureOnly && bundle.is_none() => None,
        Err(error) => return Err(error),
    };
    let mut about_bundle = None;
    if let (Some(path), Some(attested)) = (bundle, &attested) {
        let comparison = Comparison::of(&Bundle::open(path)?, attested);
        if !comparison.is_same() {
            return Ok(Verification::Rejected(comparison.sentence(path)));
        }
        about_bundle = Some(comparison.sentence(path));
    }
    Ok(Verification::Authentic(Box::new(Authentic {
        statement,
        attested,
        signer,
        about_bundle,
    })))
}

impl Authentic {
    /// The report for people, with its paragraph wrapped to this many columns.
    pub(crate) fn lines(&self, columns: usize) -> Vec<String> {
        let mut lines = vec![format!(
            "The signature by the key sha256:{} is good, over {}.",
            self.signer, self.statement.predicate_type
        )];
        let Some(attested) = &self.attested else {
            return lines;
        };
        lines.push(self.about_bundle.clone().unwrap_or_else(|| {
            let bundle = attested.bundle;
            format!("It is about the bundle sha256:{bundle}; --bundle would check that.")
        }));
        let outcome = attested.outcome.name().to_uppercase();
        let failed = if attested.command_failed {
            ", for a command that failed"
        } else {
            ""
        };
        lines.push(String::new());
        lines.push(format!(
            "{outcome}  as attested{failed}, under the policy sha256:{}",
            attested.policy
        ));
        lines.extend(
            textwrap::wrap(&attested.scope, columns)
                .into_iter()
                .map(String::from),
        );
        // The scope has counted the locked files.
        for file in attested
            .not_verified
            .iter()
            .filter(|file| file.status != Status::Locked)
        {
            lines.push(format!("  {}: {}", report::file_state(file), file.path));
        }
        for limit in &attested.not_covered {
            lines.push(format!("  not covered: {limit}"));
        }
        lines
    }
}
