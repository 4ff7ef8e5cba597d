//! Examining one package file or index, and keeping it.

use std::collections::HashSet;
use std::io::Read;
use std::path::Path;

use rayon::prelude::*;

use super::{Holdings, PackageOrIndex};
use crate::family::apk::prove::FAMILY;
use crate::family::apk::prove::index::Index;
use crate::family::apk::prove::package::Head;
use crate::messages::error::Result;
use crate::resources::limits::{self, Capped};
use crate::retain::{Found, Request, Retained};
use crate::verify::bundle::{BlobKind, Chain, Link};
use crate::verify::observation::PackageId;
use crate::verify::trust::{Assessment, Check, Fingerprint, Signature, Trust};

pub(super) struct PackageFile {
    pub(super) found: Found,
    pub(super) head: Head,
    pub(super) checksum: String,
    pub(super) assessment: Assessment,
}

pub(super) struct IndexFile {
    pub(super) found: Found,
    pub(super) index: Index,
    pub(super) checksums: HashSet<String>,
}

pub(super) enum Examined {
    Package(Box<PackageFile>),
    Index(Box<IndexFile>),
    /// A build's checksum, and what is wrong with its file.
    Damaged(String, String),
}

/// Keeps every sound package and every signed index among the loose files.
pub(super) fn keep_all(
    holdings: Holdings<'_>,
    trust: &Trust<'_>,
    request: &Request<'_>,
) -> Result<Retained> {
    let keep = |path: &Path| {
        let found = Found::named(path);
        let examined = match Head::read(found.open().ok()?) {
            Ok(head) => examine_package(found, head, trust),
            Err(_) => examine_index(found, &HashSet::new(), trust, request)?,
        };
        let (link, assessment) = match examined {
            Examined::Package(file) => (
                package_link(&file.head.identity, &file, &holdings),
                file.assessment,
            ),
            Examined::Index(file) => (index_link(&file, &holdings), file.index.assessment),
            Examined::Damaged(_, why) => {
                request
                    .progress
                    .notice(&format!("left out {}: {why}", path.display()));
                return None;
            }
        };
        Some(link.map(|link| (chain(link), signers_of(&assessment))))
    };
    let kept: Vec<_> = holdings
        .loose(PackageOrIndex)
        .into_par_iter()
        .filter_map(keep)
        .collect::<Result<_>>()?;
    let (chains, signers): (Vec<Chain>, Vec<_>) = kept.into_iter().unzip();
    holdings.finish(
        chains,
        Vec::new(),
        &signers.into_iter().flatten().collect(),
        trust.keys(),
    )
}

pub(super) fn examine_package(found: Found, head: Head, trust: &Trust<'_>) -> Examined {
    let (checksum, assessment) = (head.checksum(), head.assess(trust));
    // What was kept before has been checked. With a bad signature the data does not matter.
    let needs_check = matches!(found, Found::File { .. }) && assessment.approval.forgery.is_none();
    match needs_check.then(|| head.check_data(&found)) {
        Some(Err(fault)) => Examined::Damaged(
            checksum,
            format!("its package file was damaged: of its data, {fault}"),
        ),
        _ => Examined::Package(Box::new(PackageFile {
            found,
            head,
            checksum,
            assessment,
        })),
    }
}

pub(super) fn examine_index(
    found: Found,
    names: &HashSet<&str>,
    trust: &Trust<'_>,
    request: &Request<'_>,
) -> Option<Examined> {
    let mut bytes = Vec::new();
    Capped::new(found.open().ok()?, limits::ALL_METADATA)
        .read_to_end(&mut bytes)
        .ok()?;
    let index = Index::read(&bytes, &found, trust, request.reader, names).ok()?;
    if index
        .assessment
        .signatures
        .iter()
        .any(|signature| matches!(signature.check, Check::Bad(_)))
    {
        request.progress.notice(&format!(
            "left out {}: it is not what its key signed",
            found.path().display()
        ));
        return None;
    }
    Some(Examined::Index(Box::new(IndexFile {
        checksums: index
            .listed
            .iter()
            .filter_map(|listed| listed.variant.clone())
            .collect(),
        found,
        index,
    })))
}

pub(super) fn package_link(
    identity: &PackageId,
    file: &PackageFile,
    holdings: &Holdings<'_>,
) -> Result<Link> {
    let sha256 = holdings.keep(BlobKind::Archive, &file.found)?;
    Ok(Link {
        package: Some(identity.clone()),
        ..Link::new(BlobKind::Archive, sha256)
    })
}

pub(super) fn index_link(file: &IndexFile, holdings: &Holdings<'_>) -> Result<Link> {
    Ok(Link::new(
        BlobKind::Index,
        holdings.keep(BlobKind::Index, &file.found)?,
    ))
}

pub(super) fn chain(top: Link) -> Chain {
    Chain {
        family: FAMILY.to_owned(),
        links: vec![top],
    }
}

pub(super) fn signers_of(assessment: &Assessment) -> Vec<Fingerprint> {
    let keys = assessment.signatures.iter().filter_map(Signature::key);
    keys.map(|key| key.primary.clone()).collect()
}
