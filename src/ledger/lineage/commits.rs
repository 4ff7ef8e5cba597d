//! Finding a commit of the repository in the ledger: by its hash or, if it was amended, rebased or
//! cherry-picked since, by its content.

use std::cell::OnceCell;
use std::path::Path;

use serde::Serialize;

use crate::ledger::Kind;
use crate::ledger::commit::{CommitFacts, CommittedFile, Sameness};
use crate::ledger::graph::Graph;

/// A record that was added outside its repository says nothing of its content. git is asked about
/// this many of the latest such commits.
const MOST_ASKED: usize = 50;

pub(super) struct Commits<'a> {
    graph: &'a Graph,
    /// A folder in the repository.
    folder: &'a Path,
    /// By their records' positions.
    with_content: OnceCell<Vec<(usize, CommitFacts)>>,
}

/// A commit's record, found for a commit with another hash.
#[derive(Clone, Serialize)]
pub(super) struct Relative {
    /// The record's ID.
    pub(super) recorded_as: String,
    found_by: FoundBy,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
enum FoundBy {
    PatchId,
    Blobs,
}

impl<'a> Commits<'a> {
    pub(super) fn new(graph: &'a Graph, folder: &'a Path) -> Self {
        Self {
            graph,
            folder,
            with_content: OnceCell::new(),
        }
    }

    pub(super) fn content_at(&self, position: usize) -> Option<CommitFacts> {
        let record = &self.graph.records[position];
        record
            .facts(Kind::Commit)
            .or_else(|| CommitFacts::of(self.folder, &record.id))
    }

    /// The top folder of the repository in which the commit was recorded.
    pub(super) fn repository_at(&self, position: usize) -> Option<String> {
        self.graph.records[position]
            .facts::<CommitFacts>(Kind::Commit)?
            .repository
    }

    fn with_content(&self) -> &[(usize, CommitFacts)] {
        self.with_content.get_or_init(|| {
            let (mut known, mut asked) = (Vec::new(), 0);
            for position in (0..self.graph.records.len())
                .rev()
                .filter(|position| self.graph.is(*position, Kind::Commit))
            {
                let recorded = self.graph.records[position].facts(Kind::Commit);
                asked += usize::from(recorded.is_none());
                let content = recorded
                    .or_else(|| (asked <= MOST_ASKED).then(|| self.content_at(position))?);
                known.extend(content.map(|content| (position, content)));
            }
            known
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.with_content().is_empty()
    }

    /// The recorded commit that is most like this content, and of equals the latest. One that has
    /// `file` itself comes before one that only shares other files.
    pub(super) fn relative_of(
        &self,
        content: &CommitFacts,
        file: Option<&CommittedFile>,
    ) -> Option<(usize, Relative)> {
        let alike = self
            .with_content()
            .iter()
            .filter_map(|(position, recorded)| {
                let sameness = content.likeness_to(recorded)?;
                let has_the_file = file.is_some_and(|file| recorded.files.contains(file));
                Some((
                    (sameness == Sameness::Patch, has_the_file, sameness),
                    *position,
                ))
            });
        let ((.., sameness), position) = alike.max()?;
        let relative = Relative {
            recorded_as: self.graph.records[position].id.clone(),
            found_by: match sameness {
                Sameness::Patch => FoundBy::PatchId,
                Sameness::Blobs(_) => FoundBy::Blobs,
            },
        };
        Some((position, relative))
    }
}

impl Relative {
    /// Follows the name of the commit that was asked about.
    pub(super) fn clause(&self) -> String {
        let by = match self.found_by {
            FoundBy::PatchId => "the same patch id",
            FoundBy::Blobs => "some of the same files",
        };
        format!(
            "which has no record; found by content as the recorded commit {}, which has {by} (amended, rebased or cherry-picked)",
            self.recorded_as
        )
    }
}
