//! Where the members of the installed packages lie in the subject, going by their signed archives.
//!
//! The package database's lists are hints, and root can edit them. So each member is looked up in
//! the observation too, and whatever is found at its place is held against it.

use std::collections::{HashMap, HashSet};

use rayon::prelude::*;

use super::installation::Proof;
use super::proofs::Proofs;
use super::tree::{DeadEnd, Tree};
use crate::verify::layout;
use crate::verify::observation::{
    Claim, Diversion, File, Observation, Package, State, SubjectPath, split,
};
use crate::verify::proof::{Member, Role, Shape, matches_by_hash};

#[derive(Default)]
pub(super) struct Placement<'a> {
    /// By file, the claims that signed archives make.
    claims: HashMap<usize, Vec<Claim>>,
    /// By file, the members whose paths lead to it and that a diversion sends elsewhere.
    displaced: HashMap<usize, Vec<(Proof<'a>, &'a Member)>>,
    /// By link, a member whose path runs through it, though it leads to no folder. No diversion and no
    /// exclusion changes that, since what lies at the member's path is then not known.
    pub(super) hidden: HashMap<usize, (&'a Package, &'a Member)>,
    /// The entries at which some archive ships a folder.
    shipped_folders: HashSet<usize>,
    /// The members that are not at their place.
    pub(super) absent: Vec<Absent<'a>>,
    /// The packages whose archives should have said what they ship, and are not at hand.
    pub(super) without_archive: Vec<&'a Package>,
}

pub(super) struct Absent<'a> {
    pub(super) package: &'a Package,
    pub(super) proof: Proof<'a>,
    pub(super) member: &'a Member,
    /// Where it should be, with any diversion applied.
    pub(super) path: SubjectPath,
}

/// Finds what the subject has at a path.
enum Finder<'a> {
    AtRest(&'a Tree<'a>),
    /// Of a process, only the mapped files that no package claims are looked up, by root and
    /// canonical path. Its other files have a claim to be held to, and its links are not known.
    Mapped(HashMap<(usize, Vec<u8>), Vec<&'a File>>),
}

/// The real path of each folder that has been looked up.
type Folders<'a> = HashMap<Vec<u8>, Result<Vec<u8>, DeadEnd<'a>>>;

impl<'a> Finder<'a> {
    fn new(observation: &'a Observation, tree: &'a Tree<'a>) -> Self {
        if observation.has_entries() {
            return Self::AtRest(tree);
        }
        let mut unclaimed: HashMap<_, Vec<&File>> = HashMap::new();
        for file in observation
            .files
            .iter()
            .filter(|file| matches_by_hash(file, observation) && !file.replaced)
        {
            unclaimed
                .entry((file.root, layout::canonical(observation.path_in_root(file))))
                .or_default()
                .push(file);
        }
        Self::Mapped(unclaimed)
    }

    /// An error says that the path is known to be missing.
    fn find(
        &self,
        root: usize,
        path: &[u8],
        folders: &mut Folders<'a>,
    ) -> Result<Vec<&'a File>, DeadEnd<'a>> {
        let tree = match self {
            Self::AtRest(tree) => tree,
            Self::Mapped(files) => {
                return files
                    .get(&(root, layout::canonical(path)))
                    .cloned()
                    .ok_or(DeadEnd::Unseen);
            }
        };
        let (folder, name) = split(path);
        let folder = folders
            .entry(folder.to_vec())
            .or_insert_with(|| tree.folder(folder))
            .as_ref()
            .map_err(|end| *end)?;
        tree.get(&[folder, &b"/"[..], name].concat())
            .map(|file| vec![file])
            .ok_or(DeadEnd::Absent)
    }
}

impl<'a> Placement<'a> {
    pub(super) fn of(proofs: &Proofs<'a>, tree: &'a Tree<'a>) -> Self {
        let observation = proofs.observation;
        let finder = Finder::new(observation, tree);
        if matches!(&finder, Finder::Mapped(unclaimed) if unclaimed.is_empty()) {
            return Self::default();
        }
        let diversions: HashMap<(usize, &[u8]), &Diversion> = (observation.roots.iter())
            .flat_map(|root| {
                root.diversions
                    .iter()
                    .flatten()
                    .map(|diversion| ((root.id, &diversion.from.0[..]), diversion))
            })
            .collect();
        let still_present = removed_yet_present(proofs);
        let should_be_present = |package: &&Package| match package.state {
            State::Installed => {
                observation.roots[package.root].diversions.is_some()
                    || package.unlisted
                    || package.prefix.is_some()
            }
            State::Changing => observation.has_entries(),
            State::Removed => observation.has_entries() && still_present.contains(&package.id),
        };
        let place = |package: &'a Package| {
            let mut placement = Self::default();
            placement.add_package(package, proofs, &finder, &diversions);
            placement
        };
        let placements: Vec<Self> = observation
            .packages
            .par_iter()
            .filter(|package| !proofs.is_unasked(package))
            .filter(should_be_present)
            .map(place)
            .collect();
        placements.into_iter().fold(Self::default(), Self::merged)
    }

    fn merged(mut self, other: Self) -> Self {
        for (file, claims) in other.claims {
            self.claims.entry(file).or_default().extend(claims);
        }
        for (file, members) in other.displaced {
            self.displaced.entry(file).or_default().extend(members);
        }
        self.hidden.extend(other.hidden);
        self.shipped_folders.extend(other.shipped_folders);
        self.absent.extend(other.absent);
        self.without_archive.extend(other.without_archive);
        self
    }

    fn add_package(
        &mut self,
        package: &'a Package,
        proofs: &Proofs<'a>,
        finder: &Finder<'a>,
        diversions: &HashMap<(usize, &[u8]), &Diversion>,
    ) {
        let observation = proofs.observation;
        let is_certain = package.state == State::Installed;
        let archives = proofs.of(package).iter().copied();
        let archives: Vec<Proof<'a>> = archives
            .filter(|proof| !is_certain || *proof.package() == package.identity)
            .collect();
        let speaks_for_it = |proof: &Proof<'_>| {
            let paths = proof
                .members()
                .iter()
                .map(|member| &*member.path)
                .chain([&b""[..]]);
            paths.into_iter().any(|path| proof.covers(path))
        };
        if !archives.iter().any(speaks_for_it) && (package.unlisted || observation.has_entries()) {
            self.without_archive.push(package);
        }

        let mut folders = Folders::new();
        for (proof, member) in archives
            .iter()
            .flat_map(|proof| proof.members().iter().map(move |member| (*proof, member)))
        {
            // A diversion applies to the path as the package spells it.
            let spelled = if member.role == Role::Control || proof.prefix().is_some() {
                member.path.to_vec()
            } else {
                [b"/", &*member.name].concat()
            };
            let diversion = diversions
                .get(&(package.root, &spelled[..]))
                .filter(|_| proof.prefix().is_none());
            let diverted_to = diversion
                .filter(|diversion| diversion.by != package.identity.name)
                .map(|diversion| &diversion.to.0);
            let mut find = |path: &[u8]| finder.find(package.root, path, &mut folders);
            if member.shape == Shape::Folder {
                self.shipped_folders
                    .extend(find(&spelled).into_iter().flatten().map(|entry| entry.id));
                continue;
            }
            let at_its_own_path = find(&spelled);
            if member.role == Role::Fixed {
                match &at_its_own_path {
                    Err(DeadEnd::Link(link)) => {
                        self.hidden.insert(link.id, (package, member));
                    }
                    Ok(files) if diverted_to.is_some() => {
                        for file in files {
                            self.displaced
                                .entry(file.id)
                                .or_default()
                                .push((proof, member));
                        }
                    }
                    _ => {}
                }
            }
            let files = match diverted_to.map_or(at_its_own_path, |path| find(path)) {
                Ok(files) => files,
                // A control file can have one of several names, and some images keep none.
                Err(_)
                    if matches!(member.role, Role::Control | Role::Written | Role::Generated) =>
                {
                    continue;
                }
                Err(DeadEnd::Unseen) => continue,
                Err(DeadEnd::Absent | DeadEnd::Link(_)) => {
                    let every_build_has_it = archives
                        .iter()
                        .all(|build| !build.at(&member.path).is_empty());
                    self.absent.extend(every_build_has_it.then(|| Absent {
                        package,
                        proof,
                        member,
                        path: diverted_to.unwrap_or(&spelled).as_slice().into(),
                    }));
                    continue;
                }
            };
            for file in files {
                let lies_elsewhere =
                    layout::canonical(observation.path_in_root(file)) != *member.path;
                let claim = Claim {
                    package: package.id,
                    diverted_from: lies_elsewhere.then(|| spelled.as_slice().into()),
                    by_diversion: lies_elsewhere && diverted_to.is_some(),
                    configuration: member.role == Role::Configuration,
                    uncertain: !is_certain,
                };
                let claims = self.claims.entry(file.id).or_default();
                if !claims.contains(&claim) {
                    claims.push(claim);
                }
            }
        }
    }

    pub(super) fn claims(&self, file: &File) -> &[Claim] {
        self.claims.get(&file.id).map_or(&[], Vec::as_slice)
    }

    pub(super) fn displaced(&self, file: &File) -> &[(Proof<'a>, &'a Member)] {
        self.displaced.get(&file.id).map_or(&[], Vec::as_slice)
    }

    pub(super) fn is_shipped_folder(&self, entry: &File) -> bool {
        self.shipped_folders.contains(&entry.id)
    }
}

/// The packages that the database calls removed, though it still lists a file that removal would
/// have deleted.
fn removed_yet_present(proofs: &Proofs<'_>) -> HashSet<usize> {
    let observation = proofs.observation;
    let claims = observation
        .files
        .iter()
        .flat_map(|file| file.claims.iter().map(move |claim| (file, claim)));
    let is_left_behind = |(file, claim): &(&File, &Claim)| {
        let package = &observation.packages[claim.package];
        package.state == State::Removed && {
            let path = observation.shipped_path(file, claim);
            let mut members = proofs.of(package).iter().flat_map(|proof| proof.at(&path));
            members.any(|member| member.role == Role::Fixed && member.bytes().is_some())
        }
    };
    claims
        .filter(is_left_behind)
        .map(|(_, claim)| claim.package)
        .collect()
}
