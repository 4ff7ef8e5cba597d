//! The process that starts the command, watches it, and stays for as long as any descendant needs
//! it.

use std::fs;
use std::io::{self, BufRead, BufReader};
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use rustix::process::{Resource, Rlimit};

use super::capture::notify::Listener;
use super::capture::snapshot::{self, Snapshots};
use super::capture::source::{Event, EventSource, Wait};
use super::capture::trace::Tracer;
use super::child::{self, Child};
use super::footprint::Recorder;
use super::processes::watcher::Watcher;
use super::protocol::{Instructions, Message, Report, send};
use super::signals;
use crate::collect::process;
use crate::messages::error::{Error, Result};
use crate::verify::observation::Capture;

/// What the collector starts its own executable with.
pub(super) const ARGUMENT: &str = "--keep-watch";

/// How long after the command a process may end and not count as a survivor. A shell does not wait
/// for the last of a process substitution, for one.
const GRACE: Duration = Duration::from_millis(200);

/// How and when the command ended.
#[derive(Clone, Copy)]
struct Ending {
    wait_status: i32,
    time: Timestamp,
    noticed: Instant,
}

/// Does the supervisor's whole work if this process was started as one. It must have only one
/// thread.
#[allow(unsafe_code)]
pub(crate) fn serve_if_asked() -> bool {
    let mut arguments = std::env::args_os().skip(1);
    let descriptor = arguments
        .next()
        .filter(|first| first == ARGUMENT)
        .and(arguments.next());
    let descriptor = descriptor.and_then(|number| number.to_str()?.parse::<RawFd>().ok());
    let is_open = |descriptor: &RawFd| Path::new(&format!("/proc/self/fd/{descriptor}")).exists();
    let Some(descriptor) = descriptor
        .filter(|descriptor| *descriptor > 2)
        .filter(is_open)
    else {
        return false;
    };
    // SAFETY: the descriptor is open, and nothing in this new process has taken it yet.
    let channel = unsafe { UnixStream::from_raw_fd(descriptor) };
    let _ = rustix::io::fcntl_setfd(&channel, rustix::io::FdFlags::CLOEXEC);
    let _ = rustix::thread::set_name(c"distproof-watch");
    let instructions = BufReader::new(&channel)
        .lines()
        .next()
        .and_then(|line| serde_json::from_str(&line.ok()?).ok());
    if let Some(Err(error)) = instructions.map(|instructions| supervise(&instructions, &channel)) {
        let (cause, next_step) = (error.cause().to_owned(), error.next_step().to_owned());
        let _ = send(&channel, &Message::Failed { cause, next_step });
    }
    true
}

fn supervise(instructions: &Instructions, channel: &UnixStream) -> Result<()> {
    let own = rustix::process::getpid();
    if !process::is_own(own.as_raw_pid().cast_unsigned()) {
        return Err(Error::new(
            "/proc belongs to another PID namespace",
            "Mount a /proc for this one.",
        ));
    }
    // Orphans then stay descendants, which lets the supervisor find them and, under Yama, read
    // them.
    let _ = rustix::process::set_child_subreaper(Some(own));
    let child = Child::fork(instructions).map_err(|error| {
        Error::new(
            format!("cannot start a process: {error}"),
            "Check the limits on processes and memory.",
        )
    })?;
    let sysroot = instructions
        .sysroot
        .as_ref()
        .map(|path| std::path::absolute(path).unwrap_or_else(|_| path.into()));
    let footprint = Recorder::new(
        instructions.watch.footprint,
        instructions.scratch.as_deref().map(Path::new),
    );
    detach(&[channel.as_raw_fd(), child.channel.as_raw_fd()]);
    let mut watcher = Watcher::new(
        instructions.capture,
        instructions.watch,
        sysroot.as_deref(),
        footprint,
    )?;

    let _ = send(channel, &Message::Started(child.pid));
    let started_at = Timestamp::now();
    let filtered = child.release()?;
    // Not earlier: a traced process that fails to install the filter would wait for the supervisor
    // at its exit.
    let refused = |error: io::Error| child::refusal(instructions.capture, &error);
    let tracer = (instructions.capture == Capture::Trace)
        .then(|| Tracer::seize(child.pid, instructions.watch))
        .transpose()
        .map_err(refused)?;
    child.start();
    let mut events: Box<dyn EventSource> = match (tracer, filtered.listener) {
        (Some(tracer), _) => Box::new(tracer),
        (_, Some(listener)) => Box::new(Listener::new(listener, &child, &mut watcher)?),
        (None, None) => child
            .failure()
            .map_or_else(|| Ok(Box::new(Snapshots::new())), Err)?,
    };

    let mut ending: Option<Ending> = None;
    let mut warned = false;
    while ending.is_none_or(|ending| ending.noticed.elapsed() < GRACE) {
        let how_long = if ending.is_none() {
            Wait::UntilEvent
        } else {
            Wait::Briefly
        };
        let event = events.serve(Some(&mut watcher), how_long);
        if let Event::Ended(pid, status) = event {
            watcher.collected(pid, status);
        }
        match event {
            Event::Ended(pid, status) if pid == child.pid && ending.is_none() => {
                ending = Some(Ending {
                    wait_status: status,
                    time: Timestamp::now(),
                    noticed: Instant::now(),
                });
            }
            Event::NoProcessLeft => break,
            _ => {}
        }
        if watcher.tried_tracing && !std::mem::replace(&mut warned, true) {
            let notice = "the command tries to trace a process, as debuggers and sanitizers do, \
                          and under --capture trace it cannot. Run it with --capture notify.";
            let _ = send(channel, &Message::Notice(notice.to_owned()));
        }
    }
    child.failure().map_or(Ok(()), Err)?;
    let ending = ending.ok_or_else(|| {
        Error::new(
            "the command's exit status was lost",
            "Report this as a bug.",
        )
    })?;
    let (survivors, tried_tracing) = (snapshot::descendants(), watcher.tried_tracing);
    let footprint = watcher.footprint.finish();
    let (observation, unlisted_processes) = watcher.finish(&survivors);
    let report = Report {
        observation,
        footprint,
        pid: child.pid,
        times: [started_at, ending.time],
        wait_status: ending.wait_status,
        survivors,
        no_new_privileges: filtered.no_new_privileges,
        tried_tracing,
        unlisted_processes,
    };
    let _ = send(channel, &Message::Ended(Box::new(report)));
    while !matches!(events.serve(None, Wait::UntilEvent), Event::NoProcessLeft) {}
    Ok(())
}

/// Leaves the terminal's signals, and lets go of all that somebody could be waiting for it to
/// close.
#[allow(unsafe_code)]
fn detach(kept: &[RawFd]) {
    let _ = rustix::process::setsid();
    signals::ignore_ending_signals();
    let _ = std::env::set_current_dir("/");
    for descriptor in super::descriptors::open_descriptors_but(kept) {
        // SAFETY: this process owns no descriptor but the kept ones, and has no other thread.
        unsafe { libc::close(descriptor) };
    }
    if let Ok(null) = fs::OpenOptions::new()
        .read(true)
        .write(true)
        .open("/dev/null")
    {
        let _ = (
            rustix::stdio::dup2_stdin(&null),
            rustix::stdio::dup2_stdout(&null),
            rustix::stdio::dup2_stderr(&null),
        );
    }
    // One descriptor is held for each file that any process has mapped as code.
    let maximum = rustix::process::getrlimit(Resource::Nofile).maximum;
    let _ = rustix::process::setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    );
}
