//! Undoing the one way in which ptrace makes a call fail.
//!
//! The kernel discards a signal that a process ignores, such as SIGCHLD, unless the process is
//! traced. Then the signal wakes it, and `epoll_wait` and a few other calls return EINTR instead of
//! restarting (signal(7)). They are restarted here, and made to time out when they are overdue.

use std::collections::HashMap;
use std::ffi::c_int;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use crate::collect::process::Thread;

const INTERRUPTED: i64 = -(libc::EINTR as i64);
/// What a thread's result holds while it enters a call.
const ENTERING: i64 = -(libc::ENOSYS as i64);
/// The kernel's ERESTARTNOHAND: restart, unless a handler runs first.
const RESTART: i64 = -514;
/// A socket's own time-out cannot be seen from here, so restarts must not put it off for ever.
const SOCKET_PATIENCE: Duration = Duration::from_secs(30);

/// When each call that is being restarted was first interrupted, by thread.
#[derive(Default)]
pub(super) struct Restarts(HashMap<u32, Instant>);

struct Registers {
    number: u64,
    arguments: [u64; 4],
    result: i64,
}

impl Restarts {
    /// Whether the thread must stop at the end of its call, to show that the call is over.
    pub(super) fn follows(&self, thread: u32) -> bool {
        self.0.contains_key(&thread)
    }

    pub(super) fn forget(&mut self, thread: u32) {
        self.0.remove(&thread);
    }

    pub(super) fn at_call(&mut self, thread: u32) {
        if !machine::registers(thread).is_some_and(|now| [ENTERING, INTERRUPTED].contains(&now.result)) {
            self.forget(thread);
        }
    }

    pub(super) fn at_signal(&mut self, thread: u32, signal: c_int) {
        let ignores =
            || Thread::open(thread).and_then(|open| open.status()).is_ok_and(|status| status.ignores(signal));
        let call = machine::registers(thread).filter(|call| [INTERRUPTED, RESTART].contains(&call.result));
        let Some((timeout, timed_out)) = call.and_then(|call| call.timeout(thread)).filter(|_| ignores())
        else {
            return self.forget(thread);
        };
        if self.0.entry(thread).or_insert_with(Instant::now).elapsed() < timeout {
            machine::set_result(thread, RESTART);
        } else {
            machine::set_result(thread, timed_out);
            self.forget(thread);
        }
    }
}

impl Registers {
    /// How long the call may wait and what it returns then; `None` if it is not one to restart.
    /// The numbers are those of x86-64.
    fn timeout(&self, thread: u32) -> Option<(Duration, i64)> {
        let pointed = |position: usize| {
            let mut words = [[0; 8]; 2];
            let memory = std::fs::File::open(format!("/proc/{thread}/mem")).ok()?;
            memory.read_exact_at(words.as_flattened_mut(), self.arguments[position]).ok()?;
            let [seconds, nanoseconds] = words.map(u64::from_ne_bytes);
            Duration::from_secs(seconds).checked_add(Duration::from_nanos(nanoseconds))
        };
        let try_again = -i64::from(libc::EAGAIN);
        let (timeout, timed_out) = match self.number {
            // epoll_wait and epoll_pwait, then epoll_pwait2.
            232 | 281 => (u64::try_from(self.arguments[3] as i32).ok().map(Duration::from_millis), 0),
            441 => (pointed(3), 0),
            // rt_sigtimedwait, semtimedop and semop.
            128 => (pointed(2), try_again),
            220 => (pointed(3), try_again),
            65 => (None, try_again),
            // Reading, writing, accepting and connecting, on a socket with a time-out.
            0 | 1 | 19 | 20 | 42..=47 | 288 | 299 | 307 if self.result == INTERRUPTED => {
                (Some(SOCKET_PATIENCE), INTERRUPTED)
            }
            _ => return None,
        };
        Some((timeout.unwrap_or(Duration::MAX), timed_out))
    }
}

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod machine {
    use super::super::trace::ptrace;
    use super::Registers;

    /// The code segment of 64-bit programs.
    const USER_CS: u64 = 0x33;

    pub(super) fn registers(thread: u32) -> Option<Registers> {
        // SAFETY: the record holds only numbers, and the request writes exactly one such record.
        let all = unsafe {
            let mut all: libc::user_regs_struct = std::mem::zeroed();
            ptrace(libc::PTRACE_GETREGS.into(), thread, 0, &raw mut all as usize).ok()?;
            all
        };
        let arguments = [all.rdi, all.rsi, all.rdx, all.r10];
        (all.cs == USER_CS).then_some(Registers {
            number: all.orig_rax,
            arguments,
            result: all.rax.cast_signed(),
        })
    }

    pub(super) fn set_result(thread: u32, result: i64) {
        let place = std::mem::offset_of!(libc::user_regs_struct, rax);
        // SAFETY: the request takes a number.
        let _ = unsafe { ptrace(libc::PTRACE_POKEUSER.into(), thread, place, result as usize) };
    }
}

/// Elsewhere the result has overwritten the call's first argument, so it cannot be restarted.
#[cfg(not(target_arch = "x86_64"))]
mod machine {
    pub(super) fn registers(_: u32) -> Option<super::Registers> {
        None
    }

    pub(super) fn set_result(_: u32, _: i64) {}
}
