//! Recording a replay as two records: the run, and the verdict on it.

use std::collections::BTreeMap;

use serde_json::json;

use super::append::reused_id;
use super::attachments::Attachment;
use super::details::Detail;
use super::facts::{RunFacts, VerdictFacts};
use super::index::{Index, Term};
use super::record::{COMPACT_VERSION, NewRecord};
use super::repeats::{Likeness, Precedents};
use super::rerun::Divergence;
use super::{Kind, Ledger, steps};
use crate::encoding::digest::Digest;
use crate::encoding::json;
use crate::messages::error::{Error, Result};
use crate::messages::progress::Progress;
use crate::verify::bundle::VERDICT;
use crate::verify::verdict::Verdict;

/// The IDs under which a replay was recorded.
pub(crate) struct Recorded {
    pub(crate) run: String,
    pub(crate) verdict: String,
}

/// Something that a run put out, for its record to keep.
pub(crate) struct KeptOutput {
    pub(crate) name: String,
    pub(crate) bytes: Vec<u8>,
}

impl Ledger {
    /// A run that is already in the ledger under this ID only gets one more verdict.
    pub(crate) fn record(
        &self,
        verdict: &Verdict,
        run_id: Option<&str>,
        links: &[String],
        outputs: &[KeptOutput],
        progress: &dyn Progress,
    ) -> Result<Recorded> {
        if verdict.cache {
            return Err(Error::new(
                "a verdict that used the cache cannot be recorded",
                "Leave out --cache.",
            ));
        }
        let observation = verdict.observation.sha256;
        let run_id = match run_id {
            Some(id) => id.trim().to_owned(),
            None => format!("run-{:.16}", observation.to_string()),
        };
        let links: Vec<String> = links.iter().map(|link| link.trim().to_owned()).collect();
        let likeness = Likeness::of(verdict);
        let mut facts = json!(VerdictFacts::of(verdict, likeness));
        // Attaching takes a while, so it is done between two holds of the lock.
        let [of_runs, of_verdicts] = self.consult(progress, |index| {
            Ok([
                Precedents::find(index, Kind::Run, likeness)?,
                Precedents::find(index, Kind::Verdict, likeness)?,
            ])
        })?;
        let steps = self.attach_beside(
            steps::ATTACHMENT,
            &json::canonical(&steps::of(verdict))?,
            &of_runs,
        )?;
        let mut run_facts = RunFacts::of(verdict, steps.sha256, likeness);
        let mut run_files = vec![steps];
        for KeptOutput { name, bytes } in outputs {
            run_files.push(self.attach_beside(name, bytes, &of_runs)?);
        }
        let mut verdict_files =
            vec![self.attach_beside(VERDICT, &json::write(verdict)?, &of_verdicts)?];
        for (detail, bytes) in Detail::split_off(&mut facts)? {
            verdict_files.push(self.attach_beside(detail.name(), &bytes, &of_verdicts)?);
        }

        let mut verdict_id = String::new();
        self.append(progress, |index| {
            let mut new_records = Vec::new();
            // A verdict's first link is always its run.
            let mut verdict_links = vec![run_id.clone()];
            if has_run(index, &run_id, observation)? {
                // The run's record cannot change, so the links go on the new verdict.
                verdict_links.extend(links);
            } else {
                if let Some(launch) = &run_facts.launch {
                    let original = launch
                        .reused
                        .as_ref()
                        .map(|reused| index.latest(&Term::Observation(reused.observation)));
                    run_facts.reuses = original.transpose()?.flatten().map(|original| original.id);
                    run_facts.differs_from = Divergence::find(launch, index)?;
                }
                new_records.push(NewRecord {
                    format_version: self.version_for(&run_files),
                    id: run_id.clone(),
                    kind: Kind::Run,
                    links,
                    supplied: verdict.labels.clone(),
                    observed: json!(run_facts),
                    files: run_files,
                });
            }
            verdict_id = unused_verdict_id(index, &run_id)?;
            new_records.push(NewRecord {
                format_version: self.version_for(&verdict_files),
                id: verdict_id.clone(),
                kind: Kind::Verdict,
                links: verdict_links,
                supplied: BTreeMap::new(),
                observed: facts,
                files: verdict_files,
            });
            Ok(new_records)
        })?;
        if let Some(divergence) = &run_facts.differs_from {
            progress.notice(&divergence.sentence(&run_id));
        }
        Ok(Recorded {
            run: run_id,
            verdict: verdict_id,
        })
    }

    /// The oldest format that can hold a run's or a verdict's record with these attachments.
    fn version_for(&self, files: &[Attachment]) -> u32 {
        let is_compact =
            |file: &Attachment| Detail::named(&file.name).is_some() || self.is_patch(file.sha256);
        if files.iter().any(is_compact) {
            COMPACT_VERSION
        } else {
            json::FORMAT_VERSION
        }
    }
}

/// Whether the ledger has this run already. It is an error if anything else has the ID.
fn has_run(index: &mut Index<'_>, id: &str, observation: Digest) -> Result<bool> {
    let Some(record) = index.find(id)? else {
        return Ok(false);
    };
    match record.facts::<RunFacts>(Kind::Run) {
        Some(run) if run.observation == observation => Ok(true),
        _ => Err(reused_id(id)),
    }
}

/// The first that is free of `RUN-verdict`, `RUN-verdict-2` and so on.
fn unused_verdict_id(index: &mut Index<'_>, run_id: &str) -> Result<String> {
    let (mut id, mut number) = (format!("{run_id}-verdict"), 1_u64);
    while index.find(&id)?.is_some() {
        number += 1;
        id = format!("{run_id}-verdict-{number}");
    }
    Ok(id)
}
