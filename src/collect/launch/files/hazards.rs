//! Files that the watcher must not touch, because that would hang or disturb the job.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::time::{Duration, Instant};

use crate::collect::process::Thread;

/// The numbers of unmounted devices are used again.
const REMEMBERED: Duration = Duration::from_millis(20);

pub(super) const ON_JOBS_FUSE: &str = "it is on a FUSE file system that was mounted during the \
    run, whose server may be waiting for the watcher";
pub(super) const LEASED: &str =
    "the process held a lease on it, which opening it would have broken";

pub(super) struct Hazards {
    mounted_before: HashSet<[u32; 2]>,
    /// Whether a device was a FUSE mount, and when.
    later: HashMap<[u32; 2], (bool, Instant)>,
}

/// Each mount's device, and whether it is FUSE's.
fn mounts(mountinfo: &[u8]) -> Vec<([u32; 2], bool)> {
    let mount = |line: &str| {
        let (major, minor) = line.split(' ').nth(2)?.split_once(':')?;
        Some((
            [major.parse().ok()?, minor.parse().ok()?],
            line.split_once(" - ")?.1.starts_with("fuse"),
        ))
    };
    String::from_utf8_lossy(mountinfo)
        .lines()
        .filter_map(mount)
        .collect()
}

pub(super) fn is_leased(thread: &Thread, descriptor: u32) -> bool {
    let about = thread
        .read(&format!("fdinfo/{descriptor}"))
        .unwrap_or_default();
    String::from_utf8_lossy(&about)
        .lines()
        .any(|line| line.contains(" LEASE ") && line.contains(" WRITE "))
}

impl Hazards {
    pub(super) fn new() -> Self {
        let mounts = mounts(&fs::read("/proc/self/mountinfo").unwrap_or_default());
        Self {
            mounted_before: mounts.into_iter().map(|(device, _)| device).collect(),
            later: HashMap::new(),
        }
    }

    pub(super) fn was_mounted_by_the_job(&self, thread: &Thread, device: [u32; 2]) -> bool {
        !self.mounted_before.contains(&device)
            && mounts(&thread.read("mountinfo").unwrap_or_default())
                .iter()
                .any(|(other, _)| *other == device)
    }

    pub(super) fn is_on_jobs_fuse(&mut self, thread: &Thread, device: [u32; 2]) -> bool {
        if self.mounted_before.contains(&device) {
            return false;
        }
        let known = self
            .later
            .get(&device)
            .copied()
            .filter(|(_, when)| when.elapsed() < REMEMBERED);
        let look = || {
            (
                mounts(&thread.read("mountinfo").unwrap_or_default()).contains(&(device, true)),
                Instant::now(),
            )
        };
        let found = known.unwrap_or_else(look);
        self.later.insert(device, found);
        found.0
    }
}
