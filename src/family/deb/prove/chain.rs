//! Following one chain of a manifest from its signature down to its archives.

use rayon::prelude::*;

use super::{Approved, Archive, DEB, Entry, Metadata, Signed, Unapproved};
use crate::encoding::digest::Digest;
use crate::messages::error::{Error, Result};
use crate::resources::limits;
use crate::verify::bundle::{self, ArchiveLink, IndexLink, IndexedChain};
use crate::verify::family::Context;
use crate::verify::proof::{Break, Chain, Checked, Fault, Heading, Listed, Step, StepOutcome, Top};
use crate::verify::verdict::StepKind;

/// What became of an index and of each archive below it.
struct FollowedIndex {
    outcome: StepOutcome,
    entries: Vec<Entry<Approved>>,
    archives: Vec<StepOutcome>,
}

pub(super) fn follow(links: &bundle::Chain, context: &Context<'_>) -> Result<Chain> {
    let links = links
        .as_indexed()
        .ok_or_else(|| Error::unsupported("the manifest has a deb chain of an unknown shape"))?;

    // 1. Do approved keys vouch for the metadata?
    let (heading, outcome, assessment, approved) = match read_metadata(&links, context)? {
        Ok(metadata) => {
            let (assessment, approved) = metadata.approve(context.trust);
            (
                metadata.heading().clone(),
                StepOutcome::Holds,
                Some(assessment),
                approved,
            )
        }
        Err(broken) => {
            let title = format!(
                "the repository in the blob {:.12}",
                links.metadata.to_string()
            );
            (
                Heading {
                    title,
                    ..Heading::default()
                },
                StepOutcome::Broken(broken),
                None,
                None,
            )
        }
    };
    let top = Step {
        kind: StepKind::Metadata,
        title: heading.title.clone(),
        sha256: links.metadata,
        parent: None,
        package: None,
        outcome,
    };
    let mut chain = Chain {
        sha256: links.metadata,
        heading,
        assessment,
        top: Top::Signatures,
        steps: vec![top],
        listed: Vec::new(),
    };

    // 2. Is each index the one that the metadata names, and each archive the one that its index
    // names?
    let follow = |link: &IndexLink| follow_index(link, approved.as_ref(), context);
    let indexes: Vec<FollowedIndex> = links
        .indexes
        .par_iter()
        .map(follow)
        .collect::<Result<_>>()?;
    for (link, index) in links.indexes.into_iter().zip(indexes) {
        add_steps(&mut chain, link, index);
    }
    Ok(chain)
}

fn read_metadata(links: &IndexedChain, context: &Context<'_>) -> Checked<Metadata<Unapproved>> {
    let read = |name: Digest| {
        context
            .blobs
            .read(name, limits::METADATA, &context.blobs.metadata)
    };
    let (document, signature) = (
        read(links.metadata)?,
        links.signature.map(read).transpose()?,
    );
    Ok(
        Break::of_pair(document, signature).and_then(|(document, signature)| {
            Signed::new(&document, signature.as_deref())
                .and_then(|signed| Metadata::parse(signed, context.trust.purpose))
                .map_err(|fault| Break::Unusable(fault.to_string()))
        }),
    )
}

fn follow_index(
    link: &IndexLink,
    metadata: Option<&Metadata<Approved>>,
    context: &Context<'_>,
) -> Result<FollowedIndex> {
    let ends_here = |outcome| FollowedIndex {
        outcome,
        entries: Vec::new(),
        archives: link
            .archives
            .iter()
            .map(|_| StepOutcome::NotReached)
            .collect(),
    };
    let entries = match metadata
        .map(|metadata| read_index_expecting_archives(link, metadata, context))
        .transpose()?
    {
        None => return Ok(ends_here(StepOutcome::NotReached)),
        Some(Err(broken)) => return Ok(ends_here(StepOutcome::Broken(broken))),
        Some(Ok(entries)) => entries,
    };
    let follow = |link: &ArchiveLink| {
        Ok(match read_archive(link, &entries, context)? {
            Ok(archive) => StepOutcome::Proves(archive.into_proof()),
            Err(broken) => StepOutcome::Broken(broken),
        })
    };
    let archives = link
        .archives
        .par_iter()
        .with_max_len(1)
        .map(follow)
        .collect::<Result<_>>()?;
    Ok(FollowedIndex {
        outcome: StepOutcome::Holds,
        entries,
        archives,
    })
}

/// Tells the reader which archives the manifest expects the index to list.
fn read_index_expecting_archives(
    link: &IndexLink,
    metadata: &Metadata<Approved>,
    context: &Context<'_>,
) -> Checked<Vec<Entry<Approved>>> {
    let expected = link.archives.iter().filter_map(|archive| {
        let wanted = context.wanted.for_package(&archive.package);
        Some((
            archive.sha256,
            context.blobs.location(archive.sha256)?,
            &DEB,
            wanted,
        ))
    });
    let mut entries = Ok(Err(Break::Missing));
    context.reader.expect(expected.collect(), &mut || {
        entries = read_index(link, metadata, context);
        let listed = entries.iter().flatten().flatten();
        listed
            .filter_map(|entry| entry.signed().ok()?.sha256)
            .collect()
    });
    entries
}

fn read_index(
    link: &IndexLink,
    metadata: &Metadata<Approved>,
    context: &Context<'_>,
) -> Checked<Vec<Entry<Approved>>> {
    let (blobs, listing) = (context.blobs, metadata.listing(&link.name));
    blobs
        .decompressed
        .spend(listing.as_ref().map_or(0, |listing| listing.signed().size))?;
    let entries = blobs.check(link.sha256, |blob| {
        let index = listing?.read(blob, context.names, context.reader)?;
        Ok((index.digest, index.entries))
    })?;
    blobs
        .entries
        .spend(entries.as_ref().map_or(0, |entries| entries.len() as u64))?;
    Ok(entries)
}

fn read_archive(
    link: &ArchiveLink,
    entries: &[Entry<Approved>],
    context: &Context<'_>,
) -> Checked<Archive<Approved>> {
    let wanted = context.wanted.for_package(&link.package);
    context.blobs.check(link.sha256, |blob| {
        let mut first_fault = None;
        for entry in entries_for(link, entries) {
            match entry.open(blob, wanted, context.reader) {
                Ok(archive) if archive.contents().package == link.package => {
                    return Ok((archive.digest(), archive));
                }
                Ok(archive) => {
                    return Err(Fault::Unusable(format!(
                        "it calls itself {}",
                        archive.contents().package
                    )));
                }
                Err(fault) => first_fault = first_fault.or(Some(fault)),
            }
        }
        Err(first_fault
            .unwrap_or_else(|| Fault::unusable("the signed index does not list that package")))
    })
}

/// An index can list one package twice, or under another architecture than its archive has. The
/// entry with the blob's own hash goes first.
fn entries_for<'a>(link: &ArchiveLink, entries: &'a [Entry<Approved>]) -> Vec<&'a Entry<Approved>> {
    let has_its_hash = |entry: &Entry<Approved>| {
        entry
            .signed()
            .is_ok_and(|signed| signed.sha256 == Some(link.sha256))
    };
    let mut entries: Vec<_> = entries
        .iter()
        .filter(|entry| entry.package().is_same_version(&link.package))
        .collect();
    if entries.iter().any(|entry| *entry.package() == link.package) {
        entries.retain(|entry| *entry.package() == link.package || has_its_hash(entry));
    }
    entries.sort_by_key(|entry| !has_its_hash(entry));
    entries
}

fn add_steps(chain: &mut Chain, link: IndexLink, index: FollowedIndex) {
    let position = chain.steps.len();
    chain.steps.push(Step {
        kind: StepKind::Index,
        title: link.name,
        sha256: link.sha256,
        parent: Some(0),
        package: None,
        outcome: index.outcome,
    });
    for (link, outcome) in link.archives.into_iter().zip(index.archives) {
        chain.steps.push(Step {
            kind: StepKind::Archive,
            title: link.package.to_string(),
            sha256: link.sha256,
            parent: Some(position),
            package: Some(link.package),
            outcome,
        });
    }
    chain
        .listed
        .extend(index.entries.iter().map(|entry| Listed {
            package: entry.package().clone(),
            variant: entry.variant().map(str::to_owned),
            signed: entry.signed().ok().cloned(),
        }));
}
