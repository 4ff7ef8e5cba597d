//! Telling what a target is, and which records it names.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::path::Path;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::graph::Graph;
use super::query::{Fit, PackageQuery};
use crate::encoding::digest::Digest;
use crate::ledger::run::{RUN, VERDICT};
use crate::ledger::{Kind, git};
use crate::messages::error::{Error, Result};
use crate::messages::text::{self, counted};

/// git abbreviates no further.
const SHORTEST_HASH: usize = 7;

#[derive(Default)]
pub(super) struct Found {
    pub(super) starts: BTreeSet<usize>,
    pub(super) answer: String,
    pub(super) lines: Vec<Blamed>,
}

/// Lines that one commit last changed.
#[derive(Serialize)]
pub(super) struct Blamed {
    pub(super) first: u64,
    pub(super) last: u64,
    /// Absent if they are not committed.
    pub(super) commit: Option<String>,
    /// Whether the ledger has that commit.
    pub(super) recorded: bool,
}

/// An ID comes before any other reading, and a package before a file or a branch of the same name.
pub(super) fn resolve(target: &str, graph: &Graph) -> Result<Found> {
    if let Some(position) = graph.position(target) {
        let answer = format!(
            "The history of the {} {target}.",
            graph.records[position].kind
        );
        return Ok(Found {
            starts: [position].into(),
            answer,
            ..Found::default()
        });
    }
    if target
        .get(..7)
        .is_some_and(|start| start.eq_ignore_ascii_case("sha256:"))
    {
        return Ok(by_digest(target.parse()?, graph));
    }
    let (file, lines) = file_and_lines(target)?;
    let query = PackageQuery::parse(target);
    let package = query
        .as_ref()
        .map(|query| by_package(target, query, graph))
        .unwrap_or_default();
    if Path::new(file).is_file() && (lines.is_some() || package.starts.is_empty()) {
        return by_lines(Path::new(file), lines, graph);
    }
    let is_hash =
        target.len() >= SHORTEST_HASH && target.bytes().all(|byte| byte.is_ascii_hexdigit());
    let commits = || {
        graph
            .records
            .iter()
            .filter(|record| record.kind == Kind::Commit.name())
            .map(|record| &record.id)
    };
    match commits()
        .filter(|id| is_hash && id.starts_with(&target.to_lowercase()))
        .collect::<Vec<_>>()[..]
    {
        [] => {}
        [id] => return resolve(id, graph),
        ref several => {
            return Err(Error::new(
                format!("{target} could be {}", text::some_of(several, 3)),
                "Give more of the hash.",
            ));
        }
    }
    if let Ok(digest) = target.parse() {
        return Ok(by_digest(digest, graph));
    }
    if !package.starts.is_empty() || query.as_ref().is_ok_and(PackageQuery::has_bounds) {
        return Ok(package);
    }
    match git::commit_named(target) {
        Some(commit) if graph.position(&commit).is_some() => resolve(&commit, graph),
        Some(commit) => Ok(Found {
            answer: format!("The ledger has no record of the commit {commit}."),
            ..Found::default()
        }),
        None if target.contains(['/', ':']) && !target.contains(['<', '=', '>']) => {
            Err(Error::new(
                format!("there is no file {file}, and no record with that ID"),
                "Check the path and the working folder.",
            ))
        }
        None => query.map(|_| Found {
            answer: format!(
                "No record has the ID {target}, and no archived run used a package of that name."
            ),
            ..Found::default()
        }),
    }
}

fn file_and_lines(target: &str) -> Result<(&str, Option<RangeInclusive<u64>>)> {
    let split = target
        .rsplit_once(':')
        .filter(|(file, _)| !Path::new(target).is_file() && Path::new(file).is_file());
    let Some((file, lines)) = split else {
        return Ok((target, None));
    };
    let (first, last) = lines.split_once('-').unwrap_or((lines, lines));
    match (first.trim().parse(), last.trim().parse()) {
        (Ok(first @ 1..), Ok(last)) if first <= last => Ok((file, Some(first..=last))),
        _ => Err(Error::new(
            format!("\"{lines}\" names no lines"),
            "Write FILE:40 or FILE:40-52.",
        )),
    }
}

fn by_lines(file: &Path, lines: Option<RangeInclusive<u64>>, graph: &Graph) -> Result<Found> {
    let mut found = Found::default();
    for (lines, commit) in git::blame(file, lines)? {
        let position = commit.as_ref().and_then(|commit| graph.position(commit));
        found.starts.extend(position);
        found.lines.push(Blamed {
            first: *lines.start(),
            last: *lines.end(),
            commit,
            recorded: position.is_some(),
        });
    }
    let count = |recorded: bool| {
        found
            .lines
            .iter()
            .filter(|run| run.recorded == recorded)
            .map(|run| run.last + 1 - run.first)
            .sum::<u64>()
    };
    found.answer = format!(
        "Of {} in {}, the ledger has the commit for {}.",
        counted(count(true) + count(false), "line"),
        file.display(),
        count(true)
    );
    Ok(found)
}

fn matching(graph: &Graph, fits: impl Fn(usize) -> bool + Sync) -> BTreeSet<usize> {
    (0..graph.records.len())
        .into_par_iter()
        .filter(|position| fits(*position))
        .collect()
}

/// The runs of the verdicts among the records, and the other records themselves.
fn with_runs(records: &BTreeSet<usize>, graph: &Graph, what: &str) -> Found {
    let run_of = |position: &usize| {
        let record = &graph.records[*position];
        record
            .links
            .first()
            .filter(|_| record.kind == VERDICT)
            .and_then(|run| graph.position(run))
            .unwrap_or(*position)
    };
    let starts: BTreeSet<usize> = records.iter().map(run_of).collect();
    let runs = starts
        .iter()
        .filter(|start| graph.records[**start].kind == RUN)
        .count();
    let others = Some(starts.len() - runs)
        .filter(|others| *others > 0)
        .map(|others| format!(" They are also in {}.", counted(others, "other record")));
    let runs = if runs == 0 {
        "No archived run".to_owned()
    } else {
        counted(runs, "archived run")
    };
    Found {
        starts,
        answer: format!("{runs} used {what}.{}", others.unwrap_or_default()),
        ..Found::default()
    }
}

fn by_digest(digest: Digest, graph: &Graph) -> Found {
    let quoted = format!("\"{digest}\"");
    let records = matching(graph, |position| {
        let record = &graph.records[position];
        graph.digests[position] == digest
            || record.files.iter().any(|file| file.sha256 == digest)
            || record.observed.get().contains(&quoted)
    });
    let mut found = with_runs(&records, graph, &format!("the bytes sha256:{digest}"));
    if found.starts.is_empty() {
        found.answer += " A file that was only read, or lay in a declared folder, has no digest on record. Neither has \
                         a bundle's tar file: give the observation's or the bundle's digest, as a report prints them.";
    }
    found
}

fn by_package(target: &str, query: &PackageQuery, graph: &Graph) -> Found {
    #[derive(Deserialize)]
    struct Used {
        packages: Vec<String>,
        sources: Vec<String>,
    }
    let prefix = format!("{}=", query.name);
    let versions_in = |position: usize| {
        let record = Some(&graph.records[position])
            .filter(|record| record.kind == VERDICT && record.observed.get().contains(&prefix));
        let used =
            record.and_then(|record| serde_json::from_str::<Used>(record.observed.get()).ok());
        used.into_iter()
            .flat_map(|used| used.packages.into_iter().chain(used.sources))
            .filter_map(|package| Some(package.strip_prefix(&prefix)?.to_owned()))
    };
    let versions: BTreeSet<String> = (0..graph.records.len())
        .into_par_iter()
        .flat_map_iter(versions_in)
        .collect();
    let those =
        |fit: Fit| BTreeSet::from_iter(versions.iter().filter(|version| query.fit(version) == fit));
    let inside = those(Fit::Inside);
    let records = matching(graph, |position| {
        versions_in(position).any(|version| inside.contains(&version))
    });
    let mut found = with_runs(&records, graph, target);
    // "None" is the answer that a mistyped version gives too.
    if !versions.is_empty() && (found.starts.is_empty() || !query.has_bounds()) {
        found.answer += &format!(
            " The archived versions are {}.",
            text::some_of(&versions, 20)
        );
    }
    let (near, unknown) = (those(Fit::Near), those(Fit::Unknown));
    if !near.is_empty() {
        found.answer += &format!(
            " Runs with {} are left out only because dpkg's order counts the epoch and the revision; write the \
             version in full to include them.",
            text::some_of(near, 20)
        );
    }
    if !unknown.is_empty() {
        found.answer += &format!(
            " Runs with {} are left out because that cannot be compared as a version.",
            text::some_of(unknown, 20)
        );
    }
    found
}
