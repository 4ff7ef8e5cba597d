//! The record of a launched command. A verdict repeats it unchanged, so these types are public.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::encoding::digest::Digest;
use crate::encoding::json::{self, is_false};
use crate::messages::text;

/// One run of a command. It holds no environment values, and its arguments only if that was asked
/// for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Launch {
    /// A random UUID that names this run.
    #[serde(deserialize_with = "json::name")]
    pub attempt_id: String,
    /// How the processes were watched.
    pub capture: Capture,
    /// Who ran the collector.
    pub operator: Account,
    /// Whom the command ran as.
    pub user: Account,
    /// When the command was started.
    #[cfg_attr(test, schemars(with = "crate::schema::Time"))]
    pub started_at: Timestamp,
    /// When it ended.
    #[cfg_attr(test, schemars(with = "crate::schema::Time"))]
    pub ended_at: Timestamp,
    /// Its working folder.
    pub working_folder: String,
    /// Its process id.
    pub pid: u32,
    /// Its first word as it was typed, and with `--keep-arguments` the others too. Empty if that
    /// was not recorded.
    #[serde(
        default,
        deserialize_with = "json::list",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub command: Vec<String>,
    /// Of its argument bytes as given, each ended by a zero byte.
    pub arguments_sha256: Digest,
    /// Its exit status, unless a signal ended it.
    pub exit_code: Option<i32>,
    /// The signal that ended it.
    pub signal: Option<i32>,
    /// The processes that were still running after it had ended.
    #[serde(deserialize_with = "json::list")]
    pub survivors: Vec<u32>,
    /// The files and folders that the operator declared as its inputs.
    #[serde(deserialize_with = "json::list")]
    pub inputs: Vec<Declared>,
    /// The files and folders that the operator declared as its outputs.
    #[serde(deserialize_with = "json::list")]
    pub outputs: Vec<Declared>,
    /// Whether set-uid programs were kept from gaining privileges, as a filter without root
    /// requires.
    #[serde(default, skip_serializing_if = "is_false")]
    pub no_new_privileges: bool,
    /// Whether a process tried to trace another, which [`Capture::Trace`] does not allow.
    #[serde(default, skip_serializing_if = "is_false")]
    pub tried_tracing: bool,
    /// How many programs ran beyond those that the process list has room for. Their files are
    /// listed.
    #[serde(default)]
    pub unlisted_processes: u64,
    /// The environment variables that were named with `--env`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variables: Option<Variables>,
    /// What the command wrote to standard output, if that was hashed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stdout: Option<Content>,
    /// The same for standard error.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stderr: Option<Content>,
    /// The files that the run wrote, as far as that was recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub written: Option<Written>,
    /// Present if the command was not run again. All else in this record is then the original's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reused: Option<Reused>,
}

/// Some environment variables, without their values.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Variables {
    /// In order.
    #[serde(deserialize_with = "json::list")]
    pub names: Vec<String>,
    /// Of `NAME=VALUE` for each, or of `NAME` if it was not set, each ended by a zero byte.
    pub sha256: Digest,
}

/// The files that a run wrote, and that existed at its end.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Written {
    /// Whether writing was watched and the list had room. Otherwise it has only the files of the
    /// declared outputs that the run made or changed, or some of the others too.
    pub complete: bool,
    /// In the order of their paths.
    #[serde(deserialize_with = "json::list")]
    pub files: Vec<WrittenFile>,
}

/// A file that a run wrote.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct WrittenFile {
    /// From the working folder, or absolute if it lies elsewhere.
    pub path: String,
    /// At the end of the run; absent if it was not hashed.
    pub sha256: Option<Digest>,
    /// Whether it is a declared output, or lies in one.
    #[serde(default, skip_serializing_if = "is_false")]
    pub declared: bool,
    /// The position among the processes of the program that last opened it for writing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub process: Option<usize>,
}

/// That an earlier run stood in for a new one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Reused {
    /// The digest of the original's observation.
    pub observation: Digest,
    /// When all that the original had depended on was found unchanged.
    #[cfg_attr(test, schemars(with = "crate::schema::Time"))]
    pub at: Timestamp,
}

/// A way to watch a command's processes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Capture {
    /// Every mapping, through seccomp and ptrace.
    #[default]
    Trace,
    /// Every mapping, through seccomp's user notification.
    Notify,
    /// Only what repeated looks at the process tree find.
    Snapshot,
}

/// A user.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Account {
    /// The numeric id.
    pub uid: u32,
    /// The name, if the machine has one for it.
    pub name: Option<String>,
}

/// A file or folder that was hashed before and after a run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Declared {
    /// As the operator gave it.
    pub path: String,
    /// Absent if it did not exist.
    pub before: Option<Content>,
    /// Absent if it did not exist.
    pub after: Option<Content>,
}

/// What a declared path held.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Content {
    /// Of a file's bytes, or of a folder's listing.
    pub sha256: Digest,
    /// In bytes; for a folder, of all its files.
    pub size: u64,
    /// For a folder, the number of files and links in it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entries: Option<u64>,
    /// For a folder, in-toto's `dirHash`: the digest of its listing without the links.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dir_hash: Option<Digest>,
}

impl Launch {
    /// Whether the command exited with status 0.
    pub fn succeeded(&self) -> bool {
        self.exit_code == Some(0)
    }

    /// Standard output and standard error by their names, if they were hashed.
    #[cfg(feature = "cli")]
    pub(crate) fn streams(&self) -> impl Iterator<Item = (&'static str, Content)> {
        let streams = [("stdout", self.stdout), ("stderr", self.stderr)].into_iter();
        streams.filter_map(|(name, content)| Some((name, content?)))
    }

    /// Completes "the command ...".
    pub(crate) fn ending(&self) -> String {
        ending(self.exit_code, self.signal).unwrap_or_else(|| "ended in an unknown way".to_owned())
    }

    /// The recorded words of the command, quoted for a shell.
    pub(crate) fn command_line(&self) -> Option<String> {
        let words = Vec::from_iter(self.command.iter().map(|word| text::shell_word(word)));
        (!words.is_empty()).then(|| words.join(" "))
    }
}

/// Completes "the process ...", if it is known how that ended.
pub(crate) fn ending(exit_code: Option<i32>, signal: Option<i32>) -> Option<String> {
    let exited = exit_code.map(|code| format!("exited with status {code}"));
    exited.or(signal.map(|signal| format!("was ended by signal {signal}")))
}

impl Capture {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Trace => "trace",
            Self::Notify => "notify",
            Self::Snapshot => "snapshot",
        }
    }
}

impl std::fmt::Display for Account {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.name {
            Some(name) => f.write_str(name),
            None => write!(f, "uid {}", self.uid),
        }
    }
}
