//! The one handler behind all fronts: it keeps an [`Image`] for each live process.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;
use std::path::Path;

use jiff::Timestamp;

use super::call::Call;
use super::image::{Ending, Image, LastComparison};
use super::library::Library;
use crate::collect::hashing;
use crate::collect::process::{self, Absence, Process, Stat, Thread};
use crate::messages::error::Result;
use crate::resources::limits;
use crate::verify::observation::{self, Capture, Observation};

/// More would say nothing new: one makes the verdict incomplete.
const MOST_LOSSES: usize = 20;

pub(super) struct Watcher {
    capture: Capture,
    library: Library,
    /// By pid.
    images: HashMap<u32, Image>,
    /// From each live thread to its pid.
    threads: HashMap<u32, u32>,
    /// The threads that have passed their last stop, and whose end has not been reported yet.
    exiting: HashSet<u32>,
    /// By pid, where no event tells how an exec went.
    execs: HashMap<u32, AwaitedExec>,
    ended: Vec<observation::Process>,
    /// Roughly how many JSON values `ended` makes.
    ended_size: u64,
    unlisted: u64,
    losses: BTreeSet<String>,
    /// The start time of each process that was met, also after its end.
    met: HashMap<u32, u64>,
    pub(super) tried_tracing: bool,
}

struct AwaitedExec {
    thread: u32,
    began: Timestamp,
    /// Whether the new program was found.
    seen: bool,
}

impl Watcher {
    pub(super) fn new(capture: Capture, sysroot: Option<&Path>) -> Result<Self> {
        Ok(Self {
            capture,
            library: Library::new(capture, sysroot)?,
            images: HashMap::new(),
            threads: HashMap::new(),
            exiting: HashSet::new(),
            execs: HashMap::new(),
            ended: Vec::new(),
            ended_size: 0,
            unlisted: 0,
            losses: BTreeSet::new(),
            met: HashMap::new(),
            tried_tracing: false,
        })
    }

    /// A thread exists, which may be the first of a new process.
    pub(super) fn meet(&mut self, id: u32) {
        // A tracer can hear of a fork after the child has already run to its end.
        if self.exiting.contains(&id) {
            return;
        }
        let met = self.pid_of(id);
        self.account(id, met.map(drop));
    }

    /// A thread is stopped before a call.
    pub(super) fn call(&mut self, id: u32, call: Call) {
        let handled = self.handle(id, call);
        self.account(id, handled);
    }

    /// A process is out of the watcher's sight. `how` completes "process N ...".
    pub(super) fn escaped(&mut self, pid: u32, how: &str) {
        self.lose(format!("process {pid} {how}. Try another --capture."));
    }

    /// A process is stopped after an exec.
    pub(super) fn executed(&mut self, pid: u32) {
        self.threads.retain(|_, known| *known != pid);
        self.threads.insert(pid, pid);
        self.exiting.remove(&pid);
        self.close(pid, Ending::Replaced);
        match Thread::open(pid)
            .and_then(|thread| self.begin(pid, &thread))
            .map_err(Absence::from)
        {
            // It was killed before the program's first instruction.
            Ok(()) | Err(Absence::Gone) => {}
            Err(absence) => self.lose(absence.error(pid).to_string()),
        }
    }

    /// A thread is stopped before it ends. Whichever ends last, the process's memory is still there.
    pub(super) fn thread_ends(&mut self, id: u32) {
        self.exiting.insert(id);
        if let Some(pid) = self.threads.remove(&id)
            && !self.threads.values().any(|other| *other == pid)
        {
            self.compare_before(pid, id, LastComparison::BeforeExit { thread: id });
            self.close(pid, Ending::Gone);
        }
    }

    /// A thread has ended, perhaps without a stop.
    pub(super) fn gone(&mut self, id: u32) {
        self.exiting.remove(&id);
        self.threads.remove(&id);
        self.close(id, Ending::Gone);
    }

    pub(super) fn awaits_exec(&mut self, pid: u32, thread: u32, began: Timestamp) {
        if let (Some(image), Ok(thread)) = (self.images.get_mut(&pid), Thread::open(thread)) {
            image.mark_program(&thread);
        }
        self.threads.insert(thread, pid);
        self.execs.insert(
            pid,
            AwaitedExec {
                thread,
                began,
                seen: false,
            },
        );
    }

    pub(super) fn is_awaiting(&self) -> bool {
        self.execs.values().any(|exec| !exec.seen)
    }

    /// Records what a running process has mapped now.
    pub(super) fn sample(&mut self, pid: u32) {
        let sampled = Process::open(pid).and_then(|process| {
            if !self.follow_exec(pid, &process.thread)? {
                self.with(pid, |image, library| {
                    image.survey(pid, &process.thread, library)
                })?;
            }
            Ok(())
        });
        // Nothing tells of an unmap or an exit here, and a file that is held makes the job's `umount` fail.
        self.images
            .entry(pid)
            .and_modify(|image| image.space.close_files());
        self.account(pid, sampled);
    }

    /// Finds the execs and the ends of which a front hears nothing.
    pub(super) fn patrol(&mut self) {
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
                self.close(pid, Ending::Gone);
                if self.execs.remove(&pid).is_some_and(|exec| !exec.seen) {
                    self.lose(format!(
                        "process {pid} began an exec and was killed before its program was seen. Use --capture trace."
                    ));
                }
            }
        }
    }

    /// The observation, and how many programs its process list has no room for.
    pub(super) fn finish(mut self, survivors: &[u32]) -> (Observation, u64) {
        self.patrol();
        survivors.iter().for_each(|pid| self.sample(*pid));
        self.images
            .keys()
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|pid| self.close(pid, Ending::Gone));
        let mut observation = self.library.finish();
        self.ended.sort_by_key(|process| process.identified_at[0]);
        observation.processes = self.ended;
        observation.losses.extend(self.losses);
        (observation, self.unlisted)
    }

    fn handle(&mut self, id: u32, call: Call) -> Result<(), Absence> {
        let pid = self.pid_of(id)?;
        if let Some(awaited) = self.execs.get(&pid).map(|exec| (exec.thread, exec.seen))
            && (self.follow_exec(pid, &Thread::open(id)?)? || awaited.0 == id || awaited.1)
        {
            self.execs.remove(&pid);
        }
        self.images
            .entry(pid)
            .and_modify(|image| image.hears_from(id));
        match call {
            Call::Memory(change) => {
                // A child that is not known yet keeps this code, and must inherit what is known of it.
                let loses_code = |image: &Image| image.space.may_lose_code(&change);
                if self.capture == Capture::Notify && self.images.get(&pid).is_some_and(loses_code)
                {
                    self.meet_children(pid);
                }
                self.with(pid, |image, library| {
                    image.space.change(id, library, change)
                })?;
            }
            Call::Exec => {
                if self.capture == Capture::Notify {
                    self.meet_children(pid);
                    self.awaits_exec(pid, id, hashing::file_clock());
                }
                self.compare_before(pid, id, LastComparison::BeforeExec);
            }
            Call::ThreadExit if !process::is_last_thread(id) => {}
            Call::Exit | Call::ThreadExit => {
                self.meet_children(pid);
                self.compare_before(pid, id, LastComparison::BeforeExit { thread: id });
                // Other threads run until the call does, so the image stays; its files need not.
                self.images
                    .entry(pid)
                    .and_modify(|image| image.space.prepare_for_exit());
            }
            Call::Reap { open_ended } => {
                self.meet_children(pid);
                // Another thread can then fork a child that this call collects unseen.
                if open_ended && !process::is_last_thread(id) {
                    self.images
                        .entry(pid)
                        .and_modify(|image| image.space.hides_patches());
                }
            }
            Call::TimedWait(_) => {}
            Call::Trace => self.tried_tracing = true,
            Call::UntracedChild => {
                self.tried_tracing = true;
                self.lose(format!(
                    "process {pid} started a child with CLONE_UNTRACED, which a tracer cannot follow. Use --capture notify."
                ));
            }
            Call::Escape(how) => self.escaped(pid, how),
        }
        Ok(())
    }

    /// Under `notify` no fork is heard, so children are looked for before their parent can lose them.
    /// One that a signal ended before its first watched call may have patched any of the parent's code.
    fn meet_children(&mut self, pid: u32) {
        let children = process::children(pid);
        let mut missed_one = children.is_none() && !Process::is_over(pid);
        for child in children.unwrap_or_default() {
            let is_new = |stat: Stat| self.met.get(&child) != Some(&stat.start_time);
            if !self.images.contains_key(&child)
                && Thread::open(child)
                    .and_then(|child| child.stat())
                    .is_ok_and(is_new)
            {
                self.meet(child);
                missed_one |= !self.images.contains_key(&child);
            }
        }
        if missed_one {
            self.images
                .entry(pid)
                .and_modify(|image| image.space.uses.doubt(|_| true));
        }
    }

    fn compare_before(&mut self, pid: u32, id: u32, occasion: LastComparison) {
        if let Some(image) = self.images.get_mut(&pid) {
            image.compare_before(id, &mut self.library, occasion);
        }
    }

    /// A process without an image was reported as lost when it should have got one.
    fn with(
        &mut self,
        pid: u32,
        act: impl FnOnce(&mut Image, &mut Library) -> io::Result<()>,
    ) -> io::Result<()> {
        self.images
            .get_mut(&pid)
            .map_or(Ok(()), |image| act(image, &mut self.library))
    }

    /// The process of a thread. Either of them is taken in here if it is new.
    fn pid_of(&mut self, id: u32) -> Result<u32, Absence> {
        if let Some(pid) = self.threads.get(&id) {
            return Ok(*pid);
        }
        if self.capture == Capture::Notify {
            // Each inherits from its parent what cannot be read from `/proc`.
            for ancestor in self.unknown_ancestors(id).into_iter().rev() {
                let added = self.add_thread(ancestor);
                self.account(ancestor, added.map(drop));
            }
        }
        self.add_thread(id)
    }

    fn knows_process(&self, pid: u32) -> bool {
        self.images.contains_key(&pid) || self.execs.contains_key(&pid)
    }

    /// The processes between a thread's own and the nearest known one above it, its parent first.
    fn unknown_ancestors(&self, id: u32) -> Vec<u32> {
        let parent_of = |id: &u32| Some(Thread::open(*id).ok()?.status().ok()?.parent);
        let is_unknown = |pid: &u32| {
            *pid != std::process::id()
                && !self.knows_process(*pid)
                && !self.threads.contains_key(pid)
        };
        let unknown_parent = |id: &u32| parent_of(id).filter(is_unknown);
        std::iter::successors(unknown_parent(&id), unknown_parent).collect()
    }

    fn add_thread(&mut self, id: u32) -> Result<u32, Absence> {
        let thread = Thread::open(id)?;
        let (status, stat) = (thread.status()?, thread.stat()?);
        if stat.is_zombie() {
            return Err(Absence::Zombie);
        }
        let pid = status.pid;
        self.threads.insert(id, pid);
        if self.knows_process(pid) {
            return Ok(pid);
        }
        let is_forked_from = |parent: &&Image| id == pid && parent.runs_in(&thread);
        match self.images.get(&status.parent).filter(is_forked_from) {
            Some(parent) => {
                let mut child = parent.forked(&status, stat.start_time);
                if process::share_memory(self.thread_of(status.parent), id).unwrap_or(true) {
                    child.space.share_with(&parent.space);
                }
                self.images.insert(pid, child);
            }
            None => {
                self.begin(pid, &thread)?;
                self.find_shared_memory(pid, id);
            }
        }
        let leader = if id == pid {
            stat
        } else {
            Thread::open(pid)?.stat()?
        };
        self.met.insert(pid, leader.start_time);
        self.library.admit(&status);
        Ok(pid)
    }

    /// One that has not ended, as far as is known.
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

    /// For a process whose parent was not met, or has gone.
    fn find_shared_memory(&mut self, pid: u32, id: u32) {
        let Some(mut image) = self.images.remove(&pid) else {
            return;
        };
        let shares = |(other, _): &(&u32, &Image)| {
            process::share_memory(self.thread_of(**other), id) == Some(true)
        };
        if let Some((_, other)) = self.images.iter().find(shares) {
            image.space.share_with(&other.space);
        }
        self.images.insert(pid, image);
    }

    /// Begins a new image if the process runs another program than it did, and says whether it does.
    fn follow_exec(&mut self, pid: u32, thread: &Thread) -> io::Result<bool> {
        // The kernel sets a program's arguments last, when the executable and its loader are mapped.
        if self
            .images
            .get(&pid)
            .is_some_and(|image| image.runs_in(thread))
            || thread.read("cmdline")?.is_empty()
        {
            return Ok(false);
        }
        self.close(pid, Ending::Replaced);
        self.begin(pid, thread)?;
        if let Some((image, exec)) = self.images.get_mut(&pid).zip(self.execs.get(&pid)) {
            image.space.distrust_code_changed_since(thread, exec.began);
        }
        Ok(true)
    }

    fn begin(&mut self, pid: u32, thread: &Thread) -> io::Result<()> {
        let image = Image::new(pid, thread, &mut self.library, self.capture)?;
        let stays_stopped = self.capture != Capture::Snapshot;
        if let Some(name) = image.unfound_script.as_ref().filter(|_| stays_stopped) {
            self.lose(format!(
                "process {pid} ran the script {}, which could not be found. Run it by a plain path.",
                crate::messages::text::lossless(name)
            ));
        }
        self.images.insert(pid, image);
        self.with(pid, |image, library| {
            if stays_stopped {
                image.space.look(pid, thread, library).map(drop)
            } else {
                image.survey(pid, thread, library)
            }
        })
    }

    fn close(&mut self, pid: u32, ending: Ending) {
        let Some(process) = self
            .images
            .remove(&pid)
            .and_then(|image| image.close(&mut self.library, ending))
        else {
            return;
        };
        self.ended_size += 20 + 8 * process.mappings.len() as u64;
        if self.ended_size < limits::JSON_VALUES.most / 2
            && limits::LIST.check(self.ended.len() + 1).is_ok()
        {
            self.ended.push(process);
        } else {
            self.unlisted += 1;
        }
    }

    /// A thread that has gone made no call, so only other failures lose something.
    fn account(&mut self, id: u32, result: Result<(), Absence>) {
        if let Err(absence) = result
            && !matches!(absence, Absence::Gone | Absence::Zombie)
            && !Process::is_over(id)
        {
            self.lose(absence.error(id).to_string());
        }
    }

    fn lose(&mut self, loss: String) {
        if self.losses.len() < MOST_LOSSES {
            self.losses.insert(loss);
        }
    }
}
