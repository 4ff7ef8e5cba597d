//! What builders and unpacked archives change about a file that they do not prove. Nothing here can
//! make a file `locked` or `verified`.

use super::binding::Bound;
use super::confirmation::Strength;
use super::decision::{Obstacle, OnDisk};
use super::proofs::Proofs;
use crate::verify::layout;
use crate::verify::observation::{File, below};
use crate::verify::reason::Reason;
use crate::verify::trust::{Builder, Policy};

/// The next step for a file that was added to an unpacked archive.
pub(super) const AFTER_ADDITION: &str = "Find out what put the file there. If it belongs there, \
    pin its hash, or excuse it with when = [\"not-in-archive\"].";

/// The next step for a file that differs from its unpacked archive.
pub(super) const AFTER_MISMATCH: &str = "Treat it as tampered with until you know what changed it. \
    After an upgrade, supply the new archive; otherwise keep a copy, and unpack the archive anew.";

pub(super) fn refine(
    on_disk: OnDisk,
    file: &File,
    bound: &Bound<'_>,
    proofs: &Proofs<'_>,
) -> OnDisk {
    let policy = proofs.trust.policy;
    if policy.builders.is_empty() && policy.archives.is_empty() {
        return on_disk;
    }
    let path = layout::canonical(proofs.observation.path_in_root(file));
    let is_unpackaged = |obstacle: &Obstacle| obstacle.excused_as.contains(&Reason::NotPackaged);
    match (on_disk, bound.claimant) {
        (OnDisk::Confirmed(confirmed), Some(package))
            if matches!(confirmed.strength(), Strength::Locked)
                && proofs.family(package).environments().is_some() =>
        {
            let insists = |builder: &&Builder| {
                builder.is_required && builder.covers_package(&package.identity.name, &path)
            };
            let Some(builder) = policy.builders.iter().find(insists) else {
                return OnDisk::Confirmed(confirmed);
            };
            let detail = format!(
                "its archive is locked, and the policy also requires provenance from {}",
                builder.name
            );
            OnDisk::Unsigned(Obstacle::new(Reason::ProvenanceMissing, Some(detail)))
        }
        // A package database can claim any path, so a claim that proves nothing exempts no file.
        (OnDisk::Unsigned(obstacle), _) if is_unpackaged(&obstacle) => {
            let added = added_to_archive(file, &path, proofs);
            OnDisk::Unsigned(
                added.unwrap_or_else(|| without_provenance(obstacle, file, &path, proofs)),
            )
        }
        (OnDisk::Unsigned(obstacle), Some(package))
            if file.is_code() && proofs.family(package).package_manager().is_some() =>
        {
            OnDisk::Unsigned(under_required_builder(obstacle, &path, policy))
        }
        (OnDisk::Undecided(obstacle), Some(_)) if file.is_code() => {
            OnDisk::Undecided(under_required_builder(obstacle, &path, policy))
        }
        (on_disk, _) => on_disk,
    }
}

/// Keeps the reason. Where a builder is required, only an excuse for missing provenance covers it.
fn under_required_builder(mut obstacle: Obstacle, path: &[u8], policy: &Policy) -> Obstacle {
    let insists = |builder: &&Builder| builder.is_required && builder.covers_file(path);
    if let Some(builder) = policy.builders.iter().find(insists)
        && !obstacle.excused_as.is_empty()
    {
        let cause = obstacle.detail.as_deref();
        obstacle.detail = Some(format!(
            "{}; it also lies where the policy requires provenance from {}",
            cause.unwrap_or(obstacle.reason.meaning()),
            builder.name
        ));
        obstacle.excused_as = vec![Reason::ProvenanceMissing];
    }
    obstacle
}

/// Programs write data beside themselves, so only code is held to be foreign.
fn added_to_archive(file: &File, path: &[u8], proofs: &Proofs<'_>) -> Option<Obstacle> {
    let mut rules =
        (proofs.trust.policy.archives.iter()).filter(|_| file.is_code() || file.imported);
    let rule = rules.find(|rule| {
        let folder = rule.folder(proofs.observation);
        folder.is_some_and(|folder| below(path, &folder).is_some())
    })?;
    let detail = format!(
        "the archive that was unpacked into {} does not ship it",
        rule.under
    );
    Some(Obstacle::new(Reason::NotInArchive, Some(detail)))
}

/// Unless the builder is required, whatever accepts an unpackaged file still does.
fn without_provenance(
    obstacle: Obstacle,
    file: &File,
    path: &[u8],
    proofs: &Proofs<'_>,
) -> Obstacle {
    let trust = proofs.trust;
    let in_scope = trust
        .policy
        .builders
        .iter()
        .filter(|builder| builder.covers_file(path));
    let builder = in_scope.min_by_key(|builder| !builder.is_required);
    let naming = file.sha256.map(|sha256| trust.naming(sha256, None));
    let naming = naming
        .into_iter()
        .flatten()
        .map(|position| &trust.attestations()[position]);
    let attestation = naming.min_by_key(|attestation| attestation.refusal().is_some());
    let detail = match (
        attestation.map(|found| (found.refusal(), found.builders())),
        builder,
    ) {
        (Some((Some(refusal), _)), _) => {
            format!("an attestation names it, but {}", refusal.message)
        }
        (Some((None, [signer, ..])), _) => format!(
            "{} built these bytes, and this path is outside its `paths`",
            trust.policy.builders[*signer].name
        ),
        (_, Some(builder))
            if file.is_code() || builder.is_required || trust.policy.require.all_files =>
        {
            format!(
                "it lies in the paths of {}, and no provenance in the bundle has its hash",
                builder.name
            )
        }
        _ => return obstacle,
    };
    let (reason, excused_as) = match builder {
        None => (obstacle.reason, obstacle.excused_as),
        Some(builder) if builder.is_required => {
            (Reason::ProvenanceMissing, vec![Reason::ProvenanceMissing])
        }
        Some(_) => (
            Reason::ProvenanceMissing,
            [vec![Reason::ProvenanceMissing], obstacle.excused_as].concat(),
        ),
    };
    Obstacle {
        reason,
        detail: Some(detail),
        excused_as,
    }
}
