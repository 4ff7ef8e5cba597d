//! Asking one source after another for the archives that are still wanted.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::time::Duration;

use rayon::prelude::*;
use reqwest::Url;

use super::client::{Client, Launcher, Miss};
use super::{Want, loose};
use crate::encoding::digest::Digest;
use crate::messages::error::{During, Result};
use crate::messages::text::counted;
use crate::resources::{disk, limits};
use crate::retain::http::{self, Failure, Http};
use crate::retain::retry::Turn;
use crate::retain::{Found, Request, Retained};
use crate::verify::bundle::{Blob, BlobKind, Chain, Gap, Link};
use crate::verify::family::LockScope;
use crate::verify::observation::PackageId;
use crate::verify::proof::{Checksums, Wanted, locked};
use crate::verify::reason::Reason;
use crate::verify::trust::LockedHash;

pub(super) struct Search<'s, 'a> {
    scope: &'s LockScope<'a>,
    request: &'s Request<'s>,
    open: BTreeMap<&'a PackageId, Want<'a>>,
    kept: BTreeMap<PackageId, Blob>,
    /// What went wrong with some packages.
    misses: HashMap<PackageId, Miss>,
}

impl<'s, 'a> Search<'s, 'a> {
    pub(super) fn new(
        scope: &'s LockScope<'a>,
        wants: Vec<Want<'a>>,
        request: &'s Request<'s>,
    ) -> Self {
        let open = wants.into_iter().map(|want| (want.package, want)).collect();
        Self {
            scope,
            request,
            open,
            kept: BTreeMap::new(),
            misses: HashMap::new(),
        }
    }

    /// The store is searched by SHA-256, and by its records where a lock has another hash.
    pub(super) fn in_store(&mut self) -> Result<()> {
        let (store, archives) = (
            self.request.store,
            self.open.values().flat_map(|want| &want.archives),
        );
        let mut digests: Vec<Digest> = Vec::new();
        let mut needs_records = false;
        for (_, archive) in archives {
            match archive.hash {
                LockedHash::Sha256(digest) => digests.push(digest),
                _ => needs_records = true,
            }
        }
        for record in needs_records.then(|| store.records()).into_iter().flatten() {
            let chains = record
                .chains
                .iter()
                .filter(|chain| chain.family == self.scope.family);
            let wanted = chains
                .flat_map(Chain::archives)
                .filter(|(package, _)| self.open.contains_key(package));
            digests.extend(wanted.map(|(_, digest)| digest));
        }
        digests.sort();
        digests.dedup();
        let stored = |digest: Digest| Some(Found::Stored(digest, store.locate(digest)?));
        self.offer(digests.into_iter().filter_map(stored).collect())
    }

    pub(super) fn in_named_paths(&mut self) -> Result<()> {
        if self.open.is_empty() {
            return Ok(());
        }
        self.offer(loose::archives(
            self.request.from,
            self.scope.rules.archive_magic(),
        )?)
    }

    pub(super) fn on_disk(&mut self, paths: impl Fn(&Want<'a>) -> Vec<PathBuf>) -> Result<()> {
        let paths = self.open.values().flat_map(paths);
        self.offer(paths.map(|path| Found::named(&path)).collect())
    }

    /// For the archives that a lock gives by a path or a `file:` address.
    pub(super) fn beside_locks(&mut self) -> Result<()> {
        self.on_disk(|want| {
            let local = want.archives.iter().filter_map(|(lock, archive)| {
                let address = archive.address.as_ref()?;
                match Url::parse(address) {
                    Ok(url) => url.to_file_path().ok().filter(|_| url.scheme() == "file"),
                    Err(_) => Some(disk::folder_of(lock.location.as_ref()?).join(address)),
                }
            });
            local.collect()
        })
    }

    /// One package that cannot be had fails a whole download, so those that are left are then
    /// asked for one by one.
    pub(super) fn through_client(
        &mut self,
        client: &dyn Client,
        launcher: &Launcher,
    ) -> Result<()> {
        let mut batches: BTreeMap<&str, Vec<&'a PackageId>> = BTreeMap::new();
        for package in self.open.keys() {
            batches
                .entry(&package.architecture)
                .or_default()
                .push(package);
        }
        for batch in batches
            .into_values()
            .flat_map(|batch| batch.chunks(200).map(<[_]>::to_vec).collect::<Vec<_>>())
        {
            let miss = self.download(client, launcher, &batch)?;
            let left: Vec<&PackageId> = batch
                .iter()
                .copied()
                .filter(|package| self.open.contains_key(package))
                .collect();
            for package in left {
                let miss = match &miss {
                    Miss::NoSuchArchive | Miss::Failed if batch.len() > 1 => {
                        self.download(client, launcher, &[package])?
                    }
                    other => *other,
                };
                self.misses.entry(package.clone()).or_insert(miss);
            }
        }
        Ok(())
    }

    /// Says why any of the packages that is still wanted afterwards is.
    fn download(
        &mut self,
        client: &dyn Client,
        launcher: &Launcher,
        packages: &[&PackageId],
    ) -> Result<Miss> {
        let wants: Vec<&Want<'_>> = packages
            .iter()
            .filter_map(|package| self.open.get(package))
            .collect();
        let stage = format!(
            "Asking {} for {}",
            client.name(),
            counted(wants.len(), "package")
        );
        self.request.progress.stage(&stage, 0);
        let folder = tempfile::tempdir().during("write in", &std::env::temp_dir())?;
        let result = client.download(&wants, folder.path(), launcher);
        self.offer(loose::archives(
            &[folder.path().to_owned()],
            self.scope.rules.archive_magic(),
        )?)?;
        Ok(result.err().unwrap_or(Miss::OtherBytes))
    }

    pub(super) fn at_addresses(&mut self, timeout: Duration) -> Result<()> {
        let address = |want: &Want<'_>| {
            let fitting = want
                .archives
                .iter()
                .filter(|(_, archive)| self.scope.may_be_build(archive, want.package));
            let mut urls =
                fitting.filter_map(|(_, archive)| Url::parse(archive.address.as_ref()?).ok());
            urls.find(|url| ["http", "https"].contains(&url.scheme()))
        };
        let urls: Vec<Url> = self.open.values().filter_map(address).collect();
        if urls.is_empty() {
            return Ok(());
        }
        let (http, progress) = (Http::new(timeout)?, self.request.progress);
        progress.stage("Downloading from the lock's addresses", urls.len());
        let download = |url: &Url| {
            let downloaded = http.get(url, limits::ARCHIVE.most, Turn::NextPackage);
            progress.step();
            if let Err(Failure::Other(why)) = &downloaded {
                progress.notice(&format!(
                    "cannot download from {}: {why}",
                    http::host_of(url)
                ));
            }
            Some(Found::named(&downloaded.ok()?))
        };
        self.offer(urls.par_iter().filter_map(download).collect())
    }

    /// Keeps each candidate that has a locked hash and is a wanted build.
    fn offer(&mut self, candidates: Vec<Found>) -> Result<()> {
        let archives = self.open.values().flat_map(|want| {
            want.archives
                .iter()
                .map(|(_, archive)| (&archive.hash, want.package))
        });
        let wanted: HashMap<&LockedHash, &PackageId> = archives.collect();
        let (format, Request { reader, store, .. }) =
            (self.scope.rules.archive_format(), *self.request);
        let examine = |found: &Found| {
            let (digest, checksums) = match found {
                Found::Stored(digest, blob)
                    if wanted.contains_key(&LockedHash::Sha256(*digest)) =>
                {
                    (*digest, Checksums::exactly(*digest, blob.stored_length()))
                }
                _ => found.open().and_then(locked::measure).ok()?,
            };
            let sha512 = LockedHash::Sha512(checksums.sha512.clone().unwrap_or_default());
            wanted
                .get(&LockedHash::Sha256(digest))
                .or_else(|| wanted.get(&sha512))?;
            let archive = reader
                .archive(found, &checksums, format, &Wanted::Everything)
                .ok()?;
            let package = &archive.contents.package;
            let is_stored = store
                .locate(digest)
                .is_some_and(|blob| blob.path() == found.path());
            let blob = match (self.open.contains_key(package), is_stored) {
                (false, _) => return None,
                (true, true) => Ok(Blob {
                    kind: BlobKind::Archive,
                    sha256: digest,
                    size: checksums.size,
                }),
                (true, false) => loose::keep(found, self.request),
            };
            Some(blob.map(|blob| (package.clone(), blob)))
        };
        let found: Vec<(PackageId, Blob)> = candidates
            .par_iter()
            .filter_map(examine)
            .collect::<Result<_>>()?;
        for (package, blob) in found {
            self.open.remove(&package);
            self.kept.insert(package, blob);
        }
        Ok(())
    }

    pub(super) fn finish(self, client: &dyn Client) -> Retained {
        let gap = |want: &Want<'_>| {
            let miss = self.misses.get(want.package);
            // A lock that names its files says itself whether a build was published.
            let names_no_file = want
                .archives
                .iter()
                .all(|(_, archive)| archive.file_name.is_none());
            let reason = match miss {
                Some(Miss::NoSuchArchive) if names_no_file && client.builds_from_source() => {
                    Reason::BuiltFromSource
                }
                _ => Reason::VersionNotAvailable,
            };
            Gap {
                family: Some(self.scope.family.to_owned()),
                package: want.package.clone(),
                reason: reason.name().to_owned(),
                detail: miss.map_or_else(
                    || "no archive with its locked hash was on the machine".to_owned(),
                    |miss| miss.describe(client.name()),
                ),
                not_downloaded: self.request.network.is_none(),
            }
        };
        let link = |(package, blob): (&PackageId, &Blob)| Link {
            package: Some(package.clone()),
            ..Link::new(BlobKind::Archive, blob.sha256)
        };
        Retained {
            gaps: self.open.values().map(gap).collect(),
            chains: Vec::from_iter(super::chain(
                self.scope.family,
                self.kept.iter().map(link).collect(),
            )),
            blobs: self.kept.into_values().collect(),
            unconfirmed: Vec::new(),
            ..Retained::default()
        }
    }
}
