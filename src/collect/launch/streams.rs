//! Hashing a command's standard output and standard error on their way to ours.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::thread::JoinHandle;

use rustix::event::{PollFd, PollFlags, poll};

use crate::encoding::hasher::Sha256;
use crate::verify::observation::Content;

const CHUNK: usize = 64 << 10;

/// All that came through one stream.
pub(crate) struct Stream {
    pub(crate) content: Content,
    /// Absent if they are more than was to be kept.
    pub(crate) bytes: Option<Vec<u8>>,
}

/// A thread that passes one stream on.
pub(super) struct Tap {
    thread: JoinHandle<io::Result<Stream>>,
    /// Closing it tells the thread that the command has ended.
    ended: PipeWriter,
}

impl Tap {
    /// Also gives the end that the command is to write to.
    pub(super) fn start(onward: BorrowedFd<'_>, most_kept: u64) -> io::Result<(Self, PipeWriter)> {
        let ((from, to_command), (has_ended, ended)) = (io::pipe()?, io::pipe()?);
        let onward = File::from(onward.try_clone_to_owned()?);
        let thread = std::thread::Builder::new()
            .spawn(move || pass_on(from, &has_ended, &onward, most_kept))?;
        Ok((Self { thread, ended }, to_command))
    }

    /// `None` if the stream was cut short, because our own reader had left.
    pub(super) fn finish(self) -> Option<Stream> {
        drop(self.ended);
        self.thread.join().ok()?.ok()
    }
}

/// On an error the pipe is closed, so the command finds its reader gone, as it would unwatched.
fn pass_on(
    mut from: PipeReader,
    has_ended: &PipeReader,
    onward: &File,
    most_kept: u64,
) -> io::Result<Stream> {
    let (mut hash, mut size, mut kept, mut buffer) =
        (Sha256::new(), 0, Some(Vec::new()), vec![0; CHUNK]);
    // A survivor can hold the pipe open for ever. So at the end only what is in it by then is read.
    let mut left_at_the_end: Option<u64> = None;
    loop {
        if left_at_the_end.is_none() && wait([from.as_fd(), has_ended.as_fd()], PollFlags::IN)?[1] {
            left_at_the_end = Some(rustix::io::ioctl_fionread(&from)?);
        }
        let length = match left_at_the_end {
            Some(0) => 0,
            _ => from.read(&mut buffer)?,
        };
        if length == 0 {
            let content = Content {
                sha256: hash.finish(),
                size,
                entries: None,
                dir_hash: None,
            };
            return Ok(Stream {
                content,
                bytes: kept,
            });
        }
        let chunk = &buffer[..length];
        left_at_the_end = left_at_the_end.map(|left| left.saturating_sub(length as u64));
        (hash, size) = (hash.and(chunk), size + length as u64);
        kept = kept.filter(|_| size <= most_kept);
        kept.iter_mut().for_each(|kept| kept.extend(chunk));
        write_patiently(onward, chunk)?;
    }
}

/// Whoever reads our output may have made its descriptor non-blocking.
fn write_patiently(mut to: &File, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match to.write(bytes) {
            Ok(length) => bytes = &bytes[length..],
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted
                ) =>
            {
                wait([to.as_fd()], PollFlags::OUT)?;
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Waits until at least one of them is ready, and says which are.
fn wait<const N: usize>(
    descriptors: [BorrowedFd<'_>; N],
    for_what: PollFlags,
) -> io::Result<[bool; N]> {
    let mut polled = descriptors.map(|descriptor| PollFd::from_borrowed_fd(descriptor, for_what));
    rustix::io::retry_on_intr(|| poll(&mut polled, None))?;
    Ok(polled.map(|polled| !polled.revents().is_empty()))
}
