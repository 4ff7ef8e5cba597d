//! The table of what an archive installs, and how much of it an observation needs.

use std::collections::{HashMap, HashSet};

use crate::encoding::digest::Digest;
use crate::verify::layout;
use crate::verify::observation::{File, Kind, Observation, PackageId};

#[derive(Debug)]
pub(crate) struct Contents {
    package: PackageId,
    variant: Option<String>,
    /// Ordered by `path`.
    members: Vec<Member>,
    /// If not, unpacking stopped once all that was wanted had matched.
    complete: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct Member {
    /// As the archive has it, without `./`. A control file is `DEBIAN/NAME`, as dpkg-deb extracts it.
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
    /// It stays as it is, in the package database.
    Control,
}

impl Member {
    /// The digest and size of a regular file.
    pub(crate) fn bytes(&self) -> Option<(Digest, u64)> {
        match self.shape {
            Shape::Regular(sha256, size) => Some((sha256, size)),
            _ => None,
        }
    }

    /// Whether other bytes at its path contradict it.
    pub(crate) fn fixes_its_bytes(&self) -> bool {
        self.bytes().is_some() && matches!(self.role, Role::Fixed | Role::Control)
    }
}

#[derive(Debug)]
pub(crate) enum Wanted {
    Everything,
    /// Canonical paths with their bytes. One that differs is never found, so the whole archive is read
    /// before it is called a mismatch.
    Only(HashSet<(Box<[u8]>, Digest)>),
}

/// What an observation wants of each package's archives, by name; `None` for all of every archive.
pub(crate) struct Wishes(Option<HashMap<String, Wanted>>);

impl Wishes {
    pub(crate) const EVERYTHING: Self = Self(None);

    pub(crate) fn of(observation: &Observation) -> Self {
        if observation.has_entries() {
            return Self::EVERYTHING;
        }
        let mut wanted: HashMap<String, Wanted> = HashMap::new();
        for file in &observation.files {
            if seeks_a_twin(file, observation) {
                return Self::EVERYTHING;
            }
            for (claim, sha256) in file
                .claims
                .iter()
                .filter_map(|claim| Some((claim, file.sha256?)))
            {
                let name = observation.packages[claim.package].identity.name.clone();
                if let Wanted::Only(members) = wanted
                    .entry(name)
                    .or_insert_with(|| Wanted::Only(HashSet::new()))
                {
                    members.insert((observation.shipped_path(file, claim).into(), sha256));
                }
            }
        }
        Self(Some(wanted))
    }

    pub(crate) fn for_package(&self, package: &PackageId) -> &Wanted {
        self.0
            .as_ref()
            .and_then(|wanted| wanted.get(&package.name))
            .unwrap_or(&Wanted::Everything)
    }
}

/// Whether the file is looked for among all members of all archives, because no package claims it.
pub(crate) fn seeks_a_twin(file: &File, observation: &Observation) -> bool {
    file.claims.is_empty()
        && file.kind == Kind::Regular
        && file.sha256.is_some()
        && (file.is_code()
            || !layout::is_generated(&layout::canonical(observation.path_in_root(file))))
}

impl Wanted {
    pub(super) fn is_everything(&self) -> bool {
        matches!(self, Self::Everything)
    }
}

impl Contents {
    pub(super) fn new(
        package: PackageId,
        variant: Option<String>,
        mut members: Vec<Member>,
        complete: bool,
    ) -> Self {
        members.sort_by(|left, right| left.path.cmp(&right.path));
        Self {
            package,
            variant,
            members,
            complete,
        }
    }

    pub(crate) fn package(&self) -> &PackageId {
        &self.package
    }

    pub(crate) fn variant(&self) -> Option<&str> {
        self.variant.as_deref()
    }

    pub(crate) fn members(&self) -> &[Member] {
        &self.members
    }

    /// The members at a canonical path. An archive can have several there, and its publisher signed them all.
    pub(crate) fn at(&self, path: &[u8]) -> &[Member] {
        let start = self.members.partition_point(|member| *member.path < *path);
        let count = self.members[start..]
            .iter()
            .take_while(|member| *member.path == *path)
            .count();
        &self.members[start..start + count]
    }

    pub(crate) fn has(&self, path: &[u8], sha256: Digest) -> bool {
        self.at(path)
            .iter()
            .any(|member| member.bytes().is_some_and(|(own, _)| own == sha256))
    }

    pub(super) fn serves(&self, wanted: &Wanted) -> bool {
        self.complete
            || matches!(wanted, Wanted::Only(members) if members.iter().all(|(path, sha256)| self.has(path, *sha256)))
    }

    /// A complete table as fields, each after its length.
    pub(super) fn encode(&self) -> Vec<u8> {
        let mut encoded = Vec::new();
        let mut put =
            |field: &[u8]| encoded.extend((field.len() as u32).to_le_bytes().iter().chain(field));
        let PackageId {
            name,
            version,
            architecture,
        } = &self.package;
        let variant = self.variant.clone().unwrap_or_default();
        [name, version, architecture, &variant]
            .into_iter()
            .for_each(|field| put(field.as_bytes()));
        for member in &self.members {
            let shape = match &member.shape {
                Shape::Regular(sha256, size) => {
                    [b"r", &sha256.bytes()[..], &size.to_le_bytes()].concat()
                }
                Shape::Symlink(target) => [b"l", &target[..]].concat(),
                Shape::Folder => b"d".to_vec(),
                Shape::Special => b"s".to_vec(),
            };
            let role = match member.role {
                Role::Fixed => b"f",
                Role::Configuration => b"c",
                Role::Placeholder => b"p",
                Role::Control => b"k",
            };
            [
                &member.name[..],
                &member.path,
                &shape,
                &member.mode.to_le_bytes(),
                role,
            ]
            .into_iter()
            .for_each(&mut put);
        }
        encoded
    }

    pub(super) fn decode(mut encoded: &[u8]) -> Option<Self> {
        let mut fields = Vec::new();
        while let Some((length, rest)) = encoded.split_first_chunk() {
            let (field, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
            fields.push(field);
            encoded = rest;
        }
        let (identity, members) = fields.split_first_chunk()?;
        let [name, version, architecture, variant] =
            identity.map(|field| String::from_utf8_lossy(field).into_owned());
        let member = |[name, path, shape, mode, role]: &[&[u8]; 5]| {
            let shape = match *shape {
                [b'r', bytes @ ..] => {
                    let (sha256, size) = bytes.split_first_chunk()?;
                    Shape::Regular(
                        Digest::from_bytes(*sha256),
                        u64::from_le_bytes(size.try_into().ok()?),
                    )
                }
                [b'l', target @ ..] => Shape::Symlink(target.into()),
                b"d" => Shape::Folder,
                _ => Shape::Special,
            };
            let role = match *role {
                b"c" => Role::Configuration,
                b"p" => Role::Placeholder,
                b"k" => Role::Control,
                _ => Role::Fixed,
            };
            let mode = u32::from_le_bytes((*mode).try_into().ok()?);
            Some(Member {
                name: (*name).into(),
                path: (*path).into(),
                shape,
                mode,
                role,
            })
        };
        let members = members
            .as_chunks()
            .0
            .iter()
            .map(member)
            .collect::<Option<_>>()?;
        let variant = Some(variant).filter(|variant| !variant.is_empty());
        Some(Self::new(
            PackageId {
                name,
                version,
                architecture,
            },
            variant,
            members,
            true,
        ))
    }
}
