//! What the three ways of watching have in common.

use std::io;

use super::watcher::Watcher;

/// One way of learning what the processes do.
pub(super) trait Front {
    /// Answers the next event, if there is a watcher with its help. Returns soon even without one,
    /// unless `patient`.
    fn serve(&mut self, watcher: Option<&mut Watcher>, patient: bool) -> Served;
}

pub(super) enum Served {
    Something,
    /// A process, with its wait status.
    Ended(u32, i32),
    NobodyLeft,
}

/// The next change of any child or traced thread; `Ok(None)` if there is none yet.
#[allow(unsafe_code)]
pub(super) fn wait(patient: bool) -> Result<Option<(u32, i32)>, Served> {
    let mut status = 0;
    // SAFETY: `status` outlives the call.
    match unsafe {
        libc::waitpid(
            -1,
            &raw mut status,
            libc::__WALL | if patient { 0 } else { libc::WNOHANG },
        )
    } {
        -1 if io::Error::last_os_error().raw_os_error() == Some(libc::ECHILD) => {
            Err(Served::NobodyLeft)
        }
        ..=0 => Ok(None),
        pid => Ok(Some((pid.cast_unsigned(), status))),
    }
}

/// For the fronts that trace nothing: collects a child that has ended.
pub(super) fn reap() -> Option<Served> {
    wait(false).map_or_else(Some, |ended| {
        ended.map(|(pid, status)| Served::Ended(pid, status))
    })
}
