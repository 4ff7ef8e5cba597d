//! Verdicts as one self-contained page, to archive and print. It works without its script, and is
//! not allowed to load anything.

mod article;
mod chains;
mod files;

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::Replayed;
use super::facts::{headline, record};
use crate::encoding::digest::Digest;
use crate::messages::text::{counted, printable};
use crate::verify::verdict::Verdict;

const STYLE: &str = include_str!("style.css");
const SCRIPT: &str = include_str!("filter.js");

pub(super) fn render(results: &[Replayed], out: &mut dyn Write) -> io::Result<()> {
    let only_verdict = match results {
        [Ok(verdict)] => Some(verdict),
        _ => None,
    };
    let title = match only_verdict {
        Some(verdict) => format!("{}: {}", headline::outcome(verdict), title(verdict)),
        None => counted(results.len(), "bundle"),
    };
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(content_security_policy());
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "distproof " (printable(&title)) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                @if only_verdict.is_none() { (contents(results)) }
                @for (position, result) in results.iter().enumerate() {
                    @if let Ok(verdict) = result {
                        article id={ "bundle-" (position) } { (article::of(verdict)) }
                    }
                }
                script { (PreEscaped(SCRIPT)) }
            }
        }
    };
    writeln!(out, "{}", page.0)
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

/// A batch's table of contents. A bundle that could not be replayed appears only here.
fn contents(results: &[Replayed]) -> Markup {
    html! {
        nav {
            h1 { "Bundles" }
            ul.plain { @for (position, result) in results.iter().enumerate() { li { @match result {
                Ok(verdict) => {
                    span class={ "tag " (verdict.outcome.name()) } { (verdict.outcome.name()) } " "
                    a href={ "#bundle-" (position) } { (printable(&title(verdict))) }
                }
                Err(unread) => {
                    span.tag.fail { "error" } " " (printable(&unread.error.to_string()))
                }
            } } } }
        }
    }
}
