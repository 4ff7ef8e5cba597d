//! Findings about the files that block, and about the observation as a whole.

use std::collections::BTreeMap;

use crate::messages::text;
use crate::verify::code::Code;
use crate::verify::observation::{Capture, Observation, SubjectKind};
use crate::verify::verdict::{Effect, File, Finding, Package, Status};

pub(super) fn about_collection(observation: &Observation, files: &[File]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for loss in &observation.losses {
        findings.push(Finding::new(
            Effect::Incomplete,
            Code::CollectionIncomplete,
            format!("The observation is not whole: {loss}"),
        ));
    }
    if !files.iter().any(|file| {
        matches!(
            file.status,
            Status::Verified | Status::Locked | Status::Pinned
        )
    }) {
        let is_sampled = observation
            .launch
            .as_ref()
            .is_some_and(|launch| launch.capture == Capture::Snapshot);
        let message = if files.is_empty() && is_sampled {
            "No snapshot caught a file, as happens when a command ends at once. Use --capture \
             trace or notify."
        } else if files.is_empty() {
            "The observation lists no file, so there is nothing to prove. Check that the right \
             subject was observed."
        } else {
            "No file is verified, locked or pinned, and a pass needs at least one."
        };
        findings.push(Finding::new(
            Effect::Incomplete,
            Code::NothingVerified,
            message,
        ));
    }
    if observation.subject == SubjectKind::Supplied && !files.is_empty() {
        let message =
            "The paths and hashes were supplied as a list; distproof did not observe them.";
        findings.push(Finding::new(Effect::Note, Code::SuppliedList, message));
    }
    let touched = observation.files.iter().zip(files).filter(|(seen, file)| {
        seen.changed_since_start && !seen.replaced && file.code && file.status == Status::Verified
    });
    let touched = text::some_of(touched.map(|(_, file)| &file.path), 3);
    if !touched.is_empty() {
        let message = format!(
            "The inode of {touched} changed after the process started, so other bytes may have \
             run for a time. Start the process again to rule that out."
        );
        findings.push(Finding::new(Effect::Note, Code::ChangedSinceStart, message));
    }
    findings
}

/// One finding for the blocking files of each package and cause.
pub(super) fn blocking(files: &[File]) -> Vec<Finding> {
    let mut groups: BTreeMap<(&str, Option<&Package>), Vec<&File>> = BTreeMap::new();
    for file in files.iter().filter(|file| file.blocking) {
        groups
            .entry((file.finding_code(), file.package.as_ref()))
            .or_default()
            .push(file);
    }
    let finding = |((code, package), files): ((&str, Option<&Package>), Vec<&File>)| {
        let first = files[0];
        let (effect, state) = match first.status {
            Status::Mismatch => (Effect::Fail, "Mismatch"),
            Status::Verified => (Effect::Incomplete, "Not current"),
            _ => (Effect::Incomplete, "Unverified"),
        };
        let (cause, next_step) = (first.cause().unwrap_or_default(), first.advice());
        let place = package
            .map(|package| format!(" in {package}"))
            .unwrap_or_default();
        let paths = text::some_of(files.iter().map(|file| &file.path), 3);
        let message = format!("{state}{place}: {paths}: {cause}. {next_step}");
        Finding {
            code: code.to_owned(),
            effect,
            message,
            files: files.iter().map(|file| file.id).collect(),
        }
    };
    groups.into_iter().map(finding).collect()
}
