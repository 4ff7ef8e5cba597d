//! What each stopped call adds to the footprint.

use std::ffi::OsStr;
use std::fs::Metadata;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::recorder::Change;
use super::{Need, Recorder, Writer, interpreter};
use crate::collect::launch::files::catalog::Catalog;
use crate::collect::launch::opens::access;
use crate::collect::launch::opens::handler::Caller;
use crate::collect::launch::opens::lookup::{DeadEnd, End, Lookup, Trail};
use crate::collect::launch::syscalls::file_call::{NameArgument, OpenFlags};
use crate::collect::launch::syscalls::path_call::{Naming, PathCall};
use crate::collect::process::Thread;
use crate::collect::rootfs;

/// What lies below these is the kernel's, and differs from run to run.
const UNSEEN: [&str; 3] = ["/proc", "/sys", "/dev"];
const SHARED_MEMORY: &str = "/dev/shm";
/// A script's interpreter can be a script too, and the last one has a loader.
const MOST_INTERPRETERS: usize = 6;
const READ_ITS_INPUT: &str =
    "it read from a pipe or a terminal; give it a file, or /dev/null, with <";

/// One stopped thread, at work on the footprint.
struct Visit<'a> {
    recorder: &'a mut Recorder,
    catalog: &'a mut Catalog,
    thread: &'a Thread,
}

/// What a call does with the last component of a name.
#[derive(Clone, Copy)]
struct Last {
    is_followed: bool,
    may_be_made: bool,
}

impl Last {
    const MADE: Self = Self {
        is_followed: false,
        may_be_made: true,
    };

    fn existing(is_followed: bool) -> Self {
        Self {
            is_followed,
            may_be_made: false,
        }
    }
}

fn owned(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// The kernel's names for pipes and sockets are not absolute.
fn is_seen(path: &Path) -> bool {
    path.is_absolute()
        && (path.starts_with(SHARED_MEMORY) || !UNSEEN.iter().any(|top| path.starts_with(top)))
}

impl Recorder {
    pub(in crate::collect) fn note(
        &mut self,
        caller: Caller,
        call: PathCall,
        catalog: &mut Catalog,
    ) {
        let writer = Writer {
            pid: caller.pid,
            at: Timestamp::now(),
        };
        // A thread that is gone makes no call.
        if let Ok(thread) = Thread::open(caller.tid) {
            self.visit(&thread, catalog, |visit| visit.call(call, writer));
        }
    }

    /// A program has begun. This also covers the command's own, whose exec is not seen as a call.
    pub(in crate::collect) fn note_program(
        &mut self,
        thread: &Thread,
        name: Option<&[u8]>,
        catalog: &mut Catalog,
    ) {
        let program = thread.link("exe");
        let mut names = name.into_iter().chain(program.as_deref());
        self.visit(thread, catalog, |visit| {
            names.try_for_each(|name| visit.execute(Lookup::of(name)))
        });
    }

    fn visit(
        &mut self,
        thread: &Thread,
        catalog: &mut Catalog,
        work: impl FnOnce(&mut Visit<'_>) -> io::Result<()>,
    ) {
        let done = work(&mut Visit {
            recorder: self,
            catalog,
            thread,
        });
        let is_gone = || thread.stat().map_or(true, |stat| stat.is_zombie());
        if let Some(error) = done.err().filter(|_| !is_gone()) {
            self.has_gaps = true;
            self.give_up(format!("one of its calls could not be followed: {error}"));
        }
    }
}

impl Visit<'_> {
    fn call(&mut self, call: PathCall, writer: Writer) -> io::Result<()> {
        match call {
            PathCall::Open(name, flags) => self.open(&name, flags, writer),
            PathCall::Look(name, follows) => self
                .find_argument(&name, Last::existing(follows), Need::Kind)
                .map(drop),
            PathCall::Execute(argument) => {
                let name = argument.read(self.thread)?;
                self.execute(Lookup {
                    start: argument.start,
                    ..Lookup::of(&name)
                })
            }
            PathCall::List(descriptor) => match self
                .thread
                .link(&format!("fd/{descriptor}"))
                .map(|name| owned(&name))
            {
                Ok(folder) if is_seen(&folder) && folder.is_dir() => self.recorder.list(&folder),
                _ => Ok(()),
            },
            PathCall::Create(name) => self.change(&name, Last::MADE, Change::Replaces),
            PathCall::Remove(name) => self.change(&name, Last::existing(false), Change::Replaces),
            PathCall::Alter(name) => self.change(&name, Last::existing(true), Change::Amends),
            PathCall::Move(from, to, naming) => self.move_to((&from, &to), naming, writer),
            PathCall::ReadInput => {
                let input =
                    rootfs::handle(&self.thread.folder, "fd/0").and_then(|input| input.metadata());
                if input
                    .is_ok_and(|input| self.recorder.given_streams.contains(&rootfs::inode(&input)))
                {
                    self.recorder.give_up(READ_ITS_INPUT);
                }
                Ok(())
            }
            PathCall::Remount => {
                self.recorder
                    .give_up("it mounted something, or entered another root or namespace");
                Ok(())
            }
        }
    }

    fn open(&mut self, name: &NameArgument, flags: OpenFlags, writer: Writer) -> io::Result<()> {
        let replaces = flags.empties() || flags.must_create();
        let need = if flags.gives_no_bytes() || flags.must_create() {
            Need::Kind
        } else if flags.reads() && !flags.empties() {
            Need::Bytes
        } else if flags.may_create() {
            Need::Nothing
        } else {
            Need::Kind
        };
        let last = Last {
            is_followed: flags.follows_last_link(),
            may_be_made: flags.may_create(),
        };
        let Some(path) = self.find_argument(name, last, need)? else {
            return Ok(());
        };
        if flags.gives_no_bytes() || !(flags.writes() || flags.may_create()) {
            return Ok(());
        }
        self.recorder.touch(
            &path,
            if replaces {
                Change::Replaces
            } else {
                Change::Amends
            },
            Some(writer),
        )
    }

    fn change(&mut self, name: &NameArgument, last: Last, change: Change) -> io::Result<()> {
        let path = self.find_argument(name, last, Need::Kind)?;
        path.map_or(Ok(()), |path| self.recorder.touch(&path, change, None))
    }

    fn move_to(
        &mut self,
        (from, to): (&NameArgument, &NameArgument),
        naming: Naming,
        mover: Writer,
    ) -> io::Result<()> {
        if naming == Naming::Exchange {
            self.recorder.give_up("it exchanged two files");
        }
        let need = if naming == Naming::Rename {
            Need::Nothing
        } else {
            Need::Kind
        };
        let (from, to) = (
            self.find_argument(from, Last::existing(false), Need::Bytes)?,
            self.find_argument(to, Last::MADE, need)?,
        );
        let Some(to) = to else { return Ok(()) };
        // A file that was made without a name is linked by way of /proc.
        let from = from.unwrap_or_default();
        if from.symlink_metadata().is_ok_and(|entry| entry.is_dir()) && !self.recorder.is_own(&from)
        {
            self.recorder.give_up(format!(
                "it moved the folder {}, which it had not made",
                from.display()
            ));
            return Ok(());
        }
        self.recorder.move_to(&from, &to, mover)?;
        // A new link changes the old name's change time too.
        let change = if naming == Naming::Link {
            Change::Amends
        } else {
            Change::Replaces
        };
        if from.is_absolute() {
            self.recorder.touch(&from, change, None)?;
        }
        Ok(())
    }

    fn execute(&mut self, lookup: Lookup<'_>) -> io::Result<()> {
        let mut program = self.find(lookup, Need::Bytes)?;
        for _ in 0..MOST_INTERPRETERS {
            let Some(name) = program.as_deref().and_then(interpreter::of) else {
                break;
            };
            program = self.find(Lookup::of(&name), Need::Bytes)?;
        }
        Ok(())
    }

    fn find_argument(
        &mut self,
        argument: &NameArgument,
        last: Last,
        need: Need,
    ) -> io::Result<Option<PathBuf>> {
        let name = argument.read(self.thread)?;
        let lookup = Lookup {
            start: argument.start,
            is_confined: argument.is_confined,
            follows_last_link: last.is_followed,
            may_create: last.may_be_made,
            ..Lookup::of(&name)
        };
        self.find(lookup, need)
    }

    /// Notes what a name leads to, and the links on the way. Gives the real path at which an entry
    /// lies or could be made.
    fn find(&mut self, lookup: Lookup<'_>, need: Need) -> io::Result<Option<PathBuf>> {
        // With an empty name a call is about a descriptor, whose opening was seen.
        if lookup.name.is_empty() {
            return Ok(None);
        }
        let to_its_end = Lookup {
            may_create: true,
            ..lookup
        };
        let mut trail = self.recorder.wants_dependencies().then(Trail::default);
        let end = match to_its_end.run_with_trail(self.thread, self.catalog, trail.as_mut()) {
            Err(error) if access::is_denied_to_both(self.thread, &error) => End::Nothing,
            way => way?.end,
        };
        let trail = trail.unwrap_or_default();
        for turn in trail
            .turns
            .iter()
            .map(|turn| owned(turn))
            .filter(|turn| is_seen(turn))
        {
            self.recorder.depend_on(&turn, Need::Kind)?;
        }
        let real = match end {
            End::Found(handle) => {
                let real = owned(&rootfs::name_of(&handle)?);
                if need == Need::Bytes {
                    self.refuse_stream(&real, &handle.metadata()?);
                }
                Some(real)
            }
            End::Vacant { folder, name } => {
                Some(owned(&rootfs::name_of(&folder)?).join(owned(&name)))
            }
            End::Nothing => None,
        };
        match (real.filter(|real| is_seen(real)), trail.dead_end) {
            (Some(real), _) => {
                if need > Need::Nothing {
                    self.recorder.depend_on(&real, need)?;
                }
                if let Some(folder) = real.parent().filter(|_| lookup.may_create) {
                    self.recorder.depend_on(folder, Need::Kind)?;
                }
                Ok(Some(real))
            }
            (None, dead_end) => {
                if let Some(dead_end) = dead_end.filter(|dead_end| is_seen(&owned(&dead_end.at))) {
                    self.stop_at(&dead_end, lookup, need);
                }
                Ok(None)
            }
        }
    }

    fn stop_at(&mut self, dead_end: &DeadEnd, lookup: Lookup<'_>, need: Need) {
        let (at, whole) = (
            owned(&dead_end.at),
            owned(&[&*dead_end.at, &dead_end.rest].concat()),
        );
        // A call that makes an entry succeeds as soon as the folder is there.
        if let Some(folder) = whole.parent().filter(|_| lookup.may_create && whole != at) {
            self.recorder.miss(&at, folder.to_owned(), true, Need::Kind);
        }
        self.recorder
            .miss(&at, whole, lookup.follows_last_link, need.max(Need::Kind));
    }

    /// What comes through a pipe or from a device cannot be hashed ahead of a later run.
    fn refuse_stream(&mut self, real: &Path, entry: &Metadata) {
        let kind = entry.file_type();
        let is_stream = kind.is_fifo() || kind.is_char_device() || kind.is_block_device();
        if self.recorder.given_streams.contains(&rootfs::inode(entry)) {
            self.recorder.give_up(READ_ITS_INPUT);
        } else if is_stream && is_seen(real) && !self.recorder.is_own(real) {
            self.recorder.give_up(format!(
                "it read from the pipe or device {}",
                real.display()
            ));
        }
    }
}
