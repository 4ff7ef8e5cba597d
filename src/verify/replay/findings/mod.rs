//! Putting into findings all that contradicts, stays open or is worth knowing. They alone decide
//! the outcome.

pub(super) mod digest;
mod evidence;
mod files;
mod locks;
mod provenance;
mod remarks;
mod requirements;
mod run;
mod versions;

use super::missing;
use super::placement::Placement;
use super::proofs::Proofs;
use super::standing::Judged;
use crate::verify::code::Code;
use crate::verify::verdict::{Effect, File, Finding, Missing};

const DISTRUST: &str = "Do not rely on this bundle; get it again from whoever made it.";

/// Adds the findings and sorts them, the worst first. Gives the verdict's files, which they refer
/// to by position.
pub(super) fn add_all<'a>(
    findings: &mut Vec<Finding>,
    judged: Vec<Judged<'a>>,
    missing: &[Missing],
    proofs: &Proofs<'a>,
    placement: &Placement<'a>,
) -> Vec<File> {
    let observation = proofs.observation;
    findings.extend(remarks::about_packages(&judged, placement, proofs));
    findings.extend(remarks::about_files(&judged, proofs));
    findings.extend(missing::findings(missing));
    findings.extend(evidence::about_chains(
        proofs.evidence,
        &judged,
        proofs.trust,
    ));
    let newer_versions = versions::superseded(&judged, proofs);

    let files: Vec<File> = judged
        .into_iter()
        .enumerate()
        .map(|(id, judged)| File { id, ..judged.file })
        .collect();
    findings.extend(files::about_collection(observation, &files));
    findings.extend(locks::findings(&files, proofs));
    findings.extend(provenance::findings(proofs));
    findings.extend(run::findings(observation));
    findings.extend(requirements::open(observation, proofs.trust.policy));
    findings.extend(files::blocking(&files));
    findings.extend(newer_versions);
    if proofs.evidence.relies_on_cache {
        let message = "Member tables and index entries may have come from this machine's cache. \
             Replay without --cache for a result that rests on the bundle alone.";
        findings.push(Finding::new(Effect::Note, Code::CacheUsed, message));
    }
    findings.sort_by_key(|finding| match finding.effect {
        Effect::Fail => 0,
        Effect::Incomplete => 1,
        Effect::Note => 2,
    });
    files
}
