//! Listing files, or counting them where a list would fill the screen.

use std::collections::BTreeMap;
use std::io;

use super::page::{DIM, PLAIN, Page};
use crate::messages::text::counted;
use crate::report::Detail;
use crate::report::facts::tally::{self, Standing};
use crate::report::facts::{file, locks};
use crate::verify::observation::RootKind;
use crate::verify::verdict::File;

/// Up to this many verified code files are listed unasked.
const FEW_VERIFIED: usize = 6;
/// Up to this many unverified data files of one kind are listed unasked.
const FEW_DATA_FILES: usize = 2;
/// Up to this many imported files that are accepted for one reason are listed unasked.
const FEW_IMPORTED: usize = 8;
/// A count names this many folders, and sums the others.
const MOST_FOLDERS: usize = 5;
/// A count names this many packages, and sums the others.
const MOST_PACKAGES: usize = 10;

impl<'a> Page<'a> {
    /// The wanted files, by path.
    pub(super) fn files(&self, wanted: impl Fn(&File) -> bool) -> Vec<&'a File> {
        let mut files: Vec<&File> = self
            .verdict
            .files
            .iter()
            .filter(|file| wanted(file))
            .collect();
        files.sort_by_key(|file| &file.path);
        files
    }

    /// The files that are not verified and do not block. Mapped code among them is listed, unless `--brief` is given.
    pub(super) fn accepted_files(&mut self) -> io::Result<()> {
        let files = self.files(|file| {
            !Standing::of(file).is_proved() && Standing::of(file) != Standing::Blocking
        });
        if !files.is_empty() {
            self.heading("Not verified, and not blocking")?;
        }
        // The groups that have code come first.
        let mut groups = Vec::from_iter(grouped(files, why_accepted));
        groups.sort_by_key(|(_, files)| !files.iter().any(|file| file.code));
        for (title, files) in groups {
            self.item(
                "  ",
                PLAIN,
                &format!("{title} ({})", counted(files.len(), "file")),
            )?;
            let (code, data): (Vec<&File>, Vec<&File>) = files.iter().partition(|file| file.code);
            match self.layout.detail {
                Detail::Brief => {}
                Detail::Usual if data.len() > FEW_DATA_FILES && code.is_empty() => {
                    self.item("    ", PLAIN, &tally::by_package(&data, MOST_PACKAGES))?;
                }
                Detail::Usual if data.len() > FEW_DATA_FILES => {
                    self.list_or_count_imported(&code, FEW_IMPORTED)?;
                    self.count_files("    ", "data file", &data)?;
                }
                Detail::Usual => self.list_or_count_imported(&files, FEW_IMPORTED)?,
                Detail::Full => self.list_files("    ", &files)?,
            }
        }
        Ok(())
    }

    /// An interpreter reads hundreds of modules. If there are more than `few`, they are counted by
    /// package or by folder.
    pub(super) fn list_or_count_imported(&mut self, files: &[&File], few: usize) -> io::Result<()> {
        let (imported, mapped): (Vec<&File>, Vec<&File>) =
            files.iter().partition(|file| file.imported);
        if imported.len() <= few {
            return self.list_files("    ", files);
        }
        self.list_files("    ", &mapped)?;
        let places = if imported.iter().all(|file| file.package.is_some()) {
            tally::by_package(&imported, MOST_PACKAGES)
        } else {
            tally::by_folder(&imported, MOST_FOLDERS)
        };
        self.item(
            "    ",
            PLAIN,
            &format!("{}: {places}", counted(imported.len(), "imported file")),
        )
    }

    /// Each lock, and below it the files that it approves.
    pub(super) fn locked_files(&mut self) -> io::Result<()> {
        let locks = locks::describe(self.verdict);
        if !locks.is_empty() {
            self.heading("Locked: approved by their hashes, and not by a signature")?;
        }
        for (position, lock) in locks.iter().enumerate() {
            self.item("  ", PLAIN, lock)?;
            let files = self.files(|file| {
                Standing::of(file) == Standing::Locked && file.lock == Some(position)
            });
            match self.layout.detail {
                Detail::Full => self.list_files("    ", &files)?,
                // A list of files knows no packages, and proves a file without a chain.
                Detail::Usual if files.iter().any(|file| file.chain.is_some()) => {
                    self.item("    ", PLAIN, &tally::by_package(&files, MOST_PACKAGES))?;
                }
                Detail::Usual | Detail::Brief => {}
            }
        }
        Ok(())
    }

    pub(super) fn verified_files(&mut self) -> io::Result<()> {
        let files = self.files(|file| Standing::of(file) == Standing::Verified);
        if files.is_empty() || self.layout.detail == Detail::Brief {
            return Ok(());
        }
        self.heading("Verified")?;
        if self.is_full() {
            return self.list_files("  ", &files);
        }
        let (code, data): (Vec<&File>, Vec<&File>) = files.iter().partition(|file| file.code);
        if code.len() <= FEW_VERIFIED {
            self.list_files("  ", &code)?;
        } else {
            self.count_files("  ", "code file", &code)?;
        }
        self.count_files("  ", "data file", &data)
    }

    /// "13 data files: 12 in libc-bin, 1 in libc6".
    fn count_files(&mut self, indent: &str, noun: &str, files: &[&File]) -> io::Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        let packages = tally::by_package(files, MOST_PACKAGES);
        self.item(
            indent,
            PLAIN,
            &format!("{}: {packages}", counted(files.len(), noun)),
        )
    }

    /// Names each package once, with its files beside it if they fit and below it if not.
    pub(super) fn list_files(&mut self, indent: &str, files: &[&File]) -> io::Result<()> {
        let mut unpackaged = Vec::new();
        let mut packages: Vec<(String, Vec<String>)> = Vec::new();
        for (package, files) in grouped(files.iter().copied(), |file| file.package.as_ref()) {
            let paths = files.iter().map(|file| self.path(file)).collect();
            match package {
                Some(package) => packages.push((package.to_string(), paths)),
                None => unpackaged = paths,
            }
        }
        for path in &unpackaged {
            self.line(&[(PLAIN, indent), (PLAIN, path)])?;
        }

        let name_width = packages
            .iter()
            .map(|(name, _)| name.len() + 2)
            .max()
            .unwrap_or(0);
        let paths = packages.iter().flat_map(|(_, paths)| paths);
        let path_width = paths.map(String::len).max().unwrap_or(0);
        let fits_beside = indent.len() + name_width + path_width <= self.layout.columns;
        for (name, paths) in &packages {
            if !fits_beside {
                self.line(&[(PLAIN, indent), (DIM, name)])?;
            }
            for (position, path) in paths.iter().enumerate() {
                let margin = match position {
                    _ if !fits_beside => "  ".to_owned(),
                    0 => format!("{name:<name_width$}"),
                    _ => " ".repeat(name_width),
                };
                self.line(&[(PLAIN, indent), (DIM, &margin), (PLAIN, path)])?;
            }
        }
        Ok(())
    }

    /// A path, with its root if that is a container among several roots.
    fn path(&self, file: &File) -> String {
        let roots = &self.verdict.subject.roots;
        let in_container = roots
            .get(file.root)
            .is_some_and(|root| root.is(RootKind::Container));
        if in_container && roots.len() > 1 {
            format!("{}  [root {}]", file.path, file.root)
        } else {
            file.path.clone()
        }
    }
}

fn why_accepted(file: &File) -> String {
    let reason = file.reason.as_deref().unwrap_or_default();
    match (Standing::of(file), &file.pin, &file.excuse) {
        (Standing::Pinned, Some(why), _) => format!("pinned: {why}"),
        (_, _, Some(why)) => {
            let writers = file::writers(file).map(|writers| format!("; {writers}"));
            format!(
                "unverified ({reason}), excused: {why}{}",
                writers.unwrap_or_default()
            )
        }
        _ => format!("unverified ({reason}), data that the policy does not require"),
    }
}

/// The files under each key, in the order in which they came.
pub(super) fn grouped<'a, Key: Ord>(
    files: impl IntoIterator<Item = &'a File>,
    key: impl Fn(&'a File) -> Key,
) -> BTreeMap<Key, Vec<&'a File>> {
    let mut groups: BTreeMap<Key, Vec<&File>> = BTreeMap::new();
    for file in files {
        groups.entry(key(file)).or_default().push(file);
    }
    groups
}
