//! Getting wheels through pip.

use std::collections::HashMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use reqwest::Url;

use super::prove::FAMILY;
use super::{Pypi, provenance};
use crate::messages::error::Result;
use crate::retain::http::Failure;
use crate::retain::locked::client::{Get, Launcher, Miss, Published, is_plain_word};
use crate::retain::locked::{self, Client, Want};
use crate::retain::{Fetch, Goal, Request, Retained, paths};
use crate::verify::family::LockScope;
use crate::verify::trust::{LockedHash, Trust};

/// Runs pip in an interpreter that was started with `-I -S`. Such a one runs no `.pth` file and no
/// `sitecustomize`, which an installed package could have put there.
const RUN_PIP: &str = "import runpy, site, sys; \
    sys.path += site.getsitepackages() + [site.getusersitepackages()]; \
    runpy.run_module('pip', run_name='__main__')";

struct Pip;

impl Fetch for Pypi {
    fn fetch(&self, goal: &Goal<'_>, trust: Trust<'_>, request: &Request<'_>) -> Result<Retained> {
        locked::fetch(
            &LockScope::new(FAMILY, &Self, trust.policy),
            &Pip,
            goal,
            &trust,
            request,
        )
    }

    fn import(&self, path: &Path, _: Trust<'_>, request: &Request<'_>) -> Result<Retained> {
        locked::import(FAMILY, &Self, path, request)
    }
}

impl Client for Pip {
    fn name(&self) -> &'static str {
        "pip"
    }

    /// Of the usual installers only Poetry keeps wheels as files, under their own names.
    fn cached(&self, want: &Want<'_>) -> Vec<PathBuf> {
        static POETRY: LazyLock<HashMap<OsString, PathBuf>> = LazyLock::new(|| {
            let caches = env::var_os("XDG_CACHE_HOME")
                .map(PathBuf::from)
                .or_else(|| Some(env::home_dir()?.join(".cache")));
            let cache = env::var_os("POETRY_CACHE_DIR")
                .map(PathBuf::from)
                .or_else(|| Some(caches?.join("pypoetry")));
            let files =
                paths::files_below(&Vec::from_iter(cache.map(|cache| cache.join("artifacts"))));
            files
                .into_iter()
                .flatten()
                .filter_map(|file| Some((file.file_name()?.to_owned(), file)))
                .collect()
        });
        let names = want
            .archives
            .iter()
            .filter_map(|(_, archive)| archive.file_name.as_ref());
        names
            .filter_map(|name| POETRY.get(OsStr::new(name)).cloned())
            .collect()
    }

    /// Only wheels are asked for, since pip runs the code of a source archive to read its metadata.
    fn download(
        &self,
        wants: &[&Want<'_>],
        folder: &Path,
        launcher: &Launcher,
    ) -> Result<(), Miss> {
        let requirements: String = wants.iter().filter_map(|want| requirement(want)).collect();
        fs::write(folder.join("wanted.txt"), requirements).map_err(|_| Miss::Failed)?;
        let common = "download --quiet --no-input --disable-pip-version-check --no-deps --only-binary=:all: \
            --ignore-requires-python --require-hashes --requirement=wanted.txt --dest=.";
        let common: Vec<OsString> = common.split_whitespace().map(OsString::from).collect();
        let tags = wants.first().map_or("", |want| &want.package.architecture);
        match run(
            &[common.clone(), flags_for(tags)].concat(),
            folder,
            launcher,
        ) {
            // Some wheels state other tags than their names do.
            Err(Miss::NoSuchArchive | Miss::Failed) if wants.len() == 1 => {
                run(&common, folder, launcher).map(drop)
            }
            result => result.map(drop),
        }
    }

    /// pip's help names the index that its settings come to.
    fn index(&self, _: &Want<'_>, folder: &Path, launcher: &Launcher) -> Option<Url> {
        let variables = ["UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL"];
        let in_help = || {
            let help = run(
                &["download", "--help"].map(OsString::from),
                folder,
                launcher,
            )
            .ok()?;
            let help = String::from_iter(help.split_whitespace());
            let (address, _) = help.split_once("PackageIndex(default")?.1.split_once(')')?;
            Some(address.to_owned())
        };
        let address = variables.into_iter().find_map(|name| env::var(name).ok());
        Url::parse(&address.or_else(in_help)?).ok()
    }

    fn provenance(
        &self,
        archive: &Published<'_>,
        index: &Url,
        get: Get<'_>,
    ) -> Result<Vec<u8>, Failure> {
        get(&provenance::address(archive, index, get)?)
    }

    fn builds_from_source(&self) -> bool {
        true
    }
}

fn requirement(want: &Want<'_>) -> Option<String> {
    let (name, version) = (&want.package.name, &want.package.version);
    let hashes = want
        .archives
        .iter()
        .map(|(_, archive)| match &archive.hash {
            LockedHash::Sha256(digest) => format!(" --hash=sha256:{digest}"),
            LockedHash::Sha512(hash) => format!(" --hash=sha512:{}", hex::encode(hash)),
            LockedHash::Unusable(_) => String::new(),
        });
    let is_plain = |word: &str| is_plain_word(word) && !word.contains(['@', '/']);
    (is_plain(name) && is_plain(version))
        .then(|| format!("{name}=={version}{}\n", String::from_iter(hashes)))
}

/// Makes pip choose the build that is installed, which need not be for its own interpreter.
fn flags_for(tags: &str) -> Vec<OsString> {
    let [pythons, abis, platforms] = Vec::from_iter(tags.split('-'))[..] else {
        return Vec::new();
    };
    let python = pythons.rsplit('.').next().unwrap_or(pythons);
    let (implementation, version) = python.split_at(
        python
            .find(|first: char| first.is_ascii_digit())
            .unwrap_or(python.len()),
    );
    let mut flags = vec![format!("--implementation={implementation}")];
    flags.extend((version.len() > 1).then(|| format!("--python-version={version}")));
    flags.extend(abis.split('.').map(|abi| format!("--abi={abi}")));
    flags.extend(
        platforms
            .split('.')
            .map(|platform| format!("--platform={platform}")),
    );
    flags.into_iter().map(OsString::from).collect()
}

fn run(arguments: &[OsString], folder: &Path, launcher: &Launcher) -> Result<String, Miss> {
    let isolated = ["-I", "-S", "-B", "-c", RUN_PIP].map(OsString::from);
    let in_interpreters = launcher
        .find("python3")
        .into_iter()
        .map(|python| (python, [&isolated, arguments].concat()));
    let programs = ["pip", "pip3"]
        .into_iter()
        .flat_map(|name| launcher.find(name));
    for (program, arguments) in in_interpreters.chain(programs.map(|pip| (pip, arguments.to_vec())))
    {
        match launcher.run(&program, &arguments, folder) {
            Ok(said) => return Ok(said),
            Err(said) if said.contains("No module named") => {}
            Err(said) if said.contains("Retrying") => return Err(Miss::Unreachable),
            Err(said) if said.contains("No matching distribution") => {
                return Err(Miss::NoSuchArchive);
            }
            Err(said) if said.contains("DO NOT MATCH THE HASHES") => return Err(Miss::OtherBytes),
            Err(_) => return Err(Miss::Failed),
        }
    }
    Err(Miss::NotInstalled)
}
