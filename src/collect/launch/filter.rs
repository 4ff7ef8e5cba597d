//! The seccomp filter: which calls stop for the watcher, and what a stopped call means.

use std::ops::Range;
use std::os::unix::fs::FileExt;

use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, sock_filter};

use crate::observation::Capture;

const EXECUTE: u32 = libc::PROT_EXEC.cast_unsigned();
const ANONYMOUS: u32 = libc::MAP_ANONYMOUS.cast_unsigned();
const FIXED: u32 = libc::MAP_FIXED.cast_unsigned();
/// x32 uses the numbers of x86-64 with this bit set.
const X32: u32 = 0x4000_0000;

/// A call that is about to run.
pub(super) enum Call {
    Map(Map),
    MakeExecutable {
        range: Range<u64>,
        writable: bool,
    },
    Unmap(Range<u64>),
    Exec,
    Exit,
    /// It may make every readable mapping executable.
    Personality,
    Trace,
    /// A wait with a time-out, of which only the time matters; with the call's number.
    Wait(u64),
    /// It takes later calls out of the watcher's sight; completes "process N ...".
    Escape(&'static str),
}

#[derive(Default)]
pub(super) struct Map {
    /// Absent for anonymous memory.
    pub(super) descriptor: Option<u32>,
    /// Set if it takes the place of whatever is there.
    pub(super) fixed: Option<Range<u64>>,
    pub(super) length: u64,
    pub(super) protection: u32,
    pub(super) shared: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Name {
    Mmap,
    /// i386's first `mmap`, whose arguments are in memory.
    OldMmap,
    Mprotect,
    Munmap,
    Execve,
    ExitGroup,
    Personality,
    Ptrace,
    Clone,
    Seccomp,
    Shmat,
    EpollWait,
}

struct Abi {
    /// `AUDIT_ARCH_*`.
    id: u32,
    calls: &'static [(Name, &'static [u32])],
}

/// The machine's own first.
#[rustfmt::skip]
const ABIS: &[Abi] = {
    use Name::{Clone, EpollWait, Execve, ExitGroup, Mmap, Mprotect, Munmap, OldMmap, Personality, Ptrace, Seccomp, Shmat};
    if cfg!(target_arch = "x86_64") {
        &[
            Abi { id: 0xc000_003e, calls: &[
                (Mmap, &[9]), (Mprotect, &[10, 329]), (Munmap, &[11]), (Execve, &[59, 322, 520, 545]),
                (ExitGroup, &[231]), (Personality, &[135]), (Ptrace, &[101, 521]), (Clone, &[56]), (Seccomp, &[317]),
                (Shmat, &[30]), (EpollWait, &super::restart::EPOLL),
            ] },
            Abi { id: 0x4000_0003, calls: &[
                (Mmap, &[192]), (OldMmap, &[90]), (Mprotect, &[125, 380]), (Munmap, &[91]), (Execve, &[11, 358]),
                (ExitGroup, &[252]), (Personality, &[136]), (Ptrace, &[26]), (Clone, &[120]), (Seccomp, &[354]),
                (Shmat, &[397]),
            ] },
        ]
    } else if cfg!(all(target_arch = "aarch64", target_endian = "little")) {
        &[
            Abi { id: 0xc000_00b7, calls: &[
                (Mmap, &[222]), (Mprotect, &[226, 288]), (Munmap, &[215]), (Execve, &[221, 281]),
                (ExitGroup, &[94]), (Personality, &[92]), (Ptrace, &[117]), (Clone, &[220]), (Seccomp, &[277]),
                (Shmat, &[196]),
            ] },
            Abi { id: 0x4000_0028, calls: &[
                (Mmap, &[192]), (Mprotect, &[125, 394]), (Munmap, &[91]), (Execve, &[11, 387]),
                (ExitGroup, &[248]), (Personality, &[136]), (Ptrace, &[26]), (Clone, &[120]), (Seccomp, &[383]),
                (Shmat, &[305]),
            ] },
        ]
    } else {
        &[]
    }
};

pub(super) fn is_available() -> bool {
    !ABIS.is_empty()
}

/// Whether the ABI is the machine's own, and not that of its 32-bit programs.
pub(super) fn is_native(abi: u32) -> bool {
    ABIS.first().is_some_and(|native| native.id == abi)
}

fn step(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

fn load(offset: u32) -> sock_filter {
    step(BPF_LD | BPF_W | BPF_ABS, offset)
}

/// Runs `then`, which must end by returning, if the test holds.
fn when(test: u32, k: u32, then: &[sock_filter]) -> Vec<sock_filter> {
    [&[sock_filter { jf: then.len() as u8, ..step(BPF_JMP | test, k) }], then].concat()
}

/// The kernel learns which call numbers always pass, and does not run the filter for those.
pub(super) fn program(capture: Capture) -> Vec<sock_filter> {
    let tracing = capture == Capture::Trace;
    let stop = step(BPF_RET, if tracing { libc::SECCOMP_RET_TRACE } else { libc::SECCOMP_RET_USER_NOTIF });
    let pass = step(BPF_RET, libc::SECCOMP_RET_ALLOW);
    let argument = |position: u32| load(16 + 8 * position);
    let if_set =
        |position: u32, bits: u32| [&[argument(position)], &*when(BPF_JSET, bits, &[stop]), &[pass]].concat();
    let rule = |name: Name| match name {
        Name::Mmap => [
            &[argument(3)],
            &*when(BPF_JSET, FIXED, &[stop]),
            &*when(BPF_JSET, ANONYMOUS, &if_set(2, EXECUTE)),
            &[stop],
        ]
        .concat(),
        Name::Mprotect => if_set(2, EXECUTE),
        Name::Shmat => if_set(2, libc::SHM_EXEC.cast_unsigned()),
        Name::EpollWait if tracing => {
            [&[argument(3)], &*when(BPF_JSET, 1 << 31, &[pass]), &*if_set(3, u32::MAX)].concat()
        }
        Name::Personality => if_set(0, libc::READ_IMPLIES_EXEC.cast_unsigned()),
        Name::OldMmap | Name::Munmap | Name::Execve => vec![stop],
        // A tracer is told of each exit anyway.
        Name::ExitGroup if !tracing => vec![stop],
        Name::Ptrace if tracing => vec![stop],
        Name::Clone if tracing => if_set(0, libc::CLONE_UNTRACED.cast_unsigned()),
        Name::Seccomp if tracing => if_set(1, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as u32),
        Name::ExitGroup | Name::Ptrace | Name::Clone | Name::Seccomp | Name::EpollWait => vec![pass],
    };
    let mut program = vec![load(4)];
    for abi in ABIS {
        let mut block = vec![load(0), step(BPF_ALU | BPF_AND, !X32)];
        for (name, numbers) in abi.calls {
            block.extend(numbers.iter().flat_map(|number| when(BPF_JEQ, *number, &rule(*name))));
        }
        block.push(pass);
        program.extend(when(BPF_JEQ, abi.id, &block));
    }
    program.push(stop);
    program
}

/// `None` for a call that only another filter stopped.
pub(super) fn decode(thread: u32, abi: u32, number: u32, mut arguments: [u64; 6]) -> Option<Call> {
    let Some(known) = ABIS.iter().find(|known| known.id == abi) else {
        return Some(Call::Escape("made calls for an unknown processor"));
    };
    let (name, _) = known.calls.iter().find(|(_, numbers)| numbers.contains(&(number & !X32)))?;
    if !is_native(abi) {
        arguments = arguments.map(|argument| argument & u64::from(u32::MAX));
    }
    if *name == Name::OldMmap {
        let mut words = [[0; 4]; 6];
        let memory = std::fs::File::open(format!("/proc/{thread}/mem"));
        if memory.and_then(|memory| memory.read_exact_at(words.as_flattened_mut(), arguments[0])).is_err() {
            return Some(Call::Escape("mapped something with arguments that could not be read"));
        }
        arguments = words.map(|word| u32::from_le_bytes(word).into());
    }
    let [address, length, ..] = arguments;
    let [_, _, protection, flags, descriptor, _] = arguments.map(|argument| argument as u32);
    let range = address..address.saturating_add(length);
    Some(match name {
        Name::Mmap | Name::OldMmap => Call::Map(Map {
            descriptor: (flags & ANONYMOUS == 0).then_some(descriptor),
            fixed: (flags & FIXED != 0).then_some(range),
            length,
            protection,
            shared: flags & libc::MAP_SHARED.cast_unsigned() != 0,
        }),
        Name::Shmat => Call::Map(Map { protection: EXECUTE, ..Map::default() }),
        Name::Mprotect => {
            Call::MakeExecutable { range, writable: protection & libc::PROT_WRITE.cast_unsigned() != 0 }
        }
        Name::Munmap => Call::Unmap(range),
        Name::EpollWait => Call::Wait(number.into()),
        Name::Execve => Call::Exec,
        Name::ExitGroup => Call::Exit,
        Name::Personality => Call::Personality,
        Name::Ptrace | Name::Clone => Call::Trace,
        Name::Seccomp => {
            Call::Escape("installed a seccomp listener of its own, which comes before the watcher")
        }
    })
}
