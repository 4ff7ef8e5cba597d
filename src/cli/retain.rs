//! `distproof retain`.

use std::path::PathBuf;

use super::judging::Judging;
use super::terminal::Terminal;
use super::{Exit, existing};
use crate::bundle::{Bundle, Destination};
use crate::chain::deb::Unpacked;
use crate::digest::Digest;
use crate::error::{During, Error, Result};
use crate::observation::Observation;
use crate::progress::Progress;
use crate::retain::{Request, retain};
use crate::store::{Access, Store};
use crate::text::counted;

use crate::{disk, limits};

/// Keep the signed evidence for an observation in a bundle
#[derive(clap::Args)]
#[command(after_help = "\
A package without evidence is listed, and stops nothing. A policy only decides which evidence is
preferred, and whether stale metadata is refreshed; `replay` judges.

Examples:
  distproof retain observation.json -o run.bundle
  distproof retain observation.json -o run.tar --from /srv/mirror --offline")]
pub(super) struct Arguments {
    /// An observation, or a thin or incomplete bundle to make whole
    #[arg(value_name = "OBSERVATION")]
    input: PathBuf,
    /// Where to write the bundle: a folder, or one file if the name ends in .tar
    #[arg(short, long, value_name = "BUNDLE")]
    output: PathBuf,
    /// Leave the blobs in the store, for `replay --store`
    #[arg(long)]
    thin: bool,
    /// Replace an existing bundle
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    judging: Judging,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Sources")]
pub(super) struct Sources {
    /// A file or folder of evidence: a repository tree, a bundle, or loose files under any names (repeatable)
    #[arg(long, value_name = "PATH")]
    from: Vec<PathBuf>,
    /// Use only --from, the store and what apt already has on disk
    #[arg(long)]
    offline: bool,
}

/// The store for one run.
pub(super) struct Workspace {
    store: Store,
    pub(super) unpacked: Unpacked,
    /// Holds the store when the usual one cannot be written.
    _temporary: Option<tempfile::TempDir>,
}

impl Workspace {
    /// Unless the evidence must be `lasting`, a temporary store will do.
    pub(super) fn open(lasting: bool, terminal: &Terminal) -> Result<Self> {
        let (store, temporary) = match Store::default_folder()
            .and_then(|folder| Store::open(&folder, Access::Shared, terminal))
        {
            Ok(store) => (store, None),
            Err(error) if lasting => return Err(error),
            Err(error) => {
                terminal.notice(&format!("{}; evidence is not kept for later runs. Set DISTPROOF_HOME to a folder that can be written.", error.cause()));
                let temporary = tempfile::tempdir().during("write in", &std::env::temp_dir())?;
                (Store::open(temporary.path(), Access::Shared, terminal)?, Some(temporary))
            }
        };
        Ok(Self { store, unpacked: Unpacked::default(), _temporary: temporary })
    }

    pub(super) fn request<'a>(&'a self, sources: &'a Sources, progress: &'a Terminal) -> Request<'a> {
        let Self { store, unpacked, .. } = self;
        Request { from: &sources.from, offline: sources.offline, apt: None, store, unpacked, progress }
    }
}

pub(super) fn run(arguments: &Arguments, terminal: &Terminal) -> Result<Exit> {
    let destination = Destination::new(&arguments.output, existing(arguments.force), arguments.thin)?;
    let policy = arguments.judging.policy()?;
    let input = &arguments.input;
    let earlier = (input.is_dir() || Bundle::is_at(input)).then(|| Bundle::open(input)).transpose()?;
    let observation = match &earlier {
        // A new manifest would hide that the observation was changed.
        Some(bundle) if Digest::of(&bundle.observation_bytes) != bundle.manifest.observation_sha256 => {
            return Err(Error::new(
                format!("{}: its observation differs from its manifest", input.display()),
                "Get the bundle again from whoever made it.",
            ));
        }
        Some(bundle) => bundle.observation_bytes.clone(),
        None => disk::read(input, limits::OBSERVATION)?,
    };
    Observation::from_json(&observation).map_err(|error| error.about(input.display()))?;

    let workspace = Workspace::open(arguments.thin, terminal)?;
    let from: Vec<PathBuf> =
        earlier.map(|_| input).into_iter().chain(&arguments.sources.from).cloned().collect();
    let request = Request { from: &from, ..workspace.request(&arguments.sources, terminal) };
    let bundle = retain(observation, arguments.judging.trust(&policy), arguments.thin, &request)?;
    terminal.stage("Writing the bundle", 0);
    destination.write(&bundle, None)?;
    terminal.clear();
    for gap in &bundle.manifest.gaps {
        terminal.notice(&format!("no evidence for {} ({}): {}", gap.package, gap.reason, gap.detail));
    }
    let archives = bundle.manifest.chains.iter().flat_map(crate::bundle::Chain::archives).count();
    let store = if arguments.thin {
        format!(", kept in the store {}", workspace.store.folder().display())
    } else {
        String::new()
    };
    terminal.say(&format!(
        "Wrote {}: evidence for {}{store}.",
        destination.path().display(),
        counted(archives, "package")
    ));
    Ok(Exit::Success)
}
