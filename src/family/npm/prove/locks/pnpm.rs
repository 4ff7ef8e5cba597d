//! `pnpm-lock.yaml`. An importer is pnpm's word for a folder of the project that has dependencies.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::pnpm_keys::KeyStyle;
use super::tree::Node;
use super::{addresses, at_line, content_lines, integrity, malformed, package, yaml};
use crate::messages::error::Result;
use crate::resources::limits;
use crate::verify::trust::{LockedPackage, Origin};

const ROOT: &str = ".";

const DEPENDENCY_LISTS: [&str; 5] = [
    "dependencies",
    "devDependencies",
    "optionalDependencies",
    "configDependencies",
    "packageManagerDependencies",
];

/// pnpm writes the version first. A lock that was sorted or edited must still start as YAML does.
pub(super) fn recognises(text: &str) -> bool {
    let is_start = |line: &str| {
        let key = line.split_once(':').map(|(key, _)| key);
        line.starts_with("---")
            || line.starts_with("<<<<<<<")
            || key.is_some_and(|key| key.bytes().all(|byte| byte.is_ascii_alphabetic()))
    };
    content_lines(text)
        .next()
        .is_some_and(|(_, line)| is_start(line))
        && text
            .lines()
            .any(|line| line.starts_with("lockfileVersion:"))
}

pub(super) fn read(text: &str) -> Result<Vec<LockedPackage>> {
    let mut packages = Vec::new();
    for document in yaml::parse(text)? {
        packages.extend(read_document(&document)?);
    }
    Ok(packages)
}

fn read_document(top: &Node) -> Result<Vec<LockedPackage>> {
    let style = KeyStyle::of_format(top.format_version(&[5, 6, 9])?);
    let importers = top.maps("importers")?;
    let entries = top.maps("packages")?;

    let mut references = References {
        style,
        folder_names: HashMap::new(),
        links: BTreeSet::new(),
    };
    // Before format 9, a project without workspaces has its dependencies at the top.
    references.add_dependencies_of(top, ROOT)?;
    for (path, importer) in &importers {
        // The path is repeated for each link, so a long one would multiply.
        limits::NAME
            .check(path.len())
            .map_err(|error| at_line(importer.line, error))?;
        references.add_dependencies_of(importer, path)?;
    }
    for (_, dependant) in entries.iter().chain(&top.entries("snapshots")?) {
        references.add_dependencies_of(dependant, ROOT)?;
    }

    let mut packages = Vec::new();
    for (key, entry) in entries {
        let folder_names = references.folder_names.remove(key).unwrap_or_default();
        packages.push(read_package(style, key, entry, folder_names)?);
    }
    packages.extend(project_folders(&importers, &references.links));
    Ok(packages)
}

/// What the lists of dependencies say about the names under which things are installed.
struct References<'a> {
    style: KeyStyle,
    /// By the key of a package.
    folder_names: HashMap<&'a str, Vec<&'a str>>,
    /// The name of each link, and its target from the lock.
    links: BTreeSet<(&'a str, String)>,
}

impl<'a> References<'a> {
    /// The links of `dependant` start from the folder `base`.
    fn add_dependencies_of(&mut self, dependant: &'a Node, base: &str) -> Result<()> {
        for list in DEPENDENCY_LISTS {
            for (name, dependency) in dependant.entries(list)? {
                let reference = dependency.get("version").unwrap_or(dependency).as_text()?;
                if let Some(target) = reference.strip_prefix("link:") {
                    self.links.insert((name, joined(base, target)));
                } else {
                    let key = self.style.key_in_reference(reference);
                    self.folder_names.entry(key).or_default().push(name);
                }
            }
        }
        Ok(())
    }
}

fn read_package(
    style: KeyStyle,
    key: &str,
    entry: &Node,
    folder_names: Vec<&str>,
) -> Result<LockedPackage> {
    let (name_in_key, version_in_key) = style.name_and_version(key);
    let name = entry
        .text("name")?
        .or(name_in_key)
        .or(folder_names.first().copied());
    let name = name.ok_or_else(|| malformed(entry.line, "the package has no name"))?;
    let version = entry.text("version")?.or(version_in_key);
    Ok(package(name, version, folder_names, origin(entry)?))
}

fn origin(entry: &Node) -> Result<Origin> {
    let resolution = entry.get("resolution");
    let resolution =
        resolution.ok_or_else(|| malformed(entry.line, "\"resolution\" is missing"))?;
    match (resolution.text("type")?, resolution.text("directory")?) {
        (None, _) => {
            let hashes = integrity::of_entry(resolution)?;
            Ok(addresses::origin(resolution.text("tarball")?, hashes))
        }
        (Some("git"), _) => Ok(Origin::Repository),
        (Some("directory"), Some(path)) => Ok(addresses::folder(path)),
        // Any other type, such as a build of Node itself, is not the tarball of an npm package.
        (Some(_), _) => Ok(Origin::Archives(Vec::new())),
    }
}

/// Each link under its name, and without a name each importer that nothing links to.
fn project_folders(
    importers: &[(&str, &Node)],
    links: &BTreeSet<(&str, String)>,
) -> Vec<LockedPackage> {
    let linked_paths: HashSet<&str> = links.iter().map(|(_, path)| path.as_str()).collect();
    let unlinked = importers
        .iter()
        .filter(|(path, _)| *path != ROOT && !linked_paths.contains(path))
        .map(|(path, _)| ("", *path));
    let linked = links.iter().map(|(name, path)| (*name, path.as_str()));
    let folder = |(name, path)| package(name, None, [], addresses::folder(path));
    linked.chain(unlinked).map(folder).collect()
}

/// Joins two paths by their text, as pnpm took them apart.
fn joined(base: &str, target: &str) -> String {
    if target.starts_with('/') {
        return target.to_owned();
    }
    let mut parts = Vec::new();
    for part in base.split('/').chain(target.split('/')) {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => {
                parts.pop();
            }
            _ => parts.push(part),
        }
    }
    parts.join("/")
}
