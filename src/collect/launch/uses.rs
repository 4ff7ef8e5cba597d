//! What one program did with each file, and which file lies behind each of its regions.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;

use super::library::Library;
use super::loan::Loan;
use crate::collect::maps::{MappedInode, Region};
use crate::collect::process::Thread;
use crate::collect::{hashing, mapped, memory};
use crate::verify::observation::Memory;

#[derive(Default)]
pub(super) struct Uses {
    by_version: BTreeMap<usize, Use>,
    /// The version that each file had when it was last mapped. Files in different btrfs subvolumes
    /// can have the same device and inode in `maps`, so there may be several.
    by_inode: HashMap<MappedInode, Vec<usize>>,
}

/// All that the program did with one version of a file.
#[derive(Clone)]
pub(super) struct Use {
    pub(super) loan: Loan,
    pub(super) permissions: BTreeSet<String>,
    pub(super) code: bool,
    /// The worst comparison so far.
    memory: Option<Memory>,
    /// Only the parent is known to have mapped it.
    inherited: bool,
}

impl Use {
    pub(super) fn record(&mut self, memory: Memory) {
        self.memory = Some(
            self.memory
                .map_or(memory, |earlier| memory::worse_of(earlier, memory)),
        );
    }
}

impl Uses {
    pub(super) fn inherited(&self) -> Self {
        let inherit = |(version, used): (&usize, &Use)| {
            (
                *version,
                Use {
                    memory: None,
                    inherited: true,
                    ..used.clone()
                },
            )
        };
        let is_latest = |(version, used): &(&usize, &Use)| {
            self.by_inode
                .get(&used.loan.inode)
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

    pub(super) fn get(&mut self, version: usize) -> Option<&mut Use> {
        self.by_version.get_mut(&version)
    }

    /// The version that a region maps, if it is known. Several, if they cannot be told apart.
    pub(super) fn behind(&self, thread: &Thread, region: &Region) -> Vec<usize> {
        let versions = self.by_inode.get(&region.inode).into_iter().flatten();
        let mut loans: Vec<&Loan> = versions
            .filter_map(|version| Some(&self.by_version.get(version)?.loan))
            .collect();
        let is_plain = match loans[..] {
            [] => true,
            // One subvolume can be mounted over another, so not even the name is enough.
            [only] if only.is_on_btrfs => false,
            [only] => !only.inode_may_repeat() || only.is_called(&region.name),
            _ => false,
        };
        if !is_plain {
            match mapped::inode_behind(thread, region) {
                Some(inode) => loans.retain(|loan| loan.stat_inode == Some(inode)),
                None => loans.retain(|loan| loan.is_called(&region.name)),
            }
        }
        loans.iter().map(|loan| loan.version).collect()
    }

    pub(super) fn note(&mut self, loan: Loan, permissions: String) {
        let latest = self.by_inode.entry(loan.inode).or_default();
        latest.retain(|version| {
            let Some(earlier) = self
                .by_version
                .get_mut(version)
                .filter(|_| *version != loan.version)
            else {
                return false;
            };
            let is_another_file = earlier
                .loan
                .stat_inode
                .zip(loan.stat_inode)
                .is_some_and(|(one, other)| one != other);
            if !is_another_file {
                earlier.loan.close();
            }
            is_another_file
        });
        latest.push(loan.version);
        let fresh = || Use {
            loan: loan.clone(),
            permissions: BTreeSet::new(),
            code: false,
            memory: None,
            inherited: false,
        };
        let used = self.by_version.entry(loan.version).or_insert_with(fresh);
        used.loan.join(loan);
        used.code |= permissions.contains('x');
        used.inherited &= !permissions.contains('x');
        used.permissions.insert(permissions);
    }

    /// The code of these files may have been patched where no comparison could show it.
    pub(super) fn doubt(&mut self, is_affected: impl Fn(MappedInode) -> bool) {
        for used in self
            .by_version
            .values_mut()
            .filter(|used| used.code && is_affected(used.loan.inode))
        {
            used.record(Memory::NotCompared);
        }
    }

    /// Holding a file that the process has let go would keep its file system from being unmounted.
    pub(super) fn close_all_but(&mut self, is_needed: impl Fn(MappedInode) -> bool) {
        for used in self
            .by_version
            .values_mut()
            .filter(|used| !is_needed(used.loan.inode))
        {
            used.loan.close();
        }
    }

    /// The open files of code whose inodes changed at or after `time`.
    pub(super) fn changed_since(&self, time: Timestamp) -> Vec<&Loan> {
        let has_changed = |loan: &&Loan| {
            let baseline = loan.open.as_ref().map(|open| &open.baseline);
            baseline.is_some_and(|baseline| hashing::changed_at(&baseline.metadata) >= time)
        };
        self.by_version
            .values()
            .map(|used| &used.loan)
            .filter(has_changed)
            .collect()
    }

    pub(super) fn are_all_equal(&self) -> bool {
        self.by_version
            .values()
            .all(|used| matches!(used.memory, None | Some(Memory::Equal)))
    }

    /// Enters each file in the observation, and gives its id there with its permissions.
    pub(super) fn enter(
        self,
        library: &mut Library,
    ) -> impl Iterator<Item = (usize, BTreeSet<String>)> {
        self.by_version.into_values().filter_map(|used| {
            let memory = used
                .memory
                .or((used.code && !used.inherited).then_some(Memory::NotCompared));
            Some((
                library.enter(&used.loan, used.code, memory)?,
                used.permissions,
            ))
        })
    }
}
