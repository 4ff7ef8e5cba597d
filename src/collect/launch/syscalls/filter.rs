//! The seccomp filter: which calls stop for the watcher.
//!
//! Under `notify`, a signal can make a stopped call fail with EINTR. Shells do not survive that
//! from `fork`, nor the C library from `brk`, so neither is stopped: the watcher finds their
//! effects later.

use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JA, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W,
    sock_filter,
};

use super::abi::{ABIS, Name, X32};
use super::file_call::{CHANGING, UNNAMED};
use super::path_call::{self, When};
use crate::collect::Watch;
use crate::verify::observation::Capture;

/// The advice that throws away a process's own copy of a file's page: `MADV_DONTNEED`,
/// `MADV_DONTNEED_LOCKED` and `MADV_GUARD_INSTALL`.
const DISCARDING: [i32; 3] = [4, 24, 102];
/// `SHMAT`, as `ipc` numbers it. The upper half of that argument is a version.
const IPC_SHMAT: i32 = 21;

/// When a call stops. Arguments are named by position, and only their lower 32 bits are tested.
enum Rule {
    Always,
    Never,
    AnyBit(usize, i32),
    OneOf(usize, &'static [i32]),
    LowerHalfIs(usize, i32),
    /// Above zero, as a signed number.
    Positive(usize),
    /// All but anonymous memory that is not executable and covers nothing.
    Mapping,
    /// The flags of an open that can give access to a regular file.
    Opening(usize),
    /// As `Opening`, if it can also create or write the file.
    OpeningToWrite(usize),
}

fn rule(name: Name, capture: Capture, watch: Watch) -> Rule {
    let tracing = capture == Capture::Trace;
    let only_if = |needed: bool| if needed { Rule::Always } else { Rule::Never };
    let opening = |flags: usize| match watch {
        Watch { imports: true, .. } => Rule::Opening(flags),
        Watch { writes: true, .. } => Rule::OpeningToWrite(flags),
        _ => Rule::Never,
    };
    match name {
        Name::Mmap => Rule::Mapping,
        Name::OldMmap | Name::Mprotect | Name::Munmap | Name::Mremap | Name::RemapFilePages => {
            Rule::Always
        }
        Name::Uselib | Name::IoUringSetup | Name::Clone3 | Name::Execve => Rule::Always,
        Name::Madvise => Rule::OneOf(2, &DISCARDING),
        Name::ProcessMadvise => Rule::OneOf(3, &DISCARDING),
        Name::Shmat => Rule::AnyBit(2, libc::SHM_EXEC | libc::SHM_REMAP),
        Name::Ipc => Rule::LowerHalfIs(0, IPC_SHMAT),
        Name::IoUringEnter => Rule::AnyBit(1, !0),
        Name::Prctl => Rule::OneOf(0, &[libc::PR_SET_MM]),
        Name::Personality => Rule::AnyBit(0, libc::READ_IMPLIES_EXEC),
        Name::Clone if tracing => Rule::AnyBit(0, libc::CLONE_UNTRACED | libc::CLONE_PARENT),
        Name::Clone => Rule::AnyBit(0, libc::CLONE_PARENT),
        Name::Ptrace if tracing => Rule::Always,
        Name::Seccomp if tracing => Rule::AnyBit(1, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as i32),
        Name::EpollWait if tracing => Rule::Positive(3),
        Name::Open => opening(1),
        Name::OpenAt | Name::OpenByHandle => opening(2),
        // The flags of `openat2` are in memory, where a filter cannot read them.
        Name::OpenAt2 | Name::Creat | Name::Umount => only_if(watch.covers_opens()),
        Name::ReadLink | Name::ReadLinkAt | Name::Mkdir | Name::MkdirAt => only_if(watch.imports),
        // A tracer has the descriptor of a new file, and needs no name to find it.
        Name::Relink => only_if(watch.covers_opens() && !tracing),
        // The kernel allows no second listener beside the watcher's.
        Name::Ptrace | Name::Seccomp | Name::EpollWait => Rule::Never,
        // A tracer is told of each new process and each exit anyway.
        _ if tracing => Rule::Never,
        Name::Exit | Name::ExitGroup | Name::Wait4 | Name::Waitid => Rule::Always,
        Name::Sigaction | Name::OldSigaction | Name::Signal => Rule::OneOf(0, &[libc::SIGCHLD]),
    }
}

/// Whether this filter stops the call. Under `trace`, a filter of the job's own can stop others.
pub(super) fn stops(name: Name, capture: Capture, watch: Watch, arguments: &[u64; 6]) -> bool {
    let argument = |position: usize| arguments[position] as i32;
    match rule(name, capture, watch) {
        Rule::Always | Rule::Mapping => true,
        Rule::Never => false,
        Rule::AnyBit(position, bits) => argument(position) & bits != 0,
        Rule::OneOf(position, values) => values.contains(&argument(position)),
        Rule::LowerHalfIs(position, value) => argument(position) & 0xffff == value,
        Rule::Positive(position) => argument(position) > 0,
        Rule::Opening(position) => opens_a_file(argument(position)),
        Rule::OpeningToWrite(position) => {
            opens_a_file(argument(position)) && argument(position) & CHANGING != 0
        }
    }
}

fn opens_a_file(flags: i32) -> bool {
    flags & libc::O_PATH == 0 && (flags & UNNAMED != 0 || flags & libc::O_DIRECTORY == 0)
}

pub(in crate::collect) fn is_available() -> bool {
    !ABIS.is_empty()
}

fn step(code: u32, k: u32) -> sock_filter {
    sock_filter {
        code: code as u16,
        jt: 0,
        jf: 0,
        k,
    }
}

fn load(offset: u32) -> sock_filter {
    step(BPF_LD | BPF_W | BPF_ABS, offset)
}

fn argument(position: usize) -> sock_filter {
    load(16 + 8 * position as u32)
}

/// Runs `then` if the test holds.
fn when(test: u32, k: u32, then: &[sock_filter]) -> Vec<sock_filter> {
    let test = step(BPF_JMP | test, k);
    match u8::try_from(then.len()) {
        Ok(length) => [&[sock_filter { jf: length, ..test }], then].concat(),
        // A conditional jump reaches only 255 steps.
        Err(_) => [
            &[
                sock_filter { jt: 1, ..test },
                step(BPF_JMP | BPF_JA, then.len() as u32),
            ],
            then,
        ]
        .concat(),
    }
}

fn compile(rule: &Rule, stop: sock_filter, pass: sock_filter) -> Vec<sock_filter> {
    let stop_if = |test: u32, k: i32| when(test, k.cast_unsigned(), &[stop]);
    let any_bit =
        |position, bits| [&[argument(position)], &*stop_if(BPF_JSET, bits), &[pass]].concat();
    let if_opening_a_file = |position: usize, then: &[sock_filter]| {
        let pass_if = |bits: i32| when(BPF_JSET, bits.cast_unsigned(), &[pass]);
        [
            &[argument(position)],
            &*pass_if(libc::O_PATH),
            &*stop_if(BPF_JSET, UNNAMED),
            &*pass_if(libc::O_DIRECTORY),
            then,
        ]
        .concat()
    };
    match *rule {
        Rule::Opening(position) => if_opening_a_file(position, &[stop]),
        Rule::OpeningToWrite(position) => if_opening_a_file(position, &any_bit(position, CHANGING)),
        Rule::Always => vec![stop],
        Rule::Never => vec![pass],
        Rule::AnyBit(position, bits) => any_bit(position, bits),
        Rule::OneOf(position, values) => {
            let tests: Vec<_> = values
                .iter()
                .flat_map(|value| stop_if(BPF_JEQ, *value))
                .collect();
            [&[argument(position)], &*tests, &[pass]].concat()
        }
        Rule::LowerHalfIs(position, value) => [
            &[argument(position), step(BPF_ALU | BPF_AND, 0xffff)],
            &*stop_if(BPF_JEQ, value),
            &[pass],
        ]
        .concat(),
        Rule::Positive(position) => [
            &[argument(position)],
            &*when(BPF_JSET, 1 << 31, &[pass]),
            &*any_bit(position, !0),
        ]
        .concat(),
        Rule::Mapping => [
            &[argument(3)],
            &*stop_if(BPF_JSET, libc::MAP_FIXED),
            &*when(
                BPF_JSET,
                libc::MAP_ANONYMOUS.cast_unsigned(),
                &any_bit(2, libc::PROT_EXEC),
            ),
            &[stop],
        ]
        .concat(),
    }
}

/// The kernel learns which call numbers always pass, and does not run the filter for those.
pub(in crate::collect) fn program(capture: Capture, watch: Watch) -> Vec<sock_filter> {
    let tracing = capture == Capture::Trace;
    let stop = step(
        BPF_RET,
        if tracing {
            libc::SECCOMP_RET_TRACE
        } else {
            libc::SECCOMP_RET_USER_NOTIF
        },
    );
    let pass = step(BPF_RET, libc::SECCOMP_RET_ALLOW);
    let mut program = vec![load(4)];
    for abi in ABIS {
        let mut block = vec![load(0), step(BPF_ALU | BPF_AND, !X32)];
        // A call that does not stop here goes on to its other rule.
        for (number, occasion) in path_call::stops(abi.id, watch.footprint) {
            let test = |position: usize, test: u32, k: u32| {
                let back_to_the_number = [load(0), step(BPF_ALU | BPF_AND, !X32)];
                [
                    &[argument(position)],
                    &*when(test, k, &[stop]),
                    &back_to_the_number,
                ]
                .concat()
            };
            let steps = match occasion {
                When::Always => vec![stop],
                When::AnyBit(position, bits) => test(position, BPF_JSET, bits.cast_unsigned()),
                When::FirstIsZero => test(0, BPF_JEQ, 0),
            };
            block.extend(when(BPF_JEQ, number, &steps));
        }
        for (name, numbers) in abi.calls {
            let steps = compile(&rule(*name, capture, watch), stop, pass);
            block.extend(
                numbers
                    .iter()
                    .flat_map(|number| when(BPF_JEQ, *number, &steps)),
            );
        }
        block.push(pass);
        program.extend(when(BPF_JEQ, abi.id, &block));
    }
    program.push(stop);
    program
}
