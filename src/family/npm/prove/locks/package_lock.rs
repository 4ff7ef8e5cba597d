//! `package-lock.json`, `npm-shrinkwrap.json` and `node_modules/.package-lock.json`.

use std::collections::HashSet;

use super::tree::Node;
use super::{addresses, at_line, integrity, json, malformed, package, split_name};
use crate::messages::error::{Error, Result};
use crate::verify::trust::LockedPackage;

pub(super) fn recognises(text: &str) -> bool {
    text.trim_start().starts_with('{') && text.contains("\"lockfileVersion\"")
}

pub(super) fn read(text: &str) -> Result<Vec<LockedPackage>> {
    refuse_lock_of_bun(text)?;
    let top = json::parse(text)?;
    let format_version = top.format_version(&[1, 2, 3])?;
    // Format 2 has both lists. Every npm that writes it installs from "packages".
    if top.get("packages").is_some() {
        return read_packages(&top);
    }
    if format_version > 1 {
        return Err(malformed(top.line, "\"packages\" is missing"));
    }
    let mut packages = Vec::new();
    read_dependencies(&top, &mut packages)?;
    Ok(packages)
}

/// Bun's lock also has a `lockfileVersion`, but only it has `workspaces` at the top.
fn refuse_lock_of_bun(text: &str) -> Result<()> {
    let is_sign = |line: &str| line == "  \"workspaces\": {";
    let Some(position) = text.lines().take(5).position(is_sign) else {
        return Ok(());
    };
    let error = Error::new(
        "this is a lock of Bun, which is not read",
        "Give a lock of npm, pnpm or Yarn 1.",
    );
    Err(at_line(position + 1, error))
}

/// Formats 2 and 3 have an entry for each folder, by its path from the lock.
fn read_packages(top: &Node) -> Result<Vec<LockedPackage>> {
    let entries = top.maps("packages")?;
    let mut packages = Vec::new();
    let mut linked_paths = HashSet::new();
    let mut project_folders = Vec::new();
    for (path, entry) in entries {
        match folder_name(path) {
            _ if path.is_empty() || is_in_another_tarball(entry, "inBundle") => {}
            None => project_folders.push((path, entry)),
            Some(name) if entry.is_true("link") => {
                let target = entry.text("resolved")?;
                let target = target.ok_or_else(|| malformed(entry.line, "a link has no target"))?;
                linked_paths.insert(target);
                packages.push(package(name, None, [], addresses::folder(target)));
            }
            Some(name) => packages.push(installed_package(name, entry)?),
        }
    }
    for (path, entry) in project_folders {
        if !linked_paths.contains(path) {
            let name = entry.text("name")?.unwrap_or_default();
            packages.push(package(name, None, [], addresses::folder(path)));
        }
    }
    Ok(packages)
}

/// What the project itself bundles has the same mark, and comes from a tarball of its own.
fn is_in_another_tarball(entry: &Node, mark: &str) -> bool {
    entry.is_true(mark) && entry.get("integrity").is_none()
}

/// The name under which a path is installed, or `None` if it is not in a `node_modules`.
fn folder_name(path: &str) -> Option<&str> {
    match path.rsplit_once("/node_modules/") {
        Some((_, name)) => Some(name),
        None => path.strip_prefix("node_modules/"),
    }
}

fn installed_package(folder_name: &str, entry: &Node) -> Result<LockedPackage> {
    let name = entry.text("name")?.unwrap_or(folder_name);
    let origin = addresses::origin(entry.text("resolved")?, integrity::of_entry(entry)?);
    Ok(package(name, entry.text("version")?, [folder_name], origin))
}

/// Format 1 nests its entries as the folders are nested.
fn read_dependencies(parent: &Node, packages: &mut Vec<LockedPackage>) -> Result<()> {
    for (folder_name, entry) in parent.maps("dependencies")? {
        if !is_in_another_tarball(entry, "bundled") {
            packages.push(dependency(folder_name, entry)?);
        }
        read_dependencies(entry, packages)?;
    }
    Ok(())
}

/// In format 1, `version` holds a version, an alias such as `npm:NAME@VERSION`, or an address.
fn dependency(folder_name: &str, entry: &Node) -> Result<LockedPackage> {
    // npm 5 and 6 can write `"resolved": false`.
    let resolved = entry
        .text("resolved")?
        .filter(|resolved| *resolved != "false");
    let written = entry.text("version")?;
    let alias = written.and_then(|written| split_name(written.strip_prefix("npm:")?));
    let (name, version, address) = match (alias, written) {
        (Some((name, version)), _) => (name, Some(version), resolved),
        (None, Some(address)) if address.contains(':') => (folder_name, None, Some(address)),
        (None, version) => (folder_name, version, resolved),
    };
    let origin = addresses::origin(address, integrity::of_entry(entry)?);
    Ok(package(name, version, [folder_name], origin))
}
