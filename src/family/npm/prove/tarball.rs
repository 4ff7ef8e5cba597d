//! Reading a package's tarball as npm unpacks it.

use std::collections::BTreeMap;
use std::io::{self, Read};

use super::manifest::{self, Manifest};
use crate::encoding::compression::Compression;
use crate::encoding::digest::{Digest, in_chunks};
use crate::encoding::hasher::Sha256;
use crate::encoding::tarball;
use crate::resources::limits::{self, Capped};
use crate::verify::layout;
use crate::verify::proof::reading::IsCancelled;
use crate::verify::proof::{
    ArchiveFormat, Contents, Extent, Fault, Member, Role, Unpacking, Wanted,
};

pub(crate) const TARBALL: ArchiveFormat = ArchiveFormat {
    name: super::FAMILY,
    unpack,
};

/// npm looks this far for the end of a program's first line.
const FIRST_LINE: u64 = 2048;

/// npm strips the first folder whatever its name, drops links, and lets the last of two members with
/// one name stand.
fn unpack(reader: &mut dyn Read, _: &Wanted, _: IsCancelled<'_>) -> Result<Contents, Fault> {
    let mut unpacking = Unpacking::new();
    let mut by_name: BTreeMap<Vec<u8>, Vec<Member>> = BTreeMap::new();
    let tar = Capped::new(Compression::Gzip.decoder(reader)?, limits::UNPACKED);
    tarball::stream(tar, |entry| {
        let (kind, path) = (entry.header().entry_type(), entry.path_bytes().into_owned());
        unpacking.count(&path)?;
        let Some(name) = installed_name(&path).filter(|_| kind.is_file() || kind.is_contiguous())
        else {
            return Ok(());
        };
        let mode = entry.header().mode().unwrap_or(0) & 0o777;
        let forms = if name == manifest::NAME {
            vec![Member::regular(
                &name,
                unpacking.keep(&name, entry)?,
                Role::Fixed,
            )]
        } else {
            forms(&name, entry)?
        };
        by_name.insert(
            name,
            forms
                .into_iter()
                .map(|form| Member { mode, ..form })
                .collect(),
        );
        Ok::<_, Fault>(())
    })?;

    let mut input = unpacking.for_installer;
    let manifest = input
        .files
        .get(manifest::NAME)
        .and_then(|bytes| Manifest::parse(bytes));
    let Some((package, manifest)) =
        manifest.and_then(|manifest| Some((manifest.identity()?, manifest)))
    else {
        return Err(Fault::unusable(
            "it has no package.json with a name and a version",
        ));
    };
    // For a package with this file, npm runs node-gyp unasked.
    input.runs_script = manifest.has_install_script() || by_name.contains_key(&b"binding.gyp"[..]);
    let members = by_name
        .into_values()
        .flatten()
        .flat_map(with_renamed)
        .collect();
    let mut contents = Contents::new(package, None, members, Extent::Whole);
    contents.for_installer = input;
    Ok(contents)
}

fn installed_name(path: &[u8]) -> Option<Vec<u8>> {
    let name = layout::relative(&path[memchr::memchr(b'/', path)?..]);
    let stays_inside = name
        .split(|byte| *byte == b'/')
        .all(|part| !matches!(part, b".." | b""));
    (stays_inside && !path.ends_with(b"/")).then_some(name)
}

/// A member as it is, and before it, if its first line is `#!` and ends in CRLF, the same without
/// that CR. Installers remove it from programs.
fn forms(name: &[u8], mut bytes: impl Read) -> io::Result<Vec<Member>> {
    let mut head = Vec::new();
    bytes.by_ref().take(FIRST_LINE).read_to_end(&mut head)?;
    let end = memchr::memchr(b'\n', &head)
        .filter(|end| head.starts_with(b"#!") && head[..*end].ends_with(b"\r"));
    let Some(end) = end else {
        return Ok(vec![Member::regular(
            name,
            Digest::of_reader(head.chain(bytes))?,
            Role::Fixed,
        )]);
    };
    let mut fixed = Sha256::new().and([&head[..end - 1], &head[end..]].concat());
    let (mut whole, mut size) = (Sha256::new().and(&head), head.len() as u64);
    in_chunks(bytes, |chunk| {
        fixed.update(chunk);
        whole.update(chunk);
        size += chunk.len() as u64;
        Ok(())
    })?;
    Ok(vec![
        Member::regular(name, (fixed.finish(), size - 1), Role::Fixed),
        Member::regular(name, (whole.finish(), size), Role::Fixed),
    ])
}

/// npm installs `.gitignore` as `.npmignore`, and the others leave its name alone.
fn with_renamed(member: Member) -> Vec<Member> {
    if layout::last_name(&member.name) != b".gitignore" {
        return vec![member];
    }
    let either = Member {
        role: Role::Control,
        ..member
    };
    let path = [layout::parent(&either.path), b"/.npmignore"]
        .concat()
        .into();
    vec![
        Member {
            path,
            ..either.clone()
        },
        either,
    ]
}
