//! The chain of an archive that an `[[archive]]` of the policy approves.

use std::sync::Arc;

use super::archive::{TAR_OR_ZIP, placed};
use super::sums::Sums;
use crate::encoding::digest::Digest;
use crate::messages::error::{Error, Result};
use crate::resources::limits;
use crate::verify::bundle::{self, BlobKind, Link, Location};
use crate::verify::family::Context;
use crate::verify::proof::{
    Archive, Break, Chain, Checked, Checksums, Fault, Heading, Step, StepOutcome, Top, Wanted,
    locked,
};
use crate::verify::trust::{ArchiveApproval, ArchiveRule, Assessment, Hash};
use crate::verify::verdict::StepKind;

/// What a manifest offers: an archive, whose link names its folder, and perhaps a list of sums.
struct Offer<'a> {
    archive: &'a Link,
    list: Option<Digest>,
    signature: Option<Digest>,
}

/// The step above an archive.
struct Upper {
    kind: StepKind,
    title: String,
    sha256: Digest,
    outcome: StepOutcome,
    assessment: Option<Assessment>,
    /// The name under which it has the archive.
    name: Option<String>,
    approves: bool,
}

/// Gives a chain for each `[[archive]]` that the manifest offers this archive for.
pub(super) fn follow(links: &bundle::Chain, context: &Context<'_>) -> Result<Vec<Chain>> {
    let offer = Offer::of(links).ok_or_else(|| {
        Error::unsupported("the manifest has a generic chain of an unknown shape")
    })?;
    let mut chains = Vec::new();
    for (position, rule) in context.trust.policy.archives.iter().enumerate() {
        let is_meant = match rule.approval {
            ArchiveApproval::Hash(sha256) => sha256 == offer.archive.sha256,
            _ => offer.archive.name.as_ref() == Some(&rule.under),
        };
        if let Some(folder) = rule.folder(context.observation).filter(|_| is_meant) {
            chains.push(offer.follow((position, rule), &folder, context)?);
        }
    }
    Ok(chains)
}

impl<'a> Offer<'a> {
    fn of(links: &'a bundle::Chain) -> Option<Self> {
        let (top, beside) = links.links.split_first()?;
        let (archive, list) = match (top.kind, &top.below[..]) {
            (BlobKind::Archive, []) => (top, None),
            (BlobKind::Metadata, [archive]) => (archive, Some(top.sha256)),
            _ => return None,
        };
        Some(Self {
            archive,
            list,
            signature: beside.first().map(|signature| signature.sha256),
        })
    }

    fn follow(
        &self,
        (position, rule): (usize, &ArchiveRule),
        folder: &[u8],
        context: &Context<'_>,
    ) -> Result<Chain> {
        // 1. Does the one whom the policy names have the archive's SHA-256, or else its SHA-512?
        let sha256 = self.archive.sha256;
        let upper = |sha512: Option<&[u8]>| match rule.approval {
            ArchiveApproval::Hash(_) => Ok(Some(Upper::of_hash(rule, sha256))),
            ArchiveApproval::Builder(builder) => {
                Ok(Upper::of_builder(builder, rule, (sha256, sha512), context))
            }
            ArchiveApproval::Publisher(publisher) => self.list(publisher, rule, sha512, context),
        };
        let approves = |upper: &Option<Upper>| upper.as_ref().is_some_and(|upper| upper.approves);
        let plain_blob = context
            .blobs
            .location(sha256)
            .filter(|blob| !blob.is_compressed());
        let (upper, measured) = match (upper(None)?, plain_blob) {
            (found, Some(blob)) if approves(&found) => {
                (found, Ok(Checksums::exactly(sha256, blob.stored_length())))
            }
            _ => {
                let measure =
                    |blob: &Location| locked::measure(blob.open()?).map_err(Fault::before_hash);
                let measured = context.blobs.check(sha256, measure)?;
                let sha512 = measured
                    .as_ref()
                    .ok()
                    .and_then(|sums| sums.sha512.as_deref());
                (upper(sha512)?, measured)
            }
        };

        // 2. Only then is it held against that hash, and unpacked.
        let name = upper.as_ref().and_then(|upper| upper.name.as_deref());
        let package = rule.package(name, Some(sha256));
        let outcome = match measured {
            Err(broken) => StepOutcome::Broken(broken),
            Ok(_) if !approves(&upper) => StepOutcome::NotReached,
            Ok(checksums) => match unpack(sha256, checksums, context)? {
                Ok(archive) => StepOutcome::Proves(Archive {
                    contents: Arc::new(placed(
                        &archive.contents,
                        package.clone(),
                        folder,
                        rule.strip,
                    )),
                    ..archive
                }),
                Err(broken) => StepOutcome::Broken(broken),
            },
        };
        let archive = Step {
            kind: StepKind::Archive,
            title: package.to_string(),
            sha256,
            parent: upper.as_ref().map(|_| 0),
            package: Some(package),
            outcome,
        };
        Ok(chain(position, upper, archive))
    }

    /// `None` if the manifest offers no list.
    fn list(
        &self,
        publisher: usize,
        rule: &ArchiveRule,
        sha512: Option<&[u8]>,
        context: &Context<'_>,
    ) -> Result<Option<Upper>> {
        let Some(list) = self.list else {
            return Ok(None);
        };
        let mut upper = Upper {
            kind: StepKind::Metadata,
            title: format!("the list of sums for {}", rule.under),
            sha256: list,
            outcome: StepOutcome::Holds,
            assessment: None,
            name: None,
            approves: false,
        };
        match read_sums(list, self.signature, context)? {
            Ok(sums) => {
                let mut names = sums.names_of(self.archive.sha256, sha512).into_iter();
                upper.name = names.find(|name| rule.allows_name(name)).map(str::to_owned);
                let signers = sums.assessment.approval.publishers();
                upper.approves = upper.name.is_some() && signers.contains(&publisher);
                upper.assessment = Some(sums.assessment);
            }
            Err(broken) => upper.outcome = StepOutcome::Broken(broken),
        }
        Ok(Some(upper))
    }
}

impl Upper {
    fn of_hash(rule: &ArchiveRule, sha256: Digest) -> Self {
        Self {
            kind: StepKind::Lock,
            title: format!("the policy's hash for {}", rule.under),
            sha256,
            outcome: StepOutcome::Holds,
            assessment: None,
            name: None,
            approves: true,
        }
    }

    /// The builder's attestation, or else anybody's. `None` if none names the archive.
    fn of_builder(
        builder: usize,
        rule: &ArchiveRule,
        (sha256, sha512): (Digest, Option<&[u8]>),
        context: &Context<'_>,
    ) -> Option<Self> {
        let (trust, hashes) = (context.trust, Vec::from_iter(Hash::both(sha256, sha512)));
        let upper = |position: usize| {
            let attestation = &trust.attestations()[position];
            let name = attestation.name_for(&hashes, rule)?;
            let approves = attestation.builders().contains(&builder);
            Some(Self {
                kind: StepKind::Attestation,
                title: format!("provenance of the archive in {}", rule.under),
                sha256: attestation.sha256,
                outcome: if approves {
                    StepOutcome::Holds
                } else {
                    StepOutcome::NotReached
                },
                assessment: None,
                name: Some(name.to_owned()).filter(|name| !name.is_empty()),
                approves,
            })
        };
        let uppers = trust.naming(sha256, sha512).into_iter().filter_map(upper);
        uppers.min_by_key(|upper| !upper.approves)
    }
}

fn read_sums(list: Digest, signature: Option<Digest>, context: &Context<'_>) -> Checked<Sums> {
    let read = |name: Digest| (context.blobs).read(name, limits::METADATA, &context.blobs.metadata);
    let (list, signature) = (read(list)?, signature.map(read).transpose()?);
    Ok(
        Break::of_pair(list, signature).and_then(|(list, signature)| {
            Sums::read(&list, signature.as_deref(), context.trust)
                .map_err(|fault| Break::Unusable(fault.to_string()))
        }),
    )
}

fn unpack(sha256: Digest, checksums: Checksums, context: &Context<'_>) -> Checked<Archive> {
    let exactly = Checksums::exactly(sha256, checksums.size);
    context.blobs.check(sha256, |blob| {
        let archive = (context.reader).archive(blob, &exactly, &TAR_OR_ZIP, &Wanted::Everything)?;
        Ok((
            archive.digest,
            Archive {
                signed: checksums,
                ..archive
            },
        ))
    })
}

fn chain(rule: usize, upper: Option<Upper>, archive: Step) -> Chain {
    let mut chain = Chain {
        sha256: archive.sha256,
        heading: Heading {
            title: archive.title.clone(),
            ..Heading::default()
        },
        assessment: None,
        top: Top::Unpacked(rule),
        steps: vec![archive],
        listed: Vec::new(),
    };
    if let Some(upper) = upper {
        (chain.sha256, chain.assessment) = (upper.sha256, upper.assessment);
        chain.heading.title = upper.title.clone();
        let step = Step {
            kind: upper.kind,
            title: upper.title,
            sha256: upper.sha256,
            parent: None,
            package: None,
            outcome: upper.outcome,
        };
        chain.steps.insert(0, step);
    }
    chain
}
