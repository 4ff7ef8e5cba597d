//! What the three ways of watching have in common.

use std::io;

use crate::collect::launch::processes::watcher::Watcher;

/// One way of learning what the processes do.
pub(in crate::collect) trait EventSource {
    /// Handles the next event, and tells the watcher of it. After the report is sent there is no
    /// watcher, and calls are only let through.
    fn serve(&mut self, watcher: Option<&mut Watcher>, how_long: Wait) -> Event;
}

/// How long to wait for an event.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::collect) enum Wait {
    UntilEvent,
    Briefly,
}

pub(in crate::collect) enum Event {
    /// Anything that the supervisor need not know of, or nothing at all.
    Other,
    /// A process has ended, with this wait status.
    Ended(u32, i32),
    NoProcessLeft,
}

/// The next change of any child or traced thread; `Ok(None)` if there is none yet.
pub(super) fn wait(how_long: Wait) -> Result<Option<(u32, i32)>, Event> {
    const ANY: libc::pid_t = -1;
    wait_for(ANY, how_long)
}

/// The change of one thread, if it has one now.
pub(super) fn poll(thread: u32) -> Option<(u32, i32)> {
    wait_for(thread.cast_signed(), Wait::Briefly).ok()?
}

#[allow(unsafe_code)]
fn wait_for(id: libc::pid_t, how_long: Wait) -> Result<Option<(u32, i32)>, Event> {
    let mut status = 0;
    // SAFETY: `status` outlives the call.
    match unsafe {
        libc::waitpid(
            id,
            &raw mut status,
            libc::__WALL
                | if how_long == Wait::UntilEvent {
                    0
                } else {
                    libc::WNOHANG
                },
        )
    } {
        -1 if io::Error::last_os_error().raw_os_error() == Some(libc::ECHILD) => {
            Err(Event::NoProcessLeft)
        }
        ..=0 => Ok(None),
        pid => Ok(Some((pid.cast_unsigned(), status))),
    }
}

/// For the sources that trace nothing: collects a child that has ended.
pub(super) fn reap() -> Option<Event> {
    wait(Wait::Briefly).map_or_else(Some, |ended| {
        ended.map(|(pid, status)| Event::Ended(pid, status))
    })
}
