//! Which of the archives at hand was unpacked into a rule's folder.

use super::candidates::{Candidate, List, Measured, Sources};
use crate::encoding::digest::Digest;
use crate::family::generic::prove::archive::{TAR_OR_ZIP, placed};
use crate::retain::Request;
use crate::verify::layout;
use crate::verify::observation::{Observation, below};
use crate::verify::proof::{Checksums, Wanted};
use crate::verify::trust::{ArchiveApproval, ArchiveRule, Trust};

/// How well an archive explains the folder. A greater one is better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Fit {
    is_approved: bool,
    equal_files: usize,
    differing_files: usize,
}

/// An archive that somebody signed under a name that the rule allows.
struct Signed {
    candidate: Candidate,
    /// Whether that was the signer whom the rule names.
    is_approved: bool,
}

struct Choice<'a> {
    rule: &'a ArchiveRule,
    sources: &'a Sources<'a>,
    trust: &'a Trust<'a>,
    request: &'a Request<'a>,
    folder: &'a [u8],
    /// The path and hash of everything that was observed in the folder.
    observed: Vec<(Vec<u8>, Option<Digest>)>,
    lists: Vec<List>,
}

/// `None` if nothing was observed in the folder, or no archive is named as the rule asks.
pub(super) fn best(
    rule: &ArchiveRule,
    sources: &Sources<'_>,
    (observation, trust): (&Observation, &Trust<'_>),
    request: &Request<'_>,
) -> Option<Candidate> {
    let folder = rule.folder(observation)?;
    let entries = observation.files.iter().chain(&observation.entries);
    let observed: Vec<_> = entries
        .map(|file| {
            (
                layout::canonical(observation.path_in_root(file)).to_vec(),
                file.sha256,
            )
        })
        .filter(|(path, _)| below(path, &folder).is_some())
        .collect();
    observed.first()?;
    let lists = match rule.approval {
        ArchiveApproval::Hash(sha256) => return by_hash(sha256, sources),
        ArchiveApproval::Publisher(_) => sources.lists(trust),
        ArchiveApproval::Builder(_) => Vec::new(),
    };
    let choice = Choice {
        rule,
        sources,
        trust,
        request,
        folder: &folder,
        observed,
        lists,
    };
    choice.among_signed()
}

fn by_hash(sha256: Digest, sources: &Sources<'_>) -> Option<Candidate> {
    let stored = sources.holdings.find(sha256).and_then(Measured::of);
    let archive = stored.or_else(|| {
        let mut loose = sources.loose_archives().iter();
        loose.find(|archive| archive.sha256 == sha256).cloned()
    })?;
    Some(Candidate {
        archive,
        list: None,
    })
}

impl Choice<'_> {
    fn among_signed(&self) -> Option<Candidate> {
        let sources = self.sources;
        let mut given = sources.archives_in(&sources.holdings.given_chains);
        given.extend_from_slice(sources.loose_archives());
        let mut candidates = self.fitting(given);
        let explains_all =
            |fit: &Fit| fit.is_approved && fit.equal_files > 0 && fit.differing_files == 0;
        if !candidates.iter().any(|(fit, _)| explains_all(fit)) {
            // The store may have only an earlier version, and that must not make an upgrade look like
            // tampering. So unless the rule names one archive, a stored one has to explain every file.
            let stored = self.fitting(sources.archives_in(&sources.holdings.stored_chains));
            let may_serve = |fit: &Fit| self.rule.names_one_archive() || fit.differing_files == 0;
            candidates.extend(stored.into_iter().filter(|(fit, _)| may_serve(fit)));
        }
        let (_, best) = candidates.into_iter().max_by_key(|(fit, _)| *fit)?;
        Some(best)
    }

    /// Leaves out what is neither approved nor has any of the observed files.
    fn fitting(&self, archives: Vec<Measured>) -> Vec<(Fit, Candidate)> {
        (archives.into_iter())
            .filter_map(|archive| self.signed(archive))
            .filter_map(|signed| Some((self.fit(&signed)?, signed.candidate)))
            .filter(|(fit, _)| fit.is_approved || fit.equal_files > 0)
            .collect()
    }

    fn signed(&self, archive: Measured) -> Option<Signed> {
        let (is_approved, list) = match self.rule.approval {
            ArchiveApproval::Publisher(publisher) => {
                let has_it = |list: &&List| {
                    let mut names = list.names_of(&archive).into_iter();
                    names.any(|name| self.rule.allows_name(name))
                };
                let is_approved = |list: &List| {
                    list.sums
                        .assessment
                        .approval
                        .publishers()
                        .contains(&publisher)
                };
                let list = self
                    .lists
                    .iter()
                    .filter(has_it)
                    .max_by_key(|list| is_approved(list))?;
                (is_approved(list), Some(list.clone()))
            }
            ArchiveApproval::Builder(builder) => {
                let hashes = Vec::from_iter(archive.hashes());
                let naming = self
                    .sources
                    .attestations
                    .naming(|hash| hashes.contains(hash));
                let is_approved = (naming.into_iter())
                    .map(|bytes| self.trust.examine(bytes))
                    .filter(|attestation| attestation.name_for(&hashes, self.rule).is_some())
                    .map(|attestation| attestation.builders().contains(&builder))
                    .max()?;
                (is_approved, None)
            }
            ArchiveApproval::Hash(_) => return None,
        };
        Some(Signed {
            candidate: Candidate { archive, list },
            is_approved,
        })
    }

    /// `None` if it cannot be read as an archive.
    fn fit(&self, signed: &Signed) -> Option<Fit> {
        let measured = &signed.candidate.archive;
        let exactly = Checksums::exactly(measured.sha256, measured.checksums.size);
        let reader = self.request.reader;
        let archive = reader
            .archive(&measured.found, &exactly, &TAR_OR_ZIP, &Wanted::Everything)
            .ok()?;
        let package = self.rule.package(None, None);
        let contents = placed(&archive.contents, package, self.folder, self.rule.strip);
        let (equal, differing): (Vec<bool>, Vec<bool>) = (self.observed.iter())
            .filter(|(path, _)| !contents.at(path).is_empty())
            .filter_map(|(path, sha256)| Some(contents.has(path, (*sha256)?)))
            .partition(|is_equal| *is_equal);
        Some(Fit {
            is_approved: signed.is_approved,
            equal_files: equal.len(),
            differing_files: differing.len(),
        })
    }
}
