//! One process in `/proc`: who it is, and why it cannot be read when it cannot.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::sync::LazyLock;

use jiff::{SignedDuration, Timestamp};
use rustix::fs::{Mode, OFlags};
use rustix::time::{ClockId, clock_gettime};

use super::rootfs::{self, Inode, RootFs};
use crate::encoding::digest::Digest;
use crate::messages::error::{During, Error, Result};
use crate::verify::observation::{self, AnonymousMemory, SubjectPath, below};

/// `PF_KTHREAD` in the flags of `stat`.
const KERNEL_THREAD: u64 = 0x0020_0000;
/// `PF_EXITING`.
const EXITING: u64 = 4;
/// The variables that make the loader run code which the program did not ask for.
const LOADER_VARIABLES: [&str; 2] = ["LD_PRELOAD", "LD_AUDIT"];

/// Why a process cannot be observed.
#[derive(Debug)]
pub(super) enum Absence {
    Gone,
    Zombie,
    KernelThread,
    Denied,
    /// It changed its executable, user or mappings in every attempt.
    KeptChanging,
    Failed(io::Error),
}

/// A handle on a thread's folder. It keeps naming that thread even if the id is used again.
pub(super) struct Thread {
    pub(super) folder: File,
}

pub(super) struct Process {
    pub(super) pid: u32,
    /// A thread that is alive: the main thread can exit while the process lives on.
    pub(super) thread: Thread,
    /// Clock ticks after boot.
    pub(super) start_time: u64,
}

/// What `stat` says.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Stat {
    state: u8,
    flags: u64,
    /// Clock ticks after boot.
    pub(super) start_time: u64,
    pub(super) heap_start: u64,
}

/// What `status` says.
pub(super) struct Status {
    pub(super) pid: u32,
    pub(super) parent: u32,
    /// 0 if there is none.
    pub(super) tracer: u32,
    /// Real, effective, saved and for files.
    pub(super) uids: Vec<u32>,
    /// The same four, and then the supplementary groups.
    pub(super) gids: Vec<u32>,
    /// Whether it has any capability.
    pub(super) capable: bool,
    /// The count includes a main thread that has exited.
    threads: u32,
    /// Signals, one bit for each.
    ignored_signals: u64,
    caught_signals: u64,
}

#[derive(PartialEq, Eq)]
pub(super) struct Identity {
    uids: [u32; 2],
    executable: Vec<u8>,
    executable_inode: Inode,
    root: Inode,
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
            Self::KernelThread => (
                "is a kernel thread, which maps no files".to_owned(),
                "Name a user process.",
            ),
            Self::Denied => (
                "cannot be read: permission denied".to_owned(),
                "Run as root, or as its user unless it is set-uid or not dumpable; in a \
                 container, add CAP_SYS_PTRACE.",
            ),
            Self::KeptChanging => (
                "kept changing its executable, user or root while it was read".to_owned(),
                "Observe it again once it has finished starting.",
            ),
            Self::Failed(error) if rootfs::lacks_openat2(error) => (
                format!("has a root of its own, and {error}"),
                rootfs::HOW_TO_GET_OPENAT2,
            ),
            Self::Failed(error) => (
                format!("cannot be read: {error}"),
                "Check that /proc is mounted, and try again.",
            ),
        };
        Error::new(format!("process {pid} {cause}"), next_step)
    }
}

fn malformed() -> io::Error {
    io::Error::other("/proc gave text of an unknown form")
}

/// The name, which comes before the fields, can hold `)` and newlines.
pub(super) fn parse_stat(stat: &[u8]) -> Option<Stat> {
    let after_name = &stat[memchr::memrchr(b')', stat)? + 1..];
    let fields: Vec<&str> = str::from_utf8(after_name)
        .ok()?
        .split_whitespace()
        .collect();
    // Fields are numbered as in proc_pid_stat(5), where the state is the third.
    let number = |field: usize| fields.get(field - 3)?.parse().ok();
    Some(Stat {
        state: *fields.first()?.as_bytes().first()?,
        flags: number(9)?,
        start_time: number(22)?,
        heap_start: number(47).unwrap_or(0),
    })
}

impl Stat {
    pub(super) fn is_zombie(&self) -> bool {
        matches!(self.state, b'Z' | b'X')
    }

    fn has_exited(&self) -> bool {
        self.is_zombie() || self.flags & EXITING != 0
    }
}

fn numbered(folder: &File) -> io::Result<Vec<u32>> {
    let mut ids: Vec<u32> = rootfs::names_in(folder)?
        .iter()
        .filter_map(|name| str::from_utf8(name).ok()?.parse().ok())
        .collect();
    ids.sort_unstable();
    Ok(ids)
}

impl Process {
    /// `id` may also be one of the process's threads.
    pub(super) fn open(id: u32) -> Result<Self, Absence> {
        let named = Thread::open(id)?;
        let pid = named.status()?.pid;
        let leader = if pid == id { named } else { Thread::open(pid)? };
        let stat = leader.stat()?;
        let start_time = stat.start_time;
        if stat.flags & KERNEL_THREAD != 0 {
            return Err(Absence::KernelThread);
        }
        if !stat.has_exited() {
            return Ok(Self {
                pid,
                thread: leader,
                start_time,
            });
        }
        for id in numbered(&rootfs::handle(&leader.folder, "task")?)? {
            // Only /proc/TID has map_files. The second look shows that the id is still this
            // process's.
            if let Ok(thread) = Thread::open(id)
                && thread.stat().is_ok_and(|stat| !stat.has_exited())
                && rootfs::handle(&leader.folder, format!("task/{id}")).is_ok()
            {
                return Ok(Self {
                    pid,
                    thread,
                    start_time,
                });
            }
        }
        Err(Absence::Zombie)
    }

    /// Whether nothing of it runs any more.
    pub(super) fn is_over(id: u32) -> bool {
        matches!(Self::open(id), Err(Absence::Gone | Absence::Zombie))
    }
}

impl Thread {
    pub(super) fn open(id: u32) -> io::Result<Self> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        Ok(Self {
            folder: rustix::fs::open(format!("/proc/{id}"), flags, Mode::empty())?.into(),
        })
    }

    pub(super) fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(8 << 10);
        // `take` hides the file's size, which is 0 in /proc and would make the reads tiny.
        self.open_file(name)?
            .take(u64::MAX)
            .read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    pub(super) fn open_file(&self, name: &str) -> io::Result<File> {
        Ok(rustix::fs::openat(
            &self.folder,
            name,
            OFlags::RDONLY | OFlags::CLOEXEC,
            Mode::empty(),
        )?
        .into())
    }

    pub(super) fn link(&self, name: &str) -> io::Result<Vec<u8>> {
        Ok(rustix::fs::readlinkat(&self.folder, name, Vec::new())?.into_bytes())
    }

    pub(super) fn stat(&self) -> io::Result<Stat> {
        parse_stat(&self.read("stat")?).ok_or_else(malformed)
    }

    /// Of this thread alone. The usual file sums over all threads of its process, which takes time.
    pub(super) fn own_stat(&self, id: u32) -> io::Result<Stat> {
        parse_stat(&self.read(&format!("task/{id}/stat"))?).ok_or_else(malformed)
    }

    pub(super) fn status(&self) -> io::Result<Status> {
        Status::parse(&self.read("status")?).ok_or_else(malformed)
    }

    pub(super) fn root(&self) -> io::Result<RootFs> {
        RootFs::new(
            rootfs::handle(&self.folder, "root")?,
            SubjectPath(self.link("root")?),
        )
    }

    pub(super) fn root_inode(&self) -> io::Result<Inode> {
        Ok(rootfs::inode(
            &rootfs::handle(&self.folder, "root")?.metadata()?,
        ))
    }

    pub(super) fn identity(&self) -> io::Result<Identity> {
        let status = self.status()?;
        Ok(Identity {
            uids: [status.uid(), status.effective_uid()],
            executable: self.link("exe")?,
            executable_inode: rootfs::inode(&rootfs::handle(&self.folder, "exe")?.metadata()?),
            root: self.root_inode()?,
        })
    }

    /// Arguments can hold secrets, so only their digest leaves this function.
    pub(super) fn arguments_digest(&self) -> io::Result<Digest> {
        Ok(Digest::of_reader(self.open_file("cmdline")?)?.0)
    }

    /// Whether personality(2) makes each of its readable mappings executable, if that can be read.
    pub(super) fn reading_implies_executing(&self) -> Option<bool> {
        let flags = self
            .read("personality")
            .ok()
            .and_then(|text| String::from_utf8(text).ok());
        let flags = flags.and_then(|flags| i32::from_str_radix(flags.trim(), 16).ok());
        flags.map(|flags| flags & libc::READ_IMPLIES_EXEC != 0)
    }

    /// Its process, still without `root`, `user` and what it maps. Of the environment, only the
    /// names of the loader's variables are kept.
    pub(super) fn describe(
        &self,
        status: &Status,
        root: &RootFs,
        start_time: u64,
    ) -> io::Result<observation::Process> {
        let (executable, environment) =
            (self.link("exe")?, self.read("environ").unwrap_or_default());
        let is_set = |name: &&str| {
            let mut values = environment
                .split(|byte| *byte == 0)
                .filter_map(|entry| entry.strip_prefix(name.as_bytes()));
            values.any(|rest| rest.len() > 1 && rest[0] == b'=')
        };
        Ok(observation::Process {
            pid: status.pid,
            parent: Some(status.parent).filter(|parent| *parent != 0),
            start_time,
            boot_id: BOOT_ID.clone(),
            started_at: started_at(start_time),
            uid: status.uid(),
            effective_uid: status.effective_uid(),
            user: None,
            executable: below(&executable, &root.path.0)
                .unwrap_or(&executable)
                .into(),
            arguments_sha256: self.arguments_digest()?,
            arguments_changed: false,
            loader_variables: LOADER_VARIABLES
                .into_iter()
                .filter(is_set)
                .map(str::to_owned)
                .collect(),
            traced: status.tracer != 0,
            root: 0,
            identified_at: [Timestamp::now(); 2],
            mappings: Vec::new(),
            anonymous_executable: AnonymousMemory::default(),
            exit_code: None,
            signal: None,
        })
    }
}

impl Status {
    pub(super) fn parse(status: &[u8]) -> Option<Self> {
        let status = String::from_utf8_lossy(status);
        let field = |name: &str| {
            status
                .split('\n')
                .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
        };
        let numbers = |name: &str| {
            field(name)?
                .split_whitespace()
                .map(|number| number.parse().ok())
                .collect::<Option<Vec<u32>>>()
        };
        let number = |name: &str| field(name)?.trim().parse().ok();
        let bits = |name: &str| {
            field(name)
                .and_then(|bits| u64::from_str_radix(bits.trim(), 16).ok())
                .unwrap_or(0)
        };
        Some(Self {
            pid: number("Tgid")?,
            parent: number("PPid")?,
            tracer: number("TracerPid").unwrap_or(0),
            uids: numbers("Uid").filter(|uids| uids.len() >= 2)?,
            gids: [numbers("Gid")?, numbers("Groups").unwrap_or_default()].concat(),
            capable: bits("CapPrm") != 0,
            threads: number("Threads").unwrap_or(1),
            ignored_signals: bits("SigIgn"),
            caught_signals: bits("SigCgt"),
        })
    }

    pub(super) fn uid(&self) -> u32 {
        self.uids[0]
    }

    pub(super) fn effective_uid(&self) -> u32 {
        self.uids[1]
    }

    /// Whether it ignores SIGCHLD, so that the kernel collects its children.
    pub(super) fn discards_children(&self) -> bool {
        self.ignored_signals & 1 << (libc::SIGCHLD - 1) != 0
    }

    pub(super) fn ignores(&self, signal: i32) -> bool {
        let bit = 1_u64.wrapping_shl(signal.cast_unsigned().wrapping_sub(1));
        let by_default =
            [libc::SIGCHLD, libc::SIGURG, libc::SIGWINCH, libc::SIGCONT].contains(&signal);
        self.ignored_signals & bit != 0 || (by_default && self.caught_signals & bit == 0)
    }
}

/// When a process started, exact to a clock tick unless the clock has been set since.
pub(super) fn started_at(start_time: u64) -> Timestamp {
    let uptime = clock_gettime(ClockId::Boottime);
    let started = start_time.saturating_mul(1000) / rustix::param::clock_ticks_per_second().max(1);
    let age =
        uptime.tv_sec * 1000 + uptime.tv_nsec / 1_000_000 - i64::try_from(started).unwrap_or(0);
    Timestamp::now()
        .checked_sub(SignedDuration::from_millis(age))
        .unwrap_or(Timestamp::UNIX_EPOCH)
}

static BOOT_ID: LazyLock<String> = LazyLock::new(|| {
    fs::read_to_string("/proc/sys/kernel/random/boot_id")
        .unwrap_or_default()
        .trim()
        .to_owned()
});

/// Whether `/proc` has the collector under this pid.
pub(super) fn is_own(pid: u32) -> bool {
    fs::read_link("/proc/self").is_ok_and(|own| own.as_os_str() == pid.to_string().as_str())
}

/// Whether no other thread of its process lives.
pub(super) fn is_last_thread(id: u32) -> bool {
    let has_exited = |id: u32| {
        Thread::open(id)
            .and_then(|main| main.stat())
            .is_ok_and(|stat| stat.has_exited())
    };
    let status = Thread::open(id).and_then(|thread| thread.status());
    status
        .is_ok_and(|status| status.threads == 1 || (status.threads == 2 && has_exited(status.pid)))
}

/// Whether two threads have one address space; `None` where kcmp(2) is refused.
#[allow(unsafe_code)]
pub(super) fn share_memory(one: u32, other: u32) -> Option<bool> {
    const KCMP_VM: libc::c_long = 1;
    let [one, other, unused] = [one, other, 0].map(|id| libc::c_long::from(id.cast_signed()));
    // SAFETY: the call takes only numbers.
    let order = unsafe { libc::syscall(libc::SYS_kcmp, one, other, KCMP_VM, unused, unused) };
    (order >= 0).then_some(order == 0)
}

/// `None` if the kernel does not list children.
pub(super) fn children(pid: u32) -> Option<Vec<u32>> {
    let threads = numbered(&File::open(format!("/proc/{pid}/task")).ok()?).ok()?;
    let list =
        |thread: &u32| fs::read_to_string(format!("/proc/{pid}/task/{thread}/children")).ok();
    let lists = threads
        .iter()
        .filter_map(list)
        .reduce(|all, list| all + &list)?;
    Some(
        lists
            .split_whitespace()
            .filter_map(|child| child.parse().ok())
            .collect(),
    )
}

pub(super) fn all_pids() -> Result<Vec<u32>> {
    File::open("/proc")
        .and_then(|folder| numbered(&folder))
        .during("list", "/proc".as_ref())
}

/// Says so if `/proc` leaves processes out of its listing for this user.
pub(super) fn hidden_processes() -> Option<String> {
    let mounts = String::from_utf8_lossy(&fs::read("/proc/self/mounts").ok()?).into_owned();
    let mount = mounts
        .lines()
        .rfind(|line| line.split(' ').nth(1) == Some("/proc"))?;
    (mount.contains("hidepid=") && !rustix::process::geteuid().is_root()).then(|| {
        "/proc is mounted with hidepid, which hides other users' processes. Run as root.".to_owned()
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_cannot_forge_the_fields_after_it() {
        let stat = b"7 (a) Z 1\n\xff) S 1 7 7 0 -1 4194304 1 0 0 0 0 0 0 0 20 0 1 0 4242 1 1";
        let stat = super::parse_stat(stat).unwrap();
        assert_eq!(
            (stat.state, stat.flags, stat.start_time),
            (b'S', 4_194_304, 4242)
        );
    }
}
