//! `distproof retain`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use super::judging::Judging;
use super::terminal::Terminal;
use super::workspace::{DEFAULT_TIMEOUT, Lifetime, StoreChoice, Workspace, bucket_at};
use super::{Exit, existing};
use crate::collect::image::Pulling;
use crate::collect::supplied::{is_observation, read_list};
use crate::encoding::digest::Digest;
use crate::family;
use crate::messages::error::{Error, Result};
use crate::messages::progress::Progress;
use crate::messages::text::counted;
use crate::resources::{disk, limits};
use crate::retain::{Network, Request};
use crate::store::{Access, Destination, Form, Workload};
use crate::verify::bundle::{Bundle, Chain};
use crate::verify::observation::{Observation, PackageId};
use crate::verify::proof::Reader;

/// Keep the signed evidence for an observation in a bundle
#[derive(clap::Args)]
#[command(after_help = "\
A package without evidence is listed, and stops nothing. A policy only decides which evidence is
preferred, and whether stale metadata is refreshed; `replay` judges.

Examples:
  distproof retain observation.json -o run.bundle
  distproof retain observation.json -o run.tar --from /srv/mirror --offline
  distproof retain files.sha256 -o run.tar --distribution \"debian bookworm\"")]
pub(super) struct Arguments {
    /// An observation; a thin or incomplete bundle to make whole; or a list of paths and hashes
    /// (sha256sum, CSV, JSON, hashdeep, IMA, Keylime)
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
    /// The system that a list was made on, such as "ubuntu" or "debian bookworm"; overrides what
    /// the list says
    #[arg(long, value_name = "NAME")]
    distribution: Option<String>,
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    judging: Judging,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Sources")]
pub(super) struct Sources {
    /// A file or folder of evidence: a repository tree, a bundle, or loose packages, archives and
    /// attestations under any names
    /// (repeatable)
    #[arg(long, value_name = "PATH")]
    from: Vec<PathBuf>,
    #[command(flatten)]
    store: StoreChoice,
    /// A repository to fetch from: "deb URL SUITE COMPONENT...", "rpm URL", "apk URL", alpine or
    /// wolfi (repeatable)
    #[arg(long, value_name = "SOURCE")]
    mirror: Vec<String>,
    /// Look for dropped versions in a snapshot archive, which learns what is installed
    #[arg(long, value_name = "debian|ubuntu|URL")]
    archive: Option<String>,
    /// How long a mirror, snapshot archive, registry or bucket may stay silent
    #[arg(long, value_name = "SECONDS", default_value_t = DEFAULT_TIMEOUT)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=3600))]
    timeout: u64,
    /// Ask the package manager even for versions that it lacked within the last hour
    #[arg(long)]
    ask_again: bool,
    /// Use only --from, the store and what the package manager already has on disk
    #[arg(long)]
    offline: bool,
}

impl Sources {
    pub(super) fn pulling(&self) -> Pulling {
        if self.offline {
            Pulling::Forbidden
        } else {
            Pulling::Allowed(Duration::from_secs(self.timeout))
        }
    }

    pub(super) fn workspace(&self, lifetime: Lifetime, terminal: &Terminal) -> Result<Workspace> {
        let timeout = Duration::from_secs(self.timeout);
        Workspace::open(
            self.store.path(),
            lifetime,
            (Access::Shared, timeout),
            terminal,
        )
    }

    pub(super) fn names_store(&self) -> bool {
        self.store.path().is_some()
    }

    pub(super) fn names_paths(&self) -> bool {
        !self.from.is_empty()
    }

    /// Fails before a long job on a mistake that would otherwise show after it.
    pub(super) fn check(&self) -> Result<()> {
        if let Some(store) = self.store.path() {
            bucket_at(store, Duration::from_secs(self.timeout))?;
        }
        family::fetchers().check_sources(&self.from, if self.offline { &[] } else { &self.mirror })
    }
}

impl Workspace {
    pub(super) fn request<'a>(
        &'a self,
        sources: &'a Sources,
        reader: &'a dyn Reader,
        progress: &'a Terminal,
    ) -> Request<'a> {
        if sources.offline && (!sources.mirror.is_empty() || sources.archive.is_some()) {
            progress.notice("--mirror and --archive are not used with --offline");
        }
        let network = Network {
            mirrors: &sources.mirror,
            archive: sources.archive.as_deref(),
            timeout: Duration::from_secs(sources.timeout),
            ask_again: sources.ask_again,
        };
        Request {
            from: &sources.from,
            network: (!sources.offline).then_some(network),
            store: &self.store,
            reader,
            progress,
        }
    }
}

pub(super) fn run(arguments: &Arguments, terminal: &Terminal) -> Result<Exit> {
    let form = if arguments.thin {
        Form::Thin
    } else {
        Form::Whole
    };
    let destination = Destination::new(&arguments.output, existing(arguments.force), form)?;
    let policy = arguments.judging.policy()?;
    let input = &arguments.input;
    let earlier = (input.is_dir() || Bundle::is_at(input))
        .then(|| Bundle::open(input))
        .transpose()?;
    let mut bytes = match &earlier {
        // A new manifest would hide that the observation was changed.
        Some(bundle)
            if Digest::of(&bundle.observation_bytes) != bundle.manifest.observation_sha256 =>
        {
            return Err(Error::new(
                format!(
                    "{}: its observation differs from its manifest",
                    input.display()
                ),
                "Get the bundle again from whoever made it.",
            ));
        }
        Some(bundle) => bundle.observation_bytes.clone(),
        None => disk::read(input, limits::OBSERVATION)?,
    };
    let is_supplied = !is_observation(&bytes);
    let distribution = arguments.distribution.as_deref();
    if distribution.is_some() && !is_supplied {
        return Err(Error::new(
            format!(
                "--distribution is for a list, and {} has an observation",
                input.display()
            ),
            "Leave the flag out: an observation records its own distribution.",
        ));
    }
    let observation = if is_supplied {
        read_list(&bytes, distribution)
    } else {
        Observation::from_json(&bytes)
    };
    let mut observation = observation.map_err(|error| error.about(input.display()))?;

    let workspace = arguments.sources.workspace(Lifetime::of(form), terminal)?;
    let from: Vec<PathBuf> = earlier
        .iter()
        .map(|_| input)
        .chain(&arguments.sources.from)
        .cloned()
        .collect();
    let cache = arguments.judging.caching.open(terminal);
    let memo = cache.memo(Workload::OneBundle);
    let request = Request {
        from: &from,
        ..workspace.request(&arguments.sources, &memo, terminal)
    };
    if is_supplied {
        place_in_packages(&mut observation, &request)?;
        bytes = observation.to_json()?;
    }
    let retained =
        family::fetchers().retain(&observation, &arguments.judging.trust(&policy), &request)?;
    let bundle = retained.into_bundle(bytes, form, &request)?;
    let form = workspace.safe_form(form, terminal);
    let destination = destination.in_form(form);
    if earlier.is_some_and(|earlier| !packages_in(&earlier).is_subset(&packages_in(&bundle))) {
        let cause = format!(
            "the result has less evidence than {} names: its blobs are neither there nor in the \
             store {}",
            input.display(),
            workspace.place()
        );
        let next_step = "Pass the store that has them with --from DIR.";
        if input.canonicalize().ok() == destination.path().canonicalize().ok() {
            return Err(Error::new(cause, next_step));
        }
        terminal.notice(&format!("{cause}. {next_step}"));
    }
    terminal.stage("Writing the bundle", 0);
    destination.write(&bundle, None)?;
    terminal.clear();
    for gap in &bundle.manifest.gaps {
        terminal.notice(&format!(
            "no evidence for {} ({}): {}",
            gap.package, gap.reason, gap.detail
        ));
    }
    let archives = packages_in(&bundle).len();
    let store = if form == Form::Thin {
        format!(", kept in the store {}", workspace.place())
    } else {
        String::new()
    };
    terminal.say(&format!(
        "Wrote {}: evidence for {}{store}.",
        destination.path().display(),
        counted(archives, "package")
    ));
    if is_supplied {
        terminal.say(
            "The list is now an observation that is marked as supplied. Keep its digest apart \
             from the bundle:",
        );
        terminal.output(|out| writeln!(out, "sha256:{}", bundle.manifest.observation_sha256))?;
    }
    Ok(Exit::Success)
}

/// Guesses the packages of a supplied list's files.
fn place_in_packages(list: &mut Observation, request: &Request<'_>) -> Result<()> {
    #[cfg(target_os = "linux")]
    crate::collect::guess_packages(list)?;
    family::fetchers().guess_packages(list, request)?;
    let unhashed = list
        .files
        .iter()
        .filter(|file| file.sha256.is_none())
        .count();
    if unhashed > 0 {
        request.progress.notice(&format!(
            "the list has no SHA-256 for {}, which will stay unverified.",
            counted(unhashed, "file")
        ));
    }
    let unplaced = list
        .files
        .iter()
        .filter(|file| file.sha256.is_some() && file.claims.is_empty())
        .count();
    if unplaced > 0 {
        request.progress.notice(&format!(
            "no package is known for {}. If they are packaged, pass their archives with --from, \
             or add the fields package, version and architecture to the list.",
            counted(unplaced, "listed file")
        ));
    }
    Ok(())
}

fn packages_in(bundle: &Bundle) -> BTreeSet<&PackageId> {
    bundle
        .manifest
        .chains
        .iter()
        .flat_map(Chain::archives)
        .map(|(package, _)| package)
        .collect()
}
