//! The part of a drafted policy that is about files: an entry for each one that blocks, or why there is none.
//!
//! What blocks is found by replaying the bundle as if the draft were approved. A file can block for a
//! second reason once its first is covered, so that is repeated with the entries drafted so far.

mod entry;
mod grouping;
mod quoting;

use std::collections::{BTreeMap, HashMap};
use std::io::{BufReader, Read};

use serde::Deserialize;

use self::entry::{Entry, Refusal};
use self::grouping::{Entries, MOST_TO_READ};
pub(crate) use self::quoting::{literal, quoted};
use crate::encoding::digest::Digest;
use crate::messages::error::Result;
use crate::messages::text::{self, counted, printable};
use crate::resources::limits;
use crate::verify::bundle::Bundle;
use crate::verify::reason::Reason;
use crate::verify::verdict::{Effect, File, Status, Verdict};

/// A file has at most one reason on disk and one in memory.
const MOST_REASONS: usize = 2;

/// Drafts for every blocking file, with each line commented out. `replay` judges the bundle under the
/// draft's publishers and the TOML tables that it is given.
pub(crate) fn for_files(
    bundle: &Bundle,
    replay: &dyn Fn(&str) -> Result<Verdict>,
) -> Result<String> {
    let contradicted = contradicted_when_made(bundle);
    let refusal = |file: &File| {
        contradicted
            .get(&(file.path.clone(), file.sha256))
            .copied()
            .or_else(|| Refusal::for_file(file))
    };
    let mut entries = Entries::new();
    let mut verdict = replay("")?;
    for _ in 0..MOST_REASONS {
        let (mut draftable, mut protected) = (Vec::new(), Vec::new());
        for file in verdict.files.iter().filter(|file| file.blocking) {
            match refusal(file) {
                None => draftable.extend(Entry::for_file(file).map(|entry| (file, entry))),
                // No excuse covers a mismatch.
                Some(_) if file.status == Status::Mismatch => {}
                Some(_) => protected.push(file),
            }
        }
        if draftable.is_empty() {
            break;
        }
        entries.extend(grouping::entries(&draftable, &protected));
        let tables: Vec<String> = entries
            .keys()
            .flat_map(|(_, entry)| entry.lines())
            .collect();
        verdict = replay(&tables.join("\n"))?;
    }

    let mut refused = BTreeMap::<String, (Refusal, Vec<&File>)>::new();
    for file in verdict.files.iter().filter(|file| file.blocking) {
        let refusal = refusal(file).unwrap_or(Refusal::NoEntryHelps);
        refused
            .entry(refusal.explanation())
            .or_insert((refusal, Vec::new()))
            .1
            .push(file);
    }
    let lines = [
        refusal_lines(&refused),
        finding_lines(&verdict),
        entry_lines(&entries),
    ]
    .concat();
    Ok(lines.iter().map(|line| printable(line) + "\n").collect())
}

/// The files that the verdict stored in the bundle calls contradicted. It was reached under the user's own
/// policy, whose pins are not known here. It is not believed: it can only keep an entry out of the draft.
fn contradicted_when_made(bundle: &Bundle) -> HashMap<(String, Option<Digest>), Refusal> {
    #[derive(Deserialize)]
    struct Stored {
        files: Vec<StoredFile>,
    }
    #[derive(Deserialize)]
    struct StoredFile {
        path: String,
        sha256: Option<Digest>,
        status: Status,
        reason: Option<String>,
    }
    let stored = bundle.stored_verdict().and_then(|reader| {
        serde_json::from_reader::<_, Stored>(BufReader::new(
            reader.ok()?.take(limits::OBSERVATION.most),
        ))
        .ok()
    });
    let contradiction = |file: StoredFile| {
        let refusal = Refusal::for_contradiction(file.status, file.reason.as_deref())?;
        Some(((file.path, file.sha256), refusal))
    };
    stored
        .into_iter()
        .flat_map(|stored| stored.files)
        .filter_map(contradiction)
        .collect()
}

/// A blank line, and then the text as an explanation.
fn paragraph(text: &str) -> Vec<String> {
    let options = textwrap::Options::new(100)
        .break_words(false)
        .initial_indent("## ")
        .subsequent_indent("## ");
    let text = printable(text);
    let lines = textwrap::wrap(
        &text,
        options.word_splitter(textwrap::WordSplitter::NoHyphenation),
    );
    [String::new()]
        .into_iter()
        .chain(lines.into_iter().map(String::from))
        .collect()
}

fn refusal_lines(refused: &BTreeMap<String, (Refusal, Vec<&File>)>) -> Vec<String> {
    let mut lines = Vec::new();
    for (refusal, files) in refused.values() {
        let count = counted(files.len(), "blocking file");
        lines.extend(paragraph(&format!(
            "No entry is drafted for {count}: {}",
            refusal.explanation()
        )));
        if files.len() <= MOST_TO_READ || !matches!(refusal, Refusal::EvidenceUnused(_)) {
            lines.extend(files.iter().map(|file| format!("##   {}", file.path)));
            continue;
        }
        // Evidence is lacking for whole packages, so those make the shorter list.
        let mut by_package = BTreeMap::<String, Vec<&str>>::new();
        for file in files {
            let package = file
                .package
                .as_ref()
                .map_or("no package".to_owned(), ToString::to_string);
            by_package.entry(package).or_default().push(&file.path);
        }
        lines.extend(
            by_package
                .iter()
                .map(|(package, paths)| format!("##   {package}: {}", text::some_of(paths, 1))),
        );
    }
    lines
}

/// What blocks without being about a file.
fn finding_lines(verdict: &Verdict) -> Vec<String> {
    let open = verdict
        .findings
        .iter()
        .filter(|finding| finding.effect != Effect::Note && finding.files.is_empty());
    open.flat_map(|finding| {
        paragraph(&format!(
            "No entry lifts {}: {}",
            finding.code, finding.message
        ))
    })
    .collect()
}

fn entry_lines(entries: &Entries) -> Vec<String> {
    let mut lines = Vec::new();
    let mut previous_reason = None;
    for ((reason, entry), files) in entries {
        if previous_reason.replace(reason) != Some(reason) {
            let advice = Reason::named(reason)
                .map(|known| format!(": {}. {}", known.meaning(), known.next_step()));
            lines.extend(paragraph(&format!(
                "Files that block as {reason}{}",
                advice.unwrap_or_default()
            )));
        }
        lines.push(String::new());
        if matches!(entry, Entry::Excuse { .. }) && *files > 1 {
            lines.push(format!("## This stands for {files} files. Unlike a pin, it also accepts other bytes and new files there."));
        }
        lines.extend(entry.lines().map(|line| format!("# {line}")));
    }
    lines
}
