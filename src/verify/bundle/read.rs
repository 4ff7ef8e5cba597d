//! Opening a bundle from a stranger. Nothing is extracted, and no link is followed.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;

use super::location::{Container, ReadAndSeek, SharedBytes};
use super::{
    BLOBS, Bundle, Location, MANIFEST, Manifest, OBSERVATION, VERDICT, damaged, parse_blob_name,
};
use crate::encoding::compression::{self, Compression};
use crate::encoding::saved_text;
use crate::encoding::tarball;
use crate::messages::error::{During, Error, Result};
use crate::messages::text;
use crate::resources::disk;
use crate::resources::limits::{self, Limit};

/// Regular files by their names within the bundle.
type Listing = BTreeMap<String, Location>;

pub(super) fn open(path: &Path) -> Result<Bundle> {
    let listing = if fs::metadata(path).during("open the bundle", path)?.is_dir() {
        list_folder(path)
    } else {
        list_tar(&Container::File(path.to_owned()))
    };
    listing
        .and_then(assemble)
        .map_err(|error| error.about(path.display()))
}

pub(super) fn from_bytes(tar: Vec<u8>) -> Result<Bundle> {
    assemble(list_tar(&Container::Memory(SharedBytes(Arc::new(tar))))?)
}

fn head(container: &Container) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    container.open()?.take(512).read_to_end(&mut head)?;
    Ok(head)
}

fn begins_tar(head: &[u8]) -> bool {
    head.get(257..262) == Some(b"ustar")
}

pub(super) fn is_tar(path: &Path) -> bool {
    head(&Container::File(path.to_owned())).is_ok_and(|head| begins_tar(&head))
}

fn assemble(mut listing: Listing) -> Result<Bundle> {
    let observation = listing.get(OBSERVATION).cloned();
    let mut document = |name: &str, limit: Limit| {
        let location = listing.remove(name).ok_or_else(|| {
            Error::new(
                format!("not a bundle: it has no {name}"),
                "Name a bundle that `distproof check -o` or `distproof retain` wrote.",
            )
        })?;
        let name = Path::new(name);
        disk::read_sized(
            location.open().during("read", name)?,
            location.length,
            name,
            limit,
        )
    };
    let manifest_bytes = document(MANIFEST, limits::MANIFEST)?;
    let manifest = Manifest::from_json(&manifest_bytes)?;
    let observation_bytes = document(OBSERVATION, limits::OBSERVATION)?;
    let verdict = listing.remove(VERDICT);
    let mut blobs = BTreeMap::new();
    for (name, location) in listing {
        // File managers leave hidden files wherever they look.
        let Some(blob) = name
            .strip_prefix(BLOBS)
            .and_then(|rest| rest.strip_prefix('/'))
            .filter(|blob| !blob.starts_with('.'))
        else {
            continue;
        };
        let (digest, compressed) = parse_blob_name(blob).ok_or_else(|| {
            damaged(format!(
                "{} is not named by a SHA-256 digest",
                text::shortened(&name, 200)
            ))
        })?;
        limits::ARCHIVE.check(location.length)?;
        if blobs
            .insert(
                digest,
                Location {
                    compressed,
                    ..location
                },
            )
            .is_some()
        {
            return Err(damaged(format!(
                "the blob {digest} is there twice, compressed and not"
            )));
        }
    }
    Ok(Bundle {
        manifest,
        manifest_bytes,
        observation_bytes,
        blobs,
        verdict,
        observation,
    })
}

fn not_regular(name: &str, kind: &str) -> Error {
    damaged(format!(
        "{} is {kind}, and a bundle holds only regular files and folders",
        text::shortened(name, 200)
    ))
}

fn list_folder(root: &Path) -> Result<Listing> {
    let mut listing = Listing::new();
    if root.join(MANIFEST).symlink_metadata().is_err() {
        return Ok(listing);
    }
    let mut folders = vec![String::new()];
    while let Some(folder) = folders.pop() {
        let path = root.join(&folder);
        for entry in fs::read_dir(&path).during("read", &path)? {
            let entry = entry.during("read", &path)?;
            let name = format!("{folder}{}", entry.file_name().to_string_lossy());
            let metadata = entry.metadata().during("read", &entry.path())?;
            if metadata.is_file() {
                listing.insert(name, Location::of_file(entry.path(), metadata.len()));
                limits::LIST.check(listing.len())?;
            } else if metadata.is_symlink() {
                return Err(not_regular(&name, "a symbolic link"));
            } else if !metadata.is_dir() {
                return Err(not_regular(&name, "a FIFO, socket or device"));
            } else if name == "blobs" || name == BLOBS {
                folders.push(name + "/");
            }
        }
    }
    Ok(listing)
}

/// Lets the visitor of a tar file fail with an I/O error or with a worded one.
struct TarError(Error);

impl From<io::Error> for TarError {
    fn from(error: io::Error) -> Self {
        let worded = || {
            damaged(format!(
                "the tar file is damaged or cut short ({})",
                text::shortened(&error.to_string(), 200)
            ))
        };
        Self(compression::limit_in(&error).map_or_else(worded, Limit::passed))
    }
}

fn list_tar(container: &Container) -> Result<Listing> {
    let path = container.path();
    let head = head(container).during("read", path)?;
    if !begins_tar(&head) {
        return Err(
            match (
                Compression::sniff(&head),
                saved_text::decode(&head).trim_ascii_start().first(),
            ) {
                (Compression::None, Some(b'{')) => Error::new(
                    "this is a JSON file, not a bundle",
                    "Turn an observation into a bundle with `distproof retain`.",
                ),
                (Compression::None, _) => Error::new(
                    "not a bundle: it is neither a folder nor a tar file",
                    "Check that it was copied whole.",
                ),
                _ => Error::new(
                    "the file is compressed",
                    "Decompress it first: a bundle is a folder or a plain tar file.",
                ),
            },
        );
    }
    let mut file = container.open().during("read", path)?;
    let file_length = file.seek(SeekFrom::End(0)).during("read", path)?;
    file.rewind().during("read", path)?;
    let (mut listing, mut members) = (Listing::new(), 0_u64);
    let mut visit = |member: &tarball::Member<'_, '_, Box<dyn ReadAndSeek>>| -> Result<()> {
        members += 1;
        limits::LIST.check(members)?;
        let name = member_name(&member.path_bytes())?;
        let (offset, length) = (member.raw_file_position(), member.size());
        // A whole tar file goes on after its last member, with blocks of zeros.
        if offset.saturating_add(length).saturating_add(512) > file_length {
            return Err(damaged(format!("the tar file is cut short, at {name}")));
        }
        let location = Location {
            container: container.clone(),
            member: Some((member.path_bytes().into_owned(), offset)),
            length,
            compressed: false,
        };
        match member.header().entry_type() {
            kind if kind.is_dir() || kind.is_pax_global_extensions() => Ok(()),
            kind if kind.is_symlink() || kind.is_hard_link() => Err(not_regular(&name, "a link")),
            kind if !kind.is_file() => Err(not_regular(&name, "a FIFO, device or sparse file")),
            _ if listing.insert(name.clone(), location).is_some() => {
                Err(damaged(format!("the tar file holds {name} twice")))
            }
            _ => Ok(()),
        }
    };
    tarball::list(file, |member| visit(member).map_err(TarError)).map_err(|error| error.0)?;
    Ok(without_outer_folder(listing))
}

fn member_name(raw: &[u8]) -> Result<String> {
    limits::NAME.check(raw.len())?;
    let name = text::lossless(raw);
    let parts: Vec<&str> = name
        .split('/')
        .filter(|part| !matches!(*part, "" | "."))
        .collect();
    if name.starts_with('/') || parts.contains(&"..") {
        return Err(damaged(format!(
            "the member {name} leads out of the bundle"
        )));
    }
    Ok(parts.join("/"))
}

/// `tar cf run.tar run.bundle` puts everything into one folder.
fn without_outer_folder(listing: Listing) -> Listing {
    let mut folders = listing
        .keys()
        .filter_map(|name| name.strip_suffix(MANIFEST))
        .filter(|folder| folder.is_empty() || folder.ends_with('/'));
    let (Some(folder), None) = (folders.next().map(str::to_owned), folders.next()) else {
        return listing;
    };
    listing
        .into_iter()
        .filter_map(|(name, location)| Some((name.strip_prefix(&folder)?.to_owned(), location)))
        .collect()
}
