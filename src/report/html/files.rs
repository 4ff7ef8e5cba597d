//! The table of files.

use std::io::{self, Write};

use maud::{Markup, html};

use super::listing;
use crate::messages::text::{counted, printable};
use crate::report::facts::file;
use crate::report::facts::tally::Standing;
use crate::verify::verdict::{File, Status, Verdict};

/// With more files than this, the page has a table by package, and a print has only the files that
/// need attention, up to this many.
pub(super) const MOST_PRINTED: usize = 100;
const COLUMNS: [(&str, &str); 3] = [
    ("status", "Status"),
    ("", "Path and SHA-256"),
    ("package", "Package"),
];
/// The choices of the filter. Each is a class of the rows that it selects.
const FILTERS: [&str; 6] = [
    "blocking",
    "mismatch",
    "unverified",
    "pinned",
    "locked",
    "verified",
];

/// The parts are written one by one, since together they can take hundreds of megabytes.
pub(super) fn write_table(verdict: &Verdict, out: &mut dyn Write) -> io::Result<()> {
    let files = file::worst_first(verdict);
    let is_printed = |file: &&&File| {
        files.len() <= MOST_PRINTED
            || file.blocking
            || (file.code && !Standing::of(file).is_proved())
    };
    let (printed, optional) = files.split_at(
        files
            .iter()
            .take(MOST_PRINTED)
            .take_while(is_printed)
            .count(),
    );
    let top = html! {
        h2 { "Files" }
        (listing::controls("files", "Filter by path, package, reason or hash", &FILTERS))
        p.count aria-live="polite" {
            (counted(files.len(), "file")) ", problems first and code before data"
        }
        (listing::print_choice(optional.len(), "file"))
    };
    write!(out, r#"<section class="listing files">{}"#, top.0)?;
    for part in listing::parts(printed, optional) {
        write!(out, "{}", part.table(&COLUMNS, |file| row(file)).0)?;
    }
    write!(out, "</section>")
}

/// The class that gives files of a standing their colour. Only verified files are green.
pub(super) fn colour(standing: Standing) -> &'static str {
    match standing {
        Standing::Blocking => "incomplete",
        Standing::Verified => "pass",
        Standing::Locked => "by-lock",
        Standing::Pinned | Standing::Excused | Standing::NotRequired => "note",
    }
}

fn row(file: &File) -> Markup {
    let is_mismatch = file.status == Status::Mismatch;
    let colour = if is_mismatch {
        "fail"
    } else {
        colour(Standing::of(file))
    };
    let why = file::why(file);
    html! {
        tr class={ (file.status.name()) @if file.blocking { " blocking" } } {
            td {
                b class=(colour) { (printable(&file::state(file))) }
                small { @if file.code { "code" } @else { "data" } }
            }
            td {
                code { (printable(&file.path)) }
                @if let Some(sha256) = file.sha256 { small { (sha256) } }
                @if !why.is_empty() {
                    p { (printable(&why)) "." @if file.blocking { " " (printable(file.advice())) } }
                }
            }
            td { @if let Some(package) = &file.package { (printable(&package.to_string())) } }
        }
    }
}
