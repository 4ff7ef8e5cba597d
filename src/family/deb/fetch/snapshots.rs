//! Finding, in a snapshot archive, a past state of a repository that lists a dropped version.
//! Whatever the service says only picks the state to try; that is then read like any mirror.

use std::collections::BTreeMap;
use std::sync::Once;

use jiff::{SignedDuration, Timestamp};
use reqwest::Url;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::mirror::{Address, parse_url};
use super::places::Places;
use crate::messages::error::{Error, Result};
use crate::messages::progress::Progress;
use crate::resources::limits;
use crate::retain::Found;
use crate::retain::http::{self, Failure, Http};
use crate::retain::retry::Turn;
use crate::verify::observation::{Package, Root, RootKind};

const STAMP: &str = "%Y%m%dT%H%M%SZ";
/// Debian's imports to try after a package was first seen: a version can enter its suite months
/// later, and then stays for long.
const IMPORTS_AHEAD: [usize; 14] = [1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 128, 256, 384, 512];
/// Ubuntu has no look-up, so these days around the installation are tried. A package is mostly
/// installed after it is published; but an image's build may backdate its files, and a package can
/// be installed from `-proposed` before it reaches its suite.
const DAYS_FROM_INSTALLATION: [i64; 14] = [0, -1, 1, 3, -7, 7, 14, -30, 30, 60, -90, 90, -180, 180];
/// Debian's unstable suite, which nearly every version enters first.
const UNSTABLE: &str = "sid";

/// The two services, which are searched in different ways.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Service {
    Debian,
    Ubuntu,
}

pub(super) struct Snapshots<'a> {
    base: Url,
    /// `None` when only an address was given. The subject's distribution then decides.
    service: Option<Service>,
    http: &'a Http,
    progress: &'a dyn Progress,
    unknown_release_notice: Once,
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

#[derive(Clone, Deserialize)]
struct Sighting {
    archive_name: String,
    first_seen: String,
    path: String,
}

#[derive(Deserialize)]
struct Imports {
    result: BTreeMap<String, Vec<String>>,
}

impl Service {
    /// `configured` is the address that the machine's apt has for the service.
    fn address(self, configured: Option<&str>) -> Option<Url> {
        let built_in = match self {
            Self::Debian => "https://snapshot.debian.org",
            Self::Ubuntu => "https://snapshot.ubuntu.com",
        };
        parse_url(configured.unwrap_or(built_in))
    }
}

impl<'a> Snapshots<'a> {
    /// `given` is an address, or the name of a distribution.
    pub(super) fn new(given: &str, http: &'a Http, progress: &'a dyn Progress) -> Result<Self> {
        let name = given.trim().to_lowercase();
        let service = match name.as_str() {
            "debian" => Some(Service::Debian),
            "ubuntu" => Some(Service::Ubuntu),
            _ => None,
        };
        let base = match service {
            Some(service) => {
                let configured =
                    Places::find(&[]).and_then(|places| places.snapshot_service(&name));
                service.address(configured.as_deref()).ok_or_else(|| {
                    Error::new(
                        format!(
                            "the address that this machine's apt has for {name}'s snapshot \
                             service is not valid"
                        ),
                        "Correct Acquire::Snapshots, or give the address itself: --archive URL.",
                    )
                })?
            }
            None => parse_url(given.trim()).ok_or_else(|| {
                Error::new(
                    "--archive names no service",
                    "Give debian, ubuntu, or an http or https address.",
                )
            })?,
        };
        Ok(Self {
            base,
            service,
            http,
            progress,
            unknown_release_notice: Once::new(),
        })
    }

    /// Begins the search for a package, and gives the repositories to try, the most likely first.
    /// Later ones are looked up only when reached.
    pub(super) fn places<'p>(
        &'p self,
        package: &'p Package,
        root: &'p Root,
    ) -> Box<dyn Iterator<Item = Address> + 'p> {
        self.http.next_package(&self.base);
        let distribution = root.distribution.as_ref();
        let is_ubuntu = distribution.is_some_and(|distribution| distribution.is_like("ubuntu"));
        let service = self.service.unwrap_or(if is_ubuntu {
            Service::Ubuntu
        } else {
            Service::Debian
        });
        let codename = distribution.and_then(|distribution| distribution.codename.as_deref());
        if codename.is_none() {
            self.notice_unknown_release(service, root);
        }
        match (service, codename) {
            (Service::Ubuntu, Some(codename)) => Box::new(self.in_ubuntu(package, codename)),
            (Service::Ubuntu, None) => Box::new(std::iter::empty()),
            (Service::Debian, _) => {
                // Testing and unstable have the same os-release, with a codename and no version.
                let may_be_unstable = root.kind != RootKind::Unknown
                    && distribution.is_some_and(|distribution| distribution.version.is_none());
                Box::new(self.in_debian(package, codename, may_be_unstable))
            }
        }
    }

    fn notice_unknown_release(&self, service: Service, root: &Root) {
        let cause = match root.kind {
            RootKind::Unknown => "the list names no release (--distribution gives one)",
            _ => "the subject's os-release names no release",
        };
        let effect = match service {
            Service::Debian => "only sid is searched in the snapshot archive",
            Service::Ubuntu => "the snapshot archive cannot be searched",
        };
        self.unknown_release_notice
            .call_once(|| self.progress.notice(&format!("{cause}, so {effect}")));
    }

    fn in_ubuntu<'p>(
        &'p self,
        package: &Package,
        codename: &str,
    ) -> impl Iterator<Item = Address> + use<'p, 'a> {
        let now = Timestamp::now();
        let installed = package
            .installed_at
            .map_or(now, |installed| installed.min(now));
        let suites = ["-updates", "-security", ""].map(|pocket| format!("{codename}{pocket}"));
        DAYS_FROM_INSTALLATION
            .into_iter()
            .filter_map(move |days| {
                installed
                    .checked_add(SignedDuration::from_hours(24 * days))
                    .ok()
            })
            .filter(move |time| *time <= now)
            .flat_map(move |time| {
                let components = ["main", "restricted", "universe", "multiverse"];
                self.at(
                    &format!("ubuntu/{}", time.strftime(STAMP)),
                    &suites,
                    &components,
                )
            })
    }

    /// For a released system, unstable comes last: a policy may approve only the release's own
    /// suites.
    fn in_debian<'p>(
        &'p self,
        package: &'p Package,
        codename: Option<&str>,
        may_be_unstable: bool,
    ) -> impl Iterator<Item = Address> + use<'p, 'a> {
        let (mut searches, mut last_resort) = (Vec::new(), None);
        for sighting in self.sightings(package) {
            let is_security = sighting.archive_name == "debian-security";
            let suffixes: &[&str] = if is_security {
                &["-security", "/updates"]
            } else if package.identity.version.contains("~bpo") {
                &["-backports"]
            } else {
                &["", "-updates", "-proposed-updates"]
            };
            let release = codename.filter(|codename| *codename != UNSTABLE);
            let mut suites: Vec<String> = release
                .iter()
                .flat_map(|release| {
                    suffixes
                        .iter()
                        .map(move |suffix| format!("{release}{suffix}"))
                })
                .collect();
            if !is_security && may_be_unstable {
                suites.push(UNSTABLE.to_owned());
            } else if !is_security {
                last_resort = Some((sighting.clone(), vec![UNSTABLE.to_owned()]));
            }
            searches.extend((!suites.is_empty()).then_some((sighting, suites)));
        }
        let searches = searches.into_iter().chain(last_resort);
        searches
            .flat_map(move |(sighting, suites)| self.since(sighting, suites, package.installed_at))
    }

    /// The suites when the package was first seen, when it was installed, and at later imports.
    fn since<'p>(
        &'p self,
        sighting: Sighting,
        suites: Vec<String>,
        installed_at: Option<Timestamp>,
    ) -> impl Iterator<Item = Address> + use<'p, 'a> {
        let Sighting {
            archive_name: archive,
            first_seen,
            path,
        } = sighting;
        let component = path
            .split('/')
            .find(|part| !matches!(*part, "" | "pool" | "updates"))
            .unwrap_or("main")
            .to_owned();
        let installed = installed_at
            .map(|time| time.strftime(STAMP).to_string())
            .filter(|installed| *installed > first_seen);
        let (name, since) = (archive.clone(), first_seen.clone());
        let later = std::iter::once_with(move || self.imports_after(&name, &since)).flatten();
        let times = [first_seen].into_iter().chain(installed).chain(later);
        times.flat_map(move |time| {
            self.at(&format!("archive/{archive}/{time}"), &suites, &[&component])
        })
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
        let why = match self
            .http
            .get(&url, limits::METADATA.most, Turn::SamePackage)
        {
            Err(Failure::NotFound | Failure::Suspended) => return None,
            Err(Failure::Other(why)) => why,
            Ok(file) => match Found::named(&file)
                .read()
                .ok()
                .and_then(|bytes| serde_json::from_slice(&bytes).ok())
            {
                Some(answer) => return Some(answer),
                None => "its answer is not that of a snapshot archive".to_owned(),
            },
        };
        self.progress.notice(&format!(
            "cannot search {}: {why}",
            http::host_of(&self.base)
        ));
        None
    }

    /// Where and when the service first saw the package; the security archive first, since there
    /// a package is in its suite at once.
    fn sightings(&self, package: &Package) -> Vec<Sighting> {
        let id = &package.identity;
        let Some(mut known) = self.ask::<Binaries>(
            &format!("mr/binary/{}/{}/binfiles", id.name, id.version),
            &[("fileinfo", "1")],
        ) else {
            return Vec::new();
        };
        let builds = known
            .result
            .iter()
            .filter(|binary| binary.architecture == id.architecture);
        let mut sightings: Vec<Sighting> = builds
            .filter_map(|binary| known.fileinfo.remove(&binary.hash))
            .flatten()
            .collect();
        sightings.retain(|sighting| {
            ["debian", "debian-security"].contains(&sighting.archive_name.as_str())
        });
        sightings.sort_by(|left, right| {
            (&right.archive_name, &left.first_seen).cmp(&(&left.archive_name, &right.first_seen))
        });
        sightings.dedup_by(|later, earlier| later.archive_name == earlier.archive_name);
        sightings
    }

    fn imports_after(&self, archive: &str, first_seen: &str) -> Vec<String> {
        let start = jiff::civil::DateTime::strptime(STAMP, first_seen)
            .and_then(|start| start.checked_add(SignedDuration::from_hours(24 * 180)));
        let Ok(end) = start.map(|end| end.strftime(STAMP).to_string()) else {
            return Vec::new();
        };
        let imports = self.ask::<Imports>(
            "mr/timestamp/",
            &[
                ("archive", archive),
                ("after", first_seen),
                ("before", &end),
            ],
        );
        let mut times = imports
            .and_then(|mut imports| imports.result.remove(archive))
            .unwrap_or_default();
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_service_has_an_address_and_apts_setting_comes_first() {
        let address = |service: Service, configured| service.address(configured).map(String::from);
        assert_eq!(
            address(Service::Debian, None).unwrap(),
            "https://snapshot.debian.org/"
        );
        assert_eq!(
            address(Service::Ubuntu, None).unwrap(),
            "https://snapshot.ubuntu.com/"
        );
        assert_eq!(
            address(Service::Debian, Some("http://localhost/past")).unwrap(),
            "http://localhost/past"
        );
        // A mistyped setting must not send the names of packages to the public service.
        assert_eq!(address(Service::Debian, Some("http://local host")), None);
    }
}
