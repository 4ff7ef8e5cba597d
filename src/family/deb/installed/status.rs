//! Which packages are installed, according to `status`, its journal `updates`, `status.d`, and
//! Chisel's manifest.
//!
//! `status.d` is not dpkg's. Distroless images have it in place of a database, with one stanza and
//! one file of MD5 sums for each package.

use std::collections::btree_map::Entry::{Occupied, Vacant};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;

use super::chisel::{self, Sliced};
use super::folder;
use crate::family::deb::prove::package;
use crate::family::deb::prove::stanza::{Stanza, lines, stanzas};
use crate::family::installed::{Content, Tree};
use crate::messages::text;
use crate::verify::observation::{Package, PackageId, State};

/// No real package replaces nearly so many others.
const MOST_REPLACED: usize = 2_000;

pub(super) struct Status {
    /// The packages that have files on disk, sorted by name and architecture.
    pub(super) records: Vec<Record>,
    pub(super) disputed: Disputed,
}

/// The names of the packages to which a second source gives another version or state.
#[derive(Default)]
pub(super) struct Disputed {
    pub(super) by_distroless: BTreeSet<String>,
    pub(super) by_chisel: BTreeSet<String>,
}

/// What a stanza says of one package.
pub(super) struct Record {
    pub(super) package: Package,
    pub(super) conffiles: HashSet<Vec<u8>>,
    pub(super) origin: Origin,
    /// The paths that Chisel installed of it.
    pub(super) sliced: Option<Content>,
}

/// Where a package's stanza stands. A name is that of its file in `status.d`.
pub(super) enum Origin {
    Dpkg,
    Distroless(Vec<u8>),
    /// In both places, which agree.
    Both(Vec<u8>),
    /// It has no stanza.
    Chisel,
}

/// By name and architecture. `None` stands for a package of which nothing is on disk.
type Records = BTreeMap<(String, String), Option<Record>>;

impl Status {
    /// `None` if the tree has none of the four.
    pub(super) fn read(tree: &dyn Tree) -> io::Result<Option<Self>> {
        let mut own = Vec::from_iter(folder::read(tree, &[b"status"])?);
        // While dpkg works, or after it was interrupted, its journal is newer than `status`.
        for name in folder::list(tree, b"updates")? {
            if name.iter().all(u8::is_ascii_digit) {
                own.extend(folder::read(tree, &[b"updates/", &name])?);
            }
        }
        let mut distroless = Vec::new();
        for name in folder::list(tree, b"status.d")? {
            if !name.ends_with(b".md5sums") {
                let file = folder::read(tree, &[b"status.d/", &name])?;
                distroless.extend(file.map(|file| (name, file)));
            }
        }
        let sliced = chisel::read(tree)?;
        if own.is_empty() && distroless.is_empty() && sliced.is_empty() {
            return Ok(None);
        }

        let mut records = Records::new();
        for file in &own {
            records.extend(records_in(&file.bytes));
        }
        let mut disputed = Disputed::default();
        for (name, file) in &distroless {
            add_distroless(name, &file.bytes, &mut records, &mut disputed.by_distroless);
        }
        for package in sliced {
            add_sliced(package, &mut records, &mut disputed.by_chisel);
        }
        Ok(Some(Self {
            records: records.into_values().flatten().collect(),
            disputed,
        }))
    }
}

/// A file in `status.d` can add a package, and never changes one that is known already. Otherwise
/// adding a file would be enough to hide a package.
fn add_distroless(
    name: &[u8],
    text: &[u8],
    records: &mut Records,
    disputed: &mut BTreeSet<String>,
) {
    for (key, record) in records_in(text) {
        match records.entry(key) {
            Vacant(place) => {
                let origin = Origin::Distroless(name.to_vec());
                place.insert(record.map(|record| Record { origin, ..record }));
            }
            Occupied(known) if version_and_state(known.get()) != version_and_state(&record) => {
                disputed.insert(known.key().0.clone());
            }
            Occupied(mut known) => {
                if let Some(known) = known.get_mut()
                    && matches!(known.origin, Origin::Dpkg)
                {
                    known.origin = Origin::Both(name.to_vec());
                }
            }
        }
    }
}

/// As a file in `status.d`, the manifest never changes a package that is known already. Some images
/// have both, since scanners read only dpkg's status.
fn add_sliced(
    Sliced { identity, list }: Sliced,
    records: &mut Records,
    disputed: &mut BTreeSet<String>,
) {
    match records.entry((identity.name.clone(), identity.architecture.clone())) {
        Vacant(place) => {
            place.insert(Some(Record {
                package: Package::new(0, 0, identity),
                conffiles: HashSet::new(),
                origin: Origin::Chisel,
                sliced: Some(list),
            }));
        }
        Occupied(known)
            if version_and_state(known.get()) != Some((&identity.version, State::Installed)) =>
        {
            disputed.insert(identity.name);
        }
        Occupied(mut known) => {
            if let Some(known) = known.get_mut() {
                known.sliced = Some(list);
            }
        }
    }
}

fn version_and_state(record: &Option<Record>) -> Option<(&str, State)> {
    let package = &record.as_ref()?.package;
    Some((&package.identity.version, package.state))
}

fn records_in(text: &[u8]) -> impl Iterator<Item = ((String, String), Option<Record>)> {
    stanzas(text).filter_map(|stanza| {
        let identity = package::identity(stanza)?;
        let key = (identity.name.clone(), identity.architecture.clone());
        Some((key, record(stanza, identity)))
    })
}

/// `None` for a package of which nothing is on disk.
fn record(stanza: Stanza<'_>, identity: PackageId) -> Option<Record> {
    // The field has three words: what is wanted, an error flag, and the state.
    let status = stanza.text("Status").unwrap_or_default();
    let state = match status.split_whitespace().nth(2) {
        Some("not-installed") => return None,
        Some("half-installed") => State::Changing,
        Some("config-files") => State::Removed,
        _ => State::Installed,
    };
    let package = Package {
        state,
        source: stanza
            .text("Source")
            .map(|source| text::shortened(source, 200)),
        variant: package::variant(stanza),
        replaces: names_in_relations(stanza.text("Replaces")),
        ..Package::new(0, 0, identity)
    };
    Some(Record {
        package,
        conffiles: lines(stanza.field("Conffiles").unwrap_or_default())
            .map(conffile_path)
            .collect(),
        origin: Origin::Dpkg,
        sliced: None,
    })
}

/// `a (<< 2), b:any` names a and b.
fn names_in_relations(field: Option<&str>) -> Vec<String> {
    field
        .into_iter()
        .flat_map(|relations| relations.split(','))
        .filter_map(|relation| relation.trim().split([' ', '(', ':']).next())
        .take(MOST_REPLACED)
        .map(str::to_ascii_lowercase)
        .collect()
}

/// A line is a path, which may hold spaces, then a hash and perhaps flags.
fn conffile_path(line: &[u8]) -> Vec<u8> {
    let is_flag = |word: &[u8]| word == b"obsolete" || word == b"remove-on-upgrade";
    let words: Vec<&[u8]> = line.trim_ascii().split(|byte| *byte == b' ').collect();
    let hash = words.iter().rposition(|word| !is_flag(word));
    words[..hash.unwrap_or(0)].join(&b' ')
}
