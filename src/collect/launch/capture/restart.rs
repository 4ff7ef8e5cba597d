//! Undoing the one way in which ptrace changes what a call returns.
//!
//! The kernel discards a signal that a process ignores, such as SIGCHLD, unless the process is
//! traced. Then the signal wakes it: `epoll_wait` and a few other calls return EINTR instead of
//! restarting (signal(7)), and a long write comes back short. Such a call is resumed here where it
//! left off. The numbers are those of x86-64.

use std::collections::HashMap;
use std::ffi::c_int;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use crate::collect::launch::syscalls::abi::EPOLL;
use crate::collect::process::Thread;

const INTERRUPTED: i64 = -(libc::EINTR as i64);
/// What a thread's result holds while it enters a call.
const ENTERING: i64 = -(libc::ENOSYS as i64);
/// The kernel's ERESTARTNOHAND: restart, unless a handler runs first.
const RESTART: i64 = -514;
/// A socket's own time-out cannot be seen from here, so restarts must not put it off for ever.
const SOCKET_RESTART_LIMIT: Duration = Duration::from_secs(30);

/// All by thread.
#[derive(Default)]
pub(super) struct Restarts {
    /// A call's number, and when it began or, if that was not seen, was first interrupted.
    began: HashMap<u32, (u64, Instant)>,
    /// The registers as they were before a call was resumed with others.
    resumed: HashMap<u32, Registers>,
}

#[derive(Clone, Copy)]
struct Registers {
    number: u64,
    arguments: [u64; 4],
    result: i64,
}

impl Restarts {
    /// Whether the thread must stop at the end of its call, to have its registers put back.
    pub(super) fn follows(&self, thread: u32) -> bool {
        self.resumed.contains_key(&thread)
    }

    pub(super) fn forget(&mut self, thread: u32) {
        self.began.remove(&thread);
        self.resumed.remove(&thread);
    }

    pub(super) fn at_wait(&mut self, thread: u32, number: u64) {
        if !self.follows(thread) {
            self.began.insert(thread, (number, Instant::now()));
        }
    }

    /// The thread enters or leaves the call that was resumed.
    pub(super) fn at_call(&mut self, thread: u32) {
        let now = machine::registers(thread).filter(|now| now.result != ENTERING);
        if now.is_some_and(|now| self.put_back(thread, now).result != INTERRUPTED) {
            self.began.remove(&thread);
        }
    }

    pub(super) fn at_signal(&mut self, thread: u32, signal: c_int) {
        let Some(call) = machine::registers(thread).map(|now| self.put_back(thread, now)) else {
            return;
        };
        let ignores = || {
            Thread::open(thread)
                .and_then(|open| open.status())
                .is_ok_and(|status| status.ignores(signal))
        };
        let began = self
            .began
            .remove(&thread)
            .filter(|(number, _)| *number == call.number);
        let began = began.map_or_else(Instant::now, |(_, began)| began);
        let Some(rest) = call.rest(thread, began.elapsed()).filter(|_| ignores()) else {
            return;
        };
        machine::set(thread, &rest);
        if rest.result == RESTART {
            self.began.insert(thread, (call.number, began));
            self.resumed.insert(thread, call);
        }
    }

    /// Makes a resumed call look as if it had been made once, with its own arguments.
    fn put_back(&mut self, thread: u32, now: Registers) -> Registers {
        let Some(before) = self.resumed.remove(&thread) else {
            return now;
        };
        let result = match (before.result, now.result) {
            (done @ 1.., more) => done + more.max(0),
            (_, RESTART) => INTERRUPTED,
            (_, result) => result,
        };
        let whole = Registers { result, ..before };
        machine::set(thread, &whole);
        whole
    }
}

impl Registers {
    /// The registers that finish a call which a signal cut short; `None` if it was not.
    fn rest(mut self, thread: u32, waited: Duration) -> Option<Self> {
        let [_, _, length, flags] = self.arguments;
        // write and sendto, and recvfrom when it is to wait for all.
        let transfers = matches!(self.number, 1 | 44)
            || (self.number == 45 && flags == libc::MSG_WAITALL as u64);
        if let Some(done) = u64::try_from(self.result)
            .ok()
            .filter(|done| transfers && (1..length).contains(done))
        {
            (self.arguments[1], self.arguments[2]) =
                (self.arguments[1].wrapping_add(done), length - done);
            return Some(Self {
                result: RESTART,
                ..self
            });
        }
        let (timeout, timed_out) = self.timeout(thread)?;
        let left = timeout.map(|timeout| timeout.saturating_sub(waited));
        if let Some(left) = left.filter(|_| EPOLL.map(u64::from).contains(&self.number)) {
            self.arguments[3] = left.as_micros().div_ceil(1000) as u64;
        }
        Some(Self {
            result: if left == Some(Duration::ZERO) {
                timed_out
            } else {
                RESTART
            },
            ..self
        })
    }

    /// How long an interrupted call may wait, and what it returns then.
    fn timeout(&self, thread: u32) -> Option<(Option<Duration>, i64)> {
        let pointed = |position: usize| {
            let mut words = [[0; 8]; 2];
            let memory = std::fs::File::open(format!("/proc/{thread}/mem")).ok()?;
            memory
                .read_exact_at(words.as_flattened_mut(), self.arguments[position])
                .ok()?;
            let [seconds, nanoseconds] = words.map(u64::from_ne_bytes);
            Duration::from_secs(seconds).checked_add(Duration::from_nanos(nanoseconds))
        };
        let try_again = -i64::from(libc::EAGAIN);
        Some(match self.number {
            _ if self.result != INTERRUPTED => return None,
            // epoll_wait and epoll_pwait, then epoll_pwait2.
            232 | 281 => (
                u64::try_from(self.arguments[3] as i32)
                    .ok()
                    .map(Duration::from_millis),
                0,
            ),
            441 => (pointed(3), 0),
            // rt_sigtimedwait, semtimedop and semop.
            128 => (pointed(2), try_again),
            220 => (pointed(3), try_again),
            65 => (None, try_again),
            // Reading, writing, accepting and connecting, on a socket with a time-out.
            0 | 1 | 19 | 20 | 42..=47 | 288 | 299 | 307 => {
                (Some(SOCKET_RESTART_LIMIT), INTERRUPTED)
            }
            _ => return None,
        })
    }
}

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod machine {
    use super::super::ptrace::ptrace;
    use super::Registers;

    /// The code segment of 64-bit programs.
    const USER_CS: u64 = 0x33;

    fn all(thread: u32) -> Option<libc::user_regs_struct> {
        // SAFETY: the record holds only numbers, and the request writes exactly one such record.
        unsafe {
            let mut all: libc::user_regs_struct = std::mem::zeroed();
            ptrace(
                libc::PTRACE_GETREGS.into(),
                thread,
                0,
                &raw mut all as usize,
            )
            .ok()
            .map(|()| all)
        }
    }

    pub(super) fn registers(thread: u32) -> Option<Registers> {
        let all = all(thread).filter(|all| all.cs == USER_CS)?;
        Some(Registers {
            number: all.orig_rax,
            arguments: [all.rdi, all.rsi, all.rdx, all.r10],
            result: all.rax.cast_signed(),
        })
    }

    pub(super) fn set(thread: u32, call: &Registers) {
        let Some(mut all) = all(thread) else { return };
        ([all.rdi, all.rsi, all.rdx, all.r10], all.rax) =
            (call.arguments, call.result.cast_unsigned());
        // SAFETY: the request reads exactly one such record.
        let _ = unsafe {
            ptrace(
                libc::PTRACE_SETREGS.into(),
                thread,
                0,
                &raw const all as usize,
            )
        };
    }
}

/// Elsewhere the result has overwritten the call's first argument, so it cannot be resumed.
#[cfg(not(target_arch = "x86_64"))]
mod machine {
    pub(super) fn registers(_: u32) -> Option<super::Registers> {
        None
    }

    pub(super) fn set(_: u32, _: &super::Registers) {}
}
