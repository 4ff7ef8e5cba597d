//! One open, from the stop before it to what came of it.

use std::fs::{File, Metadata};
use std::io;

use jiff::Timestamp;

use super::access;
use super::creations::{self, Creation, Effect};
use super::handler::{Caller, Opens};
use super::importing::Source;
use super::lookup::{End, Lookup, Way};
use super::reader::Names;
use super::readings::Role;
use super::steering::Steering;
use crate::collect::launch::files::catalog::Catalog;
use crate::collect::launch::files::links::Link;
use crate::collect::launch::syscalls::call::Answer;
use crate::collect::launch::syscalls::file_call::{NameArgument, OpenFlags};
use crate::collect::process::Thread;
use crate::collect::{hashing, imports, mapped, rootfs};
use crate::verify::observation::{Capture, SubjectPath};

/// An open that is about to run.
pub(super) struct Attempt {
    pub(super) caller: Caller,
    name: Vec<u8>,
    flags: OpenFlags,
    links: Vec<Link>,
    /// By the clock that stamps files.
    began: Timestamp,
    /// The name led to no file then.
    was_vacant: bool,
}

impl Attempt {
    fn names<'a>(&'a self, real: &'a [u8]) -> Names<'a> {
        Names {
            asked: &self.name,
            real,
            links: &self.links,
        }
    }
}

impl Opens {
    pub(super) fn before_open(
        &mut self,
        caller: Caller,
        argument: &NameArgument,
        flags: OpenFlags,
        catalog: &mut Catalog,
    ) -> io::Result<Answer> {
        let thread = Thread::open(caller.tid)?;
        let mut attempt = Attempt {
            caller,
            name: Vec::new(),
            flags,
            links: Vec::new(),
            began: hashing::file_clock(),
            was_vacant: false,
        };
        attempt.name = match argument.read(&thread) {
            Ok(name) => name,
            Err(_) if self.capture == Capture::Trace => return Ok(self.await_result(attempt)),
            Err(error) => return Err(error),
        };
        if self.watch.imports
            && let Some(process) = self.processes.get_mut(&caller.pid)
            && let Some(error) = process.reader.steer_open(&thread, &attempt.name, flags)
        {
            self.steered.insert(Steering::PythonBytecode);
            return Ok(Answer::Refuse(error));
        }
        let lookup = Lookup {
            name: &attempt.name,
            start: argument.start,
            is_confined: argument.is_confined,
            follows_last_link: flags.follows_last_link(),
            may_create: flags.may_create(),
        };
        let Way { end, links } = match lookup.run(&thread, catalog) {
            Ok(way) => way,
            Err(_) if self.capture == Capture::Trace => return Ok(self.await_result(attempt)),
            Err(error) if access::is_denied_to_both(&thread, &error) => return Ok(Answer::Run),
            Err(error) => return Err(error),
        };
        attempt.links = links;
        attempt.was_vacant = matches!(end, End::Vacant { .. });
        if let End::Found(handle) = &end
            && flags.writes()
        {
            self.before_writing(&handle.metadata()?, catalog)?;
        }
        if self.capture == Capture::Notify {
            self.forecast(&thread, &attempt, end, catalog)?;
        } else if self.may_matter(&thread, &attempt, &end, catalog)? {
            return Ok(self.await_result(attempt));
        }
        Ok(Answer::Run)
    }

    fn await_result(&mut self, attempt: Attempt) -> Answer {
        self.attempts.insert(attempt.caller.tid, attempt);
        Answer::RunAndReport
    }

    /// Whether an open is worth a second stop.
    fn may_matter(
        &self,
        thread: &Thread,
        attempt: &Attempt,
        end: &End,
        catalog: &mut Catalog,
    ) -> io::Result<bool> {
        let flags = attempt.flags;
        let End::Found(handle) = end else {
            // Another process can still put a file there before the call runs.
            return Ok(flags.may_create() || imports::is_named_as_code(&attempt.name));
        };
        let metadata = handle.metadata()?;
        if !metadata.is_file() || flags.writes() || flags.empties() {
            return Ok(metadata.is_file() || flags.creates_unnamed());
        }
        let role = self.role(thread, attempt, (handle, &metadata));
        let is_data = matches!(role, Ok(None));
        if is_data && self.watch.imports {
            // It may be mapped next, as a library is.
            catalog.note_links_to(thread, &metadata, &attempt.links)?;
        }
        Ok(!is_data)
    }

    /// Under `trace`, an open has returned: with a descriptor, unless it failed.
    pub(in crate::collect) fn after_open(
        &mut self,
        tid: u32,
        descriptor: Option<u32>,
        catalog: &mut Catalog,
    ) -> io::Result<()> {
        let Some((attempt, descriptor)) = self.attempts.remove(&tid).zip(descriptor) else {
            return Ok(());
        };
        let (thread, flags) = (Thread::open(tid)?, attempt.flags);
        let handle = match rootfs::handle(&thread.folder, format!("fd/{descriptor}")) {
            // A thread that is being killed loses its executable before its descriptors.
            Err(error) if error.kind() == io::ErrorKind::NotFound && thread.link("exe").is_ok() => {
                return Err(io::Error::other(
                    "it closed a file while that was being opened",
                ));
            }
            handle => handle?,
        };
        let (device, _) = mapped::inode_of(&handle, "").unwrap_or_default();
        if catalog.check_device(&thread, device).is_err() {
            return self.import_untouched(&attempt, &handle, catalog);
        }
        let metadata = handle.metadata()?;
        if !metadata.is_file() {
            return Ok(());
        }
        let is_made = flags.empties()
            || flags.must_create()
            || flags.creates_unnamed()
            || (attempt.was_vacant
                && flags.may_create()
                && creations::is_born_since(&metadata, attempt.began));
        if let Some(program) = self.writer(&attempt) {
            catalog.authors().note_writer(&metadata, &program);
        }
        if is_made {
            catalog.authors().note_made(&metadata);
            return Ok(());
        }
        self.consider(
            &thread,
            &attempt,
            (handle, metadata),
            Source::Descriptor,
            catalog,
        )
    }

    /// Under `notify`, acts on what the open is going to do.
    fn forecast(
        &mut self,
        thread: &Thread,
        attempt: &Attempt,
        end: End,
        catalog: &mut Catalog,
    ) -> io::Result<()> {
        let (flags, writer) = (attempt.flags, self.writer(attempt));
        let effect = match end {
            End::Vacant { folder, name } if flags.may_create() => Effect::Creates { folder, name },
            End::Vacant { .. } | End::Nothing => return Ok(()),
            End::Found(folder) if flags.creates_unnamed() => Effect::CreatesUnnamed { folder },
            End::Found(handle) => {
                let metadata = handle.metadata()?;
                if !metadata.is_file()
                    || flags.must_create()
                    || access::is_denied(thread, (&handle, &metadata), flags)?
                {
                    return Ok(());
                }
                if let Some(program) = &writer {
                    catalog.authors().note_writer(&metadata, program);
                }
                if !flags.empties() {
                    let file = (handle, metadata);
                    return self.consider(thread, attempt, file, Source::Forecast, catalog);
                }
                let before = Box::new(metadata);
                Effect::Empties { handle, before }
            }
        };
        self.creations.expect(Creation {
            caller: attempt.caller,
            effect,
            began: attempt.began,
            writer,
        });
        Ok(())
    }

    /// The caller's program, if it opens the file for writing.
    fn writer(&self, attempt: &Attempt) -> Option<SubjectPath> {
        let process = self.processes.get(&attempt.caller.pid)?;
        attempt.flags.writes().then(|| process.program.clone())
    }

    fn role(
        &self,
        thread: &Thread,
        attempt: &Attempt,
        file: (&File, &Metadata),
    ) -> io::Result<Option<Role>> {
        match self.processes.get(&attempt.caller.pid) {
            Some(process) if self.watch.imports && attempt.flags.reads() => {
                let real = rootfs::name_of(file.0)?;
                process.reader.role(thread, &attempt.names(&real), file)
            }
            _ => Ok(None),
        }
    }

    /// Records a regular file that is opened with its content, if it is an import.
    fn consider(
        &mut self,
        thread: &Thread,
        attempt: &Attempt,
        (handle, metadata): (File, Metadata),
        source: Source,
        catalog: &mut Catalog,
    ) -> io::Result<()> {
        if self.watch.imports && attempt.flags.reads() {
            catalog.note_links_to(thread, &metadata, &attempt.links)?;
        }
        match self.role(thread, attempt, (&handle, &metadata))? {
            Some(role) => self.import(attempt.caller, thread, (handle, role), source, catalog),
            None => Ok(()),
        }
    }

    /// A file that the watcher must not touch is judged by its names, and listed without a hash.
    fn import_untouched(
        &mut self,
        attempt: &Attempt,
        handle: &File,
        catalog: &mut Catalog,
    ) -> io::Result<()> {
        let real = rootfs::name_of(handle)?;
        if self.watch.imports
            && attempt.flags.reads()
            && let Some(process) = self.processes.get_mut(&attempt.caller.pid)
            && let Some(role) = process.reader.role_by_name(&attempt.names(&real))
        {
            process
                .imported
                .add(catalog.untouched_version(handle)?, role);
        }
        Ok(())
    }
}
