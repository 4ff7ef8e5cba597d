//! The files, folders and mirrors of evidence that the user names.

use std::fs;
use std::path::{Path, PathBuf};

use reqwest::Url;
use walkdir::{DirEntry, WalkDir};

use super::http::Failure;
use crate::messages::error::{During, Error, Result};
use crate::verify::bundle::{self, Bundle};

/// Whether a path can be walked.
pub(super) fn check(path: &Path) -> Result<()> {
    if path.to_string_lossy().contains("://") {
        return Err(Error::new(
            "evidence is read from a path here, not from an address",
            "Fetch from a repository with --mirror.",
        ));
    }
    if fs::metadata(path)
        .during("read evidence from", path)?
        .is_dir()
    {
        fs::read_dir(path).during("read evidence from", path)?;
    }
    Ok(())
}

/// Opens the bundles among the paths. A tar file without an observation is an archive like any other.
pub(crate) fn bundles_and_others(paths: &[PathBuf]) -> Result<(Vec<Bundle>, Vec<PathBuf>)> {
    let (mut bundles, mut others) = (Vec::new(), Vec::new());
    for path in paths {
        match Bundle::is_at(path).then(|| Bundle::open(path)) {
            Some(Err(error)) if path.is_dir() || has_observation(path) => return Err(error),
            Some(Ok(bundle)) => bundles.push(bundle),
            Some(Err(_)) | None => others.push(path.clone()),
        }
    }
    Ok((bundles, others))
}

fn has_observation(tar: &Path) -> bool {
    let search = || {
        let mut archive = tar::Archive::new(fs::File::open(tar).ok()?);
        let mut entries = archive.entries_with_seek().ok()?.map_while(Result::ok);
        entries
            .find(|entry| {
                entry
                    .path()
                    .is_ok_and(|path| path.ends_with(bundle::OBSERVATION))
            })
            .map(drop)
    };
    search().is_some()
}

/// Every regular file, in the order of their names. A path that cannot be opened is an error.
pub(crate) fn files_below(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        check(path)?;
        let entries = WalkDir::new(path)
            .follow_links(true)
            .sort_by_file_name()
            .into_iter()
            .flatten();
        files.extend(
            entries
                .filter(|entry| entry.file_type().is_file())
                .map(DirEntry::into_path),
        );
    }
    Ok(files)
}

/// The address in a `--mirror` of the form "FAMILY URL".
pub(crate) fn mirror_address(family: &str, line: &str) -> Result<Url> {
    let address = match line.split_whitespace().collect::<Vec<_>>()[..] {
        [first, address] if first.eq_ignore_ascii_case(family) => Url::parse(address).ok(),
        _ => None,
    };
    let is_usable = |url: &Url| ["http", "https", "file"].contains(&url.scheme());
    // The line can hold a password, so no message repeats it.
    address.filter(is_usable).ok_or_else(|| {
        Error::new(
            format!("--mirror needs one http, https or file address after \"{family}\""),
            format!("Give the repository in quotation marks: \"{family} URL\"."),
        )
    })
}

impl Failure {
    /// Says why a mirror did not give this file.
    pub(crate) fn about(self, file: &str) -> String {
        match self {
            Self::NotFound => format!("it has no {file}"),
            Self::Suspended => format!("it was not asked for {file}, after earlier failures"),
            Self::Other(why) => format!("{file}: {why}"),
        }
    }
}
