//! A verdict for a job summary or a pull request, in GitHub's Markdown.

use std::io::{self, Write};

use super::facts::tally::{self, Standing};
use super::facts::{file, findings, headline, locks, provenance, record, signature, trust};
use super::{Detail, Layout, Replayed};
use crate::messages::text::{counted, printable};
use crate::verify::verdict::{Effect, File, Finding, Verdict};

/// GitHub drops a job summary over 1 MiB. So beyond this many, verified or locked files are only
/// counted, unless all are asked for.
const MOST_PROVED: usize = 2_000;
/// A count names this many packages, and sums the others.
const MOST_PACKAGES: usize = 10;

/// Text that no renderer takes for markup, a link or the end of a table's cell.
pub(crate) fn inert(text: &str) -> String {
    let characters: Vec<char> = printable(text).chars().collect();
    let mut inert = String::with_capacity(text.len());
    for (position, character) in characters.iter().enumerate() {
        let (before, after) = (&characters[..position], &characters[position + 1..]);
        let in_a_word = before
            .last()
            .zip(after.first())
            .is_some_and(|(left, right)| left.is_alphanumeric() && right.is_alphanumeric());
        match character {
            '<' => inert += "&lt;",
            '>' => inert += "&gt;",
            '&' => inert += "&amp;",
            '|' => inert += "&#124;",
            '_' if in_a_word => inert.push('_'),
            '\\' | '`' | '*' | '_' | '[' | ']' | '#' | '~' | '$' | '@' => {
                inert.extend(['\\', *character])
            }
            ':' if after.starts_with(&['/', '/']) => inert += "\\:",
            '.' if before.ends_with(&['w'; 3]) => inert += "\\.",
            _ => inert.push(*character),
        }
    }
    inert
}

pub(super) fn render(result: &Replayed, layout: Layout, out: &mut dyn Write) -> io::Result<()> {
    let verdict = match result {
        Ok(verdict) => verdict,
        Err(unread) => {
            let (path, error) = (inert(&unread.path), inert(&unread.error.to_string()));
            return writeln!(out, "## ERROR: {path}\n\nCould not be replayed: {error}\n");
        }
    };
    writeln!(out, "## distproof: {}\n", inert(&headline::plain(verdict)))?;
    if let Some(warning) = trust::custody_warning(verdict) {
        writeln!(out, "> **{}**\n", inert(&warning))?;
    }
    if let Some(path) = &verdict.bundle.path {
        writeln!(out, "Bundle: {}\n", inert(path))?;
    }
    writeln!(out, "{}\n", inert(&verdict.scope))?;
    for (heading, problems) in findings::problems(verdict) {
        list(out, heading, problems.into_iter().map(finding))?;
    }
    files(out, verdict, layout.detail)?;
    chains(out, verdict)?;
    list(
        out,
        "Not covered",
        verdict.not_covered.iter().map(|limit| inert(limit)),
    )?;
    list(
        out,
        "Notes",
        findings::with_effect(verdict, Effect::Note)
            .into_iter()
            .map(finding),
    )?;
    let labels = verdict
        .labels
        .iter()
        .map(|(key, value)| inert(&format!("label {key}={value}")));
    list(out, "Supplied labels", labels)?;
    list(
        out,
        "Taken on trust",
        trust::assumptions(verdict).iter().map(|text| inert(text)),
    )?;
    let fields = record::fields(verdict).into_iter();
    list(
        out,
        "Record",
        fields.map(|(name, value)| format!("{name}: {}", inert(&value))),
    )
}

fn finding(finding: &Finding) -> String {
    format!("**{}**: {}", inert(&finding.code), inert(&finding.message))
}

/// Writes nothing if there is no item.
fn list(out: &mut dyn Write, heading: &str, items: impl Iterator<Item = String>) -> io::Result<()> {
    let items: String = items.map(|item| format!("- {item}\n")).collect();
    if items.is_empty() {
        return Ok(());
    }
    writeln!(out, "### {heading}\n\n{items}")
}

fn chains(out: &mut dyn Write, verdict: &Verdict) -> io::Result<()> {
    let chains = signature::alike(verdict)
        .into_iter()
        .filter(|alike| locks::has_signed_text(alike.first))
        .map(|alike| {
            let (chain, mut lines) = (alike.first, vec![inert(&signature::of_chains(&alike))]);
            lines.extend(
                chain
                    .signers
                    .iter()
                    .map(|signer| inert(&signature::describe(signer))),
            );
            lines.join("\n  - ")
        });
    list(out, "Signed metadata", chains)?;
    let attestations = provenance::describe(verdict)
        .into_iter()
        .map(|(title, facts)| {
            Vec::from_iter([title].iter().chain(&facts).map(|line| inert(line))).join("\n  - ")
        });
    list(out, "Provenance", attestations)?;
    list(
        out,
        "Locks",
        locks::describe(verdict).iter().map(|lock| inert(lock)),
    )
}

/// Blocking files and code that is not verified are in plain view. The rest is counted by package,
/// with its table folded away.
fn files(out: &mut dyn Write, verdict: &Verdict, detail: Detail) -> io::Result<()> {
    let [
        mut blocking,
        mut accepted_code,
        mut accepted_data,
        mut locked,
        mut verified,
    ] = [const { vec![] }; 5];
    for file in file::worst_first(verdict) {
        match Standing::of(file) {
            Standing::Blocking => blocking.push(file),
            Standing::Verified => verified.push(file),
            Standing::Locked => locked.push(file),
            _ if file.code => accepted_code.push(file),
            _ => accepted_data.push(file),
        }
    }
    if !blocking.is_empty() {
        writeln!(out, "### Blocking files\n")?;
        table(out, &blocking, "why", file::why)?;
    }
    if !accepted_code.is_empty() || !accepted_data.is_empty() {
        writeln!(out, "### Not verified, and not blocking\n")?;
        table(out, &accepted_code, "why", file::why)?;
        counts(out, &accepted_data, "data file")?;
        folded_table(out, &accepted_data, "why", file::why)?;
    }
    let locked_in = |file: &File| {
        let lock = file.lock.and_then(|position| verdict.locks.get(position));
        lock.map(|lock| lock.file.clone()).unwrap_or_default()
    };
    let signed_in = |file: &File| {
        let chain = file.chain.and_then(|position| verdict.chains.get(position));
        let by_builder = file
            .builder
            .as_ref()
            .map(|name| format!("provenance by {name}"));
        by_builder
            .or(chain.map(|chain| chain.title.clone()))
            .unwrap_or_default()
    };
    proved_files(out, ["Locked", "locked in"], &locked, detail, locked_in)?;
    proved_files(out, ["Verified", "signed in"], &verified, detail, signed_in)
}

fn proved_files(
    out: &mut dyn Write,
    [heading, last_heading]: [&str; 2],
    files: &[&File],
    detail: Detail,
    last_cell: impl Fn(&File) -> String,
) -> io::Result<()> {
    if files.is_empty() {
        return Ok(());
    }
    writeln!(out, "### {heading}\n")?;
    let (code, data): (Vec<&File>, Vec<&File>) = files.iter().partition(|file| file.code);
    counts(out, &code, "code file")?;
    counts(out, &data, "data file")?;
    match detail {
        Detail::Brief => Ok(()),
        Detail::Usual if files.len() > MOST_PROVED => Ok(()),
        Detail::Usual | Detail::Full => folded_table(out, files, last_heading, last_cell),
    }
}

fn counts(out: &mut dyn Write, files: &[&File], noun: &str) -> io::Result<()> {
    if files.is_empty() {
        return Ok(());
    }
    let packages = inert(&tally::by_package(files, MOST_PACKAGES));
    writeln!(out, "{}: {packages}\n", counted(files.len(), noun))
}

fn folded_table(
    out: &mut dyn Write,
    files: &[&File],
    last_heading: &str,
    last_cell: impl Fn(&File) -> String,
) -> io::Result<()> {
    if files.is_empty() {
        return Ok(());
    }
    writeln!(
        out,
        "<details><summary>Show {}</summary>\n",
        counted(files.len(), "file")
    )?;
    table(out, files, last_heading, last_cell)?;
    writeln!(out, "</details>\n")
}

fn table(
    out: &mut dyn Write,
    files: &[&File],
    last_heading: &str,
    last_cell: impl Fn(&File) -> String,
) -> io::Result<()> {
    if files.is_empty() {
        return Ok(());
    }
    writeln!(
        out,
        "| file | status | package | {last_heading} |\n| --- | --- | --- | --- |"
    )?;
    for file in files {
        let package = file
            .package
            .as_ref()
            .map(ToString::to_string)
            .unwrap_or_default();
        let [path, state, package, last] =
            [&file.path, &file::state(file), &package, &last_cell(file)].map(|cell| inert(cell));
        let bold = if file.blocking { "**" } else { "" };
        writeln!(out, "| {path} | {bold}{state}{bold} | {package} | {last} |")?;
    }
    writeln!(out)
}
