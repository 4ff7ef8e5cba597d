//! Holding the observation against the digests that name it.

use super::DISTRUST;
use crate::encoding::digest::Digest;
use crate::verify::bundle::Bundle;
use crate::verify::code::Code;
use crate::verify::replay::Replay;
use crate::verify::trust::Policy;
use crate::verify::verdict::{DigestSource, Effect, Finding, ObservationIdentity};

pub(in crate::verify::replay) struct DigestCheck {
    pub(in crate::verify::replay) findings: Vec<Finding>,
    pub(in crate::verify::replay) identity: ObservationIdentity,
}

/// The digests that people give in place of the observation's, each with what it is. For a tar
/// file, this reads all of it.
pub(crate) fn lookalikes(bundle: &Bundle, policy: &Policy) -> Vec<(Digest, &'static str)> {
    let mut digests = vec![
        (
            bundle.digest(),
            "the bundle's digest, which is that of manifest.json",
        ),
        (policy.digest, "the policy's digest"),
    ];
    digests.extend(
        bundle
            .tar_file_digest()
            .map(|digest| (digest, "the sha256sum of the bundle's tar file")),
    );
    digests
}

/// `found` is the digest of the bundle's `observation.json`.
pub(in crate::verify::replay) fn check(found: Digest, replay: &Replay<'_>) -> DigestCheck {
    let Replay {
        bundle,
        policy,
        options,
        ..
    } = *replay;
    let (mut findings, mut digest_source) = (Vec::new(), options.digest_source);
    if let Some(given) = options.observation_digest.filter(|given| *given != found) {
        let message = match lookalikes(bundle, policy)
            .into_iter()
            .find(|(digest, _)| *digest == given)
        {
            Some((_, what)) => {
                digest_source = DigestSource::Mistaken;
                format!(
                    "The digest given, {given}, is {what}. The one that is wanted is the \
                     observation's digest, which `check` and `observe` print and which is the \
                     SHA-256 of observation.json; this bundle's is {found}. Ask whoever made the \
                     bundle for the digest that they kept."
                )
            }
            None => format!(
                "The observation is not the one that was recorded: the digest given is {given}, \
                 and observation.json gives {found}. Check that the digest belongs to this \
                 bundle; if it does, the bundle was altered."
            ),
        };
        findings.push(Finding::new(
            Effect::Fail,
            Code::ObservationDigestMismatch,
            message,
        ));
    }
    let in_manifest = bundle.manifest.observation_sha256;
    if in_manifest != found {
        let message = format!(
            "The observation was altered: the manifest names {in_manifest}, and observation.json \
             gives {found}. {DISTRUST}"
        );
        findings.push(Finding::new(
            Effect::Fail,
            Code::ObservationAltered,
            message,
        ));
    }
    let held_against_digest = options.observation_digest.is_some();
    if !held_against_digest && policy.require.observation_digest {
        let message = "The policy requires the observation to be held against a digest kept apart \
             from the bundle. Pass --observation-digest.";
        findings.push(Finding::new(
            Effect::Incomplete,
            Code::ObservationDigestRequired,
            message,
        ));
    }
    DigestCheck {
        findings,
        identity: ObservationIdentity {
            sha256: found,
            held_against_digest,
            digest_source,
        },
    }
}
