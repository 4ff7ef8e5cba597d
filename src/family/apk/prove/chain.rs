//! Following one chain of a manifest: a signed package, or a signed index with the packages that it lists.

use std::collections::HashSet;

use rayon::prelude::*;

use super::index::Index;
use super::package::Head;
use crate::encoding::digest::Digest;
use crate::messages::error::{Error, Result};
use crate::resources::limits;
use crate::verify::bundle::{self, Link, Location};
use crate::verify::family::Context;
use crate::verify::observation::PackageId;
use crate::verify::proof::{Archive, Chain, Checksums, Fault, Heading, Step, StepOutcome, Top};
use crate::verify::verdict::StepKind;

pub(super) fn follow(links: &bundle::Chain, context: &Context<'_>) -> Result<Chain> {
    let is_package = |link: &Link| link.package.is_some() && link.below.is_empty();
    match &links.links[..] {
        [top] if is_package(top) => follow_package(top, context),
        [top] if top.package.is_none() && top.below.iter().all(is_package) => {
            follow_index(top, context)
        }
        _ => Err(Error::new(
            "the manifest has a chain of APK evidence in a shape that no such chain has",
            "The bundle is damaged; get it again from whoever made it.",
        )),
    }
}

fn follow_package(link: &Link, context: &Context<'_>) -> Result<Chain> {
    let mut assessment = None;
    let is_signed = |head: &Head| {
        Ok(context
            .trust
            .voucher(assessment.insert(head.assess(context.trust)))
            .is_some())
    };
    let step = package_step(link, None, is_signed, context)?;
    Ok(Chain {
        sha256: link.sha256,
        heading: Heading {
            title: step.title.clone(),
            ..Heading::default()
        },
        assessment,
        top: Top::Signatures,
        steps: vec![step],
        listed: Vec::new(),
    })
}

fn follow_index(link: &Link, context: &Context<'_>) -> Result<Chain> {
    let blobs = context.blobs;
    let index = match blobs.read(link.sha256, limits::ALL_METADATA, &blobs.metadata)? {
        Err(broken) => Err(broken),
        Ok(bytes) => blobs.check(link.sha256, |blob| {
            Ok((
                link.sha256,
                Index::read(&bytes, blob, context.trust, context.reader, context.names)?,
            ))
        })?,
    };
    let (heading, assessment, listed, outcome) = match index {
        Ok(index) => (
            index.heading,
            Some(index.assessment),
            index.listed,
            StepOutcome::Holds,
        ),
        Err(broken) => {
            let heading = Heading {
                title: "APKINDEX".to_owned(),
                ..Heading::default()
            };
            (heading, None, Vec::new(), StepOutcome::Broken(broken))
        }
    };
    blobs.entries.spend(listed.len() as u64)?;
    let is_approved = assessment
        .as_ref()
        .is_some_and(|assessment| context.trust.voucher(assessment).is_some());
    let checksums: HashSet<&str> = listed
        .iter()
        .filter_map(|listed| listed.variant.as_deref())
        .collect();
    let is_listed = |head: &Head| match head.checksum() {
        checksum if checksums.contains(checksum.as_str()) => Ok(true),
        checksum => Err(Fault::Contradicts(format!(
            "its control stream has the checksum {checksum}, which the index does not list"
        ))),
    };
    let follow = |link: &Link| match is_approved {
        true => package_step(link, Some(0), is_listed, context),
        false => Ok(step(link, Some(0), StepOutcome::NotReached)),
    };
    let mut steps = vec![Step {
        kind: StepKind::Metadata,
        title: heading.title.clone(),
        ..step(link, None, outcome)
    }];
    steps.extend(
        link.below
            .par_iter()
            .map(follow)
            .collect::<Result<Vec<_>>>()?,
    );
    Ok(Chain {
        sha256: link.sha256,
        heading,
        assessment,
        top: Top::Signatures,
        steps,
        listed,
    })
}

/// `is_vouched_for` judges the control stream. The data is not unpacked unless it says yes.
fn package_step(
    link: &Link,
    parent: Option<usize>,
    is_vouched_for: impl FnOnce(&Head) -> Result<bool, Fault>,
    context: &Context<'_>,
) -> Result<Step> {
    let open = |blob: &Location| {
        let (digest, size) = Digest::of_reader(blob.open()?).map_err(Fault::before_hash)?;
        if digest != link.sha256 {
            return Ok((digest, StepOutcome::NotReached));
        }
        let head = Head::read(blob.open()?)?;
        if !is_vouched_for(&head)? {
            return Ok((digest, StepOutcome::NotReached));
        }
        let package = link.package.as_ref().filter(|package| head.is_of(package));
        let package = package
            .ok_or_else(|| Fault::unusable(format!("it is the package {}", head.identity)))?;
        let archive = Archive {
            digest,
            signed: Checksums::exactly(digest, size),
            contents: head.contents(blob, size, package, context.reader)?.into(),
        };
        Ok((digest, StepOutcome::Proves(archive)))
    };
    let outcome = context.blobs.check(link.sha256, open)?;
    Ok(step(
        link,
        parent,
        outcome.unwrap_or_else(StepOutcome::Broken),
    ))
}

fn step(link: &Link, parent: Option<usize>, outcome: StepOutcome) -> Step {
    Step {
        kind: StepKind::Archive,
        title: link
            .package
            .as_ref()
            .map(PackageId::to_string)
            .unwrap_or_default(),
        sha256: link.sha256,
        parent,
        package: link.package.clone(),
        outcome,
    }
}
