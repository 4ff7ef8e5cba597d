//! Hints from apk's database. apk itself is never run, and the root's list of repositories is never read.

use std::collections::BTreeMap;
use std::io;

use super::prove::package::ANY_ARCHITECTURE;
use super::prove::records::{self, Record};
use super::prove::{DATABASE_FOLDERS, KNOWN_MIRRORS};
use crate::family::installed::{
    self, Database, Installed, MergedFolders, NameFilter, OwnedFile, Stamp, Tree, if_present,
};
use crate::messages::text;
use crate::resources::limits;
use crate::verify::layout;
use crate::verify::observation::{Distribution, Package, UnsupportedManager};

const KEYS_FOLDER: &[u8] = b"/etc/apk/keys/";
/// No real system comes near these.
const MOST_KEYS: usize = 64;
const LONGEST_KEY: usize = 4 << 10;

struct ApkDatabase {
    path: Vec<u8>,
    stamp: Option<Stamp>,
    packages: Vec<Package>,
    /// In the order of `packages`.
    records: Vec<Vec<u8>>,
    /// Whether it has packages of version 3, which are not among `packages`.
    has_version_3: bool,
    stated_architecture: Option<String>,
    keys: Vec<String>,
    merged_folders: MergedFolders,
}

impl Installed for super::Apk {
    fn database(&self, tree: &dyn Tree) -> io::Result<Option<Box<dyn Database>>> {
        Ok(ApkDatabase::read(tree)?.map(|database| Box::new(database) as _))
    }

    fn may_read(&self, path: &[u8]) -> bool {
        path.starts_with(b"/etc/apk/") || path.ends_with(b"/apk/db/installed")
    }

    fn unsupported_manager(&self, tree: &dyn Tree) -> Option<UnsupportedManager> {
        ApkDatabase::read(tree)
            .ok()??
            .has_version_3
            .then(|| UnsupportedManager {
                name: "APK 3".to_owned(),
                folder: b"/"[..].into(),
            })
    }

    fn is_used_by(&self, system: &Distribution) -> bool {
        KNOWN_MIRRORS
            .iter()
            .chain(&["chainguard"])
            .any(|id| system.is_like(id))
    }
}

impl ApkDatabase {
    /// `None` if the tree has no database.
    fn read(tree: &dyn Tree) -> io::Result<Option<Self>> {
        for folder in DATABASE_FOLDERS {
            let path = format!("{folder}/installed").into_bytes();
            // The stamp comes first, so that a change during the reading shows later.
            let stamp = tree.stamp(&path);
            if let Some(file) = if_present(tree.read(&path))? {
                return Self::parse(&file.bytes, path, stamp, tree).map(Some);
            }
        }
        Ok(None)
    }

    fn parse(
        text: &[u8],
        path: Vec<u8>,
        stamp: Option<Stamp>,
        tree: &dyn Tree,
    ) -> io::Result<Self> {
        let (mut by_identity, mut has_version_3) = (BTreeMap::new(), false);
        let paths = limits::Budget::new(limits::DATABASE_PATHS);
        records::each(text, |record| {
            // One long folder with many names must not fill the memory.
            let lengths = files_in(record).map(|(folder, name)| (folder.len() + name.len()) as u64);
            (paths.spend(lengths.sum())).map_err(|_| io::Error::other(limits::DATABASE_PATHS))?;
            let package = package_of(record)
                .ok_or_else(|| io::Error::other("a record of apk's has no name or version"))?;
            if is_of_version_3(record) {
                has_version_3 = true;
            } else if !is_virtual(record) {
                by_identity.insert(package.identity.clone(), (package, record.0.to_vec()));
            }
            limits::LIST
                .check(by_identity.len())
                .map_err(|_| io::Error::other(limits::LIST))
        })?;
        let (packages, records) = by_identity.into_values().unzip();
        let stated = tree.read(b"/etc/apk/arch").ok();
        let stated = stated.and_then(|file| {
            Some(text::shortened(
                str::from_utf8(&file.bytes)
                    .ok()?
                    .split_whitespace()
                    .next()?,
                64,
            ))
        });
        Ok(Self {
            path,
            stamp,
            packages,
            records,
            has_version_3,
            stated_architecture: stated,
            keys: keys_in(tree),
            merged_folders: MergedFolders::of(tree),
        })
    }

    fn files_of(&self, record: Record<'_>, filter: &NameFilter<'_>) -> Vec<OwnedFile> {
        let owned = |(folder, name): (&[u8], &[u8])| {
            let path = [b"/", &layout::relative(&[folder, b"/", name].concat())[..]].concat();
            OwnedFile {
                configuration: layout::is_in_configuration_folder(&path),
                path: self.merged_folders.place(&path),
                diverted_from: None,
            }
        };
        let files = files_in(record).filter(|(_, name)| filter.admits(name));
        files.map(owned).collect()
    }
}

/// Each `R` line names a file in the folder of the last `F` line.
fn files_in(record: Record<'_>) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut folder = &b""[..];
    record.fields().filter_map(move |(letter, value)| {
        if letter == b'F' {
            folder = value;
        }
        (letter == b'R').then_some((folder, value))
    })
}

impl Database for ApkDatabase {
    fn packages(&self) -> &[Package] {
        &self.packages
    }

    fn files(&self, filter: &NameFilter<'_>) -> Vec<Vec<OwnedFile>> {
        self.records
            .iter()
            .map(|record| self.files_of(Record(record), filter))
            .collect()
    }

    fn is_current(&self, tree: &dyn Tree) -> bool {
        tree.stamp(&self.path) == self.stamp
    }

    fn architecture(&self) -> Option<String> {
        let usual = || installed::usual_architecture(&self.packages, ANY_ARCHITECTURE);
        self.stated_architecture.clone().or_else(usual)
    }

    fn keys(&self) -> Vec<String> {
        self.keys.clone()
    }
}

fn package_of(record: Record<'_>) -> Option<Package> {
    let identity = record.identity()?;
    // A name may have a condition on the version after it.
    let replaced = record.get(b'r').unwrap_or_default().split_whitespace();
    let replaced = replaced.filter_map(|name| name.split(['<', '=', '>', '~']).next());
    Some(Package {
        source: record
            .get(b'o')
            .filter(|origin| *origin != identity.name)
            .map(|origin| text::shortened(origin, 200)),
        variant: record.checksum(),
        replaces: replaced.map(str::to_owned).collect(),
        ..Package::new(0, 0, identity)
    })
}

/// `apk add --virtual` makes a record that only holds dependencies. No package file ever existed.
fn is_virtual(record: Record<'_>) -> bool {
    matches!(record.get(b'S'), None | Some("0")) && record.get(b'R').is_none()
}

/// Such packages have SHA-256 sums. The database marks them `Q2`, or shortens them and sets the flag `S`.
fn is_of_version_3(record: Record<'_>) -> bool {
    record.fields().any(|(letter, value)| match letter {
        b'C' | b'Z' => value.starts_with(b"Q2"),
        b'f' => value.contains(&b'S'),
        _ => false,
    })
}

fn keys_in(tree: &dyn Tree) -> Vec<String> {
    let names = tree
        .list(KEYS_FOLDER)
        .unwrap_or_default()
        .into_iter()
        .take(MOST_KEYS);
    let files = names.filter_map(|name| tree.read(&[KEYS_FOLDER, &name].concat()).ok());
    let texts = files.filter_map(|file| String::from_utf8(file.bytes).ok());
    // A private key that was left there must not get into an observation.
    let is_public_key = |text: &String| {
        text.len() <= LONGEST_KEY && text.contains("PUBLIC KEY") && !text.contains("PRIVATE")
    };
    texts.filter(is_public_key).collect()
}
