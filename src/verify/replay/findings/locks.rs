//! Notes on locks that did nothing, and on archives whose lock is not at hand.

use std::collections::HashSet;

use crate::messages::text::counted;
use crate::verify::code::Code;
use crate::verify::proof::Top;
use crate::verify::replay::proofs::Proofs;
use crate::verify::verdict::{Effect, File, Finding};

pub(super) fn findings(files: &[File], proofs: &Proofs<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    let used: HashSet<usize> = files.iter().filter_map(|file| file.lock).collect();
    for (position, lock) in proofs.trust.policy.locks.iter().enumerate() {
        if !used.contains(&position) {
            let message = format!(
                "No observed file was held against the lock {}. If some should have been, check \
                 its `under` and `paths`, which name real folders and no links.",
                lock.file
            );
            findings.push(Finding::new(Effect::Note, Code::LockUnused, message));
        }
    }
    for (family, chain) in &proofs.evidence.chains {
        if family.environments().is_some() && !matches!(chain.top, Top::Lock(_)) {
            let message = format!(
                "The bundle has {} of {} packages that no lock of this policy has. A bundle brings \
                 no lock of its own: review the project's, and pass it with --lock.",
                counted(chain.steps.len(), "archive"),
                family.name()
            );
            findings.push(Finding::new(Effect::Note, Code::LockNotGiven, message));
        }
    }
    findings
}
