//! A package's name with bounds on its version, such as `libssl3<3.0.19-1`.

use std::cmp::Ordering;

use crate::family::deb::prove::package::compare_versions;
use crate::messages::error::{Error, Result};

/// As in apt's messages, `<` and `>` are strict; dpkg writes them `<<` and `>>`.
const OPERATORS: [(&str, &[Ordering]); 8] = [
    ("<", &[Ordering::Less]),
    ("<<", &[Ordering::Less]),
    ("<=", &[Ordering::Less, Ordering::Equal]),
    ("=", &[Ordering::Equal]),
    ("==", &[Ordering::Equal]),
    (">=", &[Ordering::Greater, Ordering::Equal]),
    (">", &[Ordering::Greater]),
    (">>", &[Ordering::Greater]),
];

pub(crate) struct PackageQuery {
    /// In lower case, without an architecture.
    pub(super) name: String,
    /// All of them must hold.
    bounds: Vec<Bound>,
}

struct Bound {
    /// How a version that fits may compare with `version`.
    accepted: &'static [Ordering],
    version: String,
}

/// How an archived version stands to a query.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fit {
    Inside,
    /// Outside, but only because of an epoch or a revision that the query leaves out.
    Near,
    Outside,
    /// It is no version that can be put in order.
    Unknown,
}

fn is_operator(character: char) -> bool {
    matches!(character, '<' | '=' | '>')
}

fn refusal(text: &str, why: &str) -> Error {
    Error::new(
        format!("\"{text}\" names no record or file, and cannot be read as a package: {why}"),
        "Write NAME, NAME=VERSION, or a range such as 'NAME<VERSION' or 'NAME>=VERSION,<VERSION'. The operators are <, <=, =, >= and >.",
    )
}

impl PackageQuery {
    /// Reads `NAME[:ARCHITECTURE]` and any bounds, which commas separate and brackets may enclose.
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let end_of_name = text.find(|character| is_operator(character) || character == '(');
        let (package, bounds) = text.split_at(end_of_name.unwrap_or(text.len()));
        let package = package.trim().to_lowercase();
        let (name, architecture) = package
            .split_once(':')
            .map_or((&*package, None), |(name, rest)| (name, Some(rest)));
        if !is_name(name) {
            return Err(refusal(
                text,
                &format!("\"{name}\" is not a package's name"),
            ));
        }
        if let Some(other) = architecture.filter(|word| !is_architecture(word)) {
            return Err(refusal(
                text,
                &format!("\"{other}\" is not an architecture"),
            ));
        }
        let bounds = match bounds.trim() {
            "" => Vec::new(),
            bounds => {
                let enclosed = bounds
                    .strip_prefix('(')
                    .and_then(|rest| rest.strip_suffix(')'));
                let bounds = enclosed.unwrap_or(bounds).split(',').map(Bound::parse);
                bounds
                    .collect::<Result<_, String>>()
                    .map_err(|why| refusal(text, &why))?
            }
        };
        Ok(Self {
            name: name.to_owned(),
            bounds,
        })
    }

    pub(super) fn has_bounds(&self) -> bool {
        !self.bounds.is_empty()
    }

    pub(super) fn fit(&self, version: &str) -> Fit {
        let fits: Vec<Fit> = self.bounds.iter().map(|bound| bound.fit(version)).collect();
        [Fit::Outside, Fit::Unknown, Fit::Near]
            .into_iter()
            .find(|fit| fits.contains(fit))
            .unwrap_or(Fit::Inside)
    }
}

fn is_name(word: &str) -> bool {
    word.starts_with(|first: char| first.is_ascii_alphanumeric())
        && word
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"+-._".contains(&byte))
}

fn is_architecture(word: &str) -> bool {
    word.starts_with(|first: char| first.is_ascii_alphabetic())
        && word
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

/// Debian Policy, 5.6.12: `[EPOCH:]UPSTREAM[-REVISION]`, where the upstream version begins with a digit.
fn is_version(word: &str) -> bool {
    let starts_with_digit = |part: &str| part.starts_with(|first: char| first.is_ascii_digit());
    let epoch_is_number = word
        .split_once(':')
        .is_none_or(|(epoch, _)| epoch.parse::<u32>().is_ok());
    epoch_is_number
        && starts_with_digit(without_epoch(word))
        && !word.ends_with('-')
        && compare_versions(word, word).is_some()
}

fn without_epoch(version: &str) -> &str {
    version.split_once(':').map_or(version, |(_, rest)| rest)
}

fn without_revision(version: &str) -> &str {
    version.rsplit_once('-').map_or(version, |(rest, _)| rest)
}

impl Bound {
    fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let (operator, version) = text.split_at(
            text.find(|character| !is_operator(character))
                .unwrap_or(text.len()),
        );
        let Some((_, accepted)) = OPERATORS.into_iter().find(|(known, _)| *known == operator)
        else {
            return Err(format!("\"{text}\" does not begin with a known operator"));
        };
        let bound = Self {
            accepted,
            version: version.trim().to_owned(),
        };
        // dpkg installs a version that begins with a letter, so one can be asked for, though not as a limit.
        let is_installable = compare_versions(&bound.version, &bound.version).is_some();
        if is_version(&bound.version) || (bound.is_exact() && is_installable) {
            Ok(bound)
        } else {
            Err(format!("\"{}\" is not a version", bound.version))
        }
    }

    fn is_exact(&self) -> bool {
        self.accepted == [Ordering::Equal]
    }

    fn accepts(&self, version: &str) -> Option<bool> {
        compare_versions(version, &self.version).map(|order| self.accepted.contains(&order))
    }

    fn fit(&self, version: &str) -> Fit {
        // Advisories often leave out the epoch and the revision.
        let mut shortened = if self.version.contains(':') {
            version
        } else {
            without_epoch(version)
        };
        if self.is_exact() && shortened == self.version {
            return Fit::Inside;
        }
        if !self.version.contains('-') {
            shortened = without_revision(shortened);
        }
        match self.accepts(version) {
            None => Fit::Unknown,
            Some(true) => Fit::Inside,
            Some(false) if self.accepts(shortened) == Some(true) => Fit::Near,
            Some(false) => Fit::Outside,
        }
    }
}
