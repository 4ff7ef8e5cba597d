//! Changes in the versions of packages, and in who signed them.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::Pair;
use super::change::{Change, ChangeKind, changes, refined};
use crate::family;
use crate::verify::verdict::{Chain, Package, SignatureState, Verdict};

/// A package apart from its version.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct PackageKey<'a> {
    pub(super) name: &'a str,
    pub(super) architecture: &'a str,
    /// Two families can use one name for different things. Absent if the family is not known.
    #[serde(skip)]
    family: Option<&'static str>,
}

impl<'a> PackageKey<'a> {
    fn of(package: &'a Package) -> Self {
        Self {
            name: &package.name,
            architecture: &package.architecture,
            family: family::of_purl(&package.purl).map(|family| family.name()),
        }
    }
}

/// Each package that has a file, with the chain that each of its files was compared through.
fn packages_in(verdict: &Verdict) -> BTreeMap<&Package, BTreeSet<Option<usize>>> {
    let mut packages: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for file in &verdict.files {
        if let Some(package) = &file.package {
            packages.entry(package).or_default().insert(file.chain);
        }
    }
    packages
}

pub(super) fn versions(pair: Pair<'_>) -> Vec<Change<PackageKey<'_>, &str>> {
    let sides = pair.map(|verdict| {
        let packages = packages_in(verdict).into_keys();
        packages.map(|package| (PackageKey::of(package), vec![package.version.as_str()]))
    });
    refined(changes(sides), |change| match version_order(change) {
        Some(Ordering::Less) => ChangeKind::Upgraded,
        Some(Ordering::Greater) => ChangeKind::Downgraded,
        Some(Ordering::Equal) | None => ChangeKind::Changed,
    })
}

/// How the earlier version compares with the later, if each side has just one.
fn version_order(change: &Change<PackageKey<'_>, &str>) -> Option<Ordering> {
    if change.before.len() != 1 || change.after.len() != 1 {
        return None;
    }
    let family = family::named(change.key.family?)?;
    family.compare_versions(change.before.first()?, change.after.first()?)
}

/// Only for packages that both sides have.
pub(super) fn signers(pair: Pair<'_>) -> Vec<Change<PackageKey<'_>, &str>> {
    let sides = pair.map(|verdict| {
        packages_in(verdict)
            .into_iter()
            .map(|(package, compared_through)| {
                (
                    PackageKey::of(package),
                    signing_keys(verdict, package, &compared_through),
                )
            })
    });
    let mut signers = changes(sides);
    signers.retain(|change| change.kind == ChangeKind::Changed);
    signers
}

fn signing_keys<'a>(
    verdict: &'a Verdict,
    package: &Package,
    compared_through: &BTreeSet<Option<usize>>,
) -> Vec<&'a str> {
    // For a file that was compared with nothing, any chain that ends in its package counts.
    let counts = |(position, chain): &(usize, &Chain)| {
        compared_through.contains(&Some(*position))
            || (compared_through.contains(&None) && ends_in(chain, package))
    };
    (verdict.chains.iter().enumerate().filter(counts))
        .flat_map(|(_, chain)| &chain.signers)
        .filter(|signer| {
            matches!(
                signer.signature(),
                SignatureState::Good | SignatureState::UnknownKey
            )
        })
        .map(|signer| signer.primary.as_deref().unwrap_or(&signer.issuer))
        .collect()
}

/// The package URLs are not compared, because the two can name their vendor differently.
fn ends_in(chain: &Chain, package: &Package) -> bool {
    let mut packages = chain.steps.iter().filter_map(|step| step.package.as_ref());
    packages.any(|retained| retained.identity() == package.identity())
}
