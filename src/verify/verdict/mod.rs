//! The result of a replay. Its JSON form is this module's types, field for field.
//!
//! Reasons, finding codes and the other strings that name a state are open sets: a later release
//! may add to them.

mod attestation;
mod chain;
mod states;
mod subject;
mod tree;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::attestation::Attestation;
pub use self::chain::{Archive, Chain, Index, Publisher, Signer, Step, StepKind, StepState};
pub(crate) use self::states::{ChainState, MemoryState, SignatureState};
pub use self::subject::{Custody, Layer, Process, Root, Skipped, Subject, Tool};
pub use self::tree::{Link, Missing};
use crate::encoding::digest::Digest;
use crate::encoding::names::Named;
use crate::verify::code::Code;
pub use crate::verify::observation::{
    Account, Capture, Content, Declared, Image, Imports, Launch, Reused, Variables, Written,
    WrittenFile,
};
use crate::verify::reason::{AFTER_FILE_MISMATCH, AFTER_MEMORY_MISMATCH, Reason};
use crate::verify::trust::Purpose;

/// What the evidence in a bundle proves under a policy, and what it leaves open.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Verdict {
    /// The version of this format.
    pub format_version: u32,
    /// The conclusion.
    pub outcome: Outcome,
    /// One paragraph: which subject, what matched, under which trust, and what is open.
    pub scope: String,
    /// The program that reached the verdict.
    pub verifier: Tool,
    /// The question that was asked.
    pub purpose: Purpose,
    /// The time at which ages and key validity were judged.
    #[cfg_attr(test, schemars(with = "crate::schema::Time"))]
    pub evaluated_at: Timestamp,
    /// What was observed, and by what.
    pub subject: Subject,
    /// What the operator said of the subject; no observed fact.
    pub labels: BTreeMap<String, String>,
    /// The observation that was judged.
    pub observation: ObservationIdentity,
    /// The bundle that was replayed.
    pub bundle: BundleIdentity,
    /// The policy that was applied.
    pub policy: PolicyIdentity,
    /// The policy's locks, and then the archives that it approves by their hashes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub locks: Vec<Lock>,
    /// Whether a cache was believed about the contents of indexes and archives.
    #[serde(default, skip_serializing_if = "crate::encoding::json::is_false")]
    pub cache: bool,
    /// The number of files in each status.
    pub summary: Summary,
    /// Every observed file, in the order of the observation. At rest, each link, folder and special
    /// file that is not as its package ships it follows them.
    pub files: Vec<File>,
    /// Every symlink of a root at rest. Absent if the observation has no record of links.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub links: Option<Vec<Link>>,
    /// The packaged files that a root at rest lacks, apart from those that the package manager was
    /// told to leave out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<Missing>,
    /// Every signed text in the bundle, and every lock that has some of its archives.
    pub chains: Vec<Chain>,
    /// Every attestation in the bundle.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attestations: Vec<Attestation>,
    /// What is wrong, open or worth knowing, worst first.
    pub findings: Vec<Finding>,
    /// What the method cannot see.
    pub not_covered: Vec<String>,
}

/// The conclusion of a verdict.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Outcome {
    /// Nothing contradicts, and every requirement of the policy is met.
    Pass,
    /// Nothing contradicts, but something is open.
    Incomplete,
    /// Evidence contradicts a file, a hash, a digest or an approved key's signature.
    Fail,
}

/// Names an observation.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ObservationIdentity {
    /// Of `observation.json`.
    pub sha256: Digest,
    /// Whether it was held against a digest from outside the bundle: the one given to a replay, or
    /// the one that `check` computed itself in the same run. A difference is a finding.
    pub held_against_digest: bool,
    /// Only for the wording of reports. It is not written, so that `check` and a later replay give
    /// the same JSON.
    #[serde(skip)]
    pub(crate) digest_source: DigestSource,
}

/// Where the digest came from that an observation was held against.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum DigestSource {
    /// Somebody kept it apart from the bundle.
    #[default]
    KeptApart,
    /// `check` computed it in the run that made the observation.
    SameRun,
    /// The digest of something else was given, such as the bundle's tar file.
    Mistaken,
}

/// Names a bundle.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct BundleIdentity {
    /// Of `manifest.json`.
    pub sha256: Digest,
    /// Where it was found, in a batch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
}

/// Names a policy.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct PolicyIdentity {
    /// Of the policy, its keyrings and its locks.
    pub sha256: Digest,
    /// Whether it is the built-in one, which no reviewer of the user's approved.
    pub built_in: bool,
}

/// A lock file, whose hashes the reviewer approved.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Lock {
    /// As the policy or the command line names it.
    pub file: String,
    /// For people: the kind of file.
    pub format: String,
    /// Of its text, as UTF-8 with LF line ends.
    pub sha256: Digest,
    /// Why the policy accepts it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// Counts of files.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Summary {
    /// All of them.
    pub files: usize,
    /// With [`Status::Verified`].
    pub verified: usize,
    /// With [`Status::Locked`].
    #[serde(default)]
    pub locked: usize,
    /// With [`Status::Mismatch`].
    pub mismatch: usize,
    /// With [`Status::Pinned`].
    pub pinned: usize,
    /// With [`Status::Unverified`].
    pub unverified: usize,
    /// That an excuse of the policy covers.
    pub excused: usize,
    /// That stand in the way of a pass.
    pub blocking: usize,
}

/// One observed file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct File {
    /// Its position in [`Verdict::files`]; paths can repeat.
    pub id: usize,
    /// A position in [`Subject::roots`].
    pub root: usize,
    /// As the subject saw it, with `\xNN` for a byte that is not UTF-8.
    pub path: String,
    /// The exact bytes of a path that is not UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path_hex: Option<String>,
    /// Of the observed bytes; absent when they could not be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256: Option<Digest>,
    /// In bytes; absent when nobody recorded it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    /// Absent for a regular file. Otherwise `symlink`, `folder`, `fifo`, `socket`, `device` or
    /// `memory-file`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// Its permission bits, with set-uid, set-gid and sticky; absent when nobody recorded them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode: Option<u32>,
    /// The text of a symlink.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link_target: Option<String>,
    /// Mapped executable, read by an interpreter as code, executable at rest, or of unknown kind.
    pub code: bool,
    /// What the evidence says of it.
    pub status: Status,
    /// Why it is unverified.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The particulars of a mismatch or a reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// What to do about it, where that is not the usual advice for its reason.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_step: Option<String>,
    /// The archive member that it was compared with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub member: Option<String>,
    /// Whether it is what an installer makes of that member, such as a console script. Its bytes
    /// then depend on where it was installed.
    #[serde(default, skip_serializing_if = "crate::encoding::json::is_false")]
    pub by_installer: bool,
    /// The package of that member or, without one, the package that claims the path.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub package: Option<Package>,
    /// What the package database says that package was built from: a name, perhaps with a version
    /// in brackets.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source_package: Option<String>,
    /// The position in [`Verdict::chains`] of the chain that leads to the member.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chain: Option<usize>,
    /// The position in [`Verdict::locks`] of the lock that it was held against.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lock: Option<usize>,
    /// The position in [`Verdict::attestations`] of the provenance that names it or its archive.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attestation: Option<usize>,
    /// The builder of the policy that signed that provenance.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub builder: Option<String>,
    /// In a container image, the layer that brought it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub layer: Option<Layer>,
    /// Whether it was read, and neither mapped nor executed.
    #[serde(default, skip_serializing_if = "crate::encoding::json::is_false")]
    pub imported: bool,
    /// If the launched command created it, the programs that opened it for writing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub written_by: Vec<String>,
    /// Executable pages against the file: `equal`, `differs` or `not-compared`. Absent for a file
    /// that no observed process executes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<String>,
    /// Whether the policy needs it verified, pinned or excused.
    pub required: bool,
    /// Whether it stands in the way of a pass.
    pub blocking: bool,
    /// The policy's reason for pinning it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pin: Option<String>,
    /// The policy's reason for excusing it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub excuse: Option<String>,
}

/// What the evidence says of a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Status {
    /// It equals the member at its path in an archive whose chain holds under an approved key, or
    /// an approved builder's provenance names it or that archive.
    Verified,
    /// Signed bytes contradict it, or its executable pages differ in memory.
    Mismatch,
    /// The policy names its hash.
    Pinned,
    /// Anything else; the file's reason says what.
    Unverified,
    /// It equals the member at its path in an archive whose hash a lock has, or a locked list has
    /// its path and hash. The reviewer approved it, and no publisher's signature was checked.
    Locked,
}

/// One build of a package.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Package {
    /// As its package manager knows it.
    pub name: String,
    /// With its epoch, if it has one.
    pub version: String,
    /// In the words of its package family.
    pub architecture: String,
    /// Its package URL.
    pub purl: String,
}

/// Something that is wrong, open or worth knowing.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Finding {
    /// Stable, in kebab case.
    pub code: String,
    /// What it does to the outcome.
    pub effect: Effect,
    /// What, where, and the next step.
    pub message: String,
    /// Positions in [`Verdict::files`], when the finding sums up the status of files.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<usize>,
}

/// What a finding does to the outcome.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Effect {
    /// The outcome is [`Outcome::Fail`].
    Fail,
    /// The outcome is at best [`Outcome::Incomplete`].
    Incomplete,
    /// Nothing.
    Note,
}

impl Verdict {
    /// Whether a command was launched and did not exit with status 0. That is no part of the
    /// outcome.
    pub fn command_failed(&self) -> bool {
        self.subject
            .launch
            .as_ref()
            .is_some_and(|launch| !launch.succeeded())
    }
}

impl Finding {
    /// Whether it keeps the exit status from 0.
    pub(crate) fn matters(&self) -> bool {
        self.effect != Effect::Note || self.is(Code::CommandFailed)
    }

    pub(crate) fn new(effect: Effect, code: impl Named, message: impl Into<String>) -> Self {
        Self {
            code: code.as_str().to_owned(),
            effect,
            message: message.into(),
            files: Vec::new(),
        }
    }
}

impl File {
    pub(crate) fn path_bytes(&self) -> Vec<u8> {
        self.path_hex
            .as_ref()
            .and_then(|digits| hex::decode(digits).ok())
            .unwrap_or_else(|| self.path.clone().into_bytes())
    }

    /// The name and version of its package's source.
    pub(crate) fn source(&self) -> Option<(&str, &str)> {
        let package = self.package.as_ref()?;
        let source = self.source_package.as_deref().unwrap_or(&package.name);
        Some(
            source
                .split_once(" (")
                .map_or((source, &package.version), |(name, rest)| {
                    (name, rest.trim_end_matches(')'))
                }),
        )
    }

    /// Why it is not simply verified.
    pub(crate) fn cause(&self) -> Option<&str> {
        let is_stale = self.status == Status::Verified && self.blocking;
        let usual = self.reason().map(Reason::meaning);
        self.detail
            .as_deref()
            .or(usual)
            .or(is_stale.then_some("signed, but under metadata that is not current"))
    }

    /// What to do about a file that blocks.
    pub(crate) fn advice(&self) -> &str {
        match (&self.next_step, self.reason(), self.status) {
            (Some(particular), ..) => particular,
            (_, Some(reason), _) => reason.next_step(),
            (.., Status::Mismatch) if self.memory() == Some(MemoryState::Differs) => {
                AFTER_MEMORY_MISMATCH
            }
            (.., Status::Mismatch) => AFTER_FILE_MISMATCH,
            _ => "See the finding about that metadata.",
        }
    }

    /// For a file that blocks, the code of the finding that lists it.
    pub(crate) fn finding_code(&self) -> &str {
        match self.status {
            Status::Mismatch if self.memory() == Some(MemoryState::Differs) => {
                Code::MemoryMismatch.name()
            }
            Status::Mismatch => Code::FileMismatch.name(),
            _ => self.reason.as_deref().unwrap_or(Code::NotCurrent.name()),
        }
    }
}

impl Package {
    pub(crate) fn identity(&self) -> [&str; 3] {
        [&self.name, &self.version, &self.architecture]
    }
}

impl Summary {
    /// How many files a publisher or the reviewer stands behind. A pass needs at least one.
    pub(crate) fn approved(&self) -> usize {
        self.verified + self.locked + self.pinned
    }
}

impl Status {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Verified => "verified",
            Self::Locked => "locked",
            Self::Mismatch => "mismatch",
            Self::Pinned => "pinned",
            Self::Unverified => "unverified",
        }
    }
}

impl Effect {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Fail => "fail",
            Self::Incomplete => "incomplete",
            Self::Note => "note",
        }
    }
}

impl Outcome {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Incomplete => "incomplete",
            Self::Fail => "fail",
        }
    }
}

impl std::fmt::Display for Package {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {} ({})", self.name, self.version, self.architecture)
    }
}
