//! A reviewer's policy, loaded with its keyrings.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write as _};
use std::path::Path;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::document::{Document, Excuse, Expect, Pin, PublisherTable, Require, mistake};
use super::frozen::LastSigned;
use super::pattern::{NamePattern, PathPattern, Spellings};
use super::{Fingerprint, Keyring};
use crate::encoding::digest::Digest;
use crate::encoding::saved_text;
use crate::messages::error::{During, Error, Result};
use crate::resources::{disk, limits};
use crate::verify::reason::Reason;

const BUILT_IN: &str = include_str!("../../../policy/built-in.toml");
const BUILT_IN_KEYRINGS: [(&str, &[u8]); 2] = [
    (
        "built-in:debian",
        include_bytes!("../../../keyrings/debian.asc"),
    ),
    (
        "built-in:ubuntu",
        include_bytes!("../../../keyrings/ubuntu.asc"),
    ),
];

/// The question that a verdict answers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Purpose {
    /// Did the publisher sign these bytes? Old metadata and keys that have since expired still prove it.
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
    pub(crate) built_in: bool,
    pub(crate) purpose: Purpose,
    pub(crate) max_age_seconds: Option<i64>,
    pub(crate) revoked: Vec<Fingerprint>,
    pub(crate) publishers: Vec<Publisher>,
    /// Every publisher's keyring, merged.
    pub(crate) keys: Keyring,
    pub(crate) require: Require,
    pub(crate) pins: Vec<Pin>,
    pub(crate) excuses: Vec<Excuse>,
    pub(crate) expected: Vec<Expect>,
}

/// Keys, and what they may vouch for. An empty scope does not restrict.
#[derive(Debug, Clone)]
pub(crate) struct Publisher {
    pub(crate) name: String,
    pub(crate) fingerprints: BTreeSet<Fingerprint>,
    pub(crate) origins: Vec<NamePattern>,
    pub(crate) suites: Vec<NamePattern>,
    pub(crate) packages: Vec<NamePattern>,
    pub(crate) paths: Vec<PathPattern>,
    /// The systems that its packages are built for. If this is empty, the repository's origin says.
    pub(crate) builds_for: Vec<NamePattern>,
    /// By the suite's name in lower case.
    pub(crate) frozen: BTreeMap<String, LastSigned>,
    pub(crate) min_signatures: usize,
    pub(crate) allow_weak: bool,
    pub(crate) approved_by: Option<String>,
    pub(crate) reason: Option<String>,
    /// Its keys came with this program.
    pub(crate) built_in: bool,
}

/// Reads the keyring of a given name.
type Keyrings<'a> = &'a dyn Fn(&str) -> Result<Vec<u8>>;

impl Policy {
    /// The policy that approves the Debian and Ubuntu archive keys shipped with this program.
    pub fn built_in() -> Result<Self, Error> {
        Self::parse(BUILT_IN.to_owned(), &built_in_keyring)
    }

    /// Reads a policy file and the keyrings that it names.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let bytes = disk::read(path, limits::POLICY)?;
        let keyring = |name: &str| {
            if name.starts_with("built-in:") {
                return built_in_keyring(name);
            }
            let path = disk::folder_of(path).join(name);
            disk::read_open(
                disk::open_regular(&path).during("read", &path)?,
                &path,
                limits::KEYRING,
            )
        };
        saved_text::to_string(&bytes)
            .and_then(|source| Self::parse(source, &keyring))
            .map_err(|error| error.about(path.display()))
    }

    /// The first excuse that covers a file at this path for this reason.
    pub(crate) fn excuse_for(&self, reason: Reason, path: &Spellings) -> Option<&Excuse> {
        self.excuses
            .iter()
            .find(|excuse| excuse.when.contains(&reason) && excuse.path.matches(path))
    }

    pub(crate) fn parse(source: String, keyrings: Keyrings<'_>) -> Result<Self> {
        let document = Document::parse(&source)?;
        let mut loader = Loader {
            source: &source,
            keys: Keyring::default(),
            inputs: String::new(),
        };
        loader.record("policy", source.as_bytes());
        let mut publishers = Vec::new();
        for name in &document.include {
            let texts = BUILT_IN.split("[[publisher]]").skip(1);
            let mut tables = Document::parse(BUILT_IN)?.publisher.into_iter().zip(texts);
            let Some((table, text)) =
                tables.find(|(table, _)| table.name.eq_ignore_ascii_case(name.get_ref().trim()))
            else {
                let message = format!(
                    "\"{}\" is not a built-in publisher; they are \"debian\" and \"ubuntu\"",
                    name.get_ref()
                );
                return Err(mistake(&source, name.span(), message));
            };
            // Only this publisher's own table counts, so that adding another leaves the digest alone.
            loader.record("include", text.trim().as_bytes());
            loader.read_keyring(&table, &built_in_keyring)?;
            publishers.push(loader.publisher(table)?);
        }
        for table in &document.publisher {
            loader.read_keyring(table, keyrings)?;
        }
        for table in document.publisher {
            publishers.push(loader.publisher(table)?);
        }
        Ok(Self {
            digest: Digest::of(loader.inputs.as_bytes()),
            keys: loader.keys,
            built_in: source == BUILT_IN,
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
            require: document.require,
            pins: document.pin,
            excuses: document.excuse,
            expected: document.expect,
        })
    }
}

fn built_in_keyring(name: &str) -> Result<Vec<u8>> {
    let found = BUILT_IN_KEYRINGS.iter().find(|(known, _)| *known == name);
    found.map(|(_, bytes)| bytes.to_vec()).ok_or_else(|| {
        Error::new(
            format!("there is no keyring {name}"),
            "Name built-in:debian or built-in:ubuntu.",
        )
    })
}

struct Loader<'a> {
    source: &'a str,
    keys: Keyring,
    /// One line for each input; the policy's digest is that of this text.
    inputs: String,
}

impl Loader<'_> {
    fn record(&mut self, role: &str, bytes: &[u8]) {
        let _ = writeln!(self.inputs, "{}  {role}", Digest::of(bytes));
    }

    fn read_keyring(&mut self, table: &PublisherTable, keyrings: Keyrings<'_>) -> Result<()> {
        let Some(name) = &table.keyring else {
            return Ok(());
        };
        let unusable = |cause: &str| {
            let cause = mistake(self.source, name.span(), cause).cause().to_owned();
            Error::new(
                cause,
                "Name a file of OpenPGP public keys relative to the policy, or built-in:debian or built-in:ubuntu. A \
                 bundle's policy.toml is only a record, and comes without its keyrings.",
            )
        };
        let bytes = keyrings(name.get_ref().trim()).map_err(|error| unusable(error.cause()))?;
        self.keys.add(&bytes).map_err(|why| {
            unusable(&format!("cannot use the keyring {}: {why}", name.get_ref()))
        })?;
        self.record("keyring", &bytes);
        Ok(())
    }

    fn publisher(&self, table: PublisherTable) -> Result<Publisher> {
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
            approved_by: table.approved_by,
            reason: table.reason,
            built_in: table
                .keyring
                .is_some_and(|name| name.get_ref().trim().starts_with("built-in:")),
        })
    }
}

impl Publisher {
    pub(super) fn covers_repository(&self, origin: Option<&str>, suites: &[&str]) -> bool {
        in_scope(&self.origins, |pattern| {
            origin.is_some_and(|origin| pattern.matches(origin))
        }) && in_scope(&self.suites, |pattern| {
            suites.iter().any(|suite| pattern.matches(suite))
        })
    }

    pub(super) fn covers_member(&self, package: &str, path: impl Fn() -> Vec<Vec<u8>>) -> bool {
        in_scope(&self.packages, |pattern| pattern.matches(package))
            && in_scope(&self.paths, |pattern| {
                pattern.matches(&Spellings {
                    absolute: path(),
                    relative: None,
                })
            })
    }
}

fn in_scope<P>(scope: &[P], matches: impl FnMut(&P) -> bool) -> bool {
    scope.is_empty() || scope.iter().any(matches)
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
