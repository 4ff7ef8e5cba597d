//! What the watcher does at each stopped call on a file.

use std::collections::{BTreeSet, HashMap};
use std::io;

use rustix::io::Errno;

use super::attempt::Attempt;
use super::creations::Creations;
use super::invocation::Language;
use super::reader::{self, Reader};
use super::readings::{Imported, Readings, Role};
use super::steering::{NO_NODE_CACHE, Steering};
use super::{access, executed, read_link};
use crate::collect::Watch;
use crate::collect::launch::files::catalog::Catalog;
use crate::collect::launch::syscalls::call::Answer;
use crate::collect::launch::syscalls::file_call::FileCall;
use crate::collect::process::Thread;
use crate::verify::observation::{Capture, Imports, SubjectPath};

#[derive(Clone, Copy)]
pub(in crate::collect) struct Caller {
    pub(in crate::collect) pid: u32,
    pub(in crate::collect) tid: u32,
}

pub(in crate::collect) struct Opens {
    pub(super) capture: Capture,
    pub(super) watch: Watch,
    /// By pid.
    pub(super) processes: HashMap<u32, Opener>,
    /// Under `trace`, the opens whose results are awaited, by thread.
    pub(super) attempts: HashMap<u32, Attempt>,
    pub(super) creations: Creations,
    pub(super) steered: BTreeSet<Steering>,
}

/// One process.
#[derive(Default)]
pub(super) struct Opener {
    /// The process that it was forked from, whose descriptors it shares.
    pub(super) parent: Option<u32>,
    pub(super) program: SubjectPath,
    pub(super) reader: Reader,
    pub(super) imported: Imported,
    pub(super) readings: Readings,
}

impl Opens {
    pub(in crate::collect) fn new(capture: Capture, watch: Watch) -> Self {
        Self {
            capture,
            watch,
            processes: HashMap::new(),
            attempts: HashMap::new(),
            creations: Creations::default(),
            steered: BTreeSet::new(),
        }
    }

    /// A process has started a program, by the name `executed`.
    pub(in crate::collect) fn begin_program(
        &mut self,
        pid: u32,
        thread: &Thread,
        (program, executed): (SubjectPath, Option<Vec<u8>>),
        catalog: &mut Catalog,
    ) -> io::Result<()> {
        let process = self.processes.entry(pid).or_default();
        (process.program, process.reader) = (program, Reader::default());
        if !self.watch.imports {
            return Ok(());
        }
        process.reader = Reader::new(thread, &process.program.0, catalog)?;
        if process.reader.language == Some(Language::Node)
            && reader::variable(thread, NO_NODE_CACHE).is_some()
        {
            self.steered.insert(Steering::NodeCompileCache);
        }
        if process.reader.runs_input {
            self.import_input(Caller { pid, tid: pid }, thread, catalog)?;
        }
        match executed.map(|name| executed::note_links(thread, name, catalog)) {
            // The program may have dropped the right to search where it was found.
            Some(Err(error)) if !access::is_denied_to_both(thread, &error) => Err(error),
            _ => Ok(()),
        }
    }

    pub(in crate::collect) fn fork(&mut self, parent: u32, child: u32) {
        if let Some(known) = self.processes.get(&parent) {
            let copy = Opener {
                parent: Some(parent),
                program: known.program.clone(),
                reader: known.reader.clone(),
                ..Opener::default()
            };
            self.processes.insert(child, copy);
        }
    }

    /// Takes a last look at the files of a program that is ending.
    pub(in crate::collect) fn end_program(
        &mut self,
        pid: u32,
        catalog: &mut Catalog,
    ) -> io::Result<()> {
        self.attempts.retain(|_, attempt| attempt.caller.pid != pid);
        self.creations
            .look(catalog.authors(), |caller| caller.pid == pid);
        self.review(pid, catalog)
    }

    /// What the process has imported since its program began.
    pub(in crate::collect) fn take_imported(&mut self, pid: u32) -> Vec<(usize, Role)> {
        let process = self.processes.get_mut(&pid);
        let imported = process.map(|process| std::mem::take(&mut process.imported));
        imported.unwrap_or_default().0.into_iter().collect()
    }

    pub(in crate::collect) fn forget(&mut self, pid: u32) {
        self.processes.remove(&pid);
    }

    /// `None` unless imports are watched.
    pub(in crate::collect) fn finish(self) -> Option<Imports> {
        let sentences = self.steered.iter().map(|it| it.sentence().to_owned());
        self.watch.imports.then(|| Imports {
            steered: sentences.collect(),
        })
    }

    /// A thread has stopped for any call, so its earlier calls have run.
    pub(in crate::collect) fn catch_up(
        &mut self,
        caller: Caller,
        catalog: &mut Catalog,
    ) -> io::Result<()> {
        self.creations
            .look(catalog.authors(), |earlier| earlier.tid == caller.tid);
        let Some(process) = self.processes.get_mut(&caller.pid) else {
            return Ok(());
        };
        let touched = process.readings.finish_opening(caller.tid);
        if process.readings.need_review() {
            self.review(caller.pid, catalog)?;
        }
        match touched {
            Some((name, role)) => self.import_successor(caller, &name, role, catalog),
            None => Ok(()),
        }
    }

    pub(in crate::collect) fn before_call(
        &mut self,
        caller: Caller,
        call: FileCall,
        catalog: &mut Catalog,
    ) -> io::Result<Answer> {
        match call {
            FileCall::Open(name, flags) => return self.before_open(caller, &name, flags, catalog),
            FileCall::ReadLink(name) => {
                let reader = &mut self.processes.entry(caller.pid).or_default().reader;
                read_link::note(&Thread::open(caller.tid)?, &name, reader, catalog)?;
            }
            FileCall::MakeFolder(name) => {
                let name = name.read(&Thread::open(caller.tid)?)?;
                let process = self.processes.get_mut(&caller.pid);
                if let Some(error) = process.and_then(|it| it.reader.steer_making_folder(&name)) {
                    return Ok(Answer::Refuse(error));
                }
            }
            // The stop itself was the aim: `catch_up` has looked for new files.
            FileCall::Relink => {}
            // A handle on a file that the job has closed would keep its file system busy.
            FileCall::Unmount => {
                for pid in Vec::from_iter(self.processes.keys().copied()) {
                    self.review(pid, catalog)?;
                }
            }
            FileCall::Ring => {
                self.steered.insert(Steering::IoUring);
                return Ok(Answer::Refuse(Errno::NOSYS));
            }
        }
        Ok(Answer::Run)
    }
}
