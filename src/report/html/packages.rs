//! The table by package, which stands for the files where those are too many to read.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::article::count_tag;
use crate::messages::text::{counted, printable};
use crate::report::facts::tally::Tally;
use crate::verify::verdict::{File, Package, Status, Verdict};

pub(super) fn table(verdict: &Verdict) -> Markup {
    let mut by_package: BTreeMap<Option<&Package>, Vec<&File>> = BTreeMap::new();
    for file in &verdict.files {
        by_package
            .entry(file.package.as_ref())
            .or_default()
            .push(file);
    }
    let packages = by_package.keys().flatten().count();
    let mut rows = Vec::from_iter(by_package);
    rows.sort_by_cached_key(|(_, files)| {
        let rank = |file: &&File| {
            (
                file.status != Status::Mismatch,
                !file.blocking,
                file.status == Status::Verified,
            )
        };
        files.iter().map(rank).min()
    });
    html! {
        section.packages {
            h2 { "Packages" }
            p.faint { (counted(packages, "package")) ", problems first" }
            table {
                thead { tr { th { "Package" } th { "Version" } th { "Files" } } }
                tbody { @for (package, files) in rows { tr {
                    @match package {
                        Some(package) => {
                            td { (printable(&package.name)) span.faint { " " (printable(&package.architecture)) } }
                            td { code { (printable(&package.version)) } }
                        }
                        None => td.faint colspan="2" { "in no package" },
                    }
                    td { @for count in &Tally::of(files).0 { (count_tag(count)) " " } }
                } } }
            }
        }
    }
}
