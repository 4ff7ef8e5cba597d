//! Every file that the process tree maps: which bytes it had, each hashed as seldom as is safe.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::rc::{Rc, Weak};
use std::time::SystemTime;

use jiff::{SignedDuration, Timestamp};
use rustix::fs::AtFlags;

use super::hazards::{self, Hazards};
use super::roots::{Age, Roots};
use crate::collect::hashing::{self, Care, Stamp};
use crate::collect::mapped::{self, Located};
use crate::collect::maps::{self, MappedInode, Region};
use crate::collect::memory::{self, Pages};
use crate::collect::process::{Status, Thread};
use crate::collect::rootfs::{self, Inode};
use crate::digest::Digest;
use crate::error::Result;
use crate::limits;
use crate::observation::{File, Kind, Memory, Observation, Problem, Process, ReadVia, SubjectKind};

/// A write within one tick of the last can leave a file's times as they were.
const CLOCK_TICK: SignedDuration = SignedDuration::from_millis(20);
/// How often data, or a compiler's file in memory, is hashed before it counts as ever changing.
const MOST_HASHES: u32 = 3;

/// An open file's inode and name, and the root of its process.
type Named = (Inode, Vec<u8>, MappedInode);

pub(super) struct Library {
    observation: Observation,
    roots: Roots,
    hazards: Hazards,
    versions: Vec<Version>,
    histories: HashMap<(usize, Vec<u8>, MappedInode), History>,
    /// The latest version of each.
    named: HashMap<Named, usize>,
    /// A write through a shared mapping can leave a file's times as they were, too. This has the
    /// processes that could make one, and when the last of them began to.
    writers: HashMap<Inode, (Weak<()>, u64)>,
    /// Counts such beginnings.
    clock: u64,
    /// From a version, and how its code differed in memory if it did, to a file of the observation.
    entered: HashMap<(usize, Option<Memory>), usize>,
    /// Beside `observation.files`.
    ages: Vec<Age>,
}

/// One file under one name, with one content or none that is known.
struct Version {
    file: File,
    inode: MappedInode,
    stamp: Option<Stamp>,
    /// The clock when it was hashed, if an unchanged stamp meant unchanged bytes then.
    settled: Option<u64>,
    age: Age,
    /// Its clean pages may be another file's, so that all must be compared.
    doubtful: bool,
    open: Weak<fs::File>,
}

#[derive(Default)]
struct History {
    /// Inode numbers are used again.
    born: Option<SystemTime>,
    latest: Option<usize>,
    by_digest: HashMap<Option<Digest>, usize>,
    hashes: u32,
    code: bool,
}

/// A process's hold on a version. Code stays open while it is mapped, so that it can be compared
/// even after it is deleted.
#[derive(Clone)]
pub(super) struct Loan {
    pub(super) version: usize,
    pub(super) inode: MappedInode,
    open: Option<Rc<fs::File>>,
    writing: Option<Rc<()>>,
}

impl Loan {
    pub(super) fn is_open(&self) -> bool {
        self.open.is_some()
    }

    pub(super) fn close(&mut self) {
        self.open = None;
    }

    pub(super) fn join(&mut self, other: Self) {
        self.open = other.open.or(self.open.take());
        self.writing = other.writing.or(self.writing.take());
    }
}

impl Library {
    pub(super) fn new(sysroot: Option<&Path>) -> Result<Self> {
        Ok(Self {
            roots: Roots::new(sysroot)?,
            hazards: Hazards::new(),
            observation: Observation::empty(SubjectKind::Launch, Timestamp::now()),
            versions: Vec::new(),
            histories: HashMap::new(),
            named: HashMap::new(),
            writers: HashMap::new(),
            clock: 0,
            entered: HashMap::new(),
            ages: Vec::new(),
        })
    }

    pub(super) fn admit(&mut self, status: &Status) {
        self.observation.custody.get_or_insert_default().admit(status);
    }

    pub(super) fn identify(&mut self, pid: u32, thread: &Thread) -> io::Result<Process> {
        self.check_root(thread)?;
        let (root, status) = (thread.root()?, thread.status()?);
        self.admit(&status);
        let mut process = thread.describe(&status, &root, Thread::open(pid)?.stat()?.2)?;
        process.root = self.roots.id(&root, None, &mut self.observation);
        process.user = self.roots.user_name(&root, process.uid);
        process.traced &= status.tracer != std::process::id();
        // The keeper is no part of the tree, though it adopts the orphans.
        process.parent = process.parent.filter(|parent| *parent != std::process::id());
        Ok(process)
    }

    pub(super) fn is_traced_by_another(&self, thread: &Thread) -> bool {
        thread.status().is_ok_and(|status| ![0, std::process::id()].contains(&status.tracer))
    }

    /// The file that a thread is about to map; `None` if the descriptor is no file, or not open.
    pub(super) fn lend_descriptor(
        &mut self,
        thread: &Thread,
        descriptor: u32,
        code: bool,
        shared: bool,
    ) -> io::Result<Option<Loan>> {
        let link = format!("fd/{descriptor}");
        let handle = match rootfs::handle(&thread.folder, &link) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            handle => handle?,
        };
        let (name, inode) = (thread.link(&link)?, hazards::inode_of(&handle, "").unwrap_or_default());
        if self.hazards.is_own_fuse(thread, inode.0) {
            return Ok(Some(self.untouched(name, inode, hazards::OWN_FUSE)));
        }
        let metadata = handle.metadata()?;
        // The link's own mode says how the descriptor was opened.
        let writable = shared
            && rustix::fs::statat(&thread.folder, &link, AtFlags::SYMLINK_NOFOLLOW)?.st_mode & 0o200 != 0;
        let writing = writable.then(|| self.begin_writing(&metadata));
        let key = (rootfs::inode(&metadata), name, self.check_root(thread)?);
        let version = match self.named.get(&key).filter(|version| self.holds(**version, &metadata, code)) {
            Some(version) => Some(*version),
            None if metadata.is_dir() => None,
            None if hazards::is_leased(thread, descriptor) => {
                return Ok(Some(self.untouched(key.1, inode, hazards::LEASED)));
            }
            None => self.version_named(thread, key, (&handle, ReadVia::Descriptor), code)?,
        };
        Ok(version.map(|version| Loan { writing, ..self.lend(version, Some(&handle).filter(|_| code)) }))
    }

    /// A script that the kernel has just run.
    pub(super) fn lend_script(&mut self, thread: &Thread, handle: &fs::File) -> io::Result<Option<Loan>> {
        let (metadata, name) = (handle.metadata()?, rootfs::name_of(handle)?);
        let key = (rootfs::inode(&metadata), name, self.check_root(thread)?);
        let version = match self.named.get(&key).filter(|version| self.holds(**version, &metadata, true)) {
            Some(version) => Some(*version),
            None => self.version_named(thread, key, (handle, ReadVia::Path), true)?,
        };
        version.iter().for_each(|version| self.versions[*version].file.script = true);
        Ok(version.map(|version| self.lend(version, None)))
    }

    fn version_named(
        &mut self,
        thread: &Thread,
        key: Named,
        (handle, via): (&fs::File, ReadVia),
        code: bool,
    ) -> io::Result<Option<usize>> {
        let mapped = rootfs::reopen(handle).ok().and_then(|file| maps::inode_when_mapped(&file));
        let inode = mapped.unwrap_or(mapped::stat_inode(&handle.metadata()?));
        let direct = Some((handle.try_clone()?, via));
        let place = |roots: &[&_]| mapped::place(thread, key.1.clone(), inode, direct, roots);
        let located = self.roots.locate(thread, &mut self.observation, place)?;
        Ok(located
            .map(|located| self.version_of(&located, inode, code))
            .inspect(|version| _ = self.named.insert(key, *version)))
    }

    /// Gives the inode of the thread's root, unless nothing in it may be touched.
    fn check_root(&mut self, thread: &Thread) -> io::Result<MappedInode> {
        let root = hazards::inode_of(&thread.folder, "root").unwrap_or_default();
        if self.hazards.is_own_fuse(thread, root.0) {
            Err(io::Error::other(hazards::OWN_FUSE))
        } else {
            Ok(root)
        }
    }

    /// A file that is listed by its name alone.
    fn untouched(&mut self, path: Vec<u8>, inode: MappedInode, why: &str) -> Loan {
        let root = self.roots.host_id(&mut self.observation);
        let version = self.version_of(
            &Located { root, path, kind: Kind::Regular, replaced: false, handle: None },
            inode,
            false,
        );
        self.versions[version].file.problem = Some(Problem::Unreadable(why.to_owned()));
        self.lend(version, None)
    }

    /// The file behind a mapping that exists; `None` for memory that only looks like a file.
    pub(super) fn lend_region(&mut self, thread: &Thread, region: &Region) -> io::Result<Option<Loan>> {
        if self.hazards.is_own_fuse(thread, region.inode.0) {
            return Ok(Some(self.untouched(region.name.clone(), region.inode, hazards::OWN_FUSE)));
        }
        self.check_root(thread)?;
        let locate = |roots: &[&_]| mapped::locate(thread, region, roots);
        let Some(located) = self.roots.locate(thread, &mut self.observation, locate)? else {
            return Ok(None);
        };
        let handle = located.handle.as_ref().map(|(handle, _)| handle);
        let written = handle.filter(|_| region.is_writable() && region.permissions.ends_with('s'));
        let writing =
            written.map(fs::File::metadata).transpose()?.map(|metadata| self.begin_writing(&metadata));
        let version = self.version_of(&located, region.inode, region.is_executable());
        Ok(Some(Loan { writing, ..self.lend(version, handle.filter(|_| region.is_executable())) }))
    }

    /// The version that mapped code has become, if its bytes are no longer those that were hashed.
    pub(super) fn if_rewritten(&mut self, loan: &Loan) -> Option<Loan> {
        let (open, known) = (loan.open.as_ref()?, &self.versions[loan.version]);
        let metadata = open.metadata().ok()?;
        if self.holds(loan.version, &metadata, true) {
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
        let version = self.version_of(&located, loan.inode, true);
        self.versions[version].file.changed_since_start |= touched && metadata.nlink() > 0;
        (version != loan.version).then(|| self.lend(version, Some(open)))
    }

    pub(super) fn compare(&self, loan: &Loan, pages: &Pages, regions: &[Region]) -> Memory {
        let version = &self.versions[loan.version];
        let (Some(open), Some(size)) = (&loan.open, version.file.size) else { return Memory::NotCompared };
        let regions = regions.iter();
        if version.doubtful {
            memory::compare(Some(pages), open, size, regions)
        } else {
            memory::compare_written(Some(pages), open, size, regions)
        }
    }

    /// Gives the id of a version's entry in the observation. Code that differed in memory gets an
    /// entry of its own, so that other processes are not blamed for it.
    pub(super) fn enter(&mut self, loan: &Loan, code: bool, memory: Option<Memory>) -> Option<usize> {
        let (files, version) = (&mut self.observation.files, &self.versions[loan.version]);
        let key = (loan.version, memory.filter(|memory| *memory > Memory::NotCompared));
        if !self.entered.contains_key(&key) && limits::FILES.check(files.len() + 1).is_err() {
            self.observation.losses = vec![limits::FILES.passed().to_string()];
            return None;
        }
        let id = *self.entered.entry(key).or_insert(files.len());
        if id == files.len() {
            files.push(File { id, ..version.file.clone() });
            self.ages.push(version.age);
        }
        let file = &mut files[id];
        (file.code, file.memory) = (file.code.max(Some(code)), file.memory.max(memory));
        file.changed_since_start |= version.file.changed_since_start;
        file.script |= version.file.script;
        Some(id)
    }

    pub(super) fn finish(mut self) -> Observation {
        self.roots.annotate(&mut self.observation, &self.ages);
        self.observation
    }

    fn lend(&mut self, version: usize, code: Option<&fs::File>) -> Loan {
        let known = &mut self.versions[version];
        let open =
            code.and_then(|handle| known.open.upgrade().or_else(|| rootfs::reopen(handle).ok().map(Rc::new)));
        known.open = open.as_ref().map_or_else(|| known.open.clone(), Rc::downgrade);
        Loan { version, inode: known.inode, open, writing: None }
    }

    fn begin_writing(&mut self, metadata: &Metadata) -> Rc<()> {
        self.clock += 1;
        let (writers, since) = self.writers.entry(rootfs::inode(metadata)).or_default();
        let writing = writers.upgrade().unwrap_or_default();
        (*writers, *since) = (Rc::downgrade(&writing), self.clock);
        writing
    }

    /// Whether a file with this metadata needs no new hash.
    fn holds(&self, version: usize, metadata: &Metadata, code: bool) -> bool {
        let known = &self.versions[version];
        let written = self.writers.get(&rootfs::inode(metadata)).map(|(_, since)| *since);
        known.stamp == Some(hashing::stamp(metadata))
            && known.settled.map_or(!code && written.is_none(), |settled| Some(settled) >= written)
    }

    fn version_of(&mut self, located: &Located, inode: MappedInode, code: bool) -> usize {
        let key = (located.root, located.path.clone(), inode);
        let handle = located.handle.as_ref().filter(|_| located.kind != Kind::Device);
        let metadata = handle.and_then(|(handle, _)| handle.metadata().ok());
        let born = metadata.as_ref().and_then(|metadata| metadata.created().ok());
        let earlier =
            self.histories.remove(&key).filter(|history| history.born == born || metadata.is_none());
        let mut history = earlier.unwrap_or_else(|| History { born, ..History::default() });
        history.code |= code && located.kind == Kind::Regular;
        let unchanged = |latest: &usize| metadata.as_ref().is_some_and(|now| self.holds(*latest, now, code));
        let id = history.latest.filter(unchanged).unwrap_or_else(|| {
            let version = self.read(located, inode, code, metadata.as_ref(), &mut history);
            let id = *history.by_digest.entry(version.file.sha256).or_insert(self.versions.len());
            match self.versions.get_mut(id) {
                Some(known) => {
                    (known.stamp, known.settled, known.doubtful) =
                        (version.stamp, version.settled, version.doubtful)
                }
                None => self.versions.push(version),
            }
            id
        });
        self.histories.insert(key, History { latest: Some(id), ..history });
        id
    }

    fn read(
        &self,
        located: &Located,
        inode: MappedInode,
        code: bool,
        metadata: Option<&Metadata>,
        history: &mut History,
    ) -> Version {
        let mut version = Version {
            file: located.file(inode, false),
            inode,
            stamp: None,
            settled: None,
            age: Age::Unknown,
            doubtful: false,
            open: Weak::new(),
        };
        let (Some((handle, _)), Some(metadata)) = (&located.handle, metadata) else { return version };
        let is_written =
            self.writers.get(&rootfs::inode(metadata)).is_some_and(|(writers, _)| writers.strong_count() > 0);
        if (is_written && !code) || (!history.code && history.hashes >= MOST_HASHES) {
            version.file.problem = Some(Problem::Changing);
            return version;
        }
        history.hashes += 1;
        let now = Timestamp::now();
        let opened = rootfs::reopen_with_metadata(handle).map_err(|error| hashing::unreadable(&error));
        match opened.and_then(|(file, metadata)| hashing::hash(&file, metadata, Care::Metadata)) {
            Err(problem) => version.file.problem = Some(problem),
            Ok(hashing::Hashed { digest, metadata, .. }) => {
                let file = &mut version.file;
                (file.sha256, file.size, file.mode) =
                    (Some(digest), Some(metadata.len()), Some(metadata.mode() & 0o7777));
                let changed_at = hashing::changed_at(&metadata);
                let is_old = changed_at < self.observation.started_at;
                version.stamp = Some(hashing::stamp(&metadata));
                version.settled =
                    (!is_written && now.duration_since(changed_at) > CLOCK_TICK).then_some(self.clock);
                version.age = if is_old { Age::BeforeLaunch } else { Age::DuringLaunch };
                // A descriptor that was opened before a write to a lower layer's file still maps the old one.
                version.doubtful =
                    !is_old && file.read_via == Some(ReadVia::Descriptor) && rootfs::is_on_overlay(handle);
            }
        }
        version
    }
}
