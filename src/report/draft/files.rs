//! The part of a draft that is about files: an entry for each one that blocks, or why there is
//! none.
//!
//! What blocks is found by a trial, which replays the bundle as if the draft were approved. A file
//! can block for another reason once its first is lifted, so the trial is repeated with the entries
//! that were drafted so far.

use std::collections::{BTreeMap, HashMap};

use super::entry::{Blocker, Entry, Remedy};
use super::grouping::{self, Entries, MOST_TO_READ};
use super::refusal::{Refusal, Refusals};
use super::wording::{commented_out, explanation, list_item};
use crate::messages::error::Result;
use crate::messages::text::{self, counted};
use crate::report::facts::tally;
use crate::verify::reason::Reason;
use crate::verify::verdict::{Effect, File, Status, Verdict};

/// A file can block for its bytes on disk, for its mode, and for its pages in memory.
const MOST_REASONS: usize = 3;
/// A count names this many packages or folders.
const MOST_NAMED: usize = 10;

/// `trial` judges the bundle under the rest of the draft and the TOML tables that it is given.
pub(super) fn draft(
    refusals: &Refusals,
    trial: &dyn Fn(&str) -> Result<Verdict>,
) -> Result<String> {
    let mut entries = Entries::new();
    let mut verdict = trial("")?;
    for _ in 0..MOST_REASONS {
        let known = entries.len();
        let blockers = blockers(&verdict, refusals);
        for (entry, files) in grouping::entries(&blockers, &protected(&verdict, refusals)) {
            entries.entry(entry).or_insert(files);
        }
        if entries.len() == known {
            break;
        }
        let tables: Vec<String> = entries.keys().flat_map(Entry::lines).collect();
        verdict = trial(&tables.join("\n"))?;
    }
    // An entry that has left its file blocking would only mislead.
    for blocker in blockers(&verdict, refusals) {
        entries.remove(&blocker.entry);
    }

    let mut paragraphs = refusal_paragraphs(&verdict, refusals);
    paragraphs.extend(finding_paragraphs(&verdict));
    paragraphs.extend(entry_paragraphs(&entries));
    Ok(paragraphs
        .iter()
        .map(|lines| format!("\n{}\n", lines.join("\n")))
        .collect())
}

fn blocking_files(verdict: &Verdict) -> impl Iterator<Item = &File> {
    verdict.files.iter().filter(|file| file.blocking)
}

/// All that blocks and may get an entry.
fn blockers(verdict: &Verdict, refusals: &Refusals) -> Vec<Blocker> {
    let files = blocking_files(verdict).filter(|file| refusals.of(file).is_none());
    let missing = verdict.missing.iter().filter(|missing| missing.blocking);
    // A project is checked out in many places, so its files go by their paths within it.
    let launch = verdict
        .subject
        .launch
        .as_ref()
        .filter(|_| verdict.subject.imports.is_some());
    let project = launch.map(|launch| launch.working_folder.as_bytes());
    (files.filter_map(|file| Some(Blocker::of_file(file)?.within(project))))
        .chain(missing.filter_map(Blocker::of_missing))
        .collect()
}

/// The paths that an excuse for a folder must not reach. A mismatch is not among them, because no
/// excuse covers one.
fn protected(verdict: &Verdict, refusals: &Refusals) -> Vec<Vec<u8>> {
    blocking_files(verdict)
        .filter(|file| file.status != Status::Mismatch && refusals.of(file).is_some())
        .map(File::path_bytes)
        .collect()
}

/// The files that block even under the whole draft.
fn refusal_paragraphs(verdict: &Verdict, refusals: &Refusals) -> Vec<Vec<String>> {
    let mut refused: HashMap<Refusal, Vec<&File>> = HashMap::new();
    for file in blocking_files(verdict) {
        let refusal = refusals.of(file).unwrap_or(Refusal::NoEntryHelps);
        refused.entry(refusal).or_default().push(file);
    }
    let mut refused: Vec<_> = refused.into_iter().collect();
    refused.sort_by_cached_key(|(refusal, _)| refusal.explanation());

    let paragraph = |(refusal, files): (Refusal, Vec<&File>)| {
        let (count, why) = (counted(files.len(), "blocking file"), refusal.explanation());
        let mut lines = explanation(&format!("No entry is drafted for {count}: {why}"));
        // Evidence is lacking for whole packages, so those make the shorter list.
        match refusal {
            Refusal::EvidenceUnused(_)
                if files.len() > MOST_TO_READ || files.iter().all(|file| file.imported) =>
            {
                lines.extend(list_by_package(&files))
            }
            Refusal::ArchiveNotKept => {
                lines.push(list_item(&tally::by_package(&files, MOST_NAMED)))
            }
            Refusal::NoLock => lines.push(list_item(&tally::by_folder(&files, MOST_NAMED))),
            _ => lines.extend(files.iter().map(|file| list_item(&file.path))),
        }
        lines
    };
    refused.into_iter().map(paragraph).collect()
}

fn list_by_package(files: &[&File]) -> Vec<String> {
    let mut by_package: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for file in files {
        let package = file
            .package
            .as_ref()
            .map_or("no package".to_owned(), ToString::to_string);
        by_package.entry(package).or_default().push(&file.path);
    }
    by_package
        .iter()
        .map(|(package, paths)| list_item(&format!("{package}: {}", text::some_of(paths, 1))))
        .collect()
}

/// What blocks without being about an observed file.
fn finding_paragraphs(verdict: &Verdict) -> impl Iterator<Item = Vec<String>> {
    (verdict.findings.iter())
        .filter(|finding| finding.effect != Effect::Note && finding.files.is_empty())
        .map(|finding| {
            explanation(&format!(
                "No entry lifts {}: {}",
                finding.code, finding.message
            ))
        })
}

fn entry_paragraphs(entries: &Entries) -> Vec<Vec<String>> {
    let mut sorted: Vec<(&Entry, &usize)> = entries.iter().collect();
    sorted.sort_by_key(|(entry, _)| entry.sort_key());
    let (mut paragraphs, mut previous_reason) = (Vec::new(), None);
    for (entry, files) in sorted {
        let reason = entry.reason;
        if previous_reason.replace(reason) != Some(reason) {
            paragraphs.push(explanation(&format!(
                "Files that block as {}: {}. {}",
                reason.name(),
                reason.meaning(),
                reason.next_step()
            )));
        }
        let mut lines = Vec::new();
        if entry.remedy == Remedy::Excuse && *files > 1 {
            let risk = match reason {
                Reason::Missing => "It also accepts that more files go missing there.",
                _ => "Unlike a pin, it also accepts other bytes and new files there.",
            };
            lines.extend(explanation(&format!(
                "This stands for {files} files. {risk}"
            )));
        }
        lines.extend(entry.lines().map(|line| commented_out(&line)));
        paragraphs.push(lines);
    }
    paragraphs
}
