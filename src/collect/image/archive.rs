//! Finding the members of an image's archive, without unpacking it.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use super::blob::Blob;
use super::damage::{damaged, unreadable};
use super::flatten::cleaned;
use super::tar_reader::{self, MemberKind, TarReader, fill};
use crate::encoding::compression::Compression;
use crate::messages::error::{During, Error, Result};
use crate::resources::disk;
use crate::resources::limits::{self, Budget, Capped};
use crate::verify::observation::split;

/// `docker save` links a layer that two images share, and never links to a link.
const MOST_LINKS: usize = 8;

pub(super) struct Archive {
    path: PathBuf,
    compression: Compression,
    members: HashMap<Vec<u8>, Member>,
}

struct Member {
    place: Place,
    /// Some programs take the first member of a name, and others the last.
    is_repeated: bool,
}

enum Place {
    Content {
        offset: u64,
        size: u64,
        /// What looks like JSON is kept from a compressed archive, which has no random access.
        document: Option<Vec<u8>>,
    },
    /// The name of another member.
    Link(Vec<u8>),
}

/// How a file is compressed, if it is a tar file.
pub(super) fn compression_of_tar(file: &mut File) -> io::Result<Option<Compression>> {
    let mut start = [0; 512];
    fill(file, &mut start)?;
    file.rewind()?;
    if tar_reader::begins_as_tar(&start) {
        return Ok(Some(Compression::None));
    }
    let compression = Compression::sniff(&start);
    let is_read = fill(&mut compression.decoder(&*file)?, &mut start).is_ok();
    file.rewind()?;
    Ok((is_read && tar_reader::begins_as_tar(&start)).then_some(compression))
}

impl Archive {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let mut file = disk::open_regular(path).during("read", path)?;
        let Some(compression) = compression_of_tar(&mut file).during("read", path)? else {
            return Err(Error::new(
                "it is not a tar file",
                "Give an OCI layout, an OCI archive, or what `docker save` writes.",
            ));
        };
        let mut archive = Self {
            path: path.to_owned(),
            compression,
            members: HashMap::new(),
        };
        if compression == Compression::None {
            let skip = |file: &mut BufReader<File>, length: u64| {
                file.seek_relative(i64::try_from(length).map_err(|_| tar_reader::cut_short())?)
            };
            let length = file.metadata().during("read", path)?.len();
            archive.list(TarReader::skipping_with(BufReader::new(file), skip), length)?;
        } else {
            let decoder = compression.decoder(file).during("read", path)?;
            let tar = TarReader::new(Capped::new(decoder, limits::IMAGE_BYTES));
            archive.list(tar, u64::MAX)?;
        }
        Ok(archive)
    }

    fn list(&mut self, mut tar: TarReader<impl Read>, length: u64) -> Result<()> {
        let failed = |error: io::Error| unreadable("the archive", &error);
        let [count, names, documents] =
            [limits::MEMBERS, limits::MEMBER_NAMES, limits::IMAGE_KEPT].map(Budget::new);
        while let Some(header) = tar.next_member().map_err(failed)? {
            count.spend(1)?;
            let (name, offset, size) = (normal(&header.path), header.offset, header.size);
            if offset.checked_add(size).is_none_or(|end| end > length) {
                return Err(failed(tar_reader::cut_short()));
            }
            let place = match header.kind {
                MemberKind::Regular => {
                    let may_keep = self.compression != Compression::None
                        && limits::IMAGE_DOCUMENT.check(size).is_ok();
                    let document = may_keep.then(|| json_in(&mut tar)).transpose();
                    let document = document.map_err(failed)?.flatten();
                    documents.spend(document.as_ref().map_or(0, |_| size))?;
                    Place::Content {
                        offset,
                        size,
                        document,
                    }
                }
                MemberKind::Symlink(target) if !target.starts_with(b"/") => {
                    Place::Link(normal(&[split(&name).0, &target].concat()))
                }
                MemberKind::Symlink(target) | MemberKind::HardLink(target) => {
                    Place::Link(normal(&target))
                }
                MemberKind::Folder | MemberKind::Device | MemberKind::Fifo => continue,
            };
            names.spend(name.len() as u64)?;
            if let Place::Link(target) = &place {
                names.spend(target.len() as u64)?;
            }
            let is_repeated = self.members.contains_key(&name);
            self.members.insert(name, Member { place, is_repeated });
        }
        Ok(())
    }

    /// Each member on the way from a name to its content.
    fn way(&self, name: &str) -> impl Iterator<Item = &Member> {
        let first = self.members.get(&normal(name.as_bytes()));
        let next = |member: &&Member| match &member.place {
            Place::Link(target) => self.members.get(target),
            Place::Content { .. } => None,
        };
        std::iter::successors(first, next).take(MOST_LINKS)
    }

    pub(super) fn blob(&self, name: &str) -> Option<Blob> {
        let Place::Content { offset, size, .. } = self.way(name).last()?.place else {
            return None;
        };
        Some(Blob {
            file: self.path.clone(),
            compression: self.compression,
            offset,
            size,
        })
    }

    /// The content of a member of a compressed archive, if it looks like JSON.
    pub(super) fn kept_document(&self, name: &str) -> Option<&[u8]> {
        match &self.way(name).last()?.place {
            Place::Content { document, .. } => document.as_deref(),
            Place::Link(_) => None,
        }
    }

    /// For a member that no digest vouches for.
    pub(super) fn check_is_single(&self, name: &str) -> Result<()> {
        if self.way(name).any(|member| member.is_repeated) {
            return Err(damaged(format!("the archive has {name} twice")));
        }
        Ok(())
    }
}

fn normal(path: &[u8]) -> Vec<u8> {
    cleaned(path).join(&b'/')
}

fn json_in(content: &mut impl Read) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    content.take(512).read_to_end(&mut bytes)?;
    if !matches!(bytes.trim_ascii_start(), [b'{' | b'[', ..]) || tar_reader::begins_as_tar(&bytes) {
        return Ok(None);
    }
    content.read_to_end(&mut bytes)?;
    Ok(Some(bytes))
}
