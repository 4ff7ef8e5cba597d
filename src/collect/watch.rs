//! What an observation covers beyond mapped files.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Watch {
    /// The code that interpreters read. Under a launch, this implies `writes`.
    pub(crate) imports: bool,
    /// Which programs of a launched job wrote the files that it created.
    pub(crate) writes: bool,
    pub(crate) footprint: Footprint,
}

/// How much is recorded of the paths that a launched job uses, whether they are code or not.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Footprint {
    #[default]
    Nothing,
    /// The files that it writes. This changes nothing for the job, and decides nothing in a verdict.
    Written,
    /// Also all that it depends on, so that the run can be reused.
    Whole,
}

impl Watch {
    /// Whether any call that opens a file has to be watched.
    #[cfg(target_os = "linux")]
    pub(super) fn covers_opens(self) -> bool {
        self.imports || self.writes
    }
}
