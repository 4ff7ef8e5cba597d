//! What an installer reads from an archive, and what it writes that the archive does not hold.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, Cursor, Read};

use zip::ZipArchive;

use super::{Contents, Extent, Fault, Member, Role, Shape};
use crate::encoding::digest::Digest;
use crate::resources::limits::{self, Budget, Capped};
use crate::verify::layout;

#[derive(Debug, Clone, Default)]
pub(crate) struct InstallerInput {
    /// By their names, the bytes of the members that it reads or rewrites.
    pub(crate) files: BTreeMap<Box<[u8]>, Vec<u8>>,
    /// Whether it runs a script of the package, which can write any file.
    pub(crate) runs_script: bool,
    /// Once the package is installed, the hashes of the files that the archive does not hold.
    pub(crate) wrote: HashSet<Digest>,
}

/// Holds one archive to the limits on its members while it is unpacked.
pub(crate) struct Unpacking {
    pub(crate) for_installer: InstallerInput,
    members: u64,
    name_bytes: usize,
    kept: Budget,
}

impl Unpacking {
    pub(crate) fn new() -> Self {
        Self {
            for_installer: InstallerInput::default(),
            members: 0,
            name_bytes: 0,
            kept: Budget::new(limits::INSTALLER_INPUT),
        }
    }

    /// A zip file's directory is at its end, so the file is held in memory. That way the bytes that
    /// are unpacked are those that were hashed.
    pub(crate) fn open_zip(reader: impl Read) -> Result<ZipArchive<Cursor<Vec<u8>>>, Fault> {
        let mut bytes = Vec::new();
        Capped::new(reader, limits::ZIP).read_to_end(&mut bytes)?;
        Ok(ZipArchive::new(Cursor::new(bytes)).map_err(io::Error::from)?)
    }

    pub(crate) fn count(&mut self, name: &[u8]) -> Result<(), Fault> {
        self.members += 1;
        self.name_bytes += name.len();
        limits::MEMBERS.allows(self.members)?;
        limits::MEMBER_NAMES.allows(self.name_bytes)
    }

    /// Hashes a member, and keeps its bytes for the installer.
    pub(crate) fn keep(&mut self, name: &[u8], bytes: impl Read) -> Result<(Digest, u64), Fault> {
        let mut kept = Vec::new();
        let hashed = Digest::of_copy(self.kept.charging(bytes), &mut kept)?;
        self.for_installer.files.insert(name.into(), kept);
        Ok(hashed)
    }
}

impl Member {
    /// A regular file at the path that its name gives, before it is put below a prefix.
    pub(crate) fn regular(name: &[u8], (sha256, size): (Digest, u64), role: Role) -> Self {
        Self {
            name: name.into(),
            path: [b"/", name].concat().into(),
            shape: Shape::Regular(sha256, size),
            mode: 0o644,
            role,
        }
    }

    /// What an installer makes of the member `name`, and writes to `path`.
    pub(crate) fn written(name: &[u8], path: &[u8], bytes: &[u8], role: Role) -> Self {
        Self::regular(name, (Digest::of(bytes), bytes.len() as u64), role).moved_to(path)
    }

    pub(crate) fn moved_to(&self, path: &[u8]) -> Self {
        Self {
            path: layout::canonical(path).into(),
            ..self.clone()
        }
    }
}

impl Contents {
    /// The table of the same package once it is installed.
    pub(crate) fn installed_as(&self, members: Vec<Member>) -> Self {
        let mut installed = Self::new(self.package.clone(), None, members, Extent::Whole);
        let hashes = |contents: &Self| -> HashSet<Digest> {
            let members = contents.members().iter();
            members
                .filter_map(|member| Some(member.bytes()?.0))
                .collect()
        };
        installed.for_installer.runs_script = self.for_installer.runs_script;
        installed.for_installer.wrote = &hashes(&installed) - &hashes(self);
        installed
    }
}

/// Whether a path can stand in a script with no meaning to a shell or an interpreter. `=` and `:`
/// are left out too, since `coding=` in its first line changes how Python reads a file.
pub(crate) fn is_plain_path(path: &str, also: &[char]) -> bool {
    let is_plain = |character: char| {
        character.is_alphanumeric() || "/._-+@,~".contains(character) || also.contains(&character)
    };
    !path.is_empty() && path.len() <= 4096 && path.chars().all(is_plain)
}
