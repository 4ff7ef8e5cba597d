//! The public functions that join the verifier to the package families.

use std::path::Path;

use crate::encoding::saved_text;
use crate::family;
use crate::messages::error::{During, Error, Result};
use crate::resources::disk;
use crate::resources::limits::{self, Limit};
use crate::verify::bundle::Bundle;
use crate::verify::proof::Direct;
use crate::verify::replay::{Options, Replay};
use crate::verify::trust::{NamedFiles, Policy};
use crate::verify::verdict::Verdict;

/// Judges a bundle. The same release, bundle, policy and options give the same verdict.
///
/// # Errors
///
/// If the bundle cannot be read, is of a later format or passes a limit. Evidence that is missing
/// or false is no error; the verdict reports it.
pub fn replay(bundle: &Bundle, policy: &Policy, options: &Options) -> Result<Verdict, Error> {
    let replay = Replay {
        bundle,
        policy,
        options,
        families: &family::provers(),
        reader: &Direct,
    };
    let (observation, digest) = replay.observation()?;
    replay.judge(&observation, digest)
}

impl Policy {
    /// The policy that approves the publishers whose keys come with this program.
    pub fn built_in() -> Result<Self, Error> {
        Self::from_bytes(family::built_in().policy.as_bytes(), &[])
    }

    /// Reads a policy file, and the keyrings and locks that it names.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let bytes = disk::read(path, limits::POLICY)?;
        let beside = |name: &str| disk::folder_of(path).join(name);
        let read = |name: &str, limit: Limit| {
            let path = beside(name);
            let file = disk::open_regular(&path).during("read", &path)?;
            disk::read_open(file, &path, limit)
        };
        let mut policy = saved_text::to_string(&bytes)
            .and_then(|source| Self::parse(source, &read))
            .map_err(|error| error.about(path.display()))?;
        for lock in &mut policy.locks {
            lock.location = Some(beside(&lock.file));
        }
        Ok(policy)
    }

    /// Adds a lock, as a `[[lock]]` in the policy would. `name` is what verdicts call it.
    pub fn with_lock(mut self, name: &str, lock: &[u8]) -> Result<Self, Error> {
        self.add_lock(name, lock, &family::built_in())?;
        Ok(self)
    }

    pub(crate) fn with_lock_file(self, path: &Path) -> Result<Self> {
        let mut policy =
            self.with_lock(&path.to_string_lossy(), &disk::read(path, limits::LOCK)?)?;
        if let Some(lock) = policy.locks.last_mut() {
            lock.location = Some(path.to_owned());
        }
        Ok(policy)
    }

    /// Reads a policy without touching a file. `keyrings` has the bytes of each keyring and lock,
    /// under the name that the policy gives it.
    ///
    /// ```
    /// use distproof::{Bundle, ErrorKind, Options, Policy, replay, verdict::Outcome};
    ///
    /// let text = std::fs::read("testdata/formats/1/policy.toml")?;
    /// let key = std::fs::read("testdata/formats/1/key.asc")?;
    /// let policy = Policy::from_bytes(&text, &[("key.asc", &key)])?;
    /// let bundle = Bundle::from_bytes(std::fs::read("testdata/formats/1/run.tar")?)?;
    /// assert_eq!(replay(&bundle, &policy, &Options::default())?.outcome, Outcome::Pass);
    ///
    /// let too_new = Policy::from_bytes(b"version = 2", &[]).unwrap_err();
    /// assert_eq!(too_new.kind(), ErrorKind::Unsupported);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn from_bytes(policy: &[u8], keyrings: &[(&str, &[u8])]) -> Result<Self, Error> {
        limits::POLICY.check(policy.len())?;
        let keyring = |name: &str, limit: Limit| {
            let missing = || {
                Error::new(
                    format!("no keyring or lock {name} was given"),
                    "Pass it in `keyrings`.",
                )
            };
            let (_, bytes) = keyrings
                .iter()
                .find(|(given, _)| *given == name)
                .ok_or_else(missing)?;
            limit.check(bytes.len())?;
            Ok(bytes.to_vec())
        };
        Self::parse(saved_text::to_string(policy)?, &keyring)
    }

    pub(crate) fn parse(source: String, files: NamedFiles<'_>) -> Result<Self> {
        Self::read(source, files, &family::built_in())
    }
}
