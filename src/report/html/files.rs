//! The table of files.

use maud::{Markup, html};

use crate::messages::text::{counted, printable};
use crate::report::facts::file;
use crate::report::facts::tally::Standing;
use crate::verify::verdict::{File, Status, Verdict};

/// A browser lays out a table whole. If it comes in parts, those off the screen can be left out.
const ROWS_IN_A_PART: usize = 200;
/// The choices of the filter. Each is a class of the rows that it selects.
const FILTERS: [&str; 6] = [
    "blocking",
    "mismatch",
    "unverified",
    "pinned",
    "locked",
    "verified",
];

pub(super) fn table(verdict: &Verdict) -> Markup {
    html! {
        section.files {
            h2 { "Files" }
            // The script shows this.
            p.filter hidden {
                input type="search" aria-label="Filter the files"
                    placeholder="Filter by path, package, reason or hash";
                select aria-label="Status" {
                    option value="" { "any status" }
                    @for choice in FILTERS { option { (choice) } }
                }
            }
            p.count aria-live="polite" {
                (counted(verdict.files.len(), "file")) ", problems first and code before data"
            }
            @for (position, part) in file::worst_first(verdict).chunks(ROWS_IN_A_PART).enumerate() {
                div.part.later[position > 0] { table {
                    colgroup { col.status; col; col.package; }
                    thead { tr { th { "Status" } th { "Path and SHA-256" } th { "Package" } } }
                    tbody { @for file in part { (row(file)) } }
                } }
            }
        }
    }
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
