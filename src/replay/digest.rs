//! Holding the observation against the digests that name it.

use super::findings::DISTRUST;
use crate::bundle::Bundle;
use crate::digest::Digest;
use crate::trust::Policy;
use crate::verdict::{Effect, Finding};

pub(super) fn about_digest(
    found: Digest,
    bundle: &Bundle,
    kept_apart: Option<Digest>,
    policy: &Policy,
) -> Vec<Finding> {
    let in_manifest = bundle.manifest.observation_sha256;
    let mut findings = Vec::new();
    if let Some(expected) = kept_apart.filter(|expected| *expected != found) {
        let next_step = if expected == bundle.digest() {
            "That is the bundle's digest; give the observation's."
        } else {
            "Check that the digest belongs to this bundle; if it does, the bundle was altered."
        };
        let message = format!(
            "The observation is not the one that was recorded: the digest given is {expected}, and observation.json gives \
             {found}. {next_step}"
        );
        findings.push(Finding::new(Effect::Fail, "observation-digest-mismatch", message));
    }
    if in_manifest != found {
        let message = format!(
            "The observation was altered: the manifest names {in_manifest}, and observation.json gives {found}. {DISTRUST}"
        );
        findings.push(Finding::new(Effect::Fail, "observation-altered", message));
    }
    if kept_apart.is_none() && policy.require.observation_digest {
        let message = "The policy requires the observation to be held against a digest kept apart from the bundle. Pass --observation-digest.";
        findings.push(Finding::new(Effect::Incomplete, "observation-digest-required", message));
    }
    findings
}
