//! Counting one program's executable memory that no file backs.

use std::collections::HashSet;
use std::ops::Range;

use crate::verify::observation::AnonymousMemory;

/// How many places are remembered, so that code which is made there again counts once.
const MAX_REMEMBERED: usize = 1 << 16;

#[derive(Default)]
pub(super) struct AnonymousCode {
    /// The most that one reading of the maps found.
    found: AnonymousMemory,
    /// The sum of what calls asked for.
    asked: AnonymousMemory,
    /// Where existing memory was made executable.
    made_executable: HashSet<u64>,
}

impl AnonymousCode {
    pub(super) fn found(&mut self, memory: AnonymousMemory) {
        self.found = self.found.max(memory);
    }

    pub(super) fn asked_for(&mut self, length: u64) {
        self.asked.regions += 1;
        self.asked.bytes = self.asked.bytes.saturating_add(length);
    }

    pub(super) fn made_executable(&mut self, range: &Range<u64>) {
        if self.made_executable.len() < MAX_REMEMBERED && self.made_executable.insert(range.start) {
            self.asked_for(range.end - range.start);
        }
    }

    pub(super) fn was_asked_for(&self) -> bool {
        self.asked.regions > 0
    }

    pub(super) fn total(&self) -> AnonymousMemory {
        self.found.max(self.asked)
    }
}
