//! The chain of an archive that nobody signed: a lock of the policy has its hash.

use std::io::{self, Read};

use rayon::prelude::*;

use super::{
    Archive, ArchiveFormat, Break, Chain, Checksums, Fault, Heading, Step, StepOutcome, Top, Wanted,
};
use crate::encoding::digest::{Digest, in_chunks};
use crate::encoding::hasher::{Sha256, Sha512};
use crate::messages::error::Result;
use crate::verify::bundle::{self, Link, Location};
use crate::verify::family::Context;
use crate::verify::trust::{Lock, PackageIndex};
use crate::verify::verdict::StepKind;

/// An archive of the manifest, as it was found. It is unpacked only if a lock has its hash.
type Examined<'a> = (&'a Link, Result<Option<Archive>, Break>);

/// Gives a chain for each lock that has some of the archives, and one for those that no lock has.
pub(crate) fn follow(
    links: &bundle::Chain,
    format: &ArchiveFormat,
    context: &Context<'_>,
) -> Result<Vec<Chain>> {
    let locks = context.trust.policy.locks.iter().enumerate();
    let locks: Vec<(usize, &Lock, &PackageIndex)> = locks
        .filter_map(|(position, lock)| Some((position, lock, lock.packages(&links.family)?)))
        .collect();
    let is_approved = |sha256: Digest, sha512: Option<&[u8]>| {
        locks
            .iter()
            .any(|(.., index)| index.approves(sha256, sha512))
    };
    let read = |name: Digest, blob: &Location| {
        let (found, checksums) = if is_approved(name, None) && !blob.is_compressed() {
            (name, Checksums::exactly(name, blob.stored_length()))
        } else {
            measure(blob.open()?).map_err(Fault::before_hash)?
        };
        if found != name || !is_approved(found, checksums.sha512.as_deref()) {
            return Ok((found, None));
        }
        let archive = context
            .reader
            .archive(blob, &checksums, format, &Wanted::Everything)?;
        Ok((archive.digest, Some(archive)))
    };
    let examine = |link| -> Result<Examined<'_>> {
        let link: &Link = link;
        Ok((
            link,
            context
                .blobs
                .check(link.sha256, |blob| read(link.sha256, blob))?,
        ))
    };
    let examined: Vec<Examined<'_>> = links.links.par_iter().map(examine).collect::<Result<_>>()?;

    let mut chains = Vec::new();
    for (position, lock, index) in &locks {
        let own = examined.iter().filter(|archive| belongs_to(archive, index));
        chains.push(chain_of_lock(*position, lock, own));
    }
    chains.retain(|chain| chain.steps.len() > 1);
    let is_stray =
        |archive: &&Examined<'_>| !locks.iter().any(|(.., index)| belongs_to(archive, index));
    chains.extend(chain_without_lock(examined.iter().filter(is_stray)));
    Ok(chains)
}

/// The SHA-256 of some bytes, and all the checksums by which a lock may know them.
pub(crate) fn measure(bytes: impl Read) -> io::Result<(Digest, Checksums)> {
    let (mut sha256, mut sha512, mut size) = (Sha256::new(), Sha512::new(), 0);
    in_chunks(bytes, |chunk| {
        sha256.update(chunk);
        sha512.update(chunk);
        size += chunk.len() as u64;
        Ok(())
    })?;
    let digest = sha256.finish();
    let sha512 = Some(sha512.finish());
    Ok((
        digest,
        Checksums {
            sha512,
            ..Checksums::exactly(digest, size)
        },
    ))
}

/// The hash of a broken archive is not known, so it is shown under each lock that has its name.
fn belongs_to((link, found): &Examined<'_>, lock: &PackageIndex) -> bool {
    match found {
        Ok(archive) => archive.as_ref().is_some_and(|archive| archive.is_in(lock)),
        Err(_) => link
            .package
            .iter()
            .any(|package| lock.named(&package.name).next().is_some()),
    }
}

fn chain_of_lock<'a>(
    position: usize,
    lock: &Lock,
    archives: impl Iterator<Item = &'a Examined<'a>>,
) -> Chain {
    let top = Step {
        kind: StepKind::Lock,
        title: lock.file.clone(),
        sha256: lock.digest,
        parent: None,
        package: None,
        outcome: StepOutcome::Holds,
    };
    let steps = [top]
        .into_iter()
        .chain(archives.map(|archive| step(archive, Some(0))));
    chain(
        lock.digest,
        lock.file.clone(),
        Top::Lock(position),
        steps.collect(),
    )
}

fn chain_without_lock<'a>(archives: impl Iterator<Item = &'a Examined<'a>>) -> Option<Chain> {
    let steps: Vec<Step> = archives.map(|archive| step(archive, None)).collect();
    let title = "Archives that no lock has".to_owned();
    Some(chain(steps.first()?.sha256, title, Top::Signatures, steps))
}

fn chain(sha256: Digest, title: String, top: Top, steps: Vec<Step>) -> Chain {
    let heading = Heading {
        title,
        ..Heading::default()
    };
    Chain {
        sha256,
        heading,
        assessment: None,
        top,
        steps,
        listed: Vec::new(),
    }
}

fn step((link, found): &Examined<'_>, parent: Option<usize>) -> Step {
    let (package, outcome) = match found {
        Ok(Some(archive)) => (
            Some(archive.contents.package.clone()),
            StepOutcome::Proves(archive.clone()),
        ),
        Ok(None) => (link.package.clone(), StepOutcome::NotReached),
        Err(broken) => (link.package.clone(), StepOutcome::Broken(broken.clone())),
    };
    Step {
        kind: StepKind::Archive,
        title: package
            .as_ref()
            .map_or_else(|| link.sha256.to_string(), ToString::to_string),
        sha256: link.sha256,
        parent,
        package,
        outcome,
    }
}
