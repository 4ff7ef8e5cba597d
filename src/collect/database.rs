//! Reading dpkg's database. dpkg itself is never run.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::Metadata;
use std::io::{self, ErrorKind};

use jiff::Timestamp;
use rayon::prelude::*;

use super::hashing::{self, Stamp};
use super::rootfs::{self, RootFs};
use crate::family::deb::prove::control_files::DATABASE;
use crate::family::deb::prove::stanza::{Stanza, lines, stanzas};
use crate::family::deb::prove::{md5sums, package};
use crate::verify::layout;
use crate::verify::observation::{Diversion, Observation, Package, PackageId, State, split};

/// No real package replaces nearly so many others.
const MOST_REPLACED: usize = 2_000;

/// A package that has files on disk.
pub(super) struct Installed {
    pub(super) identity: PackageId,
    pub(super) state: State,
    source: Option<String>,
    variant: Option<String>,
    replaces: Vec<String>,
    /// When its list was written.
    installed_at: Option<Timestamp>,
    /// The text of its list of files, if it has one; absent until [`Database::load`].
    pub(super) list: io::Result<Option<Vec<u8>>>,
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
    let Some(database) = Database::read(root)? else {
        return Ok(());
    };
    observation.roots[0].architecture = database.architecture();
    let installed = database
        .packages
        .iter()
        .filter(|package| package.state != State::Removed)
        .enumerate();
    observation
        .packages
        .extend(installed.map(|(id, package)| Package {
            variant: package.variant.clone(),
            ..Package::new(id, 0, package.identity.clone())
        }));
    Ok(())
}

pub(super) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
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
        let state = stanza
            .text("Status")
            .and_then(|status| status.split_whitespace().nth(2))
            .unwrap_or("installed");
        // A line is a path, which may hold spaces, then a hash and perhaps flags.
        let path_of = |line: &[u8]| {
            let mut words: Vec<&[u8]> = line.trim_ascii().split(|byte| *byte == b' ').collect();
            while words
                .pop()
                .is_some_and(|last| last == b"obsolete" || last == b"remove-on-upgrade")
            {
            }
            words.join(&b' ')
        };
        let conffiles = lines(stanza.field("Conffiles").unwrap_or_default())
            .map(path_of)
            .collect();
        // "a (<< 2), b:any" names a and b.
        let replaces = stanza
            .text("Replaces")
            .into_iter()
            .flat_map(|relations| relations.split(','));
        let replaces =
            replaces.filter_map(|relation| relation.trim().split([' ', '(', ':']).next());
        Some(Self {
            identity,
            state: match state {
                "not-installed" => return None,
                "half-installed" => State::Changing,
                "config-files" => State::Removed,
                _ => State::Installed,
            },
            installed_at: None,
            source: stanza
                .text("Source")
                .map(|source| crate::messages::text::shortened(source, 200)),
            variant: package::variant(stanza),
            replaces: replaces
                .take(MOST_REPLACED)
                .map(str::to_ascii_lowercase)
                .collect(),
            list: Ok(None),
            conffiles,
            distroless,
        })
    }

    /// Whether its files should be there, and the database does not say which they are.
    pub(super) fn is_unlisted(&self) -> bool {
        matches!(self.list, Ok(None)) && self.state != State::Removed
    }

    pub(super) fn describe(&self, id: usize, root: usize) -> Package {
        Package {
            installed_at: self.installed_at,
            source: self.source.clone(),
            variant: self.variant.clone(),
            replaces: self.replaces.clone(),
            state: self.state,
            unlisted: self.is_unlisted(),
            ..Package::new(id, root, self.identity.clone())
        }
    }

    fn listed_paths(&self) -> Box<dyn Iterator<Item = &[u8]> + '_> {
        let list = self
            .list
            .as_ref()
            .ok()
            .and_then(Option::as_deref)
            .unwrap_or_default();
        match self.distroless {
            Some(_) => Box::new(md5sums(list).map(|(_, path)| path)),
            None => Box::new(unterminated(list)),
        }
    }
}

/// Of all that dpkg changes when it changes a package.
fn stamps(root: &RootFs) -> Vec<Option<Stamp>> {
    let stamp = |name: &str| {
        Some(hashing::stamp(
            &root
                .find(&in_database(&[name.as_bytes()]))
                .ok()?
                .metadata()
                .ok()?,
        ))
    };
    ["status", "status.d", "updates", "diversions", "info"]
        .map(stamp)
        .into()
}

impl Database {
    /// With each package's list of files. `None` if the root has no database.
    pub(super) fn load(root: &RootFs) -> io::Result<Option<Self>> {
        let Some(mut database) = Self::read(root)? else {
            return Ok(None);
        };
        let lists: Vec<_> = database
            .packages
            .par_iter()
            .map(|package| database.read_list(root, package))
            .collect();
        for (package, list) in database.packages.iter_mut().zip(lists) {
            let metadata = list
                .as_ref()
                .ok()
                .and_then(Option::as_ref)
                .map(|(_, metadata)| metadata);
            package.installed_at =
                metadata.and_then(|metadata| Timestamp::try_from(metadata.modified().ok()?).ok());
            package.list = list.map(|list| list.map(|(text, _)| text));
        }
        Ok(Some(database))
    }

    pub(super) fn is_still(&self, root: &RootFs) -> bool {
        stamps(root) == self.stamps
    }

    /// Whether it has this very installation of a package.
    pub(super) fn has(&self, package: &Installed) -> bool {
        // The packages are in the order of their names.
        let name = &package.identity.name;
        let from_name = &self.packages[self
            .packages
            .partition_point(|own| own.identity.name < *name)..];
        from_name
            .iter()
            .take_while(|own| own.identity.name == *name)
            .any(|own| {
                own.state == package.state
                    && own.installed_at == package.installed_at
                    && own.identity == package.identity
            })
    }

    pub(super) fn diversions(&self) -> Vec<Diversion> {
        let diversion = |(from, (to, by)): (&Vec<u8>, &(Vec<u8>, Vec<u8>))| Diversion {
            from: from.as_slice().into(),
            to: to.as_slice().into(),
            by: crate::messages::text::lossless(by),
        };
        let mut diversions: Vec<Diversion> = self.diversions.iter().map(diversion).collect();
        diversions.sort_by(|left, right| left.from.cmp(&right.from));
        diversions
    }

    /// The names of the packages that have a list of files and are not in `status`. dpkg leaves none.
    pub(super) fn forgotten_packages(&self) -> Vec<String> {
        let known: HashSet<&[u8]> = self
            .packages
            .iter()
            .map(|package| package.identity.name.as_bytes())
            .collect();
        let stems = self
            .info
            .values()
            .flatten()
            .filter_map(|name| name.strip_suffix(b".list"));
        let names = stems.filter_map(|stem| stem.split(|byte| *byte == b':').next());
        let mut forgotten: Vec<String> = names
            .filter(|name| !known.contains(name))
            .map(crate::messages::text::lossless)
            .collect();
        forgotten.sort();
        forgotten
    }

    fn read(root: &RootFs) -> io::Result<Option<Self>> {
        let stamps = stamps(root);
        let read = |parts: &[&[u8]]| {
            Ok::<_, io::Error>(if_present(root.read(&in_database(parts)))?.map(|(bytes, _)| bytes))
        };
        let list = |folder: &[u8]| {
            Ok::<_, io::Error>(
                if_present(
                    root.find(&in_database(&[folder]))
                        .and_then(|folder| rootfs::names_in(&folder)),
                )?
                .unwrap_or_default(),
            )
        };
        let mut texts = Vec::from_iter(read(&[b"status"])?.map(|text| (text, None)));
        // While dpkg works, or after it was interrupted, its journal is newer than `status`.
        for name in list(b"updates")?
            .iter()
            .filter(|name| name.iter().all(u8::is_ascii_digit))
        {
            texts.extend(read(&[b"updates/", name])?.map(|text| (text, None)));
        }
        for name in list(b"status.d")?
            .into_iter()
            .filter(|name| !name.ends_with(b".md5sums"))
        {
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
        let is_merged = |name: &&str| {
            root.is_same(
                format!("/{name}").as_bytes(),
                format!("/usr/{name}").as_bytes(),
            )
        };
        let mut info: HashMap<Vec<u8>, Vec<Vec<u8>>> = HashMap::new();
        for name in list(b"info")? {
            info.entry(name[..memchr::memrchr(b'.', &name).unwrap_or(0)].to_vec())
                .or_default()
                .push(name);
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
        for PackageId {
            name, architecture, ..
        } in self.packages.iter().map(|package| &package.identity)
        {
            *counts.entry(architecture).or_default() += if name == "dpkg" {
                self.packages.len()
            } else {
                1
            };
        }
        counts.remove(package::ANY_ARCHITECTURE);
        counts
            .into_iter()
            .max_by_key(|(_, count)| *count)
            .map(|(architecture, _)| architecture.to_owned())
    }

    /// What the names of a package's files in `info` begin with.
    fn stem(&self, package: &Installed) -> String {
        let PackageId {
            name, architecture, ..
        } = &package.identity;
        Some(format!("{name}:{architecture}"))
            .filter(|stem| self.info.contains_key(stem.as_bytes()))
            .unwrap_or_else(|| name.clone())
    }

    fn read_list(
        &self,
        root: &RootFs,
        package: &Installed,
    ) -> io::Result<Option<(Vec<u8>, Metadata)>> {
        let list = match &package.distroless {
            Some(stem) => in_database(&[b"status.d/", stem, b".md5sums"]),
            None => in_database(&[b"info/", self.stem(package).as_bytes(), b".list"]),
        };
        if_present(root.read(&list))
    }

    /// Each package's files; with `names`, only those that can lie under one of these last components.
    pub(super) fn files(&self, names: Option<&HashSet<&[u8]>>) -> Vec<Vec<Owned>> {
        let diverted = self.diversions.keys().map(|path| split(path).1);
        let names: Option<HashSet<&[u8]>> =
            names.map(|names| names.iter().copied().chain(diverted).collect());
        // Nearly every line can be turned away by its name's length and last byte, without hashing it.
        let sketch = |name: &[u8]| (name.len() % 64, 1_u64 << (name.last().unwrap_or(&0) % 64));
        let mut sketches = [0; 64];
        names
            .iter()
            .flatten()
            .map(|name| sketch(name))
            .for_each(|(row, bit)| sketches[row] |= bit);
        let is_wanted = |path: &&[u8]| {
            let (name, (row, bit)) = (split(path).1, sketch(split(path).1));
            names
                .as_ref()
                .is_none_or(|names| sketches[row] & bit != 0 && names.contains(name))
        };
        let files_of = |package: &Installed| {
            let listed = package
                .listed_paths()
                .filter(is_wanted)
                .map(|path| self.place(package, [b"/", &layout::relative(path)[..]].concat()));
            let control = self
                .info
                .get(self.stem(package).as_bytes())
                .into_iter()
                .flatten()
                .map(Vec::as_slice);
            let control = control
                .filter(is_wanted)
                .filter(|file| package.list.is_ok() && !file.ends_with(b".list"));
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
            path: if is_merged {
                layout::canonical(path)
            } else {
                path.clone()
            },
            configuration: package.conffiles.contains(&listed),
            diverted_from: diverted.map(|_| listed.clone()),
        }
    }
}
