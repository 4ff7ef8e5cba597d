//! Turning an observation's hints into evidence. Sources are asked from the cheapest to the
//! dearest, and only while something is still open.

mod apt;
mod folder;
mod import;
mod places;
mod reading;
mod search;
mod source;
mod stored;
mod want;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use self::apt::Apt;
use self::folder::Folder;
pub(crate) use self::places::Places;
use self::reading::Reader;
use self::search::{Retained, Search};
use self::source::Source;
use self::stored::Stored;
use self::want::{Standing, Want};
use crate::bundle::{Bundle, Gap};
use crate::chain::deb::{Unpacked, package};
use crate::error::Result;
use crate::observation::{Observation, RootKind};
use crate::progress::Progress;
use crate::store::{Record, Store};
use crate::trust::{Keyring, Policy, Purpose, Trust};

/// Where to look.
pub(crate) struct Request<'a> {
    pub(crate) from: &'a [PathBuf],
    pub(crate) offline: bool,
    /// apt's places, if they are not the ones that it would name when asked.
    pub(crate) apt: Option<&'a Places>,
    pub(crate) store: &'a Store,
    pub(crate) unpacked: &'a Unpacked,
    pub(crate) progress: &'a dyn Progress,
}

/// Gathers evidence into the store, and gives a bundle that reads it from there. `trust` only
/// decides which chain is preferred and when the search may stop. With `thin`, the store holds on
/// to the evidence.
pub(crate) fn retain(
    observation_bytes: Vec<u8>,
    trust: Trust<'_>,
    thin: bool,
    request: &Request<'_>,
) -> Result<Bundle> {
    let observation = Observation::from_json(&observation_bytes)?;
    let Retained { blobs, chains, gaps } =
        gather(&observation, want::for_files(&observation), trust, request)?;
    request.store.record(&Record::new(blobs.clone(), chains.clone(), thin))?;
    Bundle::assemble(observation_bytes, blobs, chains, gaps)?.with_store(request.store.folder())
}

/// Gathers evidence for each package of an observation of one root, and says which have none.
pub(crate) fn sync(installed: &Observation, trust: Trust<'_>, request: &Request<'_>) -> Result<Vec<Gap>> {
    let Retained { blobs, chains, gaps } = gather(installed, want::for_packages(installed), trust, request)?;
    let mut record = Record::new(blobs, chains, false);
    record.root = installed.roots.first().map(|root| root.path.to_string());
    request.store.record(&record).map(|()| gaps)
}

/// Imports the evidence at a path, and holds on to it.
pub(crate) fn add(path: &Path, store: &Store, policy: &Policy, progress: &dyn Progress) -> Result<Record> {
    let reader = Reader { store, unpacked: &Unpacked::default(), progress };
    import::import(path, &reader, Trust::new(policy, Purpose::Historical, Timestamp::now()))
}

fn gather(
    observation: &Observation,
    wants: Vec<Want>,
    mut trust: Trust<'_>,
    request: &Request<'_>,
) -> Result<Retained> {
    let Request { store, progress, .. } = *request;
    let architectures = architectures(observation);
    let (bundles, paths): (Vec<PathBuf>, Vec<PathBuf>) =
        request.from.iter().cloned().partition(|path| Bundle::is_at(path));
    let bundles: Vec<Bundle> = bundles.iter().map(Bundle::open).collect::<Result<_>>()?;
    let bundles: Vec<Stored<'_>> = bundles.iter().map(|bundle| Stored::in_bundle(bundle, store)).collect();
    let folder = Folder::walk(&paths)?;
    if folder.is_empty() && !paths.is_empty() {
        progress.notice("--from names no signed metadata, index, archive or key");
    }
    let stored = Stored::in_store(store);
    let given: Vec<&dyn Source> =
        bundles.iter().map(|bundle| bundle as &dyn Source).chain([&folder as &dyn Source, &stored]).collect();

    // The built-in policy may not be the reviewer's. Under it, a chain by another signer is no
    // reason to use the network.
    let is_indifferent = trust.policy.built_in && trust.purpose == Purpose::Historical;
    let enough = if is_indifferent { Standing::Unapproved } else { Standing::Accepted };
    if !request.from.is_empty() {
        // Signatures are checked once, so the keys for a repository that apt also knows come first.
        trust.supply(&request.apt.map_or_else(machine_keys, Places::keys));
    }
    let on_disk;
    let reader = Reader { store, unpacked: request.unpacked, progress };
    let mut search = Search::new(reader, trust, wants, &architectures, given.clone());
    given.into_iter().try_for_each(|source| search.consult(source, Standing::Accepted))?;
    let found = (request.apt.is_none() && !search.is_settled(Standing::Accepted))
        .then(|| Places::find(&[]))
        .flatten();
    let Some(places) = request.apt.or(found.as_ref()) else {
        return search.finish("the evidence at hand");
    };
    on_disk = places.on_disk();
    search.add_local(&on_disk);
    search.consult(&on_disk, Standing::Accepted)?;
    if request.offline {
        return search.finish("the evidence at hand (offline)");
    }

    // An index may be read from a source's private folder as late as the end, so each lives on.
    let mut opened = Vec::new();
    let mut ask = |search: &mut Search<'_>, apt: std::io::Result<Option<_>>| match apt {
        Ok(apt) => apt.into_iter().try_for_each(|apt: Apt<'_>| {
            search.consult(&apt, enough).map(|()| opened.push(apt.into_state()))
        }),
        Err(error) => {
            progress.notice(&format!("cannot run apt: {error}"));
            Ok(())
        }
    };
    if !search.is_settled(enough) && search.has_pending() {
        ask(&mut search, Apt::by_own_lists(places, &architectures, progress).map(Some))?;
    }
    let guests = observation.roots.iter().filter(|root| root.kind != RootKind::Host);
    let releases: BTreeSet<&str> =
        guests.filter_map(|root| root.distribution.as_ref()?.codename.as_deref()).collect();
    if !search.is_settled(enough) && !releases.is_empty() {
        ask(&mut search, Apt::for_releases(&releases, &architectures, progress))?;
    }
    if !search.is_settled(enough) {
        ask(&mut search, Apt::updated(&architectures, progress).map(Some))?;
    }
    search.finish("the evidence at hand or apt's repositories")
}

/// Those whose indexes can list the observed packages; empty when any can.
fn architectures(observation: &Observation) -> BTreeSet<String> {
    let of_packages = observation.packages.iter().map(|package| &package.identity.architecture);
    let all = of_packages.chain(observation.roots.iter().filter_map(|root| root.architecture.as_ref()));
    all.filter(|architecture| *architecture != package::ANY_ARCHITECTURE).cloned().collect()
}

/// The keys that the machine's apt trusts.
pub(crate) fn machine_keys() -> Keyring {
    Places::find(&[]).as_ref().map(Places::keys).unwrap_or_default()
}
