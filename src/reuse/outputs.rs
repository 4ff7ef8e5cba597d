//! Keeping a run's declared outputs, and putting them back.

use std::collections::HashSet;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use walkdir::{DirEntry, WalkDir};

use super::Refusal;
use super::entry::{Blobs, Entry};
use crate::collect::launch::footprint::{Dependency, Need, State, as_path};
use crate::encoding::digest::Digest;
use crate::resources::disk;
use crate::verify::observation::SubjectPath;

/// One declared output as the run left it.
#[derive(Serialize, Deserialize)]
pub(super) struct Output {
    /// Its real path.
    pub(super) place: SubjectPath,
    /// By their paths from there, each folder before what it holds. The output itself has the empty path.
    items: Vec<(SubjectPath, Item)>,
}

#[derive(Serialize, Deserialize)]
enum Item {
    Folder {
        mode: u32,
    },
    File {
        mode: u32,
        sha256: Digest,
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

impl Output {
    pub(super) fn read(
        place: &Path,
        changed: &HashSet<&Path>,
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
                Item::File { mode, sha256 }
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

    /// Nothing is deleted to make room, and a file that the earlier run never met could change the result.
    pub(super) fn check_for_others(&self, own_places: &[PathBuf]) -> Result<(), Refusal> {
        let is_folder = |(path, item): &(SubjectPath, Item)| {
            (self.path_of(path), matches!(item, Item::Folder { .. }))
        };
        let known: HashSet<(PathBuf, bool)> = self.items.iter().map(is_folder).collect();
        for entry in walk(as_path(&self.place), own_places) {
            let entry = entry.map_err(|error| format!("an output cannot be listed: {error}"))?;
            // A link is replaced, whatever belongs in its place.
            let fits = |is_folder: bool| {
                (entry.path_is_symlink() || entry.file_type().is_dir() == is_folder)
                    && known.contains(&(entry.path().to_owned(), is_folder))
            };
            if !fits(true) && !fits(false) {
                return Err(format!(
                    "{} lies among the outputs, and the earlier run left no such thing",
                    entry.path().display()
                ));
            }
        }
        Ok(())
    }

    fn path_of(&self, item: &SubjectPath) -> PathBuf {
        as_path(&self.place)
            .join(as_path(item))
            .components()
            .collect()
    }

    /// The nearest folder that exists and is no link. It is on the same file system as the output.
    fn staging_place(&self) -> &Path {
        let is_folder = |path: &&Path| path.symlink_metadata().is_ok_and(|entry| entry.is_dir());
        as_path(&self.place)
            .ancestors()
            .find(is_folder)
            .unwrap_or(Path::new("/"))
    }
}

/// Everything is written aside first, so that a full disk changes nothing. Each file then takes its
/// place by one rename, which never writes through a link.
pub(super) fn restore(outputs: &[Output], entry: &Entry<'_>) -> io::Result<()> {
    // With one time for all, `make` finds none of them out of date.
    let now = SystemTime::now();
    let mut staged = Vec::new();
    for output in outputs.iter().filter(|output| !output.items.is_empty()) {
        let folder = disk::temporary(0o700).tempdir_in(output.staging_place())?;
        for (position, (_, item)) in output.items.iter().enumerate() {
            let aside = folder.path().join(position.to_string());
            match item {
                Item::File { mode, sha256 } => {
                    let mut file = File::create_new(aside)?;
                    file.write_all(entry.blob(*sha256).ok_or(io::ErrorKind::NotFound)?)?;
                    file.set_permissions(Permissions::from_mode(*mode))?;
                    file.set_modified(now)?;
                }
                Item::Link(target) => symlink(as_path(target), aside)?,
                Item::Folder { .. } | Item::LeftAlone => {}
            }
        }
        staged.push((output, folder));
    }
    let mut folders = Vec::new();
    for (output, aside) in staged {
        fs::create_dir_all(disk::folder_of(as_path(&output.place)))?;
        for (position, (path, item)) in output.items.iter().enumerate() {
            let path = output.path_of(path);
            match item {
                Item::File { .. } | Item::Link(_) => {
                    fs::rename(aside.path().join(position.to_string()), path)?
                }
                Item::Folder { mode } => {
                    make_folder(&path)?;
                    folders.push((path, *mode));
                }
                Item::LeftAlone => {}
            }
        }
    }
    // These come last, since a mode can forbid writing. Setting one needs ownership, so it is done only where needed.
    folders.retain(|(path, mode)| {
        path.metadata()
            .is_ok_and(|folder| folder.mode() & 0o7777 != *mode)
    });
    folders
        .into_iter()
        .rev()
        .try_for_each(|(path, mode)| fs::set_permissions(path, Permissions::from_mode(mode)))
}

fn make_folder(path: &Path) -> io::Result<()> {
    if path.is_symlink() {
        fs::remove_file(path)?;
    }
    fs::create_dir_all(path)
}
