//! One process in `/proc`: who it is, and why it cannot be read when it cannot.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};

use jiff::{SignedDuration, Timestamp};
use rustix::fs::{Mode, OFlags};
use rustix::time::{ClockId, clock_gettime};

use super::rootfs::{self, Inode, RootFs};
use crate::digest::Digest;
use crate::error::{During, Error, Result};
use crate::observation::SubjectPath;

/// `PF_KTHREAD` in the flags of `stat`.
const KERNEL_THREAD: u64 = 0x0020_0000;

/// Why a process cannot be observed.
#[derive(Debug)]
pub(super) enum Absence {
    Gone,
    Zombie,
    KernelThread,
    Denied,
    /// It changed its executable, user or mappings in every attempt.
    Restless,
    Failed(io::Error),
}

/// A handle on a process's folder. It keeps naming that process even if the pid is used again.
pub(super) struct Process {
    pub(super) pid: u32,
    /// The folder of a live thread: the main one can exit while the process lives on.
    pub(super) folder: File,
    /// Clock ticks after boot.
    pub(super) start_time: u64,
}

#[derive(PartialEq, Eq)]
pub(super) struct Identity {
    pub(super) uid: u32,
    pub(super) effective_uid: u32,
    pub(super) executable: SubjectPath,
    pub(super) executable_inode: Inode,
    pub(super) root: Inode,
}

impl From<io::Error> for Absence {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::NotFound => Self::Gone,
            ErrorKind::PermissionDenied => Self::Denied,
            _ if error.raw_os_error() == Some(rustix::io::Errno::SRCH.raw_os_error()) => Self::Gone,
            _ => Self::Failed(error),
        }
    }
}

impl Absence {
    pub(super) fn error(&self, pid: u32) -> Error {
        let (cause, next_step) = match self {
            Self::Gone => (
                "does not exist, has exited or is hidden from this user".to_owned(),
                "Check the pid with `ps`, and observe the process while it runs.",
            ),
            Self::Zombie => (
                "is a zombie: it has exited and maps nothing".to_owned(),
                "Observe the process while it runs.",
            ),
            Self::KernelThread => {
                ("is a kernel thread, which maps no files".to_owned(), "Name a user process.")
            }
            Self::Denied => (
                "cannot be read: permission denied".to_owned(),
                "Run as root, or as its user unless it is set-uid or not dumpable; in a container, add CAP_SYS_PTRACE.",
            ),
            Self::Restless => (
                "kept changing its executable, user or root while it was read".to_owned(),
                "Observe it again once it has finished starting.",
            ),
            Self::Failed(error) => {
                (format!("cannot be read: {error}"), "Check that /proc is mounted, and try again.")
            }
        };
        Error::new(format!("process {pid} {cause}"), next_step)
    }
}

fn open_folder(id: u32) -> io::Result<File> {
    Ok(rustix::fs::open(
        format!("/proc/{id}"),
        OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC,
        Mode::empty(),
    )?
    .into())
}

fn open_in(folder: &File, name: &str) -> io::Result<File> {
    Ok(rustix::fs::openat(folder, name, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?.into())
}

fn read_in(folder: &File, name: &str) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open_in(folder, name)?.read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn malformed() -> io::Error {
    io::Error::other("/proc gave text of an unknown form")
}

/// The numbers on one line of `status`.
fn status_numbers(folder: &File, field: &str) -> io::Result<Vec<u32>> {
    let status = String::from_utf8_lossy(&read_in(folder, "status")?).into_owned();
    let line = status.split('\n').find_map(|line| line.strip_prefix(field)).ok_or_else(malformed)?;
    Ok(line.split_whitespace().filter_map(|number| number.parse().ok()).collect())
}

/// State, flags and start time. The name before them can hold `)` and newlines.
pub(super) fn parse_stat(stat: &[u8]) -> Option<(u8, u64, u64)> {
    let fields: Vec<&str> =
        str::from_utf8(&stat[memchr::memrchr(b')', stat)? + 1..]).ok()?.split_whitespace().collect();
    Some((*fields.first()?.as_bytes().first()?, fields.get(6)?.parse().ok()?, fields.get(19)?.parse().ok()?))
}

fn stat(folder: &File) -> io::Result<(u8, u64, u64)> {
    parse_stat(&read_in(folder, "stat")?).ok_or_else(malformed)
}

fn numbered(folder: &File) -> io::Result<Vec<u32>> {
    let mut ids: Vec<u32> =
        rootfs::names_in(folder)?.iter().filter_map(|name| str::from_utf8(name).ok()?.parse().ok()).collect();
    ids.sort_unstable();
    Ok(ids)
}

impl Process {
    /// `id` may also be one of the process's threads.
    pub(super) fn open(id: u32) -> Result<Self, Absence> {
        let named = open_folder(id)?;
        let pid = *status_numbers(&named, "Tgid:")?.first().ok_or_else(malformed)?;
        let leader = if pid == id { named } else { open_folder(pid)? };
        let (state, flags, start_time) = stat(&leader)?;
        if flags & KERNEL_THREAD != 0 {
            return Err(Absence::KernelThread);
        }
        let is_dead = |state: u8| matches!(state, b'Z' | b'X');
        if !is_dead(state) {
            return Ok(Self { pid, folder: leader, start_time });
        }
        for thread in numbered(&rootfs::handle(&leader, "task")?)? {
            // Only /proc/TID has map_files. The second look shows that the id is still this process's.
            if let Ok(folder) = open_folder(thread)
                && stat(&folder).is_ok_and(|(state, ..)| !is_dead(state))
                && rootfs::handle(&leader, format!("task/{thread}")).is_ok()
            {
                return Ok(Self { pid, folder, start_time });
            }
        }
        Err(Absence::Zombie)
    }

    pub(super) fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        read_in(&self.folder, name)
    }

    pub(super) fn open_file(&self, name: &str) -> io::Result<File> {
        open_in(&self.folder, name)
    }

    pub(super) fn link(&self, name: &str) -> io::Result<Vec<u8>> {
        Ok(rustix::fs::readlinkat(&self.folder, name, Vec::new())?.into_bytes())
    }

    pub(super) fn root(&self) -> io::Result<RootFs> {
        RootFs::new(rootfs::handle(&self.folder, "root")?, SubjectPath(self.link("root")?))
    }

    pub(super) fn identity(&self) -> io::Result<Identity> {
        let [uid, effective_uid, ..] = status_numbers(&self.folder, "Uid:")?[..] else {
            return Err(malformed());
        };
        Ok(Identity {
            uid,
            effective_uid,
            executable: SubjectPath(self.link("exe")?),
            executable_inode: rootfs::inode(&rootfs::handle(&self.folder, "exe")?.metadata()?),
            root: self.root()?.inode,
        })
    }

    /// Arguments can hold secrets, so only their digest leaves this function.
    pub(super) fn arguments_digest(&self) -> io::Result<Digest> {
        Ok(Digest::of_reader(self.open_file("cmdline")?)?.0)
    }

    /// To a clock tick, by today's setting of the clock.
    pub(super) fn started_at(&self) -> Timestamp {
        let uptime = clock_gettime(ClockId::Boottime);
        let started = self.start_time.saturating_mul(1000) / rustix::param::clock_ticks_per_second().max(1);
        let age = uptime.tv_sec * 1000 + uptime.tv_nsec / 1_000_000 - i64::try_from(started).unwrap_or(0);
        Timestamp::now().checked_sub(SignedDuration::from_millis(age)).unwrap_or(Timestamp::UNIX_EPOCH)
    }
}

pub(super) fn boot_id() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().to_owned()
}

pub(super) fn all_pids() -> Result<Vec<u32>> {
    File::open("/proc").and_then(|folder| numbered(&folder)).during("list", "/proc".as_ref())
}

/// Says so if `/proc` leaves processes out of its listing for this user.
pub(super) fn hidden_processes() -> Option<String> {
    let mounts = String::from_utf8_lossy(&fs::read("/proc/self/mounts").ok()?).into_owned();
    let mount = mounts.lines().rfind(|line| line.split(' ').nth(1) == Some("/proc"))?;
    (mount.contains("hidepid=") && !rustix::process::geteuid().is_root())
        .then(|| "/proc is mounted with hidepid, which hides other users' processes. Run as root.".to_owned())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_cannot_forge_the_fields_after_it() {
        let stat = b"7 (a) Z 1\n\xff) S 1 7 7 0 -1 4194304 1 0 0 0 0 0 0 0 20 0 1 0 4242 1 1";
        assert_eq!(super::parse_stat(stat), Some((b'S', 4_194_304, 4242)));
    }
}
