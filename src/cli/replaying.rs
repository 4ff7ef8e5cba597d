//! What every command that replays a bundle is told, and does.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use super::judging::Judging;
use super::terminal::Terminal;
use crate::encoding::digest::Digest;
use crate::encoding::saved_text;
use crate::messages::error::{Error, Result};
use crate::messages::progress::Progress;
use crate::resources::{disk, limits};
use crate::verify::bundle::Bundle;
use crate::verify::proof::Derived;
use crate::verify::replay::{Options, lookalikes, replay_with};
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
    digests: Option<Digests>,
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
            .map(read_digests)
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
        let replayed = judge.replay(path, &cache.derived());
        terminal.clear();
        replayed
    }
}

impl Judge<'_> {
    /// How many of the listed digests no bundle has had.
    pub(super) fn unmet_digests(&self) -> usize {
        let listed = self.digests.iter().flat_map(|digests| digests.met.values());
        listed.filter(|met| !met.load(Ordering::Relaxed)).count()
    }

    pub(super) fn replay(&self, path: &Path, derived: &Derived<'_>) -> Result<(Verdict, Bundle)> {
        let bundle = self
            .store
            .into_iter()
            .try_fold(Bundle::open(path)?, Bundle::with_store)?;
        let mut options = self.options.clone();
        if let Some(digests) = &self.digests {
            options.observation_digest = Some(digests.for_bundle(&bundle, &self.policy));
        }
        let verdict = replay_with(&bundle, &self.policy, &options, derived)
            .map_err(|error| error.about(path.display()))?;
        Ok((verdict, bundle))
    }
}

/// A list of digests that were kept apart.
struct Digests {
    first: Digest,
    /// For each digest, whether a bundle has had it.
    met: HashMap<Digest, AtomicBool>,
}

impl Digests {
    /// The listed digest to hold a bundle against. If its observation's is not listed, any other makes it
    /// fail, and one that was listed by mistake lets the verdict say what the mistake is.
    fn for_bundle(&self, bundle: &Bundle, policy: &Policy) -> Digest {
        let listed = |digest: Digest| self.met.get_key_value(&digest);
        let found = listed(Digest::of(&bundle.observation_bytes)).or_else(|| {
            lookalikes(bundle, policy)
                .into_iter()
                .find_map(|(digest, _)| listed(digest))
        });
        let Some((digest, met)) = found else {
            return self.first;
        };
        met.store(true, Ordering::Relaxed);
        *digest
    }
}

/// The first word of each line, so that `sha256sum` output serves.
fn read_digests(path: &Path) -> Result<Digests> {
    let list = saved_text::to_string(&disk::read(path, limits::MANIFEST)?)
        .map_err(|error| error.about(path.display()))?;
    let words = list.lines().enumerate().filter_map(|(index, line)| {
        Some((
            index + 1,
            line.split([' ', '\t', ',', ';'])
                .find(|word| !word.is_empty())?,
        ))
    });
    let parse = |(line, word): (usize, &str)| {
        word.trim_matches('"')
            .parse()
            .map_err(|error: Error| error.about(format_args!("{}: line {line}", path.display())))
    };
    let digests: Vec<Digest> = words
        .filter(|(_, word)| !word.starts_with('#'))
        .map(parse)
        .collect::<Result<_>>()?;
    let first = digests.first().ok_or_else(|| {
        Error::new(
            format!("{} lists no digest", path.display()),
            "Put one observation digest on each line.",
        )
    })?;
    Ok(Digests {
        first: *first,
        met: digests
            .iter()
            .map(|digest| (*digest, AtomicBool::new(false)))
            .collect(),
    })
}
