//! Getting tarballs from npm's cache, and through npm.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use reqwest::Url;

use super::Npm;
use super::prove::FAMILY;
use crate::encoding::saved_text;
use crate::messages::error::Result;
use crate::resources::{disk, limits};
use crate::retain::http::{self, Failure};
use crate::retain::locked::client::{Get, Launcher, Miss, Published, is_plain_word};
use crate::retain::locked::{self, Client, Want};
use crate::retain::{Fetch, Goal, Request, Retained};
use crate::verify::family::{LockScope, Prove};
use crate::verify::trust::{LockedHash, Trust};

struct NpmClient;

impl Fetch for Npm {
    fn fetch(&self, goal: &Goal<'_>, trust: Trust<'_>, request: &Request<'_>) -> Result<Retained> {
        locked::fetch(
            &LockScope::new(FAMILY, &Self, trust.policy),
            &NpmClient,
            goal,
            &trust,
            request,
        )
    }

    fn import(&self, path: &Path, _: Trust<'_>, request: &Request<'_>) -> Result<Retained> {
        locked::import(FAMILY, &Self, path, request)
    }
}

impl Client for NpmClient {
    fn name(&self) -> &'static str {
        "npm"
    }

    /// npm keeps each tarball under its SHA-512.
    fn cached(&self, want: &Want<'_>) -> Vec<PathBuf> {
        let configured = ["npm_config_cache", "NPM_CONFIG_CACHE"]
            .into_iter()
            .find_map(env::var_os);
        let cache = configured
            .map(PathBuf::from)
            .or_else(|| Some(env::home_dir()?.join(".npm")));
        let in_cache = |hash: &LockedHash| {
            let LockedHash::Sha512(hash) = hash else {
                return None;
            };
            let digits = hex::encode(hash);
            let name = [digits.get(..2)?, digits.get(2..4)?, digits.get(4..)?].join("/");
            Some(
                cache
                    .as_ref()?
                    .join("_cacache/content-v2/sha512")
                    .join(name),
            )
        };
        want.archives
            .iter()
            .filter_map(|(_, archive)| in_cache(&archive.hash))
            .collect()
    }

    fn download(
        &self,
        wants: &[&Want<'_>],
        folder: &Path,
        launcher: &Launcher,
    ) -> Result<(), Miss> {
        let npm = prepare(wants, folder, launcher)?;
        let specs: Vec<OsString> = wants.iter().filter_map(|want| spec(want)).collect();
        if specs.is_empty() {
            return Err(Miss::NoSuchArchive);
        }
        let flags = [
            "pack",
            "--ignore-scripts",
            "--loglevel=error",
            "--no-update-notifier",
            "--",
        ]
        .map(OsString::from);
        launcher
            .run(&npm, &[&flags[..], &specs].concat(), folder)
            .map(drop)
            .map_err(|said| {
                let says = |codes: &[&str]| codes.iter().any(|code| said.contains(code));
                if says(&["ETARGET", "E404"]) {
                    Miss::NoSuchArchive
                } else if says(&[
                    "ENOTFOUND",
                    "EAI_AGAIN",
                    "ECONNREFUSED",
                    "ETIMEDOUT",
                    "ENOTCACHED",
                ]) {
                    Miss::Unreachable
                } else {
                    Miss::Failed
                }
            })
    }

    fn index(&self, want: &Want<'_>, folder: &Path, launcher: &Launcher) -> Option<Url> {
        let npm = spec(want).and(prepare(&[want], folder, launcher).ok())?;
        let scope = want.package.name.split_once('/');
        let of_scope = scope.map(|(scope, _)| format!("{scope}:registry"));
        let setting = |key: String| {
            let arguments = ["config", "get", "--no-update-notifier", &key].map(OsString::from);
            Url::parse(launcher.run(&npm, &arguments, folder).ok()?.trim()).ok()
        };
        of_scope
            .into_iter()
            .chain(["registry".to_owned()])
            .find_map(setting)
    }

    fn provenance(
        &self,
        archive: &Published<'_>,
        index: &Url,
        get: Get<'_>,
    ) -> Result<Vec<u8>, Failure> {
        let (name, version) = (&archive.package.name, &archive.package.version);
        let mut url = http::below(index, "-/npm/v1/attestations").ok_or(Failure::NotFound)?;
        // This escapes the slash after a scope, as npm does.
        (url.path_segments_mut().map_err(|()| Failure::NotFound)?)
            .push(&format!("{name}@{version}"));
        get(&url)
    }
}

/// Makes the folder a project with the lock's registries, and gives the npm to run in it.
fn prepare(wants: &[&Want<'_>], folder: &Path, launcher: &Launcher) -> Result<PathBuf, Miss> {
    let npm = launcher
        .find("npm")
        .into_iter()
        .next()
        .ok_or(Miss::NotInstalled)?;
    // With a package.json, this folder is the project, and npm looks for none further up.
    fs::write(folder.join("package.json"), "{}").map_err(|_| Miss::Failed)?;
    fs::write(folder.join(".npmrc"), project_settings(wants)).map_err(|_| Miss::Failed)?;
    Ok(npm)
}

/// Only a name with an exact version is asked for. npm would take another word for a folder or a
/// repository, and run its scripts to pack it.
fn spec(want: &Want<'_>) -> Option<OsString> {
    let (name, version) = (&want.package.name, &want.package.version);
    let is_a_name = name.matches('/').count() == usize::from(name.starts_with('@'))
        && !name.get(1..)?.contains('@');
    let is_a_version =
        Npm.compare_versions(version, version).is_some() && !version.contains(['/', '@']);
    (is_plain_word(name) && is_plain_word(version) && is_a_name && is_a_version)
        .then(|| format!("{name}@{version}").into())
}

/// The registries and credentials in the `.npmrc` beside the lock. The job can have written that
/// file, so the settings that name programs or folders are left out.
fn project_settings(wants: &[&Want<'_>]) -> String {
    let lock = wants
        .iter()
        .flat_map(|want| &want.archives)
        .find_map(|(lock, _)| lock.location.as_ref());
    let bytes =
        lock.and_then(|lock| disk::read(&lock.with_file_name(".npmrc"), limits::POLICY).ok());
    let text = bytes
        .and_then(|bytes| saved_text::to_string(&bytes).ok())
        .unwrap_or_default();
    let is_about_registries = |line: &&str| {
        let key = line.split('=').next().unwrap_or_default().trim();
        let is_scoped =
            key.starts_with("//") || (key.starts_with('@') && key.ends_with(":registry"));
        is_scoped
            || [
                "registry",
                "proxy",
                "https-proxy",
                "noproxy",
                "cafile",
                "strict-ssl",
            ]
            .contains(&key)
    };
    text.lines()
        .filter(is_about_registries)
        .map(|line| format!("{line}\n"))
        .collect()
}
