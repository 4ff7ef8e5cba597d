//! A job's footprint: the paths that it changed, and the state of those that it depended on.
//! `docs/reuse.md` has the user's view.
//!
//! Each call is seen before it runs, and may still fail. So the [`Recorder`] never believes that a
//! call has changed a path. It notes what lay there, and later looks whether that is still so.

mod calls;
mod interpreter;
mod recorder;
mod state;

use std::collections::BTreeMap;
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub(super) use self::recorder::Recorder;
use self::state::listing;
pub(crate) use self::state::{Dependency, Need, State, as_path};
use crate::verify::observation::SubjectPath;

/// What the supervisor reports of a footprint. All paths are absolute.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Recorded {
    /// The files that the job wrote and that still exist, by their real paths.
    pub(super) written: Vec<(SubjectPath, Writer)>,
    /// Whether some call that may have written a file could not be followed.
    pub(super) has_gaps: bool,
    /// The real paths at which the job made, changed or removed anything.
    pub(crate) changed: Vec<SubjectPath>,
    /// Those of them where something lay before the run, and nothing does now.
    pub(crate) removed: Vec<SubjectPath>,
    /// Those of them that it looked at before it changed them, perhaps to decide whether to.
    pub(crate) looked_at_first: Vec<SubjectPath>,
    pub(crate) dependencies: Vec<Dependency>,
    /// Why these are not all that the run depended on. It completes "the run was not kept: ...".
    pub(crate) obstacle: Option<String>,
}

/// The process that last opened a file for writing, and when.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Writer {
    pub(super) pid: u32,
    pub(super) at: Timestamp,
}

/// The names in a folder, each with a letter for its kind.
pub(crate) type Listing = BTreeMap<String, char>;

impl Recorded {
    /// Forgets what the job wrote below a folder.
    pub(super) fn leave_out(&mut self, folder: &Path) {
        self.written
            .retain(|(path, _)| !as_path(path).starts_with(folder));
        self.changed
            .retain(|path| !as_path(path).starts_with(folder));
    }
}
