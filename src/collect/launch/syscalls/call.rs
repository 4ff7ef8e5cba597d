//! What a stopped system call is about to do. `docs/launching.md` has the same as a table.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use rustix::io::Errno;

use super::abi::{ABIS, Name, X32};
use super::file_call::{FileCall, NameArgument, OpenFlags};
use super::{filter, io_uring};
use crate::collect::Watch;
use crate::verify::observation::Capture;

pub(in crate::collect) const EVERYWHERE: Range<u64> = 0..u64::MAX;

/// A call that is about to run. It may still fail.
pub(in crate::collect) enum Call {
    Memory(Change),
    File(FileCall),
    Exec,
    /// Both have the status that the caller gives.
    Exit(u8),
    ThreadExit(u8),
    /// It may collect a child that has ended.
    Reap {
        /// It takes any child and waits for one, so it can also take one that does not exist yet.
        open_ended: bool,
    },
    Trace,
    UntracedChild,
    OpenByHandle,
    /// A wait with a time-out, of which only the time matters; with the call's number.
    TimedWait(u64),
    /// It takes later calls out of the watcher's sight; completes "process N ...".
    Escape(&'static str),
}

/// What becomes of a stopped call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::collect) enum Answer {
    Run,
    /// It stops again with its result, which only `trace` can arrange.
    RunAndReport,
    /// It fails without running.
    Refuse(Errno),
}

/// A change to a process's address space.
pub(in crate::collect) enum Change {
    Map(Map),
    Protect {
        range: Range<u64>,
        protection: i32,
    },
    Unmap(Range<u64>),
    /// The mapping stays, and the process's own copies of its pages go.
    Discard(Range<u64>),
    /// The mapping moves, grows, shrinks or is doubled; `onto` is what it covers.
    Move {
        from: Range<u64>,
        onto: Range<u64>,
    },
    /// Other pages of the same file are mapped in the same place.
    Reorder(Range<u64>),
    /// From now on, whatever the thread makes readable is executable.
    ReadImpliesExec,
    /// From now on, patched code can be gone before the watcher compares it.
    HidesPatches,
}

impl Change {
    /// The addresses whose mappings the call unmaps, covers or moves.
    pub(in crate::collect) fn removed(&self) -> Vec<&Range<u64>> {
        match self {
            Self::Map(map) => map.fixed.iter().collect(),
            Self::Unmap(range) => vec![range],
            Self::Move { from, onto } => vec![from, onto],
            _ => Vec::new(),
        }
    }

    /// The addresses that may stop being code.
    pub(in crate::collect) fn may_end_code_in(&self) -> Vec<&Range<u64>> {
        match self {
            Self::Protect { range, protection } if protection & libc::PROT_EXEC == 0 => vec![range],
            _ => self.removed(),
        }
    }
}

pub(in crate::collect) struct Map {
    /// Absent for anonymous memory.
    pub(in crate::collect) descriptor: Option<u32>,
    /// Set if it takes the place of whatever is there.
    pub(in crate::collect) fixed: Option<Range<u64>>,
    pub(in crate::collect) length: u64,
    pub(in crate::collect) protection: i32,
    pub(in crate::collect) shared: bool,
}

/// A call as the kernel describes it.
pub(in crate::collect) struct Stopped {
    pub(in crate::collect) thread: u32,
    pub(in crate::collect) abi: u32,
    pub(in crate::collect) number: u32,
    pub(in crate::collect) arguments: [u64; 6],
}

/// `None` for a call that changes nothing that the watcher follows.
pub(in crate::collect) fn decode(
    stopped: &Stopped,
    capture: Capture,
    watch: Watch,
) -> Option<Call> {
    let Some(abi) = ABIS.iter().find(|known| known.id == stopped.abi) else {
        return Some(Call::Escape("made calls for an unknown processor"));
    };
    let (thread, name) = (stopped.thread, abi.name_of(stopped.number)?);
    let width = if abi.is_64_bit() {
        u64::MAX
    } else {
        u32::MAX.into()
    };
    let arguments = stopped.arguments.map(|argument| argument & width);
    if !filter::stops(name, capture, watch, &arguments) {
        return None;
    }
    let [first, second, third, fourth, fifth, _] = arguments;
    let memory = |change: Change| Some(Call::Memory(change));
    let file = |call: FileCall| Some(Call::File(call));
    let open = |name: NameArgument, flags: u64| file(FileCall::Open(name, OpenFlags(flags as i32)));
    match name {
        Name::Open => open(NameArgument::plain(first), second),
        Name::OpenAt => open(NameArgument::at(first, second), third),
        Name::Creat => file(FileCall::Open(
            NameArgument::plain(first),
            OpenFlags::OF_CREAT,
        )),
        // Programs make a call that must fail, to learn whether the kernel has it.
        Name::OpenAt2 if third == 0 || fourth < 24 => None,
        Name::OpenAt2 => match read_words(thread, third) {
            Some([flags, _, _, _, resolve]) => {
                let name = NameArgument {
                    is_confined: u64::from(resolve) & libc::RESOLVE_IN_ROOT != 0,
                    ..NameArgument::at(first, second)
                };
                let like_openat = [first, second, flags.into(), 0, 0, 0];
                open(name, flags.into())
                    .filter(|_| filter::stops(Name::OpenAt, capture, watch, &like_openat))
            }
            None => Some(Call::Escape(
                "opened a file with arguments that could not be read",
            )),
        },
        Name::OpenByHandle => Some(Call::OpenByHandle),
        Name::ReadLink => file(FileCall::ReadLink(NameArgument::plain(first))),
        Name::ReadLinkAt => file(FileCall::ReadLink(NameArgument::at(first, second))),
        Name::Mkdir => file(FileCall::MakeFolder(NameArgument::plain(first))),
        Name::MkdirAt => file(FileCall::MakeFolder(NameArgument::at(first, second))),
        Name::Relink => file(FileCall::Relink),
        Name::Umount => file(FileCall::Unmount),
        Name::IoUringSetup | Name::IoUringEnter if watch.covers_opens() => file(FileCall::Ring),
        Name::Mmap => memory(map(arguments)),
        Name::OldMmap => match read_words(thread, first) {
            Some(words) => memory(map(words.map(u64::from))),
            None => Some(Call::Escape(
                "mapped something with arguments that could not be read",
            )),
        },
        Name::Mprotect => memory(Change::Protect {
            range: pages(first, second),
            protection: third as i32,
        }),
        Name::Munmap => memory(Change::Unmap(pages(first, second))),
        Name::Mremap => memory(Change::Move {
            // An old size of zero asks for a second mapping of the same pages.
            from: pages(first, second.max(1)),
            onto: if has(fourth, libc::MREMAP_FIXED) {
                pages(fifth, third)
            } else {
                0..0
            },
        }),
        Name::RemapFilePages => memory(Change::Reorder(pages(first, second))),
        Name::Madvise => memory(Change::Discard(pages(first, second))),
        Name::ProcessMadvise => memory(Change::Discard(EVERYWHERE)),
        Name::Shmat => memory(attach(second, third)),
        Name::Ipc => memory(attach(fifth, third)),
        Name::Uselib => Some(Call::Escape(
            "called uselib, which maps a library without a descriptor",
        )),
        Name::IoUringSetup => {
            ring_polls(thread, second).then_some(Call::Memory(Change::HidesPatches))
        }
        Name::IoUringEnter => io_uring::may_hide_patches(thread, &arguments, capture)
            .then_some(Call::Memory(Change::HidesPatches)),
        Name::Prctl => moves_the_heap(second).then_some(Call::Memory(Change::HidesPatches)),
        // This value only asks what the personality is.
        Name::Personality if first as u32 == u32::MAX => None,
        Name::Personality => memory(Change::ReadImpliesExec),
        Name::Clone => clone(first & u64::from(u32::MAX), capture),
        // Programs make a call that must fail, to learn whether the kernel has it.
        Name::Clone3 if first == 0 || second < 64 => None,
        Name::Clone3 => match read_words(thread, first) {
            Some([low, high]) => clone(u64::from(high) << 32 | u64::from(low), capture),
            None => Some(Call::Escape(
                "started a process or thread with arguments that could not be read",
            )),
        },
        Name::Execve => Some(Call::Exec),
        Name::Exit => Some(Call::ThreadExit(first as u8)),
        Name::ExitGroup => Some(Call::Exit(first as u8)),
        Name::Wait4 => Some(Call::Reap {
            open_ended: first as i32 <= 0 && !has(third, libc::WNOHANG),
        }),
        Name::Waitid => {
            let takes_any = [libc::P_ALL, libc::P_PGID].contains(&(first as u32));
            Some(Call::Reap {
                open_ended: takes_any && !has(fourth, libc::WNOHANG),
            })
        }
        Name::Sigaction | Name::OldSigaction | Name::Signal => {
            let is_wide = abi.is_64_bit() && stopped.number & X32 == 0;
            discards_children(thread, name, is_wide, second)
                .then_some(Call::Memory(Change::HidesPatches))
        }
        Name::Ptrace => Some(Call::Trace),
        Name::Seccomp => Some(Call::Escape(
            "installed a seccomp listener of its own, which comes before the watcher",
        )),
        Name::EpollWait => Some(Call::TimedWait(stopped.number.into())),
    }
}

fn has(flags: u64, flag: i32) -> bool {
    flags & u64::from(flag.cast_unsigned()) != 0
}

/// The whole pages that a call acts on. The kernel ignores a tag in an address's top byte.
fn pages(address: u64, length: u64) -> Range<u64> {
    let page = rustix::param::page_size() as u64;
    let start = (address & (u64::MAX >> 8)) / page * page;
    start
        ..start
            .saturating_add(length)
            .checked_next_multiple_of(page)
            .unwrap_or(u64::MAX)
}

pub(super) fn read_words<const N: usize>(thread: u32, address: u64) -> Option<[u32; N]> {
    let mut words = [[0; 4]; N];
    File::open(format!("/proc/{thread}/mem"))
        .ok()?
        .read_exact_at(words.as_flattened_mut(), address)
        .ok()?;
    Some(words.map(u32::from_le_bytes))
}

fn map([address, length, protection, flags, descriptor, _]: [u64; 6]) -> Change {
    Change::Map(Map {
        descriptor: (!has(flags, libc::MAP_ANONYMOUS)).then_some(descriptor as u32),
        fixed: has(flags, libc::MAP_FIXED).then(|| pages(address, length)),
        length,
        protection: protection as i32,
        shared: has(flags, libc::MAP_SHARED),
    })
}

/// The call does not give the segment's size, so it may cover anything from its address on.
fn attach(address: u64, flags: u64) -> Change {
    Change::Map(Map {
        descriptor: None,
        fixed: has(flags, libc::SHM_REMAP).then(|| pages(address, u64::MAX)),
        length: 0,
        protection: if has(flags, libc::SHM_EXEC) {
            libc::PROT_EXEC
        } else {
            libc::PROT_READ
        },
        shared: true,
    })
}

fn clone(flags: u64, capture: Capture) -> Option<Call> {
    /// Those up to `CLONE_INTO_CGROUP`. A later one may let a child end without being waited for.
    const KNOWN_FLAGS: u64 = (1 << 34) - 1;
    let is_sibling = has(flags, libc::CLONE_PARENT) && !has(flags, libc::CLONE_THREAD);
    if capture == Capture::Trace && has(flags, libc::CLONE_UNTRACED) {
        Some(Call::UntracedChild)
    } else if is_sibling && has(flags, libc::CLONE_VM) {
        Some(Call::Escape(
            "shared its memory with a process that is not its child",
        ))
    } else if capture == Capture::Notify && (is_sibling || flags & !KNOWN_FLAGS != 0) {
        Some(Call::Memory(Change::HidesPatches))
    } else {
        None
    }
}

/// Whether a new action for SIGCHLD has the kernel collect children, so that no wait shows them.
fn discards_children(thread: u32, name: Name, is_wide: bool, action: u64) -> bool {
    let ignore = libc::SIG_IGN as u64;
    if name == Name::Signal || action == 0 {
        return action == ignore;
    }
    let Some(words) = read_words::<3>(thread, action).map(|words| words.map(u64::from)) else {
        return true;
    };
    let (handler, flags) = match name {
        _ if is_wide => (words[1] << 32 | words[0], words[2]),
        Name::OldSigaction => (words[0], words[2]),
        _ => (words[0], words[1]),
    };
    handler == ignore || has(flags, libc::SA_NOCLDWAIT)
}

/// Whether `PR_SET_MM` may put the heap over code, which `brk` would then unmap.
fn moves_the_heap(field: u64) -> bool {
    [
        libc::PR_SET_MM_START_BRK,
        libc::PR_SET_MM_BRK,
        libc::PR_SET_MM_MAP,
    ]
    .contains(&(field as i32))
}

/// Whether a kernel thread will take a new ring's requests, with no call to stop.
fn ring_polls(thread: u32, parameters: u64) -> bool {
    const SQPOLL: u32 = 2;
    parameters != 0
        && read_words(thread, parameters).is_none_or(|[_, _, flags]| flags & SQPOLL != 0)
}
