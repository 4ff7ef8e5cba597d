//! Keeping the provenance of the retained wheels or npm packages, and asking their index for it.

use std::collections::{HashMap, HashSet};
use std::env;

use rayon::prelude::*;
use reqwest::Url;

use super::Want;
use super::client::{Client, Launcher, Published};
use crate::messages::error::{During, Result};
use crate::resources::limits;
use crate::retain::http::{Failure, Http};
use crate::retain::provenance::{Attestations, forms};
use crate::retain::retry::Turn;
use crate::retain::{Found, Holdings, Request, Retained};
use crate::verify::bundle::Chain;
use crate::verify::proof::locked;
use crate::verify::trust::{Hash, LockedHash, Trust};

/// A retained archive, and the hashes by which an attestation may name it.
struct Kept<'a> {
    want: &'a Want<'a>,
    published: Published<'a>,
    hashes: Vec<Hash>,
}

/// What is needed to ask for more.
pub(super) struct Asking<'a> {
    pub(super) client: &'a dyn Client,
    pub(super) launcher: &'a Launcher,
    pub(super) trust: &'a Trust<'a>,
}

/// An index that has none is no failure, since mirrors drop provenance.
pub(super) fn add(
    retained: &mut Retained,
    wants: &[Want<'_>],
    asking: &Asking<'_>,
    request: &Request<'_>,
) -> Result<()> {
    let builders = &asking.trust.policy.builders;
    if retained.chains.is_empty() || (builders.is_empty() && request.from.is_empty()) {
        return Ok(());
    }
    let family = &retained.chains[0].family;
    let recognise = |head: &[u8]| forms::recognises(head).then_some(());
    let holdings = Holdings::gather(family, request.from, request.store, recognise)?;
    let mut attestations = Attestations::at_hand(&holdings, (), asking.trust.policy, request);
    if builders.is_empty() && attestations.subjects().next().is_none() {
        return Ok(());
    }
    let kept = kept(&retained.chains, wants, request);
    if let Some(network) = request.network {
        let lacking = kept
            .iter()
            .filter(|kept| kept.lacks_provenance(&attestations, asking.trust));
        let lacking = Vec::from_iter(lacking);
        if !lacking.is_empty() {
            let answers = ask(&lacking, asking, &Http::new(network.timeout)?, request)?;
            answers
                .into_iter()
                .for_each(|answer| attestations.add(answer));
        }
    }
    let hashes: HashSet<&Hash> = kept.iter().flat_map(|kept| &kept.hashes).collect();
    retained
        .blobs
        .extend(attestations.keep(|hash| hashes.contains(hash), request)?);
    Ok(())
}

fn kept<'a>(chains: &[Chain], wants: &'a [Want<'a>], request: &Request<'_>) -> Vec<Kept<'a>> {
    let archives: HashMap<_, _> = chains.iter().flat_map(Chain::archives).collect();
    let kept = |want: &'a Want<'a>| {
        let blob = request.store.locate(*archives.get(want.package)?)?;
        let (sha256, checksums) = locked::measure(blob.open().ok()?).ok()?;
        let mut locked = want.archives.iter().map(|(_, archive)| archive);
        let own = locked.find(|archive| archive.hash == LockedHash::Sha256(sha256));
        Some(Kept {
            want,
            published: Published {
                package: want.package,
                sha256,
                file_name: own.and_then(|archive| archive.file_name.as_deref()),
            },
            hashes: Hash::both(sha256, checksums.sha512.as_deref()).collect(),
        })
    };
    wants.par_iter().filter_map(kept).collect()
}

impl Kept<'_> {
    /// Whether a builder names its package, and nothing at hand is by such a builder.
    fn lacks_provenance(&self, attestations: &Attestations, trust: &Trust<'_>) -> bool {
        let builders = &trust.policy.builders;
        let is_meant = |builder: &usize| builders[*builder].names_package(&self.want.package.name);
        let is_by_one = |bytes: &&[u8]| trust.examine(bytes).builders().iter().any(is_meant);
        (0..builders.len()).any(|builder| is_meant(&builder))
            && !attestations
                .naming(|hash| self.hashes.contains(hash))
                .iter()
                .any(is_by_one)
    }
}

fn ask(
    lacking: &[&Kept<'_>],
    asking: &Asking<'_>,
    http: &Http,
    request: &Request<'_>,
) -> Result<Vec<Attestations>> {
    let Asking {
        client, launcher, ..
    } = *asking;
    request
        .progress
        .stage("Asking for provenance", lacking.len());
    let folder = tempfile::tempdir().during("write in", &env::temp_dir())?;
    // Only the scope of a name can change where it is published.
    let mut indexes: HashMap<Option<&str>, Option<Url>> = HashMap::new();
    let mut questions = Vec::new();
    for kept in lacking {
        let scope = kept
            .want
            .package
            .name
            .split_once('/')
            .map(|(scope, _)| scope);
        let index = (indexes.entry(scope))
            .or_insert_with(|| client.index(kept.want, folder.path(), launcher));
        questions.push((&kept.published, index.clone()));
    }
    let answer = |(published, index): &(&Published<'_>, Option<Url>)| {
        request.progress.step();
        let get = |url: &Url| {
            let path = http.get(url, limits::METADATA.most, Turn::NextPackage)?;
            Found::named(&path)
                .read()
                .map_err(|error| Failure::Other(error.to_string()))
        };
        let unknown = || {
            Failure::Other(format!(
                "{} does not say which index it uses",
                client.name()
            ))
        };
        let served = (index.as_ref().ok_or_else(unknown))
            .and_then(|index| client.provenance(published, index, &get));
        match served.and_then(|text| Attestations::in_text(&text).map_err(Failure::Other)) {
            Ok(attestations) => return Some(attestations),
            Err(Failure::NotFound | Failure::Suspended) => {}
            Err(Failure::Other(why)) => {
                let notice = format!("got no provenance of {}: {why}", published.package);
                request.progress.notice(&notice);
            }
        }
        None
    };
    Ok(questions.par_iter().filter_map(answer).collect())
}
