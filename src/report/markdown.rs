//! A verdict for a job summary or a pull request, in GitHub's Markdown.

use std::io::{self, Write};

use super::{Layout, Replayed, facts};
use crate::messages::text::{counted, printable};
use crate::verify::verdict::{Effect, File, Status, Verdict};

/// GitHub drops a job summary over 1 MiB, so beyond this many, verified files are only counted.
const MOST_VERIFIED: usize = 2_000;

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
            return writeln!(
                out,
                "## ERROR: {}\n\nCould not be replayed: {}\n",
                inert(&unread.path),
                inert(&unread.error.to_string())
            );
        }
    };
    let outcome = verdict.outcome.name().to_uppercase();
    writeln!(
        out,
        "## distproof: {outcome}, {}{}\n",
        facts::counts(&verdict.summary),
        facts::failure(verdict)
    )?;
    verdict
        .bundle
        .path
        .iter()
        .try_for_each(|path| writeln!(out, "Bundle: {}\n", inert(path)))?;
    writeln!(out, "{}\n", inert(&verdict.scope))?;
    list(out, "Problems", findings(verdict, false))?;
    list(
        out,
        "Not covered",
        verdict.not_covered.iter().map(|limit| inert(limit)),
    )?;

    let (verified, others): (Vec<&File>, Vec<&File>) = facts::worst_first(verdict)
        .into_iter()
        .partition(|file| file.status == Status::Verified && !file.blocking);
    if !others.is_empty() {
        writeln!(
            out,
            "### Not verified\n\n| file | status | package | why |\n| --- | --- | --- | --- |"
        )?;
        others
            .iter()
            .try_for_each(|file| row(out, file, &facts::why(file)))?;
        writeln!(out)?;
    }
    if !verified.is_empty() && !layout.brief && verified.len() <= MOST_VERIFIED {
        writeln!(
            out,
            "<details><summary>{} verified</summary>\n",
            counted(verified.len(), "file")
        )?;
        writeln!(
            out,
            "| file | status | package | signed in |\n| --- | --- | --- | --- |"
        )?;
        let title = |file: &File| {
            file.chain
                .and_then(|chain| verdict.chains.get(chain))
                .map_or("", |chain| &chain.title)
        };
        verified
            .iter()
            .try_for_each(|file| row(out, file, title(file)))?;
        writeln!(out, "\n</details>\n")?;
    }
    list(out, "Notes", findings(verdict, true))?;
    list(
        out,
        "Supplied labels",
        verdict
            .labels
            .iter()
            .map(|(key, value)| format!("label {}={}", inert(key), inert(value))),
    )?;
    list(
        out,
        "Taken on trust",
        facts::assumptions(verdict)
            .iter()
            .map(|assumption| inert(assumption)),
    )?;
    let record = facts::of_run(&verdict.subject)
        .into_iter()
        .chain(facts::identities(verdict));
    list(
        out,
        "Record",
        record.map(|(name, value)| format!("{name}: {}", inert(&value))),
    )
}

fn findings(verdict: &Verdict, notes: bool) -> impl Iterator<Item = String> {
    let wanted = verdict
        .findings
        .iter()
        .filter(move |finding| (finding.effect == Effect::Note) == notes);
    wanted.map(|finding| format!("**{}**: {}", inert(&finding.code), inert(&finding.message)))
}

fn list(out: &mut dyn Write, heading: &str, items: impl Iterator<Item = String>) -> io::Result<()> {
    let items: String = items.map(|item| format!("- {item}\n")).collect();
    if items.is_empty() {
        Ok(())
    } else {
        writeln!(out, "### {heading}\n\n{items}")
    }
}

fn row(out: &mut dyn Write, file: &File, last: &str) -> io::Result<()> {
    let (package, mark) = (
        file.package
            .as_ref()
            .map(ToString::to_string)
            .unwrap_or_default(),
        if file.blocking { "**" } else { "" },
    );
    writeln!(
        out,
        "| {} | {mark}{}{mark} | {} | {} |",
        inert(&file.path),
        inert(&facts::state(file)),
        inert(&package),
        inert(last)
    )
}
