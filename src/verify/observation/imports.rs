//! What an observation records beyond mapped files, when imports are covered.

use serde::{Deserialize, Serialize};

use crate::encoding::json;

/// Says that the code which interpreters read is among the files, and counts as code. A verdict
/// repeats it unchanged, so this type is public.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Imports {
    /// What the collector changed for a launched command, so that it read source and no cached
    /// bytecode, by ways that can be watched. Each entry is a sentence.
    #[serde(default, deserialize_with = "json::list")]
    pub steered: Vec<String>,
}
