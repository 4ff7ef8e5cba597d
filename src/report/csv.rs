//! Verdicts for a spreadsheet: a row for each file, and then rows for the scope, the findings,
//! what is not covered and the labels.

use std::io::{self, Write};

use super::Replayed;
use super::facts::file;
use crate::messages::text::printable;
use crate::verify::verdict::{Effect, File, Verdict};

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
pub(crate) struct Cell(String);

pub(crate) fn cell(text: impl ToString) -> Cell {
    let guard = |part: &str| {
        let is_formula = part
            .trim_start_matches(|first: char| first.is_whitespace() || first == '"')
            .starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
        format!("{}{part}", if is_formula { "'" } else { "" })
    };
    let text = printable(&text.to_string());
    Cell(Vec::from_iter(text.split(';').map(guard)).join(";"))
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
        detail: cell(file::why(file)),
        ..Row::default()
    }
}

fn rows(verdict: &Verdict) -> impl Iterator<Item = Row> {
    let remark = |record: &'static str, detail: &str| Row {
        record,
        detail: cell(detail),
        ..Row::default()
    };
    let files = file::worst_first(verdict).into_iter().map(of_file);
    let findings = verdict.findings.iter().map(move |finding| Row {
        reason: cell(&finding.code),
        blocking: Some(finding.effect != Effect::Note),
        ..remark("finding", &finding.message)
    });
    let limits = verdict
        .not_covered
        .iter()
        .map(move |limit| remark("not-covered", limit));
    let labels = verdict.labels.iter();
    let labels = labels.map(move |(key, value)| remark("label", &format!("{key}={value}")));
    let bundle = match &verdict.bundle.path {
        Some(path) => path.clone(),
        None => format!("sha256:{}", verdict.bundle.sha256),
    };
    files
        .chain([remark("scope", &verdict.scope)])
        .chain(findings)
        .chain(limits)
        .chain(labels)
        .map(move |row| Row {
            outcome: verdict.outcome.name(),
            bundle: cell(&bundle),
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
