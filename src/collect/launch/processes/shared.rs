//! What belongs to an address space as a whole. Several processes can share one, as after `vfork`,
//! and each of them can then run, patch and write whatever another has mapped.

use std::collections::{BTreeMap, HashMap};

use crate::collect::launch::files::file_ref::{Baseline, FileRef};
use crate::collect::launch::files::writers::WriteAccess;
use crate::collect::maps::MappedInode;

#[derive(Default)]
pub(super) struct SharedState {
    /// Counts the calls of all the processes, so that each can tell that another made one.
    pub(super) calls: u64,
    /// Whether a patch can be gone before the watcher compares the code.
    pub(super) may_hide_patches: bool,
    /// Each version that was mapped as code, with the permissions of its first such mapping.
    code: BTreeMap<usize, (FileRef, String)>,
    /// For each file whose code may still be mapped, by its inode in `maps` and its inode in
    /// `stat`. A baseline outlives the watcher's descriptor, which is closed before a call that may
    /// fail.
    baselines: HashMap<(MappedInode, Option<MappedInode>), Baseline>,
    /// One for each file that can be written through a mapping.
    write_access: Vec<WriteAccess>,
}

impl SharedState {
    /// The state of the copy that a fork makes.
    pub(super) fn forked(&self) -> Self {
        Self {
            may_hide_patches: self.may_hide_patches,
            baselines: self.baselines.clone(),
            write_access: self.write_access.clone(),
            ..Self::default()
        }
    }

    /// Takes in a new mapping. If the file's code is mapped already, its earlier baseline is kept.
    pub(super) fn add(&mut self, file_ref: &mut FileRef, permissions: &str) {
        if let Some(access) = file_ref.writing.take()
            && !self.write_access.contains(&access)
        {
            self.write_access.push(access);
        }
        if let Some(open) = &mut file_ref.open {
            let baseline = self.baselines.entry((file_ref.inode, file_ref.stat_inode));
            open.baseline = baseline.or_insert_with(|| open.baseline.clone()).clone();
        }
        if permissions.contains('x') {
            let closed = || FileRef {
                open: None,
                ..file_ref.clone()
            };
            self.code
                .entry(file_ref.version)
                .or_insert_with(|| (closed(), permissions.to_owned()));
        }
    }

    /// All code that any of the processes has mapped, with its permissions.
    pub(super) fn code(&self) -> Vec<(FileRef, String)> {
        self.code.values().cloned().collect()
    }

    pub(super) fn keep_baselines(&mut self, is_mapped: impl Fn(MappedInode) -> bool) {
        self.baselines.retain(|(inode, _), _| is_mapped(*inode));
    }

    pub(super) fn give_up_write_access(&mut self) {
        self.write_access.clear();
    }
}
