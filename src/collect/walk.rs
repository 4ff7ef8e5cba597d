//! Recording every regular file of a root file system at rest.

use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};

use rayon::prelude::*;
use rustix::fs::{AtFlags, FileType};

use super::claims;
use super::hashing::{self, Care};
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
    while let Some(folder) = folders.pop() {
        if let Err(error) = list(root, &folder, &mut paths, &mut folders, &mut unchecked) {
            observation.losses.push(format!("cannot list {}: {error}. Run as root.", SubjectPath(folder)));
        }
        limits::FILES.check(paths.len())?;
    }
    paths.sort();
    progress.stage("Hashing files", paths.len());
    let read = |(id, path): (usize, Vec<u8>)| {
        let mut file = File { id, path: SubjectPath(path), ..File::default() };
        file.problem = measure(root, &mut file).unwrap_or_else(|error| Some(hashing::unreadable(&error)));
        progress.step();
        file
    };
    observation.files = paths.into_par_iter().enumerate().map(read).collect();
    observation.roots.push(Root { unchecked: Some(unchecked), ..root.describe(0, RootKind::Folder) });
    claims::annotate(root, 0, observation, |_, _| false);
    Ok(())
}

/// `path` ends in a slash.
fn list(
    root: &RootFs,
    path: &[u8],
    files: &mut Vec<Vec<u8>>,
    folders: &mut Vec<Vec<u8>>,
    unchecked: &mut Unchecked,
) -> io::Result<()> {
    let folder = root.find_direct(path)?;
    if u32::try_from(rustix::fs::fstatfs(&folder)?.f_type)
        .is_ok_and(|magic| KERNEL_FILE_SYSTEMS.contains(&magic))
    {
        unchecked.mounts.push(path.into());
        return Ok(());
    }
    for name in rootfs::names_in(&folder)? {
        let kind = match rustix::fs::statat(&folder, &name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(rustix::io::Errno::NOENT) => continue,
            other => FileType::from_raw_mode(other?.st_mode),
        };
        match kind {
            FileType::RegularFile => files.push([path, &name].concat()),
            FileType::Directory => folders.push([path, &name, b"/"].concat()),
            FileType::Symlink => unchecked.symlinks += 1,
            _ => unchecked.special_files += 1,
        }
    }
    Ok(())
}

fn measure(root: &RootFs, file: &mut File) -> io::Result<Option<crate::observation::Problem>> {
    let opened = rootfs::reopen(&root.find_direct(&file.path.0)?)?;
    let (digest, metadata) = match hashing::hash(&opened, Care::Metadata) {
        Ok(hashed) => hashed,
        Err(problem) => return Ok(Some(problem)),
    };
    let mut magic = [0; 4];
    let is_elf = opened.read_exact_at(&mut magic, 0).is_ok() && magic == *b"\x7fELF";
    file.code = Some(is_elf || metadata.mode() & 0o111 != 0);
    (file.sha256, file.size, file.mode) =
        (Some(digest), Some(metadata.len()), Some(metadata.mode() & 0o7777));
    file.read_via = Some(ReadVia::Path);
    Ok(None)
}
