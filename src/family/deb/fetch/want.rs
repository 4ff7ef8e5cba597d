//! What an observation needs evidence for, and which of the evidence found serves it best.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::examiner::{Listed, Text};
use crate::encoding::digest::Digest;
use crate::family::deb::Deb;
use crate::family::deb::prove::Archive;
use crate::family::deb::prove::Unapproved;
use crate::retain::{Goal, Purview};
use crate::verify::family::Prove;
use crate::verify::layout;
use crate::verify::observation::{Distribution, Observation, PackageId, State};
use crate::verify::proof::{Explanation, Nature, Shape};
use crate::verify::trust::{Purpose, Trust};

/// One package of one root.
pub(super) struct Want {
    pub(super) package: PackageId,
    variant: Option<String>,
    distribution: Option<Distribution>,
    files: Vec<WantedFile>,
    /// For a package without a list, the files that no package claims, by canonical path.
    unclaimed: Option<Arc<Unclaimed>>,
    pub(super) links: Vec<Link>,
    /// Evidence for it that failed its checks.
    pub(super) rejected: Option<String>,
    /// Whether an index listed it.
    pub(super) listed: bool,
}

type Unclaimed = HashMap<Vec<u8>, (Digest, Nature)>;

struct WantedFile {
    /// Its id in the observation.
    id: usize,
    /// Canonical, as the package ships it.
    path: Vec<u8>,
    sha256: Digest,
    nature: Nature,
    need: Need,
}

/// Which archive could prove a file.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    InstalledVersion,
    AnyVersion,
    /// It is configuration data of a package that is not fully installed, which needs no proof.
    Nothing,
}

/// A whole chain, checked.
#[derive(Clone)]
pub(super) struct Link {
    pub(super) listed: Arc<Listed>,
    pub(super) archive: Archive<Unapproved>,
    /// See [`Want::explains`].
    explains: bool,
}

/// How well a signed text serves.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    Unapproved,
    Stale,
    Accepted,
}

impl Standing {
    /// The higher, the better.
    fn rank(self) -> u8 {
        match self {
            Self::Unapproved => 0,
            Self::Stale => 1,
            Self::Accepted => 2,
        }
    }
}

pub(super) fn for_goal(goal: &Goal<'_>) -> Vec<Want> {
    let wants = match goal.purview {
        Purview::Files => for_files(goal.observation),
        Purview::Packages => for_packages(goal.observation)
            .into_iter()
            .map(Some)
            .collect(),
    };
    let of_this_family = wants
        .into_iter()
        .zip(&goal.is_own_package)
        .filter(|(_, is_own)| **is_own);
    of_this_family.filter_map(|(want, _)| want).collect()
}

/// Each package in its installed version, whatever its files are.
fn for_packages(observation: &Observation) -> Vec<Want> {
    (observation.packages.iter())
        .map(|package| Want {
            package: package.identity.clone(),
            variant: package.variant.clone(),
            distribution: observation.roots[package.root].distribution.clone(),
            files: Vec::new(),
            unclaimed: None,
            links: Vec::new(),
            rejected: None,
            listed: false,
        })
        .collect()
}

/// The packages that claim a hashed file, and those whose archives must say what they ship. Any
/// other is `None`.
fn for_files(observation: &Observation) -> Vec<Option<Want>> {
    let (mut wants, mut unclaimed) = (for_packages(observation), HashMap::new());
    let any_unlisted = observation.packages.iter().any(|package| package.unlisted);
    for (file, sha256) in observation
        .files
        .iter()
        .filter_map(|file| Some((file, file.sha256?)))
    {
        if any_unlisted && file.claims.is_empty() {
            unclaimed.insert(
                layout::canonical(observation.path_in_root(file)),
                (sha256, Nature::of(file)),
            );
        }
        for claim in &file.claims {
            let path = observation.shipped_path(file, claim);
            let need = if file.is_bound_to_version(claim) {
                Need::InstalledVersion
            } else if claim.configuration
                && !file.is_code()
                && layout::is_in_configuration_folder(&path)
            {
                Need::Nothing
            } else {
                Need::AnyVersion
            };
            wants[claim.package].files.push(WantedFile {
                id: file.id,
                path,
                sha256,
                nature: Nature::of(file),
                need,
            });
        }
    }
    let unclaimed = Arc::new(unclaimed);
    let wanted = wants
        .into_iter()
        .zip(&observation.packages)
        .map(|(mut want, package)| {
            want.files.retain(|file| file.need != Need::Nothing);
            want.unclaimed = package.unlisted.then(|| Arc::clone(&unclaimed));
            let needs_its_archive =
                package.unlisted || (observation.has_entries() && package.state != State::Removed);
            (needs_its_archive || !want.files.is_empty()).then_some(want)
        });
    wanted.collect()
}

impl WantedFile {
    fn is_in(&self, archive: &Archive<Unapproved>) -> bool {
        archive.contents().has(&self.path, self.sha256)
    }
}

impl Want {
    /// Whether an archive of this name, version and architecture could serve.
    pub(super) fn admits(&self, listed: &PackageId) -> bool {
        let any_version = || {
            self.loose()
                .any(|file| !self.links.iter().any(|link| file.is_in(&link.archive)))
        };
        *listed == self.package
            || (listed.name == self.package.name
                && listed.architecture == self.package.architecture
                && any_version())
    }

    /// Whether the archive of an index entry could serve. An index may name another architecture
    /// than the archive does, and apt accepts that.
    pub(super) fn admits_entry(&self, listed: &PackageId) -> bool {
        self.admits(listed) || listed.is_same_version(&self.package)
    }

    /// Names the package and, where any version could serve, the bytes that are looked for.
    pub(super) fn question(&self) -> String {
        let hashes = self.loose().map(|file| format!(" {}", file.sha256));
        format!(
            "{} {:?}{}",
            self.package,
            self.variant,
            String::from_iter(hashes)
        )
    }

    pub(super) fn link(
        &mut self,
        listed: Arc<Listed>,
        archive: Archive<Unapproved>,
        trust: &Trust<'_>,
    ) {
        let link = Link {
            listed,
            archive,
            explains: false,
        };
        self.links.push(Link {
            explains: self.explains(&link, trust),
            ..link
        });
    }

    fn needs_installed_version(&self) -> bool {
        self.files.is_empty() || self.unclaimed.is_some() || self.of_this_version().next().is_some()
    }

    pub(super) fn lacks_installed_version(&self) -> bool {
        self.needs_installed_version()
            && !self
                .links
                .iter()
                .any(|link| link.archive.contents().package == self.package)
    }

    fn loose(&self) -> impl Iterator<Item = &WantedFile> {
        self.files
            .iter()
            .filter(|file| file.need == Need::AnyVersion)
    }

    fn of_this_version(&self) -> impl Iterator<Item = &WantedFile> {
        self.files
            .iter()
            .filter(|file| file.need == Need::InstalledVersion)
    }

    /// The ids of the files that no approved archive among those found has.
    pub(super) fn unconfirmed(&self, trust: &Trust<'_>) -> Vec<usize> {
        let is_approved = |link: &&Link| self.standing(link, trust) != Standing::Unapproved;
        let approved: Vec<&Link> = self.links.iter().filter(is_approved).collect();
        let open = self
            .of_this_version()
            .filter(|file| !approved.iter().any(|link| file.is_in(&link.archive)));
        open.map(|file| file.id).collect()
    }

    fn standing(&self, link: &Link, trust: &Trust<'_>) -> Standing {
        let Text { assessment, .. } = &*link.listed.text;
        let Some(voucher) = trust.voucher(assessment) else {
            return Standing::Unapproved;
        };
        let covers = |path: &[u8]| voucher.covers(&self.package.name, path);
        let covered = match &self.files[..] {
            [] => {
                covers(b"")
                    || link
                        .archive
                        .contents()
                        .members()
                        .iter()
                        .any(|member| covers(&member.path))
            }
            files => files.iter().any(|file| covers(&file.path)),
        };
        // No source has fresher metadata of a frozen suite. The search looks for its updates
        // instead.
        let stale = trust.purpose == Purpose::Current
            && !assessment.not_current.is_empty()
            && !assessment.is_only_frozen();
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
    fn explains(&self, link: &Link, trust: &Trust<'_>) -> bool {
        let (contents, text) = (link.archive.contents(), &link.listed.text);
        let is_built_for = |system: &Distribution| {
            let stated = trust
                .voucher(&text.assessment)
                .and_then(|voucher| voucher.builds_for(&system.id));
            Deb.is_built_for(text.metadata.heading(), system, stated)
        };
        let is_own_build =
            contents.variant == self.variant && self.distribution.as_ref().is_none_or(is_built_for);
        let is_explained = |path: &[u8], sha256: Digest, nature: Nature| match contents.explain(
            path,
            nature,
            |member| member.has_bytes(sha256, None),
        ) {
            Explanation::Equal(_) => true,
            Explanation::MayDiffer(_) | Explanation::NotShipped => is_own_build,
            Explanation::Differs(_) => false,
        };
        let explains_unclaimed = |unclaimed: &Arc<Unclaimed>| {
            let mut members = contents
                .members()
                .iter()
                .filter(|member| member.shape != Shape::Folder);
            members.all(|member| {
                let found = unclaimed.get(&*member.path);
                found.is_none_or(|(sha256, nature)| is_explained(&member.path, *sha256, *nature))
            })
        };
        contents.package == self.package
            && self
                .of_this_version()
                .all(|file| is_explained(&file.path, file.sha256, file.nature))
            && self.unclaimed.as_ref().is_none_or(explains_unclaimed)
    }

    /// Whether every file has evidence of at least this standing.
    pub(super) fn is_settled(&self, least: Standing, trust: &Trust<'_>) -> bool {
        let good = || {
            self.links
                .iter()
                .filter(|link| self.standing(link, trust).rank() >= least.rank())
        };
        (!self.needs_installed_version() || good().any(|link| link.explains))
            && self
                .loose()
                .all(|file| good().any(|link| file.is_in(&link.archive)))
    }

    /// The links to keep. One accepted link that explains the files is enough. Short of that, the
    /// best link for each archive and set of signers stays, since the reviewer's policy is unknown.
    pub(super) fn chosen(&self, trust: &Trust<'_>) -> Vec<&Link> {
        let mut links: Vec<&Link> = self.links.iter().collect();
        links.sort_by_key(|link| {
            std::cmp::Reverse((
                self.standing(link, trust).rank(),
                link.listed.text.metadata.heading().dates.issued,
            ))
        });
        let is_accepted = |link: &Link| self.standing(link, trust) == Standing::Accepted;
        let any_explains = links
            .iter()
            .any(|link| link.explains && self.standing(link, trust) != Standing::Unapproved);
        let mut chosen: BTreeMap<(Digest, BTreeSet<&str>), &Link> = BTreeMap::new();
        let mut keep = |serves: &dyn Fn(&Link) -> bool, enough: &dyn Fn(&Link) -> bool| {
            let only = links.iter().find(|link| enough(link) && is_accepted(link));
            for link in links.iter().filter(|link| {
                only.map_or_else(|| serves(link), |only| std::ptr::eq(**link, *only))
            }) {
                let signers = link
                    .listed
                    .text
                    .assessment
                    .signatures
                    .iter()
                    .map(|signature| signature.issuer.as_str());
                chosen
                    .entry((link.archive.digest(), signers.collect()))
                    .or_insert(link);
            }
        };
        if self.needs_installed_version() {
            keep(
                &|link| {
                    link.archive.contents().package == self.package
                        && (!any_explains || link.explains)
                },
                &|link| link.explains,
            );
        }
        for file in self.loose() {
            keep(&|link| file.is_in(&link.archive), &|link| {
                file.is_in(&link.archive)
            });
        }
        chosen.into_values().collect()
    }
}
