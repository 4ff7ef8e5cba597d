//! Keeping a run's declared outputs, and telling whether they may be put back.

use std::collections::{HashMap, HashSet};
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use walkdir::{DirEntry, WalkDir};

use super::Refusal;
use super::entry::Blobs;
use crate::collect::launch::footprint::{Dependency, Need, State, as_path};
use crate::encoding::digest::Digest;
use crate::verify::observation::SubjectPath;

/// One declared output as the run left it.
#[derive(Serialize, Deserialize)]
pub(super) struct Output {
    /// Its real path.
    pub(super) place: SubjectPath,
    /// By their paths from there, each folder before what it holds. The output itself has the empty path.
    pub(super) items: Vec<(SubjectPath, Item)>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Item {
    Folder {
        mode: u32,
    },
    File {
        mode: u32,
        sha256: Digest,
        /// Whether the run looked there before it wrote, as `make` and `cp -n` do.
        looked_first: bool,
    },
    Link(SubjectPath),
    /// The run did not write it. It is a dependency, so that a later edit is never undone.
    LeftAlone,
}

fn name(path: &Path) -> SubjectPath {
    path.as_os_str().as_bytes().into()
}

/// What lies at and below a place, without following any link, and apart from distproof's own files.
fn walk(
    place: &Path,
    own_places: &[PathBuf],
) -> impl Iterator<Item = Result<DirEntry, walkdir::Error>> {
    let is_there = place.symlink_metadata().is_ok();
    let entries = WalkDir::new(place).follow_root_links(false).into_iter();
    let entries = entries.filter_entry(|entry| !own_places.iter().any(|own| own == entry.path()));
    entries.take_while(move |_| is_there)
}

impl Item {
    /// Whether another file lies in this one's place, which the command might not overwrite.
    fn might_be_spared(&self, path: &Path, now: &Metadata) -> bool {
        match self {
            Self::File {
                sha256,
                looked_first,
                ..
            } => {
                (*looked_first || now.permissions().readonly())
                    && !Digest::of_file(path).is_ok_and(|now| now == *sha256)
            }
            Self::Link(_) => true,
            Self::Folder { .. } | Self::LeftAlone => false,
        }
    }
}

impl Output {
    pub(super) fn read(
        place: &Path,
        [changed, looked_at_first]: [&HashSet<&Path>; 2],
        own_places: &[PathBuf],
        (blobs, dependencies): (&mut Blobs, &mut Vec<Dependency>),
    ) -> Result<Self, Refusal> {
        if place.is_symlink() {
            return Err(format!(
                "the output {} is a link, which would lead out of the declared paths",
                place.display()
            ));
        }
        let unreadable =
            |error: io::Error| format!("the output {} cannot be read: {error}", place.display());
        let mut items = Vec::new();
        for entry in walk(place, own_places) {
            let path = entry
                .map_err(io::Error::from)
                .map_err(unreadable)?
                .into_path();
            let entry = path.symlink_metadata().map_err(unreadable)?;
            let mode = entry.mode() & 0o7777;
            let item = if entry.is_dir() {
                Item::Folder { mode }
            } else if !path.ancestors().any(|made| changed.contains(made)) {
                let state = State::of(&path, &entry, true).map_err(unreadable)?;
                dependencies.push(Dependency {
                    path: name(&path),
                    state,
                    need: Need::Bytes,
                });
                Item::LeftAlone
            } else if entry.is_symlink() {
                Item::Link(name(&path.read_link().map_err(unreadable)?))
            } else if entry.is_file() {
                blobs.check_room_for(entry.len())?;
                let sha256 = blobs.add(fs::read(&path).map_err(unreadable)?)?;
                Item::File {
                    mode,
                    sha256,
                    looked_first: looked_at_first.contains(&*path),
                }
            } else {
                return Err(format!("the output {} is a special file", path.display()));
            };
            items.push((name(path.strip_prefix(place).unwrap_or(&path)), item));
        }
        Ok(Self {
            place: name(place),
            items,
        })
    }

    /// Whether each file has its bytes, and each item lies in a folder of this output that comes before it.
    pub(super) fn is_whole(&self, has_blob: impl Fn(Digest) -> bool) -> bool {
        let (mut folders, mut seen) = (HashSet::new(), HashSet::new());
        self.items.iter().all(|(path, item)| {
            let path = as_path(path);
            let is_in_place = path
                .components()
                .all(|part| matches!(part, Component::Normal(_)))
                && path.parent().is_none_or(|folder| folders.contains(folder))
                && seen.insert(path);
            match item {
                Item::Folder { .. } => _ = folders.insert(path),
                Item::File { sha256, .. } if !has_blob(*sha256) => return false,
                _ => {}
            }
            is_in_place
        })
    }

    /// Nothing is deleted to make room, and a file that the earlier run never met could change the
    /// result. `is_as_it_was` says whether the whole output is as that run found it.
    pub(super) fn check_what_lies_there(
        &self,
        own_places: &[PathBuf],
        is_as_it_was: impl Fn() -> bool,
    ) -> Result<(), Refusal> {
        let known = HashMap::<_, _>::from_iter(
            self.items
                .iter()
                .map(|(path, item)| (self.path_of(path), item)),
        );
        let mut edited = None;
        for entry in walk(as_path(&self.place), own_places) {
            let unlisted = |error: io::Error| format!("an output cannot be listed: {error}");
            let entry = entry.map_err(io::Error::from).map_err(unlisted)?;
            let (path, now) = (
                entry.path(),
                entry.path().symlink_metadata().map_err(unlisted)?,
            );
            match known.get(path) {
                // A link is replaced, whatever belongs in its place.
                Some(_) if now.is_symlink() => {}
                Some(Item::Folder { mode }) if now.is_dir() => {
                    if now.mode() & 0o7777 != *mode {
                        return Err(format!("the output {} has another mode", path.display()));
                    }
                }
                Some(item) if !now.is_dir() && !matches!(item, Item::Folder { .. }) => {
                    edited = edited
                        .or_else(|| item.might_be_spared(path, &now).then(|| path.to_owned()));
                }
                _ => {
                    return Err(format!(
                        "{} lies among the outputs, and the earlier run left no such thing",
                        path.display()
                    ));
                }
            }
        }
        match edited.filter(|_| !is_as_it_was()) {
            Some(path) => Err(format!(
                "the output {} was changed since, and the command might keep that",
                path.display()
            )),
            None => Ok(()),
        }
    }

    pub(super) fn path_of(&self, item: &SubjectPath) -> PathBuf {
        as_path(&self.place)
            .join(as_path(item))
            .components()
            .collect()
    }
}
