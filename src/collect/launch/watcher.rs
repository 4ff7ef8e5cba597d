//! The one handler behind all fronts: it keeps an [`Image`] for each live process.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::Path;

use super::filter::{self, Call};
use super::image::Image;
use super::library::Library;
use crate::collect::process::{Absence, Process, Thread};
use crate::error::Result;
use crate::limits;
use crate::observation::{self, Capture, Observation};

/// More would say nothing new: one makes the verdict incomplete.
const MOST_LOSSES: usize = 20;

pub(super) struct Watcher {
    capture: Capture,
    library: Library,
    /// By pid.
    images: HashMap<u32, Image>,
    /// From each live thread to its pid.
    threads: HashMap<u32, u32>,
    /// By pid, where no event tells how an exec went.
    execs: HashMap<u32, AwaitedExec>,
    ended: Vec<observation::Process>,
    /// Roughly how many JSON values `ended` makes.
    ended_size: u64,
    unlisted: u64,
    losses: BTreeSet<String>,
    /// Whether any process may have READ_IMPLIES_EXEC; few do, and asking takes time.
    personalities: bool,
    pub(super) tried_tracing: bool,
}

struct AwaitedExec {
    thread: u32,
    /// Whether the new program was found.
    seen: bool,
}

impl Watcher {
    pub(super) fn new(capture: Capture, sysroot: Option<&Path>) -> Result<Self> {
        Ok(Self {
            capture,
            library: Library::new(sysroot)?,
            images: HashMap::new(),
            threads: HashMap::new(),
            execs: HashMap::new(),
            ended: Vec::new(),
            ended_size: 0,
            unlisted: 0,
            losses: BTreeSet::new(),
            personalities: false,
            tried_tracing: false,
        })
    }

    /// A thread exists, which may be the first of a new process.
    pub(super) fn meet(&mut self, id: u32) {
        let met = self.pid_of(id);
        self.account(id, met.map(drop));
    }

    /// A thread is stopped before a call.
    pub(super) fn call(&mut self, id: u32, abi: u32, call: Call) {
        self.personalities |= !filter::is_native(abi);
        let handled = self.handle(id, call);
        self.account(id, handled);
    }

    /// A process is stopped after an exec.
    pub(super) fn executed(&mut self, pid: u32) {
        self.threads.retain(|_, known| *known != pid);
        self.threads.insert(pid, pid);
        self.close_at_exec(pid);
        match Thread::open(pid).and_then(|thread| self.begin(pid, &thread)).map_err(Absence::from) {
            // It was killed before the program's first instruction.
            Ok(()) | Err(Absence::Gone) => {}
            Err(absence) => self.lose(absence.error(pid).to_string()),
        }
    }

    /// A thread is stopped before it ends. Whichever ends last, the process's memory is still there.
    pub(super) fn thread_ends(&mut self, id: u32) {
        if let Some(pid) = self.threads.remove(&id)
            && !self.threads.values().any(|other| *other == pid)
        {
            self.last_look(pid, id);
            self.close(pid);
        }
    }

    /// A thread has ended, perhaps without a stop.
    pub(super) fn gone(&mut self, id: u32) {
        self.threads.remove(&id);
        self.close(id);
    }

    pub(super) fn awaits_exec(&mut self, pid: u32, thread: u32) {
        self.threads.insert(thread, pid);
        self.execs.insert(pid, AwaitedExec { thread, seen: false });
    }

    pub(super) fn is_awaiting(&self) -> bool {
        self.execs.values().any(|exec| !exec.seen)
    }

    /// Records what a running process has mapped now.
    pub(super) fn sample(&mut self, pid: u32) {
        let sampled = Process::open(pid).and_then(|process| {
            if !self.follow_exec(pid, &process.thread)? {
                self.with(pid, |image, library| image.survey(&process.thread, library, &(0..u64::MAX)))?;
            }
            Ok(())
        });
        self.account(pid, sampled);
    }

    /// Finds the execs and the ends of which a front hears nothing.
    pub(super) fn patrol(&mut self) {
        for pid in self.execs.iter().filter(|(_, exec)| !exec.seen).map(|(pid, _)| *pid).collect::<Vec<_>>() {
            if Thread::open(pid).and_then(|thread| self.follow_exec(pid, &thread)).unwrap_or(false) {
                self.execs.entry(pid).and_modify(|exec| exec.seen = true);
            }
        }
        self.threads.retain(|thread, pid| Path::new(&format!("/proc/{pid}/task/{thread}")).exists());
        for pid in self.images.keys().chain(self.execs.keys()).copied().collect::<BTreeSet<_>>() {
            if Process::is_over(pid) {
                self.close(pid);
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
        self.images.keys().copied().collect::<Vec<_>>().into_iter().for_each(|pid| self.close(pid));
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
        match call {
            Call::Map(mut map) => {
                if self.personalities && Thread::open(id)?.reading_implies_executing() {
                    map.protection |= libc::PROT_EXEC.cast_unsigned();
                }
                self.with(pid, |image, library| image.maps(id, library, map))?;
            }
            Call::MakeExecutable { range, writable } => {
                self.with(pid, |image, library| image.makes_executable(id, library, &range, writable))?
            }
            // Code that cannot be compared is listed as that; no mapping is lost.
            Call::Unmap(range) => drop(self.with(pid, |image, library| image.unmaps(id, library, &range))),
            Call::Exec => {
                self.last_look(pid, id);
                if self.capture == Capture::Notify {
                    self.awaits_exec(pid, id);
                }
            }
            Call::Exit => {
                self.last_look(pid, id);
                // Other threads run until the call does, so the image stays; its files need not.
                self.images.entry(pid).and_modify(Image::release);
            }
            Call::Personality => self.personalities = true,
            Call::Wait(_) => {}
            Call::Trace => self.tried_tracing = true,
            Call::Escape(how) => self.lose(format!("process {pid} {how}. Try another --capture.")),
        }
        Ok(())
    }

    fn last_look(&mut self, pid: u32, id: u32) {
        let _ = self.with(pid, |image, library| image.survey(&Thread::open(id)?, library, &(0..u64::MAX)));
    }

    /// A process without an image was reported as lost when it should have got one.
    fn with(
        &mut self,
        pid: u32,
        act: impl FnOnce(&mut Image, &mut Library) -> io::Result<()>,
    ) -> io::Result<()> {
        self.images.get_mut(&pid).map_or(Ok(()), |image| act(image, &mut self.library))
    }

    fn pid_of(&mut self, id: u32) -> Result<u32, Absence> {
        if let Some(pid) = self.threads.get(&id) {
            return Ok(*pid);
        }
        let thread = Thread::open(id)?;
        let (status, (state, _, start_time)) = (thread.status()?, thread.stat()?);
        if matches!(state, b'Z' | b'X') {
            return Err(Absence::Zombie);
        }
        self.threads.insert(id, status.pid);
        if !self.images.contains_key(&status.pid) && !self.execs.contains_key(&status.pid) {
            match self.images.get(&status.parent).filter(|parent| id == status.pid && parent.runs_in(&thread))
            {
                Some(parent) => drop(self.images.insert(id, parent.forked(&status, start_time))),
                None => self.begin(status.pid, &thread)?,
            }
            self.library.admit(&status);
        }
        Ok(status.pid)
    }

    /// Begins a new image if the process runs another program than it did, and says whether it does.
    fn follow_exec(&mut self, pid: u32, thread: &Thread) -> io::Result<bool> {
        // The kernel sets a program's arguments last, when the executable and its loader are mapped.
        if self.images.get(&pid).is_some_and(|image| image.runs_in(thread))
            || thread.read("cmdline")?.is_empty()
        {
            return Ok(false);
        }
        self.close_at_exec(pid);
        self.begin(pid, thread).map(|()| true)
    }

    fn begin(&mut self, pid: u32, thread: &Thread) -> io::Result<()> {
        let image = Image::new(pid, thread, &mut self.library)?;
        let stays_stopped = self.capture != Capture::Snapshot;
        if let Some(name) = image.unfound_script.as_ref().filter(|_| stays_stopped) {
            self.lose(format!(
                "process {pid} ran the script {}, which could not be found. Run it by a plain path.",
                crate::text::lossless(name)
            ));
        }
        self.images.insert(pid, image);
        self.with(pid, |image, library| {
            if stays_stopped {
                image.look(thread, library).map(drop)
            } else {
                image.survey(thread, library, &(0..u64::MAX))
            }
        })
    }

    /// The copy of its parent that a process is between fork and exec is not worth a line.
    fn close_at_exec(&mut self, pid: u32) {
        if self.images.get(&pid).is_some_and(Image::only_forked) {
            self.images.remove(&pid);
        }
        self.close(pid);
    }

    fn close(&mut self, pid: u32) {
        let Some(process) = self.images.remove(&pid).map(|image| image.close(&mut self.library)) else {
            return;
        };
        self.ended_size += 20 + 8 * process.mappings.len() as u64;
        if self.ended_size < limits::JSON_VALUES.most / 2 && limits::LIST.check(self.ended.len() + 1).is_ok()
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
