//! Reading a wheel, by the Python Packaging Authority's "Binary distribution format".

use std::collections::BTreeSet;
use std::io::{self, Read};

use super::names;
use crate::encoding::digest::Digest;
use crate::messages::text;
use crate::resources::limits::{self, Budget};
use crate::verify::layout;
use crate::verify::observation::PackageId;
use crate::verify::proof::reading::IsCancelled;
use crate::verify::proof::{
    ArchiveFormat, Contents, Extent, Fault, InstallerInput, Member, Role, Unpacking, Wanted,
};

pub(crate) const WHEEL: ArchiveFormat = ArchiveFormat {
    name: super::FAMILY,
    unpack,
};

/// How a script begins whose first line the installer replaces.
pub(super) const UNSET_INTERPRETER: &[u8] = b"#!python";

fn unpack(reader: &mut dyn Read, _: &Wanted, _: IsCancelled<'_>) -> Result<Contents, Fault> {
    let mut zip = Unpacking::open_zip(reader)?;
    let (mut unpacking, unpacked) = (Unpacking::new(), Budget::new(limits::UNPACKED));
    let mut members = Vec::new();
    for position in 0..zip.len() {
        let entry = zip.by_index(position).map_err(io::Error::from)?;
        let name = name_of(entry.name_raw())?;
        unpacking.count(entry.name_raw())?;
        if entry.is_dir() || name.is_empty() {
            continue;
        }
        let mut head = Vec::new();
        let mut entry = unpacked.charging(entry);
        entry
            .by_ref()
            .take(UNSET_INTERPRETER.len() as u64)
            .read_to_end(&mut head)?;
        let is_read = match parts(&name) {
            Part::Metadata(name) => matches!(name, b"METADATA" | b"WHEEL" | b"entry_points.txt"),
            Part::Data(b"scripts", _) => head == UNSET_INTERPRETER,
            Part::Data(..) | Part::Library => false,
        };
        let content = head.chain(entry);
        let hashed = if is_read {
            unpacking.keep(&name, content)?
        } else {
            Digest::of_reader(content)?
        };
        members.push(Member::regular(&name, hashed, role(&name)));
    }
    let input = unpacking.for_installer;
    let package = metadata_file(&input, b"METADATA").zip(metadata_file(&input, b"WHEEL"));
    let package = package.and_then(|(metadata, wheel)| identity(metadata, wheel));
    let package = package
        .ok_or_else(|| Fault::unusable("it is no wheel: it lacks a name, a version or tags"))?;
    let mut contents = Contents::new(package, None, members, Extent::Whole);
    contents.for_installer = input;
    Ok(contents)
}

fn name_of(raw: &[u8]) -> Result<Vec<u8>, Fault> {
    if raw.split(|byte| *byte == b'/').any(|part| part == b"..") {
        return Err(Fault::unusable(format!(
            "its member {} leads out of it",
            text::shortened(&text::lossless(raw), 200)
        )));
    }
    Ok(layout::relative(raw))
}

fn role(name: &[u8]) -> Role {
    match parts(name) {
        // The installer lists there what it has written.
        Part::Metadata(b"RECORD") => Role::Placeholder,
        // It compiles the sources anew.
        _ if layout::is_cached_bytecode(name) => Role::Written,
        _ => Role::Fixed,
    }
}

/// Which part of a wheel a member is in.
pub(super) enum Part<'a> {
    /// The rest of its name below `NAME.dist-info`.
    Metadata(&'a [u8]),
    /// The folder below `NAME.data`, and the rest of its name.
    Data(&'a [u8], &'a [u8]),
    Library,
}

pub(super) fn parts(name: &[u8]) -> Part<'_> {
    fn first_folder(name: &[u8]) -> Option<(&[u8], &[u8])> {
        memchr::memchr(b'/', name).map(|slash| (&name[..slash], &name[slash + 1..]))
    }
    match first_folder(name) {
        Some((top, rest)) if top.ends_with(b".dist-info") => Part::Metadata(rest),
        Some((top, rest)) if top.ends_with(b".data") => {
            first_folder(rest).map_or(Part::Library, |(scheme, rest)| Part::Data(scheme, rest))
        }
        _ => Part::Library,
    }
}

pub(super) fn metadata_file<'a>(input: &'a InstallerInput, wanted: &[u8]) -> Option<&'a [u8]> {
    let mut files = input.files.iter();
    let found =
        files.find(|(name, _)| matches!(parts(name), Part::Metadata(name) if name == wanted));
    found.map(|(_, bytes)| &bytes[..])
}

/// From the files `METADATA` and `WHEEL`. The architecture is the wheel's tags.
pub(crate) fn identity(metadata: &[u8], wheel: &[u8]) -> Option<PackageId> {
    let [metadata, wheel] = [metadata, wheel].map(String::from_utf8_lossy);
    let package = PackageId {
        name: names::normalised(headers(&metadata, "Name").next()?),
        version: names::normalised_version(headers(&metadata, "Version").next()?),
        architecture: compressed(headers(&wheel, "Tag"))?,
    };
    let fields = [&package.name, &package.version, &package.architecture];
    fields
        .iter()
        .all(|field| limits::NAME.check(field.len()).is_ok())
        .then_some(package)
}

/// The values of one header. The headers end at the first empty line.
fn headers<'a>(text: &'a str, wanted: &str) -> impl Iterator<Item = &'a str> {
    let fields = text
        .lines()
        .take_while(|line| !line.is_empty())
        .filter_map(|line| line.split_once(':'));
    fields
        .filter(move |(name, _)| name.eq_ignore_ascii_case(wanted))
        .map(|(_, value)| value.trim())
}

pub(super) fn tags_in_name(file_name: &str) -> Option<String> {
    let stem = file_name.strip_suffix(".whl")?;
    let (before_tags, _) = stem.rmatch_indices('-').nth(2)?;
    compressed([&stem[before_tags + 1..]])
}

/// Tags as a wheel's name has them, such as `py2.py3-none-any`, with each of the three sets sorted.
fn compressed<'a>(tags: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let mut sets: [BTreeSet<String>; 3] = Default::default();
    for tag in tags {
        for (set, part) in sets.iter_mut().zip(tag.splitn(3, '-')) {
            set.extend(part.split('.').map(str::to_ascii_lowercase));
        }
    }
    let is_whole = sets.iter().all(|set| !set.is_empty());
    is_whole.then(|| sets.map(|set| Vec::from_iter(set).join(".")).join("-"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_and_a_wheel_file_give_the_same_tags_in_any_order() {
        let wheel =
            b"Tag: cp311-abi3-manylinux_2_17_x86_64\r\nTag: cp311-abi3-manylinux2014_x86_64\r\n";
        let package = identity(b"Name: A_b\nVersion: 1.0RC1\n\nName: body", wheel).unwrap();
        let name = "a_b-1.0rc1-7-cp311-abi3-manylinux_2_17_x86_64.manylinux2014_x86_64.whl";
        assert_eq!([package.name, package.version], ["a-b", "1.0rc1"]);
        assert_eq!(tags_in_name(name), Some(package.architecture));
    }
}
