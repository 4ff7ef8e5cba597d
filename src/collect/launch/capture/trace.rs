//! Watching with `--capture trace`. No signal can interrupt a ptrace stop, so no call fails for it.

#![allow(unsafe_code)]

use std::collections::HashSet;
use std::ffi::c_int;
use std::io;
use std::time::Duration;

use super::ptrace::ptrace;
use super::refusal::refuse;
use super::restart::Restarts;
use super::source::{Event, EventSource, Wait};
use super::waiting::Waiting;
use crate::collect::Watch;
use crate::collect::launch::processes::watcher::Watcher;
use crate::collect::launch::syscalls::call::{self, Answer, Call, Stopped};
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

/// `struct ptrace_syscall_info`, as it is at a seccomp stop. At the end of a call, `number` holds
/// its result.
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
    watch: Watch,
    restarts: Restarts,
    waiting: Waiting,
    /// The threads whose next stop brings the result of an open.
    opening: HashSet<u32>,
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

fn describe_call(thread: u32) -> io::Result<StoppedCall> {
    let mut call = StoppedCall::default();
    // SAFETY: the request writes no more than the size that it is given.
    unsafe {
        ptrace(
            GET_SYSCALL_INFO,
            thread,
            size_of::<StoppedCall>(),
            &raw mut call as usize,
        )
    }?;
    Ok(call)
}

/// The descriptor that an open has returned, unless it failed.
fn opened_descriptor(thread: u32) -> Option<u32> {
    let result = describe_call(thread).ok()?.number as i32;
    u32::try_from(result).ok()
}

/// The watcher takes note of the call's paths, and is then given its other meaning.
fn stopped_call(thread: u32, watch: Watch, watcher: Option<&mut Watcher>) -> Option<Call> {
    match describe_call(thread) {
        Ok(call) => {
            let stopped = Stopped {
                thread,
                abi: call.abi,
                number: call.number as u32,
                arguments: call.arguments,
            };
            watcher
                .into_iter()
                .for_each(|watcher| watcher.note_paths(&stopped));
            call::decode(&stopped, Capture::Trace, watch)
        }
        Err(error) if error.raw_os_error() == Some(libc::ESRCH) => None,
        Err(_) => Some(Call::Escape(
            "made calls that a kernel before Linux 5.3 does not describe",
        )),
    }
}

impl Tracer {
    pub(in crate::collect) fn seize(pid: u32, watch: Watch) -> io::Result<Self> {
        // SAFETY: the request takes flags.
        unsafe { ptrace(libc::PTRACE_SEIZE.into(), pid, 0, OPTIONS as usize) }?;
        Ok(Self {
            watch,
            restarts: Restarts::default(),
            waiting: Waiting::default(),
            opening: HashSet::new(),
            started: false,
            heard_first_exec: false,
        })
    }

    fn answer(&mut self, thread: u32, call: Call, watcher: &mut Watcher) {
        match watcher.call(thread, call) {
            Answer::Run => {}
            Answer::RunAndReport => _ = self.opening.insert(thread),
            Answer::Refuse(error) => {
                if refuse(thread, error).is_err_and(|why| why.raw_os_error() != Some(libc::ESRCH)) {
                    watcher.record_escape(thread, "made a call that could not be refused");
                }
            }
        }
    }
}

impl EventSource for Tracer {
    fn serve(&mut self, watcher: Option<&mut Watcher>, how_long: Wait) -> Event {
        let (thread, status) = match self.waiting.next(how_long) {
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
        let was_opening = self.opening.remove(&thread);
        if !libc::WIFSTOPPED(status) {
            self.restarts.forget(thread);
            self.waiting.forget(thread);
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
            (0, Some(watcher)) if signal == SYSCALL_STOP && was_opening => {
                watcher.opened(thread, opened_descriptor(thread));
            }
            (0, _) if signal == SYSCALL_STOP => self.restarts.at_call(thread),
            (0, _) => self.restarts.at_signal(thread, signal),
            (libc::PTRACE_EVENT_SECCOMP, mut watcher) => {
                match (
                    stopped_call(thread, self.watch, watcher.as_deref_mut()),
                    watcher,
                ) {
                    (Some(Call::TimedWait(number)), _) => self.restarts.at_wait(thread, number),
                    (Some(call), Some(watcher)) => self.answer(thread, call, watcher),
                    (Some(Call::Exec), None) => self.heard_first_exec = true,
                    _ => {}
                }
            }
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
            (_, Some(watcher)) => {
                if let Some(new) = detail(thread) {
                    watcher.discover(new);
                    self.waiting.expect(new);
                }
            }
        }
        self.waiting.expect(thread);
        let request = if self.restarts.follows(thread) || self.opening.contains(&thread) {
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
