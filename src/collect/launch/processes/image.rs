//! One program in one process, from a fork or an exec to the next exec or the end.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use jiff::Timestamp;

use super::heap::Heap;
use super::program::Program;
use super::script;
use super::space::AddressSpace;
use crate::collect::launch::files::catalog::Catalog;
use crate::collect::launch::files::file_ref::FileRef;
use crate::collect::launch::opens::readings::Role;
use crate::collect::process::{self, Status, Thread};
use crate::verify::observation::{Capture, Mapping, Process, SubjectPath};

pub(super) struct Image {
    record: Process,
    program: Program,
    pub(super) space: AddressSpace,
    scripts: Vec<FileRef>,
    pub(super) unfound_script: Option<Vec<u8>>,
    is_fork: bool,
    last_comparison: LastComparison,
    /// The status in its latest call to exit, which only `notify` stops.
    pub(super) asked_status: Option<u8>,
}

/// What a thread was about to do when all code was last compared.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LastComparison {
    None,
    /// It counts only if the exec succeeds.
    BeforeExec,
    BeforeExit {
        thread: u32,
    },
}

/// How a program ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    Replaced,
    Gone,
}

impl Image {
    pub(super) fn new(
        pid: u32,
        thread: &Thread,
        catalog: &mut Catalog,
        capture: Capture,
    ) -> io::Result<Self> {
        let (program, status) = (Program::of(thread)?, thread.status()?);
        let record = catalog.identify(pid, thread, &status)?;
        let (handles, unfound_script) = script::of(thread, program.executed_name(thread));
        let mut scripts = Vec::new();
        for handle in handles {
            scripts.extend(catalog.file_of_script(thread, &handle)?);
        }
        let mut space = AddressSpace::new(capture, Heap::starting_at(thread.stat()?.heap_start));
        // Both can be inherited, and the first is implied by a 32-bit program that lacks
        // PT_GNU_STACK.
        if capture != Capture::Snapshot && thread.reading_implies_executing() == Some(true) {
            space.note_read_implies_exec();
        }
        if capture == Capture::Notify && status.discards_children() {
            space.note_hidden_patches();
        }
        Ok(Self {
            record,
            program,
            space,
            scripts,
            unfound_script,
            is_fork: false,
            last_comparison: LastComparison::None,
            asked_status: None,
        })
    }

    /// The image of a child that has been forked.
    pub(super) fn forked(&self, status: &Status, start_time: u64) -> Self {
        let record = Process {
            pid: status.pid,
            parent: Some(status.parent),
            start_time,
            started_at: process::started_at(start_time),
            uid: status.uid(),
            effective_uid: status.effective_uid(),
            user: self
                .record
                .user
                .clone()
                .filter(|_| status.uid() == self.record.uid),
            identified_at: [Timestamp::now(); 2],
            ..self.record.clone()
        };
        Self {
            record,
            program: self.program.clone(),
            space: self.space.forked(status.pid),
            scripts: Vec::new(),
            unfound_script: None,
            is_fork: true,
            last_comparison: LastComparison::None,
            asked_status: None,
        }
    }

    /// Its executable, and the name that was given to exec.
    pub(super) fn names(&self, thread: &Thread) -> (SubjectPath, Option<Vec<u8>>) {
        let executable = self.record.executable.clone();
        (executable, self.program.executed_name(thread))
    }

    pub(super) fn runs_in(&self, thread: &Thread) -> bool {
        self.program.runs_in(thread)
    }

    pub(super) fn is_exiting(&self) -> bool {
        matches!(self.last_comparison, LastComparison::BeforeExit { .. })
    }

    /// A signal can interrupt an exit under `notify`. The same thread's next call shows that it
    /// did.
    pub(super) fn note_call_from(&mut self, thread: u32) {
        if self.last_comparison == (LastComparison::BeforeExit { thread }) {
            self.last_comparison = LastComparison::None;
            self.asked_status = None;
        }
    }

    /// Compares all code, for what may be the last time.
    pub(super) fn compare_before(
        &mut self,
        tid: u32,
        catalog: &mut Catalog,
        occasion: LastComparison,
    ) {
        // Another thread is ending the process already, so its memory may be half gone.
        if self.is_exiting() {
            return;
        }
        self.last_comparison = LastComparison::None;
        if let Ok(thread) = Thread::open(tid)
            && self.compare_all_code(tid, &thread, catalog).is_ok()
        {
            self.last_comparison = occasion;
        }
    }

    /// For `notify`, which is not told whether the coming exec succeeds.
    pub(super) fn mark_program(&mut self, thread: &Thread) {
        self.program.mark(thread);
    }

    /// Records what is mapped now, and compares all code.
    pub(super) fn compare_all_code(
        &mut self,
        tid: u32,
        thread: &Thread,
        catalog: &mut Catalog,
    ) -> io::Result<()> {
        self.space.compare_all_code(tid, thread, catalog)?;
        self.record.traced |= thread
            .status()
            .is_ok_and(|status| ![0, std::process::id()].contains(&status.tracer));
        Ok(())
    }

    /// `None` for the copy of its parent that a process is between fork and exec, if it has nothing
    /// to tell. `imported` has the versions that it read.
    pub(super) fn close(
        mut self,
        catalog: &mut Catalog,
        ending: Ending,
        mut imported: Vec<(usize, Role)>,
    ) -> Option<Process> {
        let is_replaced = ending == Ending::Replaced;
        self.space.end(
            self.is_exiting()
                || (is_replaced && self.last_comparison == LastComparison::BeforeExec),
        );
        if is_replaced && self.is_fork && self.space.is_as_inherited() && imported.is_empty() {
            return None;
        }
        let exit_code = self
            .asked_status
            .filter(|_| self.is_exiting())
            .map(i32::from);
        let anonymous_executable = self.space.anonymous.total();
        let mut mappings: BTreeMap<usize, BTreeSet<String>> = BTreeMap::new();
        for script in &self.scripts {
            mappings.extend(
                catalog
                    .add_script_to_observation(script)
                    .map(|file| (file, BTreeSet::new())),
            );
        }
        // The loader opens a library before it maps it, which makes no second use of it.
        imported.retain(|(version, role)| {
            *role == Role::Code || self.space.uses.get(*version).is_none()
        });
        for (file, permissions) in self.space.uses.add_to_observation(catalog) {
            mappings.entry(file).or_default().extend(permissions);
        }
        for (version, role) in imported {
            if let Some(file) = catalog.add_import_to_observation(version, role == Role::Code) {
                mappings.entry(file).or_default();
            }
        }
        let mapping = |(file, permissions): (usize, BTreeSet<String>)| Mapping {
            file,
            permissions: Vec::from_iter(permissions),
        };
        Some(Process {
            identified_at: [self.record.identified_at[0], Timestamp::now()],
            mappings: mappings.into_iter().map(mapping).collect(),
            anonymous_executable,
            exit_code,
            ..self.record
        })
    }
}
