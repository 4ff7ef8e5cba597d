//! Turning an observation's hints into evidence. Sources are asked from the cheapest to the
//! dearest, and only while something is still open.

mod apt;
mod folder;
mod reading;
mod search;
mod source;
mod stored;
mod want;

use std::collections::BTreeSet;
use std::path::PathBuf;

use self::apt::{Apt, Places};
use self::folder::Folder;
use self::reading::Reader;
use self::search::{Retained, Search};
use self::source::Source;
use self::stored::Stored;
use self::want::Standing;
use crate::bundle::Bundle;
use crate::chain::deb::{Unpacked, package};
use crate::error::Result;
use crate::observation::Observation;
use crate::progress::Progress;
use crate::store::{Record, Store};
use crate::trust::{Keyring, Purpose, Trust};

/// Where to look, and for what.
pub(crate) struct Request<'a> {
    pub(crate) from: &'a [PathBuf],
    pub(crate) offline: bool,
    /// A bundle of the same observation, whose evidence is taken over.
    pub(crate) earlier: Option<&'a Bundle>,
    /// Whether the bundle will depend on the store.
    pub(crate) thin: bool,
    pub(crate) store: &'a Store,
    pub(crate) unpacked: &'a Unpacked,
    pub(crate) progress: &'a dyn Progress,
}

/// Gathers evidence into the store, and gives a bundle that reads it from there. `trust` only
/// decides which chain is preferred and when the search may stop.
pub(crate) fn retain(observation_bytes: Vec<u8>, trust: Trust<'_>, request: &Request<'_>) -> Result<Bundle> {
    let Request { store, progress, .. } = *request;
    let observation = Observation::from_json(&observation_bytes)?;
    let architectures = architectures(&observation);

    let mut bundles = Vec::new();
    let (bundle_paths, paths): (Vec<PathBuf>, Vec<PathBuf>) =
        request.from.iter().cloned().partition(|path| Bundle::is_at(path));
    bundle_paths.iter().try_for_each(|path| Bundle::open(path).map(|bundle| bundles.push(bundle)))?;
    let bundles: Vec<Stored<'_>> =
        request.earlier.into_iter().chain(&bundles).map(|bundle| Stored::in_bundle(bundle, store)).collect();
    let folder = Folder::walk(&paths)?;
    if folder.is_empty() && !paths.is_empty() {
        progress.notice("--from names no signed metadata, index, archive or key");
    }
    let stored = Stored::in_store(store);
    let given: Vec<&dyn Source> =
        bundles.iter().map(|bundle| bundle as &dyn Source).chain([&folder as &dyn Source, &stored]).collect();

    // The built-in policy may not be the reviewer's. Under it, a chain by another signer is no
    // reason to use the network.
    let worth_a_download = if trust.policy.built_in && trust.purpose == Purpose::Historical {
        Standing::Unapproved
    } else {
        Standing::Accepted
    };
    let (on_disk, own_lists, updated);
    let reader = Reader { store, unpacked: request.unpacked, progress };
    let mut search = Search::new(reader, trust, want::wants(&observation), &architectures, given.clone());
    for source in given {
        search.consult(source, Standing::Accepted)?;
    }
    let mut searched = "the evidence at hand";
    if let Some(places) = (!search.is_settled(Standing::Accepted)).then(Places::find).flatten() {
        on_disk = places.on_disk();
        search.add_local(&on_disk);
        search.consult(&on_disk, Standing::Accepted)?;
        let failed = |error: &std::io::Error| progress.notice(&format!("cannot run apt: {error}"));
        if !request.offline && !search.is_settled(worth_a_download) && search.has_pending() {
            own_lists = Apt::by_own_lists(&places, &architectures, progress).inspect_err(failed);
            own_lists.iter().try_for_each(|apt| search.consult(apt, worth_a_download))?;
        }
        if !request.offline && !search.is_settled(worth_a_download) {
            searched = "the evidence at hand or apt's repositories";
            updated = Apt::updated(&architectures, progress).inspect_err(failed);
            updated.iter().try_for_each(|apt| search.consult(apt, worth_a_download))?;
            return assemble(observation_bytes, search.finish(searched)?, request);
        }
    }
    assemble(
        observation_bytes,
        search.finish(if request.offline { "the evidence at hand (offline)" } else { searched })?,
        request,
    )
}

fn assemble(observation_bytes: Vec<u8>, retained: Retained, request: &Request<'_>) -> Result<Bundle> {
    let Retained { blobs, chains, gaps } = retained;
    request.store.record(&Record::new(blobs.clone(), chains.clone(), request.thin))?;
    Bundle::assemble(observation_bytes, blobs, chains, gaps)?.with_store(request.store.folder())
}

/// Those whose indexes can list the observed packages; empty when any can.
fn architectures(observation: &Observation) -> BTreeSet<String> {
    let of_packages = observation.packages.iter().map(|package| &package.identity.architecture);
    let all = of_packages.chain(observation.roots.iter().filter_map(|root| root.architecture.as_ref()));
    all.filter(|architecture| *architecture != package::ANY_ARCHITECTURE).cloned().collect()
}

/// The keys that the machine's apt trusts.
pub(crate) fn machine_keys() -> Keyring {
    Places::find().map(|places| Folder::of_files("", places.key_files()).keys()).unwrap_or_default()
}
