//! `uv.lock`.

use super::outline::Outline;
use super::table::{Document, Table};
use super::{addresses, hashes, package};
use crate::messages::error::{Error, Result};
use crate::resources::limits;
use crate::verify::trust::{LockedArchive, LockedPackage, Origin};

/// A policy and a `Cargo.lock` also start with `version`, but have neither of the other keys.
pub(super) fn recognises(outline: &Outline<'_>) -> bool {
    let signs = [
        ("", "requires-python"),
        ("", "revision"),
        ("package", "wheels"),
        ("package", "sdist"),
    ];
    outline.has("", "version") && signs.iter().any(|(table, key)| outline.has(table, key))
}

pub(super) fn read(text: &str) -> Result<Vec<LockedPackage>> {
    let document = Document::parse(text)?;
    let top = document.top();
    top.check_format_version("version", 1)?;
    if top.has("distribution") {
        let error = Error::new(
            "the lock has the layout of an early preview of uv",
            "Run \"uv lock\" with a current uv.",
        );
        return Err(top.locate("distribution", error));
    }
    let entries = top.tables("package")?;
    entries.into_iter().map(read_package).collect()
}

fn read_package(entry: Table<'_>) -> Result<LockedPackage> {
    let name = entry.required_string("name")?;
    Ok(package(name, entry.string("version")?, origin(entry)?))
}

fn origin(entry: Table<'_>) -> Result<Origin> {
    let source = entry.table("source")?;
    let source = source.ok_or_else(|| entry.missing("source"))?;
    for kind in ["editable", "virtual", "directory"] {
        if let Some(path) = source.string(kind)? {
            return Ok(Origin::Folder(path.to_owned()));
        }
    }
    if source.has("git") {
        return Ok(Origin::Repository);
    }
    archives(entry, source).map(Origin::Archives)
}

fn archives(entry: Table<'_>, source: Table<'_>) -> Result<Vec<LockedArchive>> {
    // A source that is a URL or a path is one file, whose own entry need not repeat the address.
    let mut direct_address = source.string("url")?.or(source.string("path")?);
    let mut archives = Vec::new();
    for file in entry
        .tables("wheels")?
        .into_iter()
        .chain(entry.table("sdist")?)
    {
        let Some(hash) = file.string("hash")? else {
            continue;
        };
        let hash = hashes::prefixed(hash).map_err(|error| file.locate("hash", error))?;
        let address = match (file.string("url")?, file.string("path")?) {
            (Some(url), _) => Some(url.to_owned()),
            (None, Some(path)) => Some(path_from_lock(source, path)?),
            (None, None) => direct_address.take().map(str::to_owned),
        };
        let stated_name = file.string("filename")?;
        archives.push(addresses::archive(hash, stated_name, address.as_deref()));
    }
    Ok(archives)
}

/// Where the index is a folder, the path of a file starts from that folder.
fn path_from_lock(source: Table<'_>, path: &str) -> Result<String> {
    match source.string("registry")? {
        Some(folder) if !folder.is_empty() && !path.starts_with('/') => {
            // The folder is repeated for each file, so a long one would multiply.
            let checked = limits::NAME.check(folder.len());
            checked.map_err(|error| source.locate("registry", error))?;
            Ok(format!("{}/{path}", folder.trim_end_matches('/')))
        }
        _ => Ok(path.to_owned()),
    }
}
