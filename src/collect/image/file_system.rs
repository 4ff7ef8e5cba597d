//! An image's file system in memory: names and metadata, and where each file's content lies.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};

use super::layer::Hashed;
use crate::messages::error::Result;
use crate::resources::limits::{self, Budget};

/// The kernel follows no more links than this in one path.
const MOST_LINKS: usize = 40;

/// A position in [`FileSystem::entries`].
pub(super) type EntryId = usize;
pub(super) const ROOT: EntryId = 0;

/// An entry that has been removed stays in the lists, and no folder leads to it.
pub(super) struct FileSystem {
    pub(super) entries: Vec<Entry>,
    pub(super) inodes: Vec<Inode>,
    /// For the names that look-ups follow. Links can make one look-up very long.
    pub(super) steps: Budget,
}

/// One name in one folder.
pub(super) struct Entry {
    pub(super) parent: EntryId,
    /// A position in [`FileSystem::inodes`], which hard links share.
    pub(super) inode: usize,
    /// The position of the layer that brought it.
    pub(super) layer: usize,
    pub(super) name: Box<[u8]>,
    pub(super) children: BTreeMap<Box<[u8]>, EntryId>,
}

pub(super) struct Inode {
    pub(super) shape: Shape,
    pub(super) mode: u32,
    /// In seconds since 1970.
    pub(super) modified: Option<i64>,
}

pub(super) enum Shape {
    Regular(Stored),
    Folder,
    Symlink(Vec<u8>),
    Device,
    Fifo,
}

/// The content of a regular file.
#[derive(Clone, Copy)]
pub(super) struct Stored {
    /// A position among the image's distinct layers.
    pub(super) blob: usize,
    /// In the decompressed layer.
    pub(super) offset: u64,
    pub(super) size: u64,
    pub(super) hashed: Hashed,
}

/// Whether a look-up follows a link that is the last name of its path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LastLink {
    Follow,
    Keep,
}

/// The names of a path, with any `.` and `..`.
pub(super) fn names(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    path.split(|byte| *byte == b'/')
        .filter(|name| !name.is_empty())
}

impl FileSystem {
    pub(super) fn empty() -> Self {
        Self {
            entries: vec![Entry {
                parent: ROOT,
                inode: 0,
                layer: 0,
                name: Box::default(),
                children: BTreeMap::new(),
            }],
            inodes: vec![Inode::implied_folder()],
            steps: Budget::new(limits::IMAGE_STEPS),
        }
    }

    pub(super) fn inode(&self, entry: EntryId) -> &Inode {
        &self.inodes[self.entries[entry].inode]
    }

    pub(super) fn is_folder(&self, entry: EntryId) -> bool {
        matches!(self.inode(entry).shape, Shape::Folder)
    }

    pub(super) fn child(&self, folder: EntryId, name: &[u8]) -> Option<EntryId> {
        self.entries[folder].children.get(name).copied()
    }

    /// Whether neither the entry nor a folder above it has been replaced or deleted.
    pub(super) fn is_present(&self, mut entry: EntryId) -> Result<bool> {
        while entry != ROOT {
            self.steps.spend(1)?;
            let Entry { parent, name, .. } = &self.entries[entry];
            if self.child(*parent, name) != Some(entry) {
                return Ok(false);
            }
            entry = *parent;
        }
        Ok(true)
    }

    /// Looks a path up as the kernel does in a container: neither `..` nor a link leaves the root.
    pub(super) fn find(&self, path: &[u8], last_link: LastLink) -> io::Result<EntryId> {
        let mut ahead: Vec<&[u8]> = Vec::new();
        let (mut here, mut links) = (ROOT, 0);
        self.put_ahead(path, &mut ahead)?;
        while let Some(name) = ahead.pop() {
            if !self.is_folder(here) {
                return Err(ErrorKind::NotADirectory.into());
            }
            let next = match name {
                b"." => here,
                b".." => self.entries[here].parent,
                _ => self.child(here, name).ok_or(ErrorKind::NotFound)?,
            };
            match &self.inode(next).shape {
                Shape::Symlink(target) if last_link == LastLink::Follow || !ahead.is_empty() => {
                    links += 1;
                    if links > MOST_LINKS {
                        return Err(io::Error::other("too many levels of symbolic links"));
                    }
                    if target.starts_with(b"/") {
                        here = ROOT;
                    }
                    self.put_ahead(target, &mut ahead)?;
                }
                _ => here = next,
            }
        }
        Ok(here)
    }

    /// `ahead` has the next name last. A final slash demands a folder, as `/.` does.
    fn put_ahead<'a>(&self, path: &'a [u8], ahead: &mut Vec<&'a [u8]>) -> io::Result<()> {
        let before = ahead.len();
        ahead.extend(path.ends_with(b"/").then_some(&b"."[..]));
        ahead.extend(names(path).rev());
        (self.steps.spend((ahead.len() - before) as u64))
            .map_err(|_| io::Error::other(limits::IMAGE_STEPS))
    }

    /// The absolute path, in which no folder is a link.
    pub(super) fn path_of(&self, entry: EntryId) -> Vec<u8> {
        let upwards = std::iter::successors(Some(entry), |id| Some(self.entries[*id].parent));
        let mut names: Vec<&[u8]> = (upwards.take_while(|id| *id != ROOT))
            .map(|id| &*self.entries[id].name)
            .collect();
        names.reverse();
        [b"/", &names.join(&b'/')[..]].concat()
    }

    /// Every entry below the root, sorted by its path.
    pub(super) fn listing(&self) -> Result<Vec<(Vec<u8>, EntryId)>> {
        let all_names = Budget::new(limits::IMAGE_NAMES);
        let (mut listing, mut folders) = (Vec::new(), vec![(Vec::new(), ROOT)]);
        while let Some((folder_path, folder)) = folders.pop() {
            for (name, entry) in &self.entries[folder].children {
                let path = [&folder_path[..], b"/", name].concat();
                limits::IMAGE_PATH.check(path.len())?;
                all_names.spend(path.len() as u64)?;
                if self.is_folder(*entry) {
                    folders.push((path.clone(), *entry));
                }
                listing.push((path, *entry));
            }
        }
        listing.sort_unstable();
        Ok(listing)
    }
}

impl Inode {
    /// For a folder that has no member of its own in any layer.
    pub(super) fn implied_folder() -> Self {
        Self {
            shape: Shape::Folder,
            mode: 0o755,
            modified: None,
        }
    }
}
