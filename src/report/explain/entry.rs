//! Finding what a verdict has at the path that the user gave.

use serde::{Serialize, Serializer};

use crate::messages::error::{Error, Result};
use crate::messages::text;
use crate::verify::layout;
use crate::verify::reason::Reason;
use crate::verify::verdict::{File, Missing, Package, Status, Verdict};

/// What `explain` can speak about.
#[derive(Clone, Copy)]
pub(super) enum Entry<'a> {
    Observed(&'a File),
    /// A package ships it, and the root lacks it.
    Missing(&'a Missing),
}

impl<'a> Entry<'a> {
    pub(super) fn path(self) -> &'a str {
        match self {
            Self::Observed(file) => &file.path,
            Self::Missing(missing) => &missing.path,
        }
    }

    pub(super) fn package(self) -> Option<&'a Package> {
        match self {
            Self::Observed(file) => file.package.as_ref(),
            Self::Missing(missing) => missing.package.as_ref(),
        }
    }

    pub(super) fn observed(self) -> Option<&'a File> {
        match self {
            Self::Observed(file) => Some(file),
            Self::Missing(_) => None,
        }
    }
}

/// A missing file gets a `status` and a `reason`, so that a program can read both kinds alike.
impl Serialize for Entry<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct WithStatus<'a> {
            #[serde(flatten)]
            missing: &'a Missing,
            status: Status,
            reason: &'static str,
        }
        match self {
            Self::Observed(file) => file.serialize(serializer),
            Self::Missing(missing) => {
                let (status, reason) = (Status::Unverified, Reason::Missing.name());
                WithStatus {
                    missing,
                    status,
                    reason,
                }
                .serialize(serializer)
            }
        }
    }
}

/// The entries at a path, in either spelling of a merged `/usr`. If there is none, a relative path
/// stands for the one path that ends with it. Several entries can have one path, in different roots
/// or with different bytes.
pub(super) fn find<'a>(verdict: &'a Verdict, path: &[u8]) -> Result<Vec<Entry<'a>>> {
    // Paths are compared as the verdict shows them, with escapes for bytes that are not UTF-8.
    let shown = text::lossless(path);
    let exact = layout::canonical(shown.as_bytes());
    let mut found = matching(verdict, |own| layout::canonical(own.as_bytes()) == exact);
    if found.is_empty() && !path.starts_with(b"/") {
        let ending = [b"/", &layout::relative(shown.as_bytes())[..]].concat();
        found = matching(verdict, |own| own.as_bytes().ends_with(&ending));
    }
    let Some(first) = found.first() else {
        return Err(unknown(verdict, &shown));
    };
    if found.iter().any(|entry| entry.path() != first.path()) {
        let cause = format!("{shown} could be {}", some_paths(&found));
        return Err(Error::new(cause, "Give the whole path."));
    }
    Ok(found)
}

fn matching(verdict: &Verdict, fits: impl Fn(&str) -> bool) -> Vec<Entry<'_>> {
    let observed = verdict.files.iter().map(Entry::Observed);
    let missing = verdict.missing.iter().map(Entry::Missing);
    observed
        .chain(missing)
        .filter(|entry| fits(entry.path()))
        .collect()
}

/// Suggests files with a similar name, since users often give a library's symlink.
fn unknown(verdict: &Verdict, path: &str) -> Error {
    let name = file_name(path);
    let stem = name
        .split('.')
        .next()
        .filter(|stem| !stem.is_empty())
        .unwrap_or(name);
    let similar = matching(verdict, |own| file_name(own).starts_with(stem));
    let next_step = if similar.is_empty() {
        "`distproof replay --verbose` lists its files.".to_owned()
    } else {
        format!(
            "Symlinks are not followed. It has {}.",
            some_paths(&similar)
        )
    };
    Error::new(format!("the observation has no file {path}"), next_step)
}

fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

fn some_paths(entries: &[Entry<'_>]) -> String {
    text::some_of(entries.iter().map(|entry| entry.path()), 5)
}
