//! `poetry.lock`. Format 2 lists files with each package, and format 1 in `[metadata.files]`.

use std::collections::HashMap;

use super::super::names::{normalised, normalised_version};
use super::outline::Outline;
use super::table::{Document, Table};
use super::{addresses, hashes, package};
use crate::messages::error::{Error, Result};
use crate::verify::trust::{LockedArchive, LockedPackage, Origin};

/// The second sign recognises a lock that was cut off before its metadata.
pub(super) fn recognises(outline: &Outline<'_>) -> bool {
    outline.has("metadata", "content-hash") || outline.has("package", "python-versions")
}

pub(super) fn read(text: &str) -> Result<Vec<LockedPackage>> {
    let document = Document::parse(text)?;
    let top = document.top();
    let metadata = top.table("metadata")?;
    let metadata = metadata.ok_or_else(|| top.missing("metadata"))?;
    check_layout(metadata)?;

    let entries = top.tables("package")?;
    let mut listed_apart = FilesListedApart::read(metadata, &entries)?;
    let mut packages = Vec::new();
    for entry in entries {
        let name = entry.required_string("name")?;
        let version = entry.required_string("version")?;
        let mut files = entry.tables("files")?;
        files.extend(listed_apart.take(name, version));
        packages.push(package(name, Some(version), origin(entry, &files)?));
    }
    Ok(packages)
}

fn check_layout(metadata: Table<'_>) -> Result<()> {
    if metadata.has("hashes") {
        let error = Error::new(
            "the lock is older than Poetry 1, and does not say which file has which hash",
            "Run \"poetry lock\" with a current Poetry.",
        );
        return Err(metadata.locate("hashes", error));
    }
    // The first locks of format 1 state no version.
    if metadata.has("lock-version") {
        metadata.check_format_version("lock-version", 2)?;
    }
    Ok(())
}

fn origin(entry: Table<'_>, files: &[Table<'_>]) -> Result<Origin> {
    let mut direct_address = None;
    if let Some(source) = entry.table("source")? {
        match source.string("type")? {
            Some("git" | "hg") => return Ok(Origin::Repository),
            Some("directory") => return Ok(Origin::Folder(source.required_string("url")?.into())),
            Some("file" | "url") => direct_address = source.string("url")?,
            // Any other source is an index, whose address is not that of a file.
            _ => {}
        }
    }
    let mut archives = Vec::new();
    for file in files {
        archives.extend(archive(*file, direct_address.take())?);
    }
    Ok(Origin::Archives(archives))
}

/// Gives `None` for a file without a hash.
fn archive(file: Table<'_>, address: Option<&str>) -> Result<Option<LockedArchive>> {
    let Some(hash) = file.string("hash")?.filter(|hash| !hash.is_empty()) else {
        return Ok(None);
    };
    let hash = hashes::prefixed(hash).map_err(|error| file.locate("hash", error))?;
    Ok(Some(addresses::archive(
        hash,
        file.string("file")?,
        address,
    )))
}

/// The files of `[metadata.files]`, by a package's name and version.
///
/// That table has one list for each name. Where a name is locked in several versions, the name of
/// each file tells which version it belongs to.
struct FilesListedApart<'a>(HashMap<String, HashMap<Versions, Vec<Table<'a>>>>);

#[derive(PartialEq, Eq, Hash)]
enum Versions {
    TheOnlyOne,
    OneOfSeveral(String),
}

impl<'a> FilesListedApart<'a> {
    fn read(metadata: Table<'a>, entries: &[Table<'a>]) -> Result<Self> {
        let mut by_name = HashMap::<String, HashMap<_, Vec<_>>>::new();
        let Some(lists) = metadata.table("files")? else {
            return Ok(Self(by_name));
        };
        let mut times_locked = HashMap::<String, usize>::new();
        for entry in entries {
            let name = normalised(entry.required_string("name")?);
            *times_locked.entry(name).or_default() += 1;
        }
        for written_name in lists.keys() {
            let name = normalised(written_name);
            let has_one_version = times_locked.get(&name) == Some(&1);
            let by_version = by_name.entry(name).or_default();
            for file in lists.tables(written_name)? {
                let versions = match addresses::name_and_version(file.required_string("file")?) {
                    _ if has_one_version => Versions::TheOnlyOne,
                    Some((_, version)) => Versions::OneOfSeveral(normalised_version(version)),
                    None => continue,
                };
                by_version.entry(versions).or_default().push(file);
            }
        }
        Ok(Self(by_name))
    }

    fn take(&mut self, name: &str, version: &str) -> Vec<Table<'a>> {
        let Some(by_version) = self.0.get_mut(&normalised(name)) else {
            return Vec::new();
        };
        by_version
            .remove(&Versions::TheOnlyOne)
            .or_else(|| by_version.remove(&Versions::OneOfSeveral(normalised_version(version))))
            .unwrap_or_default()
    }
}
