//! What one program did with each file, and which file lies behind each of its regions.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;

use crate::collect::launch::files::catalog::Catalog;
use crate::collect::launch::files::file_ref::FileRef;
use crate::collect::maps::{MappedInode, Region};
use crate::collect::process::Thread;
use crate::collect::{hashing, mapped, memory};
use crate::verify::observation::Memory;

#[derive(Default)]
pub(super) struct FileUses {
    by_version: BTreeMap<usize, FileUse>,
    /// The version that each file had when it was last mapped. Files in different btrfs subvolumes
    /// can have the same device and inode in `maps`, so there may be several.
    by_inode: HashMap<MappedInode, Vec<usize>>,
}

/// All that the program did with one version of a file.
#[derive(Clone)]
pub(super) struct FileUse {
    pub(super) file_ref: FileRef,
    pub(super) permissions: BTreeSet<String>,
    pub(super) code: bool,
    /// The worst comparison so far.
    memory: Option<Memory>,
    /// Only the parent is known to have mapped it.
    inherited: bool,
}

impl FileUse {
    pub(super) fn record(&mut self, memory: Memory) {
        self.memory = Some(
            self.memory
                .map_or(memory, |earlier| memory::worse_of(earlier, memory)),
        );
    }
}

impl FileUses {
    pub(super) fn inherited(&self) -> Self {
        let inherit = |(version, used): (&usize, &FileUse)| {
            (
                *version,
                FileUse {
                    memory: None,
                    inherited: true,
                    ..used.clone()
                },
            )
        };
        let is_latest = |(version, used): &(&usize, &FileUse)| {
            self.by_inode
                .get(&used.file_ref.inode)
                .is_some_and(|latest| latest.contains(version))
        };
        Self {
            by_version: self
                .by_version
                .iter()
                .filter(is_latest)
                .map(inherit)
                .collect(),
            by_inode: self.by_inode.clone(),
        }
    }

    pub(super) fn get(&mut self, version: usize) -> Option<&mut FileUse> {
        self.by_version.get_mut(&version)
    }

    /// The version that a region maps, if it is known. Several, if they cannot be told apart.
    pub(super) fn versions_behind(&self, thread: &Thread, region: &Region) -> Vec<usize> {
        let versions = self.by_inode.get(&region.inode).into_iter().flatten();
        let mut file_refs: Vec<&FileRef> = versions
            .filter_map(|version| Some(&self.by_version.get(version)?.file_ref))
            .collect();
        let is_unambiguous = match file_refs[..] {
            [] => true,
            // One subvolume can be mounted over another, so not even the name is enough.
            [only] if only.is_on_btrfs => false,
            [only] => !only.inode_may_repeat() || only.has_name(&region.name),
            _ => false,
        };
        if !is_unambiguous {
            match mapped::inode_behind(thread, region) {
                Some(inode) => file_refs.retain(|file_ref| file_ref.stat_inode == Some(inode)),
                None => file_refs.retain(|file_ref| file_ref.has_name(&region.name)),
            }
        }
        file_refs.iter().map(|file_ref| file_ref.version).collect()
    }

    pub(super) fn note(&mut self, file_ref: FileRef, permissions: String) {
        let latest = self.by_inode.entry(file_ref.inode).or_default();
        latest.retain(|version| {
            let Some(earlier) = self
                .by_version
                .get_mut(version)
                .filter(|_| *version != file_ref.version)
            else {
                return false;
            };
            let is_another_file = earlier
                .file_ref
                .stat_inode
                .zip(file_ref.stat_inode)
                .is_some_and(|(one, other)| one != other);
            if !is_another_file {
                earlier.file_ref.close();
            }
            is_another_file
        });
        latest.push(file_ref.version);
        let fresh = || FileUse {
            file_ref: file_ref.clone(),
            permissions: BTreeSet::new(),
            code: false,
            memory: None,
            inherited: false,
        };
        let used = self
            .by_version
            .entry(file_ref.version)
            .or_insert_with(fresh);
        used.file_ref.join(file_ref);
        used.code |= permissions.contains('x');
        used.inherited &= !permissions.contains('x');
        used.permissions.insert(permissions);
    }

    /// The code of these files may have been patched where no comparison could show it.
    pub(super) fn mark_not_compared(&mut self, is_affected: impl Fn(MappedInode) -> bool) {
        for used in self
            .by_version
            .values_mut()
            .filter(|used| used.code && is_affected(used.file_ref.inode))
        {
            used.record(Memory::NotCompared);
        }
    }

    /// Holding a file that the process has let go would keep its file system from being unmounted.
    pub(super) fn close_all_but(&mut self, is_needed: impl Fn(MappedInode) -> bool) {
        for used in self
            .by_version
            .values_mut()
            .filter(|used| !is_needed(used.file_ref.inode))
        {
            used.file_ref.close();
        }
    }

    /// The open files of code whose inodes changed at or after `time`.
    pub(super) fn changed_since(&self, time: Timestamp) -> Vec<&FileRef> {
        let has_changed = |file_ref: &&FileRef| {
            let baseline = file_ref.open.as_ref().map(|open| &open.baseline);
            baseline.is_some_and(|baseline| hashing::changed_at(&baseline.metadata) >= time)
        };
        self.by_version
            .values()
            .map(|used| &used.file_ref)
            .filter(has_changed)
            .collect()
    }

    pub(super) fn are_all_equal(&self) -> bool {
        self.by_version
            .values()
            .all(|used| matches!(used.memory, None | Some(Memory::Equal)))
    }

    /// Enters each file in the observation, and gives its id there with its permissions.
    pub(super) fn add_to_observation(
        self,
        catalog: &mut Catalog,
    ) -> impl Iterator<Item = (usize, BTreeSet<String>)> {
        self.by_version.into_values().filter_map(|used| {
            let memory = used
                .memory
                .or((used.code && !used.inherited).then_some(Memory::NotCompared));
            Some((
                catalog.add_to_observation(&used.file_ref, used.code, memory)?,
                used.permissions,
            ))
        })
    }
}
