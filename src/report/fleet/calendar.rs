//! On which days a host ran, and how. Days are those of UTC.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use jiff::Timestamp;

use super::State;

const SECONDS_IN_A_DAY: i64 = 24 * 60 * 60;

/// Counted from 1970-01-01.
pub(in crate::report) type Day = i64;

/// What a day shows. Of several runs, the greatest counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::report) enum Mark {
    Missed,
    /// The host ran, and none of its runs was asked for.
    PassedOver,
    Ran(State),
}

#[derive(Default)]
pub(in crate::report) struct Calendar {
    days: BTreeMap<Day, Mark>,
    /// Whether the host ran before the first day. Otherwise it cannot miss a day before its first run.
    pub(super) is_expected: bool,
}

pub(in crate::report) fn day_of(time: Timestamp) -> Day {
    time.as_second().div_euclid(SECONDS_IN_A_DAY)
}

/// `YYYY-MM-DD`.
pub(in crate::report) fn date(day: Day) -> String {
    let start = Timestamp::from_second(day * SECONDS_IN_A_DAY).unwrap_or(Timestamp::MIN);
    start.strftime("%Y-%m-%d").to_string()
}

impl Calendar {
    pub(super) fn mark(&mut self, time: Timestamp, mark: Mark) {
        let marked = self.days.entry(day_of(time)).or_insert(mark);
        *marked = mark.max(*marked);
    }

    pub(super) fn extent(&self) -> Option<RangeInclusive<Day>> {
        Some(*self.days.keys().next()?..=*self.days.keys().next_back()?)
    }

    /// Whether it has a run that was asked for, or none at all although one was expected.
    pub(super) fn is_worth_showing(&self) -> bool {
        self.days.is_empty() || self.days.values().any(|mark| matches!(mark, Mark::Ran(_)))
    }

    /// Each stretch of days with one mark, up to the end of the period.
    pub(in crate::report) fn spans(
        &self,
        period: &RangeInclusive<Day>,
    ) -> Vec<(RangeInclusive<Day>, Mark)> {
        let mut spans: Vec<(RangeInclusive<Day>, Mark)> = Vec::new();
        let mut next = self.is_expected.then_some(*period.start());
        for (day, mark) in &self.days {
            spans.extend(
                next.filter(|next| next < day)
                    .map(|next| (next..=day - 1, Mark::Missed)),
            );
            match spans.last_mut() {
                Some((days, same)) if same == mark => *days = *days.start()..=*day,
                _ => spans.push((*day..=*day, *mark)),
            }
            next = Some(day + 1);
        }
        spans.extend(
            next.filter(|next| next <= period.end())
                .map(|next| (next..=*period.end(), Mark::Missed)),
        );
        spans
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_misses_the_days_after_its_first_run_and_shows_each_days_worst() {
        let [pass, fail] = [State::Pass, State::Fail].map(Mark::Ran);
        let mut calendar = Calendar::default();
        for (day, mark) in [
            (2, pass),
            (3, pass),
            (5, fail),
            (5, pass),
            (6, Mark::PassedOver),
        ] {
            calendar.mark(
                Timestamp::from_second(day * SECONDS_IN_A_DAY + 1).unwrap(),
                mark,
            );
        }
        let after_first_run = [
            (2..=3, pass),
            (4..=4, Mark::Missed),
            (5..=5, fail),
            (6..=6, Mark::PassedOver),
            (7..=9, Mark::Missed),
        ];
        assert_eq!(calendar.spans(&(0..=9)), after_first_run);
        calendar.is_expected = true;
        assert_eq!(calendar.spans(&(0..=9))[0], (0..=1, Mark::Missed));
    }
}
