//! One verdict's part of the page.

use std::io::{self, Write};

use maud::{Markup, html};

use super::{chains, files, packages};
use crate::messages::text::printable;
use crate::report::facts::tally::Count;
use crate::report::facts::{findings, headline, provenance, record, trust};
use crate::verify::observation::SubjectKind;
use crate::verify::verdict::{Effect, Finding, Verdict};

/// Further findings are folded away, since the table of files says the same.
const MOST_FINDINGS: usize = 12;

/// `position` is the one by which the overview links to it.
pub(super) fn write(verdict: &Verdict, position: usize, out: &mut dyn Write) -> io::Result<()> {
    write!(
        out,
        r#"<article id="bundle-{position}">{}"#,
        before_the_files(verdict).0
    )?;
    files::write_table(verdict, out)?;
    let footer = html! {
        footer.faint {
            "A verdict is evidence, not approval. "
            "This page can be edited; to check it, replay the bundle."
        }
    };
    write!(out, "{}</article>", footer.0)
}

fn before_the_files(verdict: &Verdict) -> Markup {
    let notes = findings::with_effect(verdict, Effect::Note);
    let attestations = provenance::describe(verdict);
    let labels = verdict
        .labels
        .iter()
        .map(|(key, value)| (key.as_str(), value.clone()));
    html! {
        (header(verdict))
        @for (heading, problems) in findings::problems(verdict) {
            section { h2 { (heading) } (finding_list(&problems)) }
        }
        section { h2 { "Chains of evidence" } (chains::picture(verdict)) }
        @if !attestations.is_empty() {
            section {
                h2 { "Provenance" }
                @for (title, facts) in &attestations { p { (printable(title)) } (list(facts)) }
            }
        }
        div.pair {
            section { h2 { "Not covered" } (list(&verdict.not_covered)) }
            section { h2 { "Trust assumptions" } (list(&trust::assumptions(verdict))) }
        }
        @if !notes.is_empty() { section { h2 { "Notes" } (finding_list(&notes)) } }
        section { h2 { "Record" } (fields(record::fields(verdict))) }
        @if !verdict.labels.is_empty() {
            section {
                h2 { "Supplied labels" }
                p.faint { "The operator said this; distproof did not observe it." }
                (fields(labels))
            }
        }
        @if verdict.subject.is(SubjectKind::Root) || verdict.files.len() > files::MOST_PRINTED {
            (packages::table(verdict))
        }
    }
}

/// Each count has its own colour, so that a pass does not lend its green to unverified files.
fn header(verdict: &Verdict) -> Markup {
    let remarks = headline::remarks(verdict);
    html! {
        header {
            p.kicker { "distproof report" }
            h1 {
                span class={ "outcome " (verdict.outcome.name()) } { (headline::outcome(verdict)) }
                " " (printable(&record::title(verdict)))
            }
            @for (label, tally) in headline::tallies(verdict) {
                p.tally {
                    span.label { (label) ": " }
                    @if tally.is_empty() { "none" }
                    @for count in &tally.0 { (count_tag(count)) " " }
                }
            }
            @if !remarks.is_empty() {
                p.tally.failure[verdict.command_failed()] { (printable(&remarks.join("; "))) }
            }
            @if let Some(warning) = trust::custody_warning(verdict) {
                p.warning.incomplete { (printable(&warning)) }
            }
            p.scope { (printable(&verdict.scope)) }
        }
    }
}

pub(super) fn count_tag(count: &Count) -> Markup {
    let colour = if count.mismatched > 0 {
        "fail"
    } else {
        files::colour(count.standing)
    };
    html! { span class={ "tag " (colour) } { (count) } }
}

fn finding_list(findings: &[&Finding]) -> Markup {
    let items = |findings: &[&Finding]| {
        html! {
            ul.plain { @for finding in findings { li {
                span class={ "tag " (finding.effect.name()) } { (printable(&finding.code)) }
                " " (printable(&finding.message))
            } } }
        }
    };
    let (first, rest) = findings.split_at(findings.len().min(MOST_FINDINGS));
    html! {
        (items(first))
        @if !rest.is_empty() { details.optional[rest.len() > files::MOST_PRINTED] { summary { (rest.len()) " more" } (items(rest)) } }
    }
}

fn list(items: &[String]) -> Markup {
    html! { ul { @for item in items { li { (printable(item)) } } } }
}

fn fields<'a>(fields: impl IntoIterator<Item = (&'a str, String)>) -> Markup {
    html! {
        dl { @for (name, value) in fields { dt { (printable(name)) } dd { (printable(&value)) } } }
    }
}
