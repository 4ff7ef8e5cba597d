//! When a server that fails is asked again, and when it is left alone.

use std::time::Duration;

/// How long one request waits, in all, for a server that says that it is busy.
const PATIENCE: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// How often one request may meet another kind of trouble.
const ATTEMPTS: u32 = 4;
/// After so many requests in a row have failed for good, more waiting would only add minutes for
/// each package of a long list.
const FAILURES_IN_A_ROW: u32 = 3;

/// A failure that may pass.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Trouble {
    /// 429 or 503.
    Busy,
    /// Another error status, or a download that broke off.
    Faulty,
    /// No connection, or no answer in time.
    Unreachable,
}

/// Whether a request is the first one for its package.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Turn {
    SamePackage,
    NextPackage,
}

/// How one server has done so far.
#[derive(Default)]
pub(crate) struct History {
    failures_in_a_row: u32,
    /// Set from a request that failed for good until the next package.
    suspended_for: Option<Trouble>,
}

/// The pauses of one request.
#[derive(Default)]
pub(crate) struct Backoff {
    is_single_attempt: bool,
    attempts: u32,
    faults: u32,
    waited: Duration,
}

impl History {
    /// Lets the server be asked again, unless it has been out of reach time after time.
    pub(crate) fn next_package(&mut self) {
        if self.failures_in_a_row < FAILURES_IN_A_ROW
            || self.suspended_for != Some(Trouble::Unreachable)
        {
            self.suspended_for = None;
        }
    }

    /// `None` if the server is not to be asked now.
    pub(crate) fn begin_request(&mut self, turn: Turn) -> Option<Backoff> {
        if turn == Turn::NextPackage {
            self.next_package();
        }
        let is_single_attempt = self.failures_in_a_row >= FAILURES_IN_A_ROW;
        self.suspended_for.is_none().then(|| Backoff {
            is_single_attempt,
            ..Backoff::default()
        })
    }

    pub(crate) fn answered(&mut self) {
        *self = Self::default();
    }

    pub(crate) fn failed(&mut self, trouble: Trouble) {
        self.failures_in_a_row += 1;
        self.suspended_for = Some(trouble);
    }
}

impl Backoff {
    /// The pause before the next attempt, or `None` to give up. `asked` is the server's
    /// `Retry-After`.
    pub(crate) fn after(&mut self, trouble: Trouble, asked: Duration) -> Option<Duration> {
        self.attempts += 1;
        self.faults += u32::from(trouble != Trouble::Busy);
        if self.is_single_attempt || self.faults >= ATTEMPTS || self.waited >= PATIENCE {
            return None;
        }
        let doubling =
            Duration::from_millis(125).saturating_mul(2_u32.saturating_pow(self.attempts));
        let pause = asked.max(doubling).min(LONGEST_PAUSE);
        self.waited += pause;
        Some(pause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The pauses, in seconds, of a request that meets the same trouble until it gives up.
    fn fail(history: &mut History, turn: Turn, trouble: Trouble, asked: u64) -> Option<Vec<f64>> {
        let mut backoff = history.begin_request(turn)?;
        let pauses = std::iter::from_fn(|| backoff.after(trouble, Duration::from_secs(asked)));
        let pauses = pauses.map(|pause| pause.as_secs_f64()).collect();
        history.failed(trouble);
        Some(pauses)
    }

    #[test]
    fn a_busy_server_gets_about_a_minute_and_a_faulty_one_four_attempts() {
        let pauses = |trouble, asked| {
            fail(&mut History::default(), Turn::SamePackage, trouble, asked).unwrap()
        };
        assert_eq!(
            pauses(Trouble::Busy, 0),
            [0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 30.0]
        );
        assert_eq!(pauses(Trouble::Busy, 20), [20.0; 3]);
        assert_eq!(pauses(Trouble::Busy, u64::MAX), [30.0; 2]);
        assert_eq!(pauses(Trouble::Faulty, 0), [0.25, 0.5, 1.0]);
    }

    #[test]
    fn each_package_asks_again_but_not_each_waits() {
        let mut history = History::default();
        for pauses in [8, 8, 8, 0, 0] {
            assert_eq!(
                fail(&mut history, Turn::NextPackage, Trouble::Busy, 0)
                    .unwrap()
                    .len(),
                pauses
            );
            assert_eq!(
                fail(&mut history, Turn::SamePackage, Trouble::Busy, 0),
                None
            );
        }
        history.answered();
        assert_eq!(
            fail(&mut history, Turn::SamePackage, Trouble::Busy, 0)
                .unwrap()
                .len(),
            8
        );
    }

    #[test]
    fn a_server_that_stays_out_of_reach_is_given_up() {
        let mut history = History::default();
        let asked =
            (0..9).filter_map(|_| fail(&mut history, Turn::NextPackage, Trouble::Unreachable, 0));
        assert_eq!(asked.count(), 3);
    }
}
