//! The calls on files that stop when imports or writes are watched.

use std::io;
use std::os::unix::fs::FileExt;

use crate::collect::process::Thread;

/// `O_TMPFILE` is this bit together with `O_DIRECTORY`.
pub(super) const UNNAMED: i32 = libc::O_TMPFILE & !libc::O_DIRECTORY;
/// A call with any of these flags can create or write a file.
pub(super) const CHANGING: i32 = libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT;

pub(in crate::collect) enum FileCall {
    Open(NameArgument, OpenFlags),
    ReadLink(NameArgument),
    MakeFolder(NameArgument),
    /// It renames a file, or gives it another name.
    Relink,
    Unmount,
    /// It sets up or uses io_uring, which opens files without a call to stop.
    Ring,
}

/// Where a relative name begins.
#[derive(Clone, Copy)]
pub(in crate::collect) enum Start {
    WorkingFolder,
    Descriptor(u32),
}

/// A name that is still in the caller's memory.
pub(in crate::collect) struct NameArgument {
    pub(in crate::collect) start: Start,
    /// The start also serves as the root, as `RESOLVE_IN_ROOT` asks.
    pub(in crate::collect) is_confined: bool,
    pub(super) address: u64,
}

impl NameArgument {
    pub(super) fn plain(address: u64) -> Self {
        Self::at(libc::AT_FDCWD as u64, address)
    }

    pub(super) fn at(descriptor: u64, address: u64) -> Self {
        let start = match descriptor as i32 {
            libc::AT_FDCWD => Start::WorkingFolder,
            _ => Start::Descriptor(descriptor as u32),
        };
        Self {
            start,
            is_confined: false,
            address,
        }
    }

    /// The name is empty where the kernel will refuse it, or the caller has been killed.
    pub(in crate::collect) fn read(&self, thread: &Thread) -> io::Result<Vec<u8>> {
        /// Most names fit in this, and reading less is faster.
        const USUAL: usize = 256;
        if self.address == 0 {
            return Ok(Vec::new());
        }
        let memory = thread.open_file("mem")?;
        for most in [USUAL, libc::PATH_MAX as usize] {
            let mut name = vec![0; most];
            let length = memory.read_at(&mut name, self.address)?;
            if let Some(end) = memchr::memchr(0, &name[..length]) {
                name.truncate(end);
                return Ok(name);
            }
            if (1..most).contains(&length) {
                return Err(io::Error::other("a file's name ends in unreadable memory"));
            }
        }
        Ok(Vec::new())
    }
}

#[derive(Clone, Copy)]
pub(in crate::collect) struct OpenFlags(pub(super) i32);

impl OpenFlags {
    pub(super) const OF_CREAT: Self = Self(libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC);

    fn has(self, flags: i32) -> bool {
        self.0 & flags == flags
    }

    pub(in crate::collect) fn reads(self) -> bool {
        [libc::O_RDONLY, libc::O_RDWR].contains(&(self.0 & libc::O_ACCMODE))
    }

    pub(in crate::collect) fn writes(self) -> bool {
        [libc::O_WRONLY, libc::O_RDWR].contains(&(self.0 & libc::O_ACCMODE))
    }

    pub(in crate::collect) fn may_create(self) -> bool {
        self.has(libc::O_CREAT)
    }

    /// The call fails if the name exists.
    pub(in crate::collect) fn must_create(self) -> bool {
        self.has(libc::O_CREAT | libc::O_EXCL)
    }

    /// The name is that of a folder, and the new file gets none.
    pub(in crate::collect) fn creates_unnamed(self) -> bool {
        self.has(UNNAMED)
    }

    /// The name is only to give a handle, or must be that of a folder.
    pub(in crate::collect) fn gives_no_bytes(self) -> bool {
        self.has(libc::O_PATH) || self.has(libc::O_DIRECTORY)
    }

    pub(in crate::collect) fn empties(self) -> bool {
        self.has(libc::O_TRUNC)
    }

    pub(in crate::collect) fn follows_last_link(self) -> bool {
        !self.has(libc::O_NOFOLLOW) && !self.must_create()
    }
}
