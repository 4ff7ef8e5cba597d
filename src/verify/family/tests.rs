//! A second family, as unlike the first as the seam allows. Its chain is one signed header that
//! lists a package's files, with no index, and its packages lie below prefixes.

#![allow(clippy::unwrap_used)]

use std::io::Read;

use sequoia_openpgp::cert::{Cert, CertBuilder};
use sequoia_openpgp::packet::signature::SignatureBuilder;
use sequoia_openpgp::serialize::SerializeInto;
use sequoia_openpgp::types::SignatureType;
use serde_json::json;

use super::*;
use crate::encoding::digest::Digest;
use crate::messages::error::ErrorKind;
use crate::resources::limits;
use crate::verify::bundle::{BLOBS, BlobKind, Bundle, Link};
use crate::verify::observation::{Claim, File, Root, SubjectKind};
use crate::verify::proof::reading::IsCancelled;
use crate::verify::proof::*;
use crate::verify::replay::{Options, Replay};
use crate::verify::trust::{BuiltIn, Claims, Packets, Policy};
use crate::verify::verdict::{StepKind, Verdict};

struct Toy(&'static str);

const HEADER: ArchiveFormat = ArchiveFormat {
    name: "header",
    unpack,
};

fn tool() -> PackageId {
    PackageId {
        name: "tool".into(),
        version: "1".into(),
        architecture: "any".into(),
    }
}

/// A header is a path and, after a space, the content of the one file.
fn unpack(header: &mut dyn Read, _: &Wanted, _: IsCancelled<'_>) -> Result<Contents, Fault> {
    let header = std::io::read_to_string(header)?;
    let (path, content) = header.split_once(' ').unwrap();
    let member = Member {
        name: path.as_bytes().into(),
        path: layout::canonical(path.as_bytes()).into(),
        shape: Shape::Regular(Digest::of(content.as_bytes()), content.len() as u64),
        mode: 0o644,
        role: Role::Fixed,
    };
    Ok(Contents::new(tool(), None, vec![member], Extent::Whole))
}

impl Prove for Toy {
    fn name(&self) -> &'static str {
        self.0
    }

    /// It hands over the archive whoever signed it, which must not be enough.
    fn follow(&self, links: &bundle::Chain, context: &Context<'_>) -> Result<Vec<Chain>> {
        let (blobs, sha256) = (context.blobs, links.links[0].sha256);
        let read = |link: &Link| {
            blobs
                .read(link.sha256, limits::METADATA, &blobs.metadata)
                .unwrap()
                .unwrap()
        };
        let (header, mut signatures) = (read(&links.links[0]), Packets::default());
        signatures.add(&read(&links.links[1])).unwrap();
        let claims = Claims {
            family: self.name(),
            ..Claims::default()
        };
        let archive = blobs.check(sha256, |blob| {
            let signed = Checksums::exactly(sha256, header.len() as u64);
            Ok((
                sha256,
                context
                    .reader
                    .archive(blob, &signed, &HEADER, &Wanted::Everything)?,
            ))
        })?;
        let step = Step {
            kind: StepKind::Archive,
            title: tool().to_string(),
            sha256,
            parent: None,
            package: Some(tool()),
            outcome: StepOutcome::Proves(archive.unwrap()),
        };
        Ok(vec![Chain {
            top: Top::Signatures,
            sha256,
            heading: Heading::default(),
            assessment: Some(context.trust.assess(&header, &signatures, &claims)),
            steps: vec![step],
            listed: Vec::new(),
        }])
    }

    fn allows_prefixes(&self) -> bool {
        true
    }

    fn purl(&self, package: &PackageId, _: Option<&str>) -> String {
        format!("pkg:{}/{}", self.0, package.name)
    }

    fn compare_versions(&self, _: &str, _: &str) -> Option<Ordering> {
        None
    }
}

fn new_key() -> Cert {
    let flags = sequoia_openpgp::types::KeyFlags::empty().set_signing();
    CertBuilder::new()
        .set_primary_key_flags(flags)
        .generate()
        .unwrap()
        .0
}

fn sign(key: &Cert, bytes: &[u8]) -> Vec<u8> {
    let mut pair = key
        .primary_key()
        .key()
        .clone()
        .parts_into_secret()
        .unwrap()
        .into_keypair()
        .unwrap();
    let signature = SignatureBuilder::new(SignatureType::Binary)
        .sign_message(&mut pair, bytes)
        .unwrap();
    sequoia_openpgp::Packet::from(signature).to_vec().unwrap()
}

/// Each file is its package's family and prefix, its path and its content. The bundle has one
/// header of the family `toy`, which ships `/main.py` with the content `good`.
fn judge(files: &[[&str; 4]], signer: &Cert, approved: &Cert) -> Result<Verdict> {
    let mut observation = Observation::empty(SubjectKind::Supplied, jiff::Timestamp::UNIX_EPOCH);
    observation.roots.push(Root::default());
    for (id, [family, prefix, path, content]) in files.iter().enumerate() {
        observation.packages.push(Package {
            family: Some((*family).to_owned()),
            prefix: Some(prefix.as_bytes().into()),
            ..Package::new(id, 0, tool())
        });
        observation.files.push(File {
            id,
            path: path.as_bytes().into(),
            sha256: Some(Digest::of(content.as_bytes())),
            claims: vec![Claim {
                package: id,
                ..Claim::default()
            }],
            ..File::default()
        });
    }
    let store = tempfile::tempdir().unwrap();
    std::fs::create_dir_all(store.path().join(BLOBS)).unwrap();
    let link = |kind, bytes: &[u8]| {
        std::fs::write(
            store.path().join(format!("{BLOBS}/{}", Digest::of(bytes))),
            bytes,
        )
        .unwrap();
        Link::new(kind, Digest::of(bytes))
    };
    let header = b"main.py good";
    let links = vec![
        Link {
            package: Some(tool()),
            ..link(BlobKind::Archive, header)
        },
        link(BlobKind::Signature, &sign(signer, header)),
    ];
    let chains = vec![bundle::Chain {
        family: "toy".into(),
        links,
    }];
    let bundle = Bundle::assemble(observation.to_json()?, Vec::new(), chains, Vec::new())?
        .with_store(store.path())?;

    let policy = format!(
        "version = 1\n[[publisher]]\nname = 'Toys'\nkeyring = 'key'\nfingerprints = ['{}']",
        approved.fingerprint()
    );
    let built_in = BuiltIn {
        signed_families: Vec::new(),
        read_lock: |_| None,
        policy: "",
        keyrings: Vec::new(),
    };
    let policy = Policy::read(policy, &|_, _| Ok(approved.to_vec().unwrap()), &built_in)?;
    let families = &Families(vec![&Toy("other"), &Toy("toy")]);
    let replay = Replay {
        bundle: &bundle,
        policy: &policy,
        options: &Options::default(),
        families,
        reader: &Direct,
    };
    let (observation, digest) = replay.observation()?;
    replay.judge(&observation, digest)
}

fn states(verdict: &Verdict) -> Vec<&str> {
    verdict
        .files
        .iter()
        .map(|file| file.reason.as_deref().unwrap_or(file.status.name()))
        .collect()
}

#[test]
fn one_signed_step_proves_a_package_below_each_of_its_prefixes() {
    let key = new_key();
    let files = [
        ["toy", "/srv/a", "/srv/a/main.py", "good"],
        ["toy", "/srv/b", "/srv/b/main.py", "evil"],
        ["toy", "/srv/c", "/srv/a/main.py", "good"],
        ["toy", "/srv/d", "/main.py", "good"],
    ];
    let verdict = judge(&files, &key, &key).unwrap();
    assert_eq!(
        states(&verdict),
        ["verified", "mismatch", "not-in-archive", "not-in-archive"]
    );
    assert_eq!(
        verdict.files[0].package.as_ref().unwrap().purl,
        "pkg:toy/tool"
    );
    let chain = &verdict.chains[0];
    assert_eq!(
        (chain.state.as_str(), chain.steps.len(), chain.indexes.len()),
        ("approved", 1, 0)
    );
}

#[test]
fn a_proof_never_speaks_for_another_familys_package() {
    let key = new_key();
    let files = [
        ["other", "/srv/a", "/srv/a/main.py", "good"],
        ["toy", "/srv/a", "/srv/a/main.py", "good"],
    ];
    assert_eq!(
        states(&judge(&files, &key, &key).unwrap()),
        ["version-not-available", "verified"]
    );
}

#[test]
fn a_family_cannot_approve_its_own_evidence() {
    let files = [["toy", "/srv/a", "/srv/a/main.py", "good"]];
    assert_eq!(
        states(&judge(&files, &new_key(), &new_key()).unwrap()),
        ["key-not-approved"]
    );
}

#[test]
fn an_unknown_family_needs_a_newer_release() {
    let key = new_key();
    let error = judge(&[["later", "/srv", "/srv/main.py", "good"]], &key, &key).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
}

#[test]
fn a_chain_keeps_its_spelling_in_json() {
    let digest = Digest::of(b"blob");
    let archive = json!({ "package": tool(), "sha256": digest });
    let index = json!({ "name": "n", "sha256": digest, "archives": [archive] });
    let link = json!({ "kind": "archive", "sha256": digest, "package": tool() });
    for chain in [
        json!({ "family": "a", "metadata": digest, "indexes": [] }),
        json!({ "family": "a", "metadata": digest, "signature": digest, "indexes": [index] }),
        json!({ "family": "a", "links": [link] }),
    ] {
        let read: bundle::Chain = serde_json::from_value(chain.clone()).unwrap();
        assert_eq!(serde_json::to_value(read).unwrap(), chain);
    }
    assert!(serde_json::from_value::<bundle::Chain>(json!({ "family": "a" })).is_err());
}
