//! A reviewer's policy, loaded with its keyrings and locks.

use std::collections::{BTreeSet, HashMap};
use std::fmt::{self, Write as _};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::document::{Document, Excuse, Expect, LockTable, Pin, PublisherTable, Require, mistake};
use super::lock::ReadLock;
use super::pattern::Spellings;
use super::pattern_index::PatternIndex;
use super::{ArchiveRule, Builder, Fingerprint, Keyring, Lock, Publisher};
use crate::encoding::digest::Digest;
use crate::messages::error::{Error, Result};
use crate::messages::text;
use crate::resources::limits::{self, Limit};
use crate::verify::reason::Reason;

/// Begins the name of a keyring that comes with the program.
const BUILT_IN_PREFIX: &str = "built-in:";

/// What comes with the program.
pub(crate) struct BuiltIn {
    pub(crate) read_lock: ReadLock,
    /// A policy with a table for each built-in publisher.
    pub(crate) policy: &'static str,
    pub(crate) keyrings: Vec<BuiltInKeyring>,
    /// The names of the families whose packages are signed.
    pub(crate) signed_families: Vec<&'static str>,
}

pub(crate) struct BuiltInKeyring {
    pub(crate) name: &'static str,
    pub(crate) family: &'static str,
    pub(crate) bytes: &'static [u8],
}

/// The question that a verdict answers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Purpose {
    /// Did the publisher sign these bytes? Old metadata and keys that have since expired still
    /// prove it.
    #[default]
    Historical,
    /// Does the publisher stand by them now? Metadata must be fresh and keys valid.
    Current,
}

/// Which publishers are approved, for what, and what a pass requires.
#[derive(Debug, Clone)]
pub struct Policy {
    /// The file's text, with LF line ends.
    pub(crate) source: String,
    pub(crate) digest: Digest,
    /// One line for each input. `digest` is that of this text.
    inputs: String,
    pub(crate) built_in: bool,
    pub(crate) purpose: Purpose,
    pub(crate) max_age_seconds: Option<i64>,
    pub(crate) revoked: Vec<Fingerprint>,
    pub(crate) publishers: Vec<Publisher>,
    /// Every publisher's keyring, merged.
    pub(crate) keys: Keyring,
    pub(crate) builders: Vec<Builder>,
    pub(crate) archives: Vec<ArchiveRule>,
    pub(crate) require: Require,
    pub(crate) locks: Vec<Lock>,
    pub(crate) pins: Vec<Pin>,
    pub(crate) excuses: Vec<Excuse>,
    pub(crate) expected: Vec<Expect>,
    /// Positions in `pins` and `excuses`.
    pins_by_hash: HashMap<Digest, Vec<usize>>,
    pins_by_path: PatternIndex,
    excuses_by_path: PatternIndex,
}

/// Reads a keyring or a lock that a policy names, within a limit.
pub(crate) type NamedFiles<'a> = &'a dyn Fn(&str, Limit) -> Result<Vec<u8>>;

/// When a file came to be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Birth {
    /// The launched command created it.
    InRun,
    Other,
}

impl Policy {
    /// The first excuse that covers a file at this path for this reason.
    pub(crate) fn excuse_for(
        &self,
        reason: Reason,
        path: &Spellings,
        birth: Birth,
    ) -> Option<&Excuse> {
        let candidates = self.excuses_by_path.candidates(path).into_iter();
        candidates
            .map(|position| &self.excuses[position])
            .find(|excuse| {
                excuse.when.contains(&reason)
                    && (birth == Birth::InRun || !excuse.written_in_run)
                    && excuse.path.matches(path)
            })
    }

    pub(crate) fn pins_of(&self, sha256: Option<Digest>) -> impl Iterator<Item = &Pin> + Clone {
        let positions = sha256.and_then(|sha256| self.pins_by_hash.get(&sha256));
        positions
            .into_iter()
            .flatten()
            .map(|position| &self.pins[*position])
    }

    /// The pins whose patterns may match this path.
    pub(crate) fn pins_near(&self, path: &Spellings) -> impl Iterator<Item = &Pin> {
        let candidates = self.pins_by_path.candidates(path).into_iter();
        candidates.map(|position| &self.pins[position])
    }

    /// Whether any publisher lists this primary key.
    pub(crate) fn names_key(&self, key: &Fingerprint) -> bool {
        let mut publishers = self.publishers.iter();
        publishers.any(|publisher| publisher.fingerprints.contains(key))
    }

    /// Whether a reviewer has approved a publisher for this family by name.
    pub(crate) fn names_family(&self, family: &str) -> bool {
        let mut publishers = self.publishers.iter();
        !self.built_in && publishers.any(|publisher| publisher.families.contains(&family))
    }

    /// Whether `check` should cover imports without being asked.
    pub(crate) fn asks_for_imports(&self) -> bool {
        self.require.imports || !self.locks.is_empty()
    }

    pub(crate) fn asks_for_writers(&self) -> bool {
        self.excuses.iter().any(|excuse| excuse.written_in_run)
    }

    /// Adds a lock that the policy's text does not name.
    pub(crate) fn add_lock(&mut self, file: &str, bytes: &[u8], built_in: &BuiltIn) -> Result<()> {
        let lock = Lock::read(file, bytes, None, built_in.read_lock);
        self.push_lock(lock.map_err(|error| error.about(file))?);
        Ok(())
    }

    fn push_lock(&mut self, lock: Lock) {
        let _ = writeln!(self.inputs, "{}  lock", lock.digest);
        self.digest = Digest::of(self.inputs.as_bytes());
        self.locks.push(lock);
    }

    pub(crate) fn read(source: String, files: NamedFiles<'_>, built_in: &BuiltIn) -> Result<Self> {
        let document = Document::parse(&source)?;
        let mut loader = Loader {
            source: &source,
            files,
            built_in,
            keys: Keyring::default(),
            inputs: String::new(),
        };
        loader.record("policy", source.as_bytes());
        let mut publishers = Vec::new();
        for name in &document.include {
            let tables = Document::parse(built_in.policy)?.publisher;
            let known = tables
                .iter()
                .map(|table| format!("\"{}\"", include_name(&table.name)));
            let known = text::some_of(known, usize::MAX);
            let mut tables = tables
                .into_iter()
                .zip(built_in.policy.split("[[publisher]]").skip(1));
            let Some((table, text)) =
                tables.find(|(table, _)| include_name(&table.name) == include_name(name.get_ref()))
            else {
                let message = format!(
                    "\"{}\" is not a built-in publisher; they are {known}",
                    name.get_ref()
                );
                return Err(mistake(&source, name.span(), message));
            };
            // Only this publisher's own table counts, so that adding another leaves the digest
            // alone.
            loader.record("include", text.trim().as_bytes());
            loader.read_keyring(&table)?;
            publishers.push(loader.publisher(table)?);
        }
        for table in &document.publisher {
            loader.read_keyring(table)?;
        }
        for table in document.publisher {
            publishers.push(loader.publisher(table)?);
        }
        let builders = document.builder.into_iter();
        let builders: Vec<Builder> = builders
            .map(|table| loader.builder(table))
            .collect::<Result<_>>()?;
        let archive = |table| loader.archive(table, &builders, &publishers);
        let archives = document
            .archive
            .into_iter()
            .map(archive)
            .collect::<Result<_>>()?;
        let locks = document.lock.into_iter().map(|table| loader.lock(table));
        let locks: Vec<Lock> = locks.collect::<Result<_>>()?;
        let mut pins_by_hash: HashMap<Digest, Vec<usize>> = HashMap::new();
        for (position, pin) in document.pin.iter().enumerate() {
            pins_by_hash.entry(pin.sha256).or_default().push(position);
        }
        let mut policy = Self {
            pins_by_hash,
            pins_by_path: PatternIndex::of(document.pin.iter().map(|pin| pin.path.as_ref())),
            excuses_by_path: PatternIndex::of(
                document.excuse.iter().map(|excuse| Some(&excuse.path)),
            ),
            digest: Digest::of(loader.inputs.as_bytes()),
            inputs: loader.inputs,
            keys: loader.keys,
            built_in: source == built_in.policy,
            source,
            purpose: document
                .purpose
                .map(|purpose| purpose.0)
                .unwrap_or_default(),
            max_age_seconds: document.max_age.map(|age| age.0.0),
            revoked: document
                .revoked
                .into_iter()
                .map(|fingerprint| fingerprint.0)
                .collect(),
            publishers,
            builders,
            archives,
            require: document.require,
            locks: Vec::new(),
            pins: document.pin,
            excuses: document.excuse,
            expected: document.expect,
        };
        locks.into_iter().for_each(|lock| policy.push_lock(lock));
        Ok(policy)
    }
}

/// How `include` names a built-in publisher: in lower case, and without spaces.
pub(crate) fn include_name(publisher: &str) -> String {
    publisher.to_lowercase().split_whitespace().collect()
}

impl BuiltIn {
    fn keyring(&self, name: &str) -> Result<&BuiltInKeyring> {
        let missing = || Error::new(format!("there is no keyring {BUILT_IN_PREFIX}{name}"), "");
        let found = self.keyrings.iter().find(|keyring| keyring.name == name);
        found.ok_or_else(missing)
    }

    fn keyring_names(&self) -> String {
        text::some_of(
            self.keyrings
                .iter()
                .map(|keyring| format!("{BUILT_IN_PREFIX}{}", keyring.name)),
            usize::MAX,
        )
    }
}

pub(super) struct Loader<'a> {
    pub(super) source: &'a str,
    pub(super) files: NamedFiles<'a>,
    built_in: &'a BuiltIn,
    keys: Keyring,
    /// One line for each input; the policy's digest is that of this text.
    inputs: String,
}

impl Loader<'_> {
    pub(super) fn record(&mut self, role: &str, bytes: &[u8]) {
        let _ = writeln!(self.inputs, "{}  {role}", Digest::of(bytes));
    }

    fn read_keyring(&mut self, table: &PublisherTable) -> Result<()> {
        let Some(name) = &table.keyring else {
            return Ok(());
        };
        let unusable = |cause: &str| {
            let cause = mistake(self.source, name.span(), cause).cause().to_owned();
            let next_step = format!(
                "Name a file of OpenPGP or PEM public keys relative to the policy, or one of {}. A \
                 bundle's policy.toml is only a record, and comes without its keyrings.",
                self.built_in.keyring_names()
            );
            Error::new(cause, next_step)
        };
        let bytes = match name.get_ref().trim().strip_prefix(BUILT_IN_PREFIX) {
            Some(name) => self
                .built_in
                .keyring(name)
                .map(|keyring| keyring.bytes.to_vec()),
            None => (self.files)(name.get_ref().trim(), limits::KEYRING),
        };
        let bytes = bytes.map_err(|error| unusable(error.cause()).of_kind(error.kind()))?;
        self.keys.add(&bytes).map_err(|why| {
            unusable(&format!("cannot use the keyring {}: {why}", name.get_ref()))
        })?;
        self.record("keyring", &bytes);
        Ok(())
    }

    fn lock(&self, table: LockTable) -> Result<Lock> {
        let file = table.file.get_ref().trim();
        let bytes = (self.files)(file, limits::LOCK).map_err(|error| {
            let cause = mistake(self.source, table.file.span(), error.cause());
            let next_step = "Name a lock file relative to the policy. A bundle's policy.toml is \
                only a record, and comes without its locks.";
            Error::new(cause.cause(), next_step).of_kind(error.kind())
        })?;
        let lock = Lock::read(
            file,
            &bytes,
            table.under.as_deref(),
            self.built_in.read_lock,
        );
        Ok(Lock {
            paths: table.paths,
            reason: table.reason,
            ..lock.map_err(|error| error.about(format_args!("the lock {file}")))?
        })
    }

    /// A publisher with a built-in keyring is held to that keyring's family, unless it names others.
    fn families(&self, table: &PublisherTable) -> Result<Vec<&'static str>> {
        let known = &self.built_in.signed_families;
        let named = |name: &toml::Spanned<String>| {
            let is_meant = |known: &&str| known.eq_ignore_ascii_case(name.get_ref().trim());
            known.iter().copied().find(is_meant).ok_or_else(|| {
                let known =
                    text::some_of(known.iter().map(|name| format!("\"{name}\"")), usize::MAX);
                let message = format!(
                    "\"{}\" is not a family of signed packages; they are {known}",
                    name.get_ref()
                );
                mistake(self.source, name.span(), message)
            })
        };
        match self.built_in_keyring(table) {
            Some(keyring) if table.families.is_empty() => Ok(vec![keyring.family]),
            _ => table.families.iter().map(named).collect(),
        }
    }

    fn built_in_keyring(&self, table: &PublisherTable) -> Option<&BuiltInKeyring> {
        let name = table.keyring.as_ref()?.get_ref().trim();
        self.built_in
            .keyring(name.strip_prefix(BUILT_IN_PREFIX)?)
            .ok()
    }

    fn publisher(&self, table: PublisherTable) -> Result<Publisher> {
        let (families, built_in) = (
            self.families(&table)?,
            self.built_in_keyring(&table).is_some(),
        );
        let mut fingerprints = BTreeSet::new();
        for fingerprint in table.fingerprints {
            let (span, fingerprint) = (fingerprint.span(), fingerprint.into_inner().0);
            if let Some(primary) = self.keys.primary_of_subkey(&fingerprint) {
                let message = format!("{fingerprint} is a subkey; name its primary key {primary}");
                return Err(mistake(self.source, span, message));
            }
            fingerprints.insert(fingerprint);
        }
        if let Some(least) = &table.min_signatures
            && !(1..=fingerprints.len()).contains(least.get_ref())
        {
            let message = format!(
                "min_signatures must be from 1 to the number of distinct fingerprints, which is {}",
                fingerprints.len()
            );
            return Err(mistake(self.source, least.span(), message));
        }
        Ok(Publisher {
            name: table.name,
            fingerprints,
            families,
            origins: table.origins,
            suites: table.suites,
            packages: table.packages,
            paths: table.paths,
            builds_for: table.builds_for,
            frozen: table
                .frozen
                .into_iter()
                .map(|(suite, day)| (suite.trim().to_ascii_lowercase(), day))
                .collect(),
            min_signatures: table.min_signatures.map_or(1, toml::Spanned::into_inner),
            allow_weak: table.allow_weak,
            allow_sha1: table.allow_sha1,
            approved_by: table.approved_by,
            reason: table.reason,
            built_in,
        })
    }
}

impl FromStr for Purpose {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name.trim().to_lowercase().as_str() {
            "historical" => Ok(Self::Historical),
            "current" => Ok(Self::Current),
            _ => Err(format!(
                "the purpose is \"historical\" or \"current\", not \"{name}\""
            )),
        }
    }
}

impl fmt::Display for Purpose {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Historical => "historical",
            Self::Current => "current",
        })
    }
}
