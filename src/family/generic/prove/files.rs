//! The chain from an attestation to the observed files that it names.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::encoding::digest::Digest;
use crate::messages::error::Result;
use crate::messages::text;
use crate::resources::limits::{self, Budget};
use crate::verify::family::Context;
use crate::verify::observation::{File, PackageId};
use crate::verify::proof::{
    Archive, Chain, Checksums, Contents, Extent, Heading, Member, Role, Step, StepOutcome, Top,
    matches_by_hash,
};
use crate::verify::trust::{Attestation, Hash};
use crate::verify::verdict::StepKind;

/// An attestation says nothing of where its subjects are installed. So each is a member at every
/// path where a file that no package claims has its hash, and the builder's `paths` decide.
pub(super) fn follow(context: &Context<'_>) -> Result<Vec<Chain>> {
    let (observation, attestations) = (context.observation, context.trust.attestations());
    if attestations.is_empty() {
        return Ok(Vec::new());
    }
    let mut unclaimed: HashMap<Digest, Vec<&File>> = HashMap::new();
    for file in &observation.files {
        if let Some(sha256) = file.sha256.filter(|_| matches_by_hash(file, observation)) {
            unclaimed.entry(sha256).or_default().push(file);
        }
    }
    let (mut chains, budget) = (Vec::new(), Budget::new(limits::PREFIXED_MEMBERS));
    for (position, attestation) in attestations.iter().enumerate() {
        let (mut members, mut seen) = (Vec::new(), HashSet::new());
        for subject in &attestation.statement.subjects {
            let Hash::Sha256(sha256) = subject.hash else {
                continue;
            };
            for file in unclaimed
                .get(&sha256)
                .filter(|_| seen.insert(sha256))
                .into_iter()
                .flatten()
            {
                budget.spend(1)?;
                let path = observation.path_in_root(file);
                let name = if subject.name.is_empty() {
                    path
                } else {
                    subject.name.as_bytes()
                };
                let bytes = (sha256, file.size.unwrap_or_default());
                members.push(Member::regular(name, bytes, Role::Fixed).moved_to(path));
            }
        }
        if let Some(first) = members.first() {
            let package = package(attestation, &text::lossless(&first.name));
            chains.push(chain(
                position,
                attestation,
                Contents::new(package, None, members, Extent::Whole),
            ));
        }
    }
    Ok(chains)
}

/// A build is called by its repository and commit, or else by its first file and its attestation.
fn package(attestation: &Attestation, first_file: &str) -> PackageId {
    let source = attestation.source();
    let name = source.repository.as_deref().unwrap_or(first_file);
    let version = (source.commit.clone()).unwrap_or_else(|| attestation.sha256.to_string());
    PackageId {
        name: name
            .rsplit('/')
            .find(|part| !part.is_empty())
            .unwrap_or("build")
            .to_owned(),
        version: format!("{version:.12}"),
        architecture: "build".to_owned(),
    }
}

fn chain(position: usize, attestation: &Attestation, contents: Contents) -> Chain {
    let (sha256, package) = (attestation.sha256, contents.package.clone());
    let title = format!("provenance of {} {}", package.name, package.version);
    let outcome = match attestation.refusal() {
        Some(_) => StepOutcome::NotReached,
        None => StepOutcome::Proves(Archive {
            digest: sha256,
            signed: Checksums::default(),
            contents: Arc::new(contents),
        }),
    };
    Chain {
        sha256,
        assessment: None,
        top: Top::Attestation(position),
        steps: vec![Step {
            kind: StepKind::Attestation,
            title: title.clone(),
            sha256,
            parent: None,
            package: Some(package),
            outcome,
        }],
        heading: Heading {
            title,
            ..Heading::default()
        },
        listed: Vec::new(),
    }
}
