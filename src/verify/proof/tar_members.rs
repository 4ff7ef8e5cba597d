//! The members of a system package's tar stream, whose paths begin at the root.

use std::collections::HashMap;
use std::io::{self, Read};

use super::{Extent, Fault, Member, Role, Shape};
use crate::encoding::digest::Digest;
use crate::encoding::tarball;
use crate::messages::text;
use crate::resources::limits::{self, Capped};
use crate::verify::layout;

/// Why a walk through a tar stream ends early.
enum Stop {
    Satisfied,
    Fault(Fault),
}

impl<T: Into<Fault>> From<T> for Stop {
    fn from(fault: T) -> Self {
        Self::Fault(fault.into())
    }
}

/// `hash` is given each regular member's name and bytes. Reading stops after the member for which
/// `is_last` holds.
pub(crate) fn read_tar(
    reader: impl Read,
    is_last: impl FnMut(&Member) -> bool,
    hash: impl FnMut(&[u8], &mut dyn Read) -> io::Result<(Digest, u64)>,
) -> Result<(Vec<Member>, Extent), Fault> {
    read_tar_with_names(reader, layout::relative, is_last, hash)
}

/// As [`read_tar`], where `name_of` makes a member's name of what the stream calls it.
pub(crate) fn read_tar_with_names(
    reader: impl Read,
    name_of: fn(&[u8]) -> Vec<u8>,
    mut is_last: impl FnMut(&Member) -> bool,
    mut hash: impl FnMut(&[u8], &mut dyn Read) -> io::Result<(Digest, u64)>,
) -> Result<(Vec<Member>, Extent), Fault> {
    let mut members: Vec<Member> = Vec::new();
    let mut earlier: HashMap<Vec<u8>, usize> = HashMap::new();
    let (mut count, mut name_bytes) = (0_u64, 0);
    let walked = tarball::stream(Capped::new(reader, limits::UNPACKED), |entry| {
        let name = name_of(&entry.path_bytes());
        count += 1;
        let target = entry.link_name_bytes().unwrap_or_default().into_owned();
        name_bytes += name.len() + target.len();
        limits::MEMBERS.allows(count)?;
        limits::MEMBER_NAMES.allows(name_bytes)?;
        let kind = entry.header().entry_type();
        let mut mode = entry.header().mode().unwrap_or(0) & 0o7777;
        let shape = if kind.is_pax_global_extensions() || name.is_empty() {
            return Ok(());
        } else if kind.is_dir() || entry.path_bytes().ends_with(b"/") {
            Shape::Folder
        } else if kind.is_symlink() {
            Shape::Symlink(target.into())
        } else if kind.is_hard_link() {
            let linked = earlier
                .get(&layout::relative(&target))
                .map(|position| &members[*position]);
            mode |= linked.map_or(0, |linked| linked.mode);
            linked.map_or(Shape::Special, |linked| linked.shape.clone())
        } else if kind.is_file() || kind.is_contiguous() {
            let (digest, size) = hash(&name, entry)?;
            if size != entry.size() {
                return Err(Fault::unusable(format!(
                    "it ends within the member {}",
                    text::lossless(&name)
                ))
                .into());
            }
            Shape::Regular(digest, size)
        } else {
            Shape::Special
        };
        let path = layout::canonical(&name).into();
        members.push(Member {
            name: name.as_slice().into(),
            path,
            shape,
            mode,
            role: Role::Fixed,
        });
        earlier.insert(layout::relative(&name), members.len() - 1);
        if members.last().is_some_and(&mut is_last) {
            Err(Stop::Satisfied)
        } else {
            Ok(())
        }
    });
    match walked {
        Ok(()) => Ok((members, Extent::Whole)),
        Err(Stop::Satisfied) => Ok((members, Extent::AsWanted)),
        Err(Stop::Fault(fault)) => Err(fault),
    }
}
