//! What must be the same for an earlier run to be considered at all.

use std::ffi::OsStr;
use std::io::{self, Seek};
use std::os::fd::{AsFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};

use super::Refusal;
use crate::collect::launch::Request;
use crate::collect::launch::descriptors::open_descriptors_but;
use crate::encoding::digest::Digest;
use crate::messages::error::{During, Result};
use crate::messages::text;
use crate::resources::disk;
use crate::verify::observation::Launch;

/// The first two parts tell the command from others.
const OF_COMMAND: usize = 2;

/// Each part has the words that name it in a miss, and the digest of its value.
#[derive(Serialize, Deserialize)]
pub(super) struct Key(Vec<(String, Digest)>);

fn digest_of(value: &OsStr) -> Digest {
    Digest::of(value.as_bytes())
}

fn input_named(path: &str) -> String {
    format!("the input {path}")
}

impl Key {
    pub(super) fn of(request: &Request<'_>) -> Result<Self> {
        let folder = std::env::current_dir().during("find", "the working folder".as_ref())?;
        let program = request.command.first().and_then(|name| find_on_path(name));
        let settings = format!(
            "{:?}",
            (
                request.watch.imports,
                request.sysroot,
                rustix::process::geteuid()
            )
        );
        let mut parts = vec![
            ("the arguments".to_owned(), request.arguments_sha256()),
            (
                "the working folder".to_owned(),
                digest_of(folder.as_os_str()),
            ),
        ];
        let lossless = |path: &PathBuf| text::lossless(path.as_os_str().as_bytes());
        let inputs = request.inputs.iter().zip(request.hash_inputs()?);
        let mut declared = Vec::from_iter(
            inputs.map(|(path, content)| (input_named(&lossless(path)), content.sha256)),
        );
        for name in request.variables {
            let value = format!("{:?}", std::env::var_os(name));
            declared.push((format!("the variable {name}"), Digest::of(value.as_bytes())));
        }
        declared.sort();
        declared.dedup();
        parts.extend(declared);
        parts.extend([
            (
                "the list of declared outputs".to_owned(),
                Digest::of(format!("{:?}", request.outputs).as_bytes()),
            ),
            (
                "the program that PATH leads to".to_owned(),
                digest_of(program.unwrap_or_default().as_os_str()),
            ),
            (
                "standard input".to_owned(),
                standard_input().during("read", "standard input".as_ref())?,
            ),
            (
                "what is watched, or the user".to_owned(),
                Digest::of(settings.as_bytes()),
            ),
        ]);
        for number in open_descriptors_but(&[]) {
            let name = format!("the descriptor {number}");
            let given = inherited(number).during("read", name.as_ref())?;
            parts.extend(given.map(|given| (name, given)));
        }
        Ok(Self(parts))
    }

    fn digest_of_first(&self, count: usize) -> Digest {
        Digest::of(&serde_json::to_vec(&self.0[..count]).unwrap_or_default())
    }

    pub(super) fn digest(&self) -> Digest {
        self.digest_of_first(self.0.len())
    }

    pub(super) fn of_command(&self) -> Digest {
        self.digest_of_first(OF_COMMAND)
    }

    /// The launch hashes its inputs again, a moment later.
    pub(super) fn has_inputs_of(&self, launch: &Launch) -> bool {
        let mut inputs = launch.inputs.iter();
        inputs.all(|input| {
            input
                .before
                .is_some_and(|content| self.0.contains(&(input_named(&input.path), content.sha256)))
        })
    }

    /// Why there is no entry under this key, given the latest key of the same command.
    pub(super) fn difference_from(&self, latest: Option<Self>) -> Refusal {
        let Some(latest) = latest else {
            return "the cache has no run with these arguments in this folder".to_owned();
        };
        let only_in = |one: &Self, other: &Self| {
            one.0
                .iter()
                .find(|part| !other.0.contains(part))
                .map(|(name, _)| name.clone())
        };
        match only_in(self, &latest).or_else(|| only_in(&latest, self)) {
            Some(name) => format!("{name} differs from the last run that was kept"),
            None => "the earlier run has expired, was evicted or was damaged".to_owned(),
        }
    }
}

/// This one search happens before the command is watched.
fn find_on_path(name: &OsStr) -> Option<PathBuf> {
    let is_a_program = |path: &PathBuf| {
        path.metadata()
            .is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0)
    };
    let folders = std::env::var_os("PATH").filter(|_| !name.as_bytes().contains(&b'/'))?;
    std::env::split_paths(&folders)
        .map(|folder| folder.join(name))
        .find(is_a_program)
}

/// A file counts by its bytes from where it stands. A pipe or a terminal cannot be hashed ahead, so a
/// run that reads one is not kept.
fn standard_input() -> io::Result<Digest> {
    let mut input = std::fs::File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let given = input.metadata()?;
    if !given.is_file() {
        let is_null = Path::new("/dev/null")
            .metadata()
            .is_ok_and(|null| null.rdev() == given.rdev());
        return Ok(Digest::of(if is_null { b"" } else { b"a stream" }));
    }
    hash_from(0, input.stream_position()?)
}

/// A further descriptor that the command inherits: a readable file by its bytes, and a folder by its path.
fn inherited(number: RawFd) -> io::Result<Option<Digest>> {
    let link = PathBuf::from(format!("/proc/self/fd/{number}"));
    let (Ok(given), Ok(facts)) = (
        link.metadata(),
        std::fs::read_to_string(format!("/proc/self/fdinfo/{number}")),
    ) else {
        return Ok(None);
    };
    let field = |name: &str, radix: u32| {
        let value = facts.lines().find_map(|line| line.strip_prefix(name));
        value
            .and_then(|value| u64::from_str_radix(value.trim(), radix).ok())
            .ok_or(io::ErrorKind::InvalidData)
    };
    let flags = OFlags::from_bits_retain(field("flags:", 8)? as u32);
    if flags.intersects(OFlags::CLOEXEC | OFlags::WRONLY) {
        Ok(None)
    } else if given.is_dir() {
        Ok(Some(digest_of(link.read_link()?.as_os_str())))
    } else {
        given
            .is_file()
            .then(|| hash_from(number, field("pos:", 10)?))
            .transpose()
    }
}

fn hash_from(descriptor: RawFd, position: u64) -> io::Result<Digest> {
    // Opened anew, it has a position of its own.
    let mut own = disk::open_regular(format!("/proc/self/fd/{descriptor}").as_ref())?;
    own.seek(io::SeekFrom::Start(position))?;
    Ok(Digest::of_reader(own)?.0)
}
