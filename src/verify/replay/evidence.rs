//! Handing each chain of the manifest to its family, and checking every blob that is left over.

use std::collections::HashSet;

use rayon::prelude::*;

use super::installation::Installation;
use super::{Replay, currency};
use crate::encoding::digest::Digest;
use crate::messages::error::Result;
use crate::resources::limits::{self, Budget};
use crate::verify::bundle::{self, BlobKind, Gap};
use crate::verify::family::{Context, Families, Prove};
use crate::verify::observation::Observation;
use crate::verify::proof::{Blobs, Break, Chain, WantedMembers};
use crate::verify::trust::{Attestation, Keyring, Signature, Trust};

/// All that a bundle's blobs turned out to be.
pub(super) struct Evidence<'a> {
    pub(super) families: &'a Families,
    /// Beside each package of the observation, its family.
    pub(super) package_families: Vec<&'static dyn Prove>,
    pub(super) chains: Vec<(&'static dyn Prove, Chain)>,
    pub(super) archives: Vec<Installation<'a>>,
    /// Why `retain` kept nothing for some packages.
    pub(super) gaps: Vec<(&'static dyn Prove, &'a Gap)>,
    /// Named by the manifest and not there.
    pub(super) missing: Vec<(Digest, BlobKind)>,
    /// Contradicting their names, and on no chain that reached them.
    pub(super) altered: Vec<Altered>,
    pub(super) relies_on_cache: bool,
    /// The families that the policy would have to ask for, and does not.
    pub(super) unasked: Vec<&'static str>,
}

/// A blob's name, its role if the manifest gives one, and how it contradicts that name.
type Altered = (Digest, Option<BlobKind>, String);

/// The chains, before their archives are put where the subject has them.
pub(super) struct Followed {
    pub(super) chains: Vec<(&'static dyn Prove, Chain)>,
    altered: Vec<Altered>,
}

impl Followed {
    /// Also gives `trust` the bundle's keys and attestations.
    pub(super) fn of(
        replay: &Replay<'_>,
        observation: &Observation,
        trust: &mut Trust<'_>,
    ) -> Result<Self> {
        let (bundle, families) = (replay.bundle, replay.families);
        let (manifest, blobs) = (&bundle.manifest, Blobs::new(bundle));
        let (keys, mut altered) = read_keys(manifest, &blobs)?;
        trust.supply(&keys);
        let attestations = read_attestations(manifest, &blobs, trust, &mut altered)?;
        trust.supply_attestations(attestations);

        let observed = observation
            .packages
            .iter()
            .map(|package| package.identity.name.as_str());
        let names: HashSet<&str> = bundle.package_names().chain(observed).collect();
        let wanted = WantedMembers::of(observation);
        let files = observation.files.iter();
        let by_sha512 = files.filter_map(|file| file.sha512.as_deref().zip(file.sha256));
        let context = Context {
            observation,
            by_sha512: &by_sha512.collect(),
            blobs: &blobs,
            trust,
            reader: replay.reader,
            names: &names,
            wanted: &wanted,
        };
        let follow = |links: &bundle::Chain| {
            let family = families.named(Some(&links.family))?;
            let followed = family.follow(links, &context)?.into_iter();
            Ok(followed.map(move |chain| (family, chain)))
        };
        let chains: Vec<_> = manifest
            .chains
            .par_iter()
            .map(follow)
            .collect::<Result<_>>()?;
        let mut chains: Vec<_> = chains.into_iter().flatten().collect();
        for family in &families.0 {
            let followed = family.follow_attestations(&context)?.into_iter();
            chains.extend(followed.map(|chain| (*family, chain)));
        }
        currency::count_frozen_suites_as_maintained(&mut chains, trust);
        currency::count_listed_builds_as_current(&mut chains);
        altered.extend(blobs.sweep()?);
        Ok(Self { chains, altered })
    }
}

impl<'a> Evidence<'a> {
    pub(super) fn new(
        Followed { chains, altered }: Followed,
        replay: &Replay<'a>,
        observation: &'a Observation,
        trust: &Trust<'_>,
    ) -> Result<Self> {
        let (bundle, families) = (replay.bundle, replay.families);
        let package_families = families.of_each(observation)?;
        let gaps = bundle.manifest.gaps.iter();
        let gaps = gaps.map(|gap| Ok((families.named(gap.family.as_deref())?, gap)));
        let mut missing = bundle.manifest.named_blobs();
        missing.retain(|name, _| !bundle.blobs().contains_key(name));
        Ok(Self {
            families,
            unasked: unasked(families, &chains, trust),
            archives: Installation::all(&chains, observation, &package_families)?,
            package_families,
            chains,
            gaps: gaps.collect::<Result<_>>()?,
            missing: missing.into_iter().collect(),
            altered,
            relies_on_cache: replay.reader.relies_on_cache(),
        })
    }
}

/// One that is missing or altered is left out, and has a finding of its own.
fn read_attestations(
    manifest: &bundle::Manifest,
    blobs: &Blobs<'_>,
    trust: &Trust<'_>,
    altered: &mut Vec<Altered>,
) -> Result<Vec<Attestation>> {
    let examine = |blob: &&bundle::Blob| {
        let read = blobs.read(blob.sha256, limits::METADATA, &blobs.metadata)?;
        Ok((blob.sha256, read.map(|bytes| trust.examine(&bytes))))
    };
    let listed = Vec::from_iter(manifest.blobs_of(BlobKind::Attestation));
    let mut attestations = Vec::new();
    for (name, read) in listed.par_iter().map(examine).collect::<Result<Vec<_>>>()? {
        match read {
            Ok(attestation) => attestations.push(attestation),
            Err(Break::Altered(why)) => altered.push((name, Some(BlobKind::Attestation), why)),
            Err(Break::Missing | Break::Unusable(_) | Break::WeakDigest(_)) => {}
        }
    }
    Ok(attestations)
}

/// The keys that came with the bundle. They approve nothing.
fn read_keys(manifest: &bundle::Manifest, blobs: &Blobs<'_>) -> Result<(Keyring, Vec<Altered>)> {
    let (mut keys, mut altered) = (Keyring::default(), Vec::new());
    let (bytes, packets) = (
        Budget::new(limits::BUNDLE_KEYS),
        Budget::new(limits::BUNDLE_KEY_PACKETS),
    );
    for blob in manifest.blobs_of(BlobKind::Key) {
        match blobs.read(blob.sha256, limits::BUNDLE_KEYS, &bytes)? {
            // A blob that is no key supplies none, and a signature that needed it says so.
            Ok(bytes) => drop(keys.add_within(&bytes, &packets)),
            Err(Break::Altered(why)) => altered.push((blob.sha256, Some(BlobKind::Key), why)),
            Err(Break::Missing | Break::Unusable(_) | Break::WeakDigest(_)) => {}
        }
    }
    // This fails if the keys passed their limit.
    packets.spend(0)?;
    Ok((keys, altered))
}

/// Empty if the policy accepts no unpackaged file, since asking then changes nothing.
fn unasked(
    families: &Families,
    chains: &[(&dyn Prove, Chain)],
    trust: &Trust<'_>,
) -> Vec<&'static str> {
    let is_signed_by_a_publisher = |family: &str| {
        let own = chains.iter().filter(|(own, _)| own.name() == family);
        let assessments = own.filter_map(|(_, chain)| chain.assessment.as_ref());
        let mut keys = assessments
            .flat_map(|assessment| &assessment.signatures)
            .filter_map(Signature::key);
        keys.any(|key| trust.policy.names_key(&key.primary))
    };
    let policy = trust.policy;
    if policy.pins.is_empty() && policy.excuses.is_empty() && policy.locks.is_empty() {
        return Vec::new();
    }
    let optional = families
        .0
        .iter()
        .filter(|family| family.must_be_asked_for());
    optional
        .map(|family| family.name())
        .filter(|family| !policy.names_family(family) && !is_signed_by_a_publisher(family))
        .collect()
}
