//! Recording what processes have mapped at one moment.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use jiff::Timestamp;
use rayon::prelude::*;

use super::claims;
use super::hashing::{self, Care, Stamp};
use super::mapped::{self, Located};
use super::maps::{self, MappedInode, Region};
use super::memory::{self, Pages};
use super::process::{self, Absence, Process, Thread};
use super::rootfs::{self, RootFs};
use crate::encoding::digest::Digest;
use crate::messages::error::Result;
use crate::verify::observation::{
    self, AnonymousMemory, File, Kind, Mapping, Memory, Observation, Problem, RootKind, Skipped,
    SubjectPath, below,
};

/// How often a process is read before its changing counts as the answer.
const ATTEMPTS: usize = 5;

/// What makes two mapped files one entry of the observation.
type FileKey = (
    usize,
    SubjectPath,
    Option<[u32; 2]>,
    Option<u64>,
    Option<Digest>,
    Option<Memory>,
);

pub(super) struct Snapshot<'a> {
    observation: &'a mut Observation,
    host: RootFs,
    sysroot: Option<RootFs>,
    /// In the order of `observation.roots`.
    roots: Vec<RootFs>,
    files: HashMap<FileKey, usize>,
    /// So that each inode is hashed once.
    hashes: Mutex<HashMap<Stamp, Digest>>,
}

/// What tells mapped files apart: the inode in `maps`, the name, and the inode by `stat`, where
/// this user may ask for it. The first two can be the same in two btrfs subvolumes.
type GroupKey = (MappedInode, Vec<u8>, Option<MappedInode>);

/// The regions of one file under one name.
type Group = Vec<Region>;

impl<'a> Snapshot<'a> {
    pub(super) fn new(observation: &'a mut Observation, sysroot: Option<&Path>) -> Result<Self> {
        let (host, sysroot) = (
            RootFs::at(Path::new("/"))?,
            sysroot.map(RootFs::at).transpose()?,
        );
        Ok(Self {
            observation,
            host,
            sysroot,
            roots: Vec::new(),
            files: HashMap::new(),
            hashes: Mutex::default(),
        })
    }

    pub(super) fn add(&mut self, id: u32) -> Result<(), Absence> {
        for _ in 0..ATTEMPTS {
            let process = Process::open(id)?;
            if self
                .observation
                .processes
                .iter()
                .any(|seen| seen.pid == process.pid)
            {
                return Ok(());
            }
            match self.read(&process) {
                // A thread that ends, or an exec, looks like an exit until the process is opened
                // again.
                Err(Absence::KeptChanging | Absence::Gone) => {
                    std::thread::sleep(std::time::Duration::from_millis(10))
                }
                other => return other,
            }
        }
        Err(Absence::KeptChanging)
    }

    pub(super) fn add_or_skip(&mut self, pid: u32) {
        let added = (!process::is_own(pid)).then(|| self.add(pid));
        let reason = match added {
            Some(Ok(())) => return,
            None => "collector",
            Some(Err(Absence::Gone)) => "exited",
            Some(Err(Absence::Zombie)) => "zombie",
            Some(Err(Absence::KernelThread)) => "kernel-thread",
            Some(Err(absence)) => {
                self.observation.losses.push(absence.error(pid).to_string());
                "unreadable"
            }
        };
        self.observation.skipped.push(Skipped {
            pid,
            reason: reason.to_owned(),
        });
    }

    /// Adds the package hints. They are read last, and a file that an upgrade replaced meanwhile is
    /// marked, so that no file is bound to a version that came after it.
    pub(super) fn finish(self) {
        for (id, root) in self.roots.iter().enumerate() {
            claims::annotate(root, id, self.observation, |path, file| {
                let mapped = file
                    .device
                    .zip(file.inode)
                    .filter(|_| file.kind == Kind::Regular);
                mapped.is_some_and(|mapped| !mapped::is_at(root, path, mapped))
            });
            super::environments::annotate(root, id, self.observation);
        }
    }

    fn read(
        &mut self,
        Process {
            thread: process,
            start_time,
            ..
        }: &Process,
    ) -> Result<(), Absence> {
        let (before, status, own) = (process.identity()?, process.status()?, process.root()?);
        let record = process.describe(&status, &own, *start_time)?;
        // A process keeps the files that it mapped before it changed its root.
        let outer = own.outermost().or_else(|_| process.root())?;
        let started_at = record.started_at;
        let pages = Pages::open(process);

        let mut found: Vec<(File, Group)> = Vec::new();
        let mut seen: BTreeSet<(GroupKey, bool)> = BTreeSet::new();
        let mut anonymous = AnonymousMemory::default();
        // A process that is starting maps more while it is read; the snapshot follows it a little
        // way.
        for _ in 0..ATTEMPTS {
            let (backed, unbacked): (Vec<Region>, Vec<Region>) =
                maps::of(process)?.into_iter().partition(Region::has_file);
            let groups: Vec<Group> = grouped(process, backed)
                .into_iter()
                .filter_map(|(key, group)| {
                    seen.insert((key, group.iter().any(Region::is_executable)))
                        .then_some(group)
                })
                .collect();
            if groups.is_empty() {
                break;
            }
            if found.is_empty() {
                anonymous.count(&unbacked);
            }
            let roots = [&own, &outer, &self.host];
            let read = |group: &Group| {
                Some(self.read_file(
                    mapped::locate(process, &group[0], &roots)?,
                    group,
                    pages.as_ref(),
                    started_at,
                ))
            };
            for (file, group) in groups
                .par_iter()
                .map(read)
                .collect::<Vec<_>>()
                .into_iter()
                .zip(groups)
            {
                match file {
                    Some(file) => found.push((file, group)),
                    None => anonymous.count(group.iter()),
                }
            }
        }
        if found.is_empty() || process.identity()? != before {
            return Err(Absence::KeptChanging);
        }
        let arguments_changed = process.arguments_digest()? != record.arguments_sha256;

        let root = self.root_id(&own, None)?;
        let mut mappings: Vec<Mapping> = Vec::new();
        for (mut file, group) in found {
            let sysroot = self.sysroot.as_ref().filter(|sysroot| {
                own.inode == self.host.inode && below(&file.path.0, &sysroot.path.0).is_some()
            });
            file.root = match sysroot.map(RootFs::try_clone).transpose()? {
                Some(sysroot) => self.root_id(&sysroot, Some(RootKind::Sysroot))?,
                None => self.root_id([&own, &outer, &self.host.try_clone()?][file.root], None)?,
            };
            let permissions: BTreeSet<String> =
                group.into_iter().map(|region| region.permissions).collect();
            mappings.push(Mapping {
                file: self.file_id(file),
                permissions: permissions.into_iter().collect(),
            });
        }
        self.observation
            .custody
            .get_or_insert_default()
            .admit(&status);
        self.observation.processes.push(observation::Process {
            user: own.user_name(record.uid),
            arguments_changed,
            root,
            identified_at: [record.identified_at[0], Timestamp::now()],
            mappings,
            anonymous_executable: anonymous,
            ..record
        });
        Ok(())
    }

    /// The result's `root` is still [`Located::root`].
    fn read_file(
        &self,
        located: Located,
        group: &Group,
        pages: Option<&Pages>,
        started_at: Timestamp,
    ) -> File {
        let mut file = located.file(group[0].inode, group.iter().any(Region::is_executable));
        if let Some((handle, _)) = located
            .handle
            .as_ref()
            .filter(|_| located.kind != Kind::Device)
        {
            let is_certain = !located.may_be_of_another_subvolume();
            file.problem = self
                .measure(&mut file, (handle, is_certain), group, pages, started_at)
                .err();
        }
        file
    }

    fn measure(
        &self,
        file: &mut File,
        (handle, is_certain): (&fs::File, bool),
        group: &Group,
        pages: Option<&Pages>,
        started_at: Timestamp,
    ) -> Result<(), Problem> {
        let opened = rootfs::reopen(handle).map_err(|error| hashing::unreadable(&error))?;
        let (digest, metadata) = self.hash(&opened)?;
        file.mode = Some(metadata.mode() & 0o7777);
        // The start time is known to a clock tick, rounded down.
        file.changed_since_start =
            hashing::changed_at(&metadata).as_millisecond() > started_at.as_millisecond() + 20;

        let compare = |wanted: fn(&Region) -> bool| {
            memory::compare(
                pages,
                &opened,
                metadata.len(),
                group.iter().filter(|region| wanted(region)),
            )
        };
        let on_overlay = rootfs::is_on_overlay(&opened);
        let code = group.iter().filter(|region| region.is_executable());
        file.memory = file.is_code().then(|| {
            if on_overlay || !is_certain {
                compare(Region::is_executable)
            } else {
                memory::compare_written(pages, &opened, metadata.len(), code)
            }
        });
        if file.memory.is_some_and(|memory| memory != Memory::Equal)
            && !opened
                .metadata()
                .is_ok_and(|now| hashing::stamp(&now) == hashing::stamp(&metadata))
        {
            file.memory = None;
            return Err(Problem::ChangedWhileReading);
        }
        // A write to a lower layer's file makes a copy, which overlayfs then gives out under the
        // old inode number while the process keeps the old pages. Pages that the process has
        // written to cannot show which file they came from, so after a write only a mapping that
        // has none, and is equal throughout, stands.
        if on_overlay && !matches!(file.memory, Some(Memory::Differs(_))) {
            let doubtful = if file.changed_since_start {
                file.is_code() || compare(|_| true) != Memory::Equal
            } else {
                // A child that was forked after the write looks younger than it.
                let clean = pages
                    .iter()
                    .flat_map(|pages| {
                        group
                            .iter()
                            .filter(|region| !region.is_executable())
                            .flat_map(|region| pages.unwritten(region))
                    })
                    .collect::<Vec<_>>();
                memory::shows_a_change(memory::compare(
                    pages,
                    &opened,
                    metadata.len(),
                    clean.iter(),
                ))
            };
            if doubtful {
                let why = "it was written on an overlay file system, perhaps after it was \
                           mapped, so its bytes may not be the mapped ones; restart the process";
                return Err(Problem::Unreadable(why.to_owned()));
            }
        }
        (file.sha256, file.size) = (Some(digest), Some(metadata.len()));
        Ok(())
    }

    fn hash(&self, file: &fs::File) -> Result<(Digest, Metadata), Problem> {
        let hashes = || self.hashes.lock().unwrap_or_else(PoisonError::into_inner);
        let metadata = file
            .metadata()
            .map_err(|error| hashing::unreadable(&error))?;
        if let Some(digest) = hashes().get(&hashing::stamp(&metadata)) {
            return Ok((*digest, metadata));
        }
        let hashing::Hashed {
            digest, metadata, ..
        } = hashing::hash(file, metadata, Care::ReadAgain)?;
        hashes().insert(hashing::stamp(&metadata), digest);
        Ok((digest, metadata))
    }

    fn root_id(&mut self, root: &RootFs, kind: Option<RootKind>) -> io::Result<usize> {
        let kind = kind.unwrap_or_else(|| root.kind_beside(&self.host));
        let mut known = self.roots.iter().zip(&self.observation.roots);
        if let Some(id) =
            known.position(|(known, recorded)| known.inode == root.inode && recorded.kind == kind)
        {
            return Ok(id);
        }
        let id = self.roots.len();
        self.roots.push(root.try_clone()?);
        self.observation.roots.push(root.describe(id, kind));
        Ok(id)
    }

    fn file_id(&mut self, file: File) -> usize {
        let files = &mut self.observation.files;
        let key = (
            file.root,
            file.path.clone(),
            file.device,
            file.inode,
            file.sha256,
            file.memory,
        );
        let id = *self.files.entry(key).or_insert(files.len());
        match files.get_mut(id) {
            Some(known) => {
                known.code = known.code.max(file.code);
                known.changed_since_start |= file.changed_since_start;
            }
            None => files.push(File { id, ..file }),
        }
        id
    }
}

/// In the order of each file's first region.
fn grouped(process: &Thread, regions: Vec<Region>) -> Vec<(GroupKey, Group)> {
    let mut positions = HashMap::new();
    let mut groups: Vec<(GroupKey, Group)> = Vec::new();
    for region in regions {
        // A file system with subvolumes has a device with the major number 0.
        let by_stat = (region.inode.0[0] == 0)
            .then(|| mapped::inode_behind(process, &region))
            .flatten();
        let key = (region.inode, region.name.clone(), by_stat);
        let position = *positions.entry(key.clone()).or_insert(groups.len());
        match groups.get_mut(position) {
            Some((_, group)) => group.push(region),
            None => groups.push((key, vec![region])),
        }
    }
    groups
}
