//! Whether the files of a commit are the bytes that a run wrote.

use std::collections::HashSet;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::encoding::digest::Digest;
use crate::encoding::names::named_enum;
use crate::ledger::commit::CommittedFile;
use crate::ledger::steps::{HashedPath, Step};
use crate::messages::text;
use crate::verify::verdict::Launch;

named_enum! {
    /// How a committed file stands to a run.
    pub(super) enum Origin {
        /// The run wrote other bytes at this path.
        Differs = "differs",
        NotWritten = "not-written",
        /// The commit deletes it, or it is a submodule.
        NotCompared = "not-compared",
        /// The run's record does not say enough, or the commit's files could not be had.
        Unknown = "unknown",
        /// The run wrote these bytes, at another path.
        WrittenElsewhere = "written-elsewhere",
        /// The run did not write them, and had them as an input or ran them.
        Used = "used",
        Written = "written",
    }
}

#[derive(Serialize)]
pub(super) struct Comparison {
    /// The commit's record.
    commit: String,
    /// Absent if the commit's files could not be had, or for those past a record's list.
    #[serde(flatten)]
    file: Option<CommittedFile>,
    #[serde(serialize_with = "by_name")]
    bytes: Origin,
}

fn by_name<S: serde::Serializer>(origin: &Origin, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(origin.name())
}

/// What a run's record says that it wrote and used.
#[derive(Default)]
pub(super) struct RunsFiles {
    /// With their paths made absolute.
    written: Vec<HashedPath>,
    working_folder: String,
    used: HashSet<Digest>,
    /// Whether a file that is not among the written ones may still have been written.
    may_have_written_more: bool,
}

impl RunsFiles {
    pub(super) fn of(launch: Option<&Launch>, steps: &[Value]) -> Self {
        let mut files = Self {
            may_have_written_more: true,
            ..Self::default()
        };
        let Some(launch) = launch else { return files };
        files.working_folder.clone_from(&launch.working_folder);
        for step in steps.iter().filter_map(|step| Step::deserialize(step).ok()) {
            match step {
                Step::Input(input) => files.used.extend(input.sha256),
                Step::Program {
                    files: mapped,
                    wrote,
                    ..
                } => {
                    files
                        .used
                        .extend(mapped.iter().filter_map(|file| file.sha256));
                    files.written.extend(wrote);
                }
                Step::Written {
                    complete,
                    files: others,
                } => {
                    files.may_have_written_more = !complete;
                    files.written.extend(others);
                }
                _ => {}
            }
        }
        // An older record has only these.
        let changed = launch
            .outputs
            .iter()
            .filter(|output| output.before != output.after);
        files.written.extend(changed.filter_map(|output| {
            let sha256 = Some(
                output
                    .after
                    .filter(|content| content.entries.is_none())?
                    .sha256,
            );
            Some(HashedPath {
                path: output.path.clone(),
                sha256,
            })
        }));
        for file in files
            .written
            .iter_mut()
            .filter(|file| !file.path.starts_with('/'))
        {
            file.path = format!("{}/{}", launch.working_folder, file.path).replace("/./", "/");
        }
        files
    }

    /// Where the repository may have lain during the run, the likeliest first. That is where the commit
    /// was recorded, if the run was there. Otherwise it is the run's working folder, or one above it.
    pub(super) fn tops<'a>(&'a self, recorded: Option<&'a str>) -> Vec<&'a Path> {
        let was_in = |top: &&str| {
            let mut paths = self
                .written
                .iter()
                .map(|file| &file.path)
                .chain([&self.working_folder]);
            paths.any(|path| Path::new(path).starts_with(top))
        };
        match recorded.filter(was_in) {
            Some(top) => vec![Path::new(top)],
            None => Path::new(&self.working_folder).ancestors().collect(),
        }
    }

    fn origin_of(&self, file: &CommittedFile, tops: &[&Path]) -> Origin {
        let Some(sha256) = file.sha256 else {
            return Origin::NotCompared;
        };
        let written_below = |top: &&Path| {
            let path = top.join(&file.path);
            Vec::from_iter(
                self.written
                    .iter()
                    .filter(|written| Path::new(&written.path) == path),
            )
        };
        let at_its_path = tops
            .iter()
            .map(written_below)
            .find(|found| !found.is_empty())
            .unwrap_or_default();
        let has_the_bytes = |written: &HashedPath| written.sha256 == Some(sha256);
        if at_its_path.iter().copied().any(has_the_bytes) {
            Origin::Written
        } else if at_its_path.iter().any(|written| written.sha256.is_some()) {
            Origin::Differs
        } else if self.used.contains(&sha256) {
            Origin::Used
        } else if sha256 != Digest::of(b"") && self.written.iter().any(has_the_bytes) {
            Origin::WrittenElsewhere
        } else if self.may_have_written_more || !at_its_path.is_empty() {
            Origin::Unknown
        } else {
            Origin::NotWritten
        }
    }

    /// `None` stands for files of the commit that are not known.
    pub(super) fn compare(
        &self,
        commit: &str,
        file: Option<&CommittedFile>,
        tops: &[&Path],
    ) -> Comparison {
        Comparison {
            commit: commit.to_owned(),
            bytes: file.map_or(Origin::Unknown, |file| self.origin_of(file, tops)),
            file: file.cloned(),
        }
    }
}

/// Whether the run wrote them all. `None` if there are none.
pub(super) fn are_all_written(comparisons: &[Comparison]) -> Option<bool> {
    (!comparisons.is_empty()).then(|| {
        comparisons
            .iter()
            .all(|comparison| comparison.bytes == Origin::Written)
    })
}

/// One clause for each origin that occurs, the worst first.
pub(super) fn in_words(comparisons: &[Comparison]) -> Vec<String> {
    let clause = |origin: &Origin| {
        let alike = comparisons
            .iter()
            .filter(|comparison| comparison.bytes == *origin);
        let name = |comparison: &Comparison| match &comparison.file {
            Some(file) => file.path.clone(),
            None => format!(
                "files of the commit {:.12} that could not be listed",
                comparison.commit
            ),
        };
        let names = std::collections::BTreeSet::from_iter(alike.map(name));
        let names = (!names.is_empty()).then(|| text::some_of(names, 5))?;
        Some(match origin {
            Origin::Differs => format!(
                "the committed bytes of {names} are NOT the ones that the run wrote; they differ"
            ),
            Origin::NotWritten => format!("the run did NOT write {names}"),
            Origin::NotCompared => {
                format!("a deletion or a submodule is NOT compared with the run: {names}")
            }
            Origin::Unknown => format!("the run is NOT known to have written {names}"),
            Origin::WrittenElsewhere => {
                format!("the run did NOT write {names}, but the same bytes under another name")
            }
            Origin::Used => {
                format!("the run did NOT write {names}, but ran or read the committed bytes")
            }
            Origin::Written => {
                format!("the committed bytes of {names} are the ones that the run wrote")
            }
        })
    };
    Origin::ALL.iter().filter_map(clause).collect()
}
