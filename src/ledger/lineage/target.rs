//! Telling what a target is, and which records it names.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::RangeInclusive;
use std::path::Path;

use serde::Serialize;

use super::commits::{Commits, Relative};
use super::{Reader, search};
use crate::ledger::Kind;
use crate::ledger::commit::{CommitFacts, CommittedFile};
use crate::ledger::git::{self, Hunk};
use crate::ledger::graph::Graph;
use crate::ledger::query::{PackageQuery, is_operator};
use crate::messages::error::{Error, Result};
use crate::messages::text::{self, counted};
use crate::resources::disk;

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
    /// For a commit's record, the files that the target has in place of all that the record lists.
    /// `None` stands for files that are not known.
    pub(super) files: BTreeMap<usize, Vec<Option<CommittedFile>>>,
    /// Set if the target is a commit that was found by its content.
    pub(super) relative: Option<Relative>,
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
    /// Set if the ledger has another commit with its content.
    #[serde(flatten)]
    pub(super) relative: Option<Relative>,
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
            ..Self::default()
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
    if let Ok(digest) = target.parse()
        && git::commit_named(target).is_none()
    {
        return Ok(search::by_digest(digest, reader));
    }
    if !package.starts.is_empty() || query.as_ref().is_ok_and(PackageQuery::has_bounds) {
        return Ok(package);
    }
    if let Some(commit) = git::commit_named(target) {
        return Ok(match graph.position(&commit) {
            Some(position) => Found::record(position, graph),
            None => by_content(&commit, graph),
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

/// For a commit that has no record under its own hash.
fn by_content(commit: &str, graph: &Graph) -> Found {
    let folder = Path::new(".");
    let content = CommitFacts::of(folder, commit);
    let relative = content
        .as_ref()
        .and_then(|content| Commits::new(graph, folder).relative_of(content, None));
    let Some((position, relative)) = relative else {
        return Found::nothing(format!("The ledger has no record of the commit {commit}."));
    };
    Found {
        starts: [position].into(),
        answer: format!("The history of the commit {commit}, {}.", relative.clause()),
        files: [(position, files_in(content))].into(),
        relative: Some(relative),
        ..Found::default()
    }
}

/// `None` stands for the files that are not known.
pub(super) fn files_in(content: Option<CommitFacts>) -> Vec<Option<CommittedFile>> {
    let is_partial = content
        .as_ref()
        .is_none_or(|content| content.unlisted_files > 0);
    let listed = content
        .into_iter()
        .flat_map(|content| content.files)
        .map(Some);
    listed.chain(is_partial.then_some(None)).collect()
}

fn by_lines(file: &Path, lines: Option<RangeInclusive<u64>>, graph: &Graph) -> Result<Found> {
    let (mut found, folder) = (Found::default(), disk::folder_of(file));
    let (commits, mut known) = (Commits::new(graph, folder), HashMap::new());
    let (mut all_lines, mut recorded_lines, mut related_lines) = (0, 0, 0);
    for Hunk {
        first,
        last,
        commit,
        path,
    } in git::blame(file, lines)?
    {
        let mut find = |commit: &String| {
            let committed = || CommittedFile::at(folder, commit, &path);
            let (position, relative) = match graph.position(commit) {
                Some(position) => (position, None),
                None if commits.is_empty() => return None,
                None => {
                    let (position, relative) = commits
                        .relative_of(&CommitFacts::of(folder, commit)?, committed().as_ref())?;
                    (position, Some(relative))
                }
            };
            found.starts.insert(position);
            found.files.entry(position).or_default().push(committed());
            Some(relative)
        };
        let record: Option<Option<Relative>> = commit.as_ref().and_then(|commit| {
            known
                .entry((commit.clone(), path.clone()))
                .or_insert_with(|| find(commit))
                .clone()
        });
        let count = last + 1 - first;
        all_lines += count;
        match &record {
            Some(None) => recorded_lines += count,
            Some(Some(_)) => related_lines += count,
            None => {}
        }
        found.lines.push(BlamedLines {
            first,
            last,
            commit,
            recorded: matches!(record, Some(None)),
            relative: record.flatten(),
        });
    }
    found.answer = format!(
        "Of {} in {}, the ledger has the commit for {recorded_lines}.",
        counted(all_lines, "line"),
        file.display()
    );
    if related_lines > 0 {
        found.answer += &format!(" For {related_lines}, it has a commit with the same content.");
    }
    Ok(found)
}
