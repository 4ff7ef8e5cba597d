//! The error that means "could not run".

use std::fmt;
use std::io;
use std::path::Path;

/// Why an operation could not run, and what to do about it.
///
/// Evidence that is missing or contradictory is no error: it is reported in the verdict.
#[derive(Debug, Clone)]
pub struct Error {
    kind: ErrorKind,
    cause: String,
    next_step: String,
}

/// The sort of an [`Error`], for a program that has to act on it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file could not be opened, read or written.
    Io,
    /// A bundle, policy, digest or option is malformed.
    Invalid,
    /// The input needs a newer release of distproof.
    Unsupported,
    /// The input is past one of the limits that the manual states.
    Limit,
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn new(cause: impl Into<String>, next_step: impl Into<String>) -> Self {
        Self {
            kind: ErrorKind::Invalid,
            cause: cause.into(),
            next_step: next_step.into(),
        }
    }

    pub(crate) fn unsupported(cause: impl Into<String>) -> Self {
        Self::new(cause, "Use a newer release of distproof.").of_kind(ErrorKind::Unsupported)
    }

    pub(crate) fn of_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    /// What sort of error this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// A failed file operation; `action` completes "cannot ...".
    pub(crate) fn io(action: &str, path: &Path, error: &io::Error) -> Self {
        let next_step = match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => "Check the path.",
            io::ErrorKind::IsADirectory => "Name a file, not a folder.",
            io::ErrorKind::PermissionDenied => {
                "Check its permissions, or run as a user who has access."
            }
            io::ErrorKind::StorageFull
            | io::ErrorKind::QuotaExceeded
            | io::ErrorKind::FileTooLarge => {
                "Free some space on that file system and run the command again."
            }
            io::ErrorKind::ReadOnlyFilesystem => "Choose a place that can be written.",
            _ => "Check the file and the disk that holds it, then try again.",
        };
        Self::new(
            format!("cannot {action} {}: {error}", path.display()),
            next_step,
        )
        .of_kind(ErrorKind::Io)
    }

    /// Says which input the error is about.
    pub(crate) fn about(mut self, input: impl fmt::Display) -> Self {
        self.cause = format!("{input}: {}", self.cause);
        self
    }

    pub(crate) fn cause(&self) -> &str {
        &self.cause
    }

    pub(crate) fn next_step(&self) -> &str {
        &self.next_step
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}. {}", self.cause, self.next_step)
    }
}

impl std::error::Error for Error {}

/// Names the file and the action in an I/O error.
pub(crate) trait During<T> {
    fn during(self, action: &str, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> During<T> for std::result::Result<T, E> {
    fn during(self, action: &str, path: &Path) -> Result<T> {
        self.map_err(|error| Error::io(action, path, &error.into()))
    }
}
