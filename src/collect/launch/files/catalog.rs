//! Every file that the process tree maps: finding it, comparing it with memory, and listing it at
//! the end.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::rc::Rc;

use jiff::Timestamp;
use rustix::fs::AtFlags;

use super::file_ref::{Baseline, FileRef, OpenFile};
use super::hazards::{self, Hazards};
use super::links::Links;
use super::roots::{Age, Roots};
use super::versions::Versions;
use crate::collect::hashing;
use crate::collect::mapped::{self, Located};
use crate::collect::maps::{self, MappedInode, Region};
use crate::collect::memory::{self, Pages};
use crate::collect::process::{Status, Thread};
use crate::collect::rootfs::{self, Inode};
use crate::messages::error::Result;
use crate::resources::limits;
use crate::verify::observation::{
    Capture, File, Kind, Memory, Observation, Problem, Process, ReadVia, SubjectKind,
};

/// An open file's inode and name, and the root of its process.
type OpenFileKey = (Inode, Vec<u8>, MappedInode);

pub(in crate::collect) struct Catalog {
    capture: Capture,
    pub(super) observation: Observation,
    pub(super) roots: Roots,
    pub(super) hazards: Hazards,
    pub(super) versions: Versions,
    pub(super) links: Links,
    /// The latest version of each file that was found through a descriptor or as a script.
    named: HashMap<OpenFileKey, usize>,
    /// From a version, and how its code differed in memory if it did, to a file of the observation.
    pub(super) entered: HashMap<(usize, Option<Memory>), usize>,
    /// In the order of `observation.files`.
    ages: Vec<Age>,
}

impl Catalog {
    pub(in crate::collect) fn new(capture: Capture, sysroot: Option<&Path>) -> Result<Self> {
        let (roots, now) = (Roots::new(sysroot)?, Timestamp::now());
        Ok(Self {
            capture,
            roots,
            hazards: Hazards::new(),
            observation: Observation::empty(SubjectKind::Launch, now),
            versions: Versions::new(now),
            links: Links::default(),
            named: HashMap::new(),
            entered: HashMap::new(),
            ages: Vec::new(),
        })
    }

    pub(in crate::collect) fn admit(&mut self, status: &Status) {
        self.observation
            .custody
            .get_or_insert_default()
            .admit(status);
    }

    pub(in crate::collect) fn identify(
        &mut self,
        pid: u32,
        thread: &Thread,
        status: &Status,
    ) -> io::Result<Process> {
        self.check_root(thread)?;
        let root = thread.root()?;
        self.admit(status);
        let mut process = thread.describe(status, &root, Thread::open(pid)?.stat()?.start_time)?;
        process.root = self.roots.id(&root, None, &mut self.observation);
        process.user = self.roots.user_name(&root, process.uid);
        process.traced &= status.tracer != std::process::id();
        // The supervisor is no part of the tree, though it adopts the orphans.
        process.parent = process
            .parent
            .filter(|parent| *parent != std::process::id());
        Ok(process)
    }

    /// The file that a thread is about to map; `None` if the descriptor is no file, or not open.
    pub(in crate::collect) fn file_of_descriptor(
        &mut self,
        thread: &Thread,
        descriptor: u32,
        is_code: bool,
        shared: bool,
    ) -> io::Result<Option<FileRef>> {
        let link = format!("fd/{descriptor}");
        let handle = match rootfs::handle(&thread.folder, &link) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            handle => handle?,
        };
        let (name, inode) = (
            thread.link(&link)?,
            mapped::inode_of(&handle, "").unwrap_or_default(),
        );
        if self.hazards.is_on_jobs_fuse(thread, inode.0) {
            return Ok(Some(self.file_by_name_alone(
                name,
                inode,
                hazards::ON_JOBS_FUSE,
            )));
        }
        let metadata = handle.metadata()?;
        // The link's own mode says how the descriptor was opened.
        let writable = shared
            && rustix::fs::statat(&thread.folder, &link, AtFlags::SYMLINK_NOFOLLOW)?.st_mode
                & 0o200
                != 0;
        let writing = writable.then(|| self.versions.writers.begin(&metadata));
        let key = (
            rootfs::inode(&metadata),
            name.clone(),
            self.check_root(thread)?,
        );
        let version = match self
            .named
            .get(&key)
            .filter(|version| self.versions.holds(**version, &metadata, is_code))
        {
            Some(version) => Some(*version),
            None if metadata.is_dir() => None,
            None if hazards::is_leased(thread, descriptor) => {
                return Ok(Some(self.file_by_name_alone(key.1, inode, hazards::LEASED)));
            }
            None => self.hash_new_version(thread, key, (&handle, ReadVia::Descriptor), is_code)?,
        };
        Ok(version.map(|version| FileRef {
            writing,
            ..self.file_ref(version, &name, Some(&handle), is_code)
        }))
    }

    /// A script that the kernel has just run.
    pub(in crate::collect) fn file_of_script(
        &mut self,
        thread: &Thread,
        handle: &fs::File,
    ) -> io::Result<Option<FileRef>> {
        let (metadata, name) = (handle.metadata()?, rootfs::name_of(handle)?);
        let version = self.version_of_code(thread, (handle, ReadVia::Path), &metadata, &name)?;
        version
            .iter()
            .for_each(|version| self.versions[*version].file.script = true);
        Ok(version.map(|version| self.closed_file_ref(version, &name)))
    }

    /// The version of a file that may be run without being mapped. `name` is the kernel's for it.
    pub(in crate::collect) fn version_of_code(
        &mut self,
        thread: &Thread,
        handle: (&fs::File, ReadVia),
        metadata: &fs::Metadata,
        name: &[u8],
    ) -> io::Result<Option<usize>> {
        let is_code = true;
        let key = (
            rootfs::inode(metadata),
            name.to_vec(),
            self.check_root(thread)?,
        );
        match self.named.get(&key) {
            Some(version) if self.versions.holds(*version, metadata, is_code) => Ok(Some(*version)),
            _ => self.hash_new_version(thread, key, handle, is_code),
        }
    }

    fn hash_new_version(
        &mut self,
        thread: &Thread,
        key: OpenFileKey,
        (handle, via): (&fs::File, ReadVia),
        is_code: bool,
    ) -> io::Result<Option<usize>> {
        let mapped = (!rootfs::has_plain_inode(handle))
            .then(|| rootfs::reopen(handle).ok())
            .flatten()
            .and_then(|file| maps::inode_when_mapped(&file));
        let inode = mapped.unwrap_or(mapped::stat_inode(&handle.metadata()?));
        let direct = Some((handle.try_clone()?, via));
        let place = |roots: &[&_]| mapped::place(thread, key.1.clone(), inode, direct, roots);
        let located = self.roots.locate(thread, &mut self.observation, place)?;
        Ok(located
            .map(|located| self.versions.of(&located, inode, is_code))
            .inspect(|version| _ = self.named.insert(key, *version)))
    }

    /// Gives the inode of the thread's root, unless nothing in it may be touched.
    pub(super) fn check_root(&mut self, thread: &Thread) -> io::Result<MappedInode> {
        let root = mapped::inode_of(&thread.folder, "root").unwrap_or_default();
        if self.hazards.is_on_jobs_fuse(thread, root.0) {
            Err(io::Error::other(hazards::ON_JOBS_FUSE))
        } else {
            Ok(root)
        }
    }

    /// A file that is listed by its name alone.
    pub(super) fn file_by_name_alone(
        &mut self,
        path: Vec<u8>,
        inode: MappedInode,
        why: &str,
    ) -> FileRef {
        let root = self.roots.host_id(&mut self.observation);
        let version = self.versions.of(
            &Located {
                root,
                path: path.clone(),
                kind: Kind::Regular,
                replaced: false,
                handle: None,
            },
            inode,
            false,
        );
        self.versions[version].file.problem = Some(Problem::Unreadable(why.to_owned()));
        self.closed_file_ref(version, &path)
    }

    /// The file behind a mapping that exists; `None` for memory that only looks like a file.
    pub(in crate::collect) fn file_of_region(
        &mut self,
        thread: &Thread,
        region: &Region,
    ) -> io::Result<Option<FileRef>> {
        if self.hazards.is_on_jobs_fuse(thread, region.inode.0) {
            return Ok(Some(self.file_by_name_alone(
                region.name.clone(),
                region.inode,
                hazards::ON_JOBS_FUSE,
            )));
        }
        self.check_root(thread)?;
        let locate = |roots: &[&_]| mapped::locate(thread, region, roots);
        let Some(located) = self.roots.locate(thread, &mut self.observation, locate)? else {
            return Ok(None);
        };
        let handle = located.handle.as_ref().map(|(handle, _)| handle);
        let written = handle.filter(|_| region.is_writable() && region.is_shared());
        let writing = written
            .map(fs::File::metadata)
            .transpose()?
            .map(|metadata| self.versions.writers.begin(&metadata));
        // Snapshots do not stop the job, which may be about to unmount what it mounted.
        let may_be_unmounted = self.capture == Capture::Snapshot
            && self.hazards.was_mounted_by_the_job(thread, region.inode.0);
        let is_mapped = || {
            !may_be_unmounted
                || thread.link(&region.link_name()).is_ok()
                || maps::has(thread, region.inode)
        };
        let version =
            self.versions
                .of_while(&located, region.inode, region.is_executable(), &is_mapped);
        Ok(Some(FileRef {
            writing,
            ..self.file_ref(version, &region.name, handle, region.is_executable())
        }))
    }

    /// Whether code that was compared before needs another comparison. No file is opened to find
    /// out.
    pub(in crate::collect) fn may_have_changed(
        &self,
        thread: &Thread,
        region: &Region,
        file_ref: &FileRef,
    ) -> bool {
        let Some(stamp) = self.versions[file_ref.version].stamp else {
            return false;
        };
        let link = format!(
            "/proc/self/fd/{}/{}",
            thread.folder.as_raw_fd(),
            region.link_name()
        );
        let now = fs::metadata(link).or_else(|_| fs::metadata(OsStr::from_bytes(&region.name)));
        // Renaming or deleting a file changes its stamp too, and not its bytes.
        let is_rewritten = |now: fs::Metadata| {
            Some(mapped::stat_inode(&now)) == file_ref.stat_inode
                && hashing::stamp(&now) != stamp
                && (*file_ref.name == *region.name || !hashing::has_same_mtime(stamp, &now))
        };
        now.is_ok_and(is_rewritten)
            || Pages::open(thread).is_some_and(|pages| pages.has_copies(region))
    }

    /// The version that mapped code has become, if its bytes are no longer those that were hashed.
    pub(in crate::collect) fn if_rewritten(&mut self, file_ref: &FileRef) -> Option<FileRef> {
        let (open, known) = (
            &*file_ref.open.as_ref()?.file,
            &self.versions[file_ref.version],
        );
        let metadata = open.metadata().ok()?;
        if self.versions.holds(file_ref.version, &metadata, true) {
            return None;
        }
        let (touched, file) = (known.stamp != Some(hashing::stamp(&metadata)), &known.file);
        let handle = Some((open.try_clone().ok()?, file.read_via?));
        let located = Located {
            root: file.root,
            path: file.path.0.clone(),
            kind: file.kind,
            replaced: file.replaced,
            handle,
        };
        let version = self.versions.of(&located, file_ref.inode, true);
        self.versions[version].file.changed_since_start |= touched && metadata.nlink() > 0;
        (version != file_ref.version)
            .then(|| self.file_ref(version, &file_ref.name, Some(open), true))
    }

    /// Whether even pages that the process never wrote may differ from the file.
    pub(in crate::collect) fn needs_all_pages(&self, file_ref: &FileRef) -> bool {
        self.versions[file_ref.version].doubtful
    }

    /// Equal bytes are not enough if they may have been changed and changed back.
    pub(in crate::collect) fn compare(
        &self,
        thread: &Thread,
        file_ref: &FileRef,
        pages: Option<&Pages>,
        regions: &[Region],
    ) -> Memory {
        let version = &self.versions[file_ref.version];
        let (Some(open), Some(size), Some(pages)) = (&file_ref.open, version.file.size, pages)
        else {
            return Memory::NotCompared;
        };
        let copies = pages.copies(regions);
        let mut suspect = match &copies {
            Some(copies) if !version.doubtful => copies.clone(),
            _ => regions.to_vec(),
        };
        // A shared mapping can leave bytes beyond the file's end, where no hash covers them.
        suspect.extend(
            regions
                .iter()
                .filter_map(|region| region.page_with_end_of_file(size)),
        );
        let memory = if suspect.is_empty() {
            Memory::Equal
        } else {
            memory::compare(Some(pages), &open.file, size, suspect.iter())
        };
        let pages_were_written = copies.is_some_and(|copies| !copies.is_empty());
        if pages_were_written || self.may_have_been_written(thread, open) {
            memory::worse_of(memory, Memory::NotCompared)
        } else {
            memory
        }
    }

    /// Whether anybody may have written the file since its code was mapped.
    fn may_have_been_written(&self, thread: &Thread, open: &OpenFile) -> bool {
        let (Ok(now), Some(unwritten_at)) = (open.file.metadata(), open.baseline.unwritten_at)
        else {
            return true;
        };
        // The kernel refuses writes to a running program's own executable, and to no other file.
        let is_protected =
            || mapped::inode_of(&thread.folder, "exe") == Some(mapped::stat_inode(&now));
        let times_show_no_write = open.baseline.is_unchanged(&now)
            || (open.baseline.looks_only_relinked(&now) && is_protected());
        let last_writer = self.versions.writers.last_began(&now);
        !times_show_no_write || last_writer.is_some_and(|began| began > unwritten_at)
    }

    /// Gives the id of a version's entry in the observation. Code that differed in memory gets an
    /// entry of its own, so that other processes are not blamed for it.
    pub(in crate::collect) fn add_to_observation(
        &mut self,
        file_ref: &FileRef,
        is_code: bool,
        memory: Option<Memory>,
    ) -> Option<usize> {
        let (files, version) = (
            &mut self.observation.files,
            &self.versions[file_ref.version],
        );
        let key = (
            file_ref.version,
            memory.filter(|memory| memory::shows_a_change(*memory)),
        );
        if !self.entered.contains_key(&key) && limits::FILES.check(files.len() + 1).is_err() {
            self.observation.losses = vec![limits::FILES.passed().to_string()];
            return None;
        }
        let id = *self.entered.entry(key).or_insert(files.len());
        if id == files.len() {
            files.push(File {
                id,
                ..version.file.clone()
            });
            self.ages.push(version.age);
        }
        let file = &mut files[id];
        file.code = Some(is_code || file.code == Some(true));
        file.memory = file
            .memory
            .into_iter()
            .chain(memory)
            .reduce(memory::worse_of);
        file.changed_since_start |= version.file.changed_since_start;
        file.script |= version.file.script;
        file.imported = false;
        Some(id)
    }

    /// A script is code, and has no pages to compare.
    pub(in crate::collect) fn add_script_to_observation(
        &mut self,
        script: &FileRef,
    ) -> Option<usize> {
        let (is_code, memory) = (true, None);
        self.add_to_observation(script, is_code, memory)
    }

    pub(in crate::collect) fn finish(mut self) -> Observation {
        self.add_writers_and_links();
        self.roots.annotate(&mut self.observation, &self.ages);
        self.observation
    }

    /// For a file that is never compared with memory.
    pub(super) fn closed_file_ref(&self, version: usize, name: &[u8]) -> FileRef {
        FileRef {
            version,
            inode: self.versions[version].inode,
            stat_inode: None,
            is_on_btrfs: false,
            name: name.into(),
            open: None,
            writing: None,
        }
    }

    /// `handle` is on the mapped file itself, which is kept open if it is code.
    fn file_ref(
        &mut self,
        version: usize,
        name: &[u8],
        handle: Option<&fs::File>,
        is_code: bool,
    ) -> FileRef {
        let metadata = handle.and_then(|handle| handle.metadata().ok());
        let stat_inode = metadata.as_ref().map(mapped::stat_inode);
        let inode = self.versions[version].inode;
        let is_on_btrfs = stat_inode != Some(inode) && handle.is_some_and(rootfs::is_on_btrfs);
        let open = handle
            .zip(metadata)
            .filter(|_| is_code)
            .and_then(|(handle, metadata)| {
                Some(OpenFile {
                    file: self.versions[version].open(handle, &metadata)?,
                    baseline: Baseline {
                        unwritten_at: self.versions.writers.clock_if_unwritten(&metadata),
                        metadata: Rc::new(metadata),
                    },
                })
            });
        FileRef {
            version,
            inode,
            is_on_btrfs,
            stat_inode,
            name: name.into(),
            open,
            writing: None,
        }
    }
}
