//! What a verdict is about.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Outcome, Summary};
use crate::encoding::digest::Digest;
use crate::verify::observation::{Image, Imports, Launch};

/// What was observed, and by what.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Subject {
    /// `processes`, `host`, `launch`, `root`, or `supplied` for a list that distproof did not
    /// observe.
    pub kind: String,
    /// When collection began.
    #[cfg_attr(test, schemars(with = "crate::schema::Time"))]
    pub started_at: Timestamp,
    /// When collection ended.
    #[cfg_attr(test, schemars(with = "crate::schema::Time"))]
    pub ended_at: Timestamp,
    /// The program that made the observation, by its own account.
    pub collector: Tool,
    /// The name of the machine on which that program ran, by the machine's own account.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// The run, if the collector launched the subject.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub launch: Option<Launch>,
    /// The container image, if the root at rest is that of one. The root's `path` says where it was
    /// found.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<Image>,
    /// Present if the code that interpreters read is among the files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub imports: Option<Imports>,
    /// Whether the subject could have interfered with the evidence; absent where no process was
    /// observed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub custody: Option<Custody>,
    /// The file system trees that the files belong to.
    pub roots: Vec<Root>,
    /// Each observed process, with its own result.
    pub processes: Vec<Process>,
    /// The processes that were passed over.
    pub skipped: Vec<Skipped>,
}

/// One layer of a container image.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Layer {
    /// The lowest layer is number 1.
    pub number: usize,
    /// As in [`Image::layers`].
    pub sha256: Digest,
}

impl Layer {
    /// The layer at this position of an image.
    pub(crate) fn of(image: &Image, position: usize) -> Option<Self> {
        Some(Self {
            sha256: *image.layers.get(position)?,
            number: position + 1,
        })
    }
}

impl std::fmt::Display for Layer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "layer {} (sha256:{})", self.number, self.sha256)
    }
}

/// A program.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Tool {
    /// Its name.
    pub name: String,
    /// Its release.
    pub version: String,
    /// Of its executable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256: Option<Digest>,
    /// The commit that it was built from, with `-dirty` if the sources differed from it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
}

/// What the users, owners and modes at the time of collection allowed the subject to do.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Custody {
    /// The user that the collector ran as.
    pub collector_uid: Option<u32>,
    /// The users that the subject's processes ran as.
    pub subject_uids: Vec<u32>,
    /// Whether it could have replaced the observation, the bundle or a report.
    pub subject_could_replace_report: bool,
    /// Whether it could have replaced the collector's executable, or taken over its process.
    pub subject_could_replace_collector: bool,
    /// Why.
    pub reasons: Vec<String>,
}

/// A file system tree.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Root {
    /// `host`, `container`, `sysroot`, `folder` or `unknown`.
    pub kind: String,
    /// Where the collector found it.
    pub path: String,
    /// The distribution and release that it says it is.
    pub distribution: Option<String>,
    /// That release's number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
}

/// One process. Under a launch, a process has an entry for each program that it ran.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Process {
    /// As the collector saw it.
    pub pid: u32,
    /// The process that started it. Under a launch, absent for the command and for an orphan.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<u32>,
    /// In clock ticks after boot.
    pub start_time: u64,
    /// The boot in which it ran.
    pub boot_id: String,
    /// Its real user id.
    pub uid: u32,
    /// That user's name in the process's own root.
    pub user: Option<String>,
    /// The path of its executable.
    pub executable: String,
    /// Of its argument bytes, each ended by a zero byte.
    pub arguments_sha256: Digest,
    /// Under a launch, the status with which the process exited while it ran this program.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// Under a launch, the signal that ended it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signal: Option<i32>,
    /// A position in [`Subject::roots`].
    pub root: usize,
    /// The outcome for this process's files alone.
    pub outcome: Outcome,
    /// The counts of its files.
    pub summary: Summary,
    /// Positions in [`Verdict::files`](super::Verdict::files).
    pub files: Vec<usize>,
}

/// A process that was passed over.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Skipped {
    /// As the collector saw it.
    pub pid: u32,
    /// `kernel-thread`, `zombie`, `exited`, `collector`, or `unreadable`, which is also a finding.
    pub reason: String,
}
