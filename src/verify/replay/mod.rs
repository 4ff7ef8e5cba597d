//! From a bundle, a policy and a time to a verdict. Nothing here reads a clock, the network or any
//! file outside the bundle.

mod binding;
mod blobs;
mod chains;
mod comparison;
mod coverage;
mod custody;
mod digest;
mod entries;
mod evidence;
mod findings;
mod missing;
mod placement;
mod proofs;
mod remarks;
mod requirements;
mod run;
mod scope;
mod standing;
mod subject;
mod tree;

use jiff::Timestamp;
use rayon::prelude::*;

use self::binding::Binder;
use self::digest::DigestCheck;
pub(crate) use self::digest::lookalikes;
use self::evidence::Evidence;
use self::missing::Exclusions;
use self::placement::Placement;
use self::proofs::Proofs;
use self::standing::{Judge, Judged};
use self::tree::Tree;
use crate::encoding::digest::Digest;
use crate::encoding::json;
use crate::messages::error::{Error, Result};
use crate::verify::bundle::Bundle;
use crate::verify::code::Code;
use crate::verify::observation::{Observation, SubjectKind};
use crate::verify::proof::Derived;
use crate::verify::trust::{Policy, Purpose, Trust};
use crate::verify::verdict::{
    self, BundleIdentity, DigestSource, Effect, Finding, Outcome, PolicyIdentity, Status, Summary,
    Verdict,
};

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

/// Judges a bundle. The same release, bundle, policy and options give the same verdict.
///
/// # Errors
///
/// If the bundle cannot be read, is of a later format or passes a limit. Evidence that is missing
/// or false is no error; the verdict reports it.
pub fn replay(bundle: &Bundle, policy: &Policy, options: &Options) -> Result<Verdict, Error> {
    replay_with(bundle, policy, options, &Derived::default())
}

/// As [`replay`], without working out again what `derived` has.
pub(crate) fn replay_with(
    bundle: &Bundle,
    policy: &Policy,
    options: &Options,
    derived: &Derived<'_>,
) -> Result<Verdict> {
    let digest = Digest::of(&bundle.observation_bytes);
    let observation = match Observation::from_json(&bundle.observation_bytes) {
        Ok(observation) => observation,
        Err(_)
            if outcome(&digest::check(digest, bundle, options, policy).findings)
                == Outcome::Fail =>
        {
            Observation::empty(SubjectKind::Supplied, Timestamp::UNIX_EPOCH)
        }
        Err(error) => return Err(error),
    };
    judge(bundle, digest, &observation, policy, options, derived)
}

/// As [`replay_with`], given the bundle's observation and its digest.
pub(crate) fn judge(
    bundle: &Bundle,
    digest: Digest,
    observation: &Observation,
    policy: &Policy,
    options: &Options,
    derived: &Derived<'_>,
) -> Result<Verdict> {
    // 1. The observation is the one that was recorded.
    let DigestCheck {
        mut findings,
        identity,
    } = digest::check(digest, bundle, options, policy);

    // 2. Each chain holds, link by link, from an approved key to an archive.
    let purpose = options.purpose.unwrap_or(policy.purpose);
    let at = match (options.at, purpose) {
        (Some(at), _) => at,
        (None, Purpose::Historical) => observation.ended_at,
        (None, Purpose::Current) => {
            return Err(Error::new(
                "the purpose \"current\" needs a time",
                "Set `Options::at`.",
            ));
        }
    };
    let mut trust = Trust::new(policy, purpose, at);
    let evidence = Evidence::gather(bundle, observation, &mut trust, derived)?;

    // 3. The signed archives say which entries of the subject are theirs.
    let (proofs, tree) = (
        Proofs::new(observation, &evidence, &trust),
        Tree::of(observation),
    );
    let (placement, exclusions) = (Placement::of(&proofs, &tree), Exclusions::of(observation));

    // 4. Each file is held against the members at its path, and then against the policy.
    let binder = Binder::new(&proofs, &tree, &placement);
    let judge = Judge {
        observation,
        evidence: &evidence,
        trust: &trust,
    };
    let mut judged: Vec<Judged<'_>> = observation
        .files
        .par_iter()
        .map(|file| judge.judge(file, &binder.bind_file(file)))
        .collect();
    let changed = entries::changed(&proofs, &placement, &binder, &exclusions);
    judged.extend(
        changed
            .iter()
            .map(|(entry, bound)| judge.judge(entry, bound)),
    );
    let missing = missing::list(
        observation,
        &evidence,
        &proofs,
        &placement,
        &exclusions,
        policy,
    );

    // 5. Whatever contradicts or stays open is a finding, and the findings alone decide.
    findings.extend(remarks::about_packages(&judged, &placement, &proofs));
    findings.extend(remarks::about_files(&judged, observation));
    findings.extend(missing::findings(&missing));
    let files: Vec<verdict::File> = judged
        .into_iter()
        .enumerate()
        .map(|(id, judged)| verdict::File { id, ..judged.file })
        .collect();
    findings.extend(findings::about_evidence(&evidence, &files, &trust));
    findings.extend(findings::about_collection(observation, &files));
    findings.extend(run::findings(observation));
    findings.extend(requirements::open(observation, policy));
    findings.extend(findings::about_files(&files));
    findings.extend(findings::about_versions(
        observation,
        &evidence,
        &files,
        &trust,
    ));
    findings.extend(derived.shelf.map(|_| {
        let message = "Member tables and index entries may have come from this machine's cache. Replay without --cache \
                       for a result that rests on the bundle alone.";
        Finding::new(Effect::Note, Code::CacheUsed, message)
    }));
    findings.sort_by_key(|finding| finding.effect);

    let mut verdict = Verdict {
        format_version: json::FORMAT_VERSION,
        outcome: outcome(&findings),
        scope: String::new(),
        verifier: verdict::Tool {
            name: env!("CARGO_PKG_NAME").to_owned(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            sha256: None,
            commit: None,
        },
        purpose,
        evaluated_at: at,
        subject: subject::describe(observation, &files, &findings),
        labels: observation.labels.clone(),
        observation: identity,
        bundle: BundleIdentity {
            sha256: bundle.digest(),
            path: None,
        },
        cache: derived.shelf.is_some(),
        policy: PolicyIdentity {
            sha256: policy.digest,
            built_in: policy.built_in,
        },
        summary: summary(&files),
        chains: evidence
            .chains
            .iter()
            .map(|chain| chains::describe(chain, &trust))
            .collect(),
        not_covered: coverage::not_covered(observation, &placement),
        files,
        links: subject::links(observation),
        missing,
        findings,
    };
    verdict.scope = scope::paragraph(&verdict);
    Ok(verdict)
}

fn outcome<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Outcome {
    match findings.into_iter().map(|finding| finding.effect).min() {
        Some(Effect::Fail) => Outcome::Fail,
        Some(Effect::Incomplete) => Outcome::Incomplete,
        Some(Effect::Note) | None => Outcome::Pass,
    }
}

fn summary<'a>(files: impl IntoIterator<Item = &'a verdict::File>) -> Summary {
    let mut summary = Summary::default();
    for file in files {
        summary.files += 1;
        *match file.status {
            Status::Verified => &mut summary.verified,
            Status::Mismatch => &mut summary.mismatch,
            Status::Pinned => &mut summary.pinned,
            Status::Unverified => &mut summary.unverified,
        } += 1;
        summary.excused += usize::from(file.excuse.is_some());
        summary.blocking += usize::from(file.blocking);
    }
    summary
}
