//! The few questions that the ledger asks of git.

use std::ffi::OsStr;
use std::ops::RangeInclusive;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::messages::error::{Error, Result};
use crate::resources::disk;

pub(super) fn command(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new("git");
    command
        .args([
            "--literal-pathspecs",
            "-c",
            "core.fsmonitor=false",
            "-c",
            "core.quotePath=false",
        ])
        .args(arguments);
    command.current_dir(folder).stdin(Stdio::null());
    command
}

/// Runs git in a folder. Gives its output, or its own words on why there is none.
fn git(folder: &Path, arguments: &[&str], file: Option<&OsStr>) -> Result<String, String> {
    let mut command = command(folder, arguments);
    if let Some(file) = file {
        command.arg("--").arg(file);
    }
    let output = command
        .output()
        .map_err(|error| format!("git cannot be run: {error}"))?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim_end().to_owned();
    if output.status.success() {
        Ok(text(&output.stdout))
    } else {
        Err(text(&output.stderr))
    }
}

/// Whether the text is a whole SHA-1 or SHA-256 in hexadecimal.
pub(super) fn is_full_hash(text: &str) -> bool {
    [40, 64].contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub(super) fn top_of(folder: &Path) -> Option<String> {
    git(folder, &["rev-parse", "--show-toplevel"], None).ok()
}

/// The commit that a name such as `HEAD` stands for in the working folder's repository.
pub(super) fn commit_named(name: &str) -> Option<String> {
    let commit = format!("{name}^{{commit}}");
    let arguments = [
        "rev-parse",
        "--quiet",
        "--verify",
        "--end-of-options",
        &commit,
    ];
    git(Path::new("."), &arguments, None).ok()
}

/// Where a repository has a file.
pub(super) struct Source {
    pub(super) revision: String,
    /// From the top of the repository.
    pub(super) path: String,
}

/// `None` unless the file is exactly as the present commit has it.
pub(super) fn source_of(file: &Path) -> Option<Source> {
    let (folder, name) = (disk::folder_of(file), Some(file.file_name()?));
    let revision = git(folder, &["rev-parse", "--verify", "HEAD"], None).ok()?;
    // The entry reads "MODE TYPE HASH<tab>PATH".
    let entry = git(folder, &["ls-tree", "-z", "--full-name", &revision], name).ok()?;
    let (committed, path) = entry.trim_end_matches('\0').split_once('\t')?;
    let hash_on_disk = git(folder, &["hash-object"], name).ok()?;
    committed.ends_with(&hash_on_disk).then(|| Source {
        revision,
        path: path.to_owned(),
    })
}

/// Consecutive lines that one commit changed last.
pub(super) struct Hunk {
    pub(super) first: u64,
    pub(super) last: u64,
    /// Absent if the lines are not committed.
    pub(super) commit: Option<String>,
    /// The file's path in that commit, from the top of the repository.
    pub(super) path: String,
}

/// Asks about the given lines, or about the whole file.
pub(super) fn blame(file: &Path, lines: Option<RangeInclusive<u64>>) -> Result<Vec<Hunk>> {
    let range = lines.map(|lines| format!("-L{},{}", lines.start(), lines.end()));
    let mut arguments = vec!["blame", "--line-porcelain", "--no-textconv"];
    arguments.extend(range.as_deref());
    let output = git(disk::folder_of(file), &arguments, file.file_name()).map_err(|why| {
        let why = why.trim_start_matches("fatal: ");
        Error::new(
            format!("git cannot blame {}: {why}", file.display()),
            "Name lines of a file that git tracks.",
        )
    })?;
    let mut hunks: Vec<Hunk> = Vec::new();
    // Each line's header is followed by some fields, of which the file's name is the last.
    let (lines, paths) = (
        output.split('\n'),
        output
            .split('\n')
            .filter_map(|line| line.strip_prefix("filename ")),
    );
    for ((hash, number), path) in lines.filter_map(blame_header).zip(paths) {
        // git gives a hash of zeros for a line that is not committed.
        let commit = hash.contains(|digit| digit != '0').then(|| hash.to_owned());
        match hunks.last_mut() {
            Some(hunk) if hunk.commit == commit && hunk.path == path => hunk.last = number,
            _ => hunks.push(Hunk {
                first: number,
                last: number,
                commit,
                path: path.to_owned(),
            }),
        }
    }
    Ok(hunks)
}

/// The hash and the present line number in a header, which reads `HASH OLD NEW [COUNT]`.
fn blame_header(line: &str) -> Option<(&str, u64)> {
    match line.split(' ').collect::<Vec<_>>()[..] {
        [hash, _, number] | [hash, _, number, _] if is_full_hash(hash) => {
            Some((hash, number.parse().ok()?))
        }
        _ => None,
    }
}
