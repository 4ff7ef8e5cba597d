//! From a bundle, a policy and a time to a verdict. Nothing here reads a clock, the network or any
//! file outside the bundle.

mod account;
mod binding;
mod comparison;
mod confirmation;
mod currency;
mod decision;
mod entries;
mod evidence;
mod findings;
mod installation;
mod locks;
mod missing;
mod placement;
mod precedence;
mod proofs;
mod provenance;
mod standing;
mod tree;
mod unpacked;

use jiff::Timestamp;
use rayon::prelude::*;

use self::binding::Binder;
use self::evidence::{Evidence, Followed};
pub(crate) use self::findings::digest::lookalikes;
use self::locks::Locks;
use self::missing::Exclusions;
use self::placement::Placement;
use self::proofs::Proofs;
use self::standing::Judged;
use self::tree::Tree;
use super::bundle::Bundle;
use super::family::Families;
use super::observation::{Observation, SubjectKind};
use super::proof::Reader;
use super::trust::{Policy, Purpose, Trust};
use super::verdict::{DigestSource, Effect, Finding, Outcome, Verdict};
use crate::encoding::digest::Digest;
use crate::messages::error::{Error, Result};

/// What a replay is asked, beyond the policy.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// Overrides the policy's purpose.
    pub purpose: Option<Purpose>,
    /// The time to judge at. [`Purpose::Current`] needs it; [`Purpose::Historical`] otherwise takes
    /// the end of the observation.
    pub at: Option<Timestamp>,
    /// The observation's digest, kept apart from the bundle.
    pub observation_digest: Option<Digest>,
    pub(crate) digest_source: DigestSource,
}

/// All that goes into a verdict.
pub(crate) struct Replay<'a> {
    pub(crate) bundle: &'a Bundle,
    pub(crate) policy: &'a Policy,
    pub(crate) options: &'a Options,
    pub(crate) families: &'a Families,
    pub(crate) reader: &'a dyn Reader,
}

impl Replay<'_> {
    /// The bundle's observation, and the digest of its bytes.
    pub(crate) fn observation(&self) -> Result<(Observation, Digest)> {
        let digest = Digest::of(&self.bundle.observation_bytes);
        let was_altered =
            || outcome(&findings::digest::check(digest, self).findings) == Outcome::Fail;
        let read = Observation::from_json(&self.bundle.observation_bytes)
            .and_then(|read| self.families.of_each(&read).map(|_| read));
        let observation = match read {
            // Damage must not turn a failure into "could not run".
            Err(_) if was_altered() => {
                Observation::empty(SubjectKind::Supplied, Timestamp::UNIX_EPOCH)
            }
            read => read?,
        };
        Ok((observation, digest))
    }

    pub(crate) fn judge(&self, observation: &Observation, digest: Digest) -> Result<Verdict> {
        // 1. The observation is the one that was recorded.
        let digest_check = findings::digest::check(digest, self);

        // 2. Each family follows its chains, step by step, from a signature or a lock to an archive.
        let locks = Locks::new(self, observation);
        let observation = locks.narrow(observation, self.families)?;
        let mut trust = self.trust(&observation)?;
        let followed = Followed::of(self, &observation, &mut trust)?;
        let observation = &*unpacked::with_packages(observation, &followed, self);
        let evidence = Evidence::new(followed, self, observation, &trust)?;

        // 3. The archives that somebody vouches for say which entries of the subject are theirs.
        let proofs = Proofs::new(observation, &evidence, &trust);
        let tree = Tree::of(observation);
        let placement = Placement::of(&proofs, &tree);

        // 4. Each file is held against the members at its path, and then against the policy.
        let binder = Binder::new(&proofs, &tree, &placement);
        let judge = |(file, bound)| {
            standing::judge(file, &locks.refine(file, bound, &binder), &proofs, &tree)
        };
        let files = observation.files.par_iter();
        let files = files.map(|file| (file, binder.bind_file(file)));
        let mut judged: Vec<Judged<'_>> = files.map(judge).collect();
        let exclusions = Exclusions::of(observation);
        let mut entries = entries::changed(&binder, &exclusions);
        locks.add_stray_links(&mut entries, &binder);
        judged.extend(entries.into_iter().map(judge));
        let missing = missing::list(&proofs, &placement, &exclusions);

        // 5. Whatever contradicts or stays open is a finding, and the findings alone decide.
        let mut findings = digest_check.findings;
        let files = findings::add_all(&mut findings, judged, &missing, &proofs, &placement);
        let conclusion = account::Conclusion {
            outcome: outcome(&findings),
            observation: digest_check.identity,
            files,
            missing,
            findings,
        };
        Ok(account::verdict(conclusion, self, &proofs, &placement))
    }

    fn trust(&self, observation: &Observation) -> Result<Trust<'_>> {
        let purpose = self.options.purpose.unwrap_or(self.policy.purpose);
        match (self.options.at, purpose) {
            (Some(at), _) => Ok(Trust::new(self.policy, purpose, at)),
            (None, Purpose::Historical) => {
                Ok(Trust::new(self.policy, purpose, observation.ended_at))
            }
            (None, Purpose::Current) => Err(Error::new(
                "the purpose \"current\" needs a time",
                "Set `Options::at`.",
            )),
        }
    }
}

fn outcome<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Outcome {
    let mut outcome = Outcome::Pass;
    for finding in findings {
        match finding.effect {
            Effect::Fail => return Outcome::Fail,
            Effect::Incomplete => outcome = Outcome::Incomplete,
            Effect::Note => {}
        }
    }
    outcome
}
