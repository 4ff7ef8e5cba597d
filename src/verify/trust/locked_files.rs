//! A lock that lists files by path and hash, as `sha256sum` does.

use std::collections::HashMap;

use super::Spellings;
use crate::encoding::digest::Digest;
use crate::encoding::{checksum_line, saved_text};
use crate::messages::error::{Error, Result};
use crate::resources::limits;
use crate::verify::layout;
use crate::verify::observation::below;

/// Begins a comment that says where a list's relative paths lie. The policy's `under` overrides it.
pub(crate) const UNDER_COMMENT: &str = "# under: ";

/// Each path is canonical, or begins with `.` for a launch's working folder.
#[derive(Debug, Clone)]
pub(crate) struct LockedFiles {
    /// The folder that the list describes whole.
    pub(crate) under: Option<Vec<u8>>,
    hashes: HashMap<Vec<u8>, Vec<Digest>>,
}

impl LockedFiles {
    /// `None` unless the first line that is no comment has a hash and a path.
    pub(super) fn read(text: &[u8], under: Option<&str>) -> Option<Result<Self>> {
        let (_, first) = rows(text).next()?;
        let (digest, path) = checksum_line::split(first);
        let digest = digest.trim_ascii();
        let is_a_list =
            digest.len() >= 32 && digest.iter().all(u8::is_ascii_hexdigit) && !path.is_empty();
        let in_comment = || {
            let mut lines = saved_text::lines(text).map(<[u8]>::trim_ascii);
            lines.find_map(|line| line.strip_prefix(UNDER_COMMENT.as_bytes()))
        };
        is_a_list.then(|| Self::parse(text, under.map(str::as_bytes).or_else(in_comment)))
    }

    fn parse(text: &[u8], under: Option<&[u8]>) -> Result<Self> {
        let under = under
            .map(|folder| folder_path(folder.trim_ascii()))
            .transpose()?;
        let mut hashes: HashMap<Vec<u8>, Vec<Digest>> = HashMap::new();
        for (number, line) in rows(text) {
            let (path, digest) = row(line, under.as_deref())
                .map_err(|error| error.about(format_args!("line {number}")))?;
            hashes.entry(path).or_default().push(digest);
            limits::FILES.check(hashes.len())?;
        }
        Ok(Self { under, hashes })
    }

    pub(crate) fn len(&self) -> usize {
        self.hashes.len()
    }

    /// The hashes that the list gives for a path. There are none if it does not have the path.
    pub(crate) fn hashes(&self, path: &Spellings) -> &[Digest] {
        let listed = path.all().find_map(|path| self.hashes.get(path));
        listed.map_or(&[], Vec::as_slice)
    }

    /// Whether the path lies in the folder that the list describes.
    pub(crate) fn encloses(&self, path: &Spellings) -> bool {
        let under = self.under.as_ref();
        under.is_some_and(|under| path.all().any(|path| below(path, under).is_some()))
    }

    /// Whether the path is that folder, or one above it.
    pub(crate) fn lies_at_or_below(&self, path: &Spellings) -> bool {
        let under = self.under.as_ref();
        under.is_some_and(|under| {
            path.all()
                .any(|path| path == under || below(under, path).is_some())
        })
    }
}

/// The lines that are neither empty nor comments, each with its number.
fn rows(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let lines = saved_text::lines(text).map(|line| line.strip_suffix(b"\n").unwrap_or(line));
    (1..)
        .zip(lines)
        .filter(|(_, line)| !matches!(line.trim_ascii(), [] | [b'#', ..]))
}

fn row(line: &[u8], under: Option<&[u8]>) -> Result<(Vec<u8>, Digest)> {
    let (digest, path) = checksum_line::split(line);
    let digest = String::from_utf8_lossy(digest).parse().ok();
    let digest = digest
        .filter(|_| !path.is_empty() && !path.contains(&0))
        .ok_or_else(|| {
            Error::new(
                "it is not a SHA-256 digest and a path; MD5 and SHA-1 prove nothing",
                "Make the list with `distproof policy lock`, or with sha256sum.",
            )
        })?;
    if !path.starts_with(b"/") && under.is_none() {
        return Err(Error::new(
            "its path is relative, and nothing says to which folder",
            "Name the list in a [[lock]] of the policy, with under = \"/the/folder\".",
        ));
    }
    Ok((
        spelled(layout::joined(under.unwrap_or_default(), &path)),
        digest,
    ))
}

pub(super) fn folder_path(folder: &[u8]) -> Result<Vec<u8>> {
    let climbs = folder.split(|byte| *byte == b'/').any(|name| name == b"..");
    match folder {
        [b'/', ..] | [b'.'] | [b'.', b'/', ..] if !climbs => {
            // A folder such as /lib has another canonical name only as part of a longer path.
            let inside = spelled(layout::joined(b".", &[folder, b"/name"].concat()));
            Ok(layout::parent(&inside).to_vec())
        }
        _ => Err(Error::new(
            format!(
                "`under` cannot be \"{}\"",
                crate::messages::text::lossless(folder)
            ),
            "Give the folder's whole path, or begin it with ./ for a launch's working folder.",
        )),
    }
}

fn spelled(path: Vec<u8>) -> Vec<u8> {
    if path.starts_with(b".") {
        path
    } else {
        layout::canonical(&path)
    }
}
