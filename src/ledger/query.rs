//! A package's name with bounds on its version, such as `libssl3<3.0.19-1`.
//!
//! A query names no family. Each recorded version is compared with the bounds in the order of its
//! own family.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use crate::family::{self, Family};
use crate::messages::error::{Error, Result};
use crate::messages::text;

/// A remark names at most this many versions.
const MOST_VERSIONS: usize = 20;

/// Each operator, with the ways in which a version may compare with its operand. `<` and `>` are
/// strict, and some package managers write them doubled.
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

/// How a recorded version stands to a query.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    Inside,
    /// It is outside, but only because of an epoch or a revision that the query leaves out.
    NearMiss,
    Outside,
    /// Its family is not known, or cannot put it in order with a bound.
    Incomparable,
}

pub(super) fn is_operator(character: char) -> bool {
    matches!(character, '<' | '=' | '>')
}

impl PackageQuery {
    /// Reads `NAME[:ARCHITECTURE]` and any bounds. Commas separate the bounds, and round brackets
    /// may enclose them.
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let end_of_name = text.find(|character| is_operator(character) || character == '(');
        let (package, bounds) = text.split_at(end_of_name.unwrap_or(text.len()));
        let refusal = |why: String| {
            Error::new(
                format!("\"{text}\" cannot be read as a package: {why}"),
                "Write NAME, NAME=VERSION, or a range such as 'NAME<VERSION' or \
                 'NAME>=VERSION,<VERSION'. The operators are <, <=, =, >= and >.",
            )
        };
        Ok(Self {
            name: parse_name(package).map_err(refusal)?,
            bounds: parse_bounds(bounds.trim()).map_err(refusal)?,
        })
    }

    pub(super) fn has_bounds(&self) -> bool {
        !self.bounds.is_empty()
    }

    /// What a reader should know of the versions that were seen, whether they fit or not.
    pub(super) fn remarks(&self, seen: &BTreeSet<(String, Fit)>, found_runs: bool) -> Vec<String> {
        let list = |wanted: Option<Fit>| {
            let versions = seen
                .iter()
                .filter(|(_, fit)| wanted.is_none_or(|wanted| *fit == wanted));
            let versions = BTreeSet::from_iter(versions.map(|(version, _)| version));
            (!versions.is_empty()).then(|| text::some_of(versions, MOST_VERSIONS))
        };
        // A mistyped version also finds no run, so that answer shows which versions there are.
        let all = list(None).filter(|_| !found_runs || !self.has_bounds());
        let remarks = [
            all.map(|versions| format!("The archived versions are {versions}.")),
            list(Some(Fit::NearMiss)).map(|versions| {
                format!(
                    "Runs with {versions} are left out only because the epoch and the revision count in \
                     the order of versions; write the version in full to include them."
                )
            }),
            list(Some(Fit::Incomparable)).map(|versions| {
                format!(
                    "Runs with {versions} are left out because that cannot be compared with the version \
                     that you gave."
                )
            }),
        ];
        remarks.into_iter().flatten().collect()
    }

    /// Compares a version of the family with this name.
    pub(super) fn fit(&self, family: &str, version: &str) -> Fit {
        let family = family::named(family);
        let fits: Vec<Fit> = self
            .bounds
            .iter()
            .map(|bound| bound.fit(family, version))
            .collect();
        // The bound that fits worst decides.
        [Fit::Outside, Fit::Incomparable, Fit::NearMiss]
            .into_iter()
            .find(|fit| fits.contains(fit))
            .unwrap_or(Fit::Inside)
    }
}

/// An architecture is allowed, so that a name can be pasted, and is then ignored.
fn parse_name(text: &str) -> Result<String, String> {
    let text = text.trim().to_lowercase();
    let (name, architecture) = match text.split_once(':') {
        Some((name, architecture)) => (name, Some(architecture)),
        None => (&*text, None),
    };
    let consists_of = |word: &str, punctuation: &str| {
        word.chars()
            .all(|next| next.is_ascii_alphanumeric() || punctuation.contains(next))
    };
    let is_word = |word: &str| {
        word.starts_with(|first: char| first.is_ascii_alphanumeric()) && consists_of(word, "+-._")
    };
    let is_scoped = name
        .strip_prefix('@')
        .and_then(|rest| rest.split_once('/'))
        .is_some_and(|(scope, name)| {
            is_word(scope) && consists_of(name, "+-._") && !name.is_empty()
        });
    if !is_word(name) && !is_scoped {
        return Err(format!("\"{name}\" is not a package's name"));
    }
    if let Some(word) = architecture
        && !(word.starts_with(|first: char| first.is_ascii_alphabetic()) && consists_of(word, "-_"))
    {
        return Err(format!("\"{word}\" is not an architecture"));
    }
    Ok(name.to_owned())
}

fn parse_bounds(text: &str) -> Result<Vec<Bound>, String> {
    if text.is_empty() {
        return Ok(Vec::new());
    }
    let in_brackets = text
        .strip_prefix('(')
        .and_then(|rest| rest.strip_suffix(')'));
    in_brackets
        .unwrap_or(text)
        .split(',')
        .map(Bound::parse)
        .collect()
}

/// A version in the form `[EPOCH:]UPSTREAM[-REVISION]`, which many package managers share.
///
/// Advisories often give only the upstream part. The parts serve to recognise that and to catch a
/// typing mistake. They never decide which of two versions is the later.
struct Parts<'a> {
    epoch: Option<&'a str>,
    after_epoch: &'a str,
}

impl<'a> Parts<'a> {
    fn of(version: &'a str) -> Self {
        match version.split_once(':') {
            Some((epoch, after_epoch)) => Self {
                epoch: Some(epoch),
                after_epoch,
            },
            None => Self {
                epoch: None,
                after_epoch: version,
            },
        }
    }

    /// A family may order `v3` after every number, so that `<v3` would match all without warning.
    fn can_limit_a_range(&self) -> bool {
        self.epoch.is_none_or(|epoch| epoch.parse::<u32>().is_ok())
            && self
                .after_epoch
                .starts_with(|first: char| first.is_ascii_digit())
            && !self.after_epoch.ends_with('-')
    }
}

impl Bound {
    fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let version = text.trim_start_matches(is_operator);
        let operator = &text[..text.len() - version.len()];
        let Some((_, accepted)) = OPERATORS.into_iter().find(|(known, _)| *known == operator)
        else {
            return Err(format!("\"{text}\" does not begin with a known operator"));
        };
        let version = version.trim();
        let bound = Self {
            accepted,
            version: version.to_owned(),
        };
        let is_a_version = family::ALL
            .iter()
            .any(|family| family.compare_versions(version, version).is_some());
        if is_a_version && (bound.is_exact() || Parts::of(version).can_limit_a_range()) {
            Ok(bound)
        } else {
            Err(format!("\"{version}\" is not a version"))
        }
    }

    fn is_exact(&self) -> bool {
        self.accepted == [Ordering::Equal]
    }

    fn fit(&self, family: Option<&dyn Family>, version: &str) -> Fit {
        // The recorded version, without the parts that the bound leaves out.
        let mut shortened = match Parts::of(&self.version).epoch {
            Some(_) => version,
            None => Parts::of(version).after_epoch,
        };
        if self.is_exact() && shortened == self.version {
            return Fit::Inside;
        }
        if !self.version.contains('-') {
            shortened = shortened
                .rsplit_once('-')
                .map_or(shortened, |(upstream, _)| upstream);
        }
        let accepts = |version: &str| {
            let order = family?.compare_versions(version, &self.version)?;
            Some(self.accepted.contains(&order))
        };
        match accepts(version) {
            None => Fit::Incomparable,
            Some(true) => Fit::Inside,
            Some(false) if accepts(shortened) == Some(true) => Fit::NearMiss,
            Some(false) => Fit::Outside,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_is_compared_only_in_its_own_familys_order() {
        let fit = |query, family, version| PackageQuery::parse(query).unwrap().fit(family, version);
        assert_eq!(fit("demo<1.0", "deb", "1.0~rc1"), Fit::Inside);
        assert_eq!(fit("demo<1.0", "unheard-of", "1.0~rc1"), Fit::Incomparable);
        assert_eq!(fit("demo=1.0", "unheard-of", "1.0"), Fit::Inside);
        assert_eq!(fit("demo", "unheard-of", "1.0"), Fit::Inside);
    }
}
