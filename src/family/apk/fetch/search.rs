//! The packages and indexes that have been found so far, and the chains that are made of them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;

use rayon::prelude::*;

use super::Holdings;
use super::files::{
    Examined, IndexFile, PackageFile, chain, examine_index, examine_package, index_link,
    package_link, signers_of,
};
use crate::encoding::digest::Digest;
use crate::family::apk::prove::FAMILY;
use crate::family::apk::prove::package::Head;
use crate::messages::error::Result;
use crate::retain::{Found, Request, Retained};
use crate::verify::bundle::{Chain, Gap, Link};
use crate::verify::observation::{Package, PackageId};
use crate::verify::reason::Reason;
use crate::verify::trust::{Purpose, Trust};

pub(super) struct Search<'a> {
    packages: Vec<&'a Package>,
    names: HashSet<&'a str>,
    /// Of these, every version at hand is kept.
    uncertain_names: HashSet<&'a str>,
    trust: &'a Trust<'a>,
    request: &'a Request<'a>,
    /// By the package's name.
    files: HashMap<String, Vec<PackageFile>>,
    indexes: Vec<IndexFile>,
    /// What was wrong with the files of some builds, by their checksum.
    damaged: HashMap<String, String>,
}

/// What stands behind a package file, from the best to the worst.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Backing {
    OwnSignature,
    Index,
    /// No publisher of the policy vouches for it. The verdict will say who signed.
    OtherSignature,
    Nothing,
}

impl<'a> Search<'a> {
    pub(super) fn new(
        packages: Vec<&'a Package>,
        uncertain_names: HashSet<&'a str>,
        trust: &'a Trust<'a>,
        request: &'a Request<'a>,
    ) -> Self {
        Self {
            names: packages
                .iter()
                .map(|package| package.identity.name.as_str())
                .collect(),
            packages,
            uncertain_names,
            trust,
            request,
            files: HashMap::new(),
            indexes: Vec::new(),
            damaged: HashMap::new(),
        }
    }

    pub(super) fn packages(&self) -> &[&'a Package] {
        &self.packages
    }

    /// Packages and indexes, under any names.
    pub(super) fn add_files(&mut self, paths: &[&Path]) {
        self.add(paths.iter().map(|path| Found::named(path)).collect());
    }

    /// The packages of earlier chains, and the indexes in named bundles.
    pub(super) fn add_chains(&mut self, holdings: &Holdings<'_>) {
        let chains = holdings.given_chains.iter().chain(&holdings.stored_chains);
        let wanted: HashSet<[&str; 2]> = self
            .packages
            .iter()
            .map(|package| [&*package.identity.name, &*package.identity.version])
            .collect();
        let is_wanted = |package: &PackageId| {
            wanted.contains(&[&*package.name, &*package.version])
                || self.uncertain_names.contains(&*package.name)
        };
        let packages = chains
            .flat_map(Chain::archives)
            .filter(|(package, _)| is_wanted(package));
        let digests: BTreeSet<Digest> = packages
            .map(|(_, digest)| digest)
            .chain(holdings.given_chains.iter().filter_map(index_of))
            .collect();
        self.add(
            digests
                .into_par_iter()
                .filter_map(|digest| holdings.find(digest))
                .collect(),
        );
    }

    /// A store can have many indexes. Those under which a package was kept before are tried first.
    pub(super) fn add_stored_indexes(&mut self, holdings: &Holdings<'_>) {
        let wanted: HashSet<&PackageId> = self
            .packages
            .iter()
            .map(|package| &package.identity)
            .collect();
        let mut chains = Vec::from_iter(&holdings.stored_chains);
        chains.sort_by_key(|chain| {
            !chain
                .archives()
                .any(|(package, _)| wanted.contains(package))
        });
        let mut seen = HashSet::new();
        for digest in chains
            .into_iter()
            .filter_map(index_of)
            .filter(|digest| seen.insert(*digest))
        {
            let could_help =
                |package: &&Package| self.best_file(package).is_some() && !self.is_proved(package);
            if !self.packages.iter().any(could_help) {
                return;
            }
            self.add(Vec::from_iter(holdings.find(digest)));
        }
    }

    fn add(&mut self, files: Vec<Found>) {
        let examined: Vec<Examined> = files
            .into_par_iter()
            .filter_map(|found| self.examine(found))
            .collect();
        for examined in examined {
            match examined {
                Examined::Package(file) => self
                    .files
                    .entry(file.head.identity.name.clone())
                    .or_default()
                    .push(*file),
                Examined::Index(file) => self.indexes.push(*file),
                Examined::Damaged(checksum, why) => drop(self.damaged.insert(checksum, why)),
            }
        }
    }

    fn examine(&self, found: Found) -> Option<Examined> {
        match Head::read(found.open().ok()?) {
            Ok(head) if self.names.contains(head.identity.name.as_str()) => {
                Some(examine_package(found, head, self.trust))
            }
            Ok(_) => None,
            Err(_) => examine_index(found, &self.names, self.trust, self.request),
        }
    }

    /// The newest approved index that lists the build.
    fn listing(&self, file: &PackageFile) -> Option<usize> {
        let listing = self
            .indexes
            .iter()
            .enumerate()
            .filter(|(_, index)| index.checksums.contains(&file.checksum));
        let merit = |(_, file): &(usize, &IndexFile)| {
            (
                file.index.assessment.not_current.is_empty(),
                file.index.heading.dates.issued,
            )
        };
        listing.max_by_key(merit).map(|(position, _)| position)
    }

    fn backing(&self, file: &PackageFile) -> Backing {
        if self.trust.voucher(&file.assessment).is_some() {
            Backing::OwnSignature
        } else if self.listing(file).is_some() {
            Backing::Index
        } else if file.head.signatures.is_empty() {
            Backing::Nothing
        } else {
            Backing::OtherSignature
        }
    }

    fn best_file(&self, package: &Package) -> Option<&PackageFile> {
        let is_its_build = |file: &&PackageFile| {
            file.head.is_of(&package.identity)
                && package
                    .variant
                    .as_ref()
                    .is_none_or(|checksum| *checksum == file.checksum)
        };
        let files = self.files.get(&package.identity.name)?.iter();
        files
            .filter(is_its_build)
            .min_by_key(|file| self.backing(file))
    }

    fn is_proved(&self, package: &Package) -> bool {
        self.best_file(package)
            .is_some_and(|file| match self.trust.purpose {
                Purpose::Historical => self.backing(file) <= Backing::Index,
                Purpose::Current => self.listing(file).is_some_and(|index| {
                    self.indexes[index].index.assessment.not_current.is_empty()
                }),
            })
    }

    pub(super) fn is_done(&self) -> bool {
        self.packages.iter().all(|package| self.is_proved(package))
    }

    /// The packages of which no file is at hand.
    pub(super) fn lacking(&self) -> Vec<&'a Package> {
        self.packages
            .iter()
            .copied()
            .filter(|package| self.best_file(package).is_none())
            .collect()
    }

    pub(super) fn is_in_latest_index(&self, package: &Package) -> bool {
        let latest = self.indexes.last().zip(package.variant.as_ref());
        latest.is_some_and(|(index, checksum)| index.checksums.contains(checksum))
    }

    /// A package that its own signature proves has a chain of its own. An index that lists it is kept
    /// all the same, since only that can show it to be current.
    pub(super) fn keep(self, holdings: Holdings<'_>) -> Result<Retained> {
        let (mut chosen, mut gaps) = (BTreeMap::new(), Vec::new());
        for package in &self.packages {
            match self.best_file(package) {
                Some(file) => drop(chosen.insert((&package.identity, &file.checksum), file)),
                None => gaps.push(self.gap(package)),
            }
        }
        let uncertain = self
            .uncertain_names
            .iter()
            .filter_map(|name| self.files.get(*name))
            .flatten();
        let known: HashSet<&String> = chosen.keys().map(|(_, checksum)| *checksum).collect();
        for file in uncertain
            .filter(|file| !known.contains(&file.checksum) && self.backing(file) <= Backing::Index)
        {
            chosen.insert((&file.head.identity, &file.checksum), file);
        }

        // An index that the policy does not approve was not read, and may be the one that lists them.
        let unread = self
            .indexes
            .iter()
            .rposition(|file| self.trust.voucher(&file.index.assessment).is_none());
        let links = chosen
            .par_iter()
            .map(|((identity, _), file)| package_link(identity, file, &holdings));
        let links: Vec<Link> = links.collect::<Result<_>>()?;
        let (mut chains, mut signers, mut below) = (
            Vec::new(),
            BTreeSet::new(),
            BTreeMap::<usize, Vec<Link>>::new(),
        );
        for (((identity, _), file), link) in chosen.iter().zip(links) {
            let (backing, listing) = (self.backing(file), self.listing(file));
            match (backing, listing.or(unread)) {
                (Backing::Index | Backing::Nothing, Some(index)) => {
                    below.entry(index).or_default().push(link)
                }
                (Backing::Nothing, None) => {
                    let detail =
                        "the package had no signature, and no signed index at hand listed it";
                    gaps.push(Gap::new(FAMILY, identity, Reason::NotSigned, detail));
                }
                _ => {
                    if let Some(index) = listing {
                        below.entry(index).or_default();
                    }
                    signers.extend(signers_of(&file.assessment));
                    chains.push(chain(link));
                }
            }
        }
        for (position, below) in below {
            let file = &self.indexes[position];
            signers.extend(signers_of(&file.index.assessment));
            chains.push(chain(Link {
                below,
                ..index_link(file, &holdings)?
            }));
        }
        holdings.finish(chains, gaps, &signers, self.trust.keys())
    }

    fn gap(&self, package: &Package) -> Gap {
        let same_name = self.files.get(&package.identity.name).into_iter().flatten();
        let has_another_build = same_name
            .into_iter()
            .any(|file| file.head.identity.is_same_version(&package.identity));
        let (reason, detail) = match package
            .variant
            .as_ref()
            .and_then(|checksum| self.damaged.get(checksum))
        {
            Some(why) => (Reason::ChainBroken, why.as_str()),
            None if has_another_build => (
                Reason::VersionNotAvailable,
                "the only package of this version at hand was another build",
            ),
            None => (
                Reason::VersionNotAvailable,
                "no source had a package of this version",
            ),
        };
        Gap::new(FAMILY, &package.identity, reason, detail)
    }
}

fn index_of(chain: &Chain) -> Option<Digest> {
    chain
        .links
        .first()
        .filter(|top| top.package.is_none())
        .map(|top| top.sha256)
}
