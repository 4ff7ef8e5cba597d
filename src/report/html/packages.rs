//! The table by package, which stands for the files where those are too many to read.

use maud::{Markup, html};

use super::article::count_tag;
use crate::messages::text::{counted, printable};
use crate::report::facts::tally::{self, Tally};
use crate::verify::verdict::{File, Status, Verdict};

pub(super) fn table(verdict: &Verdict) -> Markup {
    let packages = tally::packages(&verdict.files);
    let unpackaged = Vec::from_iter(verdict.files.iter().filter(|file| file.package.is_none()));
    let (count, unpackaged) = (
        packages.len(),
        (!unpackaged.is_empty()).then_some((None, unpackaged)),
    );
    let packages = packages
        .into_iter()
        .map(|(package, files)| (Some(package), files));
    let mut rows = Vec::from_iter(unpackaged.into_iter().chain(packages));
    rows.sort_by_cached_key(|(_, files)| {
        let rank = |file: &&File| {
            (
                file.status != Status::Mismatch,
                !file.blocking,
                !file.code || file.status == Status::Verified,
            )
        };
        files.iter().map(rank).min()
    });
    html! {
        section.packages {
            h2 { "Packages" }
            p.faint { (counted(count, "package")) ", problems first" }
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
