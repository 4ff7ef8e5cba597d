//! One program's address space: following the calls that change it, and comparing its code.
//!
//! A patch, however it is made, gives the process its own copy of a page, and that copy stays until a
//! call takes it away. So code is compared just before each such call, and at the program's end.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use std::io;
use std::ops::Range;
use std::rc::Rc;

use jiff::Timestamp;

use super::anonymous::AnonymousCode;
use super::call::{Change, EVERYWHERE, Map};
use super::code::Code;
use super::heap::Heap;
use super::library::Library;
use super::loan::Loan;
use super::shared::SharedState;
use super::uses::Uses;
use crate::collect::mapped;
use crate::collect::maps::{self, MappedInode, Region, overlap};
use crate::collect::memory::Pages;
use crate::collect::process::{Absence, Thread};
use crate::verify::observation::{AnonymousMemory, Capture, Memory};

pub(super) struct Space {
    capture: Capture,
    pub(super) uses: Uses,
    code: Code,
    heap: Heap,
    shared: Rc<RefCell<SharedState>>,
    /// [`SharedState::calls`] after this process's last call.
    changes_known: u64,
    /// Where no file has been mapped, so that a compiler's calls to `mprotect` need no look.
    unbacked: Vec<Range<u64>>,
    /// Whether any thread may have READ_IMPLIES_EXEC; few do, and asking takes time.
    reading_may_execute: bool,
    pub(super) anonymous: AnonymousCode,
    /// Whether any file has been mapped since the fork.
    has_mapped: bool,
}

fn permissions(protection: i32, shared: bool) -> String {
    let flags = [
        (libc::PROT_READ, 'r'),
        (libc::PROT_WRITE, 'w'),
        (libc::PROT_EXEC, 'x'),
    ];
    let letters = flags.map(|(flag, letter)| if protection & flag == 0 { '-' } else { letter });
    letters
        .into_iter()
        .chain([if shared { 's' } else { 'p' }])
        .collect()
}

fn code_in(regions: &[Region], range: &Range<u64>) -> Vec<Region> {
    let touched = |region: &&Region| region.is_file_code() && overlap(&region.range(), range);
    regions.iter().filter(touched).cloned().collect()
}

impl Space {
    pub(super) fn new(capture: Capture, heap: Heap) -> Self {
        Self {
            capture,
            heap,
            uses: Uses::default(),
            code: Code::default(),
            shared: Rc::default(),
            changes_known: 0,
            unbacked: Vec::new(),
            reading_may_execute: false,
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
                Code::default()
            },
            shared: Rc::new(RefCell::new(self.shared.borrow().forked())),
            reading_may_execute: self.reading_may_execute,
            ..Self::new(self.capture, self.heap)
        }
    }

    /// Whether a forked process has nothing to tell that its parent does not.
    pub(super) fn is_as_inherited(&self) -> bool {
        !self.has_mapped && !self.anonymous.was_asked_for() && self.uses.are_all_equal()
    }

    pub(super) fn share_with(&mut self, other: &Self) {
        self.shared = Rc::clone(&other.shared);
    }

    pub(super) fn hides_patches(&self) {
        self.shared.borrow_mut().may_hide_patches = true;
    }

    /// Whether the call may take away code of a file.
    pub(super) fn may_lose_code(&self, change: &Change) -> bool {
        let is_outdated = self.changes_known != self.shared.borrow().calls;
        change
            .may_end_code_in()
            .iter()
            .any(|range| is_outdated || self.code.may_lie_in(range))
    }

    /// Holding a file that the process has let go would keep its file system from being unmounted.
    pub(super) fn close_files(&mut self) {
        self.uses.close_all_but(|_| false);
    }

    /// The process is ending, and writes no file from now on. Those that share its memory still can.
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
            .filter(|loan| loan.stat_inode != executable)
            .map(|loan| loan.inode)
            .collect();
        self.uses.doubt(|inode| changed.contains(&inode));
    }

    /// The stack, the heap and all other readable memory are executable from then on, with no call to stop.
    pub(super) fn reading_executes(&mut self) {
        self.reading_may_execute = true;
        self.anonymous.asked_for(0);
    }

    /// An error means that code may have been mapped and not recorded.
    pub(super) fn change(
        &mut self,
        id: u32,
        library: &mut Library,
        change: Change,
    ) -> io::Result<()> {
        self.count_call();
        for range in change.removed() {
            if self.heap.is_cut_by(id, range)? {
                self.hides_patches();
            }
        }
        // With huge pages, a call covers more than its arguments say. Code that vanishes so is
        // noticed later, unless an earlier call that failed would explain its absence.
        if matches!(
            change,
            Change::Map(Map { fixed: Some(_), .. }) | Change::Move { .. }
        ) {
            let ranges = self.code.unconfirmed_removals();
            self.compare_before_call(id, library, &Vec::from_iter(&ranges), true);
        }
        match change {
            Change::Map(map) => self.maps(id, library, &map)?,
            Change::Protect { range, protection } => match self.in_effect(id, protection)? {
                protection if protection & libc::PROT_EXEC != 0 => {
                    self.makes_executable(id, library, &range, protection)?
                }
                protection => {
                    self.takes_away(id, library, &range, protection & libc::PROT_WRITE != 0)
                }
            },
            Change::Unmap(range) => self.takes_away(id, library, &range, true),
            Change::Discard(range) => drop(self.compare_before_call(id, library, &[&range], true)),
            Change::Move { from, onto } => self.moves(id, library, &from, &onto),
            // The kernel maps the pages anew, so the personality applies to them.
            Change::Reorder(range) => match self.in_effect(id, libc::PROT_READ)? {
                libc::PROT_READ => self.moves(id, library, &range, &(0..0)),
                protection => self.makes_executable(id, library, &range, protection)?,
            },
            Change::ReadingExecutes => self.reading_executes(),
            Change::HidesPatches => self.hides_patches(),
        }
        Ok(())
    }

    /// What is known of the maps is out of date if another process with this memory has made a call.
    fn count_call(&mut self) {
        let mut shared = self.shared.borrow_mut();
        if self.changes_known != shared.calls {
            self.code.outdate();
            self.unbacked.clear();
        }
        shared.calls += 1;
        self.changes_known = shared.calls;
    }

    /// The protection that the kernel gives for the one that was asked for.
    fn in_effect(&self, id: u32, protection: i32) -> io::Result<i32> {
        let implied = self.reading_may_execute
            && protection & libc::PROT_READ != 0
            && Thread::open(id)?
                .reading_implies_executing()
                .unwrap_or(true);
        Ok(if implied {
            protection | libc::PROT_EXEC
        } else {
            protection
        })
    }

    fn maps(&mut self, id: u32, library: &mut Library, map: &Map) -> io::Result<()> {
        let protection = self.in_effect(id, map.protection)?;
        let is_code = protection & libc::PROT_EXEC != 0;
        if let Some(range) = &map.fixed {
            self.takes_away(id, library, range, true);
        }
        let lend = |descriptor: u32| {
            library.lend_descriptor(&Thread::open(id)?, descriptor, is_code, map.shared)
        };
        match map.descriptor.map(lend).transpose()?.flatten() {
            Some(loan) => {
                if is_code {
                    // Otherwise the file's earlier code could be taken for this mapping, or the reverse.
                    if map.fixed.is_none() && self.code.has(loan.inode) {
                        self.look(id, &Thread::open(id)?, library)?;
                    }
                    self.code.arrives(id, loan.inode, map.fixed.clone());
                }
                self.note(loan, permissions(protection, map.shared));
                self.unbacked.clear();
            }
            None if is_code => self.anonymous.asked_for(map.length),
            None => {}
        }
        Ok(())
    }

    fn is_unbacked(&self, range: &Range<u64>) -> bool {
        self.unbacked
            .iter()
            .any(|known| known.start <= range.start && range.end <= known.end)
    }

    /// Compares the pages at once, since that is when a patch is usually made.
    fn makes_executable(
        &mut self,
        id: u32,
        library: &mut Library,
        range: &Range<u64>,
        protection: i32,
    ) -> io::Result<()> {
        let mut anonymous = self.is_unbacked(range);
        if !anonymous {
            let thread = Thread::open(id)?;
            for region in self
                .look(id, &thread, library)?
                .into_iter()
                .filter(|region| overlap(&region.range(), range))
            {
                let permissions = permissions(protection | libc::PROT_READ, region.is_shared());
                let promised = Region {
                    permissions,
                    ..region
                };
                let lent = promised
                    .has_file()
                    .then(|| library.lend_region(&thread, &promised));
                let Some(loan) = lent.transpose()?.flatten() else {
                    anonymous = true;
                    continue;
                };
                self.code.arrives(id, loan.inode, Some(range.clone()));
                self.note(loan, promised.permissions.clone());
                self.compare(&thread, library, &[promised], range);
            }
        }
        if anonymous {
            self.anonymous.turned(range);
        }
        Ok(())
    }

    /// The call unmaps or covers the range, or leaves it not executable.
    fn takes_away(
        &mut self,
        id: u32,
        library: &mut Library,
        range: &Range<u64>,
        may_stay_writable: bool,
    ) {
        let Some(regions) = self.compare_before_call(id, library, &[range], may_stay_writable)
        else {
            return;
        };
        self.code.leaves(id, range.clone());
        let stays = |region: &&Region| {
            region.is_executable() && (region.start < range.start || region.end > range.end)
        };
        let staying: HashSet<MappedInode> = regions
            .iter()
            .filter(stays)
            .map(|region| region.inode)
            .chain(self.code.awaited())
            .collect();
        self.uses.close_all_but(|inode| staying.contains(&inode));
    }

    fn moves(&mut self, id: u32, library: &mut Library, from: &Range<u64>, onto: &Range<u64>) {
        if let Some(regions) = self.compare_before_call(id, library, &[from, onto], true) {
            self.code.leaves(id, from.clone());
            self.code.leaves(id, onto.clone());
            code_in(&regions, from)
                .iter()
                .for_each(|region| self.code.arrives(id, region.inode, None));
        }
        if !self.is_unbacked(from) {
            self.unbacked.clear();
        }
    }

    /// Gives all regions, if the ranges may have code and a look was made. A patch in pages that
    /// the call makes read-only counts as one in read-only code.
    fn compare_before_call(
        &mut self,
        id: u32,
        library: &mut Library,
        ranges: &[&Range<u64>],
        may_stay_writable: bool,
    ) -> Option<Vec<Region>> {
        if !ranges.iter().any(|range| self.code.may_lie_in(range)) {
            return None;
        }
        let looked =
            Thread::open(id).and_then(|thread| Ok((self.look(id, &thread, library)?, thread)));
        let (regions, thread) = match looked.map_err(Absence::from) {
            Ok(looked) => looked,
            // A thread that was killed makes no call.
            Err(Absence::Gone) => return None,
            Err(_) => {
                self.hides_patches();
                return None;
            }
        };
        for range in ranges {
            let mut code = code_in(&regions, range);
            if !may_stay_writable {
                code.iter_mut()
                    .for_each(|region| region.permissions = region.permissions.replace('w', "-"));
            }
            self.compare(&thread, library, &code, range);
        }
        Some(regions)
    }

    /// Records what is mapped now, and compares all code.
    pub(super) fn survey(
        &mut self,
        id: u32,
        thread: &Thread,
        library: &mut Library,
    ) -> io::Result<()> {
        let regions = self.look(id, thread, library)?;
        let pages = Pages::open(thread);
        self.compare_pages(
            thread,
            pages.as_ref(),
            library,
            &code_in(&regions, &EVERYWHERE),
            &EVERYWHERE,
        );
        // No file backs the kernel's own code, so a patched copy of it is anonymous code.
        let vdso = regions.iter().find(|region| region.name == b"[vdso]");
        if let Some(vdso) = vdso.filter(|vdso| pages.is_some_and(|pages| pages.has_copies(vdso))) {
            self.anonymous.turned(&vdso.range());
        }
        Ok(())
    }

    /// Records what is mapped now, such as what the kernel mapped without a call.
    pub(super) fn look(
        &mut self,
        id: u32,
        thread: &Thread,
        library: &mut Library,
    ) -> io::Result<Vec<Region>> {
        let regions = maps::of(thread)?;
        if regions.is_empty() {
            return Err(rustix::io::Errno::SRCH.into());
        }
        if self.heap.outgrows_the_watch(&regions) {
            self.hides_patches();
        }
        let mut anonymous = AnonymousMemory::default();
        for region in &regions {
            if !region.has_file() || !self.record_file(thread, library, region)? {
                anonymous.count([region]);
            }
        }
        self.anonymous.found(anonymous);
        self.unbacked = regions
            .iter()
            .filter(|region| !region.has_file())
            .map(Region::range)
            .collect();
        let missed = self.code.update(id, &regions);
        if self.capture != Capture::Snapshot && !missed.is_empty() {
            self.uses.doubt(|inode| missed.contains(&inode));
        }
        let code = regions
            .iter()
            .filter(|region| region.is_file_code())
            .map(|region| region.inode);
        let needed: HashSet<MappedInode> = code.chain(self.code.awaited()).collect();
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
        library: &mut Library,
        region: &Region,
    ) -> io::Result<bool> {
        let versions = self.uses.behind(thread, region);
        let mut is_recorded = false;
        for version in &versions {
            let Some(used) = self.uses.get(*version) else {
                continue;
            };
            if region.is_executable() && versions.len() > 1 {
                used.code = true;
                used.record(Memory::NotCompared);
            } else if region.is_executable() && !(used.code && used.loan.is_open()) {
                // Snapshots hold no file between them, and open one again only if there is news.
                let is_sampled = self.capture == Capture::Snapshot && used.code;
                if !is_sampled || library.may_have_changed(thread, region, &used.loan) {
                    continue;
                }
            }
            if !used.permissions.contains(&region.permissions) {
                used.permissions.insert(region.permissions.clone());
            }
            is_recorded = true;
        }
        if !is_recorded && let Some(loan) = library.lend_region(thread, region)? {
            let (inode, needs_all_pages) = (loan.inode, library.needs_all_pages(&loan));
            self.note(loan, region.permissions.clone());
            is_recorded = true;
            // The job runs on, so this file is not held while the others are read.
            if self.capture == Capture::Snapshot && region.is_executable() && !needs_all_pages {
                self.compare(thread, library, std::slice::from_ref(region), &EVERYWHERE);
                self.uses.close_all_but(|other| other != inode);
            }
        }
        Ok(is_recorded)
    }

    fn note(&mut self, mut loan: Loan, permissions: String) {
        self.shared.borrow_mut().add(&mut loan, &permissions);
        self.has_mapped = true;
        self.uses.note(loan, permissions);
    }

    fn compare(
        &mut self,
        thread: &Thread,
        library: &mut Library,
        code: &[Region],
        range: &Range<u64>,
    ) {
        if !code.is_empty() {
            self.compare_pages(thread, Pages::open(thread).as_ref(), library, code, range);
        }
    }

    fn compare_pages(
        &mut self,
        thread: &Thread,
        pages: Option<&Pages>,
        library: &mut Library,
        code: &[Region],
        range: &Range<u64>,
    ) {
        let mut by_version: BTreeMap<usize, Vec<Region>> = BTreeMap::new();
        for region in code {
            if let [version] = self.uses.behind(thread, region)[..] {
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
            if self.capture == Capture::Snapshot && !used.loan.is_open() {
                continue;
            }
            if let Some(loan) = library.if_rewritten(&used.loan) {
                // Either bytes may have run, and no page shows which.
                let inode = loan.inode;
                self.note(loan, first.permissions.clone());
                self.uses.doubt(|other| other == inode);
                continue;
            }
            let memory = match library.compare(thread, &used.loan, pages, &parts) {
                // Under that personality, relocated data is executable too.
                Memory::Differs(offset) if self.reading_may_execute => Memory::Rewritten(offset),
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

    /// The program has ended. Unless its code was compared just before, no earlier comparison stands.
    pub(super) fn end(&mut self, was_compared: bool) {
        if self.capture != Capture::Snapshot {
            let is_all = !was_compared || self.shared.borrow().may_hide_patches;
            if is_all {
                // That includes code which another process mapped into the memory that they share.
                for (loan, permissions) in self.shared.borrow().code() {
                    if self.uses.get(loan.version).is_none_or(|used| !used.code) {
                        self.uses.note(loan, permissions);
                    }
                }
            }
            let unfound: Vec<MappedInode> = self.code.awaited().collect();
            self.uses.doubt(|inode| is_all || unfound.contains(&inode));
        }
    }
}
