//! Watching with `--capture snapshot`, which only looks at the process tree again and again.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::source::{self, Event, EventSource, Wait};
use crate::collect::launch::processes::watcher::Watcher;
use crate::collect::process::{self, Process, Thread};

/// The pause grows from the first to the second, so that short commands are seen and long ones are
/// cheap.
const PAUSES: [Duration; 2] = [Duration::from_micros(200), Duration::from_millis(20)];

pub(in crate::collect) struct Snapshots {
    pause: Duration,
}

impl Snapshots {
    pub(in crate::collect) fn new() -> Self {
        Self { pause: PAUSES[0] }
    }
}

impl EventSource for Snapshots {
    fn serve(&mut self, watcher: Option<&mut Watcher>, _: Wait) -> Event {
        // Without a filter, no process depends on the supervisor.
        let Some(watcher) = watcher else {
            return Event::NoProcessLeft;
        };
        let started = Instant::now();
        descendants()
            .into_iter()
            .for_each(|pid| watcher.sample(pid));
        watcher.poll_processes();
        source::reap().unwrap_or_else(|| {
            std::thread::sleep(self.pause.max(started.elapsed()));
            self.pause = (self.pause * 5 / 4).min(PAUSES[1]);
            Event::Other
        })
    }
}

/// The live processes below this one, parents first.
pub(in crate::collect) fn descendants() -> Vec<u32> {
    let own = std::process::id();
    // A kernel without `children` files leaves only asking every process for its parent.
    let mut by_parent: Option<HashMap<u32, Vec<u32>>> =
        process::children(own).is_none().then(|| {
            let mut by_parent: HashMap<u32, Vec<u32>> = HashMap::new();
            for pid in process::all_pids().unwrap_or_default() {
                if let Ok(status) = Thread::open(pid).and_then(|thread| thread.status()) {
                    by_parent.entry(status.parent).or_default().push(pid);
                }
            }
            by_parent
        });
    let (mut tree, mut next) = (vec![own], 0);
    while let Some(parent) = tree.get(next).copied() {
        let children = by_parent
            .as_mut()
            .map_or_else(|| process::children(parent), |all| all.remove(&parent));
        tree.extend(children.unwrap_or_default());
        next += 1;
    }
    tree.retain(|pid| *pid != own && !Process::is_over(*pid));
    tree
}
