//! One program in one process, from a fork or an exec to the next exec or the end.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io;
use std::ops::Range;

use jiff::Timestamp;

use super::filter::Map;
use super::library::{Library, Loan};
use super::script;
use crate::collect::maps::{self, MappedInode, Region};
use crate::collect::memory::Pages;
use crate::collect::process::{self, Status, Thread};
use crate::observation::{AnonymousMemory, Mapping, Memory, Process};

/// A mapping is announced before it exists. With other threads about, a look can come too early, and
/// if the call fails, no look will find it.
const LOOKS_FOR_NEW_CODE: u8 = 4;

pub(super) struct Image {
    record: Process,
    /// The auxiliary vector and the executable's name, which together change only with an exec.
    program: Option<[Vec<u8>; 2]>,
    /// Nothing has been mapped since the fork.
    only_forked: bool,
    /// By version in the library.
    uses: BTreeMap<usize, Use>,
    /// The version that each inode had when it was last mapped.
    versions: HashMap<MappedInode, usize>,
    /// Where code lay at the last look, so that most calls to `munmap` need none.
    code: Vec<Range<u64>>,
    looks_owed: u8,
    /// Parts of files that were turned into code, and stay code even if they are turned back.
    once_code: Vec<Range<u64>>,
    scripts: Vec<Loan>,
    pub(super) unfound_script: Option<Vec<u8>>,
    /// Where no file has been mapped, so that a compiler's calls to `mprotect` need no look.
    unbacked: Vec<Range<u64>>,
    /// Anonymous code that was asked for, and where memory was turned into it.
    asked: AnonymousMemory,
    turned: HashSet<u64>,
}

/// All that the program did with one version of a file.
#[derive(Clone)]
struct Use {
    loan: Loan,
    permissions: BTreeSet<String>,
    code: bool,
    /// The worst comparison so far.
    memory: Option<Memory>,
    /// Its code was mapped since the last comparison.
    uncompared: bool,
}

fn overlap(left: &Range<u64>, right: &Range<u64>) -> bool {
    left.start < right.end && right.start < left.end
}

fn program(thread: &Thread) -> io::Result<[Vec<u8>; 2]> {
    let name = thread.link("exe")?;
    Ok([thread.read("auxv")?, name.strip_suffix(b" (deleted)").unwrap_or(&name).to_vec()])
}

impl Image {
    pub(super) fn new(pid: u32, thread: &Thread, library: &mut Library) -> io::Result<Self> {
        let (program, record) = (program(thread)?, library.identify(pid, thread)?);
        let (scripts, unfound_script) = script::of(thread, &program[0]);
        let mut image = Self { program: Some(program), unfound_script, ..Self::blank(record) };
        for handle in scripts {
            image.scripts.extend(library.lend_script(thread, &handle)?);
        }
        Ok(image)
    }

    fn blank(record: Process) -> Self {
        Self {
            record,
            program: None,
            only_forked: false,
            uses: BTreeMap::new(),
            versions: HashMap::new(),
            code: Vec::new(),
            looks_owed: 1,
            once_code: Vec::new(),
            scripts: Vec::new(),
            unfound_script: None,
            unbacked: Vec::new(),
            asked: AnonymousMemory::default(),
            turned: HashSet::new(),
        }
    }

    /// The image of a child that has just been forked.
    pub(super) fn forked(&self, status: &Status, start_time: u64) -> Self {
        let record = Process {
            pid: status.pid,
            parent: Some(status.parent),
            start_time,
            started_at: process::started_at(start_time),
            uid: status.uid(),
            effective_uid: status.effective_uid(),
            user: self.record.user.clone().filter(|_| status.uid() == self.record.uid),
            identified_at: [Timestamp::now(); 2],
            anonymous_executable: AnonymousMemory::default(),
            ..self.record.clone()
        };
        let inherit = |version: &usize| {
            let used = self.uses.get(version)?;
            let code = used.code && used.loan.is_open();
            Some((*version, Use { code, memory: None, uncompared: code, ..used.clone() }))
        };
        Self {
            program: self.program.clone(),
            only_forked: true,
            uses: self.versions.values().filter_map(inherit).collect(),
            versions: self.versions.clone(),
            ..Self::blank(record)
        }
    }

    /// Whether the thread runs this program. One that has become unreadable counts as another.
    pub(super) fn runs_in(&self, thread: &Thread) -> bool {
        program(thread).ok() == self.program
    }

    /// Whether it has nothing to tell that its parent does not.
    pub(super) fn only_forked(&self) -> bool {
        self.only_forked && self.uses.values().all(|used| used.memory <= Some(Memory::NotCompared))
    }

    fn maps_anonymous_code(&mut self, length: u64) {
        self.only_forked = false;
        self.asked = AnonymousMemory {
            regions: self.asked.regions + 1,
            bytes: self.asked.bytes.saturating_add(length),
        };
    }

    pub(super) fn maps(&mut self, id: u32, library: &mut Library, map: Map) -> io::Result<()> {
        let Map { descriptor, fixed, length, protection, shared } = map;
        if let Some(range) = fixed.as_ref().filter(|range| self.has_code_in(range)) {
            self.unmaps(id, library, range)?;
        }
        let flags = [(libc::PROT_READ, 'r'), (libc::PROT_WRITE, 'w'), (libc::PROT_EXEC, 'x')];
        let letters =
            flags.map(|(flag, letter)| if protection & flag.cast_unsigned() == 0 { '-' } else { letter });
        let permissions: String = letters.into_iter().chain([if shared { 's' } else { 'p' }]).collect();
        let code = permissions.contains('x');
        if descriptor.is_some() {
            self.unbacked.clear();
        }
        let lend = |descriptor: u32| library.lend_descriptor(&Thread::open(id)?, descriptor, code, shared);
        match descriptor.map(lend).transpose()?.flatten() {
            Some(loan) => {
                self.code.extend(fixed.filter(|_| code));
                self.note(loan, permissions);
            }
            None if code => self.maps_anonymous_code(length),
            None => {}
        }
        Ok(())
    }

    fn has_code_in(&self, range: &Range<u64>) -> bool {
        self.code.iter().chain(&self.once_code).any(|code| overlap(code, range))
    }

    /// Compares the pages at once, since that is when a patch is usually made.
    pub(super) fn makes_executable(
        &mut self,
        id: u32,
        library: &mut Library,
        range: &Range<u64>,
        writable: bool,
    ) -> io::Result<()> {
        let mut anonymous = true;
        if !self.unbacked.iter().any(|known| known.start <= range.start && range.end <= known.end) {
            let thread = Thread::open(id)?;
            let regions = self.look(&thread, library)?;
            anonymous = false;
            for region in regions.iter().filter_map(|region| region.part(range)) {
                let permissions = format!(
                    "r{}x{}",
                    if writable { 'w' } else { '-' },
                    region.permissions.get(3..).unwrap_or("p")
                );
                let promised = Region { permissions, ..region };
                let Some(loan) = promised
                    .has_file()
                    .then(|| library.lend_region(&thread, &promised))
                    .transpose()?
                    .flatten()
                else {
                    anonymous = true;
                    continue;
                };
                self.note(loan.clone(), promised.permissions.clone());
                self.once_code.retain(|known| *known != promised.range());
                self.once_code.push(promised.range());
                self.compare(&thread, library, std::slice::from_ref(&promised), range);
                // It can still be changed after this.
                self.uses.entry(loan.version).and_modify(|used| used.uncompared = true);
            }
        }
        if anonymous && self.turned.len() < 1 << 16 && self.turned.insert(range.start) {
            self.maps_anonymous_code(range.end - range.start);
        }
        Ok(())
    }

    pub(super) fn unmaps(&mut self, id: u32, library: &mut Library, range: &Range<u64>) -> io::Result<()> {
        if self.looks_owed == 0 && !self.has_code_in(range) {
            return Ok(());
        }
        let thread = Thread::open(id)?;
        let regions = self.look(&thread, library)?;
        self.compare(&thread, library, &regions, range);
        let outside =
            |code: &Range<u64>| [code.start..code.end.min(range.start), code.start.max(range.end)..code.end];
        self.once_code = self.once_code.iter().flat_map(outside).filter(|code| !code.is_empty()).collect();
        // Holding a file that the process has let go would keep its file system from being unmounted.
        let stays = |region: &&Region| region.start < range.start || region.end > range.end;
        let staying: HashSet<MappedInode> = regions.iter().filter(stays).map(|region| region.inode).collect();
        for region in regions.iter().filter(|region| !staying.contains(&region.inode)) {
            if let Some(used) =
                self.versions.get(&region.inode).and_then(|version| self.uses.get_mut(version))
            {
                used.loan.close();
            }
        }
        Ok(())
    }

    /// Records what is mapped now, and compares the code in a range of addresses.
    pub(super) fn survey(
        &mut self,
        thread: &Thread,
        library: &mut Library,
        range: &Range<u64>,
    ) -> io::Result<()> {
        let regions = self.look(thread, library)?;
        self.compare(thread, library, &regions, range);
        let mapped: HashSet<MappedInode> = regions.iter().map(|region| region.inode).collect();
        self.uses
            .values_mut()
            .filter(|used| !mapped.contains(&used.loan.inode))
            .for_each(|used| used.loan.close());
        self.record.traced |= library.is_traced_by_another(thread);
        Ok(())
    }

    /// Records what is mapped now, such as what the kernel mapped without a call.
    pub(super) fn look(&mut self, thread: &Thread, library: &mut Library) -> io::Result<Vec<Region>> {
        let regions = maps::of(thread)?;
        let mut anonymous = AnonymousMemory::default();
        for region in &regions {
            let known = self.versions.get(&region.inode).and_then(|version| self.uses.get_mut(version));
            match known.filter(|used| !region.is_executable() || (used.code && used.loan.is_open())) {
                Some(used) if used.permissions.contains(&region.permissions) => {}
                Some(used) => drop(used.permissions.insert(region.permissions.clone())),
                None => match region
                    .has_file()
                    .then(|| library.lend_region(thread, region))
                    .transpose()?
                    .flatten()
                {
                    Some(loan) => self.note(loan, region.permissions.clone()),
                    None => anonymous.count([region]),
                },
            }
        }
        self.record.anonymous_executable = self.record.anonymous_executable.max(anonymous);
        let code = || regions.iter().filter(|region| region.has_file() && region.is_executable());
        self.code = code().map(Region::range).collect();
        self.unbacked = regions.iter().filter(|region| !region.has_file()).map(Region::range).collect();
        let found: HashSet<MappedInode> = code().map(|region| region.inode).collect();
        let all_found = self.uses.values().all(|used| !used.uncompared || found.contains(&used.loan.inode));
        self.looks_owed = if all_found { 0 } else { self.looks_owed.saturating_sub(1) };
        Ok(regions)
    }

    fn note(&mut self, loan: Loan, permissions: String) {
        let code = permissions.contains('x');
        self.only_forked = false;
        if let Some(earlier) =
            self.versions.insert(loan.inode, loan.version).filter(|earlier| *earlier != loan.version)
        {
            self.uses.entry(earlier).and_modify(|used| used.loan.close());
        }
        let fresh = || Use {
            loan: loan.clone(),
            permissions: BTreeSet::new(),
            code,
            memory: None,
            uncompared: false,
        };
        let used = self.uses.entry(loan.version).or_insert_with(fresh);
        used.loan.join(loan);
        used.permissions.insert(permissions);
        if code {
            (used.code, used.uncompared, self.looks_owed) = (true, true, LOOKS_FOR_NEW_CODE);
        }
    }

    fn compare(&mut self, thread: &Thread, library: &mut Library, regions: &[Region], range: &Range<u64>) {
        let mut by_inode: BTreeMap<MappedInode, Vec<Region>> = BTreeMap::new();
        for region in regions.iter().filter(|region| region.has_file() && overlap(&region.range(), range)) {
            let parts = if region.is_executable() { &[region.range()][..] } else { &self.once_code };
            parts
                .iter()
                .filter_map(|part| region.part(part))
                .for_each(|part| by_inode.entry(region.inode).or_default().push(part));
        }
        let Some(pages) = (!by_inode.is_empty()).then(|| Pages::open(thread)).flatten() else { return };
        for (inode, regions) in by_inode {
            let Some(used) = self.versions.get(&inode).and_then(|version| self.uses.get_mut(version)) else {
                continue;
            };
            match library.if_rewritten(&used.loan) {
                // Either bytes may have run, and no page shows which.
                Some(loan) => self.note(loan, regions[0].permissions.clone()),
                None => {
                    let memory = library.compare(&used.loan, &pages, &regions);
                    // A thread that is not stopped may have put something else at those addresses.
                    let is_there = |now: Vec<Region>| {
                        regions.iter().all(|region| now.iter().any(|other| other.holds(region)))
                    };
                    if memory == Memory::Equal || maps::of(thread).is_ok_and(is_there) {
                        (used.memory, used.uncompared) = (used.memory.max(Some(memory)), false);
                    }
                }
            }
        }
    }

    /// Lets go of every file.
    pub(super) fn release(&mut self) {
        self.uses.values_mut().for_each(|used| used.loan.close());
    }

    pub(super) fn close(self, library: &mut Library) -> Process {
        let mut mappings: BTreeMap<usize, BTreeSet<String>> = BTreeMap::new();
        for script in &self.scripts {
            mappings.extend(library.enter(script, true, None).map(|file| (file, BTreeSet::new())));
        }
        for used in self.uses.into_values() {
            let memory = used.memory.max(used.uncompared.then_some(Memory::NotCompared));
            if let Some(file) = library.enter(&used.loan, used.code, memory) {
                mappings.entry(file).or_default().extend(used.permissions);
            }
        }
        let mapping = |(file, permissions): (usize, BTreeSet<String>)| Mapping {
            file,
            permissions: Vec::from_iter(permissions),
        };
        Process {
            identified_at: [self.record.identified_at[0], Timestamp::now()],
            mappings: mappings.into_iter().map(mapping).collect(),
            anonymous_executable: self.record.anonymous_executable.max(self.asked),
            ..self.record
        }
    }
}
