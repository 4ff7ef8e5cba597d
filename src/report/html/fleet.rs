//! The overview of many runs.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use maud::{Markup, html};

use super::calendar::{self, days_in_words};
use super::listing;
use crate::messages::text::{counted, printable};
use crate::report::fleet::{Fleet, MOST_OF_A_RUN, Run, Sightings, State};

/// A table shows this many rows before the rest is folded away.
const MOST_IN_VIEW: usize = 20;
const MOST_VERSIONS_IN_VIEW: usize = 3;
/// More runs than this are printed only on request.
const MOST_RUNS_PRINTED: usize = 60;
const MOST_BLOCKERS: usize = 1000;

/// Whether each run has an article further down the page.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Articles {
    Follow,
    None,
}

pub(super) fn tone(state: State) -> &'static str {
    match state {
        State::Pass => "pass",
        State::CommandFailed => "command-failed",
        State::Incomplete => "incomplete",
        State::Fail => "fail",
    }
}

pub(super) fn title(fleet: &Fleet) -> String {
    let named = fleet.hosts().filter(|(name, _)| name.is_some()).count();
    let hosts = (named > 0).then(|| format!(" on {}", counted(named, "host")));
    let period = fleet
        .period()
        .map(|period| format!(", {}", days_in_words(&period)));
    format!(
        "{}{}{}",
        counted(fleet.len(), "run"),
        hosts.unwrap_or_default(),
        period.unwrap_or_default()
    )
}

pub(super) fn overview(fleet: &Fleet, articles: Articles) -> Markup {
    html! {
        div.fleet {
            (header(fleet))
            @if !fleet.unread.is_empty() {
                section {
                    h2 { "Bundles that could not be replayed" }
                    ul.plain { @for (path, error) in &fleet.unread {
                        li { span.tag.fail { "error" } " " code { (printable(path)) } ": " (printable(error)) }
                    } }
                }
            }
            @if let Some(period) = fleet.period() {
                section { h2 { "Hosts by day" } (calendar::picture(fleet, &period)) }
            }
            @if !fleet.runs.is_empty() {
                section { h2 { "What blocks most often" } (blockers(fleet)) }
                section { h2 { "Packages by version" } (packages(fleet)) }
                section { h2 { "Signers" } (signers(fleet)) }
                @if articles == Articles::None && !fleet.not_covered.is_empty() {
                    section {
                        h2 { "Not covered in some or all runs" }
                        ul { @for limit in &fleet.not_covered { li { (printable(limit)) } } }
                    }
                }
                (runs(fleet, articles))
            }
            footer.faint {
                "A verdict is evidence, not approval. Each run's own report lists its files, "
                "what it takes on trust and what it does not cover. A host's name is its own word. "
                "This page can be edited; to check it, make it anew."
            }
        }
    }
}

fn header(fleet: &Fleet) -> Markup {
    let missed = fleet
        .period()
        .map_or(0, |period| calendar::missed_days(fleet, &period));
    let mut approvals: BTreeMap<&str, usize> = BTreeMap::new();
    for approval in fleet.runs.iter().filter_map(|run| run.approval) {
        *approvals.entry(approval).or_default() += 1;
    }
    html! {
        header {
            p.kicker { "distproof fleet report" }
            h1 { (title(fleet)) }
            @for fault in fleet.faults.iter().take(MOST_IN_VIEW) {
                p.warning.fail { "A ledger does not verify, so this page cannot be relied on. " (printable(fault)) }
            }
            p.tally {
                @if !fleet.unread.is_empty() { span.tag.fail { (fleet.unread.len()) " not replayed" } " " }
                @for (state, count) in fleet.counts() {
                    span class={ "tag " (tone(state)) } { (count) " " (state.words()) } " "
                }
                @if missed > 0 { span.tag.missed { (counted(missed, "missed day")) } }
            }
            @if let Some(warning) = fleet.custody_warning() { p.warning.incomplete { (warning) } }
            @if !approvals.is_empty() {
                p { "Decisions: " (Vec::from_iter(approvals.iter().map(|(word, count)| format!("{count} {word}"))).join(", ")) "." }
            }
            @if !fleet.selection.is_empty() {
                p { "Only the runs with: " (printable(&fleet.selection.join("; "))) "." }
            }
            @for remark in fleet.remarks.iter().take(MOST_IN_VIEW) { p.faint { (printable(remark)) } }
        }
    }
}

/// Each row has two cells of its own, and then those of its sightings.
fn sightings_table(
    headings: [&str; 2],
    rows: &[(Markup, &Sightings)],
    in_view: usize,
    noun: &str,
) -> Markup {
    let table = |rows: &[(Markup, &Sightings)]| {
        html! {
            table.sightings {
                colgroup { col.first; col; col.number; col.number; col.days; }
                thead { tr {
                    @for heading in headings { th { (heading) } }
                    th.number { "Runs" } th.number { "Hosts" } th { "Seen" }
                } }
                tbody { @for (cells, seen) in rows { tr {
                    (cells)
                    td.number { (seen.runs) } td.number { (seen.hosts.len()) }
                    td { @if let Some(days) = &seen.days { (days_in_words(days)) } }
                } } }
            }
        }
    };
    let (first, rest) = rows.split_at(rows.len().min(in_view));
    html! {
        @if rows.is_empty() { p { "None." } } @else { (table(first)) }
        @if !rest.is_empty() { details.optional { summary { (counted(rest.len(), noun)) } (table(rest)) } }
    }
}

fn blockers(fleet: &Fleet) -> Markup {
    let mut blockers = Vec::from_iter(&fleet.blockers);
    blockers.sort_by_key(|(_, seen)| Reverse(seen.runs));
    let rows = blockers.iter().take(MOST_BLOCKERS).map(|(blocker, seen)| {
        (
            html! { td { (printable(&blocker.code)) } td { code { (printable(&blocker.about)) } } },
            *seen,
        )
    });
    html! {
        (sightings_table(["Cause", "File or package"], &Vec::from_iter(rows), MOST_IN_VIEW, "rarer cause"))
        @if !blockers.is_empty() { p.faint { "Of each run, the worst " (MOST_OF_A_RUN) " causes are counted." } }
    }
}

fn packages(fleet: &Fleet) -> Markup {
    let packages = fleet.packages();
    let mut by_versions = Vec::from_iter(&packages);
    by_versions.sort_by_key(|(_, versions)| Reverse(versions.len()));
    let (mut rows, mut folded) = (Vec::new(), Vec::new());
    for (name, versions) in by_versions {
        let mut versions = Vec::from_iter(versions);
        versions.sort_by_key(|(_, seen)| {
            Reverse(seen.days.as_ref().map(|days| (*days.end(), *days.start())))
        });
        let has_room = rows.len() < MOST_IN_VIEW;
        for (position, (version, seen)) in versions.into_iter().enumerate() {
            let list = if has_room && position < MOST_VERSIONS_IN_VIEW {
                &mut rows
            } else {
                &mut folded
            };
            list.push((
                html! { td { (printable(name)) } td { code { (printable(version)) } } },
                seen,
            ));
        }
    }
    let in_view = rows.len();
    rows.append(&mut folded);
    html! {
        (sightings_table(["Package", "Version"], &rows, in_view, "more version"))
        p.faint { (counted(packages.len(), "package")) ", whether proved or only claimed. Those with the most versions come first, with the latest that were seen." }
    }
}

fn signers(fleet: &Fleet) -> Markup {
    let mut signers = Vec::from_iter(&fleet.signers);
    signers.sort_by_key(|(signer, seen)| (!signer.counted, Reverse(seen.runs)));
    let rows = signers.into_iter().map(|(signer, seen)| {
        let (tone, words) = if signer.counted {
            ("pass", "approved")
        } else {
            ("note", "not counted")
        };
        (
            html! { td { b class=(tone) { (words) } } td { code { (printable(&signer.name)) } } },
            seen,
        )
    });
    html! {
        (sightings_table(["Policy", "Key or builder"], &Vec::from_iter(rows), MOST_IN_VIEW, "more signer"))
        @if fleet.runs_without_signers > 0 {
            p.faint { "Signers were not recorded for " (counted(fleet.runs_without_signers, "run")) "." }
        }
    }
}

fn runs(fleet: &Fleet, articles: Articles) -> Markup {
    let runs = fleet.worst_first();
    let columns = [
        ("status", "Outcome"),
        ("when", "Host and time"),
        ("", "Run and its observation's SHA-256"),
    ];
    let (first, rest) = runs.split_at(runs.len().min(MOST_RUNS_PRINTED));
    let filters = State::WORST_FIRST.map(tone);
    html! {
        section.listing {
            h2 { "Runs" }
            (listing::controls("runs", "Filter by host, date, name or label", &filters))
            p.count aria-live="polite" { (counted(runs.len(), "run")) ", the worst first and then the latest" }
            (listing::print_choice(rest.len(), "run"))
            @for part in listing::parts(first, rest) {
                (part.table(&columns, |(position, run)| row(*position, run, articles)))
            }
        }
    }
}

fn row(position: usize, run: &Run, articles: Articles) -> Markup {
    let name = printable(&run.name);
    html! {
        tr class=(tone(run.state)) {
            td { b { (run.state.words()) } @if let Some(approval) = run.approval { small { (approval) } } }
            td { (printable(run.host.as_deref().unwrap_or_default())) small { (run.time.strftime("%Y-%m-%d %H:%M:%S UTC")) } }
            td {
                @match articles {
                    Articles::Follow => a href={ "#bundle-" (position) } { (name) },
                    Articles::None => (name),
                }
                ": " (printable(&run.what)) "; " (run.counts)
                @if !run.remarks.is_empty() { "; " (printable(&run.remarks)) }
                small { (run.observation) }
            }
        }
    }
}
