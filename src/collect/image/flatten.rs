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
    /// The files that were written through a link of a lower layer, and those links.
    through_links: Vec<EntryId>,
    /// The folders of lower layers that this layer has deleted or replaced.
    removed: Vec<EntryId>,
    disputed: Option<Dispute>,
}

/// The result of applying all layers.
pub(super) struct Flattened {
    pub(super) system: FileSystem,
    /// The first one that was found.
    pub(super) disputed: Option<Dispute>,
}

/// An entry that is gone here, and that an engine may still show. Engines with an overlay file system
/// unpack each layer into a folder of its own, and leave the merging to the kernel.
#[derive(Clone, Copy)]
pub(super) enum Dispute {
    /// The links of lower layers do not exist in such a folder. So what is written or deleted through
    /// one has another place there.
    BehindLink(EntryId),
    /// Such a folder cannot hold both a whiteout and a folder of the same name, and its top cannot be
    /// opaque. So the kernel goes on showing what lower layers had there.
    RemadeFolder(EntryId),
}

/// Each is the position of the last layer that did so.
#[derive(Default)]
struct Marks {
    /// Wrote this entry, or one below it.
    written: Option<usize>,
    /// Removed all that lower layers had put below it.
    emptied: Option<usize>,
    /// Marked this very folder as opaque.
    opaque: Option<usize>,
}

/// The deepest folder that exists on the way to a path, and the names that remain.
struct Way {
    folder: EntryId,
    missing: Vec<Vec<u8>>,
    lower_links: Vec<EntryId>,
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
            removed: Vec::new(),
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
        for folder in std::mem::take(&mut self.removed) {
            if self.disputed.is_none() && self.is_remade(folder)? {
                self.disputed = Some(Dispute::RemadeFolder(folder));
            }
        }
        self.layer += 1;
        Ok(())
    }

    /// Whether this layer has a folder in the place of one that it removed, with no opaque mark on
    /// it or above it.
    fn is_remade(&self, removed: EntryId) -> Result<bool> {
        let Entry { parent, name, .. } = &self.system.entries[removed];
        let now = self.system.child(*parent, name);
        let Some(mut folder) = now.filter(|now| self.system.is_folder(*now)) else {
            return Ok(false);
        };
        while folder != ROOT && self.marks[folder].opaque != Some(self.layer) {
            self.system.steps.spend(1)?;
            folder = self.system.entries[folder].parent;
        }
        Ok(folder == ROOT)
    }

    /// Notes that an entry is about to be deleted or replaced.
    fn note_removal(&mut self, entry: Option<EntryId>) {
        let had_content = |entry: &EntryId| {
            let found = &self.system.entries[*entry];
            found.layer < self.layer
                && (!found.children.is_empty() || self.marks[*entry].emptied == Some(self.layer))
        };
        self.removed.extend(entry.filter(had_content));
    }

    pub(super) fn finish(self) -> Result<Flattened> {
        let mut disputed = self.disputed;
        for entry in self.through_links {
            if disputed.is_none() && !self.system.is_present(entry)? {
                disputed = Some(Dispute::BehindLink(entry));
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
        let lower_links = way.lower_links.clone();
        if !lower_links.is_empty() && self.disputed.is_none() {
            let taken = self.taken_away(&way, name, &member.header.kind);
            self.disputed = taken.map(Dispute::BehindLink);
        }
        if let Some(hidden) = name.strip_prefix(WHITEOUT) {
            return self.white_out(&way, hidden);
        }
        let folder = self.make_folders(way)?;
        self.write(folder, name, blob, member)?;
        if !lower_links.is_empty() && !matches!(member.header.kind, MemberKind::Folder) {
            self.through_links.extend(self.system.child(folder, name));
            self.through_links.extend(lower_links);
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
            old => {
                self.note_removal(old);
                self.add_new(folder, name, inode)?;
            }
        }
        Ok(())
    }

    /// A hard link shares the inode that its target has now, and keeps it if the target is replaced.
    fn link(&mut self, folder: EntryId, name: &[u8], target: &[u8], mode: u32) -> Result<()> {
        self.note_removal(self.system.child(folder, name));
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
            OPAQUE if way.missing.is_empty() => {
                if way.folder == ROOT && self.layer > 0 {
                    self.disputed.get_or_insert(Dispute::RemadeFolder(ROOT));
                }
                self.marks[way.folder].opaque = Some(self.layer);
                self.empty_of_lower_layers(way.folder);
            }
            OPAQUE => {}
            _ => {
                let entry = self.existing(way, hidden);
                self.note_removal(entry);
                match entry {
                    Some(entry) if self.marks[entry].written == Some(self.layer) => {
                        self.empty_of_lower_layers(entry);
                    }
                    Some(_) => _ = self.system.entries[way.folder].children.remove(hidden),
                    None => {}
                }
            }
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
        let mut lower_links = Vec::new();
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
                    lower_links.extend((system.entries[link].layer < self.layer).then_some(link));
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
            lower_links,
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
