//! A root file system that may be hostile: no path, link or special file leads out of it.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::LazyLock;

use jiff::Timestamp;
use rustix::fs::{Dir, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use rustix::path::DecInt;

pub(super) use super::root_tree::Inode;
use super::root_tree::RootTree;
use super::{description, hashing, mapped};
use crate::family::installed::{Content, Stamp, Tree};
use crate::messages::error::{During, Error, Result};
use crate::resources::limits;
use crate::verify::observation::{Root, RootKind, SubjectPath, below};

pub(super) struct RootFs {
    folder: File,
    pub(super) inode: Inode,
    /// Where the collector found it.
    pub(super) path: SubjectPath,
}

pub(super) const HOW_TO_GET_OPENAT2: &str = "Use Linux 5.6 or later. In a container, update the \
    engine or allow openat2 in its seccomp profile.";

/// Without `openat2`, a look-up cannot be confined to a root. Only the collector's own root needs
/// no confining.
#[derive(Debug, Clone, Copy, thiserror::Error)]
#[error("the openat2 system call, which keeps look-ups inside a root, is missing or refused: {0}")]
struct NoOpenat2(Errno);

/// An old kernel answers ENOSYS, and a container profile that does not know the call answers EPERM.
static NO_OPENAT2: LazyLock<Option<NoOpenat2>> = LazyLock::new(|| {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let tried = rustix::fs::openat2(
        rustix::fs::CWD,
        "/",
        flags,
        Mode::empty(),
        ResolveFlags::empty(),
    );
    tried
        .err()
        .filter(|error| [Errno::NOSYS, Errno::PERM].contains(error))
        .map(NoOpenat2)
});

pub(super) fn lacks_openat2(error: &io::Error) -> bool {
    error.get_ref().is_some_and(|cause| cause.is::<NoOpenat2>())
}

pub(super) fn inode(metadata: &Metadata) -> Inode {
    (metadata.dev(), metadata.ino())
}

/// Names a file without opening it: opening a device or a FIFO has effects.
pub(super) fn handle(folder: &File, path: impl rustix::path::Arg) -> io::Result<File> {
    Ok(rustix::fs::openat(folder, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?.into())
}

/// Opens for reading the very inode that a handle names, if it is a regular file.
pub(super) fn reopen(handle: &File) -> io::Result<File> {
    Ok(reopen_with_metadata(handle)?.0)
}

pub(super) fn reopen_with_metadata(handle: &File) -> io::Result<(File, Metadata)> {
    let metadata = handle.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
    static OWN: LazyLock<Option<File>> = LazyLock::new(|| File::open("/proc/self/fd").ok());
    let own = OWN
        .as_ref()
        .ok_or_else(|| io::Error::other("/proc is not mounted"))?;
    Ok((
        rustix::fs::openat(own, DecInt::from_fd(handle), flags, Mode::empty())?.into(),
        metadata,
    ))
}

/// The kernel's name for what a handle names.
pub(super) fn name_of(handle: &File) -> io::Result<Vec<u8>> {
    Ok(
        std::fs::read_link(format!("/proc/self/fd/{}", handle.as_raw_fd()))?
            .into_os_string()
            .into_vec(),
    )
}

pub(super) fn is_on_overlay(file: &File) -> bool {
    rustix::fs::fstatfs(file).is_ok_and(|system| u32::try_from(system.f_type) == Ok(0x794c_7630))
}

pub(super) fn is_on_btrfs(file: &File) -> bool {
    rustix::fs::fstatfs(file).is_ok_and(|system| system.f_type as u32 == 0x9123_683e)
}

/// proc, sysfs, devpts, cgroup, cgroup2, debugfs, tracefs, securityfs, bpf and mqueue: their files
/// are the kernel's answers, and some never end.
const KERNEL_FILE_SYSTEMS: [u32; 10] = [
    0x9fa0,
    0x6265_6572,
    0x1cd1,
    0x0027_e0eb,
    0x6367_7270,
    0x6462_6720,
    0x7472_6163,
    0x7363_6673,
    0xcafe_4a11,
    0x1980_0202,
];

pub(super) fn is_kernels_own(file: &File) -> io::Result<bool> {
    let magic = u32::try_from(rustix::fs::fstatfs(file)?.f_type);
    Ok(magic.is_ok_and(|magic| KERNEL_FILE_SYSTEMS.contains(&magic)))
}

/// Whether it is on ext4, XFS or tmpfs, whose files have the same numbers in `maps` as in `stat`.
pub(super) fn has_plain_inode(file: &File) -> bool {
    rustix::fs::fstatfs(file)
        .is_ok_and(|system| [0xef53, 0x5846_5342, 0x0102_1994].contains(&(system.f_type as u32)))
}

/// In the order of their names. A kind may be unknown.
pub(super) fn entries_in(folder: &File) -> io::Result<Vec<(Vec<u8>, FileType)>> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let entries = Dir::new(rustix::fs::openat(folder, ".", flags, Mode::empty())?)?;
    let entries = entries
        .map(|entry| entry.map(|entry| (entry.file_name().to_bytes().to_vec(), entry.file_type())));
    let mut entries = entries.collect::<Result<Vec<_>, _>>()?;
    entries.retain(|(name, _)| name != b"." && name != b"..");
    entries.sort_by(|left, right| left.0.cmp(&right.0));
    Ok(entries)
}

pub(super) fn names_in(folder: &File) -> io::Result<Vec<Vec<u8>>> {
    Ok(entries_in(folder)?
        .into_iter()
        .map(|(name, _)| name)
        .collect())
}

impl RootFs {
    pub(super) fn at(path: &Path) -> Result<Self> {
        let real = path.canonicalize().during("open the root", path)?;
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let folder = rustix::fs::open(&real, flags, Mode::empty()).during("open the root", path)?;
        match Self::new(folder.into(), SubjectPath(real.into_os_string().into_vec())) {
            Err(error) if lacks_openat2(&error) => Err(Error::new(
                format!("cannot open the root {}: {error}", path.display()),
                HOW_TO_GET_OPENAT2,
            )),
            opened => opened.during("open the root", path),
        }
    }

    pub(super) fn new(folder: File, path: SubjectPath) -> io::Result<Self> {
        let root = Self {
            inode: inode(&folder.metadata()?),
            folder,
            path,
        };
        match *NO_OPENAT2 {
            Some(cause) if inode(&Path::new("/").metadata()?) != root.inode => {
                Err(io::Error::other(cause))
            }
            _ => Ok(root),
        }
    }

    pub(super) fn try_clone(&self) -> io::Result<Self> {
        Ok(Self {
            folder: self.folder.try_clone()?,
            inode: self.inode,
            path: self.path.clone(),
        })
    }

    /// The top of the mount namespace that this root lies in; itself, unless it is a chroot.
    pub(super) fn outermost(&self) -> io::Result<Self> {
        let mut folder = self.folder.try_clone()?;
        for _ in self
            .path
            .0
            .split(|byte| *byte == b'/')
            .filter(|part| !part.is_empty())
        {
            folder = handle(&folder, "..")?;
        }
        Self::new(folder, SubjectPath(b"/".to_vec()))
    }

    fn resolve(&self, path: &[u8], flags: OFlags, resolve: ResolveFlags) -> io::Result<File> {
        let flags = flags | OFlags::PATH | OFlags::CLOEXEC;
        if NO_OPENAT2.is_some() {
            return Ok(rustix::fs::open(path, flags, Mode::empty())?.into());
        }
        let resolve = resolve | ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        // The kernel asks for another try when a rename anywhere raced with the look-up.
        let mut attempts =
            (0..32).map(|_| rustix::fs::openat2(&self.folder, path, flags, Mode::empty(), resolve));
        Ok(attempts
            .find(|attempt| !matches!(attempt, Err(Errno::AGAIN)))
            .unwrap_or(Err(Errno::AGAIN))?
            .into())
    }

    /// A handle on what an absolute path leads to inside this root.
    pub(super) fn find(&self, path: &[u8]) -> io::Result<File> {
        self.resolve(path, OFlags::empty(), ResolveFlags::empty())
    }

    /// As [`Self::find`], but gives a final symlink itself.
    pub(super) fn find_link(&self, path: &[u8]) -> io::Result<File> {
        self.resolve(path, OFlags::NOFOLLOW, ResolveFlags::empty())
    }

    /// As [`Self::find_link`], and fails if a folder on the way is a symlink.
    pub(super) fn find_direct(&self, path: &[u8]) -> io::Result<File> {
        self.resolve(path, OFlags::NOFOLLOW, ResolveFlags::NO_SYMLINKS)
    }

    pub(super) fn kind_beside(&self, host: &Self) -> RootKind {
        if self.inode == host.inode {
            RootKind::Host
        } else {
            RootKind::Container
        }
    }

    pub(super) fn describe(&self, id: usize, kind: RootKind) -> Root {
        Root {
            id,
            kind,
            path: self.path.clone(),
            ..description::of(self)
        }
    }

    /// From the root's own `/etc/passwd`; no name service is asked.
    pub(super) fn user_name(&self, uid: u32) -> Option<String> {
        let passwd = self.read(b"/etc/passwd").ok()?;
        String::from_utf8_lossy(&passwd.bytes)
            .lines()
            .find_map(|line| {
                let mut fields = line.split(':');
                let name = fields.next()?;
                (fields.nth(1)?.parse() == Ok(uid))
                    .then(|| crate::messages::text::shortened(name, 64))
            })
    }
}

impl Tree for RootFs {
    fn read(&self, path: &[u8]) -> io::Result<Content> {
        let (file, metadata) = reopen_with_metadata(&self.find(path)?)?;
        let limit = limits::DATABASE_FILE;
        limit
            .check(metadata.len())
            .map_err(|_| io::Error::other(limit))?;
        let mut bytes = Vec::with_capacity(usize::try_from(metadata.len()).unwrap_or(0) + 1);
        file.take(limit.most).read_to_end(&mut bytes)?;
        let modified = metadata.modified().ok();
        Ok(Content {
            bytes,
            modified_at: modified.and_then(|time| Timestamp::try_from(time).ok()),
        })
    }

    fn list(&self, folder: &[u8]) -> io::Result<Vec<Vec<u8>>> {
        names_in(&self.find(folder)?)
    }

    fn stamp(&self, path: &[u8]) -> Option<Stamp> {
        let metadata = self.find(path).ok()?.metadata().ok()?;
        let (device, inode, size, times) = hashing::stamp(&metadata);
        let mut bytes = [device, inode, size].map(u64::to_le_bytes).concat();
        bytes.extend(times.map(i64::to_le_bytes).concat());
        Some(Stamp(bytes))
    }

    fn real_path(&self, path: &[u8]) -> Option<Vec<u8>> {
        let [top, found] =
            [&self.folder, &self.find(path).ok()?].map(|handle| name_of(handle).ok());
        Some(below(&found?, &top?)?.to_vec())
    }

    fn is_same(&self, left: &[u8], right: &[u8]) -> bool {
        self.inode_at(left)
            .is_some_and(|left| Some(left) == self.inode_at(right))
    }
}

impl RootTree for RootFs {
    fn inode_at(&self, path: &[u8]) -> Option<Inode> {
        Some(inode(&self.find(path).ok()?.metadata().ok()?))
    }

    fn has_entry(&self, path: &[u8]) -> bool {
        self.find_link(path).is_ok()
    }

    fn is_reached_without_links(&self, folder: &[u8]) -> bool {
        self.find_direct(folder).is_ok()
    }

    fn has_mapped_file_at(&self, path: &[u8], inode: ([u32; 2], u64)) -> bool {
        mapped::is_at(self, path, inode)
    }
}
