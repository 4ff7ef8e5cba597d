//! Watching with `--capture notify`. It leaves ptrace to the job, and hears nothing of forks,
//! finished execs or deaths by signal: it looks for those between calls.

#![allow(unsafe_code)]

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};

use super::source::{self, Event, EventSource, Wait};
use crate::collect::hashing;
use crate::collect::launch::child::Child;
use crate::collect::launch::processes::watcher::Watcher;
use crate::collect::launch::syscalls::call::{self, Answer, Stopped};
use crate::messages::error::Result;
use crate::verify::observation::Capture;

const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// `SECCOMP_IOCTL_NOTIF_SET_FLAGS` with `SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP`, since Linux 6.6.
const WAKE_ON_ONE_PROCESSOR: (libc::Ioctl, u64) = (0x4008_2104, 1);

pub(in crate::collect) struct Listener {
    descriptor: OwnedFd,
    polled_at: Instant,
}

fn readable<const N: usize>(descriptors: [BorrowedFd<'_>; N], timeout: Duration) -> [bool; N] {
    let mut polled =
        descriptors.map(|descriptor| PollFd::from_borrowed_fd(descriptor, PollFlags::IN));
    let _ = rustix::event::poll(&mut polled, Timespec::try_from(timeout).ok().as_ref());
    polled.map(|polled| polled.revents().contains(PollFlags::IN))
}

impl Listener {
    /// Returns when the child has left distproof's own code.
    pub(in crate::collect) fn new(
        descriptor: OwnedFd,
        child: &Child,
        watcher: &mut Watcher,
    ) -> Result<Self> {
        // SAFETY: this request takes flags.
        unsafe {
            libc::ioctl(
                descriptor.as_raw_fd(),
                WAKE_ON_ONE_PROCESSOR.0,
                WAKE_ON_ONE_PROCESSOR.1,
            )
        };
        // The exec cannot run before it is answered below.
        let exec_began = hashing::file_clock();
        let listener = Self {
            descriptor,
            polled_at: Instant::now(),
        };
        loop {
            let [called, _] = readable(
                [listener.descriptor.as_fd(), child.channel.as_fd()],
                POLL_INTERVAL,
            );
            // The exec closes the channel before the command can make a call.
            if readable([child.channel.as_fd()], Duration::ZERO) == [true] {
                break;
            } else if called {
                listener.answer(None);
            }
        }
        if child.has_failed() {
            while !matches!(source::reap(), Some(Event::NoProcessLeft)) {
                listener.answer_within(POLL_INTERVAL, None);
            }
            child.failure().map_or(Ok(()), Err)?;
        }
        watcher.expect_exec(child.pid, child.pid, exec_began);
        Ok(listener)
    }

    fn answer_within(&self, timeout: Duration, watcher: Option<&mut Watcher>) -> bool {
        let [called] = readable([self.descriptor.as_fd()], timeout);
        if called {
            self.answer(watcher);
        }
        called
    }

    /// Either request fails if the caller was interrupted or killed meanwhile; its call does not
    /// run then.
    fn answer(&self, watcher: Option<&mut Watcher>) {
        let descriptor = self.descriptor.as_raw_fd();
        // SAFETY: the record holds only numbers, and the kernel wants it zeroed.
        let mut call: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: the request writes exactly one such record.
        if unsafe { libc::ioctl(descriptor, libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut call) } != 0 {
            return;
        }
        let libc::seccomp_data {
            arch: abi,
            nr: number,
            args: arguments,
            ..
        } = call.data;
        let stopped = Stopped {
            thread: call.pid,
            abi,
            number: number.cast_unsigned(),
            arguments,
        };
        let answer = watcher.and_then(|watcher| {
            watcher.note_paths(&stopped);
            let meaning = call::decode(&stopped, Capture::Notify, watcher.watch)?;
            Some(watcher.call(call.pid, meaning))
        });
        let (error, flags) = match answer {
            Some(Answer::Refuse(error)) => (-error.raw_os_error(), 0),
            _ => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
        };
        let answer = libc::seccomp_notif_resp {
            id: call.id,
            val: 0,
            error,
            flags,
        };
        // SAFETY: the request reads exactly one such record.
        unsafe {
            libc::ioctl(
                descriptor,
                libc::SECCOMP_IOCTL_NOTIF_SEND,
                &raw const answer,
            )
        };
    }
}

impl EventSource for Listener {
    fn serve(&mut self, mut watcher: Option<&mut Watcher>, _: Wait) -> Event {
        // A program that makes no watched call can be found only by looking, and soon.
        let hurry = watcher
            .as_ref()
            .is_some_and(|watcher| watcher.is_expecting_exec());
        let timeout = match watcher {
            Some(_) if hurry => POLL_INTERVAL / 20,
            Some(_) => POLL_INTERVAL,
            None => POLL_INTERVAL * 50,
        };
        let called = self.answer_within(timeout, watcher.as_deref_mut());
        if called && self.polled_at.elapsed() < POLL_INTERVAL {
            return Event::Other;
        }
        watcher.into_iter().for_each(Watcher::poll_processes);
        self.polled_at = Instant::now();
        source::reap().unwrap_or(Event::Other)
    }
}
