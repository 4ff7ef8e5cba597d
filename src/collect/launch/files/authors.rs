//! Which files the job created or emptied, and which of its programs opened them for writing.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::Metadata;

use super::identity::Identity;
use crate::collect::rootfs::{self, Inode};
use crate::verify::observation::SubjectPath;

#[derive(Default)]
pub(in crate::collect) struct Authors {
    /// Nothing that these files held before the run is left in them.
    made: HashSet<Identity>,
    programs: HashMap<Identity, BTreeSet<SubjectPath>>,
    /// Without birth times, since overlayfs gives a file a new one when it is first written.
    opened_for_writing: HashSet<Inode>,
}

impl Authors {
    pub(in crate::collect) fn note_made(&mut self, file: &Metadata) {
        self.made.insert(Identity::of(file));
    }

    pub(in crate::collect) fn note_writer(&mut self, file: &Metadata, program: &SubjectPath) {
        self.opened_for_writing.insert(rootfs::inode(file));
        let programs = self.programs.entry(Identity::of(file)).or_default();
        programs.insert(program.clone());
    }

    pub(in crate::collect) fn has_made(&self, file: &Metadata) -> bool {
        self.made.contains(&Identity::of(file))
    }

    pub(in crate::collect) fn has_writer(&self, file: &Metadata) -> bool {
        self.opened_for_writing.contains(&rootfs::inode(file))
    }

    pub(super) fn writers_of(&self, file: Identity) -> Vec<SubjectPath> {
        let programs = self.programs.get(&file).into_iter().flatten();
        programs.cloned().collect()
    }
}
