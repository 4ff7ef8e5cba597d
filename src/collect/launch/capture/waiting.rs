//! Waiting for the next stop among many traced threads.
//!
//! To wait for any of them, the kernel looks at them all, so each stop costs as much as there are
//! threads. Waiting for a named one costs nothing, and the next stop is usually that of a thread
//! which has just been let go.

use std::collections::{HashSet, VecDeque};
use std::time::{Duration, Instant};

use super::source::{self, Event, Wait};

/// With fewer threads, looking at all is quicker than guessing.
const MANY: usize = 256;
const GUESSES: usize = 3;
/// About what the kernel spends on each thread in a search.
const COST_OF_A_THREAD: Duration = Duration::from_nanos(60);
/// After this many right guesses in a row the others get a turn.
const LONGEST_RUN: usize = 64;

#[derive(Default)]
pub(super) struct Waiting {
    threads: HashSet<u32>,
    /// The latest first.
    likely: VecDeque<u32>,
    run: usize,
}

impl Waiting {
    pub(super) fn expect(&mut self, thread: u32) {
        self.threads.insert(thread);
        self.likely.retain(|other| *other != thread);
        self.likely.push_front(thread);
        self.likely.truncate(GUESSES);
    }

    pub(super) fn forget(&mut self, thread: u32) {
        self.threads.remove(&thread);
        self.likely.retain(|other| *other != thread);
    }

    /// As [`source::wait`].
    pub(super) fn next(&mut self, how_long: Wait) -> Result<Option<(u32, i32)>, Event> {
        if let Some(change) = self.guess() {
            self.run += 1;
            return Ok(Some(change));
        }
        self.run = 0;
        source::wait(how_long)
    }

    /// Gives up once it has taken as long as a search would.
    fn guess(&self) -> Option<(u32, i32)> {
        if self.threads.len() < MANY || self.run >= LONGEST_RUN {
            return None;
        }
        let end = Instant::now() + COST_OF_A_THREAD * u32::try_from(self.threads.len()).ok()?;
        while Instant::now() < end && !self.likely.is_empty() {
            if let Some(change) = self.likely.iter().copied().find_map(source::poll) {
                return Some(change);
            }
            std::thread::yield_now();
        }
        None
    }
}
