//! The process that starts the command, watches it, and stays for as long as any descendant needs it.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use rustix::process::{Resource, Rlimit};

use super::child::{self, Child};
use super::front::{Front, Served};
use super::notify::Listener;
use super::protocol::{Message, Order, Report, send};
use super::sample::{self, Sampler};
use super::signals;
use super::trace::Tracer;
use super::watcher::Watcher;
use crate::collect::{process, rootfs};
use crate::messages::error::{Error, Result};
use crate::verify::observation::Capture;

/// What the collector starts its own executable with.
pub(super) const ARGUMENT: &str = "--keep-watch";

/// How long after the command a process may end and not count as a survivor. A shell does not wait
/// for the last of a process substitution, for one.
const GRACE: Duration = Duration::from_millis(200);

/// Does the keeper's whole work if this process was started as one. It must have only one thread.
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
    let order = BufReader::new(&channel)
        .lines()
        .next()
        .and_then(|line| serde_json::from_str(&line.ok()?).ok());
    if let Some(Err(error)) = order.map(|order| keep(&order, &channel)) {
        let (cause, next_step) = (error.cause().to_owned(), error.next_step().to_owned());
        let _ = send(&channel, &Message::Failed { cause, next_step });
    }
    true
}

fn keep(order: &Order, channel: &UnixStream) -> Result<()> {
    let own = rustix::process::getpid();
    if !process::is_own(own.as_raw_pid().cast_unsigned()) {
        return Err(Error::new(
            "/proc belongs to another PID namespace",
            "Mount a /proc for this one.",
        ));
    }
    // Orphans then stay descendants, which lets the keeper find them and, under Yama, read them.
    let _ = rustix::process::set_child_subreaper(Some(own));
    let child = Child::fork(order).map_err(|error| {
        Error::new(
            format!("cannot start a process: {error}"),
            "Check the limits on processes and memory.",
        )
    })?;
    let sysroot = order
        .sysroot
        .as_ref()
        .map(|path| std::path::absolute(path).unwrap_or_else(|_| path.into()));
    detach(&[channel.as_raw_fd(), child.channel.as_raw_fd()]);
    let mut watcher = Watcher::new(order.capture, sysroot.as_deref())?;

    let _ = send(channel, &Message::Started(child.pid));
    let started_at = Timestamp::now();
    let filtered = child.release()?;
    // Not earlier: a traced process that fails to install the filter would wait for the keeper at its exit.
    let refused = |error: io::Error| child::refusal(order.capture, &error);
    let tracer = (order.capture == Capture::Trace)
        .then(|| Tracer::seize(child.pid))
        .transpose()
        .map_err(refused)?;
    child.start();
    let mut front: Box<dyn Front> = match (tracer, filtered.listener) {
        (Some(tracer), _) => Box::new(tracer),
        (_, Some(listener)) => Box::new(Listener::new(listener, &child, &mut watcher)?),
        (None, None) => child
            .failure()
            .map_or_else(|| Ok(Box::new(Sampler::new())), Err)?,
    };

    let (mut ending, mut warned) = (None::<(i32, Timestamp, Instant)>, false);
    while ending.is_none_or(|(.., since)| since.elapsed() < GRACE) {
        match front.serve(Some(&mut watcher), ending.is_none()) {
            Served::Ended(pid, status) if pid == child.pid && ending.is_none() => {
                ending = Some((status, Timestamp::now(), Instant::now()));
            }
            Served::NobodyLeft => break,
            _ => {}
        }
        if watcher.tried_tracing && !std::mem::replace(&mut warned, true) {
            let notice = "the command tries to trace a process, as debuggers and sanitizers do, and under \
                          --capture trace it cannot. Run it with --capture notify.";
            let _ = send(channel, &Message::Notice(notice.to_owned()));
        }
    }
    child.failure().map_or(Ok(()), Err)?;
    let (wait_status, ended_at, _) = ending.ok_or_else(|| {
        Error::new(
            "the command's exit status was lost",
            "Report this as a bug.",
        )
    })?;
    let (survivors, tried_tracing) = (sample::descendants(), watcher.tried_tracing);
    let (observation, unlisted_processes) = watcher.finish(&survivors);
    let report = Report {
        observation,
        pid: child.pid,
        times: [started_at, ended_at],
        wait_status,
        survivors,
        no_new_privileges: filtered.no_new_privileges,
        tried_tracing,
        unlisted_processes,
    };
    let _ = send(channel, &Message::Ended(Box::new(report)));
    while !matches!(front.serve(None, true), Served::NobodyLeft) {}
    Ok(())
}

/// Leaves the terminal's signals, and lets go of all that somebody could be waiting for it to close.
#[allow(unsafe_code)]
fn detach(kept: &[RawFd]) {
    let _ = rustix::process::setsid();
    signals::withstand();
    let _ = std::env::set_current_dir("/");
    let inherited = File::open("/proc/self/fd")
        .and_then(|folder| rootfs::names_in(&folder))
        .unwrap_or_default();
    for descriptor in inherited
        .iter()
        .filter_map(|name| str::from_utf8(name).ok()?.parse::<RawFd>().ok())
    {
        if descriptor > 2 && !kept.contains(&descriptor) {
            // SAFETY: this process owns no descriptor but the kept ones, and has no other thread.
            unsafe { libc::close(descriptor) };
        }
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
