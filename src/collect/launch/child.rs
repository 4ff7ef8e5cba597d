//! The process that becomes the command: it takes on the filter and the user, and then execs.

#![allow(unsafe_code)]

use std::ffi::c_ulong;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};

use super::opens::steering;
use super::protocol::Instructions;
use super::syscalls::filter;
use crate::collect::Watch;
use crate::messages::error::{Error, Result};
use crate::messages::text;
use crate::verify::observation::Capture;

/// The supervisor's side of the process.
pub(super) struct Child {
    pub(super) pid: u32,
    /// Closed by a successful exec.
    pub(super) channel: UnixStream,
}

/// What the process says once its filter is in place.
pub(super) struct Filtered {
    pub(super) listener: Option<OwnedFd>,
    pub(super) no_new_privileges: bool,
}

const FILTERED: u8 = 0;
const FILTERED_WITHOUT_PRIVILEGES: u8 = 1;
const FAILED: u8 = 2;

impl Child {
    /// Forks. The new process does nothing until [`Self::release`]. The caller must have no other
    /// thread.
    pub(super) fn fork(instructions: &Instructions) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        // SAFETY: with one thread, no lock can be held at the fork, so the child may run any code.
        match unsafe { libc::fork() } {
            -1 => Err(io::Error::last_os_error()),
            0 => {
                drop(ours);
                if (&theirs).read_exact(&mut [0]).is_ok() {
                    let error = become_command(instructions, &theirs);
                    let _ = write!(
                        &theirs,
                        "{}{}\n{}",
                        char::from(FAILED),
                        error.next_step(),
                        error.cause()
                    );
                }
                // SAFETY: this ends the process, without the parent's exit handlers.
                unsafe { libc::_exit(127) }
            }
            pid => Ok(Self {
                pid: pid.cast_unsigned(),
                channel: ours,
            }),
        }
    }

    /// Lets the process install its filter, and waits for that. It then waits for [`Self::start`].
    pub(super) fn release(&self) -> Result<Filtered> {
        let (mut state, mut space) = (
            [FAILED],
            [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))],
        );
        let mut control = RecvAncillaryBuffer::new(&mut space);
        if (&self.channel).write_all(&[0]).is_ok() {
            let buffers = &mut [IoSliceMut::new(&mut state)];
            let _ = rustix::net::recvmsg(
                &self.channel,
                buffers,
                &mut control,
                RecvFlags::CMSG_CLOEXEC,
            );
        }
        if state == [FAILED] {
            return Err(self.failure().unwrap_or_else(|| {
                Error::new(
                    "the command's process was killed before it started, as a sandbox may do to \
                     one that installs a seccomp filter",
                    "Use --capture snapshot, which needs no filter.",
                )
            }));
        }
        let listener = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
            _ => None,
        });
        Ok(Filtered {
            listener,
            no_new_privileges: state == [FILTERED_WITHOUT_PRIVILEGES],
        })
    }

    /// Lets the process exec. If it has been killed meanwhile, waiting for it shows that.
    pub(super) fn start(&self) {
        let _ = (&self.channel).write_all(&[0]);
    }

    /// Whether the process has begun to say why it could not exec.
    pub(super) fn has_failed(&self) -> bool {
        rustix::net::recv(
            &self.channel,
            &mut [0_u8],
            RecvFlags::PEEK | RecvFlags::DONTWAIT,
        )
        .is_ok_and(|(length, _)| length > 0)
    }

    /// Waits for the exec, or for the end of a process that could not exec.
    pub(super) fn failure(&self) -> Option<Error> {
        let mut words = String::new();
        (&self.channel).read_to_string(&mut words).ok()?;
        let (next_step, cause) = words
            .trim_start_matches(char::from(FAILED))
            .split_once('\n')?;
        Some(Error::new(cause, next_step))
    }
}

/// Returns only if it fails.
fn become_command(instructions: &Instructions, mut channel: &UnixStream) -> Error {
    let Some((program, arguments)) = instructions.command.split_first() else {
        return Error::new("there is no command", "Put one after --.");
    };
    let mut command = Command::new(program);
    command.args(arguments);
    if instructions.watch.imports {
        command.envs(steering::VARIABLES.map(|name| (name, "1")));
    }
    command.envs(
        instructions
            .scratch
            .iter()
            .map(|scratch| ("TMPDIR", scratch)),
    );
    let filtered = match instructions.capture {
        Capture::Snapshot => Ok(Filtered {
            listener: None,
            no_new_privileges: false,
        }),
        capture => install(capture, instructions.watch),
    };
    // Until the supervisor has answered this, no call that the filter stops may be made.
    let announced = filtered.and_then(|filtered| announce(&filtered, channel));
    if let Err(error) = announced.and_then(|()| channel.read_exact(&mut [0])) {
        return refusal(instructions.capture, &error);
    }
    if let Some(user) = &instructions.user {
        // SAFETY: the list is passed with its length.
        let changed = unsafe {
            libc::setgroups(user.groups.len(), user.groups.as_ptr()) == 0
                && libc::setgid(user.gid) == 0
                && libc::setuid(user.uid) == 0
        };
        if !changed {
            let cause = format!(
                "cannot become the user {}: {}",
                user.name,
                io::Error::last_os_error()
            );
            return Error::new(cause, "In a container, add CAP_SETUID and CAP_SETGID.");
        }
        command
            .env("HOME", &user.home)
            .env("USER", &user.name)
            .env("LOGNAME", &user.name);
    }
    let error = command.exec();
    Error::new(
        format!(
            "cannot run {}: {error}",
            text::shortened(&program.to_string_lossy(), 200)
        ),
        "Check its name, PATH and permissions. For a shell's command line, use -- sh -c '...'.",
    )
}

/// For a way of watching that this machine does not allow. No other is tried unasked.
pub(super) fn refusal(capture: Capture, error: &io::Error) -> Error {
    let others = match capture {
        Capture::Trace => {
            "Under a debugger, another distproof or a ban on ptrace, use --capture notify. \
             Failing that, use"
        }
        _ => "Use --capture trace or, where that is refused too,",
    };
    Error::new(
        format!(
            "--capture {} is refused here, so the command was not run: {error}",
            capture.name()
        ),
        format!("{others} --capture snapshot, which misses short-lived mappings and says so."),
    )
}

fn install(capture: Capture, watch: Watch) -> io::Result<Filtered> {
    if !filter::is_available() {
        return Err(io::Error::other(
            "distproof has no filter for this processor",
        ));
    }
    let mut steps = filter::program(capture, watch);
    let program = libc::sock_fprog {
        len: steps.len() as u16,
        filter: steps.as_mut_ptr(),
    };
    let load = |flags: c_ulong| {
        // The filter is no sandbox, so it need not switch on slow defences against speculation.
        let flags = flags | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        // SAFETY: `program` points to `steps`, with its length, and both outlive the call.
        match unsafe {
            libc::syscall(
                libc::SYS_seccomp,
                libc::SECCOMP_SET_MODE_FILTER,
                flags,
                &raw const program,
            )
        } {
            -1 => Err(io::Error::last_os_error()),
            result => Ok(result as i32),
        }
    };
    let attempt = || match capture {
        Capture::Notify => {
            let listen = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
            // Since Linux 5.19, a call that the watcher has taken up can no longer be interrupted.
            let listener = load(listen | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
                .or_else(|_| load(listen))?;
            // SAFETY: the kernel has just opened this descriptor, and nothing else knows it.
            Ok(Some(unsafe { OwnedFd::from_raw_fd(listener) }))
        }
        _ => load(0).map(|_| None),
    };
    // With CAP_SYS_ADMIN, set-uid programs can keep working.
    match attempt() {
        Err(error) if error.raw_os_error() == Some(libc::EACCES) => {
            rustix::thread::set_no_new_privs(true)?;
            Ok(Filtered {
                listener: attempt()?,
                no_new_privileges: true,
            })
        }
        listener => Ok(Filtered {
            listener: listener?,
            no_new_privileges: false,
        }),
    }
}

fn announce(filtered: &Filtered, channel: &UnixStream) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let listener = filtered.listener.as_ref().map(AsFd::as_fd);
    let mut control = SendAncillaryBuffer::new(&mut space);
    if listener.is_some() {
        control.push(SendAncillaryMessage::ScmRights(listener.as_slice()));
    }
    let state = [if filtered.no_new_privileges {
        FILTERED_WITHOUT_PRIVILEGES
    } else {
        FILTERED
    }];
    rustix::net::sendmsg(
        channel,
        &[IoSlice::new(&state)],
        &mut control,
        SendFlags::empty(),
    )?;
    Ok(())
}
