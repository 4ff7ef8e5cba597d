//! From a mapping to the inode behind it. A path alone is never believed: it may lead to a newer
//! file.

use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::sync::LazyLock;

use rustix::fs::{AtFlags, MemfdFlags, StatxFlags};

use super::maps::{self, MappedInode, Region};
use super::process::Thread;
use super::rootfs::{self, RootFs};
use crate::verify::observation::{self, Kind, Problem, ReadVia, below};

/// What the kernel adds to the name of a file that has been unlinked.
pub(super) const DELETED: &[u8] = b" (deleted)";

/// The devices of the kernel's own mounts for shared memory, on which no path can put a file.
static MEMORY_DEVICES: LazyLock<Vec<[u32; 2]>> = LazyLock::new(|| {
    let device = |flags: MemfdFlags| {
        let file =
            File::from(rustix::fs::memfd_create("distproof", flags | MemfdFlags::CLOEXEC).ok()?);
        Some(stat_inode(&file.metadata().ok()?).0)
    };
    [MemfdFlags::empty(), MemfdFlags::HUGETLB]
        .into_iter()
        .filter_map(device)
        .collect()
});

/// Where a mapped file lies, and a handle on it.
pub(super) struct Located {
    /// A position among the roots that were offered.
    pub(super) root: usize,
    pub(super) path: Vec<u8>,
    pub(super) kind: Kind,
    pub(super) replaced: bool,
    /// Absent if no way to the inode is open to this user.
    pub(super) handle: Option<(File, ReadVia)>,
}

impl Located {
    /// A path can lead to a file with the mapped inode's number in another btrfs subvolume. Only
    /// its bytes can then show that it is not the mapped one.
    pub(super) fn may_be_of_another_subvolume(&self) -> bool {
        self.handle
            .as_ref()
            .is_some_and(|(handle, via)| *via == ReadVia::Path && rootfs::is_on_btrfs(handle))
    }

    /// What is known before it is read.
    pub(super) fn file(&self, mapped: MappedInode, code: bool) -> observation::File {
        let handle = self.handle.as_ref().filter(|_| self.kind != Kind::Device);
        let out_of_reach =
            "no path leads to the mapped file, and only root can read it without one";
        observation::File {
            root: self.root,
            path: self.path.as_slice().into(),
            code: Some(code),
            device: Some(mapped.0),
            inode: Some(mapped.1),
            kind: self.kind,
            replaced: self.replaced,
            read_via: handle.map(|(_, via)| *via),
            problem: self
                .handle
                .is_none()
                .then(|| Problem::Unreadable(out_of_reach.to_owned())),
            ..observation::File::default()
        }
    }
}

pub(super) fn stat_inode(metadata: &Metadata) -> MappedInode {
    (
        [
            rustix::fs::major(metadata.dev()),
            rustix::fs::minor(metadata.dev()),
        ],
        metadata.ino(),
    )
}

/// The device and the inode as `stat` gives them, without asking the file system.
pub(super) fn inode_of(folder: &File, link: &str) -> Option<MappedInode> {
    let flags = AtFlags::STATX_DONT_SYNC | AtFlags::EMPTY_PATH;
    let found = rustix::fs::statx(folder, link, flags, StatxFlags::INO).ok()?;
    Some(([found.stx_dev_major, found.stx_dev_minor], found.stx_ino))
}

/// As [`inode_of`], for a region's file. Only root may ask.
pub(super) fn inode_behind(process: &Thread, region: &Region) -> Option<MappedInode> {
    inode_of(&process.folder, &region.link_name())
}

fn has_inode(handle: &File, mapped: MappedInode) -> bool {
    handle
        .metadata()
        .is_ok_and(|metadata| stat_inode(&metadata) == mapped)
}

fn is_mapped_as(handle: &File, mapped: MappedInode) -> bool {
    has_inode(handle, mapped)
        || rootfs::reopen(handle).is_ok_and(|file| maps::inode_when_mapped(&file) == Some(mapped))
}

/// `None` for memory that only looks like a file. `roots` are those that the file may belong to,
/// the process's own first.
pub(super) fn locate(process: &Thread, region: &Region, roots: &[&RootFs]) -> Option<Located> {
    // The link has the exact bytes of the name, but is gone if the region was unmapped meanwhile.
    let name = process
        .link(&region.link_name())
        .unwrap_or_else(|_| region.name.clone());
    let direct = rootfs::handle(&process.folder, region.link_name())
        .ok()
        .filter(|handle| is_mapped_as(handle, region.inode));
    let direct = direct
        .map(|handle| (handle, ReadVia::MapFiles))
        .or_else(|| {
            // On btrfs a path cannot show which file is mapped, so the kernel's handle is better.
            executable(process, &name, region.inode)
                .filter(|(handle, _)| rootfs::is_on_btrfs(handle))
        });
    place(process, name, region.inode, direct, roots)
}

/// The process's executable, if it is the mapped file.
fn executable(process: &Thread, name: &[u8], mapped: MappedInode) -> Option<(File, ReadVia)> {
    let handle = rootfs::handle(&process.folder, "exe").ok()?;
    let is_it = has_inode(&handle, mapped)
        || (process.link("exe").ok()? == name && is_mapped_as(&handle, mapped));
    is_it.then_some((handle, ReadVia::Executable))
}

/// As [`locate`], given the kernel's name for the inode and perhaps a handle on it.
pub(super) fn place(
    process: &Thread,
    name: Vec<u8>,
    inode: MappedInode,
    direct: Option<(File, ReadVia)>,
    roots: &[&RootFs],
) -> Option<Located> {
    let undeleted = name.strip_suffix(DELETED);
    let in_memory = MEMORY_DEVICES.contains(&inode.0);
    if !name.starts_with(b"/") || (in_memory && !name.starts_with(b"/memfd:")) {
        return None;
    }

    // A file can really be called "x (deleted)". It is, if that path leads to the mapped inode.
    let inside = |root: &RootFs, name: &[u8]| below(name, &root.path.0).map(<[u8]>::to_vec);
    let on_btrfs = direct
        .as_ref()
        .map(|(handle, _)| handle)
        .filter(|handle| rootfs::is_on_btrfs(handle));
    let exact = on_btrfs.and_then(|handle| inode_of(handle, ""));
    let is_mapped = |handle: &File| {
        exact.map_or_else(
            || is_mapped_as(handle, inode),
            |exact| has_inode(handle, exact),
        )
    };
    let at_its_path = roots.iter().enumerate().find_map(|(position, root)| {
        let path = inside(root, &name)?;
        let handle = root.find(&path).ok().filter(is_mapped)?;
        Some((position, path, handle))
    });
    let (root, path, handle, replaced) = match at_its_path {
        Some((root, path, handle)) => (root, path, direct.or(Some((handle, ReadVia::Path))), false),
        None => {
            let handle = direct.or_else(|| held_open(process, &name, inode));
            let name = undeleted.unwrap_or(&name);
            let within = roots
                .iter()
                .enumerate()
                .find_map(|(position, root)| Some((position, inside(root, name)?)));
            let (root, path) = within.filter(|_| !in_memory).unwrap_or((0, name.to_vec()));
            // A folder that this user cannot search says nothing about what is in it.
            let hidden = roots[root]
                .find(&path)
                .is_err_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied);
            (
                root,
                path,
                handle,
                !in_memory && (undeleted.is_some() || !hidden),
            )
        }
    };
    let metadata = handle
        .as_ref()
        .and_then(|(handle, _)| handle.metadata().ok());
    let kind = match metadata.filter(|metadata| !metadata.is_file()) {
        // A private mapping of /dev/zero is anonymous memory.
        Some(device) if device.rdev() == rustix::fs::makedev(1, 5) => return None,
        Some(_) => Kind::Device,
        None if in_memory => Kind::MemoryFile,
        None => Kind::Regular,
    };
    Some(Located {
        root,
        path,
        kind,
        replaced,
        handle,
    })
}

/// The ways to a deleted file that need no privilege.
fn held_open(process: &Thread, name: &[u8], mapped: MappedInode) -> Option<(File, ReadVia)> {
    executable(process, name, mapped).or_else(|| {
        let descriptors = rootfs::handle(&process.folder, "fd").ok()?;
        let mut handles = rootfs::names_in(&descriptors)
            .ok()?
            .into_iter()
            .filter_map(|name| rootfs::handle(&descriptors, name).ok());
        handles
            .find(|handle| has_inode(handle, mapped))
            .map(|handle| (handle, ReadVia::Descriptor))
    })
}

/// Whether the path still leads to the mapped inode, as far as this user can tell.
pub(super) fn is_at(root: &RootFs, path: &[u8], mapped: MappedInode) -> bool {
    match root.find(path) {
        Ok(handle) => is_mapped_as(&handle, mapped),
        Err(error) => error.kind() == std::io::ErrorKind::PermissionDenied,
    }
}
