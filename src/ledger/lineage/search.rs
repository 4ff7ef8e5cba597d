//! Finding the runs that used some bytes or some package.

use std::collections::BTreeSet;

use memchr::memmem;
use rayon::prelude::*;

use super::Reader;
use super::target::Found;
use crate::encoding::digest::Digest;
use crate::family;
use crate::ledger::Kind;
use crate::ledger::details::Detail;
use crate::ledger::facts::UsedPackages;
use crate::ledger::graph::Graph;
use crate::ledger::query::{Fit, PackageQuery};
use crate::messages::text::counted;

pub(super) fn by_digest(digest: Digest, reader: &mut Reader<'_>) -> Found {
    let (graph, in_json) = (reader.graph, format!("\"{digest}\""));
    let among_files = reader.in_each_record(Detail::Files, |json| {
        Some(memmem::find(json, in_json.as_bytes()).is_some())
    });
    let mentions_it = |position: &usize| {
        let record = &graph.records[*position];
        graph.digests[*position] == digest
            || record.files.iter().any(|file| file.sha256 == digest)
            || among_files[*position]
            || record.observed.get().contains(&in_json)
    };
    let records: Vec<usize> = (0..graph.records.len())
        .into_par_iter()
        .filter(mentions_it)
        .collect();
    let mut found = runs_of(records, graph, &format!("the bytes sha256:{digest}"));
    if found.starts.is_empty() {
        found.answer += " A file that was only read, or that lay unchanged in a declared folder, has no \
                         digest on record. Neither has a bundle's tar file: give the observation's \
                         or the bundle's digest, as a report prints them.";
    }
    found
}

/// `target` is the query as the user wrote it.
pub(super) fn by_package(target: &str, query: &PackageQuery, reader: &mut Reader<'_>) -> Found {
    let graph = reader.graph;
    let versions = reader.in_each_record(Detail::Packages, |json| versions_in(json, &query.name));
    // Each use of the package: the position of the verdict, the version, and how that fits.
    let uses: Vec<(usize, String, Fit)> = (versions.into_par_iter().enumerate())
        .filter(|(position, _)| graph.is(*position, Kind::Verdict))
        .flat_map_iter(|(position, versions)| {
            versions.into_iter().map(move |(family, version)| {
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

    let seen = uses
        .iter()
        .map(|(_, version, fit)| (version.clone(), *fit))
        .collect();
    for remark in query.remarks(&seen, !found.starts.is_empty()) {
        found.answer += &format!(" {remark}");
    }
    found
}

/// The family and the version of each package with this name that a verdict's facts list.
fn versions_in(json: &[u8], name: &str) -> Option<Vec<(String, String)>> {
    // Searching the text is much faster than parsing it, and rules out most records.
    let mut spellings = family::ALL.iter().map(|family| family.normalise_name(name));
    if !spellings.any(|name| memmem::find(json, format!("{name}=").as_bytes()).is_some()) {
        return Some(Vec::new());
    }
    Some(
        serde_json::from_slice::<UsedPackages>(json)
            .ok()?
            .versions_of(name),
    )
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
        ..Found::default()
    }
}
