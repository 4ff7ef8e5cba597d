//! Who could have written the evidence, and what a launcher said of the process.

use serde::{Deserialize, Serialize};

use super::{Process, SubjectPath};
use crate::encoding::digest::Digest;
use crate::encoding::json::{self, is_false};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Custody {
    /// Every real, effective and saved id that a process of the subject had.
    #[serde(deserialize_with = "json::list")]
    pub(crate) subject_uids: Vec<u32>,
    #[serde(deserialize_with = "json::list")]
    pub(crate) subject_gids: Vec<u32>,
    /// A process of the subject held a capability.
    #[serde(default, skip_serializing_if = "is_false")]
    pub(crate) subject_capable: bool,
    /// A launched command wrote to the same standard output as the collector.
    #[serde(default, skip_serializing_if = "is_false")]
    pub(crate) shares_stdout: bool,
    /// Each folder that output was written to, and all that leads to it.
    #[serde(deserialize_with = "json::list")]
    pub(crate) output: Vec<Place>,
    /// The collector's executable, and all that leads to it.
    #[serde(deserialize_with = "json::list")]
    pub(crate) collector: Vec<Place>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Place {
    pub(crate) path: SubjectPath,
    pub(crate) uid: u32,
    pub(crate) gid: u32,
    pub(crate) mode: u32,
    /// It has an access control list, so the group's bits may apply to anybody.
    #[serde(default, skip_serializing_if = "is_false")]
    pub(crate) acl: bool,
}

/// A launcher's record of a process.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Expected {
    pub(crate) executable: Option<SubjectPath>,
    /// A name or a uid.
    pub(crate) user: Option<String>,
    pub(crate) start_time: Option<u64>,
    pub(crate) arguments_sha256: Option<Digest>,
}

impl Expected {
    /// One sentence for each way in which the process is another.
    pub(crate) fn differences(&self, process: &Process) -> Vec<String> {
        let canonical = |path: &SubjectPath| crate::verify::layout::canonical(&path.0);
        let user = process
            .user
            .clone()
            .unwrap_or_else(|| process.uid.to_string());
        let differ = |what: &str, expected: &dyn ToString, found: &dyn ToString| {
            let (expected, found) = (expected.to_string(), found.to_string());
            format!(
                "The {what} of process {} is {found}, and {expected} was expected.",
                process.pid
            )
        };
        [
            self.executable
                .as_ref()
                .filter(|path| canonical(path) != canonical(&process.executable))
                .map(|path| differ("executable", path, &process.executable)),
            self.user
                .as_ref()
                .filter(|name| **name != user && name.parse() != Ok(process.uid))
                .map(|name| differ("user", name, &user)),
            self.start_time
                .filter(|ticks| *ticks != process.start_time)
                .map(|ticks| differ("start time in ticks", &ticks, &process.start_time)),
            self.arguments_sha256
                .filter(|digest| *digest != process.arguments_sha256)
                .map(|digest| differ("argument digest", &digest, &process.arguments_sha256)),
        ]
        .into_iter()
        .flatten()
        .collect()
    }
}
