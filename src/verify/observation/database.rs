//! What a root's package database says. All of it is a hint.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Captured, InstalledFrom, Launcher, SubjectPath};
use crate::encoding::json::{self, is_false};

/// What tells one built package from another.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct PackageId {
    #[serde(deserialize_with = "json::name")]
    pub(crate) name: String,
    #[serde(deserialize_with = "json::name")]
    pub(crate) version: String,
    #[serde(deserialize_with = "json::name")]
    pub(crate) architecture: String,
}

impl PackageId {
    /// Whether only the architectures may differ.
    pub(crate) fn is_same_version(&self, other: &Self) -> bool {
        self.name == other.name && self.version == other.version
    }
}

impl fmt::Display for PackageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} ({})", self.name, self.version, self.architecture)
    }
}

/// A package as the root's database describes it: a hint.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[cfg_attr(test, schemars(!from))]
#[serde(from = "StoredPackage")]
pub(crate) struct Package {
    pub(crate) id: usize,
    pub(crate) root: usize,
    /// Its package family. If this is absent, it is that of its root's database.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) family: Option<String>,
    /// The folder in its root below which its archive was unpacked. If this is absent, it is the
    /// root itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) prefix: Option<SubjectPath>,
    #[serde(flatten)]
    pub(crate) identity: PackageId,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, schemars(with = "Option<crate::schema::Time>"))]
    pub(crate) installed_at: Option<Timestamp>,
    /// What it was built from, if that has another name or version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) source: Option<String>,
    /// What tells this build from others of the same version and architecture, such as `amd64v3`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) variant: Option<String>,
    /// The names of the packages whose files it may overwrite.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) replaces: Vec<String>,
    #[serde(default, skip_serializing_if = "State::is_installed")]
    pub(crate) state: State,
    /// The database has no list of its files.
    #[serde(default, skip_serializing_if = "is_false")]
    pub(crate) unlisted: bool,
    /// Only the files that the database lists were installed, and the others are absent by design.
    #[serde(default, skip_serializing_if = "is_false")]
    pub(crate) partial: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) installed_from: Option<InstalledFrom>,
    /// Those of its launchers that were observed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) launchers: Vec<Launcher>,
    /// The signed evidence that the database keeps of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    pub(crate) evidence: Option<Captured>,
    /// That evidence gives its files' SHA-512, and not their SHA-256.
    #[serde(default, skip_serializing_if = "is_false")]
    pub(crate) uses_sha512: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub(crate) enum State {
    /// Fully unpacked, so that its files are this version's.
    #[default]
    Installed,
    /// Half installed, or changed while it was observed. Its files may be another version's.
    Changing,
    /// Only its configuration is left.
    Removed,
}

impl State {
    pub(crate) fn is_installed(&self) -> bool {
        *self == Self::Installed
    }
}

impl Package {
    /// An installed package of which nothing more is known.
    pub(crate) fn new(id: usize, root: usize, identity: PackageId) -> Self {
        Self {
            id,
            root,
            family: None,
            prefix: None,
            identity,
            installed_at: None,
            source: None,
            variant: None,
            replaces: Vec::new(),
            state: State::Installed,
            unlisted: false,
            partial: false,
            installed_from: None,
            launchers: Vec::new(),
            evidence: None,
            uses_sha512: false,
        }
    }
}

/// Reading a flattened field would hold every unknown one in memory.
#[derive(Deserialize)]
struct StoredPackage {
    id: usize,
    root: usize,
    family: Option<String>,
    prefix: Option<SubjectPath>,
    #[serde(deserialize_with = "json::name")]
    name: String,
    #[serde(deserialize_with = "json::name")]
    version: String,
    #[serde(deserialize_with = "json::name")]
    architecture: String,
    installed_at: Option<Timestamp>,
    source: Option<String>,
    variant: Option<String>,
    #[serde(default, deserialize_with = "json::list")]
    replaces: Vec<String>,
    #[serde(default)]
    state: State,
    #[serde(default)]
    unlisted: bool,
    #[serde(default)]
    partial: bool,
    installed_from: Option<InstalledFrom>,
    #[serde(default, deserialize_with = "json::list")]
    launchers: Vec<Launcher>,
    evidence: Option<Captured>,
    #[serde(default)]
    uses_sha512: bool,
}

impl From<StoredPackage> for Package {
    fn from(stored: StoredPackage) -> Self {
        let StoredPackage {
            name,
            version,
            architecture,
            ..
        } = stored;
        Self {
            id: stored.id,
            root: stored.root,
            family: stored.family,
            prefix: stored.prefix,
            identity: PackageId {
                name,
                version,
                architecture,
            },
            installed_at: stored.installed_at,
            source: stored.source,
            variant: stored.variant,
            replaces: stored.replaces,
            state: stored.state,
            unlisted: stored.unlisted,
            partial: stored.partial,
            installed_from: stored.installed_from,
            launchers: stored.launchers,
            evidence: stored.evidence,
            uses_sha512: stored.uses_sha512,
        }
    }
}

/// The package database's word that a package owns a file.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Claim {
    pub(crate) package: usize,
    /// The path under which the package ships the file, when it lies elsewhere.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) diverted_from: Option<SubjectPath>,
    /// The package manager itself moved it there, and not a link in the place of a folder.
    #[serde(default, skip_serializing_if = "is_false")]
    pub(crate) by_diversion: bool,
    #[serde(default, skip_serializing_if = "is_false")]
    pub(crate) configuration: bool,
    /// The file may be from another version of the package, so this one cannot contradict it.
    #[serde(default, skip_serializing_if = "is_false")]
    pub(crate) uncertain: bool,
}

/// How a file compares with the checksum that the package database has for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub(crate) enum DatabaseSum {
    Agrees,
    Differs,
}

/// Tells the package manager to put a file somewhere else than its package says.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Diversion {
    pub(crate) from: SubjectPath,
    pub(crate) to: SubjectPath,
    /// The one package that it does not apply to.
    pub(crate) by: String,
}

/// A glob that tells the package manager which files to install. The last one that matches decides.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub(crate) enum PathFilter {
    Exclude(#[serde(deserialize_with = "json::name")] String),
    Include(#[serde(deserialize_with = "json::name")] String),
}

/// A package manager that a root uses, and that distproof does not understand.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct UnsupportedManager {
    #[serde(deserialize_with = "json::name")]
    pub(crate) name: String,
    /// The folder that it installs in.
    pub(crate) folder: SubjectPath,
}
