//! Whether a repository's packages are built for the subject's system.
//!
//! One name, version and architecture can have several honest builds. Only the one that was built
//! for the subject can contradict its files.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::verify::observation::Distribution;
use crate::verify::proof::Heading;

#[derive(Default, Deserialize)]
struct Table {
    distribution: Vec<Known>,
}

/// A row of `policy/distributions.toml`, which explains the fields.
#[derive(Deserialize)]
struct Known {
    id: String,
    #[serde(default)]
    shared_with: Vec<String>,
    #[serde(default)]
    releases: Vec<String>,
}

static KNOWN: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../../policy/distributions.toml")).unwrap_or_default()
});

/// The distribution whose repository has this origin. "Debian Backports" and "UbuntuESM" count as
/// theirs.
fn of_origin(origin: &str) -> Option<&'static Known> {
    let origin = origin.to_ascii_lowercase();
    KNOWN
        .distribution
        .iter()
        .find(|known| origin.starts_with(&known.id))
}

pub(super) fn distribution_of_origin(origin: &str) -> Option<&'static str> {
    of_origin(origin).map(|known| known.id.as_str())
}

impl Known {
    fn builds_for(&self, subject: &Distribution) -> bool {
        // Linux Mint has an edition on each of two bases, and Ubuntu is itself like Debian, so the
        // nearest base decides. os-release(5) lists it first.
        let has_it_as_base = subject.like.first().is_none_or(|base| *base == self.id);
        subject.id == self.id || (self.shared_with.contains(&subject.id) && has_it_as_base)
    }
}

/// `stated` is what the policy says, which goes before the table.
pub(super) fn is_built_for(
    repository: &Heading,
    subject: &Distribution,
    stated: Option<bool>,
) -> bool {
    let distribution = repository.origin.as_deref().and_then(of_origin);
    let suits_the_system =
        stated.unwrap_or_else(|| distribution.is_none_or(|known| known.builds_for(subject)));
    // A distribution never gives one version other bytes in another release. A vendor does.
    suits_the_system && (distribution.is_some() || !names_another_release(repository, subject))
}

/// Whether the suite has a release in its name, as `bookworm-pgdg` has, and not the subject's.
fn names_another_release(repository: &Heading, subject: &Distribution) -> bool {
    let Some(own) = &subject.codename else {
        return false;
    };
    let names = repository.suite.iter().chain(&repository.codename);
    let words: Vec<String> = names
        .flat_map(|name| name.split(|character: char| !character.is_ascii_alphabetic()))
        .map(str::to_ascii_lowercase)
        .collect();
    let mut releases = KNOWN.distribution.iter().flat_map(|known| &known.releases);
    !words.contains(own) && releases.any(|release| words.contains(release))
}
