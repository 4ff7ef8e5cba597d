//! The cache's entries for `--reuse`, and how often each was used.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::Cache;
use crate::encoding::digest::Digest;
use crate::encoding::names::named_enum;
use crate::resources::limits;

pub(super) const PREFIX: &str = "run";
/// Beside an entry, a file with this ending has one byte for each time that it was reused.
const TALLY: &str = "uses";
/// Each use counts as if the last one were a day later. The bound lets a former favourite age out.
const CREDIT: Duration = Duration::from_secs(24 * 60 * 60);
const MOST_CREDITS: u32 = 30;
/// Room for an entry's own heading.
const OVERHEAD: u64 = 1 << 10;

named_enum! {
    pub(crate) enum RunEntry {
        /// A whole run, under its key.
        Run = "run",
        /// The latest key of a command, by which a miss is explained.
        LatestKey = "run-key",
    }
}

pub(super) fn tally_of(entry: &Path) -> PathBuf {
    entry.with_added_extension(TALLY)
}

pub(super) fn is_tally(path: &Path) -> bool {
    path.extension().is_some_and(|end| end == TALLY)
}

pub(super) fn credit_for_use(entry: &Path) -> Duration {
    let uses = tally_of(entry).metadata().map_or(0, |tally| tally.len());
    CREDIT * u32::try_from(uses).unwrap_or(u32::MAX).min(MOST_CREDITS)
}

impl Cache {
    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(crate) fn largest_entry(&self) -> u64 {
        self.bounds
            .bytes
            .min(limits::OBSERVATION.most)
            .saturating_sub(OVERHEAD)
    }

    pub(crate) fn run_entry(&self, key: Digest, kind: RunEntry) -> Option<Vec<u8>> {
        self.get_uncounted(key, kind.name())
    }

    pub(crate) fn keep_run_entry(&self, key: Digest, kind: RunEntry, bytes: &[u8]) {
        self.put(key, kind.name(), bytes);
    }

    fn path_of_run(&self, key: Digest) -> PathBuf {
        self.folder.join(format!("{key}.{}", RunEntry::Run.name()))
    }

    /// For an entry whose parts contradict each other.
    pub(crate) fn drop_run(&self, key: Digest) {
        self.dropped.fetch_add(1, Ordering::Relaxed);
        let _ = super::remove(&self.path_of_run(key));
    }

    pub(crate) fn count_reuse(&self, key: Digest, saved: Duration) {
        let tally = File::options()
            .append(true)
            .create(true)
            .open(tally_of(&self.path_of_run(key)));
        let _ = tally.and_then(|mut tally| tally.write_all(b"."));
        for count in [&self.hits, &self.run_hits] {
            count.fetch_add(1, Ordering::Relaxed);
        }
        self.milliseconds_saved.fetch_add(
            u64::try_from(saved.as_millis()).unwrap_or(0),
            Ordering::Relaxed,
        );
    }

    pub(crate) fn count_run_miss(&self) {
        for count in [&self.misses, &self.run_misses] {
            count.fetch_add(1, Ordering::Relaxed);
        }
    }
}
