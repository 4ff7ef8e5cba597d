//! The records that a person or an agent's harness supplies.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;

use serde_json::json;

use super::append::{reused_id, unknown_link};
use super::record::{Draft, check_id};
use super::{Ledger, git, run};
use crate::encoding::digest::Digest;
use crate::messages::error::{During, Error, Result};
use crate::messages::progress::Progress;
use crate::resources::limits;

pub(super) const APPROVED: &str = "approved";
pub(super) const REJECTED: &str = "rejected";

/// Runs and verdicts are not among these: only `check` and `replay` record them.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Kind {
    /// What was asked for: --file with its text
    Requirement,
    /// A piece of work towards requirements
    Story,
    /// A group of stories
    Workstream,
    /// What an agent was told: --file for the template, and for the rendered text
    Prompt,
    /// One call of an agent: the fields agent, model, tokens and duration
    AgentCall,
    /// A git commit, whose full hash is the ID
    Commit,
    /// A question and its answer
    Clarification,
    /// An opinion, which approves nothing: the fields decision, confidence and blockers
    Review,
    /// An approval or rejection: the fields decision (approved or rejected), by and why, and a --link to the verdict
    Decision,
}

impl Kind {
    pub(super) const fn name(self) -> &'static str {
        match self {
            Self::Requirement => "requirement",
            Self::Story => "story",
            Self::Workstream => "workstream",
            Self::Prompt => "prompt",
            Self::AgentCall => "agent-call",
            Self::Commit => "commit",
            Self::Clarification => "clarification",
            Self::Review => "review",
            Self::Decision => "decision",
        }
    }
}

/// What a decision's fields say: [`APPROVED`], [`REJECTED`], or nothing that counts.
pub(super) fn decided(fields: &BTreeMap<String, String>) -> Option<&'static str> {
    let said = fields.get("decision")?.trim();
    [APPROVED, REJECTED]
        .into_iter()
        .find(|known| known.eq_ignore_ascii_case(said))
}

impl Ledger {
    /// Gives the ID as it was recorded.
    pub(crate) fn add(
        &self,
        (kind, id): (Kind, &str),
        links: &[String],
        paths: &[PathBuf],
        supplied: BTreeMap<String, String>,
        progress: &dyn Progress,
    ) -> Result<String> {
        let id = if kind == Kind::Commit {
            id.trim().to_lowercase()
        } else {
            id.trim().to_owned()
        };
        check_id(&id)?;
        if kind == Kind::Commit && !git::is_full_hash(&id) {
            return Err(Error::new(
                format!("a commit's ID is its full hash, and \"{id}\" is none"),
                "Pass what `git rev-parse HEAD` prints.",
            ));
        }
        if kind == Kind::Decision
            && supplied.contains_key("decision")
            && decided(&supplied).is_none()
        {
            return Err(Error::new(
                "a decision is \"approved\" or \"rejected\"",
                "Pass --field decision=approved or --field decision=rejected.",
            ));
        }
        // A pipe can be read only once and may be slow, so files are copied before the lock is taken.
        // A mistake that can be seen before that leaves no stray attachment.
        if !paths.is_empty() {
            self.check_ahead(Some(&id), links, progress)?;
        }
        let attach = |path: &PathBuf| {
            let file = File::open(path).during("read", path)?;
            limits::ATTACHMENT
                .check(file.metadata().during("read", path)?.len())
                .map_err(|error| error.about(path.display()))?;
            self.attach(
                &path.file_name().unwrap_or_default().to_string_lossy(),
                file,
            )
        };
        let files = paths.iter().map(attach).collect::<Result<Vec<_>>>()?;

        let mut observed = json!({});
        if kind == Kind::Requirement {
            let text = files
                .first()
                .map(|file| file.sha256)
                .or_else(|| supplied.get("text").map(|text| Digest::of(text.as_bytes())));
            text.into_iter()
                .for_each(|sha256| observed["text_sha256"] = json!(sha256));
            match paths.first().map(|path| (path, git::source_of(path))) {
                Some((_, Some((revision, path)))) => {
                    (observed["git_revision"], observed["git_path"]) =
                        (revision.into(), path.into())
                }
                Some((path, None)) => progress.notice(&format!(
                    "{} is not as a git commit has it, so no revision was observed",
                    path.display()
                )),
                None if text.is_none() => {
                    progress.notice("the requirement has no text; give it with --file")
                }
                None => {}
            }
        }
        let links: Vec<String> = links.iter().map(|link| link.trim().to_owned()).collect();
        let (said, is_signed) = (decided(&supplied), supplied.contains_key("by"));
        let mut about = Vec::new();
        self.append(progress, |index| {
            for link in links.iter().filter(|_| kind == Kind::Decision) {
                about.extend(index.find(link)?.map(|record| record.kind));
            }
            Ok(vec![Draft {
                id: id.clone(),
                kind: kind.name(),
                links,
                supplied,
                observed,
                files,
            }])
        })?;
        let counts = |kind: &String| {
            kind == run::VERDICT
                || (said == Some(REJECTED) && (kind == run::RUN || kind == Kind::Decision.name()))
        };
        if kind == Kind::Decision && (said.is_none() || !about.iter().any(counts)) {
            progress.notice(
                "this decision approves no run and rejects none, so any earlier one stands. That needs --field \
                 decision=approved or rejected, and a --link to the run's verdict",
            );
        } else if kind == Kind::Decision && !is_signed {
            progress.notice("this decision does not say whose it is; that is --field by=NAME");
        }
        Ok(id)
    }

    /// Fails before long work if the ledger cannot be written, a link is unknown or an ID is taken.
    pub(crate) fn check_ahead(
        &self,
        id: Option<&str>,
        links: &[String],
        progress: &dyn Progress,
    ) -> Result<()> {
        id.into_iter().try_for_each(check_id)?;
        self.append(progress, |index| {
            for link in links {
                index.find(link.trim())?.ok_or_else(|| unknown_link(link))?;
            }
            match id {
                Some(id) if index.find(id)?.is_some() => Err(reused_id(id)),
                _ => Ok(Vec::new()),
            }
        })
    }
}
