//! Finding a repository's `repomd.xml`, its signature and its list of packages.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::Path;

use reqwest::Url;

use super::{Form, Holdings, Kept};
use crate::family::rpm::prove::repomd::Repomd;
use crate::family::rpm::prove::{FAMILY, SignedText, primary};
use crate::messages::error::Result;
use crate::resources::limits;
use crate::retain::http::{self, Failure, Http};
use crate::retain::retry::Turn;
use crate::retain::{Found, Request, paths};
use crate::verify::bundle::{BlobKind, Chain, Link};
use crate::verify::observation::{Package, PackageId};
use crate::verify::trust::{Purpose, Trust};

/// A text that has no signature beside it is tried with at most this many others.
const LOOSE_SIGNATURES: usize = 64;

struct Repository {
    signed: SignedText,
    repomd: Repomd,
    /// With the signed size and hash. Absent if no such file is at hand.
    primary: Option<Found>,
}

/// The repositories that the user names, if they list any of these packages. Under the purpose
/// `current`, also those in the store that show further packages to be current.
pub(super) fn keep_for(
    packages: &[&Package],
    holdings: &Holdings<'_>,
    trust: &Trust<'_>,
    request: &Request<'_>,
) -> Result<Vec<Kept>> {
    let lines = request.network.iter().flat_map(|network| network.mirrors);
    let mirrors: Vec<Url> = lines
        .filter_map(|line| paths::mirror_address(FAMILY, line).ok())
        .collect();
    let network = request.network.filter(|_| !mirrors.is_empty());
    let http = network
        .map(|network| Http::new(network.timeout))
        .transpose()?;

    let mut named = in_files(holdings, trust, request);
    named.extend(
        holdings
            .given_chains
            .iter()
            .filter_map(|chain| Repository::of_chain(chain, holdings)),
    );
    if let Some(http) = &http {
        request.progress.stage("Fetching repomd.xml", 0);
        named.extend(
            mirrors
                .iter()
                .filter_map(|base| download(base, http, holdings, request)),
        );
    }
    let earlier = holdings
        .stored_chains
        .iter()
        .filter(|_| trust.purpose == Purpose::Current);
    let mut earlier: Vec<Repository> = earlier
        .filter_map(|chain| Repository::of_chain(chain, holdings))
        .collect();
    earlier.retain(|repository| repository.is_current(trust));
    earlier.sort_by_key(|repository| Reverse(repository.repomd.dates.issued));

    let names: HashSet<&str> = packages
        .iter()
        .map(|package| package.identity.name.as_str())
        .collect();
    let mut unlisted: HashSet<&PackageId> =
        packages.iter().map(|package| &package.identity).collect();
    let mut chosen: Vec<&Repository> = Vec::new();
    let all = named
        .iter()
        .map(|repository| (repository, true))
        .chain(earlier.iter().map(|repository| (repository, false)));
    for (repository, is_named) in all {
        if chosen.iter().any(|other| other.signed == repository.signed)
            || (!is_named && unlisted.is_empty())
        {
            continue;
        }
        let read =
            |found: &Found| primary::read(found, &repository.repomd, request.reader, &names).ok();
        let listed = repository
            .primary
            .as_ref()
            .and_then(read)
            .map(|(_, listed)| listed);
        let before = unlisted.len();
        if repository.is_current(trust) {
            for listed in listed.iter().flatten() {
                unlisted.remove(&listed.package);
            }
        }
        // One that cannot be used is kept too, so that the verdict says why.
        let is_of_interest = listed.is_none_or(|listed| !listed.is_empty());
        if (is_named && is_of_interest) || unlisted.len() < before {
            chosen.push(repository);
        }
    }
    chosen
        .iter()
        .map(|repository| repository.keep(holdings, trust))
        .collect()
}

pub(super) fn keep_all(
    holdings: &Holdings<'_>,
    trust: &Trust<'_>,
    request: &Request<'_>,
) -> Result<Vec<Kept>> {
    let repositories = in_files(holdings, trust, request).into_iter();
    repositories
        .filter(|repository| !repository.signed.signatures.is_empty())
        .map(|repository| repository.keep(holdings, trust))
        .collect()
}

impl Repository {
    fn of_chain(chain: &Chain, holdings: &Holdings<'_>) -> Option<Self> {
        let top = chain.links.first().filter(|top| top.package.is_none())?;
        let signed = SignedText::of_chain(chain, holdings)?;
        Some(Self {
            repomd: Repomd::parse(&signed.text).ok()?,
            primary: top
                .below
                .first()
                .and_then(|link| holdings.find(link.sha256)),
            signed,
        })
    }

    fn is_current(&self, trust: &Trust<'_>) -> bool {
        self.signed.packets().is_ok_and(|packets| {
            let assessment = trust.assess(&self.signed.text, &packets, &self.repomd.claims());
            trust.voucher(&assessment).is_some() && assessment.not_current.is_empty()
        })
    }

    fn keep(&self, holdings: &Holdings<'_>, trust: &Trust<'_>) -> Result<Kept> {
        let keep = |found: &Found| {
            holdings.keep(BlobKind::Index, found).map(|sha256| Link {
                name: Some("primary".to_owned()),
                ..Link::new(BlobKind::Index, sha256)
            })
        };
        let primary = self
            .primary
            .iter()
            .filter(|_| !self.signed.signatures.is_empty());
        let below = primary.map(keep).collect::<Result<_>>()?;
        self.signed
            .keep(holdings, trust, |link| Link { below, ..link })
    }
}

fn is_primary_of(found: &Found, repomd: &Repomd) -> bool {
    found
        .open()
        .is_ok_and(|bytes| repomd.primary.check(bytes).is_ok())
}

/// Files are recognised by their content, so any names serve.
fn in_files(holdings: &Holdings<'_>, trust: &Trust<'_>, request: &Request<'_>) -> Vec<Repository> {
    let repository = |path: &Path| {
        let text = Found::named(path).read().ok()?;
        let notice = |why: &dyn std::fmt::Display| {
            request.progress.notice(&format!(
                "{} shows no package to be current: {why}",
                path.display()
            ));
        };
        let repomd = Repomd::parse(&text)
            .inspect_err(|fault| notice(fault))
            .ok()?;
        let has_its_size = |path: &&Path| {
            path.metadata()
                .is_ok_and(|file| file.len() == repomd.primary.size)
        };
        let same_size = holdings.loose(Form::Other).into_iter().filter(has_its_size);
        let primary = same_size
            .map(Found::named)
            .find(|found| is_primary_of(found, &repomd));
        match repomd.check_primary_is_bound() {
            Err(fault) => notice(&format_args!("of its list of packages, {fault}")),
            Ok(()) if primary.is_none() => notice(&format_args!(
                "no file has the hash of its {}",
                repomd.primary_path
            )),
            Ok(()) => {}
        }
        Some(Repository {
            signed: with_signature(text, path, holdings, trust),
            repomd,
            primary,
        })
    };
    holdings
        .loose(Form::Repomd)
        .into_iter()
        .filter_map(repository)
        .collect()
}

/// The signature beside the text, or else any other that is good.
fn with_signature(
    text: Vec<u8>,
    path: &Path,
    holdings: &Holdings<'_>,
    trust: &Trust<'_>,
) -> SignedText {
    let signed_by = |signature: &Path| {
        Some(SignedText {
            text: text.clone(),
            signatures: Found::named(signature).read().ok()?,
        })
    };
    let others = holdings
        .loose(Form::Signature)
        .into_iter()
        .take(LOOSE_SIGNATURES);
    signed_by(&path.with_added_extension("asc"))
        .or_else(|| {
            others
                .filter_map(signed_by)
                .find(|signed| signed.has_good_signature(trust))
        })
        .unwrap_or_else(|| SignedText {
            text: text.clone(),
            signatures: Vec::new(),
        })
}

/// A failure is a notice, and the packages stay without a listing.
fn download(
    base: &Url,
    http: &Http,
    holdings: &Holdings<'_>,
    request: &Request<'_>,
) -> Option<Repository> {
    let get = |path: &str, most: u64| {
        let url = http::below(base, path).ok_or(Failure::NotFound)?;
        http.get(&url, most, Turn::NextPackage)
            .map(|file| Found::named(&file))
    };
    let read = |path: &str| {
        let found = get(path, limits::METADATA.most)?;
        found
            .read()
            .map_err(|error| Failure::Other(error.to_string()))
    };
    let fetch = || {
        let text =
            read("repodata/repomd.xml").map_err(|failure| failure.about("repodata/repomd.xml"))?;
        let repomd = Repomd::parse(&text).map_err(|fault| format!("repomd.xml: {fault}"))?;
        let signatures = match read("repodata/repomd.xml.asc") {
            Err(Failure::NotFound) => Vec::new(),
            other => other.map_err(|failure| failure.about("repodata/repomd.xml.asc"))?,
        };
        let mut primary = None;
        if !signatures.is_empty() {
            repomd
                .check_primary_is_bound()
                .map_err(|fault| format!("of its list of packages, {fault}"))?;
            let at_hand = repomd
                .primary
                .sha256
                .and_then(|sha256| holdings.find(sha256));
            let most = repomd.primary.size.min(limits::INDEX.most);
            let found = at_hand.map_or_else(|| get(&repomd.primary_path, most), Ok);
            let found = found.map_err(|failure| failure.about("its list of packages"))?;
            if !is_primary_of(&found, &repomd) {
                return Err("its list of packages is not the one that repomd.xml names".to_owned());
            }
            primary = Some(found);
        }
        Ok(Repository {
            signed: SignedText { text, signatures },
            repomd,
            primary,
        })
    };
    let notice = |why: &String| {
        request
            .progress
            .notice(&format!("cannot use {}: {why}", http::host_of(base)))
    };
    fetch().inspect_err(notice).ok()
}
