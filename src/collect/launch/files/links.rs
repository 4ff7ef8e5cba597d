//! The symlinks that led the job to its files.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use super::identity::Identity;
use crate::collect::maps::MappedInode;
use crate::verify::observation::{File, Kind, SubjectPath};

/// A symlink, by the kernel's names for it and for what it led to. Neither has a link in it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(in crate::collect) struct Link {
    pub(in crate::collect) location: Vec<u8>,
    pub(in crate::collect) target: Vec<u8>,
}

/// A link as the observation names it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PlacedLink {
    pub(super) root: usize,
    pub(super) path: SubjectPath,
    pub(super) target: SubjectPath,
}

#[derive(Default)]
pub(super) struct Links {
    /// By the root of the process that met the link.
    pub(super) placed: HashMap<(MappedInode, Link), Rc<PlacedLink>>,
    /// Whether a file is recorded shows only later, as when a library is opened and then mapped.
    pub(super) leading_to: HashMap<Identity, BTreeSet<Rc<PlacedLink>>>,
    /// The job read these, to follow them by itself.
    pub(super) read: BTreeSet<Rc<PlacedLink>>,
}

impl Links {
    /// The links that were read or that led to a recorded file, with ids from `first_id` on.
    pub(super) fn followed(
        &self,
        recorded: impl Iterator<Item = Identity>,
        first_id: usize,
    ) -> Vec<File> {
        let leading = recorded.filter_map(|file| self.leading_to.get(&file));
        let links: BTreeSet<_> = leading.flatten().chain(&self.read).collect();
        let entry = |(link, id): (&Rc<PlacedLink>, usize)| File {
            id,
            root: link.root,
            path: link.path.clone(),
            kind: Kind::Symlink,
            target: Some(link.target.clone()),
            code: Some(true),
            ..File::default()
        };
        links.into_iter().zip(first_id..).map(entry).collect()
    }
}
