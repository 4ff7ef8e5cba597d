//! The handler that all ways of watching share. It keeps an [`Image`] for each live process.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;
use std::path::Path;

use jiff::Timestamp;

use super::ended::Ended;
use super::image::{Ending, Image, LastComparison};
use crate::collect::launch::files::catalog::Catalog;
use crate::collect::launch::footprint::Recorder;
use crate::collect::launch::opens::handler::{Caller, Opens};
use crate::collect::launch::syscalls::call::{Answer, Call, Stopped};
use crate::collect::launch::syscalls::path_call;
use crate::collect::process::{self, Absence, Process, Stat, Thread};
use crate::collect::{Footprint, Watch, hashing};
use crate::messages::error::Result;
use crate::verify::observation::{Capture, Observation};

/// Further losses are dropped, since one is enough to make the verdict incomplete.
const MAX_LOSSES: usize = 20;

pub(in crate::collect) struct Watcher {
    capture: Capture,
    pub(in crate::collect) watch: Watch,
    catalog: Catalog,
    /// It knows no process unless imports or writes are watched.
    opens: Opens,
    pub(in crate::collect) footprint: Recorder,
    /// By pid.
    images: HashMap<u32, Image>,
    /// From each live thread to its pid.
    threads: HashMap<u32, u32>,
    /// The threads that have passed their last stop, and whose end has not been reported yet.
    exiting: HashSet<u32>,
    /// By pid, where no event tells how an exec went.
    execs: HashMap<u32, ExpectedExec>,
    ended: Ended,
    losses: BTreeSet<String>,
    /// The start time of each process that was discovered, by pid. It is kept after the process
    /// ends.
    start_times: HashMap<u32, u64>,
    pub(in crate::collect) tried_tracing: bool,
}

struct ExpectedExec {
    thread: u32,
    began: Timestamp,
    /// Whether the new program was found.
    seen: bool,
}

impl Watcher {
    pub(in crate::collect) fn new(
        capture: Capture,
        watch: Watch,
        sysroot: Option<&Path>,
        footprint: Recorder,
    ) -> Result<Self> {
        Ok(Self {
            capture,
            catalog: Catalog::new(capture, sysroot)?,
            watch,
            opens: Opens::new(capture, watch),
            footprint,
            images: HashMap::new(),
            threads: HashMap::new(),
            exiting: HashSet::new(),
            execs: HashMap::new(),
            ended: Ended::default(),
            losses: BTreeSet::new(),
            start_times: HashMap::new(),
            tried_tracing: false,
        })
    }

    /// A thread exists, which may be the first of a new process.
    pub(in crate::collect) fn discover(&mut self, tid: u32) {
        // A tracer can hear of a fork after the child has already run to its end.
        if self.exiting.contains(&tid) {
            return;
        }
        let found = self.pid_of(tid);
        self.record_failure(tid, found.map(drop));
    }

    /// A thread is stopped before a call.
    pub(in crate::collect) fn call(&mut self, tid: u32, call: Call) -> Answer {
        let handled = self.handle(tid, call);
        let answer = handled.as_ref().copied().unwrap_or(Answer::Run);
        self.record_failure(tid, handled.map(drop));
        answer
    }

    /// A thread is stopped before a call that may belong to the job's footprint.
    pub(in crate::collect) fn note_paths(&mut self, stopped: &Stopped) {
        if let Some(call) = path_call::decode(stopped, self.watch.footprint) {
            let tid = stopped.thread;
            let pid = self.threads.get(&tid).copied().unwrap_or(tid);
            self.footprint
                .note(Caller { pid, tid }, call, &mut self.catalog);
        }
    }

    /// A thread is stopped after an open whose result was asked for.
    pub(in crate::collect) fn opened(&mut self, tid: u32, descriptor: Option<u32>) {
        let noted = self.opens.after_open(tid, descriptor, &mut self.catalog);
        self.record_failure(tid, noted.map_err(Absence::from));
    }

    /// A process is out of the watcher's sight. `how` completes "process N ...".
    pub(in crate::collect) fn record_escape(&mut self, pid: u32, how: &str) {
        self.record_loss(format!("process {pid} {how}. Try another --capture."));
    }

    /// A process is stopped after an exec.
    pub(in crate::collect) fn executed(&mut self, pid: u32) {
        self.threads.retain(|_, known| *known != pid);
        self.threads.insert(pid, pid);
        self.exiting.remove(&pid);
        self.close_image(pid, Ending::Replaced);
        match Thread::open(pid)
            .and_then(|thread| self.begin_image(pid, &thread))
            .map_err(Absence::from)
        {
            // It was killed before the program's first instruction.
            Ok(()) | Err(Absence::Gone) => {}
            Err(absence) => self.record_loss(absence.error(pid).to_string()),
        }
    }

    /// A thread is stopped before it ends. Whichever ends last, the process's memory is still
    /// there.
    pub(in crate::collect) fn thread_ends(&mut self, tid: u32) {
        self.exiting.insert(tid);
        if let Some(pid) = self.threads.remove(&tid)
            && !self.threads.values().any(|other| *other == pid)
        {
            self.compare_before(pid, tid, LastComparison::BeforeExit { thread: tid });
            self.close_image(pid, Ending::Gone);
        }
    }

    /// A thread has ended, perhaps without a stop.
    pub(in crate::collect) fn thread_is_gone(&mut self, tid: u32) {
        self.exiting.remove(&tid);
        self.threads.remove(&tid);
        self.close_image(tid, Ending::Gone);
    }

    /// The supervisor has learnt how a process ended. Without a tracer, it learns that only of the
    /// command and of orphans.
    pub(in crate::collect) fn collected(&mut self, pid: u32, wait_status: i32) {
        self.close_image(pid, Ending::Gone);
        self.ended.note_status(pid, wait_status);
    }

    pub(in crate::collect) fn expect_exec(&mut self, pid: u32, thread: u32, began: Timestamp) {
        if let (Some(image), Ok(thread)) = (self.images.get_mut(&pid), Thread::open(thread)) {
            image.mark_program(&thread);
        }
        self.threads.insert(thread, pid);
        self.execs.insert(
            pid,
            ExpectedExec {
                thread,
                began,
                seen: false,
            },
        );
    }

    pub(in crate::collect) fn is_expecting_exec(&self) -> bool {
        self.execs.values().any(|exec| !exec.seen)
    }

    /// Records what a running process has mapped now.
    pub(in crate::collect) fn sample(&mut self, pid: u32) {
        let sampled = Process::open(pid).and_then(|process| {
            if !self.follow_exec(pid, &process.thread)? {
                self.with_image(pid, |image, catalog| {
                    image.compare_all_code(pid, &process.thread, catalog)
                })?;
            }
            Ok(())
        });
        // Nothing tells of an unmap or an exit here, and a file that is held makes the job's
        // `umount` fail.
        self.images
            .entry(pid)
            .and_modify(|image| image.space.close_files());
        self.record_failure(pid, sampled);
    }

    /// Looks for finished execs and ended processes, of which only a tracer is told.
    pub(in crate::collect) fn poll_processes(&mut self) {
        for pid in self
            .execs
            .iter()
            .filter(|(_, exec)| !exec.seen)
            .map(|(pid, _)| *pid)
            .collect::<Vec<_>>()
        {
            if Thread::open(pid)
                .and_then(|thread| self.follow_exec(pid, &thread))
                .unwrap_or(false)
            {
                self.execs.entry(pid).and_modify(|exec| exec.seen = true);
            }
        }
        self.threads
            .retain(|thread, pid| Path::new(&format!("/proc/{pid}/task/{thread}")).exists());
        for pid in self
            .images
            .keys()
            .chain(self.execs.keys())
            .copied()
            .collect::<BTreeSet<_>>()
        {
            if Process::is_over(pid) {
                self.close_image(pid, Ending::Gone);
                if self.execs.remove(&pid).is_some_and(|exec| !exec.seen) {
                    self.record_loss(format!(
                        "process {pid} began an exec and was killed before its program was seen. \
                         Use --capture trace."
                    ));
                }
            }
        }
    }

    /// The observation, and how many programs its process list has no room for.
    pub(in crate::collect) fn finish(mut self, survivors: &[u32]) -> (Observation, u64) {
        self.poll_processes();
        survivors.iter().for_each(|pid| self.sample(*pid));
        self.images
            .keys()
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|pid| self.close_image(pid, Ending::Gone));
        let mut observation = self.catalog.finish();
        observation.imports = self.opens.finish();
        let unlisted = self.ended.unlisted;
        observation.processes = self.ended.in_order();
        observation.losses.extend(self.losses);
        (observation, unlisted)
    }

    fn handle(&mut self, tid: u32, call: Call) -> Result<Answer, Absence> {
        let pid = self.pid_of(tid)?;
        if let Some(&ExpectedExec {
            thread: caller,
            seen,
            ..
        }) = self.execs.get(&pid)
        {
            let has_succeeded = self.follow_exec(pid, &Thread::open(tid)?)? || seen;
            // If the thread that called exec makes another call in the same program, the exec
            // failed.
            if has_succeeded || caller == tid {
                self.execs.remove(&pid);
            }
        }
        self.images
            .entry(pid)
            .and_modify(|image| image.note_call_from(tid));
        let caller = Caller { pid, tid };
        let caught_up = self.opens.catch_up(caller, &mut self.catalog);
        self.record_failure(tid, caught_up.map_err(Absence::from));
        match call {
            Call::File(call) => {
                return Ok(self.opens.before_call(caller, call, &mut self.catalog)?);
            }
            Call::OpenByHandle => self.record_loss(format!(
                "process {pid} called open_by_handle_at, which opens a file without its name. Run \
                 that program outside the watched command."
            )),
            Call::Memory(change) => {
                // A child that is not known yet keeps this code, and must inherit what is known of
                // it.
                let loses_code = |image: &Image| image.space.may_lose_code(&change);
                if self.capture == Capture::Notify && self.images.get(&pid).is_some_and(loses_code)
                {
                    self.discover_children(pid);
                }
                self.with_image(pid, |image, catalog| {
                    image.space.before_call(tid, catalog, change)
                })?;
            }
            Call::Exec => {
                if self.capture == Capture::Notify {
                    self.discover_children(pid);
                    self.expect_exec(pid, tid, hashing::file_clock());
                }
                self.compare_before(pid, tid, LastComparison::BeforeExec);
            }
            Call::ThreadExit(_) if !process::is_last_thread(tid) => {}
            Call::Exit(status) | Call::ThreadExit(status) => {
                self.discover_children(pid);
                self.compare_before(pid, tid, LastComparison::BeforeExit { thread: tid });
                // Other threads run until the call does, so the image stays; its files need not.
                self.images.entry(pid).and_modify(|image| {
                    image.asked_status.get_or_insert(status);
                    image.space.prepare_for_exit();
                });
            }
            Call::Reap { open_ended } => {
                self.discover_children(pid);
                // Another thread can then fork a child that this call collects unseen.
                if open_ended && !process::is_last_thread(tid) {
                    self.images
                        .entry(pid)
                        .and_modify(|image| image.space.note_hidden_patches());
                }
            }
            Call::TimedWait(_) => {}
            Call::Trace => self.tried_tracing = true,
            Call::UntracedChild => {
                self.tried_tracing = true;
                self.record_loss(format!(
                    "process {pid} started a child with CLONE_UNTRACED, which a tracer cannot \
                     follow. Use --capture notify."
                ));
            }
            Call::Escape(how) => self.record_escape(pid, how),
        }
        Ok(Answer::Run)
    }

    /// Under `notify` no fork is heard, so children are looked for before their parent can lose
    /// them. One that a signal ended before its first watched call may have patched any of the
    /// parent's code.
    fn discover_children(&mut self, pid: u32) {
        let children = process::children(pid);
        let mut missed_one = children.is_none() && !Process::is_over(pid);
        for child in children.unwrap_or_default() {
            let is_new = |stat: Stat| self.start_times.get(&child) != Some(&stat.start_time);
            if !self.images.contains_key(&child)
                && Thread::open(child)
                    .and_then(|child| child.stat())
                    .is_ok_and(is_new)
            {
                self.discover(child);
                missed_one |= !self.images.contains_key(&child);
            }
        }
        if missed_one {
            self.images
                .entry(pid)
                .and_modify(|image| image.space.uses.mark_not_compared(|_| true));
        }
    }

    fn compare_before(&mut self, pid: u32, tid: u32, occasion: LastComparison) {
        if let Some(image) = self.images.get_mut(&pid) {
            image.compare_before(tid, &mut self.catalog, occasion);
        }
    }

    /// Does nothing for a process without an image. That one has been reported as a loss already.
    fn with_image(
        &mut self,
        pid: u32,
        act: impl FnOnce(&mut Image, &mut Catalog) -> io::Result<()>,
    ) -> io::Result<()> {
        self.images
            .get_mut(&pid)
            .map_or(Ok(()), |image| act(image, &mut self.catalog))
    }

    /// The process of a thread. Either of them is taken in here if it is new.
    fn pid_of(&mut self, tid: u32) -> Result<u32, Absence> {
        if let Some(pid) = self.threads.get(&tid) {
            return Ok(*pid);
        }
        if self.capture == Capture::Notify {
            // Each inherits from its parent what cannot be read from `/proc`.
            for ancestor in self.unknown_ancestors(tid).into_iter().rev() {
                let added = self.add_thread(ancestor);
                self.record_failure(ancestor, added.map(drop));
            }
        }
        self.add_thread(tid)
    }

    fn knows_process(&self, pid: u32) -> bool {
        self.images.contains_key(&pid) || self.execs.contains_key(&pid)
    }

    /// The processes between a thread's own and the nearest known one above it, its parent first.
    fn unknown_ancestors(&self, tid: u32) -> Vec<u32> {
        let parent_of = |tid: &u32| Some(Thread::open(*tid).ok()?.status().ok()?.parent);
        let is_unknown = |pid: &u32| {
            *pid != std::process::id()
                && !self.knows_process(*pid)
                && !self.threads.contains_key(pid)
        };
        let unknown_parent = |tid: &u32| parent_of(tid).filter(is_unknown);
        std::iter::successors(unknown_parent(&tid), unknown_parent).collect()
    }

    fn add_thread(&mut self, tid: u32) -> Result<u32, Absence> {
        let thread = Thread::open(tid)?;
        let (status, stat) = (thread.status()?, thread.own_stat(tid)?);
        if stat.is_zombie() {
            return Err(Absence::Zombie);
        }
        let pid = status.pid;
        self.threads.insert(tid, pid);
        if self.knows_process(pid) {
            return Ok(pid);
        }
        let is_forked_from = |parent: &&Image| tid == pid && parent.runs_in(&thread);
        match self.images.get(&status.parent).filter(is_forked_from) {
            Some(parent) => {
                let mut child = parent.forked(&status, stat.start_time);
                if process::share_memory(self.thread_of(status.parent), tid).unwrap_or(true) {
                    child.space.share_with(&parent.space);
                }
                self.images.insert(pid, child);
                self.opens.fork(status.parent, pid);
            }
            None => {
                self.begin_image(pid, &thread)?;
                self.find_shared_memory(pid, tid);
            }
        }
        let leader = if tid == pid {
            stat
        } else {
            Thread::open(pid)?.stat()?
        };
        self.start_times.insert(pid, leader.start_time);
        self.catalog.admit(&status);
        Ok(pid)
    }

    /// A thread of the process that has not ended, as far as is known.
    fn thread_of(&self, pid: u32) -> u32 {
        let any = || {
            self.threads
                .iter()
                .find(|(_, other)| **other == pid)
                .map(|(thread, _)| *thread)
        };
        if self.threads.contains_key(&pid) {
            pid
        } else {
            any().unwrap_or(pid)
        }
    }

    /// For a process whose parent is unknown, or has gone.
    fn find_shared_memory(&mut self, pid: u32, tid: u32) {
        let Some(mut image) = self.images.remove(&pid) else {
            return;
        };
        let shares = |(other, _): &(&u32, &Image)| {
            process::share_memory(self.thread_of(**other), tid) == Some(true)
        };
        if let Some((_, other)) = self.images.iter().find(shares) {
            image.space.share_with(&other.space);
        }
        self.images.insert(pid, image);
    }

    /// Begins a new image if the process runs another program than it did, and says whether it
    /// does.
    fn follow_exec(&mut self, pid: u32, thread: &Thread) -> io::Result<bool> {
        // The kernel sets a program's arguments last, when the executable and its loader are
        // mapped.
        if self
            .images
            .get(&pid)
            .is_some_and(|image| image.runs_in(thread))
            || thread.read("cmdline")?.is_empty()
        {
            return Ok(false);
        }
        self.close_image(pid, Ending::Replaced);
        self.begin_image(pid, thread)?;
        if let Some((image, exec)) = self.images.get_mut(&pid).zip(self.execs.get(&pid)) {
            image.space.distrust_code_changed_since(thread, exec.began);
        }
        Ok(true)
    }

    fn begin_image(&mut self, pid: u32, thread: &Thread) -> io::Result<()> {
        let image = Image::new(pid, thread, &mut self.catalog, self.capture)?;
        let stays_stopped = self.capture != Capture::Snapshot;
        if let Some(name) = image.unfound_script.as_ref().filter(|_| stays_stopped) {
            self.record_loss(format!(
                "process {pid} ran the script {}, which could not be found. Run it by a plain \
                 path.",
                crate::messages::text::lossless(name)
            ));
        }
        if self.watch.footprint == Footprint::Whole {
            let (_, executed_name) = image.names(thread);
            self.footprint
                .note_program(thread, executed_name.as_deref(), &mut self.catalog);
        }
        if self.watch.covers_opens() {
            let names = image.names(thread);
            let begun = self
                .opens
                .begin_program(pid, thread, names, &mut self.catalog);
            self.record_failure(pid, begun.map_err(Absence::from));
        }
        self.images.insert(pid, image);
        self.with_image(pid, |image, catalog| {
            if stays_stopped {
                image.space.read_maps(pid, thread, catalog).map(drop)
            } else {
                image.compare_all_code(pid, thread, catalog)
            }
        })
    }

    fn close_image(&mut self, pid: u32, ending: Ending) {
        let Some(image) = self.images.remove(&pid) else {
            return;
        };
        if let Err(error) = self.opens.end_program(pid, &mut self.catalog) {
            self.record_loss(Absence::Failed(error).error(pid).to_string());
        }
        let imported = self.opens.take_imported(pid);
        if ending == Ending::Gone {
            self.opens.forget(pid);
        }
        if let Some(process) = image.close(&mut self.catalog, ending, imported) {
            self.ended.push(process, ending);
        }
    }

    /// A thread that has gone made no call, so only other failures lose something.
    fn record_failure(&mut self, tid: u32, result: Result<(), Absence>) {
        if let Err(absence) = result
            && !matches!(absence, Absence::Gone | Absence::Zombie)
            && !Process::is_over(tid)
        {
            self.record_loss(absence.error(tid).to_string());
        }
    }

    fn record_loss(&mut self, loss: String) {
        if self.losses.len() < MAX_LOSSES {
            self.losses.insert(loss);
        }
    }
}
