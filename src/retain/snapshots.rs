//! Finding, in a snapshot archive, a past state of a repository that lists a dropped version.
//! Whatever the service says only picks the state to try; that is then read like any mirror.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use reqwest::Url;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::http::{self, Failure, Http};
use super::mirror::{Address, parse_url};
use super::places::Places;
use super::source::Found;
use crate::error::{Error, Result};
use crate::limits;
use crate::observation::{Distribution, Package};
use crate::progress::Progress;

const STAMP: &str = "%Y%m%dT%H%M%SZ";
/// Debian's imports to try after a package was first seen: a version can enter its suite months
/// later, and then stays for long.
const IMPORTS_AHEAD: [usize; 14] = [1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 128, 256, 384, 512];
/// Ubuntu has no look-up, and a package is installed some time after it is published.
const DAYS_BACK: [i64; 6] = [0, 1, 7, 30, 90, 180];

pub(super) struct Snapshots<'a> {
    base: Url,
    /// Set when the service was named by its distribution.
    ubuntu: Option<bool>,
    http: &'a Http,
    progress: &'a dyn Progress,
}

#[derive(Deserialize)]
struct Binaries {
    result: Vec<Binary>,
    fileinfo: BTreeMap<String, Vec<Sighting>>,
}

#[derive(Deserialize)]
struct Binary {
    architecture: String,
    hash: String,
}

#[derive(Deserialize)]
struct Sighting {
    archive_name: String,
    first_seen: String,
    path: String,
}

#[derive(Deserialize)]
struct Imports {
    result: BTreeMap<String, Vec<String>>,
}

impl<'a> Snapshots<'a> {
    /// `service` is an address, or a distribution whose service the machine's apt knows.
    pub(super) fn new(service: &str, http: &'a Http, progress: &'a dyn Progress) -> Result<Self> {
        let name = service.trim().to_lowercase();
        let (base, ubuntu) = match name.as_str() {
            "debian" | "ubuntu" => {
                let known = Places::find(&[])
                    .and_then(|places| places.snapshot_service(&name))
                    .and_then(|address| parse_url(&address));
                let cause =
                    format!("this machine's apt does not know the address of {name}'s snapshot service");
                (
                    known.ok_or_else(|| Error::new(cause, "Give the address itself: --archive URL."))?,
                    Some(name == "ubuntu"),
                )
            }
            _ => (
                parse_url(service.trim()).ok_or_else(|| {
                    Error::new(
                        "--archive names no service",
                        "Give debian, ubuntu, or an http or https address.",
                    )
                })?,
                None,
            ),
        };
        Ok(Self { base, ubuntu, http, progress })
    }

    /// The repositories to try for a package, the most likely first. Later ones are looked up only when reached.
    pub(super) fn places<'p>(
        &'p self,
        package: &'p Package,
        distribution: Option<&'p Distribution>,
    ) -> Box<dyn Iterator<Item = Address> + 'p> {
        let Some((distribution, codename)) =
            distribution.and_then(|distribution| Some((distribution, distribution.codename.as_deref()?)))
        else {
            self.progress.notice(
                "the subject's os-release names no release, so the snapshot archive cannot be searched",
            );
            return Box::new(std::iter::empty());
        };
        if self.ubuntu.unwrap_or(distribution.is_like("ubuntu")) {
            let installed = package.installed_at.unwrap_or_else(Timestamp::now);
            let times = DAYS_BACK
                .into_iter()
                .filter_map(move |days| installed.checked_sub(SignedDuration::from_hours(24 * days)).ok());
            let suites = ["-updates", "-security", ""].map(|pocket| format!("{codename}{pocket}"));
            return Box::new(times.flat_map(move |time| {
                self.at(
                    &format!("ubuntu/{}", time.strftime(STAMP)),
                    &suites,
                    &["main", "restricted", "universe", "multiverse"],
                )
            }));
        }
        Box::new(self.sightings(package).into_iter().flat_map(move |sighting| {
            let Sighting { archive_name: archive, first_seen, path } = sighting;
            let suffixes: &[&str] = match archive.as_str() {
                "debian-security" => &["-security", "/updates"],
                _ if package.identity.version.contains("~bpo") => &["-backports"],
                _ => &["", "-updates", "-proposed-updates"],
            };
            let suites: Vec<String> = suffixes.iter().map(|suffix| format!("{codename}{suffix}")).collect();
            let component = path
                .split('/')
                .find(|part| !matches!(*part, "" | "pool" | "updates"))
                .unwrap_or("main")
                .to_owned();
            let installed = package
                .installed_at
                .map(|time| time.strftime(STAMP).to_string())
                .filter(|installed| *installed > first_seen);
            let (name, since) = (archive.clone(), first_seen.clone());
            let later = std::iter::once_with(move || self.imports_after(&name, &since)).flatten();
            [first_seen]
                .into_iter()
                .chain(installed)
                .chain(later)
                .flat_map(move |time| self.at(&format!("archive/{archive}/{time}"), &suites, &[&component]))
        }))
    }

    fn at(&self, path: &str, suites: &[String], components: &[&str]) -> Vec<Address> {
        let components: Vec<String> = components.iter().map(ToString::to_string).collect();
        let address = |suite: &String| {
            Some(Address {
                base: http::below(&self.base, path)?,
                suite: suite.clone(),
                components: components.clone(),
            })
        };
        suites.iter().filter_map(address).collect()
    }

    fn ask<T: DeserializeOwned>(&self, path: &str, query: &[(&str, &str)]) -> Option<T> {
        let mut url = http::below(&self.base, path)?;
        if path.ends_with('/') {
            url.path_segments_mut().ok()?.push("");
        }
        url.query_pairs_mut().extend_pairs(query);
        let why = match self.http.get(&url, limits::METADATA.most) {
            Err(Failure::NotFound) => return None,
            Err(Failure::Other(why)) => why,
            Ok(file) => match Found::plain(&file, true)
                .read()
                .ok()
                .and_then(|bytes| serde_json::from_slice(&bytes).ok())
            {
                Some(answer) => return Some(answer),
                None => "its answer is not that of a snapshot archive".to_owned(),
            },
        };
        self.progress.notice(&format!("cannot search {}: {why}", http::host_of(&self.base)));
        None
    }

    /// Where and when the service first saw the package; the security archive first, since there
    /// a package is in its suite at once.
    fn sightings(&self, package: &Package) -> Vec<Sighting> {
        let id = &package.identity;
        let Some(mut known) = self
            .ask::<Binaries>(&format!("mr/binary/{}/{}/binfiles", id.name, id.version), &[("fileinfo", "1")])
        else {
            return Vec::new();
        };
        let builds = known.result.iter().filter(|binary| binary.architecture == id.architecture);
        let mut sightings: Vec<Sighting> =
            builds.filter_map(|binary| known.fileinfo.remove(&binary.hash)).flatten().collect();
        sightings.retain(|sighting| ["debian", "debian-security"].contains(&sighting.archive_name.as_str()));
        sightings.sort_by(|left, right| {
            (&right.archive_name, &left.first_seen).cmp(&(&left.archive_name, &right.first_seen))
        });
        sightings.dedup_by(|later, earlier| later.archive_name == earlier.archive_name);
        sightings
    }

    fn imports_after(&self, archive: &str, first_seen: &str) -> Vec<String> {
        let start = jiff::civil::DateTime::strptime(STAMP, first_seen)
            .and_then(|start| start.checked_add(SignedDuration::from_hours(24 * 180)));
        let Ok(end) = start.map(|end| end.strftime(STAMP).to_string()) else { return Vec::new() };
        let imports = self.ask::<Imports>(
            "mr/timestamp/",
            &[("archive", archive), ("after", first_seen), ("before", &end)],
        );
        let mut times = imports.and_then(|mut imports| imports.result.remove(archive)).unwrap_or_default();
        times.retain(|time| time.as_str() > first_seen);
        times.sort();
        let mut picked: Vec<String> = IMPORTS_AHEAD
            .iter()
            .filter_map(|ahead| times.get(ahead - 1))
            .chain(times.last())
            .cloned()
            .collect();
        picked.dedup();
        picked
    }
}
