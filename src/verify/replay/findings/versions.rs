//! Noting each package of which the retained metadata lists a later version.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashMap};

use crate::verify::code::Code;
use crate::verify::family::Prove;
use crate::verify::replay::proofs::Proofs;
use crate::verify::replay::standing::Judged;
use crate::verify::verdict::{Effect, Finding, Package};

pub(super) fn superseded(judged: &[Judged<'_>], proofs: &Proofs<'_>) -> Vec<Finding> {
    // By family, name and architecture: each version, with the position of the chain that lists it.
    let mut listed: HashMap<[&str; 3], Vec<(&str, usize)>> = HashMap::new();
    for (position, (family, chain)) in proofs.evidence.chains.iter().enumerate() {
        for package in chain.listed.iter().map(|listed| &listed.package) {
            let versions = listed
                .entry([family.name(), &package.name, &package.architecture])
                .or_default();
            versions.push((&package.version, position));
        }
    }
    let mut used: BTreeMap<(&Package, usize), &dyn Prove> = BTreeMap::new();
    for Judged { file, claimant, .. } in judged {
        let of_chain = file.chain.map(|chain| proofs.evidence.chains[chain].0);
        let family = of_chain.or_else(|| claimant.map(|package| proofs.family(package)));
        used.extend(
            file.package
                .as_ref()
                .map(|package| (package, file.root))
                .zip(family),
        );
    }
    let note = |((package, root), family): ((&Package, usize), &dyn Prove)| {
        let is_later = |version: &str, than: &str| {
            family.compare_versions(version, than) == Some(Ordering::Greater)
        };
        let (version, chain) = listed
            .get(&[family.name(), &package.name, &package.architecture])?
            .iter()
            .filter(|(version, _)| is_later(version, &package.version))
            .filter(|(_, chain)| proofs.is_built_for(*chain, &proofs.observation.roots[root]))
            .reduce(|latest, next| {
                if is_later(next.0, latest.0) {
                    next
                } else {
                    latest
                }
            })?;
        let title = &proofs.chain(*chain).heading.title;
        let message = format!("{package} is superseded: {title} lists {version}.");
        Some(Finding::new(Effect::Note, Code::NewerVersion, message))
    };
    let mut findings: Vec<Finding> = used.into_iter().filter_map(note).collect();
    findings.dedup();
    findings
}
