//! `distproof cache`, and the arguments that turn the cache on.

use std::time::Duration;

use super::Exit;
use super::judging::Plain;
use super::terminal::Terminal;
use crate::collect;
use crate::encoding::digest::Digest;
use crate::messages::error::Result;
use crate::messages::progress::Progress;
use crate::messages::text::counted;
use crate::store::{Bounds, Cache, Memo, Workload};
use crate::verify::observation::Observation;
use crate::verify::trust::Age;

/// Inspect or empty what --cache and --reuse keep
#[derive(clap::Subcommand)]
#[command(after_help = "Examples:\n  distproof cache stats\n  distproof cache clear")]
pub(super) enum Command {
    /// Show the cache's size, its hit rate and the time that it saved
    #[command(
        after_help = "Examples:\n  distproof cache stats\n  distproof cache stats --format json"
    )]
    Stats {
        /// The format on standard output
        #[arg(
            long,
            value_name = "FORMAT",
            default_value = "text",
            ignore_case = true
        )]
        format: Plain,
    },
    /// Remove everything, or what was derived from one index or archive
    #[command(
        after_help = "Examples:\n  distproof cache clear\n  distproof cache clear sha256:HEX"
    )]
    Clear {
        /// The digest of an index or an archive
        #[arg(value_name = "DIGEST")]
        digest: Option<Digest>,
    },
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("cached").multiple(true))]
pub(super) struct Caching {
    /// Reuse member tables and index entries from earlier runs; whoever can write them can forge a
    /// result
    #[arg(long, group = "cached")]
    cache: bool,
    /// How long a cache entry is used
    #[arg(long, value_name = "AGE", default_value = "30d", requires = "cached")]
    cache_ttl: Age,
    /// The cache's size limit; the entries that were used least, and least recently, go first
    #[arg(long, value_name = "MIB", default_value_t = 256, requires = "cached")]
    cache_size: u32,
}

/// The cache of one run, if it was asked for and is safe.
pub(super) struct Opened<'a> {
    cache: Option<Cache>,
    /// Whether it is believed about indexes and archives.
    backs_verdicts: bool,
    has_runs: bool,
    terminal: &'a Terminal,
}

impl Caching {
    pub(super) fn open<'a>(&self, terminal: &'a Terminal) -> Opened<'a> {
        Opened {
            cache: self.cache.then(|| self.open_if_safe(terminal)).flatten(),
            backs_verdicts: true,
            has_runs: false,
            terminal,
        }
    }

    /// Whoever believes the cache about a whole run can believe it about an archive too. Only the
    /// verdict for a `record` is still reached without it.
    pub(super) fn open_for_reuse<'a>(
        &self,
        record: Option<&str>,
        terminal: &'a Terminal,
    ) -> Opened<'a> {
        Opened {
            cache: self.open_if_safe(terminal),
            backs_verdicts: record.is_none(),
            has_runs: true,
            terminal,
        }
    }

    fn open_if_safe(&self, terminal: &Terminal) -> Option<Cache> {
        let bounds = Bounds {
            time_to_live: Duration::from_secs(self.cache_ttl.0.unsigned_abs()),
            bytes: u64::from(self.cache_size) << 20,
        };
        let cache = Cache::default_folder()
            .map_err(|error| error.cause().to_owned())
            .and_then(|folder| Cache::open(&folder, bounds));
        cache
            .inspect_err(|why| {
                terminal.notice(&format!(
                    "the cache is ignored: {why}. Make it yours alone, or move it with \
                         DISTPROOF_HOME."
                ))
            })
            .ok()
    }

    /// `record` names a result that is kept as a record, which the cache never backs.
    pub(super) fn open_unless<'a>(
        &self,
        record: Option<&str>,
        terminal: &'a Terminal,
    ) -> Opened<'a> {
        let Some(record) = record.filter(|_| self.cache) else {
            return self.open(terminal);
        };
        terminal.notice(&format!("the cache is ignored: it never backs {record}"));
        Opened {
            cache: None,
            backs_verdicts: false,
            has_runs: false,
            terminal,
        }
    }
}

impl Opened<'_> {
    pub(super) fn cache(&self) -> Option<&Cache> {
        self.cache.as_ref().filter(|_| self.backs_verdicts)
    }

    pub(super) fn for_reuse(&self) -> Option<&Cache> {
        self.cache.as_ref().filter(|_| self.has_runs)
    }

    pub(super) fn memo(&self, workload: Workload) -> Memo<'_> {
        Memo::new(self.cache(), workload)
    }
}

impl Drop for Opened<'_> {
    fn drop(&mut self) {
        if let Some(dropped @ 1..) = self.cache.as_ref().map(Cache::dropped) {
            self.terminal.notice(&format!(
                "dropped from the cache as expired, damaged or open to another user: {}",
                counted(dropped, "item")
            ));
        }
    }
}

/// Hashing its own executable is a third of a short check, so the cache can spare the collector that.
pub(super) struct OwnDigest<'a> {
    /// The cache that lacks it, and the identity under which it belongs there.
    wanted_in: Option<(&'a Cache, Digest)>,
}

impl<'a> OwnDigest<'a> {
    /// Takes the digest from the cache, or else starts to compute it.
    pub(super) fn prepare(cache: Option<&'a Cache>) -> Self {
        let place = cache.and_then(|cache| Some((cache, collect::own_identity()?)));
        match place.and_then(|(cache, identity)| cache.collector_digest(identity)) {
            Some(digest) => {
                collect::assume_own_digest(digest);
                Self { wanted_in: None }
            }
            None => {
                collect::prepare();
                Self { wanted_in: place }
            }
        }
    }

    pub(super) fn keep(self, observation: &Observation) {
        if let Some(((cache, identity), digest)) = self.wanted_in.zip(observation.collector.sha256)
        {
            cache.keep_collector_digest(identity, digest);
        }
    }
}

pub(super) fn run(command: &Command, terminal: &Terminal) -> Result<Exit> {
    let folder = Cache::default_folder()?;
    match command {
        Command::Clear { digest } => terminal.say(&format!(
            "Removed {}.",
            counted(Cache::clear(&folder, *digest)?, "item")
        )),
        Command::Stats {
            format: Plain::Json,
        } => {
            terminal.output(|out| crate::report::json_line(&Cache::statistics(&folder), out))?;
        }
        Command::Stats {
            format: Plain::Text,
        } => {
            let found = Cache::statistics(&folder);
            let rate = found.hit_rate.map_or("none yet".to_owned(), |rate| {
                format!("{:.1}%", rate * 100.0)
            });
            terminal.lines(&[
                format!("folder    {}", folder.display()),
                format!(
                    "entries   {} in {}",
                    found.entries,
                    indicatif::HumanBytes(found.bytes)
                ),
                format!(
                    "hit rate  {rate} ({}, {})",
                    counted(found.hits, "hit"),
                    counted(found.misses, "miss")
                ),
                format!(
                    "dropped   {} as expired, damaged or open to another user",
                    found.dropped
                ),
                format!(
                    "runs      {}, {}; {:.1} s saved",
                    counted(found.run_hits, "hit"),
                    counted(found.run_misses, "miss"),
                    found.seconds_saved
                ),
            ])?;
        }
    }
    Ok(Exit::Success)
}
