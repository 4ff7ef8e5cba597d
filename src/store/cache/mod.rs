//! What was derived from content, kept between runs.
//!
//! Unlike the store, this is believed: whoever can write it can forge a result. So it is used only
//! when asked for, and only while nobody else can have written it.

mod runs;

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

pub(crate) use self::runs::RunEntry;
use crate::encoding::digest::Digest;
use crate::messages::error::{During, Result};
use crate::resources::disk;
use crate::resources::limits;

/// Another release may derive other things from the same bytes.
const FORMAT: &str = concat!("distproof cache ", env!("CARGO_PKG_VERSION"));
const COUNTS: &str = "counts";
const COLLECTOR: &str = "collector";

#[derive(Clone, Copy)]
pub(crate) struct Bounds {
    pub(crate) time_to_live: Duration,
    pub(crate) bytes: u64,
}

pub(crate) struct Cache {
    folder: PathBuf,
    bounds: Bounds,
    /// Of this run.
    hits: AtomicU64,
    misses: AtomicU64,
    /// Entries that were damaged, expired or open to others. Each is a miss as well.
    dropped: AtomicU64,
    written: AtomicU64,
    run_hits: AtomicU64,
    run_misses: AtomicU64,
    milliseconds_saved: AtomicU64,
}

#[derive(serde::Serialize)]
pub(crate) struct Statistics {
    pub(crate) entries: usize,
    pub(crate) bytes: u64,
    pub(crate) hits: u64,
    pub(crate) misses: u64,
    pub(crate) dropped: u64,
    /// From 0 to 1; absent before the first look-up.
    pub(crate) hit_rate: Option<f64>,
    /// These three are about `--reuse`. Its look-ups are among `hits` and `misses` too.
    pub(crate) run_hits: u64,
    pub(crate) run_misses: u64,
    pub(crate) seconds_saved: f64,
}

fn seconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_secs()
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    /// The cache's own folder, or an entry in it.
    Within,
    Above,
}

/// Whether another user can write it. A folder above the cache may be root's, or sticky, or open to
/// the user's own group.
#[cfg(unix)]
fn is_open_to_others(metadata: &Metadata, place: Place) -> bool {
    use std::os::unix::fs::MetadataExt;
    let (user, group) = (
        rustix::process::geteuid().as_raw(),
        rustix::process::getegid().as_raw(),
    );
    let is_above = place == Place::Above;
    let others = match (is_above, metadata.mode() & 0o1000 != 0) {
        (true, true) => 0,
        (true, false) if metadata.gid() == group && user == group => 0o002,
        _ => 0o022,
    };
    (metadata.uid() != user && !(is_above && metadata.uid() == 0)) || metadata.mode() & others != 0
}

#[cfg(not(unix))]
fn is_open_to_others(_: &Metadata, _: Place) -> bool {
    true
}

/// The folder may be one that the user keeps other things in.
fn is_ours(name: &str) -> bool {
    name.starts_with(".distproof-")
        || name.split_once('.').is_some_and(|(digits, variant)| {
            Digest::from_name(digits).is_some()
                && ["members", "entries-", COLLECTOR, runs::PREFIX]
                    .iter()
                    .any(|kind| variant.starts_with(kind))
        })
}

/// Each entry's file, least recently used first.
fn entries(folder: &Path) -> Vec<(SystemTime, PathBuf, u64)> {
    let entry = |entry: io::Result<fs::DirEntry>| {
        let entry = entry.ok().filter(|entry| {
            is_ours(&entry.file_name().to_string_lossy()) && !runs::is_tally(&entry.path())
        })?;
        let metadata = entry.metadata().ok().filter(Metadata::is_file)?;
        Some((metadata.modified().ok()?, entry.path(), metadata.len()))
    };
    let mut entries: Vec<_> = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .filter_map(entry)
        .collect();
    entries.sort();
    entries
}

fn remove(entry: &Path) -> io::Result<()> {
    let _ = fs::remove_file(runs::tally_of(entry));
    fs::remove_file(entry)
}

fn parse_counts(text: &str) -> [u64; 6] {
    let mut numbers = text
        .split_whitespace()
        .map(|number| number.parse().unwrap_or(0));
    std::array::from_fn(|_| numbers.next().unwrap_or(0))
}

impl Cache {
    /// `DISTPROOF_HOME/cache`, or `distproof/cache` in the XDG cache folder.
    pub(crate) fn default_folder() -> Result<PathBuf> {
        super::own_folder("cache", "XDG_CACHE_HOME", ".cache")
    }

    /// The error says why the cache must not be used.
    pub(crate) fn open(folder: &Path, bounds: Bounds) -> Result<Self, String> {
        let unusable =
            |error: io::Error| format!("{} cannot be made or read: {error}", folder.display());
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(folder).map_err(unusable)?;
        let folder = folder.canonicalize().map_err(unusable)?;
        for path in folder.ancestors() {
            let place = if path == folder {
                Place::Within
            } else {
                Place::Above
            };
            if is_open_to_others(&path.metadata().map_err(unusable)?, place) {
                return Err(format!(
                    "another user could have written {}",
                    path.display()
                ));
            }
        }
        Ok(Self {
            folder,
            bounds,
            hits: AtomicU64::new(0),
            misses: AtomicU64::new(0),
            dropped: AtomicU64::new(0),
            written: AtomicU64::new(0),
            run_hits: AtomicU64::new(0),
            run_misses: AtomicU64::new(0),
            milliseconds_saved: AtomicU64::new(0),
        })
    }

    /// How many entries this run found damaged, expired or open to others.
    pub(crate) fn dropped(&self) -> u64 {
        self.dropped.load(Ordering::Relaxed)
    }

    pub(crate) fn statistics(folder: &Path) -> Statistics {
        let entries = entries(folder);
        let [
            hits,
            misses,
            dropped,
            run_hits,
            run_misses,
            milliseconds_saved,
        ] = parse_counts(&fs::read_to_string(folder.join(COUNTS)).unwrap_or_default());
        let hit_rate =
            (hits > 0 || misses > 0).then(|| hits as f64 / (hits as f64 + misses as f64));
        Statistics {
            entries: entries.len(),
            bytes: entries.iter().map(|(.., size)| size).sum(),
            hits,
            misses,
            dropped,
            hit_rate,
            run_hits,
            run_misses,
            seconds_saved: milliseconds_saved as f64 / 1000.0,
        }
    }

    /// Removes what was derived from one index or archive, or everything. Gives the number of
    /// entries.
    pub(crate) fn clear(folder: &Path, about: Option<Digest>) -> Result<usize> {
        let prefix = about.map(|digest| format!("{digest}.")).unwrap_or_default();
        let is_meant = |path: &PathBuf| {
            path.file_name()
                .is_some_and(|name| name.to_string_lossy().starts_with(&prefix))
        };
        let meant: Vec<PathBuf> = entries(folder)
            .into_iter()
            .map(|(_, path, _)| path)
            .filter(is_meant)
            .collect();
        meant
            .iter()
            .try_for_each(|path| remove(path).during("remove", path))?;
        if about.is_none() {
            let _ = fs::remove_file(folder.join(COUNTS));
        }
        Ok(meant.len())
    }

    /// An entry is its own SHA-256, then a line with the format, its name and its time, then the
    /// bytes.
    fn read(&self, mut file: &File, name: &str) -> Option<Vec<u8>> {
        let metadata = file
            .metadata()
            .ok()
            .filter(|metadata| !is_open_to_others(metadata, Place::Within))?;
        limits::OBSERVATION.check(metadata.len()).ok()?;
        let mut entry = Vec::new();
        file.read_to_end(&mut entry).ok()?;
        let (_, rest) = entry
            .split_first_chunk()
            .filter(|(digest, rest)| Digest::of(rest).bytes() == *digest)?;
        let (heading, bytes) = rest.split_at(memchr::memchr(b'\n', rest)? + 1);
        let made: u64 = str::from_utf8(heading)
            .ok()?
            .strip_prefix(&format!("{FORMAT} {name} "))?
            .trim()
            .parse()
            .ok()?;
        (seconds(SystemTime::now()).checked_sub(made)? < self.bounds.time_to_live.as_secs())
            .then(|| bytes.to_vec())
    }

    fn add_counts(&self) -> io::Result<()> {
        let mut file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(self.folder.join(COUNTS))?;
        file.lock()?;
        let earlier = parse_counts(&io::read_to_string(&file)?);
        let sums = earlier
            .iter()
            .zip([
                &self.hits,
                &self.misses,
                &self.dropped,
                &self.run_hits,
                &self.run_misses,
                &self.milliseconds_saved,
            ])
            .map(|(earlier, now)| earlier.saturating_add(now.load(Ordering::Relaxed)));
        file.rewind()?;
        file.write_all(
            sums.map(|sum| format!("{sum:20}\n"))
                .collect::<String>()
                .as_bytes(),
        )
    }

    fn evict(&self) {
        let mut entries = entries(&self.folder);
        entries.sort_by_cached_key(|(used, path, _)| *used + runs::credit_for_use(path));
        let mut total: u64 = entries.iter().map(|(.., size)| size).sum();
        for (used, path, size) in entries {
            let is_expired = used
                .elapsed()
                .is_ok_and(|idle| idle > self.bounds.time_to_live);
            if (total > self.bounds.bytes || is_expired) && remove(&path).is_ok() {
                total -= size;
            }
        }
    }
}

impl Cache {
    /// The digest that the collector's file had when it last had this identity.
    pub(crate) fn collector_digest(&self, identity: Digest) -> Option<Digest> {
        let bytes = self.get(identity, COLLECTOR)?;
        Some(Digest::from_bytes(bytes.try_into().ok()?))
    }

    pub(crate) fn keep_collector_digest(&self, identity: Digest, digest: Digest) {
        self.put(identity, COLLECTOR, digest.bytes());
    }

    /// `about` is the digest of the index or archive that the bytes were derived from.
    pub(super) fn get(&self, about: Digest, variant: &str) -> Option<Vec<u8>> {
        let bytes = self.get_uncounted(about, variant);
        let count = if bytes.is_some() {
            &self.hits
        } else {
            &self.misses
        };
        count.fetch_add(1, Ordering::Relaxed);
        bytes
    }

    fn get_uncounted(&self, about: Digest, variant: &str) -> Option<Vec<u8>> {
        let name = format!("{about}.{variant}");
        let file = disk::open_unlinked(&self.folder.join(&name)).ok();
        let bytes = file.as_ref().and_then(|file| self.read(file, &name));
        match (file, &bytes) {
            (Some(file), Some(_)) => drop(file.set_modified(SystemTime::now())),
            (Some(_), None) => {
                self.dropped.fetch_add(1, Ordering::Relaxed);
                let _ = remove(&self.folder.join(name));
            }
            (None, _) => {}
        }
        bytes
    }

    /// A failure costs the next run time and nothing else, and the hash shows a write that was cut
    /// short.
    pub(super) fn put(&self, about: Digest, variant: &str, bytes: &[u8]) {
        let name = format!("{about}.{variant}");
        let entry = [
            format!("{FORMAT} {name} {}\n", seconds(SystemTime::now())).as_bytes(),
            bytes,
        ]
        .concat();
        if let Ok(mut file) = disk::temporary(0o600).tempfile_in(&self.folder)
            && file
                .write_all(Digest::of(&entry).bytes())
                .and_then(|()| file.write_all(&entry))
                .is_ok()
        {
            let _ = file.persist(self.folder.join(name));
        }
        // A long batch must not overrun the limit by much before its end.
        if self
            .written
            .fetch_add(entry.len() as u64, Ordering::Relaxed)
            > self.bounds.bytes / 4
        {
            self.written.store(0, Ordering::Relaxed);
            self.evict();
        }
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        let _ = self.add_counts();
        self.evict();
    }
}
