//! Signals that are meant for the command, and must not end those who watch it.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicI32, Ordering};

const ENDING: [c_int; 6] =
    [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2];

static COMMAND: AtomicI32 = AtomicI32::new(0);

/// While this lives, the collector passes signals on and stays to write the verdict.
pub(super) struct Forwarding([libc::sigaction; ENDING.len()]);

extern "C" fn forward(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel gives a handler that was installed with SA_SIGINFO a valid record, and
    // `kill` may be called in a handler.
    unsafe {
        // What the terminal sends has reached the command already: they share a process group.
        if (*info).si_code != libc::SI_KERNEL {
            libc::kill(COMMAND.load(Ordering::Relaxed), signal);
        }
    }
}

/// Gives the earlier action.
fn set(signal: c_int, handler: libc::sighandler_t) -> libc::sigaction {
    // SAFETY: zeros are a valid `sigaction`, both records outlive the call, and every handler that
    // this file passes is SIG_IGN, SIG_DFL or `forward`.
    unsafe {
        let [mut action, mut earlier]: [libc::sigaction; 2] = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (handler, libc::SA_SIGINFO | libc::SA_RESTART);
        libc::sigaction(signal, &raw const action, &raw mut earlier);
        earlier
    }
}

impl Forwarding {
    pub(super) fn to(pid: u32) -> Self {
        COMMAND.store(pid.cast_signed(), Ordering::Relaxed);
        Self(ENDING.map(|signal| set(signal, forward as *const () as libc::sighandler_t)))
    }
}

impl Drop for Forwarding {
    fn drop(&mut self) {
        for (signal, earlier) in ENDING.into_iter().zip(&self.0) {
            // SAFETY: this is the record that the kernel gave for the same signal.
            unsafe { libc::sigaction(signal, earlier, std::ptr::null_mut()) };
        }
    }
}

/// For the keeper, on which the command's processes depend.
pub(super) fn withstand() {
    for signal in ENDING {
        set(signal, libc::SIG_IGN);
    }
    // Were this inherited as ignored, the kernel would discard the command's exit status.
    set(libc::SIGCHLD, libc::SIG_DFL);
}
