//! Evidence straight from a repository's server or folder, without apt.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use percent_encoding::percent_decode_str;
use rayon::prelude::*;
use reqwest::Url;

use super::source::{Offer, Source};
use crate::encoding::compression::Compression;
use crate::family::deb::prove::Unapproved;
use crate::family::deb::prove::{Entry, Listing, Metadata, Signed};
use crate::messages::error::{Error, Result};
use crate::messages::progress::Progress;
use crate::resources::limits;
use crate::retain::Found;
use crate::retain::http::{self, Failure, Http};
use crate::retain::retry::Turn;
use crate::verify::observation::PackageId;
use crate::verify::proof::Checksums;
use crate::verify::trust::{Keyring, Purpose};

/// Smallest first.
const SUFFIXES: [&str; 7] = [".xz", ".zst", ".bz2", ".lzma", ".gz", ".lz4", ""];

/// A repository, as a line of sources.list(5) names it.
#[derive(Clone)]
pub(super) struct Address {
    pub(super) base: Url,
    /// Ends in a slash for a flat repository.
    pub(super) suite: String,
    pub(super) components: Vec<String>,
}

pub(super) struct Mirror<'a> {
    address: Address,
    name: String,
    /// Set when the suite is a guess, made for the sake of this one package.
    only: Option<&'a PackageId>,
    http: &'a Http,
    progress: &'a dyn Progress,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    document: Vec<u8>,
    metadata: Option<Metadata<Unapproved>>,
    offered: Option<(PathBuf, Option<PathBuf>)>,
    /// By their names in the index.
    archives: HashMap<String, PathBuf>,
}

impl Address {
    /// Options in brackets are passed over: what is approved is the policy's business.
    pub(super) fn parse(line: &str) -> Result<Self> {
        // The line can hold a password, so no message repeats it.
        let mistake = |what: &str| {
            Error::new(
                format!("--mirror {what}"),
                "Give an apt source line in quotation marks: \"deb URL SUITE COMPONENT...\".",
            )
        };
        let line = line.trim();
        let line = line
            .strip_prefix("deb")
            .filter(|rest| rest.starts_with([' ', '\t', '[']))
            .unwrap_or(line)
            .trim_start();
        let line = line
            .strip_prefix('[')
            .and_then(|rest| rest.split_once(']'))
            .map_or(line, |(_, rest)| rest);
        let mut words = words_of(line);
        let base = words
            .next()
            .and_then(|word| parse_url(&word))
            .ok_or_else(|| mistake("needs an http, https or file address"))?;
        let mut words =
            words.map(|word| percent_decode_str(&word).decode_utf8_lossy().into_owned());
        let suite = words.next().ok_or_else(|| {
            mistake("needs a suite after the address, or ./ for a flat repository")
        })?;
        let components: Vec<String> = words.collect();
        if components.is_empty() != suite.ends_with('/') {
            return Err(mistake(
                "needs components after a suite, and none after a flat repository's folder",
            ));
        }
        Ok(Self {
            base,
            suite,
            components,
        })
    }
}

/// The words before any comment. As in apt, double quotation marks keep a space within a word.
fn words_of(line: &str) -> impl Iterator<Item = String> {
    let mut is_quoted = false;
    let ends_word = move |character: char| {
        is_quoted ^= character == '"';
        character.is_whitespace() && !is_quoted
    };
    line.split(ends_word)
        .filter(|word| !word.is_empty())
        .take_while(|word| !word.starts_with('#'))
        .map(|word| word.replace('"', ""))
}

pub(super) fn parse_url(text: &str) -> Option<Url> {
    Url::parse(text)
        .ok()
        .filter(|url| ["http", "https", "file"].contains(&url.scheme()))
}

impl<'a> Mirror<'a> {
    pub(super) fn new(
        address: Address,
        only: Option<&'a PackageId>,
        http: &'a Http,
        progress: &'a dyn Progress,
    ) -> Self {
        Self {
            name: http::host_of(&address.base),
            address,
            only,
            http,
            progress,
            state: Mutex::default(),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn get(&self, path: &str, most: u64, turn: Turn) -> Option<PathBuf> {
        match self
            .http
            .get(&http::below(&self.address.base, path)?, most, turn)
        {
            Ok(file) => return Some(file),
            Err(Failure::NotFound | Failure::Suspended) => {}
            Err(Failure::Other(why)) => self
                .progress
                .notice(&format!("cannot fetch from {}: {why}", self.name)),
        }
        None
    }

    fn get_in_suite(&self, name: &str, most: u64) -> Option<PathBuf> {
        let Address {
            suite, components, ..
        } = &self.address;
        let top = if components.is_empty() { "" } else { "dists/" };
        self.get(&format!("{top}{suite}/{name}"), most, Turn::SamePackage)
    }

    /// Fetches the metadata, and says whether it differs from what was fetched before.
    pub(super) fn refresh(&self) -> bool {
        self.progress
            .stage(&format!("Fetching from {}", self.name), 0);
        if self.only.is_none() {
            // The failure of one suite on this server says little about the next.
            self.http.next_package(&self.address.base);
        }
        let get = |name: &str| self.get_in_suite(name, limits::METADATA.most);
        let offered = get("InRelease")
            .map(|document| (document, None))
            .or_else(|| Some((get("Release")?, Some(get("Release.gpg")?))));
        let Some((document, signature)) = &offered else {
            if self.only.is_none() {
                self.progress.notice(&format!(
                    "{} gave no signed metadata for the suite {}",
                    self.name, self.address.suite
                ));
            }
            return false;
        };
        let read = |path: &PathBuf| Found::named(path).read().unwrap_or_default();
        let (document, signature) = (read(document), signature.as_ref().map(read));
        let parsed = Signed::new(&document, signature.as_deref())
            .and_then(|signed| Metadata::parse(signed, Purpose::Historical));
        let metadata = match parsed {
            Ok(metadata) => metadata,
            Err(fault) => {
                self.progress.notice(&format!(
                    "left out the metadata that {} gave for the suite {}: {fault}",
                    self.name, self.address.suite
                ));
                return false;
            }
        };
        for component in self
            .address
            .components
            .iter()
            .filter(|_| self.only.is_none())
        {
            if !metadata
                .index_names()
                .any(|name| name.starts_with(&format!("{component}/")))
            {
                self.progress.notice(&format!(
                    "{} has no component {component}",
                    metadata.heading().title
                ));
            }
        }
        let mut state = self.state();
        let is_new = state.offered.is_none() || state.document != document;
        *state = State {
            document,
            metadata: Some(metadata),
            offered,
            archives: HashMap::new(),
        };
        is_new
    }

    /// A mirror keeps an index under its hash while it moves on to the next one.
    fn get_index(&self, form: &Listing<Unapproved>, by_hash: bool) -> Option<PathBuf> {
        let folder = form
            .name()
            .rsplit_once('/')
            .map_or("", |(folder, _)| folder);
        let hashed = form
            .name_by_hash()
            .filter(|_| by_hash)
            .map(|name| format!("{folder}/by-hash/{name}"));
        hashed
            .iter()
            .map(String::as_str)
            .chain([form.name()])
            .find_map(|name| self.get_in_suite(name, form.signed().size))
    }
}

impl Source for Mirror<'_> {
    fn name(&self) -> &str {
        &self.name
    }

    fn keys(&self) -> Keyring {
        Keyring::default()
    }

    fn offers(&self) -> Vec<Offer> {
        let offer = |(document, signature): &(PathBuf, Option<PathBuf>)| Offer {
            document: Found::named(document),
            signature: signature.as_ref().map(|signature| Found::named(signature)),
            leads_to: Vec::new(),
        };
        self.state().offered.iter().map(offer).collect()
    }

    fn indexes(&self, _: &Offer, listing: &Listing<Unapproved>) -> Vec<Found> {
        let (name, components) = (listing.name(), &self.address.components);
        let is_named = components.is_empty()
            || components
                .iter()
                .any(|component| name.starts_with(&format!("{component}/")));
        let (forms, by_hash) = match &self.state().metadata {
            Some(metadata) if is_named => (
                SUFFIXES.map(|suffix| metadata.listing(&format!("{name}{suffix}")).ok()),
                metadata.is_served_by_hash(),
            ),
            _ => return Vec::new(),
        };
        let mut found = None;
        for (form, suffix) in forms.iter().zip(SUFFIXES) {
            let Some((form, path)) = form
                .as_ref()
                .and_then(|form| Some((form, self.get_index(form, by_hash)?)))
            else {
                continue;
            };
            let served = Found::named(&path);
            if served.open().is_ok_and(|bytes| form.check(bytes).is_ok()) {
                return vec![Found::File {
                    path,
                    compression: Compression::split(suffix).1,
                    by_name: true,
                }];
            }
            // Passed on as it is, so that the search refuses it and says so.
            found = Some(served);
        }
        // Some repositories list only the uncompressed index, and serve only a compressed one.
        let unlisted = || {
            let get = |suffix: &str| {
                self.get_in_suite(&format!("{name}{suffix}"), listing.signed().size + 1024)
            };
            let (path, suffix) = [".xz", ".gz"]
                .into_iter()
                .find_map(|suffix| Some((get(suffix)?, suffix)))?;
            Some(Found::File {
                path,
                compression: Compression::split(suffix).1,
                by_name: true,
            })
        };
        Vec::from_iter(found.or_else(unlisted))
    }

    fn archives(&self, entry: &Entry<Unapproved>, _: &Checksums) -> Vec<Found> {
        Vec::from_iter(
            self.state()
                .archives
                .get(entry.filename())
                .map(|path| Found::named(path)),
        )
    }

    fn fetch(&self, entries: &[&Entry<Unapproved>]) {
        let entries = entries
            .iter()
            .filter(|entry| self.only.is_none_or(|only| only == entry.package()));
        let sizes: HashMap<&str, u64> = entries
            .filter_map(|entry| Some((entry.filename(), entry.signed().ok()?.size)))
            .collect();
        self.progress.stage(
            &format!("Downloading archives from {}", self.name),
            sizes.len(),
        );
        // A snapshot is searched for one package, whose turn has begun already.
        let turn = if self.only.is_some() {
            Turn::SamePackage
        } else {
            Turn::NextPackage
        };
        sizes.into_par_iter().for_each(|(name, size)| {
            let fetched = self.get(name, size, turn);
            self.state()
                .archives
                .extend(fetched.map(|path| (name.to_owned(), path)));
            self.progress.step();
        });
    }
}
