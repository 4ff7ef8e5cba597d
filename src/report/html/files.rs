//! The table of files.

use maud::{Markup, html};

use crate::messages::text::{counted, printable};
use crate::report::facts;
use crate::verify::verdict::{File, Status, Verdict};

/// A browser lays out a table whole. In parts, it can leave out those that are off the screen.
const ROWS: usize = 200;

pub(super) fn table(verdict: &Verdict) -> Markup {
    html! {
        section.files {
            h2 { "Files" }
            // The script shows this.
            p.filter hidden {
                input type="search" aria-label="Filter the files" placeholder="Filter by path, package, reason or hash";
                select aria-label="Status" {
                    option value="" { "any status" }
                    @for choice in ["blocking", "mismatch", "unverified", "pinned", "verified"] { option { (choice) } }
                }
            }
            p.count aria-live="polite" { (counted(verdict.files.len(), "file")) ", problems first" }
            @for (position, part) in facts::worst_first(verdict).chunks(ROWS).enumerate() {
                div.part.later[position > 0] { table {
                    colgroup { col.status; col; col.package; }
                    thead { tr { th { "Status" } th { "Path and SHA-256" } th { "Package" } } }
                    tbody { @for file in part { (row(file)) } }
                } }
            }
        }
    }
}

fn row(file: &File) -> Markup {
    let look = match (file.status, file.blocking) {
        (Status::Mismatch, _) => "fail",
        (_, true) => "incomplete",
        (Status::Verified, _) => "pass",
        _ => "note",
    };
    let why = facts::why(file);
    html! {
        tr class={ (file.status.name()) @if file.blocking { " blocking" } } {
            td { b class=(look) { (printable(&facts::state(file))) } }
            td {
                code { (printable(&file.path)) }
                @if let Some(sha256) = file.sha256 { small { (sha256) } }
                @if !why.is_empty() { p { (printable(&why)) "." @if file.blocking { " " (facts::next_step(file)) } } }
            }
            td { @if let Some(package) = &file.package { (printable(&package.to_string())) } }
        }
    }
}
