//! Asking Debian's sources of evidence, from the cheapest to the dearest, and only while something
//! is open.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use super::apt::Apt;
use super::examiner::Examiner;
use super::folder::Folder;
use super::mirror::{Address, Mirror};
use super::places::Places;
use super::search::{Reach, Search};
use super::snapshots::Snapshots;
use super::source::Source;
use super::stored::Stored;
use super::want::{self, Standing};
use crate::encoding::digest::Digest;
use crate::family::deb::prove::package;
use crate::messages::error::Result;
use crate::messages::progress::Progress;
use crate::messages::text::counted;
use crate::retain::http::Http;
use crate::retain::{Goal, Request, Retained, paths};
use crate::verify::observation::{Observation, RootKind};
use crate::verify::proof::WantedMembers;
use crate::verify::trust::{Purpose, Trust};

/// How often a mirror's metadata is fetched again when it has changed under the search.
const MIRROR_ROUNDS: usize = 3;

/// `known_places` are apt's, if they are not the ones that it would name when asked.
pub(super) fn gather(
    goal: &Goal<'_>,
    mut trust: Trust<'_>,
    request: &Request<'_>,
    known_places: Option<&Places>,
) -> Result<Retained> {
    let Request {
        store,
        reader,
        progress,
        ..
    } = *request;
    let observation = goal.observation;
    let architectures = architectures(observation);
    // A mistake in these is reported even if they turn out not to be needed.
    let network = request
        .network
        .filter(|network| !network.mirrors.is_empty() || network.archive.is_some());
    let lines = network.iter().flat_map(|network| network.mirrors);
    let mirrors: Vec<Address> = lines.filter_map(|line| Address::parse(line).ok()).collect();
    let http = network
        .map(|network| Http::new(network.timeout))
        .transpose()?;
    let archive = network
        .and_then(|network| network.archive)
        .zip(http.as_ref());
    let snapshots = archive
        .map(|(service, http)| Snapshots::new(service, http, progress))
        .transpose()?;
    let (bundles, paths) = paths::bundles_and_others(request.from)?;
    let bundles: Vec<Stored<'_>> = bundles
        .iter()
        .map(|bundle| Stored::in_bundle(bundle, store))
        .collect();
    let folder = Folder::walk(&paths)?;
    // Another family may have a use for them.
    let are_meant_for_it = !goal.is_own_package.is_empty()
        && !goal.is_own_package.contains(&false)
        && trust.policy.builders.is_empty()
        && trust.policy.archives.is_empty();
    if folder.is_empty() && !paths.is_empty() && are_meant_for_it {
        progress.notice("--from names no signed metadata, index, archive or key");
    }
    let stored = Stored::in_store(store);
    let given: Vec<&dyn Source> = bundles
        .iter()
        .map(|bundle| bundle as &dyn Source)
        .chain([&folder as &dyn Source, &stored])
        .collect();

    // The built-in policy may not be the reviewer's. Under it, a chain by another signer is no
    // reason to use the network, unless any writer of a bucket may have put it there.
    let is_indifferent = trust.policy.built_in
        && trust.purpose == Purpose::Historical
        && store.bucket_address().is_none();
    let enough = if is_indifferent {
        Standing::Unapproved
    } else {
        Standing::Accepted
    };
    // Asking apt starts a process, so it is asked at most once, and only if the answer is needed.
    let found = OnceCell::new();
    let places = || known_places.or_else(|| found.get_or_init(|| Places::find(&[])).as_ref());
    if !request.from.is_empty() {
        // Signatures are checked once, so the keys for a repository that apt also knows come first.
        trust.supply(&places().map(Places::keys).unwrap_or_default());
    }
    let on_disk;
    let examiner = Examiner {
        store,
        reader,
        wanted: &WantedMembers::of(observation),
        progress,
    };
    let mut search = Search::new(
        examiner,
        trust,
        want::for_goal(goal),
        &architectures,
        given.clone(),
    );
    given
        .into_iter()
        .try_for_each(|source| search.consult(source, Standing::Accepted))?;
    let places = if search.is_settled(Standing::Accepted) {
        known_places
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

    if let Some(http) = &http {
        ask_mirrors(&mut search, mirrors, http, progress)?;
    }
    // An index may be read from apt's private folders as late as the end.
    let _folders = places
        .map(|places| ask_apt(&mut search, places, observation, enough, request))
        .transpose()?;
    if let Some((snapshots, http)) = snapshots.as_ref().zip(http.as_ref()) {
        ask_snapshots(&mut search, snapshots, http, observation, progress)?;
    }
    search.finish(Reach::Network)
}

fn ask_mirrors(
    search: &mut Search<'_>,
    addresses: Vec<Address>,
    http: &Http,
    progress: &dyn Progress,
) -> Result<()> {
    for address in addresses {
        let mirror = Mirror::new(address, None, http, progress);
        for _ in 0..MIRROR_ROUNDS {
            if search.is_settled(Standing::Accepted) || !mirror.refresh() {
                break;
            }
            search.consult(&mirror, Standing::Accepted)?;
        }
    }
    Ok(())
}

/// The service is asked nothing about a package that needs nothing.
fn ask_snapshots(
    search: &mut Search<'_>,
    snapshots: &Snapshots<'_>,
    http: &Http,
    observation: &Observation,
    progress: &dyn Progress,
) -> Result<()> {
    for package in &observation.packages {
        if !search.lacks(&package.identity) {
            continue;
        }
        let mut addresses = snapshots.places(package, &observation.roots[package.root]);
        while search.lacks(&package.identity)
            && let Some(address) = addresses.next()
        {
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
    Ok(())
}

/// The package lists by which apt is asked.
enum Lists {
    /// Those that it has.
    Own,
    /// Those of the releases in the observed containers and folders.
    OfGuests,
    /// Fresh ones.
    Updated,
}

fn ask_apt(
    search: &mut Search<'_>,
    places: &Places,
    observation: &Observation,
    enough: Standing,
    request: &Request<'_>,
) -> Result<Vec<tempfile::TempDir>> {
    let Request {
        store, progress, ..
    } = *request;
    let architectures = &architectures(observation);
    let guests = observation
        .roots
        .iter()
        .filter(|root| root.kind != RootKind::Host);
    let releases: BTreeSet<&str> = guests
        .filter_map(|root| root.distribution.as_ref()?.codename.as_deref())
        .collect();
    let question = |search: &Search<'_>| {
        let (open, count) = search.open_question(enough);
        let text = || format!("{open} {architectures:?} {releases:?} {}", places.state());
        (count > 0).then(|| (Digest::of(text().as_bytes()), count))
    };
    if let Some((question, count)) = question(search)
        && let Some(age) = store.missed(question)
        && !request.network.is_some_and(|network| network.ask_again)
    {
        progress.notice(&format!(
            "apt was not asked for {}, which it lacked {} seconds ago; --ask-again asks now",
            counted(count, "package"),
            age.as_secs()
        ));
        return Ok(Vec::new());
    }
    let (mut folders, mut has_failed) = (Vec::new(), false);
    for lists in [Lists::Own, Lists::OfGuests, Lists::Updated] {
        let apt = match lists {
            _ if search.is_settled(enough) => break,
            Lists::Own if search.has_pending() => {
                Apt::by_own_lists(places, architectures, progress).map(Some)
            }
            Lists::OfGuests if !releases.is_empty() => {
                Apt::for_releases(&releases, architectures, progress)
            }
            Lists::Updated => Apt::updated(architectures, progress).map(Some),
            Lists::Own | Lists::OfGuests => continue,
        };
        match apt {
            Ok(Some(apt)) => {
                search.consult(&apt, enough)?;
                // The machine's own lists can be old, and then their downloads fail by right.
                has_failed |= apt.has_failed() && !matches!(lists, Lists::Own);
                folders.push(apt.into_state());
            }
            Ok(None) => {}
            Err(error) => {
                progress.notice(&format!("cannot run apt: {error}"));
                has_failed = true;
            }
        }
    }
    if let Some((question, _)) = question(search).filter(|_| !has_failed) {
        store.note_miss(question);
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
