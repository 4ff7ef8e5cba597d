//! rpm's database at one moment, in whichever folder and format the tree has it.

use std::collections::BTreeMap;
use std::io;

use rayon::prelude::*;

use super::row::{Installation, Row};
use super::{berkeley, ndb, sqlite};
use crate::family::installed::{
    self, Database, MergedFolders, NameFilter, OwnedFile, Stamp, Tree, if_present,
};
use crate::family::rpm::prove::DATABASE_FOLDERS;
use crate::resources::limits;
use crate::verify::observation::{Package, SubjectPath, split};

/// How often a database is read again because rpm wrote to it meanwhile.
const ATTEMPTS: usize = 3;

/// The newest first. A conversion can leave the older file behind.
const FORMATS: [(Format, &str); 3] = [
    (Format::Sqlite, "rpmdb.sqlite"),
    (Format::Ndb, "Packages.db"),
    (Format::Berkeley, "Packages"),
];

#[derive(Clone, Copy)]
enum Format {
    Sqlite,
    Ndb,
    Berkeley,
}

/// Whether a database in some format, or its log, would be read from this path.
pub(super) fn is_part(path: &[u8]) -> bool {
    let (folder, name) = split(path.strip_suffix(b"-wal").unwrap_or(path));
    folder.ends_with(b"/rpm/") && FORMATS.iter().any(|(_, known)| known.as_bytes() == name)
}

pub(super) struct RpmDatabase {
    file: DatabaseFile,
    stamps: [Option<Stamp>; 2],
    packages: Vec<Package>,
    /// In the order of `packages`.
    installations: Vec<Installation>,
    keys: Vec<String>,
    merged_folders: MergedFolders,
}

struct DatabaseFile {
    path: String,
    format: Format,
}

impl RpmDatabase {
    /// `None` if the tree has no database with a package in it.
    pub(super) fn read(tree: &dyn Tree) -> io::Result<Option<Self>> {
        for folder in DATABASE_FOLDERS {
            for (format, name) in FORMATS {
                let path = format!("{folder}/{name}");
                if let Some(database) = Self::read_file(DatabaseFile { path, format }, tree)? {
                    return Ok(Some(database));
                }
            }
        }
        Ok(None)
    }

    fn read_file(file: DatabaseFile, tree: &dyn Tree) -> io::Result<Option<Self>> {
        // The stamps come first, so that a change during the reading shows.
        let attempt = || (file.stamps(tree), file.rows(tree));
        let (mut stamps, mut rows) = attempt();
        for _ in 1..ATTEMPTS {
            if stamps != file.stamps(tree) {
                (stamps, rows) = attempt();
            }
        }
        let rows = rows?;
        limits::LIST
            .check(rows.len())
            .map_err(|_| io::Error::other(limits::LIST))?;
        let paths = limits::Budget::new(limits::DATABASE_PATHS);
        let rows: Vec<Row> = rows
            .into_par_iter()
            .map(|row| Row::parse(&row, &paths))
            .collect::<io::Result<_>>()?;

        let (mut by_identity, mut keys) = (BTreeMap::new(), Vec::new());
        for row in rows {
            match row {
                Row::Keys(armored) => keys.extend(armored),
                Row::Package(package, installation) => {
                    by_identity.insert(package.identity.clone(), (*package, installation));
                }
            }
        }
        let (packages, installations): (Vec<_>, _) = by_identity.into_values().unzip();
        Ok((!packages.is_empty()).then(|| Self {
            merged_folders: MergedFolders::of(tree),
            file,
            stamps,
            packages,
            installations,
            keys,
        }))
    }
}

impl DatabaseFile {
    fn log_path(&self) -> String {
        format!("{}-wal", self.path)
    }

    fn stamps(&self, tree: &dyn Tree) -> [Option<Stamp>; 2] {
        [&self.path, &self.log_path()].map(|path| tree.stamp(path.as_bytes()))
    }

    /// Empty if there is no such file.
    fn rows(&self, tree: &dyn Tree) -> io::Result<Vec<Vec<u8>>> {
        let read = |path: &str| {
            Ok::<_, io::Error>(if_present(tree.read(path.as_bytes()))?.map(|file| file.bytes))
        };
        let Some(bytes) = read(&self.path)?.filter(|bytes| !bytes.is_empty()) else {
            return Ok(Vec::new());
        };
        match self.format {
            Format::Sqlite => sqlite::rows(&bytes, read(&self.log_path())?.as_deref()),
            Format::Ndb => ndb::rows(&bytes),
            Format::Berkeley => berkeley::rows(&bytes),
        }
    }
}

impl Database for RpmDatabase {
    fn packages(&self) -> &[Package] {
        &self.packages
    }

    fn files(&self, filter: &NameFilter<'_>) -> Vec<Vec<OwnedFile>> {
        (self.packages.par_iter().zip(&self.installations))
            .map(|(package, installation)| {
                installation.files(package, filter, &self.merged_folders)
            })
            .collect()
    }

    fn is_current(&self, tree: &dyn Tree) -> bool {
        self.file.stamps(tree) == self.stamps
    }

    fn architecture(&self) -> Option<String> {
        installed::usual_architecture(&self.packages, "noarch")
    }

    fn left_out(&self) -> Vec<SubjectPath> {
        (self.packages.iter().zip(&self.installations))
            .flat_map(|(package, installation)| installation.left_out(package))
            .collect()
    }

    fn keys(&self) -> Vec<String> {
        self.keys.clone()
    }
}
