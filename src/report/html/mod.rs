//! Verdicts as one self-contained page, to archive and print. It works without its script, and is
//! not allowed to load anything.

mod article;
mod calendar;
mod chains;
mod files;
mod fleet;
mod listing;
mod packages;

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{DOCTYPE, PreEscaped, html};

use self::fleet::Articles;
use super::Results;
use super::facts::{headline, record};
use super::fleet::Fleet;
use crate::encoding::digest::Digest;
use crate::messages::text::printable;
use crate::verify::verdict::Verdict;

const STYLE: &str = include_str!("style.css");
const SCRIPT: &str = include_str!("filter.js");

pub(super) fn render(results: Results<'_>, out: &mut dyn Write) -> io::Result<()> {
    match (results.overview(), results.whole) {
        (Some(overview), whole) => page(&fleet::title(overview), out, |out| {
            let whole = if results.has_pages { whole } else { &[] };
            let articles = if whole.is_empty() {
                Articles::None
            } else {
                Articles::Follow
            };
            write!(out, "{}", fleet::overview(overview, articles).0)?;
            let mut verdicts = whole.iter().flatten().enumerate();
            verdicts.try_for_each(|(position, verdict)| article::write(verdict, position, out))
        }),
        (None, whole) => whole.iter().flatten().try_for_each(|verdict| {
            let title = format!("{}: {}", headline::outcome(verdict), title(verdict));
            page(&title, out, |out| article::write(verdict, 0, out))
        }),
    }
}

pub(crate) fn fleet_page(fleet: &Fleet, out: &mut dyn Write) -> io::Result<()> {
    page(&fleet::title(fleet), out, |out| {
        write!(out, "{}", fleet::overview(fleet, Articles::None).0)
    })
}

fn page(
    title: &str,
    out: &mut dyn Write,
    body: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let head = html! {
        head {
            meta charset="utf-8";
            meta http-equiv="Content-Security-Policy" content=(content_security_policy());
            meta name="viewport" content="width=device-width, initial-scale=1";
            title { "distproof " (printable(title)) }
            style { (PreEscaped(STYLE)) }
        }
    };
    write!(out, r#"{}<html lang="en">{}<body>"#, DOCTYPE.0, head.0)?;
    body(out)?;
    writeln!(out, "<script>{SCRIPT}</script></body></html>")
}

/// Allows the page's own style and script, and nothing else.
fn content_security_policy() -> String {
    let [style, script] =
        [STYLE, SCRIPT].map(|text| BASE64_STANDARD.encode(Digest::of(text.as_bytes()).bytes()));
    format!("default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'")
}

fn title(verdict: &Verdict) -> String {
    match headline::command_failure(verdict) {
        Some(failure) => format!("{}; {failure}", record::title(verdict)),
        None => record::title(verdict),
    }
}
