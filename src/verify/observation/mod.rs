//! The record of what was seen. `docs/formats.md` describes its JSON form.

mod captured;
mod custody;
mod database;
mod environment;
mod image;
mod imports;
mod launch;
mod path;
mod validate;

use std::borrow::Cow;
use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub(crate) use self::captured::Captured;
pub(crate) use self::custody::{Custody, Expected, Place};
pub(crate) use self::database::{
    Claim, DatabaseSum, Diversion, Package, PackageId, PathFilter, State, UnsupportedManager,
};
pub(crate) use self::environment::{InstallFolder, InstalledFrom, Launcher};
pub use self::image::Image;
pub use self::imports::Imports;
pub(crate) use self::launch::ending;
pub use self::launch::{
    Account, Capture, Content, Declared, Launch, Reused, Variables, Written, WrittenFile,
};
pub(crate) use self::path::{SubjectPath, below, split};
use crate::encoding::digest::Digest;
use crate::encoding::json::{self, is_false};

/// The feature in `requires` of an observation with [`Observation::entries`].
pub(crate) const ENTRIES: &str = "entries";
/// The feature in `requires` of an observation with [`Observation::imports`].
pub(crate) const IMPORTS: &str = "imports";
/// The feature of an observation whose command was not run again.
pub(crate) const REUSED: &str = "reused";
/// The feature in `requires` of an observation with packages that lie below a prefix.
pub(crate) const ENVIRONMENTS: &str = "environments";

/// Roots, packages and files refer to each other by `id`, which is the position in their list.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Observation {
    pub(crate) format_version: u32,
    /// Features that a reader must understand.
    #[serde(default, deserialize_with = "json::list")]
    pub(crate) requires: Vec<String>,
    pub(crate) subject: SubjectKind,
    pub(crate) collector: Collector,
    /// The name of the machine on which the collector ran, as its kernel gives it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) host: Option<String>,
    #[cfg_attr(test, schemars(with = "crate::schema::Time"))]
    pub(crate) started_at: Timestamp,
    #[cfg_attr(test, schemars(with = "crate::schema::Time"))]
    pub(crate) ended_at: Timestamp,
    /// Supplied by the operator; no observed fact.
    #[serde(default, deserialize_with = "json::map")]
    pub(crate) labels: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) launch: Option<Launch>,
    /// Present if the root at rest is that of a container image.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) image: Option<Image>,
    /// Absent if the code that interpreters read was not covered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) imports: Option<Imports>,
    /// Supplied by the operator, for each process to be held against.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) expected: Option<Expected>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) custody: Option<Custody>,
    #[serde(deserialize_with = "json::list")]
    pub(crate) roots: Vec<Root>,
    #[serde(default, deserialize_with = "json::list")]
    pub(crate) packages: Vec<Package>,
    #[serde(deserialize_with = "json::list")]
    pub(crate) processes: Vec<Process>,
    #[serde(deserialize_with = "json::files")]
    pub(crate) files: Vec<File>,
    /// At rest, all that is no regular file: links, folders and special files. Their ids follow the
    /// files'.
    #[serde(
        default,
        deserialize_with = "json::files",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub(crate) entries: Vec<File>,
    /// Under a launch with imports, the symlinks that led the job to its code. No folder in the
    /// `path` of one is a link, and its `target` is the real, absolute path of where it led.
    #[serde(
        default,
        deserialize_with = "json::files",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub(crate) followed_links: Vec<File>,
    #[serde(default, deserialize_with = "json::list")]
    pub(crate) skipped: Vec<Skipped>,
    /// What collection should have seen and did not. Any entry keeps the verdict from passing.
    #[serde(default, deserialize_with = "json::list")]
    pub(crate) losses: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub(crate) enum SubjectKind {
    /// The processes that were named.
    Processes,
    /// Every process that the collector could see.
    Host,
    /// A command that the collector ran, with all its descendants.
    Launch,
    /// A file system at rest.
    Root,
    /// Another collector's list.
    Supplied,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Collector {
    pub(crate) name: String,
    pub(crate) version: String,
    /// Of the collector's own executable.
    pub(crate) sha256: Option<Digest>,
    /// That it was built from; with `-dirty` if the sources differed from it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) commit: Option<String>,
    pub(crate) uid: Option<u32>,
}

/// A file system tree with its own package database.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Root {
    pub(crate) id: usize,
    pub(crate) kind: RootKind,
    /// Where the collector found it.
    pub(crate) path: SubjectPath,
    pub(crate) distribution: Option<Distribution>,
    /// The package family of its database; absent when it has none.
    pub(crate) family: Option<String>,
    pub(crate) architecture: Option<String>,
    /// What a walk at rest met beside regular files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) unchecked: Option<Unchecked>,
    /// Every diversion in its database. Absent if they were not recorded, and then only the
    /// database's lists say where a package's files lie.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) diversions: Option<Vec<Diversion>>,
    /// At rest, which files its package manager was told to leave out.
    #[serde(
        default,
        deserialize_with = "json::list",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub(crate) path_filters: Vec<PathFilter>,
    /// At rest, the files that its package manager says that it left out.
    #[serde(
        default,
        deserialize_with = "json::files",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub(crate) left_out: Vec<SubjectPath>,
    /// The public keys that its package manager holds, as text. They approve nothing.
    #[serde(
        default,
        deserialize_with = "json::list",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub(crate) keys: Vec<String>,
    #[serde(
        default,
        deserialize_with = "json::list",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub(crate) unsupported_managers: Vec<UnsupportedManager>,
    #[serde(
        default,
        deserialize_with = "json::list",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub(crate) install_folders: Vec<InstallFolder>,
    /// By family, why its database could not be read. Only families that a policy has to ask for
    /// are here; for any other, that is one of the observation's losses.
    #[serde(
        default,
        deserialize_with = "json::map",
        skip_serializing_if = "BTreeMap::is_empty"
    )]
    pub(crate) unread_databases: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub(crate) enum RootKind {
    /// The collector's own root.
    #[default]
    Host,
    /// The root of a chroot or of another mount namespace.
    Container,
    /// A folder that the subject used without entering it: its files' paths begin with `path`.
    Sysroot,
    /// A folder or a container image, read at rest.
    Folder,
    /// The machine on which a supplied list was made.
    Unknown,
}

/// What the root's `os-release` says of it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Distribution {
    #[serde(deserialize_with = "json::name")]
    pub(crate) id: String,
    #[serde(
        default,
        deserialize_with = "json::list",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub(crate) like: Vec<String>,
    pub(crate) codename: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) version: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Unchecked {
    pub(crate) symlinks: u64,
    /// Devices, FIFOs and sockets.
    pub(crate) special_files: u64,
    /// Paths that a package lists and that do not exist.
    #[serde(deserialize_with = "json::files")]
    pub(crate) missing: Vec<SubjectPath>,
    /// Mount points of the kernel's own file systems.
    #[serde(deserialize_with = "json::list")]
    pub(crate) mounts: Vec<SubjectPath>,
}

/// One program in one process. Under a launch, a process has an entry for each program that it ran.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Process {
    pub(crate) pid: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) parent: Option<u32>,
    /// Clock ticks after boot; with `boot_id` and `pid` it names one process for ever.
    pub(crate) start_time: u64,
    pub(crate) boot_id: String,
    #[cfg_attr(test, schemars(with = "crate::schema::Time"))]
    pub(crate) started_at: Timestamp,
    pub(crate) uid: u32,
    pub(crate) effective_uid: u32,
    pub(crate) user: Option<String>,
    pub(crate) executable: SubjectPath,
    pub(crate) arguments_sha256: Digest,
    /// The process rewrote its arguments while it was read.
    #[serde(default, skip_serializing_if = "is_false")]
    pub(crate) arguments_changed: bool,
    /// Which of LD_PRELOAD and LD_AUDIT were set; never their values.
    #[serde(
        default,
        deserialize_with = "json::list",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub(crate) loader_variables: Vec<String>,
    /// By another than the collector.
    #[serde(default, skip_serializing_if = "is_false")]
    pub(crate) traced: bool,
    pub(crate) root: usize,
    /// When the identity was read, before the files and after them.
    #[cfg_attr(test, schemars(with = "[crate::schema::Time; 2]"))]
    pub(crate) identified_at: [Timestamp; 2],
    #[serde(deserialize_with = "json::files")]
    pub(crate) mappings: Vec<Mapping>,
    pub(crate) anonymous_executable: AnonymousMemory,
    /// Under a launch, the status with which the process exited while it ran this program.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) exit_code: Option<i32>,
    /// Under a launch, the signal that ended it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) signal: Option<i32>,
}

/// All that one process maps of one file.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Mapping {
    pub(crate) file: usize,
    /// Each distinct set of permissions, as `maps` prints them.
    #[serde(deserialize_with = "json::list")]
    pub(crate) permissions: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct AnonymousMemory {
    pub(crate) regions: u64,
    pub(crate) bytes: u64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct File {
    pub(crate) id: usize,
    pub(crate) root: usize,
    pub(crate) path: SubjectPath,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) sha256: Option<Digest>,
    /// In hexadecimal digits. It is recorded only if the file's package is signed with that hash.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) sha512: Option<Box<str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) size: Option<u64>,
    /// Absent where nobody recorded it, which counts as code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) code: Option<bool>,
    /// Major and minor number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) device: Option<[u32; 2]>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) inode: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) mode: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) read_via: Option<ReadVia>,
    #[serde(default, skip_serializing_if = "Kind::is_regular")]
    pub(crate) kind: Kind,
    /// The text of a symlink.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) target: Option<SubjectPath>,
    /// In an image, the position among its `layers` of the one that brought it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) layer: Option<usize>,
    /// A `#!` script that a launched process executed. It counts as code, and is not mapped.
    #[serde(default, skip_serializing_if = "is_false")]
    pub(crate) script: bool,
    /// A launched process opened it to read it, and none mapped or executed it.
    #[serde(default, skip_serializing_if = "is_false")]
    pub(crate) imported: bool,
    /// If the launched job created or emptied it, the programs that opened it for writing.
    #[serde(
        default,
        deserialize_with = "json::list",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub(crate) written_by: Vec<SubjectPath>,
    /// The path no longer leads to the file that is mapped.
    #[serde(default, skip_serializing_if = "is_false")]
    pub(crate) replaced: bool,
    /// The inode's change time is after the start of a process that maps it.
    #[serde(default, skip_serializing_if = "is_false")]
    pub(crate) changed_since_start: bool,
    /// Why there is no hash.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) problem: Option<Problem>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) memory: Option<Memory>,
    #[serde(
        default,
        deserialize_with = "json::list",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub(crate) claims: Vec<Claim>,
    /// Recorded for files that signed evidence may not confirm.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) database_sum: Option<DatabaseSum>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ReadVia {
    /// The kernel's handle on the mapped inode.
    MapFiles,
    /// The kernel's handle on the process's executable.
    Executable,
    /// A descriptor that the process holds on the mapped inode.
    Descriptor,
    /// The path inside the root; for a mapping, after checking device and inode.
    Path,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Kind {
    #[default]
    Regular,
    /// A file that lives in memory under a name of the process's choice.
    MemoryFile,
    Device,
    Symlink,
    Folder,
    Fifo,
    Socket,
}

impl Kind {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Regular => "regular file",
            Self::MemoryFile => "memory-file",
            Self::Device => "device",
            Self::Symlink => "symlink",
            Self::Folder => "folder",
            Self::Fifo => "fifo",
            Self::Socket => "socket",
        }
    }

    fn is_regular(&self) -> bool {
        *self == Self::Regular
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Problem {
    Unreadable(String),
    ChangedWhileReading,
    /// Not hashed, since a launched process could write it through its mapping or it kept changing.
    Changing,
}

/// Executable pages against the hashed file, from best to worst. An offset is the file offset of
/// the first byte that differs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Memory {
    Equal,
    NotCompared,
    /// Only breakpoint instructions differ.
    Breakpoint(u64),
    /// Pages differ that the process has made writable.
    Rewritten(u64),
    Differs(u64),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Skipped {
    pub(crate) pid: u32,
    pub(crate) reason: String,
}

impl Distribution {
    pub(crate) fn is_like(&self, id: &str) -> bool {
        self.id == id || self.like.iter().any(|like| like == id)
    }
}

impl File {
    pub(crate) fn is_code(&self) -> bool {
        self.code.unwrap_or(true)
    }

    /// Whether the claimed version is the one that these bytes should be from.
    pub(crate) fn is_bound_to_version(&self, claim: &Claim) -> bool {
        !claim.uncertain && !self.replaced
    }

    /// The claim whose package's own checksum should fit these bytes.
    pub(crate) fn claim_with_checksum(&self) -> Option<&Claim> {
        let fits = |claim: &&Claim| self.is_bound_to_version(claim) && !claim.configuration;
        self.claims.iter().find(fits)
    }
}

impl Observation {
    /// An observation of nothing, by this program.
    pub(crate) fn empty(subject: SubjectKind, now: Timestamp) -> Self {
        Self {
            format_version: json::FORMAT_VERSION,
            requires: Vec::new(),
            subject,
            collector: Collector {
                name: env!("CARGO_PKG_NAME").to_owned(),
                version: env!("CARGO_PKG_VERSION").to_owned(),
                sha256: None,
                commit: None,
                uid: None,
            },
            host: None,
            started_at: now,
            ended_at: now,
            labels: BTreeMap::new(),
            launch: None,
            image: None,
            imports: None,
            expected: None,
            custody: None,
            roots: Vec::new(),
            packages: Vec::new(),
            processes: Vec::new(),
            files: Vec::new(),
            entries: Vec::new(),
            followed_links: Vec::new(),
            skipped: Vec::new(),
            losses: Vec::new(),
        }
    }

    /// Whether it records a root at rest whole: every entry, and every package of its database.
    pub(crate) fn has_entries(&self) -> bool {
        self.requires.iter().any(|feature| feature == ENTRIES)
    }

    /// The same observation with only some of its packages, and only the claims on those.
    /// `is_kept` has an answer for each package.
    pub(crate) fn with_packages(&self, is_kept: &[bool]) -> Cow<'_, Self> {
        if !is_kept.contains(&false) {
            return Cow::Borrowed(self);
        }
        let mut rest = self.clone();
        rest.packages.retain(|package| is_kept[package.id]);
        let mut new_ids = vec![0; is_kept.len()];
        for (id, package) in rest.packages.iter_mut().enumerate() {
            new_ids[package.id] = id;
            package.id = id;
        }
        let files = rest.files.iter_mut().chain(&mut rest.entries);
        for file in files.chain(&mut rest.followed_links) {
            file.claims.retain(|claim| is_kept[claim.package]);
            for claim in &mut file.claims {
                claim.package = new_ids[claim.package];
            }
        }
        Cow::Owned(rest)
    }

    /// The path with `./` in front, if it lies below a launch's working folder.
    pub(crate) fn in_working_folder(&self, path: &SubjectPath) -> Option<Vec<u8>> {
        let folder = self.launch.as_ref()?.working_folder.as_bytes();
        Some([b".", below(path.to_string().as_bytes(), folder)?].concat())
    }

    /// The canonical path at which the claiming package ships the file.
    pub(crate) fn shipped_path(&self, file: &File, claim: &Claim) -> Vec<u8> {
        let path = claim
            .diverted_from
            .as_ref()
            .map_or(self.path_in_root(file), |from| &from.0);
        crate::verify::layout::canonical(path)
    }

    /// The path at which the file's own root has it.
    pub(crate) fn path_in_root<'a>(&self, file: &'a File) -> &'a [u8] {
        let sysroot = self
            .roots
            .get(file.root)
            .filter(|root| root.kind == RootKind::Sysroot);
        sysroot
            .and_then(|root| below(&file.path.0, &root.path.0))
            .unwrap_or(&file.path.0)
    }
}

impl SubjectKind {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Processes => "processes",
            Self::Host => "host",
            Self::Launch => "launch",
            Self::Root => "root",
            Self::Supplied => "supplied",
        }
    }
}

impl RootKind {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Host => "host",
            Self::Container => "container",
            Self::Sysroot => "sysroot",
            Self::Folder => "folder",
            Self::Unknown => "unknown",
        }
    }
}
