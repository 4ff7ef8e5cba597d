//! The list of the files that a run wrote: those whose writing was seen, and those of the declared
//! outputs that differ from before.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::declared::Hashed;
use super::footprint::{Writer, as_path};
use crate::encoding::digest::Digest;
use crate::messages::text;
use crate::resources::limits;
use crate::verify::observation::{Process, SubjectPath, Written, WrittenFile};

/// A build can leave gigabytes that nobody declared. Files past this much are listed without a hash.
const MOST_HASHED: u64 = 1 << 30;

pub(super) struct Sources<'a> {
    pub(super) working_folder: &'a Path,
    /// `None` unless writing was watched.
    pub(super) seen: Option<&'a [(SubjectPath, Writer)]>,
    pub(super) has_gaps: bool,
    pub(super) outputs_before: &'a [Option<Hashed>],
    pub(super) outputs_after: &'a [Option<Hashed>],
    pub(super) processes: &'a [Process],
}

/// The first program of the process that had not ended by then. A shell's child opens a file for
/// the program that it is about to become.
fn program_of(writer: Writer, by_pid: &BTreeMap<u32, Vec<(usize, &Process)>>) -> Option<usize> {
    let mut programs = by_pid.get(&writer.pid)?.iter();
    programs
        .find(|(_, program)| program.identified_at[1] >= writer.at)
        .map(|(position, _)| *position)
}

pub(super) fn list(sources: &Sources<'_>) -> Written {
    let files_of = |outputs: &[Option<Hashed>]| {
        BTreeMap::from_iter(
            outputs
                .iter()
                .flatten()
                .flat_map(|output| output.files.clone()),
        )
    };
    let (before, declared) = (
        files_of(sources.outputs_before),
        files_of(sources.outputs_after),
    );
    let changed = declared
        .iter()
        .filter(|(path, sha256)| before.get(*path) != Some(sha256));
    let mut writers: BTreeMap<&Path, Option<Writer>> = changed
        .map(|(path, _): (&PathBuf, _)| (&**path, None))
        .collect();
    writers.extend(
        sources
            .seen
            .into_iter()
            .flatten()
            .map(|(path, writer)| (as_path(path), Some(*writer))),
    );

    // Where room is short, the declared files stay, and then those of the working folder.
    let mut writers = Vec::from_iter(writers);
    writers.sort_by_key(|(path, _)| {
        (
            !declared.contains_key(*path),
            !path.starts_with(sources.working_folder),
        )
    });
    let complete =
        sources.seen.is_some() && !sources.has_gaps && limits::WRITTEN.check(writers.len()).is_ok();
    writers.truncate(limits::WRITTEN.most as usize);
    let undeclared_sizes = writers.iter().map(|(path, _)| {
        path.metadata().map_or(0, |file| file.len()) * u64::from(!declared.contains_key(*path))
    });
    let mut total = 0_u64;
    let fits = |size: &u64| {
        total = total.saturating_add(*size);
        total <= MOST_HASHED
    };
    let hashed = undeclared_sizes.take_while(fits).count();

    let mut by_pid: BTreeMap<u32, Vec<_>> = BTreeMap::new();
    for (position, program) in sources.processes.iter().enumerate() {
        by_pid
            .entry(program.pid)
            .or_default()
            .push((position, program));
    }
    let describe = |(position, (path, writer)): (usize, &(&Path, Option<Writer>))| {
        let hash = || Digest::of_file(path).ok();
        WrittenFile {
            path: text::lossless(
                path.strip_prefix(sources.working_folder)
                    .unwrap_or(path)
                    .as_os_str()
                    .as_bytes(),
            ),
            sha256: declared
                .get(*path)
                .copied()
                .or_else(|| (position < hashed).then(hash).flatten()),
            declared: declared.contains_key(*path),
            process: writer.and_then(|writer| program_of(writer, &by_pid)),
        }
    };
    let mut files: Vec<WrittenFile> = writers.par_iter().enumerate().map(describe).collect();
    files.sort_by(|one, other| one.path.cmp(&other.path));
    Written { complete, files }
}
