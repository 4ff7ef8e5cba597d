//! The verdict's account of a file, apart from the decision about it.

use super::{chains, provenance};
use crate::encoding::digest::Digest;
use crate::messages::text;
use crate::verify::observation::{self, DatabaseSum, Kind, Memory};
use crate::verify::proof::{Member, Shape};
use crate::verify::replay::binding::{Binding, Bound, what_it_is};
use crate::verify::replay::installation::Proof;
use crate::verify::replay::proofs::Proofs;
use crate::verify::verdict::{File, Layer, MemoryState, Status};

/// The facts of a file, before any judgement.
pub(in crate::verify::replay) fn describe(
    file: &observation::File,
    bound: &Bound<'_>,
    proofs: &Proofs<'_>,
) -> File {
    let compared = bound.binding.compared();
    let distribution = proofs.observation.roots[file.root].distribution.as_ref();
    let distribution = distribution.map(|distribution| distribution.id.as_str());
    let package = match (compared, bound.claimant) {
        (Some((proof, _)), _) => {
            let origin = proofs.chain(proof.chain()).heading.origin.as_deref();
            Some(chains::package(
                proof.family(),
                proof.package(),
                origin.or(distribution),
            ))
        }
        (None, Some(claimant)) => Some(chains::package(
            proofs.family(claimant),
            &claimant.identity,
            distribution,
        )),
        (None, None) => None,
    };
    let claimant = bound.claimant.filter(|claimant| {
        compared.is_none_or(|(proof, _)| proof.package().is_same_version(&claimant.identity))
    });
    // A copy elsewhere has the bytes that a builder made, and not its word.
    let endorsement = match bound.binding {
        Binding::Equal(proof, _) | Binding::Contradicted(proof, _) => proof.voucher().endorsement(),
        _ => None,
    };
    let memory = file.memory.map(|memory| match memory {
        Memory::Equal => MemoryState::Equal,
        Memory::NotCompared => MemoryState::NotCompared,
        Memory::Breakpoint(_) | Memory::Rewritten(_) | Memory::Differs(_) => MemoryState::Differs,
    });
    File {
        id: file.id,
        root: file.root,
        path: file.path.to_string(),
        path_hex: file.path.hex(),
        sha256: file.sha256,
        size: file.size,
        kind: (file.kind != Kind::Regular).then(|| file.kind.name().to_owned()),
        mode: file.mode,
        link_target: file.target.as_ref().map(ToString::to_string),
        code: file.is_code(),
        status: Status::Unverified,
        reason: None,
        detail: None,
        next_step: None,
        member: compared.map(|(_, member)| text::lossless(&member.name)),
        by_installer: compared
            .zip(file.sha256)
            .is_some_and(|((proof, _), sha256)| {
                proof
                    .archive()
                    .contents
                    .for_installer
                    .wrote
                    .contains(&sha256)
            }),
        source_package: claimant
            .and_then(|claimant| Some(text::shortened(claimant.source.as_ref()?, 200))),
        package,
        chain: compared.map(|(proof, _)| proof.chain()),
        lock: compared.and_then(|(proof, _)| {
            provenance::lock_of(proofs.chain(proof.chain()), proofs.trust.policy)
        }),
        attestation: endorsement.map(|endorsement| endorsement.attestation),
        builder: endorsement.map(|endorsement| endorsement.builder.name.clone()),
        layer: (proofs.observation.image.as_ref().zip(file.layer))
            .and_then(|(image, position)| Layer::of(image, position)),
        imported: file.imported,
        written_by: file.written_by.iter().map(ToString::to_string).collect(),
        memory: memory.map(|state| state.name().to_owned()),
        required: true,
        blocking: true,
        pin: None,
        excuse: None,
    }
}

/// How an entry differs from the regular member that contradicts it.
pub(in crate::verify::replay) fn difference(
    file: &observation::File,
    proof: Proof<'_>,
    member: &Member,
) -> String {
    let approved = if proof.voucher().is_a_signer() {
        "signed"
    } else {
        "locked"
    };
    if file.kind != Kind::Regular {
        return format!(
            "the {approved} archive has a regular file here, and this is {}",
            what_it_is(file)
        );
    }
    if let (Shape::Sha512(signed, _), Some(observed)) = (&member.shape, &file.sha512) {
        let (signed, observed) = (hex::encode(signed), text::shortened(observed, 128));
        return format!("the {approved} SHA-512 is {signed}, and the observed one is {observed}");
    }
    let describe = |sha256: Option<Digest>, size: Option<u64>| {
        let size = size
            .map(|size| format!(" ({size} bytes)"))
            .unwrap_or_default();
        format!(
            "{}{size}",
            sha256.map(|sha256| sha256.to_string()).unwrap_or_default()
        )
    };
    let (sha256, size) = member.bytes().unzip();
    let (signed, observed) = (describe(sha256, size), describe(file.sha256, file.size));
    let difference =
        format!("the {approved} SHA-256 is {signed}, and the observed one is {observed}");
    let (Some(DatabaseSum::Agrees), Some(manager)) =
        (file.database_sum, proof.family().package_manager())
    else {
        return difference;
    };
    format!(
        "{difference}. {}'s own {} agrees with the file, so the publisher may have republished \
         this version with other bytes; but whoever changed the file could have changed that sum \
         too",
        manager.name, manager.checksum
    )
}
