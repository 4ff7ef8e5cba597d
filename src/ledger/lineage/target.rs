//! Telling what a target is, and which records it names.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::path::Path;

use serde::Serialize;

use super::{Reader, search};
use crate::ledger::Kind;
use crate::ledger::git::{self, Hunk};
use crate::ledger::graph::Graph;
use crate::ledger::query::{PackageQuery, is_operator};
use crate::messages::error::{Error, Result};
use crate::messages::text::{self, counted};

/// git abbreviates a hash no further than this.
const SHORTEST_HASH: usize = 7;
const DIGEST_PREFIX: &str = "sha256:";

#[derive(Default)]
pub(super) struct Found {
    /// The positions of the records whose history is wanted.
    pub(super) starts: BTreeSet<usize>,
    /// What was found, in words.
    pub(super) answer: String,
    /// Empty unless the target is a file.
    pub(super) lines: Vec<BlamedLines>,
}

/// Consecutive lines that one commit changed last.
#[derive(Serialize)]
pub(super) struct BlamedLines {
    pub(super) first: u64,
    pub(super) last: u64,
    /// Absent if they are not committed.
    pub(super) commit: Option<String>,
    /// Whether the ledger has that commit.
    pub(super) recorded: bool,
}

impl Found {
    fn nothing(answer: String) -> Self {
        Self {
            answer,
            ..Self::default()
        }
    }

    fn record(position: usize, graph: &Graph) -> Self {
        let record = &graph.records[position];
        Self {
            starts: [position].into(),
            answer: format!("The history of the {} {}.", record.kind_name, record.id),
            lines: Vec::new(),
        }
    }
}

/// Tries each reading of the target in turn. An ID comes before any other, and a package that some
/// run used comes before a file or a branch of the same name.
pub(super) fn resolve(target: &str, reader: &mut Reader<'_>) -> Result<Found> {
    let graph = reader.graph;
    if let Some(position) = graph.position(target) {
        return Ok(Found::record(position, graph));
    }
    if target.to_ascii_lowercase().starts_with(DIGEST_PREFIX) {
        return Ok(search::by_digest(target.parse()?, reader));
    }
    let query = PackageQuery::parse(target);
    let package = match &query {
        Ok(query) => search::by_package(target, query, reader),
        Err(_) => Found::default(),
    };
    let (file, lines) = file_and_lines(target)?;
    if file.is_file() && (lines.is_some() || package.starts.is_empty()) {
        return by_lines(file, lines, graph);
    }
    if let Some(position) = commit_by_short_hash(target, graph)? {
        return Ok(Found::record(position, graph));
    }
    if let Ok(digest) = target.parse() {
        return Ok(search::by_digest(digest, reader));
    }
    if !package.starts.is_empty() || query.as_ref().is_ok_and(PackageQuery::has_bounds) {
        return Ok(package);
    }
    if let Some(commit) = git::commit_named(target) {
        return Ok(match graph.position(&commit) {
            Some(position) => Found::record(position, graph),
            None => Found::nothing(format!("The ledger has no record of the commit {commit}.")),
        });
    }

    // Nothing matches. That is an answer for a plain name, and an error for anything else.
    if target.contains(['/', ':']) && !target.contains(is_operator) && !target.starts_with('@') {
        return Err(Error::new(
            format!(
                "there is no file {}, and no record with that ID",
                file.display()
            ),
            "Check the path and the working folder.",
        ));
    }
    query.map_err(|error| error.about("there is no such record or file"))?;
    Ok(Found::nothing(format!(
        "No record has the ID {target}, and no archived run used a package of that name."
    )))
}

fn commit_by_short_hash(target: &str, graph: &Graph) -> Result<Option<usize>> {
    if target.len() < SHORTEST_HASH || !target.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Ok(None);
    }
    let prefix = target.to_lowercase();
    let ids: Vec<&String> = (graph.records.iter())
        .filter(|record| record.id.starts_with(&prefix) && record.kind() == Some(Kind::Commit))
        .map(|record| &record.id)
        .collect();
    match ids[..] {
        [] => Ok(None),
        [id] => Ok(graph.position(id)),
        _ => Err(Error::new(
            format!("{target} could be {}", text::some_of(ids, 3)),
            "Give more of the hash.",
        )),
    }
}

/// Splits `FILE:40` or `FILE:40-52`. Any other target is given back whole, as a path.
fn file_and_lines(target: &str) -> Result<(&Path, Option<RangeInclusive<u64>>)> {
    let whole = Path::new(target);
    let (file, lines) = match target.rsplit_once(':') {
        Some((file, lines)) if !whole.is_file() && Path::new(file).is_file() => (file, lines),
        _ => return Ok((whole, None)),
    };
    let (first, last) = lines.split_once('-').unwrap_or((lines, lines));
    match (first.trim().parse(), last.trim().parse()) {
        (Ok(first @ 1..), Ok(last)) if first <= last => Ok((Path::new(file), Some(first..=last))),
        _ => Err(Error::new(
            format!("\"{lines}\" names no lines"),
            "Write FILE:40 or FILE:40-52.",
        )),
    }
}

fn by_lines(file: &Path, lines: Option<RangeInclusive<u64>>, graph: &Graph) -> Result<Found> {
    let mut found = Found::default();
    let (mut all_lines, mut recorded_lines) = (0, 0);
    for Hunk {
        first,
        last,
        commit,
    } in git::blame(file, lines)?
    {
        let position = commit.as_ref().and_then(|commit| graph.position(commit));
        let count = last + 1 - first;
        all_lines += count;
        if let Some(position) = position {
            recorded_lines += count;
            found.starts.insert(position);
        }
        found.lines.push(BlamedLines {
            first,
            last,
            commit,
            recorded: position.is_some(),
        });
    }
    found.answer = format!(
        "Of {} in {}, the ledger has the commit for {recorded_lines}.",
        counted(all_lines, "line"),
        file.display()
    );
    Ok(found)
}
