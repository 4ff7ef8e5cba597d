//! The picture of a fleet's hosts by day.

use std::cmp::Reverse;
use std::ops::RangeInclusive;

use maud::{Markup, html};

use super::fleet::tone;
use crate::messages::text::{counted, printable};
use crate::report::fleet::calendar::{Day, Mark, date};
use crate::report::fleet::{Fleet, State};

/// Runners that get a new name for each job would make a row each.
const MOST_HOSTS: usize = 500;
const MOST_TICKS: i64 = 7;

type Spans = Vec<(RangeInclusive<Day>, Mark)>;

fn length(days: &RangeInclusive<Day>) -> i64 {
    days.end() - days.start() + 1
}

fn missed(spans: &Spans) -> i64 {
    let missed = spans.iter().filter(|(_, mark)| *mark == Mark::Missed);
    missed.map(|(days, _)| length(days)).sum()
}

/// The days that the hosts missed, all together.
pub(super) fn missed_days(fleet: &Fleet, period: &RangeInclusive<Day>) -> i64 {
    fleet
        .hosts()
        .map(|(_, calendar)| missed(&calendar.spans(period)))
        .sum()
}

pub(super) fn days_in_words(days: &RangeInclusive<Day>) -> String {
    match length(days) {
        1 => date(*days.start()),
        _ => format!("{} to {}", date(*days.start()), date(*days.end())),
    }
}

pub(super) fn picture(fleet: &Fleet, period: &RangeInclusive<Day>) -> Markup {
    let mut rows = Vec::from_iter(
        fleet
            .hosts()
            .map(|(name, calendar)| (name, calendar.spans(period))),
    );
    rows.sort_by_cached_key(|(_, spans)| Reverse(spans.iter().map(|(_, mark)| *mark).max()));
    let unshown = rows.split_off(rows.len().min(MOST_HOSTS)).len();
    rows.sort_by_key(|(name, _)| *name);
    let is_used = |wanted: &Mark| {
        rows.iter()
            .flat_map(|(_, spans)| spans)
            .any(|(_, mark)| mark == wanted)
    };
    let marks = State::WORST_FIRST
        .map(Mark::Ran)
        .into_iter()
        .chain([Mark::Missed, Mark::PassedOver]);
    html! {
        p.legend { @for mark in marks.filter(is_used) {
            span { svg viewBox="0 0 1 4" preserveAspectRatio="none" { (bar(0, 1, mark, None)) } (words(mark)) }
        } }
        div.calendar {
            b { "Host" } (axis(period)) b.number { "Missed" }
            @for (name, spans) in &rows {
                span.host { (name.map_or("(not recorded)".to_owned(), printable)) }
                (strip(spans, period))
                span.number.faint[missed(spans) == 0] { (missed(spans)) }
            }
        }
        p.faint {
            "Days are those of UTC, and each shows its worst run. "
            "A host can miss a day only after its first run."
            @if unshown > 0 { " " (counted(unshown, "more host")) " with no worse runs are left out." }
        }
    }
}

/// The dates of a few evenly spaced days, each above its place.
fn axis(period: &RangeInclusive<Day>) -> Markup {
    let days = length(period);
    let step = (days + MOST_TICKS - 1) / MOST_TICKS;
    let ticks = (0..MOST_TICKS)
        .map(|tick| tick * step)
        .filter(|offset| offset + step / 2 < days);
    html! {
        svg.axis { @for offset in ticks {
            @let x = format!("{:.2}%", 100.0 * offset as f64 / days as f64);
            line x1=(x) x2=(x) y1="0" y2="100%" {}
            text x=(x) y="75%" dx="3" { (date(period.start() + offset)) }
        } }
    }
}

fn strip(spans: &Spans, period: &RangeInclusive<Day>) -> Markup {
    html! {
        svg viewBox={ "0 0 " (length(period)) " 4" } preserveAspectRatio="none" {
            @for (days, mark) in spans {
                (bar(days.start() - period.start(), length(days), *mark, Some(days)))
            }
        }
    }
}

/// Each mark has its own height too, for print and for those who cannot tell colours.
fn bar(start: i64, width: i64, mark: Mark, days: Option<&RangeInclusive<Day>>) -> Markup {
    let (class, top, height) = match mark {
        Mark::Missed => ("missed", 0.0, 2.0),
        Mark::PassedOver => ("note", 3.4, 0.6),
        Mark::Ran(state @ State::Pass) => (tone(state), 2.8, 1.2),
        Mark::Ran(state @ State::CommandFailed) => (tone(state), 2.0, 2.0),
        Mark::Ran(state @ State::Incomplete) => (tone(state), 1.2, 2.8),
        Mark::Ran(state @ State::Fail) => (tone(state), 0.0, 4.0),
    };
    html! {
        rect class=(class) x=(start) y=(top) width=(width) height=(height) {
            @if let Some(days) = days { title { (days_in_words(days)) ": " (words(mark)) } }
        }
    }
}

fn words(mark: Mark) -> &'static str {
    match mark {
        Mark::Missed => "missed",
        Mark::PassedOver => "only other runs",
        Mark::Ran(state) => state.words(),
    }
}
