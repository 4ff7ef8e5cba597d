//! Standard output as a stream whose failure is remembered, so that it interrupts no other work.

use std::io::{self, Write};
use std::sync::{Arc, OnceLock};

/// After its first failure it discards what it is given. Clones share that state.
#[derive(Clone, Default)]
pub(super) struct Stdout {
    failure: Arc<OnceLock<io::Error>>,
}

impl Stdout {
    /// Why some output was lost, if any was.
    pub(super) fn failure(&self) -> Option<&io::Error> {
        self.failure.get()
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.failure().is_none()
            && let Err(error) = write_all(bytes)
        {
            self.failure.get_or_init(|| error);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// [`io::Stdout`] reports success when its descriptor is not open for writing, and a file does not.
#[cfg(unix)]
fn write_all(bytes: &[u8]) -> io::Result<()> {
    use std::os::fd::AsFd;
    #[cfg(target_os = "linux")]
    if at_start::was_closed() {
        return Err(rustix::io::Errno::BADF.into());
    }
    std::fs::File::from(io::stdout().as_fd().try_clone_to_owned()?).write_all(bytes)
}

#[cfg(not(unix))]
fn write_all(bytes: &[u8]) -> io::Result<()> {
    io::stdout().write_all(bytes).and_then(|()| io::stdout().flush())
}

/// Before `main`, Rust's runtime opens `/dev/null` in place of a closed standard descriptor. Only code
/// that runs earlier can tell `>&-` from `>/dev/null`.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
mod at_start {
    use std::sync::atomic::{AtomicBool, Ordering};

    static WAS_CLOSED: AtomicBool = AtomicBool::new(false);

    // SAFETY: the C runtime calls each function in this section once, and this one needs nothing set up.
    #[used]
    #[unsafe(link_section = ".init_array")]
    static CONSTRUCTOR: extern "C" fn() = inspect;

    extern "C" fn inspect() {
        // SAFETY: F_GETFD only reads the descriptor's flags, and fails if there is no such descriptor.
        let flags = unsafe { libc::fcntl(libc::STDOUT_FILENO, libc::F_GETFD) };
        WAS_CLOSED.store(flags == -1, Ordering::Relaxed);
    }

    pub(super) fn was_closed() -> bool {
        WAS_CLOSED.load(Ordering::Relaxed)
    }
}
