//! `distproof replay`.

use std::collections::HashSet;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::judging::{Judging, Reporting};
use super::terminal::Terminal;
use super::{Exit, batch};
use crate::bundle::{Batch, Bundle};
use crate::chain::Derived;
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::progress::Progress;
use crate::replay::{Options, replay_with};
use crate::trust::Purpose;
use crate::verdict::{ObservationIdentity, Outcome, PolicyIdentity, Summary, Verdict};
use crate::{disk, limits, text};

/// Judge bundles offline: no network, no other program, no file of this machine's package system
#[derive(clap::Args)]
#[command(after_help = "\
The policy and the verdict stored in a bundle are never believed.

Examples:
  distproof replay run.bundle --observation-digest sha256:HEX
  distproof replay run.tar --policy audit.toml --format json
  distproof replay archive/ --store evidence/ --observation-digests digests.txt")]
pub(super) struct Arguments {
    /// Bundles, or folders of them; with several, each gets one line and the exit status is the worst of theirs
    #[arg(value_name = "BUNDLE", required = true)]
    bundles: Vec<PathBuf>,
    /// The observation's digest, kept apart from the bundle
    #[arg(long, value_name = "sha256:HEX", conflicts_with = "observation_digests")]
    observation_digest: Option<Digest>,
    /// A file with one digest on each line; every bundle's observation must be among them
    #[arg(long, value_name = "FILE")]
    observation_digests: Option<PathBuf>,
    /// Take the blobs that a thin bundle lacks from this store
    #[arg(long, value_name = "DIR")]
    store: Option<PathBuf>,
    #[command(flatten)]
    judging: Judging,
    #[command(flatten)]
    reporting: Reporting,
}

pub(super) fn run(arguments: &Arguments, terminal: &Terminal) -> Result<Exit> {
    let Arguments { judging, reporting, .. } = arguments;
    let batch = Batch::find(&arguments.bundles)?;
    if batch.bundles.len() > 1 && arguments.observation_digest.is_some() {
        return Err(Error::new(
            "--observation-digest is for one bundle",
            "List the digests in a file and pass --observation-digests FILE.",
        ));
    }
    reporting.check(judging)?;
    let policy = judging.policy()?;
    let options = Options { observation_digest: arguments.observation_digest, ..judging.options(&policy) };
    let digests = arguments.observation_digests.as_deref().map(read_digests).transpose()?;
    let cache = judging.caching.open(terminal);
    let mut derived = cache.derived();
    let judge = |path: &Path, derived: &Derived<'_>| {
        let bundle = open(path, arguments.store.as_deref())?;
        let mut options = options.clone();
        if let Some((any, all)) = &digests {
            options.observation_digest =
                Some(*all.get(&Digest::of(&bundle.observation_bytes)).unwrap_or(any));
        }
        let verdict =
            replay_with(&bundle, &policy, &options, derived).map_err(|error| error.about(path.display()))?;
        Ok((verdict, bundle))
    };
    let (false, [path]) = (batch.from_folder, &batch.bundles[..]) else {
        batch::foresee(&batch, &mut derived);
        return batch::run(&batch, &|path| Ok(judge(path, &derived)?.0), reporting, terminal);
    };
    terminal.stage(&format!("Replaying {}", path.display()), 0);
    let (verdict, bundle) = judge(path, &derived)?;
    reporting.print(&verdict, terminal)?;
    reproduction(&bundle, &verdict).iter().for_each(|line| terminal.say(line));
    let exit = Exit::from(&verdict);
    Ok(reporting.write_reports(&[verdict]).map_or_else(|error| exit.despite(&error, terminal), |()| exit))
}

pub(super) fn open(path: &Path, store: Option<&Path>) -> Result<Bundle> {
    store.into_iter().try_fold(Bundle::open(path)?, Bundle::with_store)
}

/// Digests that were kept apart: one of them, and all of them.
type Digests = (Digest, HashSet<Digest>);

/// The first word of each line, so that `sha256sum` output serves.
fn read_digests(path: &Path) -> Result<Digests> {
    let list =
        text::decode(&disk::read(path, limits::MANIFEST)?).map_err(|error| error.about(path.display()))?;
    let words = list.lines().enumerate().filter_map(|(index, line)| {
        Some((index + 1, line.split([' ', '\t', ',', ';']).find(|word| !word.is_empty())?))
    });
    let parse = |(line, word): (usize, &str)| {
        word.trim_matches('"')
            .parse()
            .map_err(|error: Error| error.about(format_args!("{}: line {line}", path.display())))
    };
    let digests: Vec<Digest> =
        words.filter(|(_, word)| !word.starts_with('#')).map(parse).collect::<Result<_>>()?;
    let first = digests.first().ok_or_else(|| {
        Error::new(format!("{} lists no digest", path.display()), "Put one observation digest on each line.")
    })?;
    Ok((*first, digests.iter().copied().collect()))
}

/// Says whether the verdict in the bundle is the one just reached. The bundle's digest does not
/// cover that file, so this stays out of the verdict.
fn reproduction(bundle: &Bundle, verdict: &Verdict) -> Option<String> {
    #[derive(Deserialize)]
    struct Stored {
        outcome: Outcome,
        summary: Summary,
        policy: PolicyIdentity,
        observation: ObservationIdentity,
        purpose: Purpose,
    }
    let stored =
        bundle.stored_verdict()?.ok().map(|reader| BufReader::new(reader.take(limits::OBSERVATION.most)));
    let Some(stored) = stored.and_then(|reader| serde_json::from_reader::<_, Stored>(reader).ok()) else {
        return Some("The verdict stored in the bundle cannot be read.".to_owned());
    };
    let same = (stored.outcome, &stored.summary) == (verdict.outcome, &verdict.summary);
    let relation = match (
        stored.observation.sha256 == verdict.observation.sha256,
        stored.policy.sha256 == verdict.policy.sha256,
        same,
    ) {
        (false, ..) => "does NOT reproduce: it is about another observation",
        (_, true, true) => "reproduces",
        (_, true, false) if stored.purpose == verdict.purpose => "does NOT reproduce",
        (_, false, true) => "reproduces, though it was reached under another policy",
        _ => "differs, as it may: it was reached under another policy or purpose",
    };
    Some(format!(
        "The verdict stored in the bundle ({}, {} verified) {relation}.",
        stored.outcome.name(),
        stored.summary.verified
    ))
}
