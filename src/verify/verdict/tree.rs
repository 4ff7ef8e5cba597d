//! What a verdict says of a root at rest, beside its files.

use serde::{Deserialize, Serialize};

use super::Package;

/// A symlink in a root at rest. One that differs from its package is also among the verdict's
/// files.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Link {
    /// A position in [`Subject::roots`](super::Subject::roots).
    pub root: usize,
    /// Where the link lies.
    pub path: String,
    /// The link's own text, which may be a relative path.
    pub target: String,
}

/// A path that a package ships, and that a root at rest lacks.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Missing {
    /// A position in [`Subject::roots`](super::Subject::roots).
    pub root: usize,
    /// Where the file should be.
    pub path: String,
    /// The package whose signed archive ships it. Absent if only the package database names the
    /// path.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub package: Option<Package>,
    /// Whether it stands in the way of a pass.
    pub blocking: bool,
    /// The policy's reason for excusing it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub excuse: Option<String>,
}
