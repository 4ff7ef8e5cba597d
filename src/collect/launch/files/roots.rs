//! The roots that a launched tree uses, with their package databases before and after the run.
//!
//! No root but the collector's own is held open, since a job may want to unmount it.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;

use crate::collect::claims::{self, Applies};
use crate::collect::database::{Reading, Unchanged};
use crate::collect::mapped::{self, Located};
use crate::collect::process::Thread;
use crate::collect::rootfs::{Inode, RootFs};
use crate::family::{self, Family};
use crate::messages::error::Result;
use crate::verify::observation::{File, Observation, Package, RootKind, below};

/// When a file's inode last changed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Age {
    BeforeLaunch,
    DuringLaunch,
    Unknown,
}

pub(super) struct Roots {
    host: Rc<RootFs>,
    sysroot: Option<RootFs>,
    /// In the order of `observation.roots`.
    known: Vec<Inode>,
    /// Each root's databases when it was first seen, one for each family.
    before: HashMap<Inode, Vec<Rc<Reading>>>,
    users: HashMap<(Inode, u32), Option<String>>,
}

impl Roots {
    pub(super) fn new(sysroot: Option<&Path>) -> Result<Self> {
        let (host, sysroot) = (
            RootFs::at(Path::new("/"))?,
            sysroot.map(RootFs::at).transpose()?,
        );
        let read = |root: &RootFs| {
            let readings = Reading::of_every_family(root);
            (root.inode, readings.into_iter().map(Rc::new).collect())
        };
        let before = sysroot.iter().chain([&host]).map(read).collect();
        Ok(Self {
            host: Rc::new(host),
            sysroot,
            known: Vec::new(),
            before,
            users: HashMap::new(),
        })
    }

    pub(super) fn user_name(&mut self, root: &RootFs, uid: u32) -> Option<String> {
        self.users
            .entry((root.inode, uid))
            .or_insert_with(|| root.user_name(uid))
            .clone()
    }

    pub(super) fn host_id(&mut self, observation: &mut Observation) -> usize {
        self.id(&Rc::clone(&self.host), None, observation)
    }

    pub(super) fn id(
        &mut self,
        root: &RootFs,
        kind: Option<RootKind>,
        observation: &mut Observation,
    ) -> usize {
        let kind = kind.unwrap_or_else(|| root.kind_beside(&self.host));
        let mut known = self.known.iter().zip(&observation.roots);
        if let Some(id) =
            known.position(|(inode, recorded)| *inode == root.inode && recorded.kind == kind)
        {
            return id;
        }
        if !self.before.contains_key(&root.inode) {
            let readings = family::ALL.iter().map(|family| self.read(*family, root));
            self.before.insert(root.inode, readings.collect());
        }
        let id = self.known.len();
        self.known.push(root.inode);
        observation.roots.push(root.describe(id, kind));
        id
    }

    /// A sandbox makes a root for each step and mounts the same database into each, so a reading
    /// from another root is used again where it fits.
    fn read(&self, family: &'static dyn Family, root: &RootFs) -> Rc<Reading> {
        let fits =
            |known: &&Rc<Reading>| known.family.name() == family.name() && known.is_current(root);
        match self.before.values().flatten().find(fits) {
            Some(known) => Rc::clone(known),
            None => Rc::new(Reading::new(family, root)),
        }
    }

    /// Runs a search among the thread's roots. The result's `root` is an id in the observation.
    pub(super) fn locate(
        &mut self,
        thread: &Thread,
        observation: &mut Observation,
        search: impl FnOnce(&[&RootFs]) -> Option<Located>,
    ) -> io::Result<Option<Located>> {
        let own = thread.root()?;
        let (outer, host) = (
            own.outermost().or_else(|_| thread.root())?,
            Rc::clone(&self.host),
        );
        let roots = [&own, &outer, &*host];
        let Some(located) = search(&roots) else {
            return Ok(None);
        };
        let inside = |sysroot: &&RootFs| {
            own.inode == host.inode && below(&located.path, &sysroot.path.0).is_some()
        };
        let root = match self
            .sysroot
            .as_ref()
            .filter(inside)
            .map(RootFs::try_clone)
            .transpose()?
        {
            Some(sysroot) => self.id(&sysroot, Some(RootKind::Sysroot), observation),
            None => self.id(roots[located.root], None, observation),
        };
        Ok(Some(Located { root, ..located }))
    }

    /// Adds the package claims. `ages` has the age of each file, by its id.
    pub(super) fn annotate(&self, observation: &mut Observation, ages: &[Age]) {
        for (id, inode) in self.known.iter().enumerate() {
            let path = Path::new(OsStr::from_bytes(&observation.roots[id].path.0));
            let root = RootFs::at(path).ok().filter(|root| root.inode == *inode);
            for before in self.before.get(inode).into_iter().flatten() {
                match &root {
                    Some(root) if !before.is_current(root) => {
                        add_claims_across_change(before, root, id, observation, ages);
                    }
                    root => {
                        let root = root.as_ref().map(|root| root as _);
                        claims::add(before, root, id, observation, |_, _, _| Applies::Yes);
                    }
                }
            }
        }
    }
}

/// When a database was read.
#[derive(Clone, Copy)]
enum Moment {
    BeforeRun,
    AfterRun,
}

/// Where the job changed a package, a file is bound to the version that must have put it there, and
/// to none if that is not known.
fn add_claims_across_change(
    before: &Reading,
    root: &RootFs,
    root_id: usize,
    observation: &mut Observation,
    ages: &[Age],
) {
    let after = Reading::new(before.family, root);
    let unchanged = Unchanged::between(before, &after);
    let is_still_in_place = |file: &File, path: &[u8]| {
        let inode = file.device.zip(file.inode);
        inode.is_some_and(|inode| mapped::is_at(root, path, inode))
    };
    for (reading, moment) in [(before, Moment::BeforeRun), (&after, Moment::AfterRun)] {
        let applies = |file: &File, path: &[u8], package: &Package| match (ages[file.id], moment) {
            _ if unchanged.contains(package) => Applies::Yes,
            (Age::BeforeLaunch, Moment::BeforeRun) => Applies::Yes,
            (Age::BeforeLaunch, Moment::AfterRun) => Applies::No,
            (Age::DuringLaunch, Moment::AfterRun) if is_still_in_place(file, path) => Applies::Yes,
            (Age::DuringLaunch | Age::Unknown, _) => Applies::Perhaps,
        };
        claims::add(reading, Some(root), root_id, observation, applies);
    }
}
