//! The picture of each chain, from keys to files.

use std::collections::HashMap;

use maud::{Markup, html};

use crate::messages::text::{counted, printable};
use crate::report::links::{self, Link, State};
use crate::verify::verdict::{Archive, File, Index, Verdict};

const HEADINGS: [&str; 5] = [
    "Signing keys",
    "Signed metadata",
    "Package index",
    "Archives",
    "Files",
];

pub(super) fn picture(verdict: &Verdict) -> Markup {
    let mut by_package: HashMap<_, Vec<&File>> = HashMap::new();
    for file in &verdict.files {
        by_package
            .entry(file.package.as_ref().map(|package| package.identity()))
            .or_default()
            .push(file);
    }
    let mut rows: Vec<[Link; 5]> = Vec::new();
    let mut on_a_chain = vec![false; verdict.files.len()];
    for (position, chain) in verdict.chains.iter().enumerate() {
        let indexes: Vec<Option<&Index>> = if chain.indexes.is_empty() {
            vec![None]
        } else {
            chain.indexes.iter().map(Some).collect()
        };
        for index in indexes {
            let archives: Vec<&Archive> = index.iter().flat_map(|index| &index.archives).collect();
            let files = archives
                .iter()
                .filter_map(|archive| by_package.get(&Some(archive.package.identity())))
                .flatten();
            let files: Vec<&File> = files
                .filter(|file| file.chain.is_none_or(|own| own == position))
                .copied()
                .collect();
            files.iter().for_each(|file| on_a_chain[file.id] = true);
            rows.push(links::of(verdict, chain, index, &archives, &files));
        }
    }
    rows.sort_by_key(|links| links.iter().map(|link| link.state).min());
    let loose = on_a_chain.iter().filter(|is_on| !**is_on).count();
    html! {
        @for links in &rows {
            ol.chain { @for (link, heading) in links.iter().zip(HEADINGS) { (link_box(link, heading)) } }
        }
        @if loose > 0 { p { "No chain leads to " (counted(loose, "file")) ". The table of files says why." } }
    }
}

/// The state is said in words and a sign too, for print and for those who cannot tell the colours.
fn link_box(link: &Link, heading: &str) -> Markup {
    let (class, sign) = match link.state {
        State::Holds => ("pass", "✓"),
        State::Open => ("incomplete", "?"),
        State::Broken => ("fail", "✗"),
        State::NotReached => ("unreached", "–"),
    };
    html! {
        li class=(class) {
            h3 { (heading) }
            p.state { (sign) " " (link.state.words()) }
            @for fact in &link.facts { p { (printable(fact)) } }
        }
    }
}
