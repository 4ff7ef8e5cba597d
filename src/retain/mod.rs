//! Turning an observation's hints into evidence. Each family searches for its own packages, and
//! this folder has what they share: downloading, the user's paths, and the way into the store.

mod family;
mod found;
mod guess;
mod holdings;
pub(crate) mod http;
pub(crate) mod locked;
pub(crate) mod paths;
pub(crate) mod provenance;
pub(crate) mod retry;
pub(crate) mod s3;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

pub(crate) use self::family::{Fetch, Goal, Hook, Network, Purview, Request, Retained};
pub(crate) use self::found::Found;
pub(crate) use self::guess::claim_listed_files;
pub(crate) use self::holdings::Holdings;
use crate::messages::error::{During, Result};
use crate::store::{Filing, Form, Keeping, Record, Sought};
use crate::verify::bundle::{Blob, Bundle, Gap};
use crate::verify::family::{Families, LockScope, Prove};
use crate::verify::observation::Observation;
use crate::verify::trust::{Keyring, Purpose, Trust};

/// The families that evidence is found for.
pub(crate) struct Fetchers(pub(crate) Vec<&'static dyn Fetch>);

impl Fetchers {
    /// Finds the mistakes in `--from` and `--mirror` that need no search.
    pub(crate) fn check_sources(&self, from: &[PathBuf], mirrors: &[String]) -> Result<()> {
        from.iter().try_for_each(|path| paths::check(path))?;
        // A line that no family understands gets the explanation of the family that it begins
        // with, or else of the first one.
        let check = |line: &String| {
            let first_word = line.split_whitespace().next().unwrap_or_default();
            let answers = self.0.iter().map(|family| {
                let is_meant = first_word.eq_ignore_ascii_case(family.name());
                (family.check_mirror(line), is_meant)
            });
            let (answer, _) =
                answers.min_by_key(|(answer, is_meant)| (answer.is_err(), !is_meant))?;
            Some(answer)
        };
        mirrors.iter().filter_map(check).collect()
    }

    /// Gathers evidence for an observation's files into the store.
    pub(crate) fn retain(
        &self,
        observation: &Observation,
        trust: &Trust<'_>,
        request: &Request<'_>,
    ) -> Result<Retained> {
        self.fetch(observation, Purview::Files, trust, request)
    }

    /// Gathers evidence for each package of an observation of one root, and says which have none.
    pub(crate) fn sync(
        &self,
        installed: &Observation,
        trust: &Trust<'_>,
        request: &Request<'_>,
    ) -> Result<Vec<Gap>> {
        let retained = self.fetch(installed, Purview::Packages, trust, request)?;
        record_as_installed(retained, installed, request)
    }

    /// Imports a bundle, or the evidence in a file or folder, and holds on to it.
    pub(crate) fn add(
        &self,
        path: &Path,
        trust: &Trust<'_>,
        request: &Request<'_>,
    ) -> Result<Record> {
        let retained = if Bundle::is_at(path) {
            import_bundle(path, request)?
        } else {
            self.each(|family| family.import(path, trust.clone(), request))?
        };
        let record = Record::new(
            retained.blobs.into_iter().collect(),
            retained.chains,
            Keeping::Held,
        );
        request.keep(&record, Filing::Whole)?;
        Ok(record)
    }

    pub(crate) fn guess_packages(
        &self,
        list: &mut Observation,
        request: &Request<'_>,
    ) -> Result<()> {
        self.0
            .iter()
            .try_for_each(|family| family.guess_packages(list, request))
    }

    /// The keys that this machine's package managers trust.
    pub(crate) fn machine_keys(&self) -> Keyring {
        let mut keys = Keyring::default();
        self.0
            .iter()
            .for_each(|family| keys.merge(&family.machine_keys()));
        keys
    }

    fn fetch(
        &self,
        observation: &Observation,
        purview: Purview,
        trust: &Trust<'_>,
        request: &Request<'_>,
    ) -> Result<Retained> {
        // A mistake in these is reported even if they turn out not to be needed.
        self.check_sources(
            request.from,
            request.network.map_or(&[], |network| network.mirrors),
        )?;
        let families = Families(self.0.iter().map(|family| *family as &dyn Prove).collect());
        let mut scopes = LockScope::all(&families, trust.policy);
        scopes.retain(LockScope::has_locks);
        let observation = &*LockScope::narrow(&scopes, observation, &families)?;
        let of_packages = families.of_each(observation)?;
        if request.store.bucket_address().is_some() {
            request.progress.stage("Asking the shared store", 0);
            request.store.borrow_records(sought(observation));
        }
        let retained = self.each(|family| {
            let is_own_package = of_packages
                .iter()
                .map(|own| own.name() == family.name())
                .collect();
            family.fetch(
                &Goal {
                    observation,
                    purview,
                    is_own_package,
                },
                trust.clone(),
                request,
            )
        })?;
        Ok(Retained {
            is_for_current: trust.purpose == Purpose::Current,
            ..retained
        })
    }

    fn each(&self, find: impl Fn(&dyn Fetch) -> Result<Retained>) -> Result<Retained> {
        let mut all = Retained::default();
        for family in &self.0 {
            let found = find(*family)?;
            all.blobs.extend(found.blobs);
            all.chains.extend(found.chains);
            all.gaps.extend(found.gaps);
            all.unconfirmed.extend(found.unconfirmed);
        }
        Ok(all)
    }
}

/// The packages to ask a shared store about. One whose database holds its evidence needs none.
fn sought(observation: &Observation) -> Vec<Sought<'_>> {
    let uncertain: BTreeSet<usize> = (observation.files.iter())
        .flat_map(|file| {
            file.claims
                .iter()
                .filter(|claim| !file.is_bound_to_version(claim))
        })
        .map(|claim| claim.package)
        .collect();
    let mut sought = Vec::new();
    for package in &observation.packages {
        if uncertain.contains(&package.id) {
            sought.push(Sought::InAnyVersion(&package.identity));
        } else if package.evidence.is_none() {
            sought.push(Sought::Exactly(&package.identity));
        }
    }
    sought
}

impl Request<'_> {
    fn keep(&self, record: &Record, filing: Filing) -> Result<()> {
        self.store.record(record)?;
        self.store.share(record, filing, self.progress);
        Ok(())
    }
}

impl Retained {
    fn filing(&self) -> Filing {
        if self.is_for_current {
            Filing::ByPackageAsCurrent
        } else {
            Filing::ByPackage
        }
    }

    /// A bundle that reads its evidence from the store. For a thin one, the store holds on to that
    /// evidence.
    pub(crate) fn into_bundle(
        self,
        observation_bytes: Vec<u8>,
        form: Form,
        request: &Request<'_>,
    ) -> Result<Bundle> {
        let keeping = match form {
            Form::Whole => Keeping::WhileInstalled,
            Form::Thin => Keeping::Held,
        };
        let filing = self.filing();
        let blobs: Vec<Blob> = self.blobs.into_iter().collect();
        request.keep(
            &Record::new(blobs.clone(), self.chains.clone(), keeping),
            filing,
        )?;
        Bundle::assemble(observation_bytes, blobs, self.chains, self.gaps)?
            .with_store(request.store.folder())
    }
}

/// Notes in the store that this evidence is for the packages of one root, and says which have none.
pub(crate) fn record_as_installed(
    retained: Retained,
    installed: &Observation,
    request: &Request<'_>,
) -> Result<Vec<Gap>> {
    let filing = retained.filing();
    let mut record = Record::new(
        retained.blobs.into_iter().collect(),
        retained.chains,
        Keeping::WhileInstalled,
    );
    record.root = installed.roots.first().map(|root| root.path.to_string());
    request.keep(&record, filing)?;
    Ok(retained.gaps)
}

fn import_bundle(path: &Path, request: &Request<'_>) -> Result<Retained> {
    let bundle = request.store.complete(Bundle::open(path)?)?;
    let copy = |blob: &Blob| {
        let Some(stored) = bundle
            .blobs()
            .get(&blob.sha256)
            .filter(|stored| stored.holds(blob.sha256))
        else {
            let (kind, name) = (blob.kind.name(), blob.sha256);
            request.progress.notice(&format!(
                "left out the {kind} {name}: it is missing or contradicts its name"
            ));
            return None;
        };
        Some(
            stored
                .open()
                .during("read", path)
                .and_then(|bytes| request.store.put(blob.kind, bytes)),
        )
    };
    let blobs: BTreeSet<Blob> = bundle
        .manifest
        .blobs
        .par_iter()
        .filter_map(copy)
        .collect::<Result<_>>()?;
    Ok(Retained {
        blobs,
        chains: bundle.manifest.chains.clone(),
        ..Retained::default()
    })
}
