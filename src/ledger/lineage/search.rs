//! Finding the runs that used some bytes or some package.

use std::collections::BTreeSet;

use rayon::prelude::*;

use super::graph::Graph;
use super::query::{Fit, PackageQuery};
use super::target::Found;
use crate::encoding::digest::Digest;
use crate::family;
use crate::ledger::Kind;
use crate::ledger::facts::UsedPackages;
use crate::ledger::record::Record;
use crate::messages::text::{self, counted};

/// An answer names at most this many versions in a list.
const MOST_VERSIONS: usize = 20;

pub(super) fn by_digest(digest: Digest, graph: &Graph) -> Found {
    let in_json = format!("\"{digest}\"");
    let mentions_it = |position: &usize| {
        let record = &graph.records[*position];
        graph.digests[*position] == digest
            || record.files.iter().any(|file| file.sha256 == digest)
            || record.observed.get().contains(&in_json)
    };
    let records: Vec<usize> = (0..graph.records.len())
        .into_par_iter()
        .filter(mentions_it)
        .collect();
    let mut found = runs_of(records, graph, &format!("the bytes sha256:{digest}"));
    if found.starts.is_empty() {
        found.answer += " A file that was only read, or that lay in a declared folder, has no \
                         digest on record. Neither has a bundle's tar file: give the observation's \
                         or the bundle's digest, as a report prints them.";
    }
    found
}

/// `target` is the query as the user wrote it.
pub(super) fn by_package(target: &str, query: &PackageQuery, graph: &Graph) -> Found {
    // Each use of the package: the position of the verdict, the version, and how that fits.
    let uses: Vec<(usize, String, Fit)> = (graph.records.par_iter().enumerate())
        .flat_map_iter(|(position, record)| {
            versions_in(record, &query.name)
                .into_iter()
                .map(move |(family, version)| {
                    let fit = query.fit(&family, &version);
                    (position, version, fit)
                })
        })
        .collect();
    let with_fit = |wanted: Fit| uses.iter().filter(move |(_, _, fit)| *fit == wanted);
    let mut found = runs_of(
        with_fit(Fit::Inside).map(|(verdict, ..)| *verdict),
        graph,
        target,
    );

    // A mistyped version also finds no run, so that answer shows which versions there are.
    if (found.starts.is_empty() || !query.has_bounds())
        && let Some(versions) = list_versions(uses.iter())
    {
        found.answer += &format!(" The archived versions are {versions}.");
    }
    if let Some(versions) = list_versions(with_fit(Fit::NearMiss)) {
        found.answer += &format!(
            " Runs with {versions} are left out only because the epoch and the revision count in \
             the order of versions; write the version in full to include them."
        );
    }
    if let Some(versions) = list_versions(with_fit(Fit::Incomparable)) {
        found.answer += &format!(
            " Runs with {versions} are left out because that cannot be compared with the version \
             that you gave."
        );
    }
    found
}

/// The family and the version of each package with this name that a verdict's record lists.
fn versions_in(record: &Record, name: &str) -> Vec<(String, String)> {
    // Searching the text is much faster than parsing it, and rules out most records.
    let mut spellings = family::ALL.iter().map(|family| family.normalise_name(name));
    if !spellings.any(|name| record.observed.get().contains(&format!("{name}="))) {
        return Vec::new();
    }
    let used = record.facts::<UsedPackages>(Kind::Verdict);
    used.map(|used| used.versions_of(name)).unwrap_or_default()
}

fn list_versions<'a>(uses: impl Iterator<Item = &'a (usize, String, Fit)>) -> Option<String> {
    let versions: BTreeSet<&String> = uses.map(|(_, version, _)| version).collect();
    (!versions.is_empty()).then(|| text::some_of(versions, MOST_VERSIONS))
}

/// Starts from the run of each verdict among the records, and from each other record itself.
fn runs_of(records: impl IntoIterator<Item = usize>, graph: &Graph, what: &str) -> Found {
    let start_for = |position: usize| match graph.kind(position) {
        Some(Kind::Verdict) => graph.run_of(position).unwrap_or(position),
        _ => position,
    };
    let starts: BTreeSet<usize> = records.into_iter().map(start_for).collect();
    let runs = starts
        .iter()
        .filter(|start| graph.is(**start, Kind::Run))
        .count();
    let mut answer = match runs {
        0 => format!("No archived run used {what}."),
        _ => format!("{} used {what}.", counted(runs, "archived run")),
    };
    if starts.len() > runs {
        answer += &format!(
            " They are also in {}.",
            counted(starts.len() - runs, "other record")
        );
    }
    Found {
        starts,
        answer,
        lines: Vec::new(),
    }
}
