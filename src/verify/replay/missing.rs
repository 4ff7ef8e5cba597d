//! The packaged files that a root at rest lacks.

use std::collections::{BTreeMap, HashSet};

use globset::{Candidate, GlobBuilder, GlobSet, GlobSetBuilder};

use super::account::chains;
use super::placement::Placement;
use super::proofs::Proofs;
use super::standing::spellings;
use crate::messages::text::{self, counted};
use crate::resources::limits;
use crate::verify::layout;
use crate::verify::observation::{Observation, PathFilter, SubjectPath};
use crate::verify::proof::{Member, Shape};
use crate::verify::reason::Reason;
use crate::verify::trust::Birth;
use crate::verify::verdict::{Effect, Finding, Missing, Package};

/// What the package manager was told to leave out.
pub(super) struct Exclusions {
    globs: GlobSet,
    /// Beside each glob, whether it excludes.
    excludes: Vec<bool>,
    /// Single files, by their canonical paths.
    left_out: HashSet<Vec<u8>>,
}

impl Exclusions {
    pub(super) fn of(observation: &Observation) -> Self {
        let (mut globs, mut excludes) = (GlobSetBuilder::new(), Vec::new());
        let filters = observation.roots.iter().flat_map(|root| &root.path_filters);
        for filter in filters.take(limits::PATH_FILTERS.most as usize) {
            let (PathFilter::Exclude(pattern) | PathFilter::Include(pattern)) = filter;
            // These match as in fnmatch(3): `*` crosses `/`, and braces are ordinary characters.
            let pattern = pattern.replace('{', "[{]").replace('}', "[}]");
            if let Ok(glob) = GlobBuilder::new(&pattern)
                .literal_separator(false)
                .backslash_escape(true)
                .build()
            {
                globs.add(glob);
                excludes.push(matches!(filter, PathFilter::Exclude(_)));
            }
        }
        let left_out = observation.roots.iter().flat_map(|root| &root.left_out);
        Self {
            left_out: left_out.map(|path| layout::canonical(&path.0)).collect(),
            globs: globs.build().unwrap_or_default(),
            excludes,
        }
    }

    pub(super) fn cover(&self, member: &Member) -> bool {
        self.left_out.contains(&*member.path) || self.cover_path(&[b"/", &*member.name].concat())
    }

    /// The last rule that matches decides.
    fn cover_path(&self, path: &[u8]) -> bool {
        let matching = self.globs.matches_candidate(&Candidate::from_bytes(path));
        matching
            .into_iter()
            .max()
            .is_some_and(|last| self.excludes[last])
    }
}

pub(super) fn list(
    proofs: &Proofs<'_>,
    placement: &Placement<'_>,
    exclusions: &Exclusions,
) -> Vec<Missing> {
    let (observation, policy) = (proofs.observation, proofs.trust.policy);
    let describe = |root: usize, path: &SubjectPath, package: Option<Package>| {
        let excuse =
            policy.excuse_for(Reason::Missing, &spellings(path, observation), Birth::Other);
        let excuse = excuse
            .filter(|_| policy.require.no_missing)
            .map(|excuse| excuse.reason.clone());
        Missing {
            root,
            path: path.to_string(),
            package,
            blocking: policy.require.no_missing && excuse.is_none(),
            excuse,
        }
    };
    let listed_and_absent: HashSet<Vec<u8>> = (observation.roots.iter())
        .flat_map(|root| {
            root.unchecked
                .iter()
                .flat_map(|unchecked| &unchecked.missing)
        })
        .map(|path| layout::canonical(&path.0))
        .collect();
    let by_archives = placement
        .absent
        .iter()
        .filter(|absent| {
            !absent.package.partial || listed_and_absent.contains(&*absent.member.path)
        })
        .filter(|absent| !exclusions.cover(absent.member))
        .map(|absent| {
            let package = chains::package(
                absent.proof.family(),
                absent.proof.package(),
                proofs.chain(absent.proof.chain()).heading.origin.as_deref(),
            );
            describe(absent.package.root, &absent.path, Some(package))
        });
    let mut missing: Vec<Missing> = by_archives.collect();

    // Where an archive is lacking, the database's lists are all that there is to go by.
    if !observation.has_entries() || !placement.without_archive.is_empty() {
        let members = proofs.all().iter().flat_map(|proof| proof.members());
        let mut known: HashSet<Vec<u8>> = placement
            .absent
            .iter()
            .map(|absent| layout::canonical(&absent.path.0))
            .collect();
        let lists_any = observation
            .roots
            .iter()
            .any(|root| root.unchecked.is_some());
        known.extend(
            members
                .filter(|member| lists_any && member.shape == Shape::Folder)
                .map(|member| member.path.to_vec()),
        );
        for root in &observation.roots {
            let listed = root
                .unchecked
                .iter()
                .flat_map(|unchecked| &unchecked.missing);
            let is_news = |path: &&SubjectPath| {
                let spellings = layout::spellings(&path.0);
                !known.contains(&spellings[0])
                    && !spellings.iter().any(|path| exclusions.cover_path(path))
            };
            missing.extend(
                listed
                    .filter(is_news)
                    .map(|path| describe(root.id, path, None)),
            );
        }
    }
    missing.sort();
    missing.dedup();
    missing
}

/// One finding for each package, which names every file.
pub(super) fn findings(missing: &[Missing]) -> Vec<Finding> {
    let mut groups: BTreeMap<(Option<&Package>, bool), Vec<&str>> = BTreeMap::new();
    for file in missing {
        groups
            .entry((file.package.as_ref(), file.blocking))
            .or_default()
            .push(&file.path);
    }
    let finding = |((package, blocking), paths): ((Option<&Package>, bool), Vec<&str>)| {
        let owner = package.map_or_else(
            || "that the package database lists".to_owned(),
            |package| format!("of {package}"),
        );
        let message = format!(
            "The root lacks {} {owner}: {}.",
            counted(paths.len(), "file"),
            text::some_of(paths, usize::MAX)
        );
        if blocking {
            Finding::new(
                Effect::Incomplete,
                Reason::Missing,
                format!("{message} {}", Reason::Missing.next_step()),
            )
        } else {
            Finding::new(Effect::Note, Reason::Missing, message)
        }
    };
    groups.into_iter().map(finding).collect()
}
