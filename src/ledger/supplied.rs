//! The records that a person or an agent's harness supplies.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::attachments::Attachment;
use super::decision::{AUTHOR_FIELD, RULING_FIELD, Ruling};
use super::index::Index;
use super::record::{NewRecord, check_id};
use super::{Kind, Ledger, git};
use crate::encoding::digest::Digest;
use crate::encoding::json::FORMAT_VERSION;
use crate::messages::error::{During, Error, Result};
use crate::messages::progress::Progress;
use crate::resources::limits;

/// A record as its author gives it.
pub(crate) struct Supplied<'a> {
    /// One of [`Kind::SUPPLIED`].
    pub(crate) kind: Kind,
    pub(crate) id: &'a str,
    pub(crate) links: &'a [String],
    /// The files to attach.
    pub(crate) files: &'a [PathBuf],
    pub(crate) fields: BTreeMap<String, String>,
}

impl Ledger {
    /// Gives the ID as it was recorded.
    pub(crate) fn add(&self, supplied: Supplied<'_>, progress: &dyn Progress) -> Result<String> {
        let id = supplied.checked_id()?;
        supplied.check_content()?;
        // A pipe can be read only once and may be slow, so files are copied before the lock is
        // taken. Checking ahead keeps a mistake from leaving a stray attachment.
        if !supplied.files.is_empty() {
            self.check_ahead(Some(&id), supplied.links, progress)?;
        }
        let files: Vec<Attachment> = supplied
            .files
            .iter()
            .map(|path| self.attach_file(path))
            .collect::<Result<_>>()?;
        let record = NewRecord {
            format_version: FORMAT_VERSION,
            id: id.clone(),
            kind: supplied.kind,
            links: supplied
                .links
                .iter()
                .map(|link| link.trim().to_owned())
                .collect(),
            observed: match supplied.kind {
                Kind::Requirement => supplied.observe_requirement(files.first(), progress),
                _ => json!({}),
            },
            supplied: supplied.fields,
            files,
        };
        let mut warning = None;
        self.append(progress, |index| {
            if record.kind == Kind::Decision {
                warning = decision_warning(&record, index)?;
            }
            Ok(vec![record])
        })?;
        if let Some(warning) = warning {
            progress.notice(warning);
        }
        Ok(id)
    }

    fn attach_file(&self, path: &Path) -> Result<Attachment> {
        let file = File::open(path).during("read", path)?;
        let size = file.metadata().during("read", path)?.len();
        limits::ATTACHMENT
            .check(size)
            .map_err(|error| error.about(path.display()))?;
        self.attach(
            &path.file_name().unwrap_or_default().to_string_lossy(),
            file,
        )
    }
}

impl Supplied<'_> {
    /// The ID without white space around it. A commit's is put in lower case.
    fn checked_id(&self) -> Result<String> {
        let id = self.id.trim();
        check_id(id)?;
        match self.kind {
            Kind::Commit if git::is_full_hash(id) => Ok(id.to_lowercase()),
            Kind::Commit => Err(Error::new(
                format!("a commit's ID is its full hash, and \"{id}\" is not one"),
                "Pass what `git rev-parse HEAD` prints.",
            )),
            _ => Ok(id.to_owned()),
        }
    }

    fn check_content(&self) -> Result<()> {
        if !Kind::SUPPLIED.contains(&self.kind) {
            return Err(Error::new(
                format!("a {} cannot be supplied", self.kind.name()),
                "Record it with `distproof check --ledger` or `distproof replay --ledger`.",
            ));
        }
        if self.kind == Kind::Decision
            && self.fields.contains_key(RULING_FIELD)
            && Ruling::in_fields(&self.fields).is_none()
        {
            return Err(Error::new(
                "a decision is \"approved\" or \"rejected\"",
                "Pass --field decision=approved or --field decision=rejected.",
            ));
        }
        Ok(())
    }

    /// The digest of a requirement's text, and where git has that text. The text is the first
    /// attached file, or else the field `text`.
    fn observe_requirement(&self, attached: Option<&Attachment>, progress: &dyn Progress) -> Value {
        let Some((path, attached)) = self.files.first().zip(attached) else {
            let Some(text) = self.fields.get("text") else {
                progress.notice("the requirement has no text; give it with --file");
                return json!({});
            };
            return json!({ "text_sha256": Digest::of(text.as_bytes()) });
        };
        let Some(source) = git::source_of(path) else {
            progress.notice(&format!(
                "{} is not as a git commit has it, so no revision was observed",
                path.display()
            ));
            return json!({ "text_sha256": attached.sha256 });
        };
        json!({
            "text_sha256": attached.sha256,
            "git_revision": source.revision,
            "git_path": source.path,
        })
    }
}

/// What the author of a decision has probably overlooked, if anything.
fn decision_warning(decision: &NewRecord, index: &mut Index<'_>) -> Result<Option<&'static str>> {
    let mut linked_kinds = Vec::new();
    for link in &decision.links {
        linked_kinds.extend(index.find(link)?.and_then(|record| record.kind()));
    }
    let counts = Ruling::in_fields(&decision.supplied).is_some_and(|ruling| {
        linked_kinds
            .iter()
            .any(|kind| ruling.counts_when_linked_to(*kind))
    });
    Ok(if !counts {
        Some(
            "this decision approves no run and rejects none, so any earlier one stands. To count, \
             it needs --field decision=approved or rejected, and a --link to the run's verdict",
        )
    } else if !decision.supplied.contains_key(AUTHOR_FIELD) {
        Some("this decision does not say who made it; that takes --field by=NAME")
    } else {
        None
    })
}
