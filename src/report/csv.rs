//! Verdicts for a spreadsheet: a row for each file, and then for all that qualifies them.

use std::io::{self, Write};

use super::{Replayed, facts};
use crate::messages::text::printable;
use crate::verify::verdict::{File, Verdict};

#[derive(Default, serde::Serialize)]
struct Row {
    /// `file`, `scope`, `finding`, `not-covered`, `label` or `error`.
    record: &'static str,
    path: Cell,
    status: &'static str,
    reason: Cell,
    blocking: Option<bool>,
    required: Option<bool>,
    code: Option<bool>,
    package: Cell,
    version: Cell,
    architecture: Cell,
    purl: Cell,
    sha256: Cell,
    size: Option<u64>,
    member: Cell,
    memory: Cell,
    detail: Cell,
    outcome: &'static str,
    bundle: Cell,
}

/// Text that a spreadsheet does not take for a formula, even where it splits cells at semicolons.
#[derive(Default, serde::Serialize)]
struct Cell(String);

fn cell(text: impl ToString) -> Cell {
    let guard = |part: &str| {
        let is_formula = part
            .trim_start_matches(|first: char| first.is_whitespace() || first == '"')
            .starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
        format!("{}{part}", if is_formula { "'" } else { "" })
    };
    Cell(
        printable(&text.to_string())
            .split(';')
            .map(guard)
            .collect::<Vec<_>>()
            .join(";"),
    )
}

fn optional(text: Option<impl ToString>) -> Cell {
    text.map(cell).unwrap_or_default()
}

fn of_file(file: &File) -> Row {
    let package = file.package.as_ref();
    Row {
        record: "file",
        path: cell(&file.path),
        status: file.status.name(),
        reason: optional(file.reason.as_ref()),
        blocking: Some(file.blocking),
        required: Some(file.required),
        code: Some(file.code),
        package: optional(package.map(|package| &package.name)),
        version: optional(package.map(|package| &package.version)),
        architecture: optional(package.map(|package| &package.architecture)),
        purl: optional(package.map(|package| &package.purl)),
        sha256: optional(file.sha256),
        size: file.size,
        member: optional(file.member.as_ref()),
        memory: optional(file.memory.as_ref()),
        detail: cell(facts::why(file)),
        ..Row::default()
    }
}

fn rows(verdict: &Verdict) -> impl Iterator<Item = Row> {
    let remark = |record: &'static str, detail: &str| Row {
        record,
        detail: cell(detail),
        ..Row::default()
    };
    let findings = verdict.findings.iter().map(move |finding| Row {
        reason: cell(&finding.code),
        blocking: Some(finding.effect != crate::verify::verdict::Effect::Note),
        ..remark("finding", &finding.message)
    });
    (facts::worst_first(verdict).into_iter().map(of_file))
        .chain([remark("scope", &verdict.scope)])
        .chain(findings)
        .chain(
            verdict
                .not_covered
                .iter()
                .map(move |limit| remark("not-covered", limit)),
        )
        .chain(
            verdict
                .labels
                .iter()
                .map(move |(key, value)| remark("label", &format!("{key}={value}"))),
        )
        .map(|row| Row {
            outcome: verdict.outcome.name(),
            bundle: cell(
                verdict
                    .bundle
                    .path
                    .clone()
                    .unwrap_or_else(|| format!("sha256:{}", verdict.bundle.sha256)),
            ),
            ..row
        })
}

pub(super) fn render(results: &[Replayed], out: &mut dyn Write) -> io::Result<()> {
    let mut table = csv::WriterBuilder::new()
        .terminator(csv::Terminator::CRLF)
        .from_writer(out);
    for result in results {
        match result {
            Ok(verdict) => rows(verdict).try_for_each(|row| table.serialize(row))?,
            Err(unread) => table.serialize(Row {
                record: "error",
                detail: cell(&unread.error),
                bundle: cell(&unread.path),
                ..Row::default()
            })?,
        }
    }
    table.flush()
}
