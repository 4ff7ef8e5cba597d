//! Which of the archives at hand was unpacked into a rule's folder.

use super::candidates::{Candidate, List, Measured, Sources};
use crate::family::generic::prove::archive::{TAR_OR_ZIP, placed};
use crate::retain::Request;
use crate::verify::layout;
use crate::verify::observation::{Observation, below};
use crate::verify::proof::{Checksums, Wanted};
use crate::verify::trust::{ArchiveApproval, ArchiveRule, Trust};

/// How well an archive explains the folder. A greater one is better.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Fit {
    is_approved: bool,
    equal_files: usize,
    differing_files: usize,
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
    let paths = entries.map(|file| (layout::canonical(observation.path_in_root(file)), file));
    let observed = Vec::from_iter(paths.filter(|(path, _)| below(path, &folder).is_some()));
    observed.first()?;
    if let ArchiveApproval::Hash(sha256) = rule.approval {
        let stored = sources.holdings.find(sha256).and_then(Measured::of);
        let loose = || {
            (sources
                .loose_archives()
                .iter()
                .find(|archive| archive.sha256 == sha256))
            .cloned()
        };
        return Some(Candidate {
            archive: stored.or_else(loose)?,
            list: None,
        });
    }

    let lists = match rule.approval {
        ArchiveApproval::Publisher(_) => sources.lists(trust),
        _ => Vec::new(),
    };
    let named = |archive: Measured| match rule.approval {
        ArchiveApproval::Publisher(publisher) => {
            let has_it = |list: &&List| {
                list.names_of(&archive)
                    .iter()
                    .any(|name| rule.allows_name(name))
            };
            let (is_approved, list) = (lists.iter().filter(has_it))
                .map(|list| {
                    (
                        list.sums
                            .assessment
                            .approval
                            .publishers()
                            .contains(&publisher),
                        list,
                    )
                })
                .max_by_key(|(is_approved, _)| *is_approved)?;
            Some((
                is_approved,
                Candidate {
                    archive,
                    list: Some(list.clone()),
                },
            ))
        }
        ArchiveApproval::Builder(builder) => {
            let hashes = Vec::from_iter(archive.hashes());
            let naming = sources.attestations.naming(|hash| hashes.contains(hash));
            let examined = naming.into_iter().map(|bytes| trust.examine(bytes));
            let is_approved = examined
                .filter(|attestation| attestation.name_for(&hashes, rule).is_some())
                .map(|attestation| attestation.builders().contains(&builder))
                .max()?;
            Some((
                is_approved,
                Candidate {
                    archive,
                    list: None,
                },
            ))
        }
        ArchiveApproval::Hash(_) => None,
    };
    let with_fit = |(is_approved, candidate): (bool, Candidate)| {
        let Measured {
            found,
            sha256,
            checksums,
        } = &candidate.archive;
        let exactly = Checksums::exactly(*sha256, checksums.size);
        let archive = request
            .reader
            .archive(found, &exactly, &TAR_OR_ZIP, &Wanted::Everything)
            .ok()?;
        let contents = placed(
            &archive.contents,
            rule.package(None, None),
            &folder,
            rule.strip,
        );
        let shipped = observed
            .iter()
            .filter(|(path, _)| !contents.at(path).is_empty());
        let equal = shipped.filter_map(|(path, file)| Some(contents.has(path, file.sha256?)));
        let (equal, differing): (Vec<bool>, Vec<bool>) = equal.partition(|is_equal| *is_equal);
        let fit = Fit {
            is_approved,
            equal_files: equal.len(),
            differing_files: differing.len(),
        };
        (is_approved || fit.equal_files > 0).then_some((fit, candidate))
    };
    let fitting = |archives: Vec<Measured>| {
        archives
            .into_iter()
            .filter_map(&named)
            .filter_map(&with_fit)
    };
    let mut given = sources.archives_in(&sources.holdings.given_chains);
    given.extend_from_slice(sources.loose_archives());
    // The store may have only an earlier version, and that must not make an upgrade look like
    // tampering. So unless the rule names one archive, a stored one has to explain every file.
    let in_store = || {
        let stored = fitting(sources.archives_in(&sources.holdings.stored_chains));
        stored.filter(|(fit, _)| rule.names_one_archive() || fit.differing_files == 0)
    };
    let mut candidates = Vec::from_iter(fitting(given));
    if !candidates
        .iter()
        .any(|(fit, _)| fit.is_approved && fit.equal_files > 0 && fit.differing_files == 0)
    {
        candidates.extend(in_store());
    }
    let (_, best) = candidates
        .into_iter()
        .max_by(|left, right| left.0.cmp(&right.0))?;
    Some(best)
}
