//! Finding what a name means to a stopped thread, and the symlinks on the way.

use std::fs::File;
use std::io;

use rustix::fs::{AtFlags, FileType, Mode, OFlags, ResolveFlags, StatxFlags};
use rustix::io::Errno;

use crate::collect::launch::files::catalog::Catalog;
use crate::collect::launch::files::links::Link;
use crate::collect::launch::syscalls::file_call::Start;
use crate::collect::process::Thread;
use crate::collect::rootfs;

/// The kernel follows no more links in one look-up.
const MOST_LINKS: usize = 40;
/// These lead to the process's own descriptors, and say nothing of where its code lies.
const DESCRIPTOR_LINKS: [&[u8]; 4] = [b"/dev/fd", b"/dev/stdin", b"/dev/stdout", b"/dev/stderr"];
/// The ways from a thread's folder in `/proc` to ordinary files.
const LINKS_OF_A_THREAD: [&[u8]; 3] = [b"fd", b"cwd", b"root"];

#[derive(Clone, Copy)]
pub(in crate::collect) struct Lookup<'a> {
    pub(in crate::collect) name: &'a [u8],
    pub(in crate::collect) start: Start,
    /// The start also serves as the root.
    pub(in crate::collect) is_confined: bool,
    pub(in crate::collect) follows_last_link: bool,
    /// Whether [`End::Vacant`] has to be told from [`End::Nothing`].
    pub(in crate::collect) may_create: bool,
}

pub(in crate::collect) struct Way {
    pub(in crate::collect) end: End,
    pub(in crate::collect) links: Vec<Link>,
}

pub(in crate::collect) enum End {
    /// A handle, which does not open the file.
    Found(File),
    /// Only the last component is missing, so a file can be created there.
    Vacant {
        folder: File,
        name: Vec<u8>,
    },
    Nothing,
}

/// All that decided a look-up, by real paths. Unlike a [`Way`], it is also there after a failure.
#[derive(Default)]
pub(in crate::collect) struct Trail {
    /// Each link that was followed, each folder that was left by `..`, and one that refused entry.
    pub(in crate::collect) turns: Vec<Vec<u8>>,
    pub(in crate::collect) dead_end: Option<DeadEnd>,
}

pub(in crate::collect) struct DeadEnd {
    /// The first entry that could not be had.
    pub(in crate::collect) at: Vec<u8>,
    /// The components that were still to come, each after a slash.
    pub(in crate::collect) rest: Vec<u8>,
}

impl<'a> Lookup<'a> {
    /// As a plain `open` would look it up.
    pub(in crate::collect) fn of(name: &'a [u8]) -> Self {
        Self {
            name,
            start: Start::WorkingFolder,
            is_confined: false,
            follows_last_link: true,
            may_create: false,
        }
    }

    /// An error means that the thread may find something which the watcher cannot.
    pub(in crate::collect) fn run(self, thread: &Thread, catalog: &mut Catalog) -> io::Result<Way> {
        self.run_with_trail(thread, catalog, None)
    }

    pub(in crate::collect) fn run_with_trail(
        self,
        thread: &Thread,
        catalog: &mut Catalog,
        trail: Option<&mut Trail>,
    ) -> io::Result<Way> {
        let is_from_root = self.name.starts_with(b"/") && !self.is_confined;
        let start = match self.start {
            _ if is_from_root => rootfs::handle(&thread.folder, "root"),
            Start::WorkingFolder => rootfs::handle(&thread.folder, "cwd"),
            Start::Descriptor(number) => rootfs::handle(&thread.folder, format!("fd/{number}")),
        }?;
        let mut links = Vec::new();
        let needs_each_step = trail.is_some()
            && self
                .name
                .split(|byte| *byte == b'/')
                .any(|part| part == b"..");
        let at_once = if needs_each_step {
            None
        } else {
            self.without_links(&start)
        };
        let end = match at_once {
            Some(end) => end,
            None => {
                let root = if is_from_root || self.is_confined {
                    start.try_clone()?
                } else {
                    rootfs::handle(&thread.folder, "root")?
                };
                let mut walk = Walk {
                    thread,
                    catalog,
                    root,
                    links: &mut links,
                    links_left: MOST_LINKS,
                    trail,
                };
                walk.along(start, self.name, self.follows_last_link)?
            }
        };
        if let End::Found(handle) = &end {
            catalog.check_device(thread, Node::of(handle)?.device)?;
        }
        Ok(Way { end, links })
    }

    /// Most names have no link in them and are in the kernel's cache, so one call finds them. It
    /// cannot wait for a file system, either.
    fn without_links(&self, start: &File) -> Option<End> {
        let bounds = if self.is_confined || self.name.starts_with(b"/") {
            ResolveFlags::IN_ROOT
        } else {
            ResolveFlags::BENEATH
        };
        let mut flags = OFlags::PATH | OFlags::CLOEXEC;
        flags.set(OFlags::NOFOLLOW, !self.follows_last_link);
        let resolve = bounds | ResolveFlags::NO_SYMLINKS | ResolveFlags::CACHED;
        match rustix::fs::openat2(start, self.name, flags, Mode::empty(), resolve) {
            Ok(handle) => Some(End::Found(handle.into())),
            Err(Errno::NOENT) if !self.may_create => Some(End::Nothing),
            Err(_) => None,
        }
    }
}

/// What the kernel knows of an entry without asking its file system.
#[derive(PartialEq, Eq)]
struct Node {
    device: [u32; 2],
    inode: u64,
    mount: u64,
    kind: FileType,
}

impl Node {
    fn of(handle: &File) -> io::Result<Self> {
        let flags = AtFlags::STATX_DONT_SYNC | AtFlags::EMPTY_PATH;
        let wanted = StatxFlags::INO | StatxFlags::TYPE | StatxFlags::MNT_ID;
        let found = rustix::fs::statx(handle, "", flags, wanted)?;
        Ok(Self {
            device: [found.stx_dev_major, found.stx_dev_minor],
            inode: found.stx_ino,
            mount: found.stx_mnt_id,
            kind: FileType::from_raw_mode(found.stx_mode.into()),
        })
    }
}

/// What one component of a name has to lead to.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Goal {
    Folder,
    /// Whatever is there, or what it leads to if it is a link.
    Target,
    /// Whatever is there, even a link.
    Entry,
}

/// A look-up of one component at a time, as path_resolution(7) describes it.
struct Walk<'a> {
    thread: &'a Thread,
    catalog: &'a mut Catalog,
    root: File,
    links: &'a mut Vec<Link>,
    links_left: usize,
    trail: Option<&'a mut Trail>,
}

impl Walk<'_> {
    fn along(&mut self, start: File, name: &[u8], follows_last_link: bool) -> io::Result<End> {
        let mut here = match name.first() {
            None => return Ok(End::Nothing),
            Some(b'/') => self.root.try_clone()?,
            Some(_) => start,
        };
        // A name that ends in a slash must lead to a folder.
        let mut parts = (name.split(|byte| *byte == b'/'))
            .filter(|part| !part.is_empty())
            .chain(name.ends_with(b"/").then_some(&b"."[..]))
            .peekable();
        while let Some(part) = parts.next() {
            let is_last = parts.peek().is_none();
            let goal = match (is_last, follows_last_link) {
                (false, _) => Goal::Folder,
                (true, true) => Goal::Target,
                (true, false) => Goal::Entry,
            };
            let stepped = self.step(here, part, goal);
            if let Some(dead_end) = self
                .trail
                .as_mut()
                .and_then(|trail| trail.dead_end.as_mut())
            {
                dead_end
                    .rest
                    .extend(parts.clone().flat_map(|part| b"/".iter().chain(part)));
            }
            match stepped? {
                End::Found(next) => here = next,
                end if is_last => return Ok(end),
                // A thread in a PID namespace of its own has other numbers for its siblings.
                End::Vacant { folder, .. }
                    if parts.any(|part| LINKS_OF_A_THREAD.contains(&part))
                        && rootfs::name_of(&folder)?.ends_with(b"/task")
                        && rootfs::is_kernels_own(&folder)? =>
                {
                    return Err(io::Error::other("it named a thread that was not found"));
                }
                _ => return Ok(End::Nothing),
            }
        }
        Ok(End::Found(here))
    }

    fn step(&mut self, folder: File, part: &[u8], goal: Goal) -> io::Result<End> {
        let here = Node::of(&folder)?;
        self.catalog.check_device(self.thread, here.device)?;
        if part == b".." && here == Node::of(&self.root)? {
            return Ok(End::Found(folder));
        }
        if part == b".." {
            self.note_turn(&folder)?;
        }
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        // Only a look-up that asks for a folder starts an automatic mount.
        if goal == Goal::Folder
            && let Ok(inner) =
                rustix::fs::openat(&folder, part, flags | OFlags::DIRECTORY, Mode::empty())
        {
            return Ok(End::Found(inner.into()));
        }
        let opened = rustix::fs::openat(&folder, part, flags, Mode::empty());
        if let Err(error) = opened {
            self.note_dead_end(&folder, part, error)?;
        }
        let entry = match opened {
            Ok(entry) => File::from(entry),
            Err(Errno::NOENT) => {
                let name = part.to_vec();
                return Ok(End::Vacant { folder, name });
            }
            Err(Errno::NOTDIR | Errno::NAMETOOLONG) => return Ok(End::Nothing),
            Err(error) => return Err(error.into()),
        };
        if goal == Goal::Entry || Node::of(&entry)?.kind != FileType::Symlink {
            return Ok(End::Found(entry));
        }
        let Some(links_left) = self.links_left.checked_sub(1) else {
            return Ok(End::Nothing);
        };
        self.links_left = links_left;
        if rustix::fs::fstatfs(&folder)?.f_type == rustix::fs::PROC_SUPER_MAGIC {
            return self.follow_in_proc(&folder, part);
        }
        self.note_turn(&entry)?;
        let text = rustix::fs::readlinkat(&entry, "", Vec::new())?;
        let end = self.along(folder, text.as_bytes(), true)?;
        let location = rootfs::name_of(&entry)?;
        if let End::Found(target) = &end
            && !DESCRIPTOR_LINKS.contains(&&location[..])
        {
            let target = rootfs::name_of(target)?;
            self.links.push(Link { location, target });
        }
        Ok(end)
    }

    fn note_turn(&mut self, entry: &File) -> io::Result<()> {
        if let Some(trail) = &mut self.trail {
            trail.turns.push(rootfs::name_of(entry)?);
        }
        Ok(())
    }

    fn note_dead_end(&mut self, folder: &File, part: &[u8], error: Errno) -> io::Result<()> {
        if error == Errno::ACCESS {
            self.note_turn(folder)?;
        }
        if let Some(trail) = &mut self.trail {
            let folder = rootfs::name_of(folder)?;
            let at = [folder.strip_suffix(b"/").unwrap_or(&folder), b"/", part].concat();
            trail.dead_end = Some(DeadEnd {
                at,
                rest: Vec::new(),
            });
        }
        Ok(())
    }

    /// Such a link leads to a file directly, and two of them depend on who follows them.
    fn follow_in_proc(&self, folder: &File, part: &[u8]) -> io::Result<End> {
        let target = match part {
            b"self" => Thread::open(self.thread.status()?.pid).map(|process| process.folder),
            b"thread-self" => self.thread.folder.try_clone(),
            _ => rootfs::handle(folder, part),
        };
        match target {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(End::Nothing),
            target => target.map(End::Found),
        }
    }
}
