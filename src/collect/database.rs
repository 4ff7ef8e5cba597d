//! Reading dpkg's database. dpkg itself is never run.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, ErrorKind};

use jiff::Timestamp;
use rayon::prelude::*;

use super::hashing::{self, Stamp};
use super::rootfs::{self, RootFs};
use crate::chain::deb::layout::{self, DATABASE};
use crate::chain::deb::package;
use crate::chain::deb::stanza::{Stanza, lines, stanzas};
use crate::observation::{Observation, Package, PackageId};

/// A package that has files on disk.
pub(super) struct Installed {
    pub(super) identity: PackageId,
    /// Fully unpacked, so that its files are this version's.
    pub(super) whole: bool,
    pub(super) source: Option<String>,
    /// When its list was written.
    pub(super) installed_at: Option<Timestamp>,
    /// The text of its list of files; empty until [`Database::load`].
    pub(super) list: io::Result<Vec<u8>>,
    /// Removed, with only its configuration left.
    removed: bool,
    conffiles: HashSet<Vec<u8>>,
    /// The stem of its files in a distroless image's `status.d`.
    distroless: Option<Vec<u8>>,
}

/// One file of one package.
pub(super) struct Owned {
    /// Where it lies, with diversions applied and merged folders resolved.
    pub(super) path: Vec<u8>,
    pub(super) diverted_from: Option<Vec<u8>>,
    pub(super) configuration: bool,
}

/// The database at one moment.
pub(super) struct Database {
    stamps: Vec<Option<Stamp>>,
    pub(super) packages: Vec<Installed>,
    /// From a path to where it is diverted, and by which package.
    diversions: HashMap<Vec<u8>, (Vec<u8>, Vec<u8>)>,
    /// The top-level folders that are links into `/usr` here.
    merged: Vec<&'static str>,
    /// The names in `info`, by their stem.
    info: HashMap<Vec<u8>, Vec<Vec<u8>>>,
}

/// Adds every installed package to an observation of one root.
pub(super) fn list_packages(root: &RootFs, observation: &mut Observation) -> io::Result<()> {
    let Some(database) = Database::read(root)? else { return Ok(()) };
    observation.roots[0].architecture = database.architecture();
    let installed = database.packages.into_iter().filter(|package| !package.removed).enumerate();
    observation.packages.extend(installed.map(|(id, package)| Package {
        id,
        root: 0,
        identity: package.identity,
        installed_at: None,
        source: None,
    }));
    Ok(())
}

/// The folder, with its final slash, and the name in it.
pub(super) fn split(path: &[u8]) -> (&[u8], &[u8]) {
    path.split_at(memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1))
}

fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}

fn in_database(parts: &[&[u8]]) -> Vec<u8> {
    [DATABASE.as_bytes(), b"/", &parts.concat()].concat()
}

fn unterminated(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    lines(text).map(|line| line.strip_suffix(b"\n").unwrap_or(line))
}

impl Installed {
    /// `None` for a package of which nothing is on disk.
    fn parse(stanza: Stanza<'_>, identity: PackageId, distroless: Option<Vec<u8>>) -> Option<Self> {
        let state =
            stanza.text("Status").and_then(|status| status.split_whitespace().nth(2)).unwrap_or("installed");
        // A line is a path, which may hold spaces, then a hash and perhaps flags.
        let path_of = |line: &[u8]| {
            let mut words: Vec<&[u8]> = line.trim_ascii().split(|byte| *byte == b' ').collect();
            while words.pop().is_some_and(|last| last == b"obsolete" || last == b"remove-on-upgrade") {}
            words.join(&b' ')
        };
        let conffiles = lines(stanza.field("Conffiles").unwrap_or_default()).map(path_of).collect();
        (state != "not-installed").then_some(Self {
            identity,
            whole: !matches!(state, "half-installed" | "config-files"),
            installed_at: None,
            source: stanza.text("Source").map(|source| crate::text::shortened(source, 200)),
            list: Ok(Vec::new()),
            removed: state == "config-files",
            conffiles,
            distroless,
        })
    }
}

/// Of all that dpkg changes when it changes a package.
fn stamps(root: &RootFs) -> Vec<Option<Stamp>> {
    let stamp = |name: &str| {
        Some(hashing::stamp(&root.find(&in_database(&[name.as_bytes()])).ok()?.metadata().ok()?))
    };
    ["status", "status.d", "updates", "diversions", "info"].map(stamp).into()
}

impl Database {
    /// With each package's list of files. `None` if the root has no database.
    pub(super) fn load(root: &RootFs) -> io::Result<Option<Self>> {
        let Some(mut database) = Self::read(root)? else { return Ok(None) };
        let lists: Vec<_> =
            database.packages.par_iter().map(|package| database.read_list(root, package)).collect();
        for (package, list) in database.packages.iter_mut().zip(lists) {
            package.installed_at = list.as_ref().ok().and_then(|(_, written)| *written);
            package.list = list.map(|(text, _)| text);
        }
        Ok(Some(database))
    }

    pub(super) fn is_still(&self, root: &RootFs) -> bool {
        stamps(root) == self.stamps
    }

    /// Whether it has this very installation of a package.
    pub(super) fn has(&self, package: &Installed) -> bool {
        let is_same = |own: &Installed| {
            own.whole && own.installed_at == package.installed_at && own.identity == package.identity
        };
        self.packages.iter().any(is_same)
    }

    fn read(root: &RootFs) -> io::Result<Option<Self>> {
        let stamps = stamps(root);
        let read = |parts: &[&[u8]]| {
            Ok::<_, io::Error>(if_present(root.read(&in_database(parts)))?.map(|(bytes, _)| bytes))
        };
        let list = |folder: &[u8]| {
            Ok::<_, io::Error>(
                if_present(root.find(&in_database(&[folder])).and_then(|folder| rootfs::names_in(&folder)))?
                    .unwrap_or_default(),
            )
        };
        let mut texts = Vec::from_iter(read(&[b"status"])?.map(|text| (text, None)));
        // While dpkg works, or after it was interrupted, its journal is newer than `status`.
        for name in list(b"updates")?.iter().filter(|name| name.iter().all(u8::is_ascii_digit)) {
            texts.extend(read(&[b"updates/", name])?.map(|text| (text, None)));
        }
        for name in list(b"status.d")?.into_iter().filter(|name| !name.ends_with(b".md5sums")) {
            texts.extend(read(&[b"status.d/", &name])?.map(|text| (text, Some(name))));
        }
        if texts.is_empty() {
            return Ok(None);
        }
        let mut packages = BTreeMap::new();
        for (text, distroless) in &texts {
            for (stanza, identity) in
                stanzas(text).filter_map(|stanza| Some((stanza, package::identity(stanza)?)))
            {
                packages.insert(
                    (identity.name.clone(), identity.architecture.clone()),
                    Installed::parse(stanza, identity, distroless.clone()),
                );
            }
        }

        let diversions = read(&[b"diversions"])?.unwrap_or_default();
        let diversions: Vec<&[u8]> = unterminated(&diversions).collect();
        let diversions = diversions
            .as_chunks()
            .0
            .iter()
            .map(|[from, to, by]| (from.to_vec(), (to.to_vec(), by.to_vec())))
            .collect();
        let is_merged =
            |name: &&str| root.is_same(format!("/{name}").as_bytes(), format!("/usr/{name}").as_bytes());
        let mut info: HashMap<Vec<u8>, Vec<Vec<u8>>> = HashMap::new();
        for name in list(b"info")? {
            info.entry(name[..memchr::memrchr(b'.', &name).unwrap_or(0)].to_vec()).or_default().push(name);
        }
        let merged = layout::MERGED.into_iter().filter(is_merged).collect();
        Ok(Some(Self {
            stamps,
            packages: packages.into_values().flatten().collect(),
            diversions,
            merged,
            info,
        }))
    }

    /// dpkg's own, or failing that the one that most packages have.
    pub(super) fn architecture(&self) -> Option<String> {
        let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
        for PackageId { name, architecture, .. } in self.packages.iter().map(|package| &package.identity) {
            *counts.entry(architecture).or_default() += if name == "dpkg" { self.packages.len() } else { 1 };
        }
        counts.remove(package::ANY_ARCHITECTURE);
        counts.into_iter().max_by_key(|(_, count)| *count).map(|(architecture, _)| architecture.to_owned())
    }

    /// What the names of a package's files in `info` begin with.
    fn stem(&self, package: &Installed) -> String {
        let PackageId { name, architecture, .. } = &package.identity;
        Some(format!("{name}:{architecture}"))
            .filter(|stem| self.info.contains_key(stem.as_bytes()))
            .unwrap_or_else(|| name.clone())
    }

    /// The text, and when it was written.
    fn read_list(&self, root: &RootFs, package: &Installed) -> io::Result<(Vec<u8>, Option<Timestamp>)> {
        let list = match &package.distroless {
            Some(stem) => in_database(&[b"status.d/", stem, b".md5sums"]),
            None => in_database(&[b"info/", self.stem(package).as_bytes(), b".list"]),
        };
        match root.read(&list) {
            Ok((text, metadata)) => {
                Ok((text, metadata.modified().ok().and_then(|time| Timestamp::try_from(time).ok())))
            }
            // Older distroless images list no files, and a removed package may have none left.
            Err(error)
                if error.kind() == ErrorKind::NotFound
                    && (package.distroless.is_some() || !package.whole) =>
            {
                Ok((Vec::new(), None))
            }
            Err(error) => Err(error),
        }
    }

    /// Each package's files; with `names`, only those that can lie under one of these last components.
    pub(super) fn files(&self, names: Option<&HashSet<&[u8]>>) -> Vec<Vec<Owned>> {
        let diverted = self.diversions.keys().map(|path| split(path).1);
        let names: Option<HashSet<&[u8]>> =
            names.map(|names| names.iter().copied().chain(diverted).collect());
        // Nearly every line can be turned away by its name's length and last byte, without hashing it.
        let sketch = |name: &[u8]| (name.len() % 64, 1_u64 << (name.last().unwrap_or(&0) % 64));
        let mut sketches = [0; 64];
        names.iter().flatten().map(|name| sketch(name)).for_each(|(row, bit)| sketches[row] |= bit);
        let is_wanted = |path: &&[u8]| {
            let (name, (row, bit)) = (split(path).1, sketch(split(path).1));
            names.as_ref().is_none_or(|names| sketches[row] & bit != 0 && names.contains(name))
        };
        let files_of = |package: &Installed| {
            // A line of `md5sums` is 32 digits, two spaces and a path.
            let listed = unterminated(package.list.as_deref().unwrap_or_default())
                .filter_map(|line| line.get(if package.distroless.is_some() { 34 } else { 0 }..));
            let listed = listed
                .filter(is_wanted)
                .map(|path| self.place(package, [b"/", &layout::relative(path)[..]].concat()));
            let control =
                self.info.get(self.stem(package).as_bytes()).into_iter().flatten().map(Vec::as_slice);
            let control = control
                .filter(is_wanted)
                .filter(|file| package.whole && package.list.is_ok() && !file.ends_with(b".list"));
            let own = |file: &[u8]| Owned {
                path: in_database(&[b"info/", file]),
                diverted_from: None,
                configuration: false,
            };
            listed.chain(control.map(own)).collect()
        };
        self.packages.par_iter().map(files_of).collect()
    }

    /// dpkg applies a diversion to the path as a package spells it, and to every package but the diverter.
    fn place(&self, package: &Installed, listed: Vec<u8>) -> Owned {
        let diverted = self
            .diversions
            .get(&listed)
            .filter(|(_, by)| *by != package.identity.name.as_bytes())
            .map(|(to, _)| to);
        let path = diverted.unwrap_or(&listed);
        let is_merged = layout::merged_folder(path.get(1..).unwrap_or_default())
            .is_some_and(|folder| self.merged.contains(&folder));
        Owned {
            path: if is_merged { layout::canonical(path) } else { path.clone() },
            configuration: package.conffiles.contains(&listed),
            diverted_from: diverted.map(|_| listed.clone()),
        }
    }
}
