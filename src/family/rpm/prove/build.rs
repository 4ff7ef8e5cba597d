//! What a header says of one build of a package: who it is, and which files it installs.

use std::collections::HashMap;

use super::header::{Header, Tag};
use crate::encoding::digest::Digest;
use crate::messages::text;
use crate::resources::limits;
use crate::verify::layout;
use crate::verify::observation::PackageId;
use crate::verify::proof::{Contents, Extent, Fault, Member, Role, Shape};

/// Bits of a file's flags.
const CONFIGURATION: u64 = 1;
const GHOST: u64 = 1 << 6;

/// Bits of a file's verify flags. `%verify(not ...)` clears them.
const VERIFY_DIGEST: u64 = 1;
const VERIFY_LINK: u64 = 1 << 2;

/// The part of a mode that says what kind of file it is, and three of its values.
const KIND: u64 = 0o170_000;
const FOLDER: u64 = 0o040_000;
const REGULAR: u64 = 0o100_000;
const SYMLINK: u64 = 0o120_000;

pub(crate) struct Build<'a> {
    pub(crate) header: Header<'a>,
    pub(crate) identity: PackageId,
    /// The time of the build. Distributions rebuild each other's packages under the same version.
    pub(crate) variant: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Algorithm {
    Sha256,
    Sha512,
    /// MD5 or SHA-1.
    Weak(&'static str),
    Unknown(u64),
}

/// One row of the header's table of files.
pub(crate) struct ListedFile<'a> {
    /// With its final slash.
    pub(crate) folder: &'a [u8],
    pub(crate) name: &'a [u8],
    flags: u64,
}

impl ListedFile<'_> {
    pub(crate) fn path(&self) -> Vec<u8> {
        [self.folder, self.name].concat()
    }

    pub(crate) fn is_configuration(&self) -> bool {
        self.flags & CONFIGURATION != 0
    }

    /// The package owns the path, and ships nothing there.
    pub(crate) fn is_ghost(&self) -> bool {
        self.flags & GHOST != 0
    }
}

impl<'a> Build<'a> {
    pub(crate) fn of(header: Header<'a>) -> Result<Self, Fault> {
        let lacking = || Fault::unusable("it lacks a name, version, release or architecture");
        let field = |tag| {
            header
                .text(tag)
                .filter(|text| !text.is_empty())
                .ok_or_else(lacking)
        };
        let (epoch, version, release) = (
            header.number(Tag::Epoch),
            field(Tag::Version)?,
            field(Tag::Release)?,
        );
        let identity = PackageId {
            name: field(Tag::Name)?.to_owned(),
            version: super::version::spell(epoch.unwrap_or(0), version, release),
            architecture: field(Tag::Architecture)?.to_owned(),
        };
        if [&identity.name, &identity.version, &identity.architecture]
            .iter()
            .any(|text| limits::NAME.check(text.len()).is_err())
        {
            return Err(Fault::unusable(format!("it is {}", limits::NAME)));
        }
        Ok(Self {
            header,
            identity,
            variant: header.number(Tag::BuildTime).map(|time| time.to_string()),
        })
    }

    pub(crate) fn vendor(&self) -> Option<String> {
        self.header
            .text(Tag::Vendor)
            .map(|vendor| text::shortened(vendor, 200))
    }

    /// The numbers are OpenPGP's. A header that names none uses MD5.
    pub(crate) fn algorithm(&self) -> Algorithm {
        match self.header.number(Tag::DigestAlgorithm) {
            None | Some(1) => Algorithm::Weak("MD5"),
            Some(2) => Algorithm::Weak("SHA-1"),
            Some(8) => Algorithm::Sha256,
            Some(10) => Algorithm::Sha512,
            Some(other) => Algorithm::Unknown(other),
        }
    }

    pub(crate) fn files(&self) -> Result<Vec<ListedFile<'a>>, Fault> {
        let header = &self.header;
        let (mut names, mut folders) =
            (header.strings(Tag::BaseNames), header.strings(Tag::Folders));
        let mut indexes = header.numbers(Tag::FolderIndexes);
        if names.is_empty() {
            // The oldest packages spell each path out.
            names = header.strings(Tag::WholePaths);
            (folders, indexes) = (vec![&[][..]], vec![0; names.len()]);
        }
        limits::MEMBERS.allows(names.len())?;
        let flags = header.numbers(Tag::FileFlags);
        let file = |(row, name): (usize, &'a [u8])| {
            let folder = folders.get(usize::try_from(*indexes.get(row)?).ok()?)?;
            Some(ListedFile {
                folder,
                name,
                flags: flags.get(row).copied().unwrap_or(0),
            })
        };
        let files: Option<Vec<_>> = names.into_iter().enumerate().map(file).collect();
        let files = files.ok_or_else(damaged)?;
        let length = |file: &ListedFile<'_>| (file.folder.len() + file.name.len()) as u64;
        limits::MEMBER_NAMES.allows(files.iter().map(length).sum::<u64>())?;
        Ok(files)
    }

    /// Whether any file is signed by a digest at all.
    pub(crate) fn has_digests(&self) -> bool {
        let digests = self.header.strings(Tag::FileDigests);
        digests.iter().any(|digest| !digest.is_empty())
    }

    /// `by_sha512` has the SHA-256 that goes with each SHA-512 that was observed.
    pub(crate) fn contents(&self, by_sha512: &HashMap<&str, Digest>) -> Result<Contents, Fault> {
        let (header, algorithm) = (&self.header, self.algorithm());
        let (digests, targets) = (
            header.strings(Tag::FileDigests),
            header.strings(Tag::LinkTargets),
        );
        let (modes, verified) = (
            header.numbers(Tag::FileModes),
            header.numbers(Tag::VerifyFlags),
        );
        let mut sizes = header.numbers(Tag::LongFileSizes);
        if sizes.is_empty() {
            sizes = header.numbers(Tag::FileSizes);
        }
        let regular = |row: usize| {
            let (digits, size) = (str::from_utf8(digests.get(row)?).ok()?, *sizes.get(row)?);
            Some(match (algorithm, by_sha512.get(digits)) {
                (Algorithm::Sha256, _) => Shape::Regular(digits.parse().ok()?, size),
                (Algorithm::Sha512, Some(sha256)) => Shape::Regular(*sha256, size),
                (Algorithm::Sha512, None) => Shape::Sha512(hex::decode(digits).ok()?.into(), size),
                (Algorithm::Weak(_) | Algorithm::Unknown(_), _) => return None,
            })
        };
        let member = |(row, file): (usize, &ListedFile<'_>)| {
            let mode = *modes.get(row)?;
            let (shape, must_verify) = match mode & KIND {
                FOLDER => (Shape::Folder, 0),
                _ if file.is_ghost() => (Shape::Special, 0),
                REGULAR => (regular(row)?, VERIFY_DIGEST),
                SYMLINK => (Shape::Symlink((*targets.get(row)?).into()), VERIFY_LINK),
                _ => (Shape::Special, 0),
            };
            let may_change = verified
                .get(row)
                .is_some_and(|flags| flags & must_verify != must_verify);
            let role = match (file.is_ghost(), file.is_configuration(), may_change) {
                (true, ..) | (false, false, true) => Role::Generated,
                (false, true, _) => Role::Configuration,
                (false, false, false) => Role::Fixed,
            };
            let path = file.path();
            Some(Member {
                name: layout::relative(&path).into(),
                path: layout::canonical(&path).into(),
                shape,
                mode: (mode & 0o7777) as u32,
                role,
            })
        };
        let members: Option<Vec<Member>> = self.files()?.iter().enumerate().map(member).collect();
        let mut members = members.ok_or_else(damaged)?;
        members.retain(|member| !member.name.is_empty());
        Ok(Contents::new(
            self.identity.clone(),
            self.variant.clone(),
            members,
            Extent::Whole,
        ))
    }
}

fn damaged() -> Fault {
    Fault::unusable("its table of files is damaged")
}
