//! A verdict's files, in tables.

use super::page::{Page, inert};
use crate::messages::text::counted;
use crate::report::Detail;
use crate::report::facts::file;
use crate::report::facts::tally::{self, Standing};
use crate::verify::verdict::{File, Verdict};

/// Beyond this many, verified or locked files are only counted, unless all are asked for.
const MOST_PROVED: usize = 2_000;
/// A count names this many packages, and sums the others.
const MOST_PACKAGES: usize = 10;

/// Blocking files and code that is not verified are in plain view. The rest is counted by package,
/// with its table folded away.
pub(super) fn write(page: &mut Page, verdict: &Verdict, detail: Detail) {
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
        page.heading("### Blocking files");
        table(page, &blocking, "why", file::why);
    }
    if !accepted_code.is_empty() || !accepted_data.is_empty() {
        page.heading("### Not verified, and not blocking");
        table(page, &accepted_code, "why", file::why);
        counts(page, &accepted_data, "data file");
        folded_table(page, &accepted_data, "why", file::why);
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
    proved_files(page, ["Locked", "locked in"], &locked, detail, locked_in);
    proved_files(
        page,
        ["Verified", "signed in"],
        &verified,
        detail,
        signed_in,
    );
}

fn proved_files(
    page: &mut Page,
    [heading, last_heading]: [&str; 2],
    files: &[&File],
    detail: Detail,
    last_cell: impl Fn(&File) -> String,
) {
    if files.is_empty() {
        return;
    }
    page.heading(&format!("### {heading}"));
    let (code, data): (Vec<&File>, Vec<&File>) = files.iter().partition(|file| file.code);
    counts(page, &code, "code file");
    counts(page, &data, "data file");
    match detail {
        Detail::Brief => {}
        Detail::Usual if files.len() > MOST_PROVED => {}
        Detail::Usual | Detail::Full => folded_table(page, files, last_heading, last_cell),
    }
}

fn counts(page: &mut Page, files: &[&File], noun: &str) {
    if !files.is_empty() {
        let packages = inert(&tally::by_package(files, MOST_PACKAGES));
        page.paragraph(format!("{}: {packages}", counted(files.len(), noun)));
    }
}

fn folded_table(
    page: &mut Page,
    files: &[&File],
    last_heading: &str,
    last_cell: impl Fn(&File) -> String,
) {
    if !files.is_empty() {
        page.heading(&format!(
            "<details><summary>Show {}</summary>",
            counted(files.len(), "file")
        ));
        table(page, files, last_heading, last_cell);
        page.heading("</details>");
    }
}

fn table(
    page: &mut Page,
    files: &[&File],
    last_heading: &str,
    last_cell: impl Fn(&File) -> String,
) {
    let row = |file: &&File| {
        let package = file
            .package
            .as_ref()
            .map(ToString::to_string)
            .unwrap_or_default();
        let [path, state, package, last] =
            [&file.path, &file::state(file), &package, &last_cell(file)].map(|cell| inert(cell));
        let bold = if file.blocking { "**" } else { "" };
        [path, format!("{bold}{state}{bold}"), package, last]
    };
    page.table(
        ["file", "status", "package", last_heading],
        files.iter().map(row),
    );
}
