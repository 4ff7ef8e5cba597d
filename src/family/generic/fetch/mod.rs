//! Finding attestations, and the archives that the policy names. All come from `--from` or the store.

mod candidates;
mod choice;

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use self::candidates::{Candidate, Sources};
use super::Generic;
use super::prove::FAMILY;
use crate::messages::error::Result;
use crate::retain::{Fetch, Goal, Purview, Request, Retained};
use crate::verify::bundle::{BlobKind, Chain, Link};
use crate::verify::trust::{ArchiveRule, Fingerprint, Hash, Trust};

impl Fetch for Generic {
    fn fetch(
        &self,
        goal: &Goal<'_>,
        mut trust: Trust<'_>,
        request: &Request<'_>,
    ) -> Result<Retained> {
        let (policy, observation) = (trust.policy, goal.observation);
        let has_no_source =
            request.from.is_empty() && policy.builders.is_empty() && policy.archives.is_empty();
        if has_no_source || matches!(goal.purview, Purview::Packages) {
            return Ok(Retained::default());
        }
        let sources = Sources::gather(request.from, &mut trust, request)?;
        let mut keeping = Keeping::default();
        let files = observation.files.iter().filter_map(|file| file.sha256);
        keeping.subjects.extend(files.map(Hash::Sha256));
        for rule in &policy.archives {
            if let Some(chosen) = choice::best(rule, &sources, (observation, &trust), request) {
                keeping.add(&chosen, Some(rule), &sources)?;
            }
        }
        keeping.finish(
            sources,
            |hash| keeping.subjects.contains(hash),
            &trust,
            request,
        )
    }

    /// Every attestation, and each archive that one of them or a signed list names.
    fn import(&self, path: &Path, mut trust: Trust<'_>, request: &Request<'_>) -> Result<Retained> {
        let from = [path.to_owned()];
        let sources = Sources::gather(&from, &mut trust, request)?;
        let mut keeping = Keeping::default();
        let subjects = sources.attestations.subjects();
        let named: HashSet<Hash> = subjects.map(|subject| subject.hash.clone()).collect();
        let lists = sources.lists(&trust);
        if !named.is_empty() || !lists.is_empty() {
            for archive in sources.loose_archives() {
                let list = lists.iter().find(|list| !list.names_of(archive).is_empty());
                if list.is_some() || archive.hashes().any(|hash| named.contains(&hash)) {
                    keeping.add(
                        &Candidate {
                            archive: archive.clone(),
                            list: list.cloned(),
                        },
                        None,
                        &sources,
                    )?;
                }
            }
        }
        keeping.finish(sources, |_| true, &trust, request)
    }
}

/// What has been copied into the store so far.
#[derive(Default)]
struct Keeping {
    chains: Vec<Chain>,
    signers: BTreeSet<Fingerprint>,
    /// The hashes whose attestations are wanted.
    subjects: HashSet<Hash>,
}

impl Keeping {
    /// Adds the attestations that have such a subject, and the signers' keys.
    fn finish(
        &self,
        sources: Sources<'_>,
        is_wanted: impl Fn(&Hash) -> bool,
        trust: &Trust<'_>,
        request: &Request<'_>,
    ) -> Result<Retained> {
        let attestations = sources.attestations.keep(is_wanted, request)?;
        let (chains, gaps) = (self.chains.clone(), Vec::new());
        let mut retained = sources
            .holdings
            .finish(chains, gaps, &self.signers, trust.keys())?;
        retained.blobs.extend(attestations);
        Ok(retained)
    }

    /// `rule` is the one that the archive is offered for.
    fn add(
        &mut self,
        candidate: &Candidate,
        rule: Option<&ArchiveRule>,
        sources: &Sources<'_>,
    ) -> Result<()> {
        let keep = |kind, found| Ok(Link::new(kind, sources.holdings.keep(kind, found)?));
        let archive = Link {
            name: rule.map(|rule| rule.under.clone()),
            package: rule.map(|rule| rule.package(None, Some(candidate.archive.sha256))),
            ..keep(BlobKind::Archive, &candidate.archive.found)?
        };
        let links = match &candidate.list {
            None => vec![archive],
            Some(list) => {
                let text = Link {
                    below: vec![archive],
                    ..keep(BlobKind::Metadata, &list.text)?
                };
                let signature = list
                    .signature
                    .iter()
                    .map(|signature| keep(BlobKind::Signature, signature));
                [Ok(text)]
                    .into_iter()
                    .chain(signature)
                    .collect::<Result<_>>()?
            }
        };
        let signatures = candidate
            .list
            .iter()
            .flat_map(|list| &list.sums.assessment.signatures);
        self.signers
            .extend(signatures.filter_map(|signature| Some(signature.key()?.primary.clone())));
        self.subjects.extend(candidate.archive.hashes());
        self.chains.push(Chain {
            family: FAMILY.to_owned(),
            links,
        });
        Ok(())
    }
}
