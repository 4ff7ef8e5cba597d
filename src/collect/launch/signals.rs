//! Signals that are meant for the command, and must not end those who watch it.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicI32, Ordering};

use super::descriptors::open_descriptors_but;

const ENDING: [c_int; 7] = [
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGTERM,
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGALRM,
];

/// The pipe to the relay.
static RELAY: AtomicI32 = AtomicI32::new(-1);

/// While this lives, the collector passes signals on and stays to write the verdict.
///
/// The command shares the collector's process group, so a signal to the group has reached it
/// already, and a second one would tell many programs to skip their clean-up. A signal does not say
/// how it was addressed. So a relay process waits in the same group, and passes on only what it did
/// not get too.
pub(super) struct Forwarding {
    earlier: [libc::sigaction; ENDING.len()],
    relay: libc::pid_t,
    _pipe: OwnedFd,
}

extern "C" fn notify_relay(signal: c_int) {
    // SAFETY: `write` may be called in a handler, and is given one byte that outlives it.
    unsafe {
        libc::write(
            RELAY.load(Ordering::Relaxed),
            [signal as u8].as_ptr().cast(),
            1,
        )
    };
}

/// Gives the earlier action.
fn set(signal: c_int, handler: libc::sighandler_t) -> libc::sigaction {
    // SAFETY: zeros are a valid `sigaction`, both records outlive the call, and every handler that
    // this file passes is SIG_IGN, SIG_DFL or `tell_the_relay`.
    unsafe {
        let [mut action, mut earlier]: [libc::sigaction; 2] = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (handler, libc::SA_RESTART);
        libc::sigaction(signal, &raw const action, &raw mut earlier);
        earlier
    }
}

/// The child of a process with threads, which may make system calls and do nothing else.
fn relay(pipe: c_int, others: &[RawFd], command: libc::pid_t) -> ! {
    // `timeout` signals its child, and only then the group.
    let timeout = libc::timespec {
        tv_sec: 0,
        tv_nsec: 20_000_000,
    };
    // SAFETY: each call is async-signal-safe, and is given records that outlive it. Zeros are a
    // valid set.
    unsafe {
        let (mut signals, mut signal): (libc::sigset_t, u8) = (std::mem::zeroed(), 0);
        libc::sigfillset(&raw mut signals);
        libc::sigprocmask(libc::SIG_BLOCK, &raw const signals, std::ptr::null_mut());
        for other in others {
            libc::close(*other);
        }
        while libc::read(pipe, (&raw mut signal).cast(), 1) == 1 {
            libc::sigemptyset(&raw mut signals);
            libc::sigaddset(&raw mut signals, signal.into());
            let to_the_group =
                libc::sigtimedwait(&raw const signals, std::ptr::null_mut(), &raw const timeout)
                    > 0;
            if !to_the_group || libc::getpgid(command) != libc::getpgrp() {
                libc::kill(command, signal.into());
            }
        }
        libc::_exit(0)
    }
}

impl Forwarding {
    /// `None` if no process can be started; signals then end the collector as usual.
    pub(super) fn to(command: u32) -> Option<Self> {
        let (output, input) = rustix::pipe::pipe_with(rustix::pipe::PipeFlags::CLOEXEC).ok()?;
        // A pipe's other user could not tell that the collector had closed it, if the relay held it too.
        let others = open_descriptors_but(&[output.as_raw_fd()]);
        // SAFETY: the child runs only `relay`.
        let relay = match unsafe { libc::fork() } {
            -1 => return None,
            0 => relay(output.as_raw_fd(), &others, command.cast_signed()),
            relay => relay,
        };
        RELAY.store(input.as_raw_fd(), Ordering::Relaxed);
        let earlier =
            ENDING.map(|signal| set(signal, notify_relay as *const () as libc::sighandler_t));
        Some(Self {
            earlier,
            relay,
            _pipe: input,
        })
    }
}

impl Drop for Forwarding {
    fn drop(&mut self) {
        // SAFETY: these are the records that the kernel gave for the same signals, and the relay is
        // a child that has not been waited for.
        unsafe {
            for (signal, earlier) in ENDING.into_iter().zip(&self.earlier) {
                libc::sigaction(signal, earlier, std::ptr::null_mut());
            }
            libc::kill(self.relay, libc::SIGKILL);
            libc::waitpid(self.relay, std::ptr::null_mut(), 0);
        }
    }
}

/// For the supervisor, on which the command's processes depend.
pub(super) fn ignore_ending_signals() {
    for signal in ENDING {
        set(signal, libc::SIG_IGN);
    }
    // Were this inherited as ignored, the kernel would discard the command's exit status.
    set(libc::SIGCHLD, libc::SIG_DFL);
}
