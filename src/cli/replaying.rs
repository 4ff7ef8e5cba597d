//! What every command that replays a bundle is told, and does.

use std::path::{Path, PathBuf};

use super::judging::Judging;
use super::terminal::Terminal;
use crate::encoding::digest::Digest;
use crate::family;
use crate::messages::error::{Error, Result};
use crate::messages::progress::Progress;
use crate::store::{DigestList, Memo, Workload};
use crate::verify::bundle::Bundle;
use crate::verify::replay::Options;
use crate::verify::trust::Policy;
use crate::verify::verdict::Verdict;

#[derive(clap::Args)]
pub(super) struct Replaying {
    /// The observation's digest, kept apart from the bundle; not the sha256sum of a tar file
    #[arg(
        long,
        value_name = "sha256:HEX",
        conflicts_with = "observation_digests"
    )]
    observation_digest: Option<Digest>,
    /// A file with one digest on each line; every bundle's observation must be among them
    #[arg(long, value_name = "FILE")]
    observation_digests: Option<PathBuf>,
    /// Take the blobs that a thin bundle lacks from this store
    #[arg(long, value_name = "DIR")]
    store: Option<PathBuf>,
    #[command(flatten)]
    pub(super) judging: Judging,
}

/// The files that the arguments name, read.
pub(super) struct Judge<'a> {
    policy: Policy,
    options: Options,
    digests: Option<DigestList>,
    store: Option<&'a Path>,
}

impl Replaying {
    pub(super) fn prepare(&self, bundles: usize) -> Result<Judge<'_>> {
        if bundles > 1 && self.observation_digest.is_some() {
            return Err(Error::new(
                "--observation-digest is for one bundle",
                "List the digests in a file and pass --observation-digests FILE.",
            ));
        }
        let policy = self.judging.policy()?;
        let options = Options {
            observation_digest: self.observation_digest,
            ..self.judging.options(&policy)
        };
        let digests = self
            .observation_digests
            .as_deref()
            .map(DigestList::read)
            .transpose()?;
        Ok(Judge {
            policy,
            options,
            digests,
            store: self.store.as_deref(),
        })
    }

    /// `record` names what the verdict is for, if that is kept as a record.
    pub(super) fn one(
        &self,
        path: &Path,
        record: Option<&str>,
        terminal: &Terminal,
    ) -> Result<(Verdict, Bundle)> {
        let (judge, cache) = (
            self.prepare(1)?,
            self.judging.caching.open_unless(record, terminal),
        );
        terminal.stage(&format!("Replaying {}", path.display()), 0);
        let replayed = judge.replay(path, &cache.memo(Workload::OneBundle));
        terminal.clear();
        replayed
    }
}

impl Judge<'_> {
    /// How many of the listed digests no bundle has had.
    pub(super) fn unmet_digests(&self) -> usize {
        self.digests.as_ref().map_or(0, DigestList::unmet)
    }

    pub(super) fn replay(&self, path: &Path, memo: &Memo<'_>) -> Result<(Verdict, Bundle)> {
        let bundle = self
            .store
            .into_iter()
            .try_fold(Bundle::open(path)?, Bundle::with_store)?;
        let mut options = self.options.clone();
        if let Some(digests) = &self.digests {
            options.observation_digest = Some(digests.for_bundle(&bundle, &self.policy));
        }
        let verdict = memo
            .replay(&bundle, &self.policy, &options, &family::provers())
            .map_err(|error| error.about(path.display()))?;
        Ok((verdict, bundle))
    }
}
