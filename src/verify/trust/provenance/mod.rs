//! Whether an approved builder vouches for some bytes. An attestation counts for a builder if the
//! builder signed it ([`signed`], [`sigstore`]), and if what it says is provenance ([`statement`]).

mod builder;
mod crypto;
mod signed;
mod sigstore;
mod statement;
pub(super) mod tables;
mod unpacked;

use std::collections::HashMap;
use std::sync::Arc;

pub(crate) use self::builder::{Builder, Credential};
use self::signed::Signed;
pub(crate) use self::signed::Signer;
pub(crate) use self::statement::{Hash, Subject};
use self::statement::{Source, Statement};
pub(crate) use self::unpacked::{ArchiveApproval, ArchiveRule};
use super::{Objection, Trust};
use crate::encoding::digest::Digest;
use crate::verify::code::Code;

/// One attestation, as a policy judges it. Only [`Trust::examine`] makes one.
#[derive(Debug, Clone)]
pub(crate) struct Attestation {
    /// Of its blob.
    pub(crate) sha256: Digest,
    /// What it says. Unless a builder vouches for it, that is anybody's word.
    pub(crate) statement: Statement,
    /// Set if a signature on it holds, whether the policy approves the signer or not.
    pub(crate) signer: Option<Signer>,
    /// The positions in the policy of the builders that vouch for its subjects, or why none does.
    builders: Result<Vec<usize>, Objection>,
}

/// The attestations that came with the evidence.
#[derive(Default)]
pub(super) struct Attestations {
    all: Vec<Attestation>,
    /// Positions in `all`.
    by_subject: HashMap<Hash, Vec<usize>>,
}

/// A builder's word for the subjects of one attestation. Only this file can make one.
#[derive(Clone, Copy)]
pub(crate) struct Endorsement<'a> {
    /// A position in [`Trust::attestations`].
    pub(crate) attestation: usize,
    pub(crate) builder: &'a Builder,
    role: Role,
}

/// What an attestation's subject is taken as.
#[derive(Clone, Copy)]
pub(super) enum Role {
    /// A wheel or an npm package, which has a name.
    Package,
    /// A file, or an archive that was unpacked by hand.
    Files,
}

impl<'a> Trust<'a> {
    /// Judges a DSSE envelope or a Sigstore bundle.
    pub(crate) fn examine(&self, bytes: &[u8]) -> Attestation {
        let sha256 = Digest::of(bytes);
        let signed = match Signed::read(bytes) {
            Ok(signed) => signed,
            Err(why) => return Attestation::unusable(sha256, why),
        };

        // 1. Which builders signed it, with a key or an identity that is not revoked?
        let (signer, signers) = signed.signers(self.policy, self.at);

        // 2. Does it say that they built or published its subjects?
        let builders = signers.and_then(|builders| match &signed.statement.flaw {
            Some(flaw) => Err(Objection::new(Code::NotProvenance, flaw)),
            None => Ok(builders),
        });
        Attestation {
            sha256,
            statement: signed.statement,
            signer,
            builders,
        }
    }

    pub(crate) fn supply_attestations(&mut self, all: Vec<Attestation>) {
        let mut by_subject: HashMap<Hash, Vec<usize>> = HashMap::new();
        for (position, attestation) in all.iter().enumerate() {
            for subject in &attestation.statement.subjects {
                let naming = by_subject.entry(subject.hash.clone()).or_default();
                naming.extend((naming.last() != Some(&position)).then_some(position));
            }
        }
        self.attestations = Arc::new(Attestations { all, by_subject });
    }

    pub(crate) fn attestations(&self) -> &[Attestation] {
        &self.attestations.all
    }

    /// The positions of the attestations that name bytes with these hashes, whoever signed them.
    pub(crate) fn naming(&self, sha256: Digest, sha512: Option<&[u8]>) -> Vec<usize> {
        let hashes = Hash::both(sha256, sha512);
        hashes
            .flat_map(|hash| self.naming_hash(&hash))
            .copied()
            .collect()
    }

    pub(crate) fn naming_hash(&self, hash: &Hash) -> &[usize] {
        let naming = self.attestations.by_subject.get(hash);
        naming.map_or(&[], Vec::as_slice)
    }

    /// One for each builder that vouches for any of these attestations.
    pub(super) fn endorsements(&self, attestations: &[usize], role: Role) -> Vec<Endorsement<'a>> {
        let builders = 0..self.policy.builders.len();
        builders
            .filter_map(|builder| self.endorsement_by(builder, attestations))
            .map(|endorsement| Endorsement {
                role,
                ..endorsement
            })
            .collect()
    }

    /// By the builder at this position in the policy, for files that are no part of a package.
    pub(crate) fn endorsement_by(
        &self,
        builder: usize,
        attestations: &[usize],
    ) -> Option<Endorsement<'a>> {
        let is_its_own = |position: &&usize| {
            let attestation = self.attestations().get(**position);
            attestation.is_some_and(|attestation| attestation.builders().contains(&builder))
        };
        Some(Endorsement {
            attestation: *attestations.iter().find(is_its_own)?,
            builder: self.policy.builders.get(builder)?,
            role: Role::Files,
        })
    }
}

impl Attestation {
    /// What some bytes claim to be about, with no signature checked.
    pub(crate) fn claimed_subjects(bytes: &[u8]) -> Result<Vec<Subject>, String> {
        Ok(Signed::read(bytes)?.statement.subjects)
    }

    fn unusable(sha256: Digest, why: String) -> Self {
        Self {
            sha256,
            statement: Statement::default(),
            signer: None,
            builders: Err(Objection::new(Code::AttestationUnusable, why)),
        }
    }

    /// The positions in the policy of the builders that vouch for its subjects.
    pub(crate) fn builders(&self) -> &[usize] {
        self.builders.as_deref().unwrap_or_default()
    }

    /// Why no builder vouches.
    pub(crate) fn refusal(&self) -> Option<&Objection> {
        self.builders.as_ref().err()
    }

    /// The name that it gives to an archive with these hashes, if the rule allows that name.
    pub(crate) fn name_for(&self, hashes: &[Hash], rule: &ArchiveRule) -> Option<&str> {
        let subjects = self.statement.subjects.iter();
        let mut names = subjects
            .filter(|subject| hashes.contains(&subject.hash))
            .map(|subject| subject.name.as_str());
        names.find(|name| rule.allows_name(name))
    }

    /// What a certificate says outranks the statement, which the build itself wrote.
    pub(crate) fn source(&self) -> &Source {
        match &self.signer {
            Some(Signer::Certificate(certificate)) if certificate.source.repository.is_some() => {
                &certificate.source
            }
            _ => &self.statement.source,
        }
    }
}

impl Endorsement<'_> {
    /// Whether the builder may speak for this canonical path of the subject.
    pub(super) fn covers(self, package: &str, path: &[u8]) -> bool {
        match self.role {
            Role::Package => self.builder.covers_package(package, path),
            Role::Files => self.builder.covers_file(path),
        }
    }
}
