//! The policy file's syntax. Every mistake in it is reported with its line and column.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::ops::Range;
use std::str::FromStr;

use jiff::{Span, SpanRelativeTo, Unit};
use serde::{Deserialize, Deserializer, de};
use toml::Spanned;

use super::frozen::LastSigned;
use super::pattern::{NamePattern, PathPattern};
use super::provenance::tables::{ArchiveTable, BuilderTable};
use super::{Fingerprint, Purpose};
use crate::encoding::digest::Digest;
use crate::messages::error::{Error, ErrorKind, Result};
use crate::messages::text;
use crate::verify::reason::Reason;

/// A value that is written as a string.
pub(super) struct Parsed<T>(pub(super) T);

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct Document {
    #[serde(rename = "version")]
    _version: u64,
    #[cfg_attr(test, schemars(with = "Option<Purpose>"))]
    pub(super) purpose: Option<Parsed<Purpose>>,
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    pub(super) max_age: Option<Parsed<Age>>,
    #[serde(default)]
    #[cfg_attr(test, schemars(with = "Vec<String>"))]
    pub(super) include: Vec<Spanned<String>>,
    #[serde(default)]
    #[cfg_attr(test, schemars(with = "Vec<String>"))]
    pub(super) revoked: Vec<Parsed<Fingerprint>>,
    #[serde(default)]
    pub(super) publisher: Vec<PublisherTable>,
    #[serde(default)]
    #[cfg_attr(test, schemars(with = "Vec<BuilderTable>"))]
    pub(super) builder: Vec<Spanned<BuilderTable>>,
    #[serde(default)]
    #[cfg_attr(test, schemars(with = "Vec<ArchiveTable>"))]
    pub(super) archive: Vec<Spanned<ArchiveTable>>,
    #[serde(default)]
    pub(super) require: Require,
    #[serde(default)]
    pub(super) lock: Vec<LockTable>,
    #[serde(default)]
    pub(super) pin: Vec<Pin>,
    #[serde(default)]
    pub(super) excuse: Vec<Excuse>,
    #[serde(default)]
    pub(super) expect: Vec<Expect>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(super) struct PublisherTable {
    #[serde(deserialize_with = "words")]
    pub(super) name: String,
    #[serde(deserialize_with = "some")]
    #[cfg_attr(test, schemars(with = "Vec<String>"))]
    pub(super) fingerprints: Vec<Spanned<Parsed<Fingerprint>>>,
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    pub(super) keyring: Option<Spanned<String>>,
    /// The package families that it may vouch for.
    #[serde(default, deserialize_with = "some")]
    #[cfg_attr(test, schemars(with = "Vec<String>"))]
    pub(super) families: Vec<Spanned<String>>,
    #[serde(default, deserialize_with = "some")]
    #[cfg_attr(test, schemars(with = "Vec<String>"))]
    pub(super) origins: Vec<NamePattern>,
    #[serde(default, deserialize_with = "some")]
    #[cfg_attr(test, schemars(with = "Vec<String>"))]
    pub(super) suites: Vec<NamePattern>,
    #[serde(default, deserialize_with = "some")]
    #[cfg_attr(test, schemars(with = "Vec<String>"))]
    pub(super) packages: Vec<NamePattern>,
    #[serde(default, deserialize_with = "absolute_paths")]
    #[cfg_attr(test, schemars(with = "Vec<String>"))]
    pub(super) paths: Vec<PathPattern>,
    /// The systems that its packages are built for, by the ID in their os-release.
    #[serde(default, deserialize_with = "some")]
    #[cfg_attr(test, schemars(with = "Vec<String>"))]
    pub(super) builds_for: Vec<NamePattern>,
    /// Suites that it no longer signs anew, each with the day of its last signature.
    #[serde(default)]
    #[cfg_attr(test, schemars(with = "BTreeMap<String, String>"))]
    pub(super) frozen: BTreeMap<String, LastSigned>,
    #[cfg_attr(test, schemars(with = "Option<usize>"))]
    pub(super) min_signatures: Option<Spanned<usize>>,
    #[serde(default)]
    pub(super) allow_weak: bool,
    /// Its chains may have a SHA-1 link, under either purpose.
    #[serde(default)]
    pub(super) allow_sha1: bool,
    pub(super) approved_by: Option<String>,
    pub(super) reason: Option<String>,
}

/// A lock file, whose hashes the reviewer approves.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(super) struct LockTable {
    /// Relative to the policy.
    #[cfg_attr(test, schemars(with = "String"))]
    pub(super) file: Spanned<String>,
    /// Where the relative paths of a sha256sum list lie.
    pub(super) under: Option<String>,
    #[serde(default, deserialize_with = "absolute_paths")]
    #[cfg_attr(test, schemars(with = "Vec<String>"))]
    pub(super) paths: Vec<PathPattern>,
    pub(super) reason: Option<String>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct Require {
    /// "code", or "all" to require unpackaged data files too.
    #[serde(default, rename = "files", deserialize_with = "all_files")]
    #[cfg_attr(test, schemars(with = "String", skip_serializing))]
    pub(crate) all_files: bool,
    #[serde(default)]
    pub(crate) observation_digest: bool,
    /// A launch that was watched call by call.
    #[serde(default)]
    pub(crate) whole_run: bool,
    /// That the code which interpreters read was covered.
    #[serde(default)]
    pub(crate) imports: bool,
    #[serde(default)]
    pub(crate) memory_compared: bool,
    #[serde(default)]
    pub(crate) no_anonymous_code: bool,
    /// That the subject could have replaced neither report nor collector.
    #[serde(default)]
    pub(crate) custody: bool,
    /// At rest, no file has a set-uid or set-gid bit that its archive lacks.
    #[serde(default)]
    pub(crate) modes: bool,
    /// At rest, no packaged file is gone, unless the package manager was told to leave it out.
    #[serde(default)]
    pub(crate) no_missing: bool,
    #[serde(default, deserialize_with = "some")]
    #[cfg_attr(test, schemars(with = "Vec<String>"))]
    pub(crate) collector_sha256: Vec<Digest>,
    #[serde(default, deserialize_with = "commits")]
    pub(crate) collector_commit: Vec<String>,
}

/// Files of which the workload should map at least one.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct Expect {
    #[cfg_attr(test, schemars(with = "String"))]
    pub(crate) path: PathPattern,
    pub(crate) reason: Option<String>,
}

/// Bytes that a reviewer accepts without a publisher's word.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct Pin {
    #[cfg_attr(test, schemars(with = "String"))]
    pub(crate) sha256: Digest,
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    pub(crate) path: Option<PathPattern>,
    #[serde(deserialize_with = "words")]
    pub(crate) reason: String,
}

/// Files that may stay unverified.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct Excuse {
    #[cfg_attr(test, schemars(with = "String"))]
    pub(crate) path: PathPattern,
    #[serde(default = "not_packaged", deserialize_with = "reasons")]
    #[cfg_attr(test, schemars(with = "Vec<String>"))]
    pub(crate) when: Vec<Reason>,
    /// It covers only files that the launched command created.
    #[serde(default)]
    pub(crate) written_in_run: bool,
    #[serde(deserialize_with = "words")]
    pub(crate) reason: String,
}

/// In seconds.
#[derive(Clone, Copy)]
pub(crate) struct Age(pub(crate) i64);

impl Document {
    pub(super) fn parse(source: &str) -> Result<Self> {
        // The version comes first, since a later version's keys would read as mistakes.
        #[derive(Deserialize)]
        struct Preamble {
            version: Option<Spanned<u64>>,
        }
        let located =
            |error: toml::de::Error| mistake(source, error.span().unwrap_or(0..0), error.message());
        if let Some(version) = toml::from_str::<Preamble>(source).map_err(located)?.version
            && *version.get_ref() != 1
        {
            let cause = format!(
                "this release reads policies of version 1, not {}",
                version.get_ref()
            );
            let cause = mistake(source, version.span(), cause).cause().to_owned();
            return Err(Error::new(
                cause,
                "Use a newer release of distproof, or correct the version.",
            )
            .of_kind(ErrorKind::Unsupported));
        }
        toml::from_str(source).map_err(located)
    }
}

pub(super) fn mistake(source: &str, span: Range<usize>, message: impl Display) -> Error {
    let before = source.get(..span.start).unwrap_or_default();
    let line = 1 + before.matches('\n').count();
    let column = 1 + before
        .chars()
        .rev()
        .take_while(|character| *character != '\n')
        .count();
    let message = text::shortened(message.to_string().trim(), 400);
    let curly = source
        .lines()
        .nth(line - 1)
        .is_some_and(|line| line.contains(['\u{201c}', '\u{201d}', '\u{2018}', '\u{2019}']));
    let next_step = match message.as_str() {
        "missing field `version`" => "Begin the policy with the line `version = 1`.",
        _ if curly => "Replace the curly quotation marks on that line with straight ones.",
        _ => {
            "Correct the policy there; `distproof policy init` drafts one with every key explained."
        }
    };
    Error::new(
        format!("line {line}, column {column}: {message}"),
        next_step,
    )
}

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(Parsing(PhantomData))
    }
}

impl<'de> Deserialize<'de> for NamePattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Parsed::deserialize(deserializer).map(|parsed| parsed.0)
    }
}

impl<'de> Deserialize<'de> for PathPattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Parsed::deserialize(deserializer).map(|parsed| parsed.0)
    }
}

/// Parses while the string is visited, so that an error gets the string's place and not its list's.
struct Parsing<T>(PhantomData<T>);

impl<T: FromStr<Err: Display>> de::Visitor<'_> for Parsing<T> {
    type Value = Parsed<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text in quotation marks")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Parsed<T>, E> {
        text.trim().parse().map(Parsed).map_err(E::custom)
    }
}

impl FromStr for Age {
    type Err = String;

    fn from_str(age: &str) -> Result<Self, String> {
        let span = age.to_lowercase().parse::<Span>().ok();
        // "6m" could mean minutes or months, and months and years vary in length.
        let unambiguous = !age.to_lowercase().ends_with('m');
        let seconds = span.and_then(|span| {
            span.total((Unit::Second, SpanRelativeTo::days_are_24_hours()))
                .ok()
        });
        match seconds {
            Some(seconds) if seconds >= 1.0 && unambiguous => Ok(Self(seconds as i64)),
            _ => Err(format!(
                "\"{age}\" is not an age: use weeks, days, hours or minutes, as in \"4w\", \
                 \"180d\", \"36h\" or \"90min\""
            )),
        }
    }
}

/// A list with something in it. An empty scope could be read as "all" or as "none".
pub(super) fn some<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    let items = Vec::deserialize(deserializer)?;
    if items.is_empty() {
        return Err(de::Error::custom("this list must not be empty"));
    }
    Ok(items)
}

/// A publisher, a builder or a lock speaks for files in their own places, wherever a command is launched.
pub(super) fn absolute_paths<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<PathPattern>, D::Error> {
    let patterns: Vec<PathPattern> = some(deserializer)?;
    match patterns.iter().find(|pattern| pattern.is_relative()) {
        Some(pattern) => Err(de::Error::custom(format!(
            "the paths of a publisher, a builder or a lock are absolute, and \"{pattern}\" is not"
        ))),
        None => Ok(patterns),
    }
}

pub(super) fn words<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let words = String::deserialize(deserializer)?.trim().to_owned();
    if words.is_empty() {
        return Err(de::Error::custom(
            "this text must not be empty: the verdict shows it",
        ));
    }
    Ok(words)
}

fn all_files<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    match String::deserialize(deserializer)?
        .trim()
        .to_lowercase()
        .as_str()
    {
        "code" => Ok(false),
        "all" => Ok(true),
        other => Err(de::Error::custom(format!(
            "files is \"code\" or \"all\", not \"{other}\""
        ))),
    }
}

fn commits<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let whole = |commit: String| {
        let commit = commit.trim().to_lowercase();
        if [40, 64].contains(&commit.len()) && commit.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(commit);
        }
        Err(de::Error::custom(format!(
            "\"{commit}\" is not a commit's full hash"
        )))
    };
    some(deserializer)?.into_iter().map(whole).collect()
}

fn not_packaged() -> Vec<Reason> {
    vec![Reason::NotPackaged]
}

fn reasons<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Reason>, D::Error> {
    let mut reasons: Vec<Reason> = Vec::new();
    for name in some::<D, String>(deserializer)? {
        match (
            name.trim(),
            Reason::named(&name.trim().to_lowercase().replace(['_', ' '], "-")),
        ) {
            ("*", _) => reasons.extend(
                Reason::ALL
                    .iter()
                    .filter(|reason| reason.is_covered_by_wildcard()),
            ),
            (_, Some(reason)) => reasons.push(reason),
            (name, None) => {
                let known =
                    text::some_of(Reason::ALL.iter().map(|reason| reason.name()), usize::MAX);
                return Err(de::Error::custom(format!(
                    "\"{name}\" is not a reason; use \"*\" or any of {known}"
                )));
            }
        }
    }
    Ok(Reason::ALL
        .iter()
        .copied()
        .filter(|reason| reasons.contains(reason))
        .collect())
}
