//! What every observation says of its collector and of its time, whatever its subject.

use std::fs;
use std::path::PathBuf;
use std::sync::OnceLock;

use jiff::Timestamp;

use crate::encoding::digest::Digest;
use crate::messages::error::Result;
use crate::verify::observation::{Observation, SubjectKind};

/// Starts the work that every observation needs, and returns at once.
pub(crate) fn prepare() {
    rayon::spawn(|| _ = own_digest());
}

fn own_digest() -> Option<Digest> {
    static DIGEST: OnceLock<Option<Digest>> = OnceLock::new();
    *DIGEST.get_or_init(|| {
        // On Linux this names the running file, even if its path now leads to another.
        let path = if cfg!(target_os = "linux") {
            PathBuf::from("/proc/self/exe")
        } else {
            std::env::current_exe().ok()?
        };
        let (digest, _size) = Digest::of_reader(fs::File::open(path).ok()?).ok()?;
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
    }
    observation.ended_at = Timestamp::now();
    Ok((observation, collected))
}
