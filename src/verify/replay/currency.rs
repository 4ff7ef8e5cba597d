//! What one chain shows about how current another one is.

use std::collections::HashMap;

use crate::verify::family::Prove;
use crate::verify::proof::{Chain, StepOutcome};
use crate::verify::trust::{Assessment, Trust};

/// A frozen suite's age stops counting if the bundle has current metadata of its updates.
pub(super) fn count_frozen_suites_as_maintained(
    chains: &mut [(&dyn Prove, Chain)],
    trust: &Trust<'_>,
) {
    let is_maintained = |(family, chain): &(&dyn Prove, Chain)| {
        let frozen = chain.assessment.as_ref()?.frozen.as_ref()?;
        let of_its_family = chains
            .iter()
            .filter(|(other, _)| other.name() == family.name());
        let mut others = of_its_family.filter_map(|(_, other)| other.assessment.as_ref());
        Some(others.any(|other| frozen.is_maintained_by(other, trust.policy)))
    };
    let maintained: Vec<Option<bool>> = chains.iter().map(is_maintained).collect();
    for ((_, chain), is_maintained) in chains.iter_mut().zip(maintained) {
        if let (Some(assessment), Some(true)) = (&mut chain.assessment, is_maintained) {
            assessment.count_as_maintained();
        }
    }
}

/// A build that is signed on its own is current if the bundle has a current index that lists it.
pub(super) fn count_listed_builds_as_current(chains: &mut [(&dyn Prove, Chain)]) {
    let mut indexes: HashMap<_, Vec<&Assessment>> = HashMap::new();
    for (family, chain) in chains.iter() {
        for listed in &chain.listed {
            let build = (family.name(), &listed.package, &listed.variant);
            indexes.entry(build).or_default().extend(&chain.assessment);
        }
    }
    let with_listings = |(family, chain): &(&dyn Prove, Chain)| {
        let StepOutcome::Proves(archive) = &chain.steps.first()?.outcome else {
            return None;
        };
        let build = (
            family.name(),
            &archive.contents.package,
            &archive.contents.variant,
        );
        let (indexes, mut assessment) = (indexes.get(&build)?, chain.assessment.clone()?);
        for index in indexes {
            assessment.count_as_listed_by(index);
        }
        Some(assessment)
    };
    let amended: Vec<Option<Assessment>> = chains.iter().map(with_listings).collect();
    for ((_, chain), amended) in chains.iter_mut().zip(amended) {
        chain.assessment = amended.or(chain.assessment.take());
    }
}
