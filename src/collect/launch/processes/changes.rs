//! What the watcher does before each kind of call that changes an address space.

use std::collections::HashSet;
use std::io;
use std::ops::Range;

use super::space::{AddressSpace, code_in};
use crate::collect::launch::files::catalog::Catalog;
use crate::collect::launch::syscalls::call::{Change, Map};
use crate::collect::maps::{MappedInode, Region, overlap};
use crate::collect::process::{Absence, Thread};

/// What a call leaves of the pages that it acts on.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Afterwards {
    /// A patch in them counts as a patch in read-only code, even if they are writable now.
    ReadOnly,
    MayBeWritable,
}

/// As `maps` would print them.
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

impl AddressSpace {
    /// Whether the call may take away code of a file.
    pub(super) fn may_lose_code(&self, change: &Change) -> bool {
        let is_outdated = self.calls_known != self.shared.borrow().calls;
        change
            .may_end_code_in()
            .iter()
            .any(|range| is_outdated || self.code.may_lie_in(range))
    }

    /// A thread is stopped before a call that changes the address space. An error means that code
    /// may have been mapped and not recorded.
    pub(super) fn before_call(
        &mut self,
        tid: u32,
        catalog: &mut Catalog,
        change: Change,
    ) -> io::Result<()> {
        self.count_call();
        self.backing.note_call_from(tid);
        for range in change.removed() {
            if self.heap.is_cut_by(tid, range)? {
                self.note_hidden_patches();
            }
        }
        // With huge pages, a call covers more than its arguments say. Code that vanishes so is
        // noticed later, unless an earlier call that failed would explain its absence.
        if matches!(
            change,
            Change::Map(Map { fixed: Some(_), .. }) | Change::Move { .. }
        ) {
            let ranges = self.code.unconfirmed_removals();
            self.compare_before_call(
                tid,
                catalog,
                &Vec::from_iter(&ranges),
                Afterwards::MayBeWritable,
            );
        }
        match change {
            Change::Map(map) => self.before_mmap(tid, catalog, &map)?,
            Change::Protect { range, protection } => {
                match self.effective_protection(tid, protection)? {
                    protection if protection & libc::PROT_EXEC != 0 => {
                        self.before_making_executable(tid, catalog, &range, protection)?
                    }
                    protection => {
                        let afterwards = match protection & libc::PROT_WRITE {
                            0 => Afterwards::ReadOnly,
                            _ => Afterwards::MayBeWritable,
                        };
                        self.before_removal(tid, catalog, &range, afterwards);
                    }
                }
            }
            Change::Unmap(range) => {
                self.before_removal(tid, catalog, &range, Afterwards::MayBeWritable)
            }
            Change::Discard(range) => {
                self.compare_before_call(tid, catalog, &[&range], Afterwards::MayBeWritable);
            }
            Change::Move { from, onto } => self.before_move(tid, catalog, &from, &onto),
            // The kernel maps the pages anew, so the personality applies to them.
            Change::Reorder(range) => match self.effective_protection(tid, libc::PROT_READ)? {
                libc::PROT_READ => self.before_move(tid, catalog, &range, &(0..0)),
                protection => self.before_making_executable(tid, catalog, &range, protection)?,
            },
            Change::ReadImpliesExec => self.note_read_implies_exec(),
            Change::HidesPatches => self.note_hidden_patches(),
        }
        Ok(())
    }

    /// What is known of the maps is out of date if another process with this memory has made a
    /// call.
    fn count_call(&mut self) {
        let mut shared = self.shared.borrow_mut();
        if self.calls_known != shared.calls {
            self.code.mark_outdated();
            self.backing.forget();
        }
        shared.calls += 1;
        self.calls_known = shared.calls;
    }

    /// The protection that the kernel gives for the one that was asked for.
    fn effective_protection(&self, tid: u32, protection: i32) -> io::Result<i32> {
        let implied = self.may_have_read_implies_exec
            && protection & libc::PROT_READ != 0
            && Thread::open(tid)?
                .reading_implies_executing()
                .unwrap_or(true);
        Ok(if implied {
            protection | libc::PROT_EXEC
        } else {
            protection
        })
    }

    fn before_mmap(&mut self, tid: u32, catalog: &mut Catalog, map: &Map) -> io::Result<()> {
        let protection = self.effective_protection(tid, map.protection)?;
        let is_code = protection & libc::PROT_EXEC != 0;
        if let Some(range) = &map.fixed {
            self.before_removal(tid, catalog, range, Afterwards::MayBeWritable);
        }
        let find_file = |descriptor: u32| {
            catalog.file_of_descriptor(&Thread::open(tid)?, descriptor, is_code, map.shared)
        };
        match map.descriptor.map(find_file).transpose()?.flatten() {
            Some(file_ref) => {
                if is_code {
                    // Otherwise the file's earlier code could be taken for this mapping, or the
                    // reverse.
                    if map.fixed.is_none() && self.code.has(file_ref.inode) {
                        self.read_maps(tid, &Thread::open(tid)?, catalog)?;
                    }
                    self.code
                        .expect_mapping(tid, file_ref.inode, map.fixed.clone());
                }
                self.note(file_ref, permissions(protection, map.shared));
                self.backing.expect_file(tid);
            }
            None if is_code => self.anonymous.asked_for(map.length),
            None => {}
        }
        Ok(())
    }

    /// Compares the pages at once, since that is when a patch is usually made.
    fn before_making_executable(
        &mut self,
        tid: u32,
        catalog: &mut Catalog,
        range: &Range<u64>,
        protection: i32,
    ) -> io::Result<()> {
        let mut anonymous = self.backing.has_no_file_in(range);
        if !anonymous {
            let thread = Thread::open(tid)?;
            for region in self
                .read_maps(tid, &thread, catalog)?
                .into_iter()
                .filter(|region| overlap(&region.range(), range))
            {
                let permissions = permissions(protection | libc::PROT_READ, region.is_shared());
                let as_requested = Region {
                    permissions,
                    ..region
                };
                let found = as_requested
                    .has_file()
                    .then(|| catalog.file_of_region(&thread, &as_requested));
                let Some(file_ref) = found.transpose()?.flatten() else {
                    anonymous = true;
                    continue;
                };
                self.code
                    .expect_mapping(tid, file_ref.inode, Some(range.clone()));
                self.note(file_ref, as_requested.permissions.clone());
                self.compare(&thread, catalog, &[as_requested], range);
            }
        }
        if anonymous {
            self.anonymous.made_executable(range);
        }
        Ok(())
    }

    /// The call unmaps or covers the range, or leaves it not executable.
    fn before_removal(
        &mut self,
        tid: u32,
        catalog: &mut Catalog,
        range: &Range<u64>,
        afterwards: Afterwards,
    ) {
        let Some(regions) = self.compare_before_call(tid, catalog, &[range], afterwards) else {
            return;
        };
        self.code.expect_removal(tid, range.clone());
        let stays = |region: &&Region| {
            region.is_executable() && (region.start < range.start || region.end > range.end)
        };
        let staying: HashSet<MappedInode> = regions
            .iter()
            .filter(stays)
            .map(|region| region.inode)
            .chain(self.code.expected_files())
            .collect();
        self.uses.close_all_but(|inode| staying.contains(&inode));
    }

    fn before_move(
        &mut self,
        tid: u32,
        catalog: &mut Catalog,
        from: &Range<u64>,
        onto: &Range<u64>,
    ) {
        if let Some(regions) =
            self.compare_before_call(tid, catalog, &[from, onto], Afterwards::MayBeWritable)
        {
            self.code.expect_removal(tid, from.clone());
            self.code.expect_removal(tid, onto.clone());
            code_in(&regions, from)
                .iter()
                .for_each(|region| self.code.expect_mapping(tid, region.inode, None));
        }
        if !self.backing.has_no_file_in(from) {
            self.backing.expect_file(tid);
        }
    }

    /// Compares the code in the ranges. Returns all regions, unless the maps were not read.
    fn compare_before_call(
        &mut self,
        tid: u32,
        catalog: &mut Catalog,
        ranges: &[&Range<u64>],
        afterwards: Afterwards,
    ) -> Option<Vec<Region>> {
        if !ranges.iter().any(|range| self.code.may_lie_in(range)) {
            return None;
        }
        let read = Thread::open(tid)
            .and_then(|thread| Ok((self.read_maps(tid, &thread, catalog)?, thread)));
        let (regions, thread) = match read.map_err(Absence::from) {
            Ok(read) => read,
            // A thread that was killed makes no call.
            Err(Absence::Gone) => return None,
            Err(_) => {
                self.note_hidden_patches();
                return None;
            }
        };
        for range in ranges {
            let mut code = code_in(&regions, range);
            if afterwards == Afterwards::ReadOnly {
                code.iter_mut()
                    .for_each(|region| region.permissions = region.permissions.replace('w', "-"));
            }
            self.compare(&thread, catalog, &code, range);
        }
        Some(regions)
    }
}
