//! Applying one layer after another, by the OCI image specification and as umoci unpacks them.

use std::collections::BTreeMap;

use super::damage::damaged;
use super::file_system::{Entry, EntryId, FileSystem, Inode, ROOT, Shape, Stored, names};
use super::layer::Member;
use super::tar_reader::MemberKind;
use crate::messages::error::Result;
use crate::messages::text;
use crate::resources::limits::{self, Budget};

const WHITEOUT: &[u8] = b".wh.";
/// What follows [`WHITEOUT`] in the name that empties its folder.
const OPAQUE: &[u8] = b".wh..opq";
/// umoci follows no more links than this on the way to a member's folder.
const MOST_LINKS: usize = 255;
/// The set-user-ID, set-group-ID and execute bits.
const BITS_THAT_RUN: u32 = 0o6111;

pub(super) struct Flattener {
    system: FileSystem,
    /// Beside each entry.
    marks: Vec<Marks>,
    /// The position of the layer that is being applied.
    layer: usize,
    entries: Budget,
    names: Budget,
    /// The files that were written through a link of a lower layer.
    through_links: Vec<EntryId>,
    /// The first entry that such a write, or such a whiteout, has taken away.
    disputed: Option<EntryId>,
}

/// The result of applying all layers.
pub(super) struct Flattened {
    pub(super) system: FileSystem,
    /// An entry that is gone here, and that an engine may still show.
    ///
    /// Docker's overlay driver unpacks each layer into a folder of its own, where the links of lower
    /// layers do not exist. So what is written or deleted through such a link has another place there.
    pub(super) disputed: Option<EntryId>,
}

/// Each is the position of the last layer that did so.
#[derive(Default)]
struct Marks {
    /// Wrote this entry, or one below it.
    written: Option<usize>,
    /// Removed all that lower layers had put below it.
    emptied: Option<usize>,
}

/// The deepest folder that exists on the way to a path, and the names that remain.
struct Way {
    folder: EntryId,
    missing: Vec<Vec<u8>>,
    crosses_a_lower_link: bool,
}

impl Flattener {
    pub(super) fn new() -> Self {
        Self {
            system: FileSystem::empty(),
            marks: vec![Marks::default()],
            layer: 0,
            entries: Budget::new(limits::IMAGE_ENTRIES),
            names: Budget::new(limits::IMAGE_NAMES),
            through_links: Vec::new(),
            disputed: None,
        }
    }

    /// `blob` is the layer's position among the distinct ones.
    pub(super) fn apply_next_layer(&mut self, blob: usize, members: &[Member]) -> Result<()> {
        for member in members {
            self.apply(blob, member).map_err(|error| {
                let path = text::shortened(&text::lossless(&member.header.path), 200);
                error.about(format_args!("layer {}, {path}", self.layer + 1))
            })?;
        }
        self.layer += 1;
        Ok(())
    }

    pub(super) fn finish(self) -> Result<Flattened> {
        let mut disputed = self.disputed;
        for entry in self.through_links {
            if disputed.is_none() && !self.system.is_present(entry)? {
                disputed = Some(entry);
            }
        }
        let system = self.system;
        Ok(Flattened { system, disputed })
    }

    fn apply(&mut self, blob: usize, member: &Member) -> Result<()> {
        self.entries.spend(1)?;
        let path = cleaned(&member.header.path);
        let Some((name, folders)) = path.split_last() else {
            return match member.header.kind {
                MemberKind::Folder => Ok(()),
                _ => Err(damaged("it would replace the root folder")),
            };
        };
        let way = self.way_to(folders)?;
        let crosses_a_lower_link = way.crosses_a_lower_link;
        if crosses_a_lower_link && self.disputed.is_none() {
            self.disputed = self.taken_away(&way, name, &member.header.kind);
        }
        if let Some(hidden) = name.strip_prefix(WHITEOUT) {
            return self.white_out(&way, hidden);
        }
        let folder = self.make_folders(way)?;
        self.write(folder, name, blob, member)?;
        if crosses_a_lower_link && !matches!(member.header.kind, MemberKind::Folder) {
            self.through_links.extend(self.system.child(folder, name));
        }
        Ok(())
    }

    /// An entry that a member of this name and kind would replace or delete.
    fn taken_away(&self, way: &Way, name: &[u8], kind: &MemberKind) -> Option<EntryId> {
        match name.strip_prefix(WHITEOUT) {
            Some(OPAQUE) => {
                let mut inside = self.system.entries[way.folder].children.values();
                inside.next().copied().filter(|_| way.missing.is_empty())
            }
            Some(hidden) => self.existing(way, hidden),
            None => (self.existing(way, name))
                .filter(|old| !self.system.is_folder(*old) || !matches!(kind, MemberKind::Folder)),
        }
    }

    fn write(&mut self, folder: EntryId, name: &[u8], blob: usize, member: &Member) -> Result<()> {
        let Member { header, hashed } = member;
        let shape = match (&header.kind, hashed) {
            (MemberKind::HardLink(target), _) => {
                return self.link(folder, name, target, header.mode);
            }
            (_, Some(hashed)) => Shape::Regular(Stored {
                blob,
                offset: header.offset,
                size: header.size,
                hashed: *hashed,
            }),
            (MemberKind::Symlink(target), _) if target.is_empty() => {
                return Err(damaged("it is a link without a target"));
            }
            (MemberKind::Symlink(target), _) => {
                self.names.spend(target.len() as u64)?;
                Shape::Symlink(target.clone())
            }
            (MemberKind::Folder, _) => Shape::Folder,
            (MemberKind::Fifo, _) => Shape::Fifo,
            (MemberKind::Device | MemberKind::Regular, _) => Shape::Device,
        };
        let inode = Inode {
            mode: match shape {
                Shape::Symlink(_) => 0o777,
                _ => header.mode,
            },
            shape,
            modified: header.modified,
        };
        // A folder over a folder keeps what is in it. Anything else replaces what was there.
        match self.system.child(folder, name) {
            Some(old) if self.system.is_folder(old) && matches!(inode.shape, Shape::Folder) => {
                self.system.inodes[self.system.entries[old].inode] = inode;
                self.mark_written(old);
            }
            _ => {
                self.add_new(folder, name, inode)?;
            }
        }
        Ok(())
    }

    /// A hard link shares the inode that its target has now, and keeps it if the target is replaced.
    fn link(&mut self, folder: EntryId, name: &[u8], target: &[u8], mode: u32) -> Result<()> {
        self.system.entries[folder].children.remove(name);
        let path = cleaned(target);
        let found = match path.split_last() {
            Some((name, folders)) => self.existing(&self.way_to(folders)?, name),
            None => None,
        };
        let Some(found) = found.filter(|found| !self.system.is_folder(*found)) else {
            return Err(damaged(format!(
                "it is a hard link to {}, and no layer so far has such a file",
                text::shortened(&text::lossless(target), 200)
            )));
        };
        // umoci ignores the mode of a hard link, and Docker and containerd give it to the inode. A
        // file that would run under either must count as one that runs.
        let inode = self.system.entries[found].inode;
        if matches!(self.system.inodes[inode].shape, Shape::Regular(_)) {
            self.system.inodes[inode].mode |= mode & BITS_THAT_RUN;
        }
        self.add(folder, name, inode).map(drop)
    }

    /// A whiteout acts on lower layers only, wherever it stands in its own.
    fn white_out(&mut self, way: &Way, hidden: &[u8]) -> Result<()> {
        match hidden {
            b"" | b"." | b".." => return Err(damaged("it is a whiteout that names no file")),
            OPAQUE if way.missing.is_empty() => self.empty_of_lower_layers(way.folder),
            OPAQUE => {}
            _ => match self.existing(way, hidden) {
                Some(entry) if self.marks[entry].written == Some(self.layer) => {
                    self.empty_of_lower_layers(entry);
                }
                Some(_) => _ = self.system.entries[way.folder].children.remove(hidden),
                None => {}
            },
        }
        Ok(())
    }

    fn empty_of_lower_layers(&mut self, folder: EntryId) {
        let (layer, mut folders) = (Some(self.layer), vec![folder]);
        while let Some(folder) = folders.pop() {
            if std::mem::replace(&mut self.marks[folder].emptied, layer) != layer {
                let children = &mut self.system.entries[folder].children;
                children.retain(|_, child| self.marks[*child].written == layer);
                folders.extend(children.values());
            }
        }
    }

    fn existing(&self, way: &Way, name: &[u8]) -> Option<EntryId> {
        (self.system.child(way.folder, name)).filter(|_| way.missing.is_empty())
    }

    /// Follows links as if the root were that of a container, so that no member lands outside it.
    fn way_to(&self, folders: &[&[u8]]) -> Result<Way> {
        let system = &self.system;
        let mut ahead: Vec<&[u8]> = folders.iter().rev().copied().collect();
        let (mut folder, mut missing, mut links) = (ROOT, Vec::new(), 0);
        let mut crosses_a_lower_link = false;
        while let Some(name) = ahead.pop() {
            system.steps.spend(1)?;
            let child = system.child(folder, name).filter(|_| missing.is_empty());
            match (name, child.map(|child| (child, &system.inode(child).shape))) {
                (b".", _) => {}
                (b"..", _) => {
                    if missing.pop().is_none() {
                        folder = system.entries[folder].parent;
                    }
                }
                (_, Some((child, Shape::Folder))) => folder = child,
                (_, Some((link, Shape::Symlink(target)))) => {
                    crosses_a_lower_link |= system.entries[link].layer < self.layer;
                    links += 1;
                    if links > MOST_LINKS {
                        return Err(damaged("the way to it is a loop of links"));
                    }
                    if target.starts_with(b"/") {
                        folder = ROOT;
                    }
                    ahead.extend(names(target).rev());
                }
                _ => missing.push(name),
            }
        }
        let missing = missing.into_iter().map(<[u8]>::to_vec).collect();
        Ok(Way {
            folder,
            missing,
            crosses_a_lower_link,
        })
    }

    fn make_folders(&mut self, way: Way) -> Result<EntryId> {
        let mut folder = way.folder;
        for name in way.missing {
            if self.system.child(folder, &name).is_some() {
                return Err(damaged("it lies below something that is not a folder"));
            }
            self.entries.spend(1)?;
            folder = self.add_new(folder, &name, Inode::implied_folder())?;
        }
        Ok(folder)
    }

    fn add_new(&mut self, folder: EntryId, name: &[u8], inode: Inode) -> Result<EntryId> {
        self.system.inodes.push(inode);
        self.add(folder, name, self.system.inodes.len() - 1)
    }

    fn add(&mut self, folder: EntryId, name: &[u8], inode: usize) -> Result<EntryId> {
        self.names.spend(name.len() as u64)?;
        let entries = &mut self.system.entries;
        let id = entries.len();
        entries.push(Entry {
            parent: folder,
            inode,
            layer: self.layer,
            name: name.into(),
            children: BTreeMap::new(),
        });
        entries[folder].children.insert(name.into(), id);
        self.marks.push(Marks::default());
        self.mark_written(id);
        Ok(id)
    }

    fn mark_written(&mut self, mut entry: EntryId) {
        while self.marks[entry].written.replace(self.layer) != Some(self.layer) {
            entry = self.system.entries[entry].parent;
        }
    }
}

/// The names of a member's path. `..` is taken by its spelling, and stops at the root.
pub(super) fn cleaned(path: &[u8]) -> Vec<&[u8]> {
    let mut cleaned = Vec::new();
    for name in names(path) {
        match name {
            b"." => {}
            b".." => _ = cleaned.pop(),
            _ => cleaned.push(name),
        }
    }
    cleaned
}
