//! A temporary folder of the command's own, for a run that may be reused.
//!
//! Test runners number their folders by what earlier runs left in the shared one, so that no two runs
//! would find it the same.

use std::fs;
use std::path::{Path, PathBuf};

use super::Request;
use crate::collect::Footprint;
use crate::messages::error::{During, Result};

/// Its real path. There is none if the run is said to depend on `TMPDIR`.
pub(super) fn make(request: &Request<'_>) -> Result<Option<PathBuf>> {
    if request.watch.footprint != Footprint::Whole
        || request.variables.iter().any(|name| name == "TMPDIR")
    {
        return Ok(None);
    }
    let shared = std::env::temp_dir();
    let mut builder = tempfile::Builder::new();
    builder
        .prefix("run-")
        .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    let folder = builder
        .tempdir_in(&shared)
        .and_then(|folder| folder.keep().canonicalize());
    folder.map(Some).during("write in", &shared)
}

/// After a failure, whatever the command left there stays for whoever looks into that.
pub(super) fn remove(folder: &Path, has_succeeded: bool) {
    let _ = if has_succeeded {
        fs::remove_dir_all(folder)
    } else {
        fs::remove_dir(folder)
    };
}
