//! Finding APK's evidence: in `--from`, the store, apk's cache and the mirrors that the user names.

mod files;
mod mirror;
mod search;

use std::path::{Path, PathBuf};

use self::search::Search;
use super::Apk;
use super::prove::package::{CONTROL_FILE, Head};
use super::prove::{FAMILY, streams};
use crate::messages::error::Result;
use crate::retain::http::Http;
use crate::retain::{self, Fetch, Found, Goal, Request, Retained};
use crate::store::Store;
use crate::verify::observation::{Observation, Root, RootKind};
use crate::verify::trust::Trust;

/// Where apk keeps what it has downloaded, from the top of a root.
const CACHE_FOLDERS: [&str; 2] = ["etc/apk/cache", "var/cache/apk"];

type Holdings<'a> = retain::Holdings<'a, PackageOrIndex>;

/// The two begin alike, so they are told apart only when they are read.
#[derive(PartialEq)]
struct PackageOrIndex;

impl Fetch for Apk {
    fn check_mirror(&self, line: &str) -> Result<()> {
        mirror::Named::parse(line).map(drop)
    }

    fn fetch(
        &self,
        goal: &Goal<'_>,
        mut trust: Trust<'_>,
        request: &Request<'_>,
    ) -> Result<Retained> {
        let packages = goal.own_packages();
        if packages.is_empty() {
            return Ok(Retained::default());
        }
        let roots = &goal.observation.roots;
        let holdings = gather(request.from, request.store)?;
        trust.supply(&holdings.keys(roots));
        let mut search = Search::new(packages, goal.names_of_uncertain_version(), &trust, request);

        request.progress.stage("Looking for APK packages", 0);
        search.add_files(&holdings.loose(PackageOrIndex));
        search.add_chains(&holdings);
        if !search.is_done() {
            let cached: Vec<PathBuf> = roots.iter().flat_map(cached_files).collect();
            search.add_files(&Vec::from_iter(cached.iter().map(PathBuf::as_path)));
        }
        search.add_stored_indexes(&holdings);

        // Downloads last as long as their client.
        let network = request
            .network
            .filter(|network| !network.mirrors.is_empty() && !search.is_done());
        let http = network
            .map(|network| Http::new(network.timeout))
            .transpose()?;
        if let Some((network, http)) = network.zip(http.as_ref()) {
            mirror::ask(&mut search, network.mirrors, roots, http, request);
        }
        search.keep(holdings)
    }

    fn import(&self, path: &Path, mut trust: Trust<'_>, request: &Request<'_>) -> Result<Retained> {
        let from = [path.to_owned()];
        let holdings = gather(&from, request.store)?;
        if holdings.loose(PackageOrIndex).is_empty() {
            return Ok(Retained::default());
        }
        trust.supply(&holdings.keys(&[]));
        files::keep_all(holdings, &trust, request)
    }

    fn guess_packages(&self, list: &mut Observation, request: &Request<'_>) -> Result<()> {
        let holdings = gather(request.from, request.store)?;
        let unpack = |path: &&Path| {
            let (found, size) = (Found::named(path), path.metadata().ok()?.len());
            let head = Head::read(found.open().ok()?).ok()?;
            head.contents(&found, size, &head.identity, request.reader)
                .ok()
        };
        retain::claim_listed_files(
            list,
            FAMILY,
            &holdings.loose(PackageOrIndex),
            unpack,
            request,
        );
        Ok(())
    }
}

fn gather<'a>(from: &'a [PathBuf], store: &'a Store) -> Result<Holdings<'a>> {
    Holdings::gather(FAMILY, from, store, |head| {
        let name = streams::first_name(head)?;
        (streams::is_signature(&name) || name == CONTROL_FILE).then_some(PackageOrIndex)
    })
}

/// The root's path is a hint like any other: what lies there is used only if it is the right build.
fn cached_files(root: &Root) -> Vec<PathBuf> {
    let top = match root.kind {
        RootKind::Host | RootKind::Folder | RootKind::Sysroot => str::from_utf8(&root.path.0).ok(),
        _ => None,
    };
    let folders = top
        .into_iter()
        .flat_map(|top| CACHE_FOLDERS.map(|folder| Path::new(top).join(folder)));
    let entries = folders
        .filter_map(|folder| folder.read_dir().ok())
        .flatten()
        .flatten();
    let is_evidence = |path: &PathBuf| {
        path.extension()
            .is_some_and(|end| end == "apk" || end == "gz")
    };
    let mut files: Vec<PathBuf> = entries
        .map(|entry| entry.path())
        .filter(is_evidence)
        .collect();
    files.sort();
    files
}
