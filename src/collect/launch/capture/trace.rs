//! Watching with `--capture trace`. No signal can interrupt a ptrace stop, so no call fails for it.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::io;
use std::time::Duration;

use super::ptrace::ptrace;
use super::restart::Restarts;
use super::source::{self, Event, EventSource, Wait};
use crate::collect::launch::processes::watcher::Watcher;
use crate::collect::launch::syscalls::call::{self, Call, Stopped};
use crate::verify::observation::Capture;

/// Were the supervisor killed, every watched call would fail; a job that is killed with it fails
/// clearly.
const OPTIONS: c_int = libc::PTRACE_O_TRACESECCOMP
    | libc::PTRACE_O_TRACEEXEC
    | libc::PTRACE_O_TRACEEXIT
    | libc::PTRACE_O_TRACEFORK
    | libc::PTRACE_O_TRACEVFORK
    | libc::PTRACE_O_TRACECLONE
    | libc::PTRACE_O_TRACESYSGOOD
    | libc::PTRACE_O_EXITKILL;
const GET_SYSCALL_INFO: i64 = 0x420e;
const SYSCALL_STOP: c_int = libc::SIGTRAP | 0x80;

/// `struct ptrace_syscall_info`, as it is at a seccomp stop.
#[repr(C)]
#[derive(Default)]
struct StoppedCall {
    kind: u32,
    abi: u32,
    pointers: [u64; 2],
    number: u64,
    arguments: [u64; 6],
    filter_data: u64,
}

pub(in crate::collect) struct Tracer {
    restarts: Restarts,
    /// Until the first exec, the process runs distproof's own code.
    started: bool,
    /// A seccomp listener around distproof would take that call, and others, before they reach a
    /// tracer.
    heard_first_exec: bool,
}

/// Fails only for a thread that was killed meanwhile, which `wait` reports next.
fn resume(request: i64, thread: u32, signal: c_int) {
    // SAFETY: the requests that resume take a signal's number.
    let _ = unsafe { ptrace(request, thread, 0, signal as usize) };
}

/// The new thread's id, the earlier id of one that execs, or the wait status of one that exits.
fn detail(thread: u32) -> Option<u32> {
    let mut detail: libc::c_ulong = 0;
    // SAFETY: the request writes one unsigned long.
    unsafe {
        ptrace(
            libc::PTRACE_GETEVENTMSG.into(),
            thread,
            0,
            &raw mut detail as usize,
        )
    }
    .ok()?;
    Some(detail as u32)
}

fn stopped_call(thread: u32) -> Option<Call> {
    let mut call = StoppedCall::default();
    // SAFETY: the request writes no more than the size that it is given.
    match unsafe {
        ptrace(
            GET_SYSCALL_INFO,
            thread,
            size_of::<StoppedCall>(),
            &raw mut call as usize,
        )
    } {
        Ok(()) => {
            let stopped = Stopped {
                thread,
                abi: call.abi,
                number: call.number as u32,
                arguments: call.arguments,
            };
            call::decode(&stopped, Capture::Trace)
        }
        Err(error) if error.raw_os_error() == Some(libc::ESRCH) => None,
        Err(_) => Some(Call::Escape(
            "made calls that a kernel before Linux 5.3 does not describe",
        )),
    }
}

impl Tracer {
    pub(in crate::collect) fn seize(pid: u32) -> io::Result<Self> {
        // SAFETY: the request takes flags.
        unsafe { ptrace(libc::PTRACE_SEIZE.into(), pid, 0, OPTIONS as usize) }?;
        Ok(Self {
            restarts: Restarts::default(),
            started: false,
            heard_first_exec: false,
        })
    }
}

impl EventSource for Tracer {
    fn serve(&mut self, watcher: Option<&mut Watcher>, how_long: Wait) -> Event {
        let (thread, status) = match source::wait(how_long) {
            Ok(Some(change)) => change,
            Ok(None) => {
                std::thread::sleep(Duration::from_micros(200));
                return Event::Other;
            }
            Err(served) => return served,
        };
        let (signal, event) = (libc::WSTOPSIG(status), status >> 16);
        self.started |= event == libc::PTRACE_EVENT_EXEC;
        let watcher = watcher.filter(|_| self.started);
        if !libc::WIFSTOPPED(status) {
            self.restarts.forget(thread);
            watcher
                .into_iter()
                .for_each(|watcher| watcher.thread_is_gone(thread));
            return Event::Ended(thread, status);
        }
        let stops_the_group = matches!(
            signal,
            libc::SIGSTOP | libc::SIGTSTP | libc::SIGTTIN | libc::SIGTTOU
        );
        match (event, watcher) {
            // It must stay stopped, as job control asks, and still hear SIGCONT.
            (libc::PTRACE_EVENT_STOP, _) if stops_the_group => {
                resume(libc::PTRACE_LISTEN.into(), thread, 0);
                return Event::Other;
            }
            (0, _) if signal == SYSCALL_STOP => self.restarts.at_call(thread),
            (0, _) => self.restarts.at_signal(thread, signal),
            (libc::PTRACE_EVENT_SECCOMP, watcher) => match (stopped_call(thread), watcher) {
                (Some(Call::TimedWait(number)), _) => self.restarts.at_wait(thread, number),
                (Some(call), Some(watcher)) => watcher.call(thread, call),
                (Some(Call::Exec), None) => self.heard_first_exec = true,
                _ => {}
            },
            (_, None) => {}
            (libc::PTRACE_EVENT_EXEC, Some(watcher)) => {
                if !std::mem::replace(&mut self.heard_first_exec, true) {
                    watcher.record_escape(
                        thread,
                        "runs under another seccomp listener, which comes before the watcher",
                    );
                }
                watcher.executed(thread);
            }
            (libc::PTRACE_EVENT_EXIT, Some(watcher)) => watcher.thread_ends(thread),
            // A new thread and its parent report in either order. At the first, the parent still
            // lives.
            (libc::PTRACE_EVENT_STOP, Some(watcher)) => watcher.discover(thread),
            (_, Some(watcher)) => detail(thread)
                .into_iter()
                .for_each(|new| watcher.discover(new)),
        }
        let request = if self.restarts.follows(thread) {
            libc::PTRACE_SYSCALL
        } else {
            libc::PTRACE_CONT
        };
        resume(
            request.into(),
            thread,
            if event == 0 && signal != SYSCALL_STOP {
                signal
            } else {
                0
            },
        );
        Event::Other
    }
}
