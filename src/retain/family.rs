//! What `retain` asks of a package family.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::messages::error::{Error, Result};
use crate::messages::progress::Progress;
use crate::store::Store;
use crate::verify::bundle::{Blob, Chain, Gap};
use crate::verify::family::Prove;
use crate::verify::observation::{Observation, Package};
use crate::verify::proof::Reader;
use crate::verify::trust::{Keyring, Trust};

/// The part of a family that finds evidence. It is not trusted: `replay` checks all that it keeps.
pub(crate) trait Fetch: Prove {
    /// Whether a `--mirror` is one of this family's, and if not, why.
    fn check_mirror(&self, _line: &str) -> Result<()> {
        let cause = format!("{} packages have no --mirror", self.name());
        Err(Error::new(cause, "Configure the package manager instead."))
    }

    /// Copies evidence into the store. `trust` only decides which chain is preferred, and when the
    /// search may stop.
    fn fetch(&self, goal: &Goal<'_>, trust: Trust<'_>, request: &Request<'_>) -> Result<Retained>;

    /// Copies into the store all of this family's evidence that a file or folder holds.
    fn import(&self, path: &Path, trust: Trust<'_>, request: &Request<'_>) -> Result<Retained>;

    /// Adds to a supplied list, as uncertain claims, the packages in `--from` that ship its
    /// unclaimed paths.
    fn guess_packages(&self, _list: &mut Observation, _request: &Request<'_>) -> Result<()> {
        Ok(())
    }

    /// The keys that this machine's package manager trusts.
    fn machine_keys(&self) -> Keyring {
        Keyring::default()
    }

    fn hook(&self) -> Option<&'static dyn Hook> {
        None
    }
}

/// Makes a package manager hand over the evidence for everything that it installs.
pub(crate) trait Hook {
    /// Gives the file that was written.
    fn install(&self, store: &Path) -> Result<PathBuf>;

    /// Gives the file that was deleted, if there was one.
    fn remove(&self) -> Result<Option<PathBuf>>;

    /// Keeps the evidence that the package manager's input names, and says for which packages there
    /// was none.
    fn run(&self, input: &[u8], trust: Trust<'_>, request: &Request<'_>) -> Result<Vec<Gap>>;

    fn package_manager(&self) -> &'static str;
}

/// What one family is to find evidence for.
pub(crate) struct Goal<'a> {
    pub(crate) observation: &'a Observation,
    pub(crate) purview: Purview,
    /// Beside each package of the observation, whether it is of this family.
    pub(crate) is_own_package: Vec<bool>,
}

impl<'a> Goal<'a> {
    pub(crate) fn own_packages(&self) -> Vec<&'a Package> {
        let packages = self.observation.packages.iter();
        packages
            .filter(|package| self.is_own_package[package.id])
            .collect()
    }

    /// The names of the packages that claim a file which may be from another version.
    pub(crate) fn names_of_uncertain_version(&self) -> HashSet<&'a str> {
        let Observation {
            files, packages, ..
        } = self.observation;
        let claims = files.iter().flat_map(|file| {
            file.claims
                .iter()
                .filter(|claim| !file.is_bound_to_version(claim))
        });
        claims
            .filter(|claim| self.is_own_package[claim.package])
            .map(|claim| packages[claim.package].identity.name.as_str())
            .collect()
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Purview {
    /// What it takes to judge the observed files.
    Files,
    /// Every package, in its installed version.
    Packages,
}

/// Where to look, and where to keep what is found.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub(crate) from: &'a [PathBuf],
    /// `None` uses only what is on disk.
    pub(crate) network: Option<Network<'a>>,
    pub(crate) store: &'a Store,
    pub(crate) reader: &'a dyn Reader,
    pub(crate) progress: &'a dyn Progress,
}

/// What may be asked beside the package manager's own repositories.
#[derive(Clone, Copy)]
pub(crate) struct Network<'a> {
    /// Each in the syntax of its family.
    pub(crate) mirrors: &'a [String],
    /// A snapshot service.
    pub(crate) archive: Option<&'a str>,
    pub(crate) timeout: Duration,
    /// Whether to repeat a search that found nothing a short while ago.
    pub(crate) ask_again: bool,
}

/// What is now in the store, as a bundle's manifest will list it.
#[derive(Default)]
pub(crate) struct Retained {
    /// Whether it was sought under the purpose `current`.
    pub(crate) is_for_current: bool,
    pub(crate) blobs: BTreeSet<Blob>,
    pub(crate) chains: Vec<Chain>,
    pub(crate) gaps: Vec<Gap>,
    /// The ids of the claimed files that this evidence does not confirm.
    pub(crate) unconfirmed: Vec<usize>,
}

impl<'a> Request<'a> {
    /// One that names no source, and uses no network.
    pub(crate) fn offline(
        store: &'a Store,
        reader: &'a dyn Reader,
        progress: &'a dyn Progress,
    ) -> Self {
        Self {
            from: &[],
            network: None,
            store,
            reader,
            progress,
        }
    }
}
