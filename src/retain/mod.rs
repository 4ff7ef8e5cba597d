//! Turning an observation's hints into evidence. Sources are asked from the cheapest to the
//! dearest, and only while something is still open.

mod apt;
mod folder;
mod guess;
mod http;
mod import;
mod mirror;
mod places;
mod reading;
mod retry;
mod search;
mod snapshots;
mod source;
mod stored;
mod updates;
mod want;

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;

use self::apt::Apt;
use self::folder::Folder;
pub(crate) use self::guess::guess_packages;
use self::http::Http;
use self::mirror::{Address, Mirror};
pub(crate) use self::places::Places;
use self::reading::Reader;
use self::search::{Reach, Retained, Search};
use self::snapshots::Snapshots;
use self::source::Source;
use self::stored::Stored;
use self::want::{Standing, Want};
use crate::family::deb::prove::{Wishes, package};
use crate::messages::error::Result;
use crate::messages::progress::Progress;
use crate::store::{Record, Store};
use crate::verify::bundle::{Bundle, Gap};
use crate::verify::observation::{Observation, RootKind};
use crate::verify::proof::Derived;
use crate::verify::trust::{Keyring, Policy, Purpose, Trust};

/// Where to look.
pub(crate) struct Request<'a> {
    pub(crate) from: &'a [PathBuf],
    /// `None` uses only what is on disk.
    pub(crate) network: Option<Network<'a>>,
    /// apt's places, if they are not the ones that it would name when asked.
    pub(crate) apt: Option<&'a Places>,
    pub(crate) store: &'a Store,
    pub(crate) derived: &'a Derived<'a>,
    pub(crate) progress: &'a dyn Progress,
}

/// What may be asked beside apt's repositories.
#[derive(Clone, Copy)]
pub(crate) struct Network<'a> {
    /// Lines of sources.list(5).
    pub(crate) mirrors: &'a [String],
    /// A snapshot service.
    pub(crate) archive: Option<&'a str>,
    pub(crate) timeout: Duration,
}

/// How often a mirror's metadata is fetched again when it has changed under the search.
const MIRROR_ROUNDS: usize = 3;

/// Finds the mistakes in `--from` and `--mirror` that need no search.
pub(crate) fn check_sources(from: &[PathBuf], mirrors: &[String]) -> Result<()> {
    from.iter().try_for_each(|path| Folder::check(path))?;
    mirrors
        .iter()
        .try_for_each(|line| Address::parse(line).map(drop))
}

/// Gathers evidence for an observation's files into the store. `trust` only decides which chain is
/// preferred and when the search may stop.
pub(crate) fn retain(
    observation: &Observation,
    trust: Trust<'_>,
    request: &Request<'_>,
) -> Result<Retained> {
    gather(observation, want::for_files(observation), trust, request)
}

impl Retained {
    /// A bundle that reads its evidence from the store. With `thin`, the store holds on to that evidence.
    pub(crate) fn into_bundle(
        self,
        observation_bytes: Vec<u8>,
        thin: bool,
        store: &Store,
    ) -> Result<Bundle> {
        let Self {
            blobs,
            chains,
            gaps,
            ..
        } = self;
        store.record(&Record::new(blobs.clone(), chains.clone(), thin))?;
        Bundle::assemble(observation_bytes, blobs, chains, gaps)?.with_store(store.folder())
    }
}

/// Gathers evidence for each package of an observation of one root, and says which have none.
pub(crate) fn sync(
    installed: &Observation,
    trust: Trust<'_>,
    request: &Request<'_>,
) -> Result<Vec<Gap>> {
    let Retained {
        blobs,
        chains,
        gaps,
        ..
    } = gather(installed, want::for_packages(installed), trust, request)?;
    let mut record = Record::new(blobs, chains, false);
    record.root = installed.roots.first().map(|root| root.path.to_string());
    request.store.record(&record).map(|()| gaps)
}

/// Imports the evidence at a path, and holds on to it.
pub(crate) fn add(
    path: &Path,
    store: &Store,
    policy: &Policy,
    progress: &dyn Progress,
) -> Result<Record> {
    let reader = Reader {
        store,
        derived: &Derived::default(),
        wishes: &Wishes::EVERYTHING,
        progress,
    };
    import::import(
        path,
        &reader,
        Trust::new(policy, Purpose::Historical, Timestamp::now()),
    )
}

fn gather(
    observation: &Observation,
    wants: Vec<Want>,
    mut trust: Trust<'_>,
    request: &Request<'_>,
) -> Result<Retained> {
    let Request {
        store, progress, ..
    } = *request;
    let architectures = architectures(observation);
    // A mistake in these is reported even if they turn out not to be needed.
    let network = request
        .network
        .filter(|network| !network.mirrors.is_empty() || network.archive.is_some());
    let mirrors: Vec<Address> = network
        .iter()
        .flat_map(|network| network.mirrors)
        .map(|line| Address::parse(line))
        .collect::<Result<_>>()?;
    let http = network
        .map(|network| Http::new(network.timeout))
        .transpose()?;
    let archive = network
        .and_then(|network| network.archive)
        .zip(http.as_ref());
    let snapshots = archive
        .map(|(service, http)| Snapshots::new(service, http, progress))
        .transpose()?;
    let (bundles, paths): (Vec<PathBuf>, Vec<PathBuf>) = request
        .from
        .iter()
        .cloned()
        .partition(|path| Bundle::is_at(path));
    let bundles: Vec<Bundle> = bundles.iter().map(Bundle::open).collect::<Result<_>>()?;
    let bundles: Vec<Stored<'_>> = bundles
        .iter()
        .map(|bundle| Stored::in_bundle(bundle, store))
        .collect();
    let folder = Folder::walk(&paths)?;
    if folder.is_empty() && !paths.is_empty() {
        progress.notice("--from names no signed metadata, index, archive or key");
    }
    let stored = Stored::in_store(store);
    let given: Vec<&dyn Source> = bundles
        .iter()
        .map(|bundle| bundle as &dyn Source)
        .chain([&folder as &dyn Source, &stored])
        .collect();

    // The built-in policy may not be the reviewer's. Under it, a chain by another signer is no
    // reason to use the network.
    let is_indifferent = trust.policy.built_in && trust.purpose == Purpose::Historical;
    let enough = if is_indifferent {
        Standing::Unapproved
    } else {
        Standing::Accepted
    };
    // Asking apt starts a process, so it is asked at most once, and only if the answer is needed.
    let found = OnceCell::new();
    let places = || {
        request
            .apt
            .or_else(|| found.get_or_init(|| Places::find(&[])).as_ref())
    };
    if !request.from.is_empty() {
        // Signatures are checked once, so the keys for a repository that apt also knows come first.
        trust.supply(&places().map(Places::keys).unwrap_or_default());
    }
    let on_disk;
    let wishes = &Wishes::of(observation);
    let reader = Reader {
        store,
        derived: request.derived,
        wishes,
        progress,
    };
    let mut search = Search::new(reader, trust, wants, &architectures, given.clone());
    given
        .into_iter()
        .try_for_each(|source| search.consult(source, Standing::Accepted))?;
    let places = if search.is_settled(Standing::Accepted) {
        request.apt
    } else {
        places()
    };
    if let Some(places) = places {
        on_disk = places.on_disk();
        search.add_local(&on_disk);
        search.consult(&on_disk, Standing::Accepted)?;
    }
    if request.network.is_none() {
        return search.finish(Reach::Offline);
    }

    for mirror in http.iter().flat_map(|http| {
        mirrors
            .iter()
            .map(|address| Mirror::new(address.clone(), None, http, progress))
    }) {
        for _ in 0..MIRROR_ROUNDS {
            if search.is_settled(Standing::Accepted) || !mirror.refresh() {
                break;
            }
            search.consult(&mirror, Standing::Accepted)?;
        }
    }
    // An index may be read from apt's private folders as late as the end.
    let _folders = places
        .map(|places| ask_apt(&mut search, places, observation, enough, progress))
        .transpose()?;
    for (snapshots, http) in snapshots.iter().zip(&http) {
        for package in &observation.packages {
            let mut addresses = None;
            // The service is asked nothing about a package that needs nothing.
            while search.lacks(&package.identity) {
                let root = &observation.roots[package.root];
                let Some(address) = addresses
                    .get_or_insert_with(|| snapshots.places(package, root))
                    .next()
                else {
                    break;
                };
                let mirror = Mirror::new(address, Some(&package.identity), http, progress);
                if mirror.refresh() {
                    search.consult(&mirror, Standing::Unapproved)?;
                }
            }
            if search.lacks(&package.identity) {
                progress.notice(&format!(
                    "the snapshot archive did not yield {}; if it yields none, check its address",
                    package.identity
                ));
            }
        }
    }
    search.finish(Reach::Network)
}

/// Asks by the lists that apt has, by those of a guest's release, and by fresh ones.
fn ask_apt(
    search: &mut Search<'_>,
    places: &Places,
    observation: &Observation,
    enough: Standing,
    progress: &dyn Progress,
) -> Result<Vec<tempfile::TempDir>> {
    let architectures = &architectures(observation);
    let guests = observation
        .roots
        .iter()
        .filter(|root| root.kind != RootKind::Host);
    let releases: BTreeSet<&str> = guests
        .filter_map(|root| root.distribution.as_ref()?.codename.as_deref())
        .collect();
    let mut folders = Vec::new();
    for round in 0..3 {
        let apt = match round {
            _ if search.is_settled(enough) => break,
            0 if search.has_pending() => {
                Apt::by_own_lists(places, architectures, progress).map(Some)
            }
            1 if !releases.is_empty() => Apt::for_releases(&releases, architectures, progress),
            2 => Apt::updated(architectures, progress).map(Some),
            _ => continue,
        };
        if let Ok(Some(apt)) =
            apt.inspect_err(|error| progress.notice(&format!("cannot run apt: {error}")))
        {
            search.consult(&apt, enough)?;
            folders.push(apt.into_state());
        }
    }
    Ok(folders)
}

/// Those whose indexes can list the observed packages; empty when any can.
fn architectures(observation: &Observation) -> BTreeSet<String> {
    let of_packages = observation
        .packages
        .iter()
        .map(|package| &package.identity.architecture);
    // A variant such as amd64v3 has an index of its own.
    let variants = observation
        .packages
        .iter()
        .filter_map(|package| package.variant.as_ref());
    let all = of_packages.chain(variants).chain(
        observation
            .roots
            .iter()
            .filter_map(|root| root.architecture.as_ref()),
    );
    all.filter(|architecture| *architecture != package::ANY_ARCHITECTURE)
        .cloned()
        .collect()
}

/// The keys that the machine's apt trusts.
pub(crate) fn machine_keys() -> Keyring {
    Places::find(&[])
        .as_ref()
        .map(Places::keys)
        .unwrap_or_default()
}
