//! What every observation says of its collector and of its time, whatever its subject.

use std::fs;
use std::path::PathBuf;
use std::sync::OnceLock;

use jiff::Timestamp;

use crate::encoding::digest::Digest;
use crate::messages::error::Result;
use crate::verify::observation::{Observation, SubjectKind};

static OWN_DIGEST: OnceLock<Option<Digest>> = OnceLock::new();

/// Starts the work that every observation needs, and returns at once.
pub(crate) fn prepare() {
    rayon::spawn(|| _ = own_digest());
}

/// Takes this for the collector's digest, in place of [`prepare`].
pub(crate) fn assume_own_digest(digest: Digest) {
    let _ = OWN_DIGEST.set(Some(digest));
}

/// A name for the collector's file in its present state. Any change to the file gives another,
/// because no program can set a file's change time.
pub(crate) fn own_identity() -> Option<Digest> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        let file = fs::metadata(own_path()?).ok()?;
        let changed = (file.ctime(), file.ctime_nsec());
        let state = (file.dev(), file.ino(), file.size(), changed);
        Some(Digest::of(format!("{state:?}").as_bytes()))
    }
    #[cfg(not(unix))]
    None
}

/// On Linux this names the running file, even if its path now leads to another.
fn own_path() -> Option<PathBuf> {
    if cfg!(target_os = "linux") {
        Some(PathBuf::from("/proc/self/exe"))
    } else {
        std::env::current_exe().ok()
    }
}

fn own_digest() -> Option<Digest> {
    *OWN_DIGEST.get_or_init(|| {
        let (digest, _size) = Digest::of_reader(fs::File::open(own_path()?).ok()?).ok()?;
        Some(digest)
    })
}

/// Gives the observation that `collect` fills in, and whatever else `collect` gives.
pub(super) fn observing<T: Send>(
    subject: SubjectKind,
    collect: impl FnOnce(&mut Observation) -> Result<T> + Send,
) -> Result<(Observation, T)> {
    let mut observation = Observation::empty(subject, Timestamp::now());
    let (collected, own_digest) = rayon::join(|| collect(&mut observation), own_digest);
    let collected = collected?;
    observation.collector.sha256 = own_digest;
    observation.collector.commit =
        Some(env!("DISTPROOF_SOURCE_COMMIT").to_owned()).filter(|commit| !commit.is_empty());
    #[cfg(target_os = "linux")]
    {
        observation.collector.uid = Some(rustix::process::geteuid().as_raw());
        let host = crate::messages::text::lossless(rustix::system::uname().nodename().to_bytes());
        observation.host = Some(host).filter(|host| !host.is_empty());
    }
    observation.ended_at = Timestamp::now();
    Ok((observation, collected))
}
