//! What a verdict takes on trust.

use std::collections::BTreeSet;

use crate::verify::code::Code;
use crate::verify::observation::SubjectKind;
use crate::verify::verdict::{Custody, DigestSource, Publisher, Verdict};

const BUILT_IN_POLICY: &str =
    "The policy is the built-in one, which no reviewer of yours approved.";
const CACHE: &str = "This result relies on the local cache. \
    Replay without --cache to rely on the bundle alone.";

/// The warning for the top of a report, if the subject was able to interfere with the evidence.
pub(in crate::report) fn custody_warning(verdict: &Verdict) -> Option<String> {
    what_could_be_replaced(verdict.subject.custody.as_ref()?)
}

/// The opposite of [`custody_warning`]. A verdict in which no process was observed has neither.
pub(in crate::report) fn custody_assurance(verdict: &Verdict) -> Option<&'static str> {
    let is_closed = what_could_be_replaced(verdict.subject.custody.as_ref()?).is_none();
    is_closed.then_some("The subject could have replaced neither the report nor the collector.")
}

fn what_could_be_replaced(custody: &Custody) -> Option<String> {
    let what = match (
        custody.subject_could_replace_report,
        custody.subject_could_replace_collector,
    ) {
        (false, false) => return None,
        (true, true) => "the report and the collector",
        (true, false) => "the report",
        (false, true) => "the collector",
    };
    Some(format!(
        "The subject could have replaced {what}: {}.",
        custody.reasons.join("; ")
    ))
}

/// Whether the observation is not the one that was recorded. Then nothing that it says counts.
pub(in crate::report) fn observation_is_altered(verdict: &Verdict) -> bool {
    let has = |code: Code| verdict.findings.iter().any(|finding| finding.is(code));
    let digest_was_mistaken = verdict.observation.digest_source == DigestSource::Mistaken;
    has(Code::ObservationAltered) || (has(Code::ObservationDigestMismatch) && !digest_was_mistaken)
}

/// " by WHO (WHY)", as far as the policy says who approved a publisher and why.
pub(in crate::report) fn approval(publisher: &Publisher) -> String {
    let who = publisher.approved_by.iter().map(|who| format!(" by {who}"));
    let why = publisher.reason.iter().map(|why| format!(" ({why})"));
    who.chain(why).collect()
}

/// One sentence or two for each thing that the verdict takes on trust.
pub(in crate::report) fn assumptions(verdict: &Verdict) -> Vec<String> {
    let publishers = verdict.chains.iter().flat_map(|chain| &chain.publishers);
    let builders = verdict
        .attestations
        .iter()
        .flat_map(|attestation| &attestation.builders);
    let publishers: BTreeSet<String> = publishers.chain(builders).map(about_publisher).collect();
    let source = if verdict.subject.is(SubjectKind::Supplied) {
        "The author of the supplied list told the truth."
    } else {
        "The subject's kernel and the collector told the truth."
    };
    let others = [
        verdict.policy.built_in.then_some(BUILT_IN_POLICY),
        Some(about_digest(verdict)),
        Some(source),
        verdict.cache.then_some(CACHE),
        custody_assurance(verdict),
    ];
    let others = others.into_iter().flatten().map(str::to_owned);
    let locks = verdict.locks.iter().map(|lock| {
        format!(
            "Whatever has its hash in {} (sha256:{}) is accepted on the reviewer's word, with no signature.",
            lock.file, lock.sha256
        )
    });
    publishers.into_iter().chain(locks).chain(others).collect()
}

fn about_publisher(publisher: &Publisher) -> String {
    let keys = if publisher.built_in {
        " Its keys are the copies that ship with distproof."
    } else {
        ""
    };
    let sha1 = if publisher.allow_sha1 {
        " Its chains may have a SHA-1 link (allow_sha1)."
    } else {
        ""
    };
    format!(
        "Whatever {} signs within its scope is accepted, as approved in the policy{}.{keys}{sha1}",
        publisher.name,
        approval(publisher)
    )
}

/// What the observation's digest shows, and on whose word.
fn about_digest(verdict: &Verdict) -> &'static str {
    match verdict.observation.digest_source {
        _ if observation_is_altered(verdict) => {
            "The observation differs from its digest, so nothing that it says can be relied on."
        }
        _ if !verdict.observation.held_against_digest => {
            "The observation was not held against a separately kept digest, \
             so whoever had the bundle could have dropped a file from it."
        }
        DigestSource::Mistaken => {
            "The digest given is not an observation's, \
             so whoever had the bundle could have dropped a file from it."
        }
        DigestSource::SameRun => {
            "The observation was made and judged in one run of `distproof check`, which computed \
             its digest itself. Whoever ran that command and holds this report is trusted."
        }
        DigestSource::KeptApart => {
            "The observation was held against a digest kept apart from the bundle; \
             whoever kept that digest is trusted."
        }
    }
}
