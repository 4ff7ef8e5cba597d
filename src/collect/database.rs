//! Hints from dpkg's database: which package claims which file. dpkg itself is never run.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, ErrorKind};

use jiff::Timestamp;
use rayon::prelude::*;

use super::rootfs::{self, RootFs};
use crate::chain::deb::layout::{self, DATABASE};
use crate::chain::deb::stanza::{Stanza, lines, stanzas};
use crate::chain::deb::{self, package};
use crate::observation::{Claim, File, Kind, Observation, Package, PackageId};

/// A package that has files on disk.
struct Installed {
    identity: PackageId,
    /// Fully unpacked, so that its files are this version's.
    whole: bool,
    /// Removed, with only its configuration left.
    removed: bool,
    conffiles: HashSet<Vec<u8>>,
    /// The stem of its files in a distroless image's `status.d`.
    distroless: Option<Vec<u8>>,
}

/// One file of one package.
struct Owned {
    /// Where it lies, with diversions applied and merged folders resolved.
    path: Vec<u8>,
    diverted_from: Option<Vec<u8>>,
    configuration: bool,
}

struct Database<'a> {
    root: &'a RootFs,
    packages: Vec<Installed>,
    /// From a path to where it is diverted, and by which package.
    diversions: HashMap<Vec<u8>, (Vec<u8>, Vec<u8>)>,
    /// The top-level folders that are links into `/usr` here.
    merged: Vec<&'static str>,
    /// The names in `info`, by their stem.
    info: HashMap<Vec<u8>, Vec<Vec<u8>>>,
}

/// Adds claims to the files of one root. `is_replaced` is asked about each file after the database
/// has been read.
pub(super) fn annotate(
    root: &RootFs,
    id: usize,
    observation: &mut Observation,
    is_replaced: impl Fn(&[u8], &File) -> bool,
) {
    let lost = |what: String, error: &io::Error| {
        format!("cannot read {what} in the root {}: {error}. Run as root, or repair the database.", root.path)
    };
    let database = match Database::read(root) {
        Ok(Some(database)) => database,
        Ok(None) => return,
        Err(error) => return observation.losses.push(lost("the package database".to_owned(), &error)),
    };
    observation.roots[id].family = Some(deb::FAMILY.to_owned());
    observation.roots[id].architecture = database.architecture();
    let lists: Vec<_> = database.packages.par_iter().map(|package| database.files_of(package)).collect();

    let mut by_path: HashMap<Vec<u8>, Vec<usize>> = HashMap::new();
    let mut replaced = Vec::new();
    for file in observation.files.iter().filter(|file| file.root == id && file.kind == Kind::Regular) {
        let path = observation.path_in_root(file);
        if file.replaced || is_replaced(path, file) {
            replaced.push((file.id, path.to_vec()));
        }
        by_path.entry(path.to_vec()).or_default().push(file.id);
    }
    let mut claims: Vec<(usize, usize, Claim)> = Vec::new();
    let mut missing = Vec::new();
    for (position, (installed, list)) in database.packages.iter().zip(&lists).enumerate() {
        if let Err(error) = list {
            observation.losses.push(lost(format!("the file list of {}", installed.identity), error));
        }
        for owned in list.iter().flat_map(|(files, _)| files) {
            let files = by_path.get(&owned.path);
            let claim = || Claim {
                package: 0,
                diverted_from: owned.diverted_from.as_deref().map(Into::into),
                configuration: owned.configuration,
                uncertain: !installed.whole,
            };
            claims.extend(files.into_iter().flatten().map(|file| (*file, position, claim())));
            if files.is_none()
                && installed.whole
                && observation.roots[id].unchecked.is_some()
                && root.find_link(&owned.path).is_err()
            {
                missing.push(owned.path.as_slice().into());
            }
        }
    }
    // A folder that the administrator moved behind a symlink gives its files another path. They
    // keep their claims, as if diverted.
    let claimed: HashSet<usize> = claims.iter().map(|(file, ..)| *file).collect();
    let mut strays: HashMap<&[u8], Vec<(&[u8], usize)>> = HashMap::new();
    for (path, file) in by_path
        .iter()
        .flat_map(|(path, files)| files.iter().map(move |file| (path, *file)))
        .filter(|(_, file)| !claimed.contains(file))
    {
        strays.entry(split(path).1).or_default().push((split(path).0, file));
    }
    for (position, owned) in lists.iter().enumerate().flat_map(|(position, list)| {
        list.iter().flat_map(|(files, _)| files).map(move |owned| (position, owned))
    }) {
        let (folder, name) = split(&owned.path);
        let Some(strays) = strays.get(name).filter(|_| root.find_direct(folder).is_err()) else { continue };
        for (_, file) in strays.iter().filter(|(real, _)| root.is_same(real, folder)) {
            let shipped = owned.diverted_from.as_ref().unwrap_or(&owned.path).as_slice();
            let uncertain = !database.packages[position].whole;
            claims.push((
                *file,
                position,
                Claim {
                    package: 0,
                    diverted_from: Some(shipped.into()),
                    configuration: owned.configuration,
                    uncertain,
                },
            ));
        }
    }
    // An upgrade often renames a library, and then nothing claims the old name. Its successor's
    // package is the place to look.
    for (file, path) in &replaced {
        observation.files[*file].replaced = true;
        if observation.files[*file].is_code() && !claims.iter().any(|(claimed, ..)| claimed == file) {
            let has_successor =
                |files: &[Owned]| files.iter().any(|owned| library_stem(&owned.path) == library_stem(path));
            let successors = lists
                .iter()
                .enumerate()
                .filter(|(_, list)| list.as_ref().is_ok_and(|(files, _)| has_successor(files)));
            claims.extend(
                successors
                    .map(|(position, _)| (*file, position, Claim { uncertain: true, ..Claim::default() })),
            );
        }
    }

    let mut ids: HashMap<usize, usize> = HashMap::new();
    for (file, position, claim) in claims {
        let package = *ids.entry(position).or_insert_with(|| {
            let package = observation.packages.len();
            observation.packages.push(Package {
                id: package,
                root: id,
                identity: database.packages[position].identity.clone(),
                installed_at: lists[position].as_ref().ok().and_then(|(_, written)| *written),
            });
            package
        });
        let (claim, claims) = (Claim { package, ..claim }, &mut observation.files[file].claims);
        if !claims.contains(&claim) {
            claims.push(claim);
        }
    }
    if let Some(unchecked) = &mut observation.roots[id].unchecked {
        missing.sort();
        missing.dedup();
        unchecked.missing = missing;
    }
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
    }));
    Ok(())
}

/// The folder, with its final slash, and the name in it.
fn split(path: &[u8]) -> (&[u8], &[u8]) {
    path.split_at(memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1))
}

/// The path up to where its last component begins to name a version or a type.
fn library_stem(path: &[u8]) -> &[u8] {
    let name = split(path).0.len();
    let end = path[name..]
        .windows(2)
        .position(|pair| pair[0] == b'.' || (pair[0] == b'-' && pair[1].is_ascii_digit()));
    &path[..end.map_or(path.len(), |end| name + end)]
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
            removed: state == "config-files",
            conffiles,
            distroless,
        })
    }
}

impl<'a> Database<'a> {
    /// `None` if the root has no database.
    fn read(root: &'a RootFs) -> io::Result<Option<Self>> {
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
            root,
            packages: packages.into_values().flatten().collect(),
            diversions,
            merged,
            info,
        }))
    }

    /// dpkg's own, or failing that the one that most packages have.
    fn architecture(&self) -> Option<String> {
        let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
        for PackageId { name, architecture, .. } in self.packages.iter().map(|package| &package.identity) {
            *counts.entry(architecture).or_default() += if name == "dpkg" { self.packages.len() } else { 1 };
        }
        counts.remove(package::ANY_ARCHITECTURE);
        counts.into_iter().max_by_key(|(_, count)| *count).map(|(architecture, _)| architecture.to_owned())
    }

    /// A package's files, and when their list was written.
    fn files_of(&self, package: &Installed) -> io::Result<(Vec<Owned>, Option<Timestamp>)> {
        let PackageId { name, architecture, .. } = &package.identity;
        let stem = [format!("{name}:{architecture}"), name.clone()]
            .into_iter()
            .find(|stem| self.info.contains_key(stem.as_bytes()))
            .unwrap_or_else(|| name.clone());
        let list = match &package.distroless {
            Some(stem) => in_database(&[b"status.d/", stem, b".md5sums"]),
            None => in_database(&[b"info/", stem.as_bytes(), b".list"]),
        };
        let (text, metadata) = match self.root.read(&list) {
            // Older distroless images list no files, and a removed package may have none left.
            Err(error)
                if error.kind() == ErrorKind::NotFound
                    && (package.distroless.is_some() || !package.whole) =>
            {
                return Ok((Vec::new(), None));
            }
            other => other?,
        };
        // A line of `md5sums` is 32 digits, two spaces and a path.
        let listed = unterminated(&text)
            .filter_map(|line| line.get(if package.distroless.is_some() { 34 } else { 0 }..));
        let mut files: Vec<Owned> =
            listed.map(|path| self.place(package, [b"/", &layout::relative(path)[..]].concat())).collect();
        let control_files = self
            .info
            .get(stem.as_bytes())
            .into_iter()
            .flatten()
            .filter(|file| package.whole && !file.ends_with(b".list"));
        files.extend(control_files.map(|file| Owned {
            path: in_database(&[b"info/", file]),
            diverted_from: None,
            configuration: false,
        }));
        Ok((files, metadata.modified().ok().and_then(|time| Timestamp::try_from(time).ok())))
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
