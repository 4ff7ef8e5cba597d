//! Findings about files that their statuses do not show.

use std::collections::{BTreeMap, HashSet};

use crate::messages::text;
use crate::verify::code::Code;
use crate::verify::layout;
use crate::verify::observation::{DatabaseSum, Observation, Package, below};
use crate::verify::reason::Reason;
use crate::verify::replay::placement::Placement;
use crate::verify::replay::proofs::Proofs;
use crate::verify::replay::standing::Judged;
use crate::verify::verdict::{Effect, Finding, Status};

/// Where a system keeps its programs, libraries and settings, and what any user can leave there for
/// good.
const SYSTEM_FOLDERS: [&str; 15] = [
    "/boot",
    "/etc",
    "/usr/bin",
    "/usr/sbin",
    "/usr/lib",
    "/usr/lib32",
    "/usr/lib64",
    "/usr/libx32",
    "/usr/libexec",
    "/usr/share",
    "/usr/local/bin",
    "/usr/local/sbin",
    "/usr/local/lib",
    "/var/lib",
    "/var/tmp",
];

pub(super) fn about_files(judged: &[Judged<'_>], proofs: &Proofs<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for Judged {
        file, added_bits, ..
    } in judged.iter().filter(|judged| judged.added_bits != 0)
    {
        let bits = [(0o4000, "set-uid"), (0o2000, "set-gid")]
            .into_iter()
            .filter(|(bit, _)| added_bits & bit != 0);
        let bits: Vec<&str> = bits.map(|(_, name)| name).collect();
        let message = format!(
            "{} is {}, and its archive does not ship it so.",
            file.path,
            bits.join(" and ")
        );
        findings.push(Finding::new(Effect::Note, Reason::ModeChanged, message));
    }
    let differs_from_its_pin = |judged: &&Judged<'_>| judged.reason == Some(Reason::PinDiffers);
    for Judged { file, .. } in judged
        .iter()
        .filter(|judged| !judged.file.blocking)
        .filter(differs_from_its_pin)
    {
        let message = format!(
            "{} differs from the pin for its path. It does not block, since it is excused or not \
             required.",
            file.path
        );
        findings.push(Finding::new(Effect::Note, Reason::PinDiffers, message));
    }
    findings.extend(unasked_families(proofs));
    findings.extend(unread_databases(proofs));
    findings.extend(database_sums(judged, proofs));
    findings.extend(excuses_in_system_folders(judged, proofs.observation));
    findings
}

fn unasked_families(proofs: &Proofs<'_>) -> Vec<Finding> {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    // The built-in policy has every publisher, so there is nothing to advise.
    let packages = (proofs.observation.packages.iter()).filter(|_| !proofs.trust.policy.built_in);
    for package in packages.filter(|package| proofs.is_unasked(package)) {
        *counts.entry(proofs.family(package).name()).or_default() += 1;
    }
    let note = |(family, count): (&str, usize)| {
        let message = format!(
            "The subject has {}, and the policy approves no publisher of that family, so its pins \
             and excuses treat their files as unpackaged. To prove them, add their publisher to \
             `include`, or give a [[publisher]] the setting families = [\"{family}\"].",
            text::counted(count, &format!("{family} package"))
        );
        Finding::new(Effect::Note, Code::FamilyNotApproved, message)
    };
    counts.into_iter().map(note).collect()
}

/// Its files are unpackaged, as they would be had the database been deleted.
fn unread_databases(proofs: &Proofs<'_>) -> Vec<Finding> {
    let roots = proofs.observation.roots.iter();
    let finding = |(family, loss): (&String, &String)| {
        let effect = match proofs.trust.policy.names_family(family) {
            true => Effect::Incomplete,
            false => Effect::Note,
        };
        let message = format!("The collector {}", text::shortened(loss, 1000));
        Finding::new(effect, Code::DatabaseUnreadable, message)
    };
    roots
        .flat_map(|root| &root.unread_databases)
        .map(finding)
        .collect()
}

fn database_sums(judged: &[Judged<'_>], proofs: &Proofs<'_>) -> Vec<Finding> {
    let differs = |judged: &&Judged<'_>| {
        judged.lacks_evidence
            && judged.file.status != Status::Locked
            && judged.observed.database_sum == Some(DatabaseSum::Differs)
    };
    let mut by_package: BTreeMap<usize, Vec<&str>> = BTreeMap::new();
    for Judged { file, claimant, .. } in judged.iter().filter(differs) {
        if let Some(package) = claimant {
            by_package.entry(package.id).or_default().push(&file.path);
        }
    }
    let note = |(package, paths): (usize, Vec<&str>)| {
        let package = &proofs.observation.packages[package];
        let manager = proofs.family(package).package_manager()?;
        let message = format!(
            "No signed evidence speaks for {}, and {}'s own {} disagrees with {}. That suggests \
             a change after installation; get the package's archive to find out.",
            package.identity,
            manager.name,
            manager.checksum,
            text::some_of(paths, 20)
        );
        Some(Finding::new(
            Effect::Note,
            Code::DatabaseSumDiffers,
            message,
        ))
    };
    by_package.into_iter().filter_map(note).collect()
}

fn excuses_in_system_folders(judged: &[Judged<'_>], observation: &Observation) -> Vec<Finding> {
    let working_folder = observation
        .launch
        .as_ref()
        .map(|launch| launch.working_folder.as_bytes());
    let mut by_pattern: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for Judged {
        file,
        observed,
        excuse,
        ..
    } in judged.iter().filter(|judged| judged.file.required)
    {
        let Some(excuse) = excuse else { continue };
        let path = layout::canonical(observation.path_in_root(observed));
        let Some(folder) = SYSTEM_FOLDERS
            .iter()
            .find(|folder| below(&path, folder.as_bytes()).is_some())
        else {
            continue;
        };
        // A job may well have its workspace below /var/lib.
        let is_the_jobs_own = working_folder.is_some_and(|own| {
            below(own, folder.as_bytes()).is_some() && below(&observed.path.0, own).is_some()
        });
        if !is_the_jobs_own {
            by_pattern
                .entry(excuse.path.to_string())
                .or_default()
                .push(&file.path);
        }
    }
    let note = |(pattern, paths): (String, Vec<&str>)| {
        let message = format!(
            "The excuse for {pattern} covers {} in a system folder: {}. If that was not meant, \
             narrow the pattern; ./ stands for a launch's working folder.",
            text::counted(paths.len(), "file"),
            text::some_of(paths, 3)
        );
        Finding::new(Effect::Note, Code::ExcuseInSystemFolder, message)
    };
    by_pattern.into_iter().map(note).collect()
}

/// A package without its archive is answered for by its listed files, which block unless the policy
/// accepts them. If it has no list, or the list names no such file, nothing else would say that it
/// is unproved.
pub(super) fn about_packages<'a>(
    judged: &[Judged<'_>],
    placement: &Placement<'a>,
    proofs: &Proofs<'a>,
) -> Vec<Finding> {
    let unproved = judged
        .iter()
        .filter(|judged| judged.file.required && judged.file.status != Status::Verified);
    let answered_for: HashSet<[&str; 3]> = unproved
        .filter_map(|judged| Some(judged.file.package.as_ref()?.identity()))
        .collect();
    let is_open = |package: &&&Package| {
        let identity = &package.identity;
        package.unlisted
            || !answered_for.contains(&[
                &*identity.name,
                &*identity.version,
                &*identity.architecture,
            ])
    };
    let finding = |package: &&'a Package| {
        let (reason, detail) = proofs.obstacle(package);
        let list = if package.unlisted {
            "has no list of its files"
        } else {
            "lists no file of it that could be checked"
        };
        let message = format!(
            "{} is installed, and the package database {list}. Only its archive can say what it \
             ships, and {}. {}",
            package.identity,
            detail.as_deref().unwrap_or(reason.meaning()),
            proofs
                .next_step(package, reason)
                .as_deref()
                .unwrap_or(reason.next_step())
        );
        Finding::new(Effect::Incomplete, Code::PackageContentsUnknown, message)
    };
    placement
        .without_archive
        .iter()
        // Any file in an environment that no archive at hand ships is answered for on its own.
        .filter(|package| proofs.family(package).environments().is_none())
        .filter(is_open)
        .map(finding)
        .collect()
}
