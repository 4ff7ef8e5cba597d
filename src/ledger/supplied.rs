//! The records that a person or an agent's harness supplies.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::append::check_ids_and_links;
use super::attachments::Attachment;
use super::commit::CommitFacts;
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
pub(crate) struct Supplied {
    /// One of [`Kind::SUPPLIED`].
    pub(crate) kind: Kind,
    pub(crate) id: String,
    pub(crate) links: Vec<String>,
    /// The files to attach.
    pub(crate) files: Vec<PathBuf>,
    pub(crate) fields: BTreeMap<String, String>,
}

impl Ledger {
    /// Appends all the records, or none. Gives their IDs as they were recorded.
    pub(crate) fn add(
        &self,
        supplied: &[Supplied],
        progress: &dyn Progress,
    ) -> Result<Vec<String>> {
        let mut records = supplied
            .iter()
            .map(Supplied::without_files)
            .collect::<Result<Vec<_>>>()?;
        // A pipe can be read only once and may be slow, so files are copied before the lock is
        // taken. Checking ahead keeps a mistake from leaving a stray attachment.
        let paths = Vec::from_iter(supplied.iter().flat_map(|record| &record.files));
        if !paths.is_empty() {
            paths
                .iter()
                .try_for_each(|path| path.metadata().map(drop).during("read", path))?;
            self.consult(progress, |index| check_ids_and_links(&records, index))?;
        }
        for (record, supplied) in records.iter_mut().zip(supplied) {
            record.files = supplied
                .files
                .iter()
                .map(|path| self.attach_file(path))
                .collect::<Result<_>>()?;
            record.observed = match record.kind {
                Kind::Requirement => supplied.observe_requirement(record.files.first(), progress),
                Kind::Commit => CommitFacts::of(Path::new("."), &record.id)
                    .map_or(json!({}), |facts| json!(facts)),
                _ => json!({}),
            };
        }
        let (ids, mut warnings) = (
            records.iter().map(|record| record.id.clone()).collect(),
            Vec::new(),
        );
        self.append(progress, |index| {
            let kinds: HashMap<&str, Kind> = records
                .iter()
                .map(|record| (&*record.id, record.kind))
                .collect();
            for decision in records
                .iter()
                .filter(|record| record.kind == Kind::Decision)
            {
                warnings.extend(decision_warning(decision, &kinds, index)?);
            }
            Ok(records)
        })?;
        warnings
            .into_iter()
            .for_each(|warning| progress.notice(warning));
        Ok(ids)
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

impl Supplied {
    fn without_files(&self) -> Result<NewRecord> {
        let id = self.checked_id()?;
        self.check_content()?;
        Ok(NewRecord {
            format_version: FORMAT_VERSION,
            id,
            kind: self.kind,
            links: self
                .links
                .iter()
                .map(|link| link.trim().to_owned())
                .collect(),
            supplied: self.fields.clone(),
            observed: Value::Null,
            files: Vec::new(),
        })
    }

    /// The ID without white space around it. A commit's is put in lower case.
    pub(super) fn checked_id(&self) -> Result<String> {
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

    pub(super) fn check_content(&self) -> Result<()> {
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
/// `kinds` are those of the records that are added with it.
fn decision_warning(
    decision: &NewRecord,
    kinds: &HashMap<&str, Kind>,
    index: &mut Index<'_>,
) -> Result<Option<&'static str>> {
    let mut linked_kinds = Vec::new();
    for link in &decision.links {
        linked_kinds.extend(
            index
                .find(link)?
                .and_then(|record| record.kind())
                .or(kinds.get(&**link).copied()),
        );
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
