//! The form in which the cache keeps member tables and index entries: fields, each after its
//! length.

use crate::encoding::digest::Digest;
use crate::verify::observation::PackageId;
use crate::verify::proof::{Contents, Extent, InstallerInput, Member, Role, Selection, Shape};

const ROLES: [(Role, &[u8]); 6] = [
    (Role::Fixed, b"f"),
    (Role::Configuration, b"c"),
    (Role::Placeholder, b"p"),
    (Role::Control, b"k"),
    (Role::Written, b"w"),
    (Role::Generated, b"g"),
];

fn put(encoded: &mut Vec<u8>, field: &[u8]) {
    encoded.extend((field.len() as u32).to_le_bytes());
    encoded.extend(field);
}

fn fields(mut encoded: &[u8]) -> Option<Vec<&[u8]>> {
    let mut fields = Vec::new();
    while let Some((length, rest)) = encoded.split_first_chunk() {
        let (field, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        fields.push(field);
        encoded = rest;
    }
    Some(fields)
}

fn text(field: &[u8]) -> Option<String> {
    str::from_utf8(field).ok().map(str::to_owned)
}

/// For a whole table.
pub(super) fn encode_contents(contents: &Contents) -> Vec<u8> {
    let mut encoded = Vec::new();
    let PackageId {
        name,
        version,
        architecture,
    } = &contents.package;
    for field in [
        name,
        version,
        architecture,
        contents.variant.as_deref().unwrap_or_default(),
    ] {
        put(&mut encoded, field.as_bytes());
    }
    put(
        &mut encoded,
        &encode_installer_input(&contents.for_installer),
    );
    for member in contents.members() {
        let shape = match &member.shape {
            Shape::Regular(sha256, size) => {
                [b"r", &sha256.bytes()[..], &size.to_le_bytes()].concat()
            }
            Shape::Sha512(sha512, size) => [b"5", &size.to_le_bytes()[..], sha512].concat(),
            Shape::Symlink(target) => [b"l", &target[..]].concat(),
            Shape::Folder => b"d".to_vec(),
            Shape::Special => b"s".to_vec(),
        };
        let role = ROLES
            .iter()
            .find(|(role, _)| *role == member.role)
            .map_or(&[][..], |(_, letter)| letter);
        for field in [
            &member.name[..],
            &member.path,
            &shape,
            &member.mode.to_le_bytes(),
            role,
        ] {
            put(&mut encoded, field);
        }
    }
    encoded
}

pub(super) fn decode_contents(encoded: &[u8]) -> Option<Contents> {
    let fields = fields(encoded)?;
    let ([name, version, architecture, variant, for_installer], members) =
        fields.split_first_chunk()?;
    let package = PackageId {
        name: text(name)?,
        version: text(version)?,
        architecture: text(architecture)?,
    };
    let variant = text(variant).filter(|variant| !variant.is_empty());
    let members = members
        .as_chunks()
        .0
        .iter()
        .map(decode_member)
        .collect::<Option<_>>()?;
    let mut contents = Contents::new(package, variant, members, Extent::Whole);
    contents.for_installer = decode_installer_input(for_installer)?;
    Some(contents)
}

fn encode_installer_input(input: &InstallerInput) -> Vec<u8> {
    let mut encoded = vec![u8::from(input.runs_script)];
    for (name, bytes) in &input.files {
        put(&mut encoded, name);
        put(&mut encoded, bytes);
    }
    encoded
}

fn decode_installer_input(encoded: &[u8]) -> Option<InstallerInput> {
    let (runs_script, files) = encoded.split_first()?;
    let file = |[name, bytes]: &[&[u8]; 2]| ((*name).into(), bytes.to_vec());
    Some(InstallerInput {
        files: fields(files)?.as_chunks().0.iter().map(file).collect(),
        runs_script: *runs_script != 0,
        ..InstallerInput::default()
    })
}

fn decode_member([name, path, shape, mode, role]: &[&[u8]; 5]) -> Option<Member> {
    let shape = match *shape {
        [b'r', bytes @ ..] => {
            let (sha256, size) = bytes.split_first_chunk()?;
            Shape::Regular(
                Digest::from_bytes(*sha256),
                u64::from_le_bytes(size.try_into().ok()?),
            )
        }
        [b'5', bytes @ ..] => {
            let (size, sha512) = bytes.split_first_chunk()?;
            Shape::Sha512(sha512.into(), u64::from_le_bytes(*size))
        }
        [b'l', target @ ..] => Shape::Symlink(target.into()),
        b"d" => Shape::Folder,
        b"s" => Shape::Special,
        _ => return None,
    };
    Some(Member {
        name: (*name).into(),
        path: (*path).into(),
        shape,
        mode: u32::from_le_bytes((*mode).try_into().ok()?),
        role: ROLES.iter().find(|(_, letter)| letter == role)?.0,
    })
}

/// The names that were asked for, as JSON, and then each entry after its name.
pub(super) fn encode_selection(selection: &Selection) -> Vec<u8> {
    let mut encoded = Vec::new();
    put(
        &mut encoded,
        &serde_json::to_vec(&selection.names).unwrap_or_default(),
    );
    for (name, entry) in &selection.entries {
        put(&mut encoded, name.as_bytes());
        put(&mut encoded, entry);
    }
    encoded
}

pub(super) fn decode_selection(digest: Digest, encoded: &[u8]) -> Option<Selection> {
    let fields = fields(encoded)?;
    let (names, entries) = fields.split_first()?;
    let entry = |[name, entry]: &[&[u8]; 2]| Some((text(name)?, entry.to_vec()));
    let entries = entries
        .as_chunks()
        .0
        .iter()
        .map(entry)
        .collect::<Option<_>>()?;
    Some(Selection {
        digest,
        names: serde_json::from_slice(names).ok()?,
        entries,
    })
}
