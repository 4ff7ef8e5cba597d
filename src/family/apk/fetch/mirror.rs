//! Downloading from the repositories that the user names.

use std::collections::BTreeSet;

use rayon::prelude::*;
use reqwest::Url;

use super::search::Search;
use crate::family::apk::prove::{FAMILY, KNOWN_MIRRORS};
use crate::messages::error::Result;
use crate::resources::limits;
use crate::retain::http::{self, Failure, Http};
use crate::retain::retry::Turn;
use crate::retain::{Request, paths};
use crate::verify::observation::{Distribution, Package, Root};

const ALPINE: &str = "https://dl-cdn.alpinelinux.org/alpine";
const WOLFI: &str = "https://packages.wolfi.dev/os";
const INDEX: &str = "APKINDEX.tar.gz";

/// What one `--mirror` names.
pub(super) enum Named {
    Alpine,
    Wolfi,
    /// As a line of `/etc/apk/repositories` has it, or the folder of one architecture.
    Repository(Url),
}

impl Named {
    pub(super) fn parse(line: &str) -> Result<Self> {
        let [alpine, wolfi] = KNOWN_MIRRORS.map(|name| line.trim().eq_ignore_ascii_case(name));
        match (alpine, wolfi) {
            (true, _) => Ok(Self::Alpine),
            (_, true) => Ok(Self::Wolfi),
            _ => paths::mirror_address(FAMILY, line).map(Self::Repository),
        }
    }

    /// `None` if that depends on the system's release, which is not known.
    fn repositories(&self, system: Option<&Distribution>) -> Option<Vec<Url>> {
        match self {
            Self::Repository(address) => Some(vec![address.clone()]),
            Self::Wolfi => Some(Vec::from_iter(Url::parse(WOLFI))),
            Self::Alpine => {
                let branch = alpine_branch(system?.version.as_deref()?)?;
                let address = |part| Url::parse(&format!("{ALPINE}/{branch}/{part}")).ok();
                ["main", "community"].into_iter().map(address).collect()
            }
        }
    }
}

/// `3.19.1` is on the branch `v3.19`, and `3.20.0_alpha20240329` on `edge`.
fn alpine_branch(version: &str) -> Option<String> {
    if version.contains("_alpha") {
        return Some("edge".to_owned());
    }
    let mut numbers = version.split(['.', '_']).map(str::parse::<u16>);
    Some(format!(
        "v{}.{}",
        numbers.next()?.ok()?,
        numbers.next()?.ok()?
    ))
}

/// A failure is a notice, and the packages stay without evidence.
pub(super) fn ask(
    search: &mut Search<'_>,
    lines: &[String],
    roots: &[Root],
    http: &Http,
    request: &Request<'_>,
) {
    let mut folders = Vec::new();
    for (repository, architecture) in repositories(search, lines, roots, request) {
        if search.is_done() {
            break;
        }
        request.progress.stage(&format!("Fetching {INDEX}"), 0);
        let own_folder =
            architecture.and_then(|architecture| http::below(&repository, architecture));
        let get_index = |folder: Url| {
            let address = http::below(&folder, INDEX).ok_or(Failure::NotFound)?;
            Ok((
                http.get(&address, limits::ALL_METADATA.most, Turn::NextPackage)?,
                folder,
            ))
        };
        let found = match own_folder.map(get_index) {
            None | Some(Err(Failure::NotFound)) => get_index(repository.clone()),
            Some(answer) => answer,
        };
        match found {
            Err(failure) => {
                let host = http::host_of(&repository);
                request
                    .progress
                    .notice(&format!("cannot use {host}: {}", failure.about(INDEX)));
            }
            Ok((index, folder)) => {
                search.add_files(&[&index]);
                let listed = search
                    .lacking()
                    .into_iter()
                    .filter(|package| search.is_in_latest_index(package));
                download(search, &listed.collect::<Vec<_>>(), &folder, http, request);
                folders.push(folder);
            }
        }
    }
    // Some mirrors keep a package that their index no longer lists.
    for folder in folders {
        download(search, &search.lacking(), &folder, http, request);
    }
}

/// Each repository with each architecture of the roots that have such packages.
fn repositories<'r>(
    search: &Search<'_>,
    lines: &[String],
    roots: &'r [Root],
    request: &Request<'_>,
) -> Vec<(Url, Option<&'r str>)> {
    let mut all = Vec::new();
    let with_packages: BTreeSet<usize> = search
        .packages()
        .iter()
        .map(|package| package.root)
        .collect();
    for named in lines.iter().filter_map(|line| Named::parse(line).ok()) {
        for root in with_packages.iter().map(|root| &roots[*root]) {
            let Some(repositories) = named.repositories(root.distribution.as_ref()) else {
                request.progress.notice(
                    "the subject does not say which release of Alpine it is; name its repository with --mirror \"apk URL\"",
                );
                continue;
            };
            for repository in repositories {
                let place = (repository, root.architecture.as_deref());
                all.extend((!all.contains(&place)).then_some(place));
            }
        }
    }
    all
}

fn download(
    search: &mut Search<'_>,
    packages: &[&Package],
    folder: &Url,
    http: &Http,
    request: &Request<'_>,
) {
    request
        .progress
        .stage("Downloading packages", packages.len());
    let get = |package: &&Package| {
        request.progress.step();
        let name = format!("{}-{}.apk", package.identity.name, package.identity.version);
        // The name comes from the subject, and must not lead into another folder.
        let address = http::below(folder, &name).filter(|_| !name.contains('/'))?;
        match http.get(&address, limits::ARCHIVE.most, Turn::NextPackage) {
            Ok(file) => return Some(file),
            Err(Failure::NotFound | Failure::Suspended) => {}
            Err(failure) => {
                let host = http::host_of(folder);
                request
                    .progress
                    .notice(&format!("cannot use {host}: {}", failure.about(&name)));
            }
        }
        None
    };
    let files: Vec<_> = packages.par_iter().filter_map(get).collect();
    search.add_files(&Vec::from_iter(files.iter().map(|file| file.as_path())));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_publishers_name_stands_for_the_repositories_of_the_systems_release() {
        let addresses = |line: &str, version: &str| {
            let system = Distribution {
                version: Some(version.to_owned()),
                ..Distribution::default()
            };
            let repositories = Named::parse(line).unwrap().repositories(Some(&system))?;
            Some(Vec::from_iter(repositories.iter().map(Url::to_string)).join(" "))
        };
        assert_eq!(
            addresses(" Alpine", "3.19.4").unwrap(),
            format!("{ALPINE}/v3.19/main {ALPINE}/v3.19/community")
        );
        assert_eq!(
            addresses("alpine", "3.20.0_alpha20240329").unwrap(),
            format!("{ALPINE}/edge/main {ALPINE}/edge/community")
        );
        assert_eq!(addresses("alpine", "../../x"), None);
        assert_eq!(addresses("wolfi", "20230201").unwrap(), WOLFI);
    }
}
