//! One row of the database: a signed header, and what rpm noted when it installed the package.

use std::io;

use jiff::Timestamp;

use super::damaged;
use crate::family::installed::{MergedFolders, NameFilter, OwnedFile};
use crate::family::rpm::prove::header::{Header, Tag};
use crate::family::rpm::prove::{Algorithm, Build, ListedFile, SignedText};
use crate::family::rpm::signed_header::split_captured;
use crate::messages::text;
use crate::resources::limits::{self, Budget};
use crate::verify::layout;
use crate::verify::observation::{Package, SubjectPath};

/// The states of a file that rpm did not write: it was told not to, or the folder is shared.
const LEFT_OUT: [u64; 2] = [2, 3];

pub(crate) enum Row {
    Package(Box<Package>, Installation),
    /// `rpm --import` stores keys as packages named `gpg-pubkey`. Each is armored here.
    Keys(Vec<String>),
}

/// What the unsigned entries say.
pub(crate) struct Installation {
    /// Beside each file of the header.
    states: Vec<u64>,
    /// Beside each file of the header, where `--relocate` put it. Empty if nothing was moved.
    relocated: Vec<Vec<u8>>,
}

impl Row {
    /// A header names each folder once, so its paths can be far longer than it is. They are charged to
    /// `paths` before any is spelled out.
    pub(crate) fn parse(bytes: &[u8], paths: &Budget) -> io::Result<Self> {
        let stored = Header::without_magic(bytes).ok_or_else(|| damaged("a row is no header"))?;
        if stored.text(Tag::Name) == Some("gpg-pubkey") && stored.strings(Tag::BaseNames).is_empty()
        {
            return Ok(Self::Keys(
                stored
                    .strings(Tag::PublicKeys)
                    .into_iter()
                    .map(armored)
                    .collect(),
            ));
        }
        let signed = SignedText::of_stored(&stored);
        let build = signed
            .build()
            .ok_or_else(|| damaged("a header names no package"))?;
        let files = build
            .files()
            .map_err(|fault| damaged(&format!("of {}, {fault}", build.identity)))?;

        let as_installed = Build::of(stored)
            .and_then(|stored| stored.files())
            .unwrap_or_default();
        let length = |file: &ListedFile<'_>| (file.folder.len() + file.name.len()) as u64;
        let lengths = [&files, &as_installed].map(|files| files.iter().map(length).sum::<u64>());
        (paths.spend(lengths[0].max(lengths[1])))
            .map_err(|_| io::Error::other(limits::DATABASE_PATHS))?;
        let is_moved = |(signed, installed): (&ListedFile<'_>, &ListedFile<'_>)| {
            (signed.folder, signed.name) != (installed.folder, installed.name)
        };
        let is_relocated =
            as_installed.len() == files.len() && files.iter().zip(&as_installed).any(is_moved);
        let installation = Installation {
            states: stored.numbers(Tag::FileStates),
            relocated: as_installed
                .iter()
                .filter(|_| is_relocated)
                .map(ListedFile::path)
                .collect(),
        };
        let installed_at = stored
            .number(Tag::InstallTime)
            .and_then(|time| i64::try_from(time).ok());
        let package = Package {
            installed_at: installed_at.and_then(|time| Timestamp::from_second(time).ok()),
            source: source(&build),
            variant: build.variant.clone(),
            evidence: Some(signed.capture()),
            uses_sha512: build.algorithm() == Algorithm::Sha512,
            ..Package::new(0, 0, build.identity.clone())
        };
        Ok(Self::Package(Box::new(package), installation))
    }
}

impl Installation {
    /// The files that should be on disk. One that was lost to the package of another architecture
    /// is among them, since either package's bytes are right there.
    pub(crate) fn files(
        &self,
        package: &Package,
        filter: &NameFilter<'_>,
        merged: &MergedFolders,
    ) -> Vec<OwnedFile> {
        let owned = |row: usize, file: &ListedFile<'_>| {
            if file.is_ghost() || self.is_left_out(row) || !filter.admits(file.name) {
                return None;
            }
            let shipped = absolute(&file.path());
            let moved = self
                .relocated
                .get(row)
                .map(|path| absolute(path))
                .filter(|path| *path != shipped);
            Some(OwnedFile {
                path: merged.place(moved.as_ref().unwrap_or(&shipped)),
                diverted_from: moved.map(|_| shipped),
                configuration: file.is_configuration(),
            })
        };
        each_file(package, owned)
    }

    pub(crate) fn left_out(&self, package: &Package) -> Vec<SubjectPath> {
        if !self.states.iter().any(|state| LEFT_OUT.contains(state)) {
            return Vec::new();
        }
        each_file(package, |row, file| {
            self.is_left_out(row)
                .then(|| SubjectPath(absolute(&file.path())))
        })
    }

    fn is_left_out(&self, row: usize) -> bool {
        self.states
            .get(row)
            .is_some_and(|state| LEFT_OUT.contains(state))
    }
}

/// The table of files is read again from the captured header, which spares a copy of every path.
fn each_file<T>(package: &Package, pick: impl Fn(usize, &ListedFile<'_>) -> Option<T>) -> Vec<T> {
    let picked = || {
        let captured = package.evidence.as_ref()?.bytes().ok()?;
        let (_signatures, header) = split_captured(&captured)?;
        let files = Header::parse(header)
            .and_then(Build::of)
            .and_then(|build| build.files())
            .ok()?;
        Some(
            files
                .iter()
                .enumerate()
                .filter_map(|(row, file)| pick(row, file))
                .collect(),
        )
    };
    picked().unwrap_or_default()
}

fn absolute(path: &[u8]) -> Vec<u8> {
    [b"/", &layout::relative(path)[..]].concat()
}

/// The name in `NAME-VERSION-RELEASE.src.rpm`, if it is not the package's own.
fn source(build: &Build<'_>) -> Option<String> {
    let name = build
        .header
        .text(Tag::SourcePackage)?
        .rsplitn(3, '-')
        .nth(2)?;
    (name != build.identity.name).then(|| text::shortened(name, 200))
}

fn armored(base64: &[u8]) -> String {
    let body = String::from_utf8_lossy(base64.trim_ascii());
    format!("-----BEGIN PGP PUBLIC KEY BLOCK-----\n\n{body}\n-----END PGP PUBLIC KEY BLOCK-----\n")
}
