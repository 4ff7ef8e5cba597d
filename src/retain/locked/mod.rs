//! Finding archives that a lock names by hash. Since the hash says which bytes are wanted, no source
//! has to be trusted, and the families differ only in the package manager that they can ask.

pub(crate) mod client;
mod loose;
mod provenance;
mod search;

use std::collections::BTreeMap;
use std::path::Path;

pub(crate) use self::client::Client;
use self::search::Search;
use super::{Goal, Request, Retained};
use crate::messages::error::Result;
use crate::verify::bundle::{BlobKind, Chain, Link};
use crate::verify::family::{Environments, LockScope};
use crate::verify::observation::PackageId;
use crate::verify::proof::{Wanted, locked};
use crate::verify::trust::{Lock, LockedArchive, Trust};

/// One installed build, and the locked archives that it can have come from.
#[derive(Clone)]
pub(crate) struct Want<'a> {
    pub(crate) package: &'a PackageId,
    /// Those whose names fit the build come first.
    pub(crate) archives: Vec<(&'a Lock, &'a LockedArchive)>,
}

/// Looks on this machine first, then asks the package manager, and last the lock's own addresses.
pub(crate) fn fetch<'a>(
    scope: &LockScope<'a>,
    client: &dyn Client,
    goal: &Goal<'a>,
    trust: &Trust<'_>,
    request: &Request<'_>,
) -> Result<Retained> {
    let wants = wants(scope, goal);
    if wants.is_empty() {
        return Ok(Retained::default());
    }
    let mut search = Search::new(scope, wants.clone(), request);
    search.in_store()?;
    search.in_named_paths()?;
    search.on_disk(|want| client.cached(want))?;
    search.beside_locks()?;
    let launcher = &client::Launcher::new(scope, goal.observation);
    if let Some(network) = request.network {
        search.through_client(client, launcher)?;
        search.at_addresses(network.timeout)?;
    }
    let mut retained = search.finish(client);
    let asking = provenance::Asking {
        client,
        launcher,
        trust,
    };
    provenance::add(&mut retained, &wants, &asking, request)?;
    Ok(retained)
}

fn wants<'a>(scope: &LockScope<'a>, goal: &Goal<'a>) -> Vec<Want<'a>> {
    let mut wants: BTreeMap<&PackageId, Want<'a>> = BTreeMap::new();
    for package in goal
        .observation
        .packages
        .iter()
        .filter(|package| goal.is_own_package[package.id])
    {
        let identity = &package.identity;
        let want = wants.entry(identity).or_insert_with(|| Want {
            package: identity,
            archives: Vec::new(),
        });
        for (lock, archive) in scope.archives(package) {
            if !want.archives.iter().any(|(_, known)| *known == archive) {
                want.archives.push((lock, archive));
            }
        }
        want.archives
            .sort_by_key(|(_, archive)| !scope.may_be_build(archive, identity));
    }
    wants
        .into_values()
        .filter(|want| !want.archives.is_empty())
        .collect()
}

/// Copies into the store every archive of this family that a file or folder holds.
pub(crate) fn import(
    family: &str,
    rules: &dyn Environments,
    path: &Path,
    request: &Request<'_>,
) -> Result<Retained> {
    let (mut retained, mut links) = (Retained::default(), Vec::new());
    for found in loose::archives(&[path.to_owned()], rules.archive_magic())? {
        let read = found
            .open()
            .and_then(locked::measure)
            .ok()
            .and_then(|(_, checksums)| {
                request
                    .reader
                    .archive(
                        &found,
                        &checksums,
                        rules.archive_format(),
                        &Wanted::Everything,
                    )
                    .ok()
            });
        if let Some(archive) = read {
            let blob = loose::keep(&found, request)?;
            retained.blobs.insert(blob);
            links.push(Link {
                package: Some(archive.contents.package.clone()),
                ..Link::new(BlobKind::Archive, blob.sha256)
            });
        }
    }
    retained.chains.extend(chain(family, links));
    Ok(retained)
}

fn chain(family: &str, links: Vec<Link>) -> Option<Chain> {
    (!links.is_empty()).then(|| Chain {
        family: family.to_owned(),
        links,
    })
}
