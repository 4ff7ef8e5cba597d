//! The few questions that the ledger asks of git.

use std::ffi::OsStr;
use std::ops::RangeInclusive;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::messages::error::{Error, Result};
use crate::resources::disk;

/// The output, or git's own words on why there is none.
fn git(folder: &Path, arguments: &[&str], file: Option<&OsStr>) -> Result<String, String> {
    let mut command = Command::new("git");
    command
        .args(["--literal-pathspecs", "-c", "core.fsmonitor=false"])
        .args(arguments)
        .args(file.iter().flat_map(|file| [OsStr::new("--"), file]));
    let output = command
        .current_dir(folder)
        .stdin(Stdio::null())
        .output()
        .map_err(|error| format!("git cannot be run: {error}"))?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim_end().to_owned();
    if output.status.success() {
        Ok(text(&output.stdout))
    } else {
        Err(text(&output.stderr))
    }
}

pub(super) fn is_full_hash(text: &str) -> bool {
    [40, 64].contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The commit that a name such as `HEAD` stands for in the working folder's repository.
pub(super) fn commit_named(name: &str) -> Option<String> {
    git(
        Path::new("."),
        &[
            "rev-parse",
            "--quiet",
            "--verify",
            "--end-of-options",
            &format!("{name}^{{commit}}"),
        ],
        None,
    )
    .ok()
}

/// The revision and the path in it, if the file is exactly as the present commit has it.
pub(super) fn source_of(file: &Path) -> Option<(String, String)> {
    let (folder, name) = (disk::folder_of(file), Some(file.file_name()?));
    let revision = git(folder, &["rev-parse", "--verify", "HEAD"], None).ok()?;
    let entry = git(folder, &["ls-tree", "-z", "--full-name", &revision], name).ok()?;
    let (about, path) = entry.trim_end_matches('\0').split_once('\t')?;
    about
        .ends_with(&git(folder, &["hash-object"], name).ok()?)
        .then(|| (revision, path.to_owned()))
}

/// Runs of lines with the commit that last changed them; `None` for lines that are not committed.
pub(super) type Blame = Vec<(RangeInclusive<u64>, Option<String>)>;

pub(super) fn blame(file: &Path, lines: Option<RangeInclusive<u64>>) -> Result<Blame> {
    let range = lines.map(|lines| format!("-L{},{}", lines.start(), lines.end()));
    let arguments: Vec<&str> = ["blame", "--porcelain", "--no-textconv"]
        .into_iter()
        .chain(range.as_deref())
        .collect();
    let output = git(disk::folder_of(file), &arguments, file.file_name()).map_err(|why| {
        Error::new(
            format!(
                "git cannot blame {}: {}",
                file.display(),
                why.trim_start_matches("fatal: ")
            ),
            "Name lines of a file that git tracks.",
        )
    })?;
    let mut runs = Blame::new();
    for words in output
        .split('\n')
        .map(|line| line.split(' ').collect::<Vec<_>>())
    {
        let ([commit, _, number] | [commit, _, number, _]) = words[..] else {
            continue;
        };
        let Some(number) = number.parse().ok().filter(|_| is_full_hash(commit)) else {
            continue;
        };
        let commit = commit
            .contains(|digit| digit != '0')
            .then(|| commit.to_owned());
        match runs.last_mut().filter(|(_, last)| *last == commit) {
            Some((lines, _)) => *lines = *lines.start()..=number,
            None => runs.push((number..=number, commit)),
        }
    }
    Ok(runs)
}
