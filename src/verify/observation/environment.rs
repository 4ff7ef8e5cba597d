//! Hints about packages that are installed in an environment, such as a virtual one of Python's.

use serde::{Deserialize, Serialize};

use super::SubjectPath;
use crate::encoding::json;

/// A folder that an installer fills, and whose name does not show that.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct InstallFolder {
    #[serde(deserialize_with = "json::name")]
    pub(crate) family: String,
    pub(crate) path: SubjectPath,
}

/// A script that an installer wrote or changed, so that it starts a package's program.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Launcher {
    pub(crate) path: SubjectPath,
    /// The paths that the installer put into it. The family decides which ones it accepts.
    #[serde(deserialize_with = "json::list")]
    pub(crate) substitutions: Vec<String>,
}

/// What the installer says that it took in place of a published archive.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub(crate) enum InstalledFrom {
    /// It left the code in the project's folder, and only points there.
    Editable,
    /// It built the package on the machine.
    Source,
}
