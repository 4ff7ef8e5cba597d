//! Checking an attestation: first its signature, then what it attests, then the policy and the bundle.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::attested::Attested;
use super::comparison::Comparison;
use super::envelope::{Signing, SigningTime};
use super::{Opened, Reviewer, Statement, predicate};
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

/// The bundle that an attestation is held against.
pub(crate) enum WhichBundle<'a> {
    Unchecked,
    This(&'a Path),
    /// One of these, which are listed by their digests. Copies have the same one.
    Among(&'a BTreeMap<Digest, Vec<PathBuf>>),
}

pub(crate) struct Expectations<'a> {
    pub(crate) demand: Demand,
    pub(crate) bundle: WhichBundle<'a>,
    /// The digest of the policy under which the verdict must have been reached.
    pub(crate) policy: Option<Digest>,
}

pub(crate) enum Verification {
    /// The signature is good. That says nothing yet of the outcome, which may be a failure.
    Authentic(Box<Authentic>),
    /// The signature is bad, or the policy or the bundle is another one. The message says which.
    Rejected(String),
}

pub(crate) struct Authentic {
    pub(crate) statement: Statement,
    /// Absent only under [`Demand::SignatureOnly`], for a statement that has no outcome.
    pub(crate) attested: Option<Attested>,
    pub(crate) signing: Signing,
    /// The sentence that confirms the bundle, if one was given.
    about_bundle: Option<String>,
    policy_was_given: bool,
}

impl Reviewer {
    pub(crate) fn verify(
        &self,
        envelope: &Path,
        expected: &Expectations<'_>,
    ) -> Result<Verification> {
        let (statement, signing) = match self.open(envelope)? {
            Opened::Signed { statement, signing } => (statement, signing),
            Opened::NotSigned(why) => return Ok(Verification::Rejected(why)),
        };
        let needs_nothing = expected.demand == Demand::SignatureOnly
            && expected.policy.is_none()
            && matches!(expected.bundle, WhichBundle::Unchecked);
        let attested = match predicate::attested_in(&statement) {
            Ok(attested) => Some(attested),
            Err(_) if needs_nothing => None,
            Err(error) => return Err(error),
        };
        let mut about_bundle = None;
        if let Some(attested) = &attested {
            let name = envelope.display();
            if let Some(policy) = expected.policy.filter(|policy| *policy != attested.policy) {
                return Ok(Verification::Rejected(format!(
                    "{name} attests a verdict under the policy sha256:{}, and yours is sha256:{policy}. \
                     Give the same --lock files as the signer, or replay the bundle under your policy.",
                    attested.policy
                )));
            }
            let paths = match expected.bundle {
                WhichBundle::Unchecked => Vec::new(),
                WhichBundle::This(path) => vec![path.to_owned()],
                WhichBundle::Among(bundles) => match bundles.get(&attested.bundle) {
                    Some(paths) => paths.clone(),
                    None => {
                        let why = format!(
                            "{name} attests the bundle sha256:{}, which is not among those given.",
                            attested.bundle
                        );
                        return Ok(Verification::Rejected(why));
                    }
                },
            };
            for path in &paths {
                let comparison = Comparison::of(&Bundle::open(path)?, attested);
                if !comparison.is_same() {
                    return Ok(Verification::Rejected(comparison.sentence(path)));
                }
                about_bundle = Some(comparison.sentence(path));
            }
        }
        Ok(Verification::Authentic(Box::new(Authentic {
            statement,
            attested,
            signing,
            about_bundle,
            policy_was_given: expected.policy.is_some(),
        })))
    }
}

impl Authentic {
    /// The report in one line, for a folder of attestations.
    pub(crate) fn line(&self, path: &Path) -> String {
        let outcome = self
            .attested
            .as_ref()
            .map_or("signed", |attested| attested.outcome.name());
        let mut line = format!(
            "{:<10}  {}  by the key sha256:{:.16}",
            outcome.to_uppercase(),
            path.display(),
            self.signing.signer.to_string()
        );
        if let SigningTime::Stamped(stamped) = &self.signing.time {
            line += &format!(", stamped {}", stamped.time.strftime("%Y-%m-%dT%H:%M:%SZ"));
        }
        if self
            .attested
            .as_ref()
            .is_some_and(|attested| attested.command_failed)
        {
            line += "; the command failed";
        }
        line
    }

    /// The report for people, with its paragraph wrapped to this many columns.
    pub(crate) fn lines(&self, columns: usize) -> Vec<String> {
        let mut lines = vec![format!(
            "The signature by the key sha256:{} is good, over {}.",
            self.signing.signer, self.statement.predicate_type
        )];
        lines.extend(self.signing.about_time());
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
        let whose = if self.policy_was_given { "your" } else { "the" };
        lines.push(format!(
            "{outcome}  as attested{failed}, under {whose} policy sha256:{}",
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
