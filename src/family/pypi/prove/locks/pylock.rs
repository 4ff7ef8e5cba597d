//! `pylock.toml`, the format of PEP 751.

use super::outline::Outline;
use super::table::{Document, Table};
use super::{addresses, hashes, package};
use crate::messages::error::Result;
use crate::verify::trust::{LockedArchive, LockedPackage, Origin};

pub(super) fn recognises(outline: &Outline<'_>) -> bool {
    outline.has("", "lock-version")
}

pub(super) fn read(text: &str) -> Result<Vec<LockedPackage>> {
    let document = Document::parse(text)?;
    let top = document.top();
    top.check_format_version("lock-version", 1)?;
    let entries = top.tables("packages")?;
    entries.into_iter().map(read_package).collect()
}

fn read_package(entry: Table<'_>) -> Result<LockedPackage> {
    let name = entry.required_string("name")?;
    Ok(package(name, entry.string("version")?, origin(entry)?))
}

fn origin(entry: Table<'_>) -> Result<Origin> {
    check_one_kind_of_source(entry)?;
    if entry.has("vcs") {
        return Ok(Origin::Repository);
    }
    if let Some(directory) = entry.table("directory")? {
        return Ok(Origin::Folder(match directory.string("path")? {
            Some("") => ".".to_owned(),
            Some(path) => path.to_owned(),
            None => return Err(directory.missing("path")),
        }));
    }
    let mut files = entry.tables("wheels")?;
    files.extend(entry.table("sdist")?);
    files.extend(entry.table("archive")?);
    let archives = files
        .into_iter()
        .filter_map(|file| archive(file).transpose());
    archives.collect::<Result<_>>().map(Origin::Archives)
}

/// Installers refuse a package that has sources of two kinds, so neither of them is approved.
fn check_one_kind_of_source(entry: Table<'_>) -> Result<()> {
    let kinds = [
        entry.has("vcs"),
        entry.has("directory"),
        entry.has("archive"),
        entry.has("sdist") || entry.has("wheels"),
    ];
    if kinds.into_iter().filter(|present| *present).count() > 1 {
        return Err(entry.malformed("name", "the package has more than one kind of source"));
    }
    Ok(())
}

/// Gives `None` for a file without a hash.
fn archive(file: Table<'_>) -> Result<Option<LockedArchive>> {
    let Some(by_algorithm) = file.table("hashes")? else {
        return Ok(None);
    };
    let mut all_hashes = Vec::new();
    for algorithm in by_algorithm.keys() {
        let digits = by_algorithm.string(algorithm)?.unwrap_or_default();
        let hash = hashes::from_parts(algorithm, digits);
        all_hashes.push(hash.map_err(|error| by_algorithm.locate(algorithm, error))?);
    }
    let stated_name = file.string("name")?;
    let address = file.string("path")?.or(file.string("url")?);
    Ok(hashes::strongest(all_hashes).map(|hash| addresses::archive(hash, stated_name, address)))
}
