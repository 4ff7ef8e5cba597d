//! The catalog's part in watching opens: imported files, the links to them, and their writers.

use std::fs::{File, Metadata};
use std::io;
use std::rc::Rc;

use super::authors::Authors;
use super::catalog::Catalog;
use super::hazards;
use super::identity::Identity;
use super::links::{Link, PlacedLink};
use crate::collect::mapped::{self, Located};
use crate::collect::process::Thread;
use crate::collect::rootfs::{self, RootFs};
use crate::resources::limits;
use crate::verify::observation::{Kind, SubjectPath, below};

impl Catalog {
    pub(in crate::collect) fn authors(&mut self) -> &mut Authors {
        &mut self.versions.authors
    }

    /// Fails for a file or folder that the watcher must not even ask about.
    pub(in crate::collect) fn check_device(
        &mut self,
        thread: &Thread,
        device: [u32; 2],
    ) -> io::Result<()> {
        if self.hazards.is_on_jobs_fuse(thread, device) {
            return Err(io::Error::other(hazards::ON_JOBS_FUSE));
        }
        Ok(())
    }

    /// The version for an imported file that failed [`Self::check_device`].
    pub(in crate::collect) fn untouched_version(&mut self, handle: &File) -> io::Result<usize> {
        let inode = mapped::inode_of(handle, "").unwrap_or_default();
        let name = rootfs::name_of(handle)?;
        Ok(self
            .file_by_name_alone(name, inode, hazards::ON_JOBS_FUSE)
            .version)
    }

    /// The version that an imported file has now. It is hashed again only if it may have changed.
    pub(in crate::collect) fn version_now(
        &mut self,
        version: usize,
        handle: &File,
        metadata: &Metadata,
    ) -> io::Result<usize> {
        if self.versions.holds(version, metadata, true) {
            return Ok(version);
        }
        let known = &self.versions[version];
        let Some(via) = known.file.read_via else {
            return Ok(version);
        };
        let located = Located {
            root: known.file.root,
            path: known.file.path.0.clone(),
            kind: known.file.kind,
            replaced: known.file.replaced,
            handle: Some((handle.try_clone()?, via)),
        };
        let inode = known.inode;
        Ok(self.versions.of(&located, inode, true))
    }

    /// A version for whatever a file held between two hashes that agree.
    pub(in crate::collect) fn unseen_version(&mut self, version: usize) -> usize {
        self.versions.unseen_beside(version)
    }

    /// Gives the id of an imported version's entry, which it shares with any mapping of it.
    pub(in crate::collect) fn add_import_to_observation(
        &mut self,
        version: usize,
        is_code: bool,
    ) -> Option<usize> {
        let earlier = self.entered.get(&(version, None));
        let only_imported = earlier.is_none_or(|id| self.observation.files[*id].imported);
        let id = self.add_to_observation(&self.closed_file_ref(version, b""), is_code, None)?;
        let file = &mut self.observation.files[id];
        file.imported = only_imported && !file.script;
        Some(id)
    }

    /// The links are listed if the file is recorded by the end of the run.
    pub(in crate::collect) fn note_links_to(
        &mut self,
        thread: &Thread,
        file: &Metadata,
        links: &[Link],
    ) -> io::Result<()> {
        for link in links {
            let placed = self.place_link(thread, link)?;
            let leading = self.links.leading_to.entry(Identity::of(file));
            leading.or_default().extend(placed);
        }
        Ok(())
    }

    /// The link is listed in any case.
    pub(in crate::collect) fn note_read_link(
        &mut self,
        thread: &Thread,
        link: &Link,
    ) -> io::Result<()> {
        let placed = self.place_link(thread, link)?;
        self.links.read.extend(placed);
        Ok(())
    }

    fn place_link(&mut self, thread: &Thread, link: &Link) -> io::Result<Option<Rc<PlacedLink>>> {
        let key = (self.check_root(thread)?, link.clone());
        if let Some(placed) = self.links.placed.get(&key) {
            return Ok(Some(Rc::clone(placed)));
        }
        let mut target = &link.target[..];
        let search = |roots: &[&RootFs]| {
            roots.iter().enumerate().find_map(|(position, root)| {
                let path = below(&link.location, &root.path.0)?.to_vec();
                target = below(target, &root.path.0).unwrap_or(target);
                Some(Located {
                    root: position,
                    path,
                    kind: Kind::Symlink,
                    replaced: false,
                    handle: None,
                })
            })
        };
        let Some(located) = self.roots.locate(thread, &mut self.observation, search)? else {
            return Ok(None);
        };
        let placed = Rc::new(PlacedLink {
            root: located.root,
            path: SubjectPath(located.path),
            target: target.into(),
        });
        self.links.placed.insert(key, Rc::clone(&placed));
        Ok(Some(placed))
    }

    /// Both are complete only when the run has ended.
    pub(super) fn add_writers_and_links(&mut self) {
        let mut recorded = Vec::new();
        for ((version, _), id) in &self.entered {
            let version = &self.versions[*version];
            recorded.extend(version.identity);
            if let Some(identity) = version.identity.filter(|_| version.made_in_run) {
                self.observation.files[*id].written_by = self.versions.authors.writers_of(identity);
            }
        }
        let first_id = self.observation.files.len();
        let links = self.links.followed(recorded.into_iter(), first_id);
        if limits::FILES.check(links.len()).is_ok() {
            self.observation.followed_links = links;
        } else {
            let loss = limits::FILES.passed().to_string();
            self.observation.losses.push(loss);
        }
    }
}
