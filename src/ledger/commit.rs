//! What a commit holds, by which it is compared with a run and found again after a rebase.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::Stdio;

use serde::{Deserialize, Serialize};

use super::git;
use crate::encoding::digest::Digest;
use crate::messages::text;

/// A record lists this many of a commit's files.
const MOST_FILES: usize = 500;
/// A merge counts by what it brings to its first parent.
const CHANGES: [&str; 6] = [
    "diff-tree",
    "-r",
    "--root",
    "--no-commit-id",
    "--no-renames",
    "--diff-merges=first-parent",
];
/// The modes of what is no regular file or link: nothing, and a submodule.
const WITHOUT_BYTES: [&str; 2] = ["000000", "160000"];

/// What a commit's record holds in its field `observed`, if it was added inside its repository.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct CommitFacts {
    /// What `git patch-id --stable` gives; absent if the commit changes nothing.
    pub(super) patch_id: Option<String>,
    /// The real path of the repository's top folder, where git knows one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) repository: Option<String>,
    /// The files that it adds, changes or deletes.
    pub(super) files: Vec<CommittedFile>,
    /// How many more of those there are.
    pub(super) unlisted_files: usize,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct CommittedFile {
    /// From the top of the repository.
    pub(super) path: String,
    /// Of its bytes as git stores them. Absent for a deletion and for a submodule.
    pub(super) sha256: Option<Digest>,
}

impl CommitFacts {
    /// `None` unless the repository around the folder has the commit.
    pub(super) fn of(folder: &Path, commit: &str) -> Option<Self> {
        let commit = git::is_full_hash(commit).then_some(commit)?;
        let listed = git::command(folder, &CHANGES)
            .args(["-z", commit])
            .output()
            .ok();
        let listed = listed.filter(|output| output.status.success())?.stdout;
        // Each change is ":OLD-MODE NEW-MODE OLD-HASH NEW-HASH STATUS" and then the path.
        let parts = Vec::from_iter(listed.split(|byte| *byte == 0).map(text::lossless));
        let change = |[entry, path]: &[String; 2]| match entry.split(' ').collect::<Vec<_>>()[..] {
            [_, mode, _, blob, _] => Some((
                path.clone(),
                (!WITHOUT_BYTES.contains(&mode)).then(|| blob.to_owned()),
            )),
            _ => None,
        };
        let mut changes = Vec::from_iter(parts.as_chunks().0.iter().filter_map(change));
        let unlisted_files = changes.split_off(changes.len().min(MOST_FILES)).len();
        let blobs = changes.iter().filter_map(|(_, blob)| blob.as_deref());
        let mut digests = hash_objects(folder, blobs)?.into_iter();
        let files = changes.into_iter().map(|(path, blob)| CommittedFile {
            path,
            sha256: blob.and_then(|_| digests.next()),
        });
        Some(Self {
            patch_id: patch_id(folder, commit),
            repository: git::top_of(folder),
            files: files.collect(),
            unlisted_files,
        })
    }

    /// How much of this commit another one repeats, if any of it.
    pub(super) fn likeness_to(&self, other: &Self) -> Option<Sameness> {
        if self.patch_id.is_some() && self.patch_id == other.patch_id {
            return Some(Sameness::Patch);
        }
        let shared = self.files.iter().filter(|file| {
            file.sha256.is_some_and(|sha256| sha256 != Digest::of(b""))
                && other.files.contains(file)
        });
        Some(shared.count())
            .filter(|count| *count > 0)
            .map(Sameness::Blobs)
    }
}

/// From the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Sameness {
    /// This many files have the same path and bytes.
    Blobs(usize),
    Patch,
}

impl CommittedFile {
    /// As a commit has it.
    pub(super) fn at(folder: &Path, commit: &str, path: &str) -> Option<Self> {
        let sha256 = hash_objects(folder, [&*format!("{commit}:{path}")].into_iter())?.pop()?;
        Some(Self {
            path: path.to_owned(),
            sha256: Some(sha256),
        })
    }
}

fn patch_id(folder: &Path, commit: &str) -> Option<String> {
    let mut differ = git::command(folder, &CHANGES);
    let mut differ = differ
        .args(["-p", "--full-index", commit])
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .ok()?;
    let output = git::command(folder, &["patch-id", "--stable"])
        .stdin(differ.stdout.take()?)
        .output();
    differ.wait().ok()?;
    let output = String::from_utf8(output.ok()?.stdout).ok()?;
    output
        .split(' ')
        .next()
        .filter(|id| git::is_full_hash(id))
        .map(str::to_owned)
}

/// The SHA-256 of each named blob, from one process of git.
fn hash_objects<'a>(folder: &Path, names: impl Iterator<Item = &'a str>) -> Option<Vec<Digest>> {
    let mut reader = git::command(folder, &["cat-file", "--batch"]);
    let mut reader = reader
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .ok()?;
    let (mut questions, mut answers) =
        (reader.stdin.take()?, BufReader::new(reader.stdout.take()?));
    // Each answer is the line "HASH TYPE SIZE", that many bytes, and a line end.
    let hash = |name: &str| {
        let mut line = String::new();
        writeln!(questions, "{name}")
            .and_then(|()| answers.read_line(&mut line))
            .ok()?;
        let size = line.trim_end().rsplit_once(" blob ")?.1.parse().ok()?;
        let (digest, _) = Digest::of_reader(answers.by_ref().take(size)).ok()?;
        answers.read_exact(&mut [0]).ok()?;
        Some(digest)
    };
    let digests = names.map(hash).collect();
    drop((questions, answers));
    reader.wait().ok()?;
    digests
}
