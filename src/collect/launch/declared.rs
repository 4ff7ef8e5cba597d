//! Hashing the files and folders that the operator declared as a run's inputs and outputs.

use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use crate::encoding::digest::Digest;
use crate::encoding::hasher::Sha256;
use crate::messages::error::{During, Result};
use crate::resources::disk;
use crate::resources::limits;
use crate::verify::observation::Content;

/// A declared path at one moment.
pub(crate) struct Hashed {
    pub(crate) content: Content,
    /// Each regular file that it is or holds, by its real path.
    pub(crate) files: Vec<(PathBuf, Digest)>,
}

/// `None` if nothing is there.
pub(crate) fn hash(path: &Path) -> Result<Option<Hashed>> {
    let real = || path.canonicalize().unwrap_or_else(|_| path.to_owned());
    match path.metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Ok(metadata) if metadata.is_dir() => folder(&real()).map(Some),
        _ => file(path).map(|(sha256, size)| {
            let content = Content {
                sha256,
                size,
                entries: None,
                dir_hash: None,
            };
            Some(Hashed {
                content,
                files: vec![(real(), sha256)],
            })
        }),
    }
}

fn file(path: &Path) -> Result<(Digest, u64)> {
    let file = disk::open_regular(path).during("hash", path)?;
    let size = file.metadata().during("hash", path)?.len();
    limits::OBSERVED_FILE
        .check(size)
        .map_err(|error| error.about(path.display()))?;
    Digest::of_reader(file).during("hash", path)
}

/// The digest of what `sha256sum` prints for the files in the order of their names' bytes. A
/// symlink is not followed: its line is `link:` and the digest of its target's name.
fn folder(top: &Path) -> Result<Hashed> {
    let mut entries = Vec::new();
    for entry in walkdir::WalkDir::new(top).min_depth(1) {
        let entry = entry.map_err(io::Error::from).during("list", top)?;
        if entry.file_type().is_file() || entry.file_type().is_symlink() {
            entries.push((entry.path().to_owned(), entry.file_type().is_symlink()));
            limits::FILES
                .check(entries.len())
                .map_err(|error| error.about(top.display()))?;
        }
    }
    entries.sort_by(|left, right| left.0.as_os_str().cmp(right.0.as_os_str()));
    let line = |(path, is_link): &(PathBuf, bool)| {
        let (mark, (digest, size)) = if *is_link {
            (
                "link:",
                (
                    Digest::of(
                        path.read_link()
                            .during("read", path)?
                            .as_os_str()
                            .as_bytes(),
                    ),
                    0,
                ),
            )
        } else {
            ("", file(path)?)
        };
        let name = path
            .strip_prefix(top)
            .unwrap_or(path)
            .as_os_str()
            .as_bytes();
        let escape = |byte: &u8| match byte {
            b'\\' | b'\n' | b'\r' => byte.escape_ascii().collect(),
            _ => vec![*byte],
        };
        let escaped: Vec<u8> = name.iter().flat_map(escape).collect();
        let flag = if escaped == name { "" } else { "\\" };
        Ok((
            [
                format!("{flag}{mark}{digest}  ").as_bytes(),
                &escaped,
                b"\n",
            ]
            .concat(),
            (digest, size),
        ))
    };
    let (lines, hashes): (Vec<Vec<u8>>, Vec<(Digest, u64)>) =
        entries.par_iter().map(line).collect::<Result<_>>()?;
    let of_files = lines
        .iter()
        .zip(&entries)
        .filter(|(_, (_, is_link))| !is_link);
    let of_files = of_files.fold(Sha256::new(), |hash, (line, _)| hash.and(line));
    let content = Content {
        sha256: Digest::of(&lines.concat()),
        dir_hash: Some(of_files.finish()),
        size: hashes.iter().map(|(_, size)| size).sum(),
        entries: Some(entries.len() as u64),
    };
    let files = entries
        .into_iter()
        .zip(hashes)
        .filter(|((_, is_link), _)| !is_link);
    let files = files
        .map(|((path, _), (digest, _))| (path, digest))
        .collect();
    Ok(Hashed { content, files })
}
