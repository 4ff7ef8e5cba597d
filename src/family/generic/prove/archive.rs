//! Reading a tarball or a zip file, and putting its members into a folder.

use std::io::{self, BufRead, BufReader, Read};

use crate::encoding::compression::Compression;
use crate::encoding::digest::Digest;
use crate::resources::limits::{self, Budget, Capped};
use crate::verify::layout;
use crate::verify::observation::PackageId;
use crate::verify::proof::reading::IsCancelled;
use crate::verify::proof::{
    ArchiveFormat, Contents, Extent, Fault, Member, Role, Shape, Unpacking, Wanted,
    read_tar_with_names,
};

pub(crate) const TAR_OR_ZIP: ArchiveFormat = ArchiveFormat {
    name: super::FAMILY,
    unpack,
};

pub(crate) const ZIP_MAGIC: &[u8] = b"PK\x03\x04";

/// Such an archive does not say what it is, so its table has no package until it is [`placed`].
fn unpack(reader: &mut dyn Read, _: &Wanted, _: IsCancelled<'_>) -> Result<Contents, Fault> {
    let mut reader = BufReader::new(reader);
    let head = reader.fill_buf()?;
    let members = if head.starts_with(ZIP_MAGIC) {
        zip_members(reader)?
    } else {
        let tar = Compression::sniff(head).decoder(reader)?;
        read_tar_with_names(
            tar,
            with_leading_dot,
            |_| false,
            |_, bytes| Digest::of_reader(bytes),
        )?
        .0
    };
    let nameless = PackageId {
        name: String::new(),
        version: String::new(),
        architecture: String::new(),
    };
    Ok(Contents::new(nameless, None, members, Extent::Whole))
}

/// tar counts a leading `.` among the parts that it strips.
fn with_leading_dot(name: &[u8]) -> Vec<u8> {
    match layout::relative(name) {
        plain if name.starts_with(b"./") && !plain.is_empty() => [b"./", &plain[..]].concat(),
        plain => plain,
    }
}

fn zip_members(reader: impl Read) -> Result<Vec<Member>, Fault> {
    let mut zip = Unpacking::open_zip(reader)?;
    let (mut unpacking, unpacked) = (Unpacking::new(), Budget::new(limits::UNPACKED));
    let mut members = Vec::new();
    for position in 0..zip.len() {
        let entry = zip.by_index(position).map_err(io::Error::from)?;
        let (name, mode) = (layout::relative(entry.name_raw()), entry.unix_mode());
        unpacking.count(entry.name_raw())?;
        let shape = if entry.is_dir() {
            Shape::Folder
        } else if entry.is_symlink() {
            let mut target = Vec::new();
            Capped::new(entry, limits::PATH).read_to_end(&mut target)?;
            unpacking.count(&target)?;
            Shape::Symlink(target.into())
        } else {
            let (sha256, size) = Digest::of_reader(unpacked.charging(entry))?;
            Shape::Regular(sha256, size)
        };
        members.push(Member {
            path: layout::canonical(&name).into(),
            name: name.into(),
            shape,
            mode: mode.unwrap_or(0o644) & 0o7777,
            role: Role::Fixed,
        });
    }
    Ok(members)
}

/// The table as it lies in a folder, without the first `strip` parts of each name. As with tar, a
/// name with `..` in it is not unpacked.
pub(crate) fn placed(
    archive: &Contents,
    package: PackageId,
    folder: &[u8],
    strip: usize,
) -> Contents {
    let place = |member: &Member| {
        let parts = Vec::from_iter(member.name.split(|byte| *byte == b'/'));
        let rest = parts.get(strip..).filter(|rest| !rest.is_empty())?;
        let path = [folder, b"/", &rest.join(&b'/')].concat();
        (!parts.contains(&&b".."[..])).then(|| member.moved_to(&path))
    };
    let members = archive.members().iter().filter_map(place).collect();
    Contents::new(package, None, members, Extent::Whole)
}
