//! The packages that the policy's `[[archive]]` tables stand for.
//!
//! No database lists an archive that was unpacked by hand. So the policy takes a database's place:
//! each table becomes a package that claims its files, and is then judged like any other.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::Replay;
use super::evidence::Followed;
use crate::verify::layout;
use crate::verify::observation::{Claim, File, Observation, Package, below};
use crate::verify::proof::{Contents, Shape, StepOutcome, Top};

pub(super) fn with_packages<'a>(
    mut observation: Cow<'a, Observation>,
    followed: &Followed,
    replay: &Replay<'_>,
) -> Cow<'a, Observation> {
    let mut families = replay.families.0.iter();
    let Some(family) = families.find(|family| family.has_no_installer()) else {
        return observation;
    };
    if replay.policy.archives.is_empty() {
        return observation;
    }
    for (position, rule) in replay.policy.archives.iter().enumerate() {
        let Some(folder) = rule.folder(&observation) else {
            continue;
        };
        // A folder holds one archive. If the bundle offers several, the first that holds counts.
        let chains = followed.chains.iter().map(|(_, chain)| chain);
        let archive = chains
            .filter(|chain| chain.top == Top::Unpacked(position))
            .filter_map(|chain| chain.steps.last())
            .min_by_key(|step| !matches!(step.outcome, StepOutcome::Proves(_)));
        let contents = archive.and_then(|step| match &step.outcome {
            StepOutcome::Proves(archive) => Some(&*archive.contents),
            _ => None,
        });
        let identity = archive.and_then(|step| step.package.clone());
        let identity = identity.unwrap_or_else(|| rule.package(None, None));

        for (root, files) in files_by_root(&observation, &folder, contents) {
            let observation = observation.to_mut();
            let package = observation.packages.len();
            observation.packages.push(Package {
                family: Some(family.name().to_owned()),
                prefix: Some(folder.as_slice().into()),
                ..Package::new(package, root, identity.clone())
            });
            for file in files {
                let claims = &mut observation.files[file].claims;
                claims.push(Claim {
                    package,
                    ..Claim::default()
                });
            }
        }
    }
    observation
}

/// For each root that has anything in the folder, the files that the archive answers for. While it
/// is not at hand, or ships none of them, those are all of them. So neither withholding it nor
/// offering an unrelated one hides a changed file.
fn files_by_root(
    observation: &Observation,
    folder: &[u8],
    contents: Option<&Contents>,
) -> BTreeMap<usize, Vec<usize>> {
    let path_in_folder = |file: &File| {
        let path = layout::canonical(observation.path_in_root(file));
        below(&path, folder).is_some().then_some(path)
    };
    let is_shipped = |path: &[u8], contents: &Contents| {
        let mut members = contents.at(path).iter();
        members.any(|member| member.shape != Shape::Folder)
    };
    let mut paths = observation.files.iter().filter_map(path_in_folder);
    let contents = contents.filter(|contents| paths.any(|path| is_shipped(&path, contents)));
    let mut by_root: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    for (position, file) in observation.files.iter().enumerate() {
        if let Some(path) = path_in_folder(file) {
            let is_its_own = contents.is_none_or(|contents| is_shipped(&path, contents));
            let files = by_root.entry(file.root).or_default();
            files.extend(is_its_own.then_some(position));
        }
    }
    let entries = observation.entries.iter();
    for entry in entries.filter(|entry| path_in_folder(entry).is_some()) {
        by_root.entry(entry.root).or_default();
    }
    by_root
}
