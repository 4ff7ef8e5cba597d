//! Where the machine's apt keeps its lists, archives, keys and sources.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::folder::Folder;
use super::source::Source;
use crate::verify::trust::Keyring;

pub(super) struct Places {
    /// The root that apt installs into.
    pub(super) root: PathBuf,
    /// The folder of configuration files.
    pub(super) configuration: PathBuf,
    pub(super) lists: PathBuf,
    archives: PathBuf,
    trusted: PathBuf,
    trusted_parts: PathBuf,
    sources: PathBuf,
    source_parts: PathBuf,
}

const ITEMS: [&str; 8] = [
    "Dir/d",
    "Dir::Etc::parts/d",
    "Dir::State::lists/d",
    "Dir::Cache::archives/d",
    "Dir::Etc::trusted/f",
    "Dir::Etc::trustedparts/d",
    "Dir::Etc::sourcelist/f",
    "Dir::Etc::sourceparts/d",
];

impl Places {
    /// Changes when apt's sources or lists do.
    pub(super) fn state(&self) -> String {
        let parts = fs::read_dir(&self.source_parts)
            .into_iter()
            .flatten()
            .flatten();
        let mut paths = Vec::from_iter(parts.map(|entry| entry.path()));
        paths.sort();
        paths.extend([self.sources.clone(), self.lists.clone()]);
        let changed_at = |path: &PathBuf| fs::metadata(path).and_then(|file| file.modified()).ok();
        format!(
            "{:?}",
            Vec::from_iter(paths.iter().map(|path| (path, changed_at(path))))
        )
    }

    /// `None` on a machine without apt. Each of `options` is `NAME=VALUE`, as for apt's `-o`.
    pub(super) fn find(options: &[String]) -> Option<Self> {
        let mut command = Command::new("apt-config");
        command
            .args(options.iter().flat_map(|option| ["-o", option]))
            .arg("shell")
            .stdin(Stdio::null());
        command.args(
            ITEMS
                .iter()
                .enumerate()
                .flat_map(|(position, item)| [format!("P{position}"), (*item).to_owned()]),
        );
        let output = String::from_utf8(
            command
                .output()
                .ok()
                .filter(|output| output.status.success())?
                .stdout,
        )
        .ok()?;
        let value = |position: usize| {
            let quoted = output.lines().find_map(|line| {
                line.strip_prefix(&format!("P{position}='"))?
                    .strip_suffix('\'')
            });
            PathBuf::from(quoted.unwrap_or_default().replace(r"'\''", "'"))
        };
        let [
            root,
            configuration,
            lists,
            archives,
            trusted,
            trusted_parts,
            sources,
            source_parts,
        ] = std::array::from_fn(value);
        Some(Self {
            root,
            configuration,
            lists,
            archives,
            trusted,
            trusted_parts,
            sources,
            source_parts,
        })
    }

    /// The lists, the cached archives and the keys that the sources name.
    pub(super) fn on_disk(&self) -> Folder {
        let mut files = self.key_files();
        files.extend(lists_in(&self.lists).chain(files_in(&self.archives)));
        Folder::of_files("apt's files on disk", files)
    }

    /// The address of a distribution's snapshot service: from apt's configuration, which has it
    /// since apt 2.7, or from the comments in the source files of Debian's container images.
    pub(super) fn snapshot_service(&self, distribution: &str) -> Option<String> {
        let settings = Command::new("apt-config")
            .args(["dump", "Acquire::Snapshots"])
            .stdin(Stdio::null())
            .output()
            .ok()?;
        let sources = files_in(&self.source_parts)
            .chain([self.sources.clone()])
            .filter_map(|path| fs::read_to_string(path).ok());
        let folder = if distribution == "ubuntu" {
            "/ubuntu/"
        } else {
            "/archive/debian/"
        };
        let is_time = |rest: &str| {
            rest.starts_with("@SNAPSHOTID@")
                || (rest.get(8..9) == Some("T") && rest.get(15..16) == Some("Z"))
        };
        [String::from_utf8_lossy(&settings.stdout).into_owned()]
            .into_iter()
            .chain(sources)
            .find_map(|text| {
                let mut words = text
                    .split([' ', '\n', '"'])
                    .filter_map(|word| word.split_once(folder));
                words
                    .find(|(base, rest)| {
                        base.starts_with("http") && !base.contains('@') && is_time(rest)
                    })
                    .map(|(base, _)| base.to_owned())
            })
    }

    pub(super) fn keys(&self) -> Keyring {
        Folder::of_files("", self.key_files()).keys()
    }

    /// apt tells nobody a source's Signed-By, so the source files are read for it. They are among
    /// the results themselves, since they can hold a key inline.
    fn key_files(&self) -> Vec<PathBuf> {
        let sources: Vec<PathBuf> = files_in(&self.source_parts)
            .chain([self.sources.clone()])
            .collect();
        let mut files: BTreeSet<PathBuf> = files_in(&self.trusted_parts)
            .chain([self.trusted.clone()])
            .collect();
        for source in sources
            .iter()
            .filter_map(|path| fs::read_to_string(path).ok())
        {
            let lines = source.lines().filter(|line| {
                line.to_lowercase().contains("signed-by") || line.starts_with([' ', '\t'])
            });
            let words = lines.flat_map(|line| line.split([' ', '\t', ',', '=', '[', ']']));
            files.extend(
                words
                    .filter(|word| word.starts_with('/'))
                    .map(PathBuf::from),
            );
        }
        files.into_iter().chain(sources).collect()
    }
}

pub(super) fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let paths: BTreeSet<PathBuf> = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect();
    paths.into_iter()
}

/// The metadata and package indexes among apt's lists.
pub(super) fn lists_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    files_in(folder).filter(|path| {
        path.file_name()
            .map(|name| name.to_string_lossy())
            .is_some_and(|name| name.contains("Release") || name.contains("_Packages"))
    })
}
