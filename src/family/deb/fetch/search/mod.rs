//! Asking one source after another until every package has its chain.

mod keeping;

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use rayon::prelude::*;

use super::examiner::{Examiner, Listed, Parsed, Rejection};
use super::source::Source;
use super::updates::Updates;
use super::want::{Standing, Want};
use crate::encoding::digest::Digest;
use crate::family::deb::prove::{Entry, Unapproved};
use crate::messages::error::Result;
use crate::verify::observation::PackageId;
use crate::verify::trust::{Frozen, Purpose, Trust};

pub(super) struct Search<'a> {
    examiner: Examiner<'a>,
    trust: Trust<'a>,
    wants: Vec<Want>,
    architectures: &'a BTreeSet<String>,
    /// The sources that cost nothing to ask; any of them may have an index or archive for any
    /// other.
    local: Vec<&'a dyn Source>,
    /// Each index that has been scanned, with its metadata's digests.
    scanned: HashSet<((Digest, Option<Digest>), usize)>,
    /// Entries whose archives have not been found yet.
    pending: Vec<(Arc<Listed>, usize)>,
    /// Evidence that was left out before it could be told which packages it covers.
    rejected: Option<Rejection>,
    updates: Updates,
}

/// How far a search was allowed to go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    Offline,
    Network,
}

/// Where [`Search::collect_archives`] looks.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Archives {
    OnDisk,
    Downloaded,
}

impl<'a> Search<'a> {
    pub(super) fn new(
        examiner: Examiner<'a>,
        mut trust: Trust<'a>,
        wants: Vec<Want>,
        architectures: &'a BTreeSet<String>,
        local: Vec<&'a dyn Source>,
    ) -> Self {
        local.iter().for_each(|source| trust.supply(&source.keys()));
        Self {
            examiner,
            trust,
            wants,
            architectures,
            local,
            scanned: HashSet::new(),
            pending: Vec::new(),
            rejected: None,
            updates: Updates::default(),
        }
    }

    /// Adds a source that was not worth opening until now.
    pub(super) fn add_local(&mut self, source: &'a dyn Source) {
        self.trust.supply(&source.keys());
        self.local.push(source);
    }

    pub(super) fn is_settled(&self, least: Standing) -> bool {
        let is_maintained = |frozen: &Frozen| self.updates.of(frozen, &self.trust).is_some();
        self.has_every_archive(least)
            && (self.trust.purpose == Purpose::Historical
                || frozen_suites(&self.wants).all(is_maintained))
    }

    fn has_every_archive(&self, least: Standing) -> bool {
        self.wants
            .iter()
            .all(|want| want.is_settled(least, &self.trust))
    }

    /// Whether the package is wanted in this version and has no archive of it at all.
    pub(super) fn lacks(&self, package: &PackageId) -> bool {
        self.wants
            .iter()
            .any(|want| want.package == *package && want.lacks_installed_version())
    }

    /// The positions of such wants, by their packages' names.
    fn by_name(&self, is_such: impl Fn(&Want) -> bool) -> HashMap<String, Vec<usize>> {
        let mut by_name: HashMap<String, Vec<usize>> = HashMap::new();
        for (position, want) in self
            .wants
            .iter()
            .enumerate()
            .filter(|(_, want)| is_such(want))
        {
            by_name
                .entry(want.package.name.clone())
                .or_default()
                .push(position);
        }
        by_name
    }

    /// What is still looked for and under which policy, as one text, and the number of packages in it.
    pub(super) fn open_question(&self, least: Standing) -> (String, usize) {
        let Trust {
            policy, purpose, ..
        } = &self.trust;
        let open = self
            .wants
            .iter()
            .filter(|want| !want.is_settled(least, &self.trust));
        let open: Vec<String> = open.map(Want::question).collect();
        (format!("{} {purpose} {open:?}", policy.digest), open.len())
    }

    pub(super) fn has_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Reads a source's metadata, the most promising first, until all is settled at `least`.
    pub(super) fn consult(&mut self, source: &dyn Source, least: Standing) -> Result<()> {
        self.examiner
            .progress
            .stage(&format!("Searching {}", source.name()), 0);
        let mut offers = Vec::new();
        for parsed in source
            .offers()
            .into_par_iter()
            .map(|offer| self.examiner.parse(offer, &self.trust))
            .collect::<Vec<_>>()
        {
            match parsed {
                Ok(parsed) => offers.push(parsed),
                Err(rejection) => self.rejected = rejection.or(self.rejected.take()),
            }
        }
        let wanted: HashSet<String> = self
            .wants
            .iter()
            .map(|want| want.package.to_string())
            .collect();
        offers.sort_by_cached_key(|parsed| {
            Reverse((
                parsed
                    .offer
                    .leads_to
                    .iter()
                    .any(|package| wanted.contains(package)),
                parsed.metadata.heading().dates.issued,
            ))
        });
        offers
            .iter()
            .for_each(|parsed| self.updates.consider(parsed, &self.trust));
        self.collect_archives(source, least, Archives::OnDisk)?;
        for parsed in offers {
            if self.has_every_archive(least) {
                break;
            }
            self.read_indexes(source, parsed, least);
            self.collect_archives(source, least, Archives::OnDisk)?;
        }
        self.collect_archives(source, least, Archives::Downloaded)?;
        frozen_suites(&self.wants)
            .for_each(|frozen| self.updates.find(frozen, &self.examiner, &self.trust));
        Ok(())
    }

    fn read_indexes(&mut self, source: &dyn Source, parsed: Parsed, least: Standing) {
        let open = self.by_name(|want| !want.is_settled(least, &self.trust));
        // Replay will ask for them all, and then need not read the index again.
        let names: HashSet<&str> = self
            .wants
            .iter()
            .map(|want| want.package.name.as_str())
            .collect();
        let sources: Vec<&dyn Source> = self.local.iter().copied().chain([source]).collect();
        let digests = parsed.digests();
        let listings = Examiner::listings(&parsed.metadata, self.architectures)
            .into_par_iter()
            .enumerate();
        let listings =
            listings.filter(|(position, _)| !self.scanned.contains(&(digests, *position)));
        let results: Vec<_> = listings
            .map(|(position, forms)| {
                (
                    position,
                    self.examiner.scan(&sources, &parsed, forms, &names),
                )
            })
            .collect();

        let mut indexes = Vec::new();
        for (position, result) in results {
            if result.is_ok() {
                self.scanned.insert((digests, position));
            }
            match result {
                Ok(index) => indexes.push(index),
                Err(rejection) => self.rejected = rejection.or(self.rejected.take()),
            }
        }
        let in_indexes: HashSet<PackageId> = indexes
            .iter()
            .flat_map(|index| &index.entries)
            .map(|entry| entry.package().clone())
            .collect();
        // An entry of another architecture is worth a look only where none has the right one.
        let could_serve = |want: &Want, listed: &PackageId| {
            want.admits(listed)
                || (want.admits_entry(listed) && !in_indexes.contains(&want.package))
        };
        for index in &mut indexes {
            index.entries.retain(|entry| {
                (open.get(&entry.package().name).into_iter().flatten())
                    .any(|want| could_serve(&self.wants[*want], entry.package()))
            });
        }
        indexes.retain(|index| !index.entries.is_empty());
        if indexes.is_empty() {
            return;
        }
        match self.examiner.verify(parsed, &self.trust).map(Arc::new) {
            Ok(text) => {
                self.updates.add_checked(&text);
                for listed in indexes.into_iter().map(|index| {
                    Arc::new(Listed {
                        text: Arc::clone(&text),
                        index,
                    })
                }) {
                    self.pending.extend(
                        (0..listed.index.entries.len()).map(|entry| (Arc::clone(&listed), entry)),
                    );
                }
            }
            Err(rejection) => {
                for entry in indexes
                    .iter()
                    .flat_map(|index| &index.entries)
                    .filter(|_| rejection.is_some())
                {
                    self.wants
                        .iter_mut()
                        .filter(|want| want.package == *entry.package())
                        .for_each(|want| want.rejected.clone_from(&rejection));
                }
            }
        }
    }

    /// Looks for the archive of each pending entry.
    fn collect_archives(
        &mut self,
        source: &dyn Source,
        least: Standing,
        from: Archives,
    ) -> Result<()> {
        let mut open: HashMap<&str, Vec<&Want>> = HashMap::new();
        for want in self
            .wants
            .iter()
            .filter(|want| !want.is_settled(least, &self.trust))
        {
            open.entry(&want.package.name).or_default().push(want);
        }
        let is_needed = |entry: &Entry<Unapproved>| {
            open.get(entry.package().name.as_str())
                .into_iter()
                .flatten()
                .any(|want| want.admits_entry(entry.package()))
        };
        let (mut needed, rest): (Vec<_>, Vec<_>) = std::mem::take(&mut self.pending)
            .into_iter()
            .partition(|(listed, entry)| is_needed(&listed.index.entries[*entry]));
        self.pending = rest;
        // The largest take longest, so they start first.
        needed.sort_by_key(|(listed, entry)| {
            Reverse(
                listed.index.entries[*entry]
                    .signed()
                    .map_or(0, |signed| signed.size),
            )
        });
        let entries: Vec<&Entry<Unapproved>> = needed
            .iter()
            .map(|(listed, entry)| &listed.index.entries[*entry])
            .collect();
        if entries.is_empty() {
            return Ok(());
        }
        let sources: Vec<&dyn Source> = match from {
            Archives::OnDisk => self.local.clone(),
            Archives::Downloaded => {
                source.fetch(&entries);
                vec![source]
            }
        };
        self.examiner
            .progress
            .stage("Checking archives", entries.len());
        let check = |entry: &&Entry<Unapproved>| {
            self.examiner
                .archive(&sources, entry)
                .inspect(|_| self.examiner.progress.step())
        };
        let archives: Vec<_> = crate::resources::parallel::in_order(&entries, check)
            .into_iter()
            .collect::<Result<_>>()?;

        let by_name = self.by_name(|_| true);
        for ((listed, position), archive) in needed.into_iter().zip(archives) {
            let listed_as = listed.index.entries[position].package();
            let package = archive
                .as_ref()
                .map_or(listed_as, |archive| &archive.contents().package);
            for position in by_name.get(&package.name).into_iter().flatten() {
                let want = &mut self.wants[*position];
                if !want.admits(package) {
                    continue;
                }
                let is_installed_version = want.package == *package;
                want.listed |= is_installed_version;
                match &archive {
                    Ok(archive) => want.link(Arc::clone(&listed), archive.clone(), &self.trust),
                    Err(rejection) if is_installed_version && rejection.is_some() => {
                        want.rejected.clone_from(rejection)
                    }
                    Err(_) => {}
                }
            }
            if archive.is_err() {
                self.pending.push((listed, position));
            }
        }
        Ok(())
    }
}

/// The frozen suite of each archive that was found in one.
fn frozen_suites(wants: &[Want]) -> impl Iterator<Item = &Frozen> {
    wants
        .iter()
        .flat_map(|want| &want.links)
        .filter_map(|link| link.listed.text.assessment.frozen.as_ref())
}
