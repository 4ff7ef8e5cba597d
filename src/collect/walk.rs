//! Recording every regular file of a root file system at rest.

use std::io;
use std::os::unix::fs::MetadataExt;

use rayon::prelude::*;
use rustix::fs::{AtFlags, FileType};

use super::claims;
use super::hashing::{self, Care, Hashed};
use super::rootfs::{self, RootFs};
use crate::error::Result;
use crate::limits;
use crate::observation::{File, Observation, ReadVia, Root, RootKind, SubjectPath, Unchecked};
use crate::progress::Progress;

/// proc, sysfs, devpts, cgroup, cgroup2, debugfs, tracefs, securityfs, bpf and mqueue: their files
/// are the kernel's answers, and some never end.
const KERNEL_FILE_SYSTEMS: [u32; 10] = [
    0x9fa0,
    0x6265_6572,
    0x1cd1,
    0x0027_e0eb,
    0x6367_7270,
    0x6462_6720,
    0x7472_6163,
    0x7363_6673,
    0xcafe_4a11,
    0x1980_0202,
];

pub(super) fn observe(root: &RootFs, observation: &mut Observation, progress: &dyn Progress) -> Result<()> {
    progress.stage("Listing files", 0);
    let (mut paths, mut unchecked, mut folders) = (Vec::new(), Unchecked::default(), vec![b"/".to_vec()]);
    while !folders.is_empty() {
        let level = std::mem::take(&mut folders);
        let listings: Vec<_> = level.par_iter().map(|folder| list(root, folder)).collect();
        for (folder, listing) in level.into_iter().zip(listings) {
            match listing {
                Err(error) => observation
                    .losses
                    .push(format!("cannot list {}: {error}. Run as root.", SubjectPath(folder))),
                Ok(None) => unchecked.mounts.push(SubjectPath(folder)),
                Ok(Some(entries)) => {
                    for (name, kind) in entries {
                        match kind {
                            FileType::RegularFile => paths.push([&folder[..], &name].concat()),
                            FileType::Directory => folders.push([&folder[..], &name, b"/"].concat()),
                            FileType::Symlink => unchecked.symlinks += 1,
                            _ => unchecked.special_files += 1,
                        }
                    }
                }
            }
        }
        limits::FILES.check(paths.len())?;
    }
    paths.par_sort();
    progress.stage("Hashing files", paths.len());
    let read = |path: Vec<u8>| {
        let mut file = File { path: SubjectPath(path), ..File::default() };
        file.problem = measure(root, &mut file).unwrap_or_else(|error| Some(hashing::unreadable(&error)));
        progress.step();
        file
    };
    let files: Vec<File> = paths.into_par_iter().with_max_len(16).map(read).collect();
    // A device that is mounted over a file, as containers hide files, is listed as that file.
    let is_special = |file: &File| {
        file.problem.is_some()
            && root
                .find_direct(&file.path.0)
                .and_then(|found| found.metadata())
                .is_ok_and(|found| !found.is_file())
    };
    let (special, files): (Vec<File>, Vec<File>) = files.into_iter().partition(is_special);
    unchecked.special_files += special.len() as u64;
    observation.files = files.into_iter().enumerate().map(|(id, file)| File { id, ..file }).collect();
    observation.roots.push(Root { unchecked: Some(unchecked), ..root.describe(0, RootKind::Folder) });
    claims::annotate(root, 0, observation, |_, _| false);
    Ok(())
}

/// A name, and what it is.
type Entry = (Vec<u8>, FileType);

/// `path` ends in a slash. `None` for one of the kernel's own file systems.
fn list(root: &RootFs, path: &[u8]) -> io::Result<Option<Vec<Entry>>> {
    let folder = root.find_direct(path)?;
    if u32::try_from(rustix::fs::fstatfs(&folder)?.f_type)
        .is_ok_and(|magic| KERNEL_FILE_SYSTEMS.contains(&magic))
    {
        return Ok(None);
    }
    let mut entries = Vec::new();
    for (name, listed) in rootfs::entries_in(&folder)? {
        // What is mounted over an entry can be of another kind. A regular file's kind is checked when it is opened.
        let kind = match listed {
            FileType::RegularFile | FileType::Directory => listed,
            _ => match rustix::fs::statat(&folder, &name, AtFlags::SYMLINK_NOFOLLOW) {
                Err(rustix::io::Errno::NOENT) => continue,
                other => FileType::from_raw_mode(other?.st_mode),
            },
        };
        entries.push((name, kind));
    }
    Ok(Some(entries))
}

fn measure(root: &RootFs, file: &mut File) -> io::Result<Option<crate::observation::Problem>> {
    let (opened, metadata) = rootfs::reopen_with_metadata(&root.find_direct(&file.path.0)?)?;
    let Hashed { digest, metadata, is_elf } = match hashing::hash(&opened, metadata, Care::Metadata) {
        Ok(hashed) => hashed,
        Err(problem) => return Ok(Some(problem)),
    };
    file.code = Some(metadata.mode() & 0o111 != 0 || is_elf);
    (file.sha256, file.size, file.mode) =
        (Some(digest), Some(metadata.len()), Some(metadata.mode() & 0o7777));
    file.read_via = Some(ReadVia::Path);
    Ok(None)
}
