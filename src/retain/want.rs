//! What an observation needs evidence for, and which of the evidence found serves it best.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::reading::{Listed, Text};
use crate::chain::Unapproved;
use crate::chain::deb::{Archive, layout, package};
use crate::digest::Digest;
use crate::observation::{Distribution, Observation, PackageId};
use crate::trust::{Purpose, Trust};

/// One package of one root.
pub(super) struct Want {
    pub(super) package: PackageId,
    distribution: Option<Distribution>,
    files: Vec<WantedFile>,
    pub(super) links: Vec<Link>,
    /// Evidence for it that failed its checks.
    pub(super) rejected: Option<String>,
    /// Whether an index listed it.
    pub(super) listed: bool,
}

struct WantedFile {
    /// Canonical, as the package ships it.
    path: Vec<u8>,
    sha256: Digest,
    /// Whether it should be from the installed version; if not, any version may have it.
    held: bool,
    configuration: bool,
}

/// A whole chain, checked.
#[derive(Clone)]
pub(super) struct Link {
    pub(super) listed: Arc<Listed>,
    pub(super) archive: Archive<Unapproved>,
    /// See [`Want::explains`].
    explains: bool,
}

/// How well a text serves, from worst to best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Standing {
    Unapproved,
    Stale,
    Accepted,
}

/// Each package in its installed version, whatever its files are.
pub(super) fn for_packages(observation: &Observation) -> Vec<Want> {
    (observation.packages.iter())
        .map(|package| Want {
            package: package.identity.clone(),
            distribution: observation.roots[package.root].distribution.clone(),
            files: Vec::new(),
            links: Vec::new(),
            rejected: None,
            listed: false,
        })
        .collect()
}

/// The packages that claim a hashed file.
pub(super) fn for_files(observation: &Observation) -> Vec<Want> {
    let mut wants = for_packages(observation);
    for (file, sha256) in observation.files.iter().filter_map(|file| Some((file, file.sha256?))) {
        for claim in &file.claims {
            let path = layout::canonical(
                claim.diverted_from.as_ref().map_or(observation.path_in_root(file), |from| &from.0),
            );
            wants[claim.package].files.push(WantedFile {
                path,
                sha256,
                held: file.is_held_to(claim),
                configuration: claim.configuration,
            });
        }
    }
    // What a removed package left in /etc needs no evidence.
    wants.retain(|want| want.files.iter().any(|file| file.held || !file.configuration));
    wants
}

impl WantedFile {
    fn is_in(&self, archive: &Archive<Unapproved>) -> bool {
        archive.contents().has(&self.path, self.sha256)
    }
}

impl Want {
    /// Whether an archive of this name, version and architecture could serve.
    pub(super) fn admits(&self, listed: &PackageId) -> bool {
        let any_version =
            || self.loose().any(|file| !self.links.iter().any(|link| file.is_in(&link.archive)));
        *listed == self.package
            || (listed.name == self.package.name
                && listed.architecture == self.package.architecture
                && any_version())
    }

    pub(super) fn link(&mut self, listed: Arc<Listed>, archive: Archive<Unapproved>) {
        let link = Link { listed, archive, explains: false };
        self.links.push(Link { explains: self.explains(&link), ..link });
    }

    fn needs_installed_version(&self) -> bool {
        self.files.is_empty() || self.files.iter().any(|file| file.held)
    }

    pub(super) fn lacks_installed_version(&self) -> bool {
        self.needs_installed_version()
            && !self.links.iter().any(|link| *link.archive.contents().package() == self.package)
    }

    fn loose(&self) -> impl Iterator<Item = &WantedFile> {
        self.files.iter().filter(|file| !file.held && !file.configuration)
    }

    fn standing(&self, text: &Text, trust: &Trust<'_>) -> Standing {
        let covers =
            |path: &[u8]| trust.covers(&text.assessment, &self.package.name, || layout::spellings(path));
        let covered =
            self.files.iter().any(|file| covers(&file.path)) || (self.files.is_empty() && covers(b""));
        let stale = trust.purpose == Purpose::Current && !text.assessment.not_current.is_empty();
        match (covered, stale) {
            (true, false) => Standing::Accepted,
            (true, true) => Standing::Stale,
            // A chain that is not approved must still be renewed, for a reviewer who approves it.
            (false, _) => Standing::Unapproved,
        }
    }

    /// Whether the archive says all that can be said of the files that are held to this version.
    /// If it does not, another build of the version might, and the search goes on before a
    /// difference is left to stand as a mismatch.
    fn explains(&self, link: &Link) -> bool {
        let explained = |file: &WantedFile| {
            let members = || link.archive.contents().at(&file.path).iter();
            file.is_in(&link.archive)
                || members().all(|member| member.configuration || member.bytes.is_none())
        };
        let origin = link.listed.text.metadata.description().origin.as_deref();
        let all_equal = || self.files.iter().all(|file| !file.held || file.is_in(&link.archive));
        *link.archive.contents().package() == self.package
            && self.files.iter().filter(|file| file.held).all(explained)
            && (!package::is_other_distribution(origin, self.distribution.as_ref()) || all_equal())
    }

    /// Whether every file has evidence of at least this standing.
    pub(super) fn is_settled(&self, least: Standing, trust: &Trust<'_>) -> bool {
        let good = || self.links.iter().filter(|link| self.standing(&link.listed.text, trust) >= least);
        (!self.needs_installed_version() || good().any(|link| link.explains))
            && self.loose().all(|file| good().any(|link| file.is_in(&link.archive)))
    }

    /// The links to keep. One accepted link that explains the files is enough. Short of that, the
    /// best link for each archive and set of signers stays, since the reviewer's policy is unknown.
    pub(super) fn chosen(&self, trust: &Trust<'_>) -> Vec<&Link> {
        let mut links: Vec<&Link> = self.links.iter().collect();
        links.sort_by_key(|link| {
            std::cmp::Reverse((
                self.standing(&link.listed.text, trust),
                link.listed.text.metadata.description().dates.issued,
            ))
        });
        let is_accepted = |link: &Link| self.standing(&link.listed.text, trust) == Standing::Accepted;
        let any_explains = links
            .iter()
            .any(|link| link.explains && self.standing(&link.listed.text, trust) > Standing::Unapproved);
        let mut chosen: BTreeMap<(Digest, BTreeSet<&str>), &Link> = BTreeMap::new();
        let mut keep = |serves: &dyn Fn(&Link) -> bool, enough: &dyn Fn(&Link) -> bool| {
            let only = links.iter().find(|link| enough(link) && is_accepted(link));
            for link in links
                .iter()
                .filter(|link| only.map_or_else(|| serves(link), |only| std::ptr::eq(**link, *only)))
            {
                let signers =
                    link.listed.text.assessment.signatures.iter().map(|signature| signature.issuer.as_str());
                chosen.entry((link.archive.digest(), signers.collect())).or_insert(link);
            }
        };
        if self.needs_installed_version() {
            keep(
                &|link| {
                    *link.archive.contents().package() == self.package && (!any_explains || link.explains)
                },
                &|link| link.explains,
            );
        }
        for file in self.loose() {
            keep(&|link| file.is_in(&link.archive), &|link| file.is_in(&link.archive));
        }
        chosen.into_values().collect()
    }
}
