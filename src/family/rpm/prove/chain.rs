//! Following one chain of a manifest: a signed header, or a signed `repomd.xml` with its list of
//! packages.

use super::build::{Algorithm, Build};
use super::header::Header;
use super::primary;
use super::repomd::Repomd;
use crate::encoding::digest::Digest;
use crate::messages::error::{Error, Result};
use crate::resources::limits;
use crate::verify::bundle::{self, BlobKind, Link};
use crate::verify::family::Context;
use crate::verify::observation::PackageId;
use crate::verify::proof::{
    Archive, Break, Chain, Checksums, Fault, Heading, Step, StepOutcome, Top,
};
use crate::verify::trust::{Claims, Packets, Topic};
use crate::verify::verdict::StepKind;

/// Bytes, and the detached OpenPGP signatures over them. Nobody has checked those yet.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct SignedText {
    pub(crate) text: Vec<u8>,
    /// Empty if there is none.
    pub(crate) signatures: Vec<u8>,
}

impl SignedText {
    pub(crate) fn packets(&self) -> Result<Packets, String> {
        let mut packets = Packets::default();
        if self.signatures.is_empty() {
            return Err("its publisher did not sign it".to_owned());
        }
        packets.add(&self.signatures).map(|()| packets)
    }

    /// Reads the blobs of a chain's first link and of the signature beside it.
    fn read(
        text: &Link,
        signatures: Option<&Link>,
        context: &Context<'_>,
    ) -> Result<Result<Self, Break>> {
        let blobs = context.blobs;
        let read = |link: &Link| blobs.read(link.sha256, limits::METADATA, &blobs.metadata);
        let (text, signatures) = (read(text)?, signatures.map(read).transpose()?);
        let signatures = signatures.unwrap_or(Ok(Vec::new()));
        Ok(text.and_then(|text| {
            Ok(Self {
                text,
                signatures: signatures?,
            })
        }))
    }
}

pub(super) fn follow(links: &bundle::Chain, context: &Context<'_>) -> Result<Chain> {
    let (top, signatures) = match &links.links[..] {
        [top] if top.below.len() <= 1 => (top, None),
        [top, beside] if top.below.len() <= 1 && beside.kind == BlobKind::Signature => {
            (top, Some(beside))
        }
        _ => {
            return Err(Error::new(
                "the manifest has a chain of RPM evidence in a shape that no such chain has",
                "The bundle is damaged; get it again from whoever made it.",
            ));
        }
    };
    let title = top
        .package
        .as_ref()
        .map_or_else(|| "repomd.xml".to_owned(), PackageId::to_string);
    let mut chain = Chain {
        sha256: top.sha256,
        heading: Heading {
            title: title.clone(),
            ..Heading::default()
        },
        assessment: None,
        top: Top::Signatures,
        steps: Vec::new(),
        listed: Vec::new(),
    };
    let signed = SignedText::read(top, signatures, context)?.and_then(|signed| {
        let packets = signed.packets().map_err(Break::Unusable)?;
        Ok((signed.text, packets))
    });
    let mut below = None;
    let outcome = match (signed, &top.package) {
        (Err(broken), _) => StepOutcome::Broken(broken),
        (Ok((text, packets)), Some(package)) => {
            follow_header(&mut chain, &text, &packets, package, context)
        }
        (Ok((text, packets)), None) => match Repomd::parse(&text) {
            Err(fault) => unusable(&fault),
            Ok(repomd) => {
                chain.heading.dates = repomd.dates;
                chain.assessment = Some(context.trust.assess(&text, &packets, &repomd.claims()));
                below = top
                    .below
                    .first()
                    .map(|link| follow_primary(&mut chain, link, &repomd, context))
                    .transpose()?;
                StepOutcome::Holds
            }
        },
    };
    chain.steps.push(Step {
        kind: StepKind::Metadata,
        title,
        sha256: top.sha256,
        parent: None,
        package: top.package.clone(),
        outcome,
    });
    chain.steps.extend(below);
    Ok(chain)
}

/// The signatures are checked even if the header cannot be read, so that any edit shows as one.
fn follow_header(
    chain: &mut Chain,
    text: &[u8],
    packets: &Packets,
    package: &PackageId,
    context: &Context<'_>,
) -> StepOutcome {
    let build = Header::parse(text).and_then(Build::of);
    chain.heading.origin = build.as_ref().ok().and_then(Build::vendor);
    let claims = Claims {
        family: super::FAMILY,
        topic: Topic::Build,
        origin: chain.heading.origin.as_deref(),
        ..Claims::default()
    };
    let assessment = chain
        .assessment
        .insert(context.trust.assess(text, packets, &claims));
    let build = match build {
        Ok(build) if build.identity == *package => build,
        Ok(build) => {
            return unusable(&Fault::unusable(format!(
                "it is the header of {}",
                build.identity
            )));
        }
        Err(fault) => return unusable(&fault),
    };
    match build.algorithm() {
        Algorithm::Weak(name) if build.has_digests() => StepOutcome::Broken(Break::WeakDigest(
            format!("its header signs only the {name} of each file, which proves nothing"),
        )),
        Algorithm::Unknown(number) if build.has_digests() => unusable(&Fault::unusable(format!(
            "it uses the digest algorithm {number}, which distproof does not support"
        ))),
        _ if context.trust.voucher(assessment).is_none() => StepOutcome::NotReached,
        _ => match build.contents(context.by_sha512) {
            Ok(contents) => StepOutcome::Proves(Archive {
                digest: chain.sha256,
                signed: Checksums::exactly(chain.sha256, text.len() as u64),
                contents: contents.into(),
            }),
            Err(fault) => unusable(&fault),
        },
    }
}

fn follow_primary(
    chain: &mut Chain,
    link: &Link,
    repomd: &Repomd,
    context: &Context<'_>,
) -> Result<Step> {
    let voucher = chain
        .assessment
        .as_ref()
        .and_then(|assessment| context.trust.voucher(assessment));
    let read = |blob: &bundle::Location| -> Result<(Digest, _), Fault> {
        context
            .blobs
            .decompressed
            .spend(repomd.primary.size)
            .map_err(|_| Fault::Limit(limits::ALL_INDEXES))?;
        primary::read(blob, repomd, context.reader, context.names)
    };
    let outcome = match voucher
        .map(|_| context.blobs.check(link.sha256, read))
        .transpose()?
    {
        None => StepOutcome::NotReached,
        Some(Err(broken)) => StepOutcome::Broken(broken),
        Some(Ok(listed)) => {
            context.blobs.entries.spend(listed.len() as u64)?;
            chain.listed = listed;
            StepOutcome::Holds
        }
    };
    Ok(Step {
        kind: StepKind::Index,
        title: crate::messages::text::shortened(&repomd.primary_path, 200),
        sha256: link.sha256,
        parent: Some(0),
        package: None,
        outcome,
    })
}

fn unusable(fault: &Fault) -> StepOutcome {
    StepOutcome::Broken(Break::Unusable(fault.to_string()))
}
