//! What every command that replays a bundle is told, and does.

use std::path::{Path, PathBuf};

use super::judging::Judging;
use super::terminal::Terminal;
use super::workspace::{DEFAULT_TIMEOUT, Lifetime, Workspace};
use crate::encoding::digest::Digest;
use crate::family;
use crate::messages::error::{Error, Result};
use crate::messages::progress::Progress;
use crate::retain::s3::Address;
use crate::store::{Access, DigestList, Memo, Workload};
use crate::verify::bundle::Bundle;
use crate::verify::replay::Options;
use crate::verify::trust::Policy;
use crate::verify::verdict::Verdict;
use std::time::Duration;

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
    #[arg(long, value_name = "DIR|s3://BUCKET/PREFIX")]
    store: Option<PathBuf>,
    #[command(flatten)]
    pub(super) judging: Judging,
}

/// The files that the arguments name, read.
pub(super) struct Judge<'a> {
    policy: Policy,
    options: Options,
    digests: Option<DigestList>,
    blobs: Blobs<'a>,
    terminal: &'a Terminal,
}

/// Where a thin bundle's blobs come from.
enum Blobs<'a> {
    Nowhere,
    /// It is only read, so it may be on a medium that cannot be written.
    Folder(&'a Path),
    /// They are downloaded into the local store before the replay begins.
    Bucket(Box<Workspace>),
}

impl Replaying {
    pub(super) fn prepare<'a>(
        &'a self,
        bundles: usize,
        terminal: &'a Terminal,
    ) -> Result<Judge<'a>> {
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
        let blobs = match self.store.as_deref() {
            None => Blobs::Nowhere,
            Some(folder) if Address::parse(&folder.to_string_lossy())?.is_none() => {
                Blobs::Folder(folder)
            }
            address => {
                let timeout = Duration::from_secs(DEFAULT_TIMEOUT);
                let workspace = Workspace::open(
                    address,
                    Lifetime::ThisRun,
                    (Access::Shared, timeout),
                    terminal,
                )?;
                Blobs::Bucket(Box::new(workspace))
            }
        };
        Ok(Judge {
            policy,
            options,
            digests,
            blobs,
            terminal,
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
            self.prepare(1, terminal)?,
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
        let bundle = Bundle::open(path)?;
        let bundle = match &self.blobs {
            Blobs::Nowhere => bundle,
            Blobs::Folder(folder) => bundle.with_store(folder)?,
            Blobs::Bucket(workspace) => workspace.store.complete(bundle)?,
        };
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

impl Drop for Judge<'_> {
    fn drop(&mut self) {
        if let Blobs::Bucket(workspace) = &self.blobs {
            workspace.store.report_on_bucket(self.terminal);
        }
    }
}
