//! The roots that a launched tree uses, with their package databases before and after the run.
//!
//! No root but the collector's own is held open, since a job may want to unmount it.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;

use crate::collect::claims::{self, Bearing};
use crate::collect::database::{Database, Installed};
use crate::collect::mapped::{self, Located};
use crate::collect::process::Thread;
use crate::collect::rootfs::{Inode, RootFs};
use crate::messages::error::Result;
use crate::verify::observation::{File, Observation, RootKind, below};

/// When a file's inode last changed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Age {
    BeforeLaunch,
    DuringLaunch,
    Unknown,
}

type Read = Rc<io::Result<Option<Database>>>;

pub(super) struct Roots {
    host: Rc<RootFs>,
    sysroot: Option<RootFs>,
    /// Beside `observation.roots`.
    known: Vec<Inode>,
    /// Each root's database when it was first seen.
    before: HashMap<Inode, Read>,
    users: HashMap<(Inode, u32), Option<String>>,
}

impl Roots {
    pub(super) fn new(sysroot: Option<&Path>) -> Result<Self> {
        let (host, sysroot) = (
            RootFs::at(Path::new("/"))?,
            sysroot.map(RootFs::at).transpose()?,
        );
        let read = |root: &RootFs| (root.inode, Rc::new(Database::load(root)));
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
        known.position(|(inode, recorded)| *inode == root.inode && recorded.kind == kind).unwrap_or_else(
            || {
                if !self.before.contains_key(&root.inode) {
                    // Sandboxes make a root for each step, and put the same database into each.
                    let is_same =
                        |read: &&Read| matches!(&***read, Ok(Some(database)) if database.is_still(root));
                    let read = self.before.values().find(is_same).cloned();
                    self.before.insert(root.inode, read.unwrap_or_else(|| Rc::new(Database::load(root))));
                }
                self.known.push(root.inode);
                observation.roots.push(root.describe(self.known.len() - 1, kind));
                self.known.len() - 1
            },
        )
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

    /// Adds the package claims. Where the job changed a package, a file is held to the version that
    /// must have put it there, and to none if that is not known.
    pub(super) fn annotate(&self, observation: &mut Observation, ages: &[Age]) {
        for (id, inode) in self.known.iter().enumerate() {
            let path = Path::new(OsStr::from_bytes(&observation.roots[id].path.0));
            let root = RootFs::at(path).ok().filter(|root| root.inode == *inode);
            let Some(before) = self.before.get(inode) else {
                continue;
            };
            let old = before.as_ref().as_ref().ok().and_then(Option::as_ref);
            let changed = root
                .as_ref()
                .filter(|root| !old.is_some_and(|old| old.is_still(root)));
            let Some(root) = changed else {
                claims::add(before, root.as_ref(), id, observation, |_, _, _| {
                    Bearing::Certain
                });
                continue;
            };
            let after = Database::load(root);
            let new = after.as_ref().ok().and_then(Option::as_ref);
            let bearing = |is_after: bool| {
                move |file: &File, path: &[u8], package: &Installed| {
                    let in_place = || {
                        file.device
                            .zip(file.inode)
                            .is_some_and(|inode| mapped::is_at(root, path, inode))
                    };
                    match ages[file.id] {
                        _ if [old, new]
                            .iter()
                            .all(|side| side.is_some_and(|side| side.has(package))) =>
                        {
                            Bearing::Certain
                        }
                        Age::BeforeLaunch => {
                            if is_after {
                                Bearing::None
                            } else {
                                Bearing::Certain
                            }
                        }
                        Age::DuringLaunch if in_place() && is_after => Bearing::Certain,
                        _ => Bearing::Uncertain,
                    }
                }
            };
            claims::add(before, Some(root), id, observation, bearing(false));
            claims::add(&after, Some(root), id, observation, bearing(true));
        }
    }
}
