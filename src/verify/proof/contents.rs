//! The table of what an archive installs.

use super::InstallerInput;
use crate::encoding::digest::Digest;
use crate::verify::layout;
use crate::verify::observation::PackageId;

#[derive(Debug)]
pub(crate) struct Contents {
    pub(crate) package: PackageId,
    /// The build of its architecture, where there are several.
    pub(crate) variant: Option<String>,
    pub(crate) extent: Extent,
    pub(crate) for_installer: InstallerInput,
    /// Ordered by `path`.
    members: Vec<Member>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extent {
    Whole,
    /// Unpacking stopped once all that was wanted had been found.
    AsWanted,
}

#[derive(Debug, Clone)]
pub(crate) struct Member {
    /// As the archive has it, without `./`.
    pub(crate) name: Box<[u8]>,
    /// Where it is installed, in [`layout::canonical`] form.
    pub(crate) path: Box<[u8]>,
    pub(crate) shape: Shape,
    /// The permission bits, with set-uid, set-gid and sticky.
    pub(crate) mode: u32,
    pub(crate) role: Role,
}

/// What kind of entry a member is. A hard link has the shape of its target.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Shape {
    Regular(Digest, u64),
    /// A regular file that is signed by its SHA-512, where no observed file has that hash.
    Sha512(Box<[u8]>, u64),
    Symlink(Box<[u8]>),
    Folder,
    /// A device, a FIFO, or anything else that has no bytes.
    Special,
}

/// What the archive says may become of a member after it is installed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// It stays as it is.
    Fixed,
    /// The administrator may edit it.
    Configuration,
    /// Installation fills it.
    Placeholder,
    /// It stays as it is in the package database, which need not keep it.
    Control,
    /// The installer writes it, and another installer may write it otherwise or not at all.
    Written,
    /// The system may write it with any bytes, or leave it out.
    Generated,
}

impl Member {
    /// The digest and size of a regular file.
    pub(crate) fn bytes(&self) -> Option<(Digest, u64)> {
        match self.shape {
            Shape::Regular(sha256, size) => Some((sha256, size)),
            _ => None,
        }
    }

    /// Whether it is a regular file with this digest, and with this size where one was observed.
    pub(crate) fn has_bytes(&self, sha256: Digest, size: Option<u64>) -> bool {
        self.bytes()
            .is_some_and(|own| own == (sha256, size.unwrap_or(own.1)))
    }
}

impl Contents {
    pub(crate) fn new(
        package: PackageId,
        variant: Option<String>,
        mut members: Vec<Member>,
        extent: Extent,
    ) -> Self {
        members.sort_by(|left, right| left.path.cmp(&right.path));
        Self {
            package,
            variant,
            extent,
            for_installer: InstallerInput::default(),
            members,
        }
    }

    pub(crate) fn members(&self) -> &[Member] {
        &self.members
    }

    /// The members at a canonical path. An archive can have several there, and its publisher signed
    /// them all.
    pub(crate) fn at(&self, path: &[u8]) -> &[Member] {
        let start = self.members.partition_point(|member| *member.path < *path);
        let rest = &self.members[start..];
        &rest[..rest.partition_point(|member| *member.path == *path)]
    }

    /// The same table, as it lies when it is installed below a folder.
    pub(crate) fn below(&self, prefix: &[u8]) -> Self {
        let moved = |member: &Member| Member {
            path: layout::canonical(&[prefix, &member.path].concat()).into(),
            ..member.clone()
        };
        let members = self.members.iter().map(moved).collect();
        Self::new(
            self.package.clone(),
            self.variant.clone(),
            members,
            self.extent,
        )
    }
}
