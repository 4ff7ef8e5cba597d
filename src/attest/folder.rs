//! Finding the attestations in a folder.

use std::io::Read;
use std::path::{Path, PathBuf};

use memchr::memmem;

use super::form::Form;
use crate::encoding::saved_text;
use crate::messages::error::{Error, Result};
use crate::resources::disk;

/// An envelope has one of these fields near its start, in whatever order a tool writes them.
const MARKS: [&str; 5] = [
    "\"payload\"",
    "\"payloadType\"",
    "\"signatures\"",
    "\"dsseEnvelope\"",
    "\"verificationMaterial\"",
];
const HEAD: u64 = 256;

/// In the order of their names, at any depth. A file counts by its name or by its first bytes, so
/// that neither another name nor damage hides one.
pub(crate) fn attestations_in(top: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in walkdir::WalkDir::new(top)
        .follow_links(true)
        .sort_by_file_name()
    {
        let entry = entry.map_err(|error| {
            Error::new(
                format!("cannot list the attestations: {error}"),
                "Check the folder, and try again.",
            )
        })?;
        // A bundle's blobs may be others' attestations, which are evidence and no verdicts.
        let is_a_blob = entry
            .path()
            .parent()
            .is_some_and(|folder| folder.ends_with(crate::verify::bundle::BLOBS));
        if entry.file_type().is_file() && !is_a_blob && could_be_one(entry.path()) {
            found.push(entry.into_path());
        }
    }
    Ok(found)
}

/// A file that cannot be read could be one too.
fn could_be_one(path: &Path) -> bool {
    let mut head = Vec::new();
    let read = disk::open_regular(path).and_then(|file| file.take(HEAD).read_to_end(&mut head));
    let head = saved_text::decode(&head);
    let has_a_mark = head.trim_ascii_start().starts_with(b"{")
        && MARKS
            .iter()
            .any(|mark| memmem::find(&head, mark.as_bytes()).is_some());
    Form::by_name_of(path).is_some() || read.is_err() || has_a_mark
}
