//! Links that lead out of what is locked. A file is judged at its real path, so without these rules
//! a link could put a project's own, excused code in the place of a dependency.

use std::cell::LazyCell;
use std::collections::HashSet;

use super::{Locks, lists};
use crate::verify::family::Link;
use crate::verify::layout;
use crate::verify::observation::{File, Kind, SubjectPath, below};
use crate::verify::proof::Contents;
use crate::verify::reason::Reason;
use crate::verify::replay::binding::{Binder, Binding, Bound, what_it_is};
use crate::verify::replay::standing::spellings;

/// The observed files, in the order of their roots and paths.
struct Files<'b>(Vec<&'b File>);

impl<'b> Files<'b> {
    fn at_or_below(&self, root: usize, path: &[u8]) -> Vec<&'b File> {
        let from = |start: &[u8]| {
            let first = self
                .0
                .partition_point(|file| (file.root, &file.path.0[..]) < (root, start));
            self.0[first..]
                .iter()
                .copied()
                .take_while(move |file| file.root == root)
        };
        let at = from(path).take_while(|file| file.path.0 == path);
        let inside =
            from(&[path, b"/"].concat()).take_while(|file| below(&file.path.0, path).is_some());
        at.chain(inside).collect()
    }
}

impl Locks<'_> {
    /// Adds the links that a job followed, or the entries of a root at rest, that the locks forbid.
    pub(in crate::verify::replay) fn add_stray_links<'b>(
        &self,
        changed: &mut Vec<(&'b File, Bound<'b>)>,
        binder: &Binder<'b>,
    ) {
        let observation = binder.proofs.observation;
        if self.scopes.is_empty() && binder.proofs.trust.policy.locks.is_empty() {
            return;
        }
        let files = LazyCell::new(|| {
            let mut files: Vec<&File> = observation.files.iter().collect();
            files.sort_by_key(|file| (file.root, &file.path));
            Files(files)
        });
        let known: HashSet<usize> = changed.iter().map(|(entry, _)| entry.id).collect();
        let is_news =
            |entry: &&File| !known.contains(&entry.id) && binder.placement.claims(entry).is_empty();
        let at_rest = observation.entries.iter().filter(is_news).map(|entry| {
            let target = entry.target.as_ref();
            let found = target.and_then(|target| binder.tree.destination(&entry.path.0, &target.0));
            (entry, found.map(|found| &found.path))
        });
        let followed = observation
            .followed_links
            .iter()
            .map(|link| (link, link.target.as_ref()));
        for (entry, destination) in at_rest.chain(followed) {
            let reached =
                || destination.map_or_else(Vec::new, |path| files.at_or_below(entry.root, &path.0));
            if let Some(binding) = self.objection(entry, destination, &reached, binder) {
                changed.push((
                    entry,
                    Bound {
                        binding,
                        claimant: None,
                    },
                ));
            }
        }
    }

    /// `reached` gives the observed files at or below the destination.
    fn objection<'b>(
        &self,
        entry: &File,
        destination: Option<&SubjectPath>,
        reached: &dyn Fn() -> Vec<&'b File>,
        binder: &Binder<'b>,
    ) -> Option<Binding<'b>> {
        let (proofs, observation) = (binder.proofs, binder.proofs.observation);
        let policy = proofs.trust.policy;
        let stray = |reason, why: &str| {
            Some(Binding::Changed(
                reason,
                format!("it is {}, {why}", what_it_is(entry)),
            ))
        };
        let own = spellings(&entry.path, observation);

        // The decision makes a mismatch of anything but the listed bytes at a listed path.
        let listed: Vec<_> = lists::at(&own, policy)
            .flat_map(|(.., files)| files.hashes(&own))
            .collect();
        if !listed.is_empty() {
            let has_the_bytes = |file: &&File| {
                Some(&file.path) == destination
                    && file.sha256.is_some_and(|sha256| listed.contains(&&sha256))
            };
            let is_sound = reached().iter().any(has_the_bytes);
            return stray(Reason::LinkChanged, "where a locked list has a file")
                .filter(|_| !is_sound);
        }

        let destination = destination.filter(|_| entry.kind == Kind::Symlink)?;
        // System packages ship links of their own, and what those lead to is judged as theirs.
        let leads_to_a_system_package = || {
            let is_a_systems = |file: &&File| {
                file.claims
                    .iter()
                    .any(|claim| observation.packages[claim.package].prefix.is_none())
            };
            let reached = reached();
            !reached.is_empty() && reached.iter().all(is_a_systems)
        };
        let path = layout::canonical(observation.path_in_root(entry));
        // With a final slash, a package folder that is itself a link counts as inside.
        if let Some((scope, _)) =
            self.environment(entry.root, &[&path, &b"/"[..]].concat(), observation)
        {
            let locks = Vec::from_iter(scope.locks_at(&path).into_iter().map(|(_, index)| index));
            let in_root = File {
                root: entry.root,
                path: destination.clone(),
                ..File::default()
            };
            let leads_to = layout::canonical(observation.path_in_root(&in_root));
            let stays_in_a_list = lists::enclosing(&own, policy).is_some()
                && lists::enclosing(&spellings(destination, observation), policy).is_some();
            let link = Link {
                path: &path,
                destination: &leads_to,
                archives: archives_of(&reached(), destination, binder),
            };
            let is_a_systems =
                || layout::is_left_to_the_system(&path) && leads_to_a_system_package();
            if !scope.rules.makes_link(&link, &locks) && !stays_in_a_list && !is_a_systems() {
                return stray(
                    Reason::NotInLock,
                    "which no installer makes for a locked package",
                );
            }
        }
        let (_, lock, files) = lists::at(&own, policy)
            .find(|(.., files)| files.encloses(&own) || files.lies_at_or_below(&own))?;
        let is_sound =
            files.encloses(&spellings(destination, observation)) || leads_to_a_system_package();
        stray(
            Reason::LinkChanged,
            &format!("away from the folder that {} lists", lock.file),
        )
        .filter(|_| !is_sound)
    }
}

/// The archives of the packages in environments that claim the file at a path.
fn archives_of<'b>(
    files: &[&'b File],
    path: &SubjectPath,
    binder: &Binder<'b>,
) -> Vec<(&'b [u8], &'b Contents)> {
    let proofs = binder.proofs;
    let files = files.iter().filter(|file| file.path == *path);
    let claimants = files
        .flat_map(|file| &file.claims)
        .map(|claim| &proofs.observation.packages[claim.package]);
    let mut archives = Vec::new();
    for package in claimants {
        if let Some(prefix) = &package.prefix {
            let own = proofs.of(package).iter();
            archives.extend(own.map(|proof| (&prefix.0[..], &*proof.archive().contents)));
        }
    }
    archives
}
