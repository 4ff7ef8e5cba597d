//! Verdicts as one self-contained page, to archive and print. It needs no script, and may load nothing.

mod chains;
mod files;

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{Replayed, facts};
use crate::encoding::digest::Digest;
use crate::messages::text::printable;
use crate::verify::verdict::{Effect, Finding, Verdict};

const STYLE: &str = include_str!("style.css");
const SCRIPT: &str = include_str!("filter.js");
/// The rest are folded away, since the file table says the same.
const MOST_FINDINGS: usize = 12;

pub(super) fn render(results: &[Replayed], out: &mut dyn Write) -> io::Result<()> {
    let hash = |text: &str| BASE64_STANDARD.encode(Digest::of(text.as_bytes()).bytes());
    let allowed = format!(
        "default-src 'none'; style-src 'sha256-{}'; script-src 'sha256-{}'",
        hash(STYLE),
        hash(SCRIPT)
    );
    let title = match results {
        [Ok(verdict)] => format!(
            "{}: {}{}",
            verdict.outcome.name().to_uppercase(),
            facts::title(verdict),
            facts::failure(verdict)
        ),
        _ => crate::messages::text::counted(results.len(), "bundle"),
    };
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(allowed);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "distproof " (printable(&title)) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                @if results.len() > 1 { (contents(results)) }
                @for (position, verdict) in results.iter().enumerate().filter_map(|(position, result)| Some((position, result.as_ref().ok()?))) {
                    article id={ "bundle-" (position) } { (report(verdict)) }
                }
                @if let [Err(_)] = results { (contents(results)) }
                script { (PreEscaped(SCRIPT)) }
            }
        }
    };
    writeln!(out, "{}", page.0)
}

fn contents(results: &[Replayed]) -> Markup {
    html! {
        nav {
            h1 { "Bundles" }
            ul.plain { @for (position, result) in results.iter().enumerate() { li { @match result {
                Ok(verdict) => {
                    span class={ "tag " (verdict.outcome.name()) } { (verdict.outcome.name()) } " "
                    a href={ "#bundle-" (position) } { (printable(&facts::title(verdict))) } (facts::failure(verdict))
                }
                Err(unread) => { span.tag.fail { "error" } " " (printable(&unread.error.to_string())) }
            } } } }
        }
    }
}

fn report(verdict: &Verdict) -> Markup {
    let (notes, open): (Vec<&Finding>, Vec<&Finding>) = verdict
        .findings
        .iter()
        .partition(|finding| finding.effect == Effect::Note);
    let record = facts::of_run(&verdict.subject)
        .into_iter()
        .chain(facts::identities(verdict));
    html! {
        header class=(verdict.outcome.name()) {
            p.kicker { "distproof report on " (printable(&facts::title(verdict))) }
            h1 {
                span.outcome { (verdict.outcome.name().to_uppercase()) } " " (facts::counts(&verdict.summary))
                span.failure { (facts::failure(verdict)) }
            }
            p.scope { (printable(&verdict.scope)) }
        }
        section {
            h2 { "Open requirements" }
            @if open.is_empty() { p { "None: nothing contradicts, and every requirement of the policy is met." } }
            (findings(&open))
        }
        section {
            h2 { "Chains of evidence" }
            (chains::picture(verdict))
        }
        div.pair {
            section { h2 { "Not covered" } (list(&verdict.not_covered)) }
            section { h2 { "Trust assumptions" } (list(&facts::assumptions(verdict))) }
        }
        @if !notes.is_empty() { section { h2 { "Notes" } (findings(&notes)) } }
        section { h2 { "Record" } (pairs(record)) }
        @if !verdict.labels.is_empty() {
            section {
                h2 { "Supplied labels" }
                p.faint { "The operator said this; distproof did not observe it." }
                (pairs(verdict.labels.iter().map(|(key, value)| (key.as_str(), value.clone()))))
            }
        }
        (files::table(verdict))
        footer.faint { "A verdict is evidence, not approval. This page can be edited; to check it, replay the bundle." }
    }
}

fn findings(findings: &[&Finding]) -> Markup {
    let items = |findings: &[&Finding]| {
        html! {
            ul.plain { @for finding in findings { li {
                span class={ "tag " (finding.effect.name()) } { (printable(&finding.code)) } " " (printable(&finding.message))
            } } }
        }
    };
    let (first, rest) = findings.split_at(findings.len().min(MOST_FINDINGS));
    html! {
        @if !first.is_empty() { (items(first)) }
        @if !rest.is_empty() { details { summary { (rest.len()) " more" } (items(rest)) } }
    }
}

fn list(items: &[String]) -> Markup {
    html! { ul { @for item in items { li { (printable(item)) } } } }
}

fn pairs<'a>(pairs: impl Iterator<Item = (&'a str, String)>) -> Markup {
    html! { dl { @for (name, value) in pairs { dt { (printable(name)) } dd { (printable(&value)) } } } }
}
