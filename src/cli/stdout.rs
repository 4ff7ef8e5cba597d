//! Standard output that remembers a failure instead of returning it, so that other work goes on.

use std::io::{self, Write};
use std::sync::{Arc, OnceLock};

/// After its first failure it discards what it is given. Clones share that state.
#[derive(Clone, Default)]
pub(super) struct Stdout {
    failure: Arc<OnceLock<io::Error>>,
}

impl Stdout {
    /// Why some output was lost, if any was. A reader that stops early, as `head` does, has lost
    /// nothing.
    pub(super) fn failure(&self) -> Option<&io::Error> {
        self.failure
            .get()
            .filter(|error| error.kind() != io::ErrorKind::BrokenPipe)
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.failure.get().is_none()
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

/// Writes through a file, because [`io::Stdout`] reports success even when its descriptor is not
/// open for writing.
#[cfg(unix)]
fn write_all(bytes: &[u8]) -> io::Result<()> {
    use std::os::fd::AsFd;
    std::fs::File::from(io::stdout().as_fd().try_clone_to_owned()?).write_all(bytes)
}

#[cfg(not(unix))]
fn write_all(bytes: &[u8]) -> io::Result<()> {
    io::stdout()
        .write_all(bytes)
        .and_then(|()| io::stdout().flush())
}
