//! One program's address space: reading what is mapped in it, and comparing its code.
//!
//! A patch, however it is made, gives the process its own copy of a page, and that copy stays until
//! a call takes it away. So code is compared just before each such call, and at the program's end.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use std::io;
use std::ops::Range;
use std::rc::Rc;

use jiff::Timestamp;

use super::anonymous::AnonymousCode;
use super::backing::Backing;
use super::code::CodeLocations;
use super::heap::Heap;
use super::shared::SharedState;
use super::uses::FileUses;
use crate::collect::launch::files::catalog::Catalog;
use crate::collect::launch::files::file_ref::FileRef;
use crate::collect::launch::syscalls::call::EVERYWHERE;
use crate::collect::mapped;
use crate::collect::maps::{self, MappedInode, Region, overlap};
use crate::collect::memory::Pages;
use crate::collect::process::Thread;
use crate::verify::observation::{AnonymousMemory, Capture, Memory};

pub(super) struct AddressSpace {
    capture: Capture,
    pub(super) uses: FileUses,
    pub(super) code: CodeLocations,
    pub(super) heap: Heap,
    pub(super) shared: Rc<RefCell<SharedState>>,
    /// [`SharedState::calls`] after this process's last call.
    pub(super) calls_known: u64,
    pub(super) backing: Backing,
    /// Whether any thread may have READ_IMPLIES_EXEC; few do, and asking takes time.
    pub(super) may_have_read_implies_exec: bool,
    pub(super) anonymous: AnonymousCode,
    /// Whether any file has been mapped since the fork.
    has_mapped: bool,
}

/// The executable regions of files that a range touches.
pub(super) fn code_in(regions: &[Region], range: &Range<u64>) -> Vec<Region> {
    let touched = |region: &&Region| region.is_file_code() && overlap(&region.range(), range);
    regions.iter().filter(touched).cloned().collect()
}

impl AddressSpace {
    pub(super) fn new(capture: Capture, heap: Heap) -> Self {
        Self {
            capture,
            heap,
            uses: FileUses::default(),
            code: CodeLocations::default(),
            shared: Rc::default(),
            calls_known: 0,
            backing: Backing::default(),
            may_have_read_implies_exec: false,
            anonymous: AnonymousCode::default(),
            has_mapped: false,
        }
    }

    pub(super) fn forked(&self, child: u32) -> Self {
        Self {
            uses: self.uses.inherited(),
            // Only a tracer hears of a fork before the parent goes on to map more.
            code: if self.capture == Capture::Trace {
                self.code.inherited_by(child)
            } else {
                CodeLocations::default()
            },
            shared: Rc::new(RefCell::new(self.shared.borrow().forked())),
            may_have_read_implies_exec: self.may_have_read_implies_exec,
            ..Self::new(self.capture, self.heap)
        }
    }

    /// Whether a forked process has nothing to tell that its parent does not.
    pub(super) fn is_as_inherited(&self) -> bool {
        !self.has_mapped && !self.anonymous.was_asked_for() && self.uses.are_all_equal()
    }

    pub(super) fn share_with(&mut self, other: &Self) {
        self.shared = Rc::clone(&other.shared);
        self.backing.forget();
    }

    pub(super) fn note_hidden_patches(&self) {
        self.shared.borrow_mut().may_hide_patches = true;
    }

    /// Holding a file that the process has let go would keep its file system from being unmounted.
    pub(super) fn close_files(&mut self) {
        self.uses.close_all_but(|_| false);
    }

    /// The process is ending, and writes no file from now on. Those that share its memory still
    /// can.
    pub(super) fn prepare_for_exit(&mut self) {
        self.close_files();
        if Rc::strong_count(&self.shared) == 1 {
            self.shared.borrow_mut().give_up_write_access();
        }
    }

    /// For a program that ran before it was first seen. Its loader could have rewritten itself by
    /// then, which the kernel forbids only for the executable.
    pub(super) fn distrust_code_changed_since(&mut self, thread: &Thread, exec_began: Timestamp) {
        let executable = mapped::inode_of(&thread.folder, "exe");
        let changed: Vec<MappedInode> = self
            .uses
            .changed_since(exec_began)
            .into_iter()
            .filter(|file_ref| file_ref.stat_inode != executable)
            .map(|file_ref| file_ref.inode)
            .collect();
        self.uses
            .mark_not_compared(|inode| changed.contains(&inode));
    }

    /// The stack, the heap and all other readable memory are executable from then on, with no call
    /// to stop.
    pub(super) fn note_read_implies_exec(&mut self) {
        self.may_have_read_implies_exec = true;
        self.anonymous.asked_for(0);
    }

    /// Records what is mapped now, and compares all code.
    pub(super) fn compare_all_code(
        &mut self,
        tid: u32,
        thread: &Thread,
        catalog: &mut Catalog,
    ) -> io::Result<()> {
        let regions = self.read_maps(tid, thread, catalog)?;
        let pages = Pages::open(thread);
        self.compare_pages(
            thread,
            pages.as_ref(),
            catalog,
            &code_in(&regions, &EVERYWHERE),
            &EVERYWHERE,
        );
        // No file backs the kernel's own code, so a patched copy of it is anonymous code.
        let vdso = regions.iter().find(|region| region.name == b"[vdso]");
        if let Some(vdso) = vdso.filter(|vdso| pages.is_some_and(|pages| pages.has_copies(vdso))) {
            self.anonymous.made_executable(&vdso.range());
        }
        Ok(())
    }

    /// Records what is mapped now, such as what the kernel mapped without a call.
    pub(super) fn read_maps(
        &mut self,
        tid: u32,
        thread: &Thread,
        catalog: &mut Catalog,
    ) -> io::Result<Vec<Region>> {
        let regions = maps::of(thread)?;
        if regions.is_empty() {
            return Err(rustix::io::Errno::SRCH.into());
        }
        if self.heap.outgrows_the_watch(&regions) {
            self.note_hidden_patches();
        }
        let mut anonymous = AnonymousMemory::default();
        for region in &regions {
            if !region.has_file() || !self.record_file(thread, catalog, region)? {
                anonymous.count([region]);
            }
        }
        self.anonymous.found(anonymous);
        (self.backing).read(&regions, Rc::strong_count(&self.shared) > 1);
        let missed = self.code.update(tid, &regions);
        if self.capture != Capture::Snapshot && !missed.is_empty() {
            self.uses.mark_not_compared(|inode| missed.contains(&inode));
        }
        let code = regions
            .iter()
            .filter(|region| region.is_file_code())
            .map(|region| region.inode);
        let needed: HashSet<MappedInode> = code.chain(self.code.expected_files()).collect();
        self.uses.close_all_but(|inode| needed.contains(&inode));
        // A snapshot speaks only of its own moment.
        let is_followed = self.capture != Capture::Snapshot;
        self.shared
            .borrow_mut()
            .keep_baselines(|inode| is_followed && needed.contains(&inode));
        Ok(regions)
    }

    /// Says whether the region is a file, and not memory that only looks like one.
    fn record_file(
        &mut self,
        thread: &Thread,
        catalog: &mut Catalog,
        region: &Region,
    ) -> io::Result<bool> {
        let versions = self.uses.versions_behind(thread, region);
        let mut is_recorded = false;
        for version in &versions {
            let Some(used) = self.uses.get(*version) else {
                continue;
            };
            if region.is_executable() && versions.len() > 1 {
                used.code = true;
                used.record(Memory::NotCompared);
            } else if region.is_executable() && !(used.code && used.file_ref.is_open()) {
                // Snapshots hold no file between them, and open one again only if it may have
                // changed.
                let is_sampled = self.capture == Capture::Snapshot && used.code;
                if !is_sampled || catalog.may_have_changed(thread, region, &used.file_ref) {
                    continue;
                }
            }
            if !used.permissions.contains(&region.permissions) {
                used.permissions.insert(region.permissions.clone());
            }
            is_recorded = true;
        }
        if !is_recorded && let Some(file_ref) = catalog.file_of_region(thread, region)? {
            let (inode, needs_all_pages) = (file_ref.inode, catalog.needs_all_pages(&file_ref));
            self.note(file_ref, region.permissions.clone());
            is_recorded = true;
            // The job runs on, so this file is not held while the others are read.
            if self.capture == Capture::Snapshot && region.is_executable() && !needs_all_pages {
                self.compare(thread, catalog, std::slice::from_ref(region), &EVERYWHERE);
                self.uses.close_all_but(|other| other != inode);
            }
        }
        Ok(is_recorded)
    }

    pub(super) fn note(&mut self, mut file_ref: FileRef, permissions: String) {
        self.shared.borrow_mut().add(&mut file_ref, &permissions);
        self.has_mapped = true;
        self.uses.note(file_ref, permissions);
    }

    pub(super) fn compare(
        &mut self,
        thread: &Thread,
        catalog: &mut Catalog,
        code: &[Region],
        range: &Range<u64>,
    ) {
        if !code.is_empty() {
            self.compare_pages(thread, Pages::open(thread).as_ref(), catalog, code, range);
        }
    }

    fn compare_pages(
        &mut self,
        thread: &Thread,
        pages: Option<&Pages>,
        catalog: &mut Catalog,
        code: &[Region],
        range: &Range<u64>,
    ) {
        let mut by_version: BTreeMap<usize, Vec<Region>> = BTreeMap::new();
        for region in code {
            if let [version] = self.uses.versions_behind(thread, region)[..] {
                by_version
                    .entry(version)
                    .or_default()
                    .extend(region.part(range));
            }
        }
        for (version, parts) in by_version {
            let (Some(used), Some(first)) = (self.uses.get(version), parts.first()) else {
                continue;
            };
            if self.capture == Capture::Snapshot && !used.file_ref.is_open() {
                continue;
            }
            if let Some(file_ref) = catalog.if_rewritten(&used.file_ref) {
                // The old or the new bytes may have run, and no page shows which.
                let inode = file_ref.inode;
                self.note(file_ref, first.permissions.clone());
                self.uses.mark_not_compared(|other| other == inode);
                continue;
            }
            let memory = match catalog.compare(thread, &used.file_ref, pages, &parts) {
                // Under that personality, relocated data is executable too.
                Memory::Differs(offset) if self.may_have_read_implies_exec => {
                    Memory::Rewritten(offset)
                }
                memory => memory,
            };
            // A thread that is not stopped may have put something else at those addresses.
            let is_there = |now: Vec<Region>| {
                parts
                    .iter()
                    .all(|part| now.iter().any(|other| other.holds(part)))
            };
            if memory == Memory::Equal || maps::of(thread).is_ok_and(is_there) {
                used.record(memory);
            }
        }
    }

    /// The program has ended. Unless its code was compared just before, no earlier comparison
    /// stands.
    pub(super) fn end(&mut self, was_compared: bool) {
        if self.capture == Capture::Snapshot {
            return;
        }
        let all_is_in_doubt = !was_compared || self.shared.borrow().may_hide_patches;
        if all_is_in_doubt {
            // That includes code which another process mapped into the memory that they share.
            for (file_ref, permissions) in self.shared.borrow().code() {
                if self
                    .uses
                    .get(file_ref.version)
                    .is_none_or(|used| !used.code)
                {
                    self.uses.note(file_ref, permissions);
                }
            }
        }
        let unfound: Vec<MappedInode> = self.code.expected_files().collect();
        self.uses
            .mark_not_compared(|inode| all_is_in_doubt || unfound.contains(&inode));
    }
}
