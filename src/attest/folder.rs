//! Finding the attestations in a folder.

use std::path::{Path, PathBuf};

use super::form::{Form, Sealed};
use crate::messages::error::{Error, Result};
use crate::verify::bundle::Bundle;

#[derive(Default)]
pub(crate) struct Folder {
    /// In the order of their names.
    pub(crate) attestations: Vec<PathBuf>,
    /// Files of JSON that are none.
    pub(crate) others: Vec<PathBuf>,
}

impl Folder {
    /// A file with an attestation's usual name is taken whatever it holds, so that damage shows.
    pub(crate) fn search(top: &Path) -> Result<Self> {
        let walk = walkdir::WalkDir::new(top)
            .follow_links(true)
            .sort_by_file_name()
            .into_iter();
        let mut found = Self::default();
        for entry in
            walk.filter_entry(|entry| !(entry.file_type().is_dir() && Bundle::is_at(entry.path())))
        {
            let entry = entry.map_err(|error| {
                Error::new(
                    format!("cannot list the attestations: {error}"),
                    "Check the folder, and try again.",
                )
            })?;
            let is_json =
                (entry.path().extension()).is_some_and(|end| end.eq_ignore_ascii_case("json"));
            if entry.file_type().is_dir() || !is_json {
                continue;
            }
            let path = entry.into_path();
            if Form::by_name_of(&path).is_some() || Sealed::load(&path).is_ok() {
                found.attestations.push(path);
            } else {
                found.others.push(path);
            }
        }
        Ok(found)
    }
}
