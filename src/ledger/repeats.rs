//! Keeping a run small by storing what it attaches as patches on an earlier run's attachments.
//!
//! A set of files that is new becomes a patch on a whole attachment, and each run that repeats the
//! set becomes a patch on that one. So no more than two patches are ever stacked.

use serde::{Deserialize, Serialize};

use super::attachments::Attachment;
use super::index::{Index, Term};
use super::patch::Patch;
use super::{Kind, Ledger};
use crate::encoding::digest::Digest;
use crate::encoding::hasher::Sha256;
use crate::messages::error::Result;
use crate::report;
use crate::verify::verdict::Verdict;

/// Less than this takes one block of a disk in either form.
const SMALLEST_PATCHED: usize = 4 << 10;
/// If the files differ, a patch must be this many times smaller than the whole. Otherwise the whole
/// is stored, and is a closer base for the runs that follow.
const LEAST_GAIN: usize = 20;
const LEAST_GAIN_FOR_SAME_FILES: usize = 2;

/// By these a run is matched with earlier ones. They are only hints.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Likeness {
    /// Of the paths and hashes of all its files.
    pub(super) files: Digest,
    /// Of its host and of what it was a run of.
    pub(super) job: Digest,
}

/// The attachments of earlier records that a new one's are probably like.
pub(super) struct Precedents {
    with_same_files: Vec<Attachment>,
    /// Of the same job, and then of any.
    others: Vec<Attachment>,
}

impl Likeness {
    pub(super) fn of(verdict: &Verdict) -> Self {
        let mut files = Vec::from_iter(verdict.files.iter().map(|file| (&file.path, file.sha256)));
        // Programs that run side by side open their files in any order.
        files.sort_unstable();
        let files = files
            .into_iter()
            .fold(Sha256::new(), |hash, (path, sha256)| {
                let hash = hash.and(path).and([0]);
                sha256
                    .into_iter()
                    .fold(hash, |hash, sha256| hash.and(sha256.bytes()))
            });
        let host = verdict.subject.host.as_deref().unwrap_or_default();
        Self {
            files: files.finish(),
            job: Sha256::new()
                .and(host)
                .and([0])
                .and(report::what(verdict))
                .finish(),
        }
    }
}

impl Precedents {
    pub(super) fn find(index: &mut Index<'_>, kind: Kind, likeness: Likeness) -> Result<Self> {
        let mut attached = |term: Term| {
            Ok(index
                .latest(&term)?
                .map_or(Vec::new(), |record| record.files))
        };
        Ok(Self {
            with_same_files: attached(Term::Files(kind, likeness.files))?,
            others: [
                attached(Term::Job(kind, likeness.job))?,
                attached(Term::Any(kind))?,
            ]
            .concat(),
        })
    }
}

impl Ledger {
    /// As [`Self::attach`], in the form that takes less room.
    pub(super) fn attach_beside(
        &self,
        name: &str,
        bytes: &[u8],
        precedents: &Precedents,
    ) -> Result<Attachment> {
        let attachment = Attachment {
            name: name.to_owned(),
            sha256: Digest::of(bytes),
            size: bytes.len() as u64,
        };
        let is_kept = self.read_attachment(&attachment).is_ok()
            || (self.best_patch(name, bytes, precedents))
                .is_some_and(|patch| self.keep_patch(&attachment, &patch));
        if is_kept {
            return Ok(attachment);
        }
        self.attach(name, bytes)
    }

    fn best_patch(&self, name: &str, bytes: &[u8], precedents: &Precedents) -> Option<Vec<u8>> {
        if bytes.len() < SMALLEST_PATCHED {
            return None;
        }
        let stacks = |files: &[Attachment]| {
            let named = files.iter().filter(|file| file.name == name);
            Vec::from_iter(named.map(|file| self.stack_under(file.sha256)))
        };
        let patch_on = |base: &Digest| Patch::write(bytes, &self.read_base(*base).ok()?, *base);
        let gains = |times: usize| move |patch: &Vec<u8>| patch.len() * times <= bytes.len();

        let as_repeat = stacks(&precedents.with_same_files)
            .first()
            .and_then(|stack| {
                let on_whole = patch_on(stack.first()?)?;
                // Unless it is far smaller, a second patch is not worth reading two for.
                let stacked = stack.get(1).and_then(patch_on);
                Some(
                    stacked
                        .filter(|stacked| stacked.len() * 2 < on_whole.len())
                        .unwrap_or(on_whole),
                )
            });
        as_repeat
            .filter(gains(LEAST_GAIN_FOR_SAME_FILES))
            .or_else(|| {
                let mut wholes = Vec::from_iter(
                    stacks(&precedents.others)
                        .iter()
                        .filter_map(|stack| stack.first().copied()),
                );
                wholes.dedup();
                wholes
                    .iter()
                    .filter_map(patch_on)
                    .min_by_key(Vec::len)
                    .filter(gains(LEAST_GAIN))
            })
    }

    /// The whole attachment that this one rests on, and then each patch up to itself.
    fn stack_under(&self, digest: Digest) -> Vec<Digest> {
        let downwards = std::iter::successors(Some(digest), |above| self.base_of(*above));
        let mut stack = Vec::from_iter(downwards.take(3));
        stack.reverse();
        stack
    }
}
