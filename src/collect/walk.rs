//! Recording every entry of a root file system at rest.

use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;

use rayon::prelude::*;
use rustix::fs::FileType;

use super::at_rest::{self, DatabasesBefore};
use super::hashing::{self, Care, Hashed};
use super::rootfs::{self, RootFs};
use super::{Watch, imports};
use crate::messages::error::Result;
use crate::messages::progress::Progress;
use crate::resources::limits;
use crate::verify::observation::{
    File, Kind, Observation, Problem, ReadVia, RootKind, SubjectPath,
};

pub(super) fn observe(
    root: &RootFs,
    watch: Watch,
    observation: &mut Observation,
    progress: &dyn Progress,
) -> Result<()> {
    progress.stage("Listing files", 0);
    // Both are over before the first file is hashed.
    let mut listing = Ok(Listing::default());
    let databases = rayon::in_place_scope(|scope| {
        scope.spawn(|_| listing = Listing::of(root));
        DatabasesBefore::read(root)
    });
    let Listing {
        mut paths,
        mounts,
        unlistable,
    } = listing?;
    paths.par_sort();

    progress.stage("Hashing files", paths.len());
    let read = |path: Vec<u8>| read(root, path, watch).inspect(|_| progress.step());
    let mut found: Vec<File> = paths
        .into_par_iter()
        .with_max_len(16)
        .filter_map(read)
        .collect();
    for (folder, error) in unlistable {
        if let Ok(position) = found.binary_search_by(|entry| entry.path.cmp(&folder))
            && found[position].kind != Kind::Regular
        {
            found[position].problem = Some(hashing::unreadable(&error));
        }
        observation
            .losses
            .push(format!("cannot list {folder}: {error}. Run as root."));
    }
    let described = root.describe(0, RootKind::Folder);
    at_rest::record(described, found, mounts, watch, observation);
    databases.annotate(root, observation);
    Ok(())
}

/// All that lies below a root.
#[derive(Default)]
struct Listing {
    paths: Vec<Vec<u8>>,
    /// Where the kernel's own file systems are mounted.
    mounts: Vec<SubjectPath>,
    unlistable: Vec<(SubjectPath, io::Error)>,
}

impl Listing {
    fn of(root: &RootFs) -> Result<Self> {
        let (mut listing, mut folders) = (Self::default(), vec![b"/".to_vec()]);
        let mut regular = 0;
        while !folders.is_empty() {
            let level = std::mem::take(&mut folders);
            let listed: Vec<_> = level.par_iter().map(|folder| list(root, folder)).collect();
            for (folder, entries) in level.into_iter().zip(listed) {
                match entries {
                    // It was removed since its own folder was listed.
                    Err(error) if error.kind() == ErrorKind::NotFound => {}
                    Err(error) => {
                        let name = &folder[..(folder.len() - 1).max(1)];
                        listing.unlistable.push((name.into(), error));
                    }
                    Ok(None) => listing.mounts.push(SubjectPath(folder)),
                    Ok(Some(entries)) => {
                        for (name, kind) in entries {
                            let path = [&folder[..], &name].concat();
                            folders.extend(
                                (kind == FileType::Directory).then(|| [&path[..], b"/"].concat()),
                            );
                            regular += usize::from(kind == FileType::RegularFile);
                            listing.paths.push(path);
                        }
                    }
                }
            }
            limits::FILES.check(regular.max(listing.paths.len() - regular))?;
        }
        Ok(listing)
    }
}

/// A name, and what it is.
type Entry = (Vec<u8>, FileType);

/// `path` ends in a slash. `None` for one of the kernel's own file systems.
fn list(root: &RootFs, path: &[u8]) -> io::Result<Option<Vec<Entry>>> {
    let folder = root.find_direct(path)?;
    if rootfs::is_kernels_own(&folder)? {
        return Ok(None);
    }
    let mut entries = rootfs::entries_in(&folder)?;
    // Some file systems list names without their kinds.
    for (name, kind) in entries
        .iter_mut()
        .filter(|(_, kind)| *kind == FileType::Unknown)
    {
        match rustix::fs::statat(&folder, &name[..], rustix::fs::AtFlags::SYMLINK_NOFOLLOW) {
            Err(rustix::io::Errno::NOENT) => {}
            other => *kind = FileType::from_raw_mode(other?.st_mode),
        }
    }
    Ok(Some(entries))
}

/// `None` if the entry was removed since it was listed.
fn read(root: &RootFs, path: Vec<u8>, watch: Watch) -> Option<File> {
    let mut file = File {
        path: SubjectPath(path),
        ..File::default()
    };
    file.problem = match measure(root, &mut file, watch) {
        Err(error) if error.kind() == ErrorKind::NotFound => return None,
        Err(error) => Some(hashing::unreadable(&error)),
        Ok(problem) => problem,
    };
    Some(file)
}

/// The kind is asked of the entry itself, since what is mounted over a name can be of another kind
/// than its folder lists. Containers hide files that way.
fn measure(root: &RootFs, file: &mut File, watch: Watch) -> io::Result<Option<Problem>> {
    let handle = root.find_direct(&file.path.0)?;
    let (opened, metadata) = match rootfs::reopen_with_metadata(&handle) {
        Ok(regular) => regular,
        Err(error) => return describe_other(&handle, file)?.then_some(None).ok_or(error),
    };
    let Hashed {
        digest,
        metadata,
        start,
    } = match hashing::hash(&opened, metadata, Care::Metadata) {
        Ok(hashed) => hashed,
        Err(problem) => return Ok(Some(problem)),
    };
    let is_import = || {
        imports::is_plainly_code(&file.path.0, &start) || imports::has_code(&file.path.0, &opened)
    };
    let is_program = at_rest::is_program(metadata.mode(), start);
    file.code = Some(is_program || (watch.imports && is_import()));
    (file.sha256, file.size, file.mode) = (
        Some(digest),
        Some(metadata.len()),
        Some(metadata.mode() & 0o7777),
    );
    file.read_via = Some(ReadVia::Path);
    Ok(None)
}

/// Records an entry that is no regular file, without opening it. The result is false if it is a
/// regular file after all.
fn describe_other(handle: &std::fs::File, file: &mut File) -> io::Result<bool> {
    let mode = handle.metadata()?.mode();
    let kind = match FileType::from_raw_mode(mode) {
        FileType::RegularFile => return Ok(false),
        FileType::Directory => Kind::Folder,
        FileType::Symlink => Kind::Symlink,
        FileType::Fifo => Kind::Fifo,
        FileType::Socket => Kind::Socket,
        _ => Kind::Device,
    };
    if kind == Kind::Symlink {
        file.target = Some(SubjectPath(
            rustix::fs::readlinkat(handle, "", Vec::new())?.into_bytes(),
        ));
    }
    (file.kind, file.mode, file.code) = (kind, Some(mode & 0o7777), Some(false));
    Ok(true)
}
