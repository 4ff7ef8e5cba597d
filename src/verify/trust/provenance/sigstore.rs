//! Checking a Sigstore bundle against a trusted root, offline.

use std::fmt;
use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use sigstore_verify::crypto::CertificateInfo;
use sigstore_verify::types::{ArtifactDigest, Bundle, HashAlgorithm, SignatureContent};
use sigstore_verify::{VerificationPolicy, Verifier, trust_root};

use super::signed::Message;
use super::{Hash, Source, crypto};
use crate::encoding::digest::Digest;
use crate::messages::text;

pub(super) const GITHUB_ISSUER: &str = "https://token.actions.githubusercontent.com";
pub(super) const GITHUB: &str = "https://github.com";

/// The authorities and logs of one Sigstore instance.
#[derive(Clone)]
pub(crate) struct TrustedRoot {
    /// Of its text.
    pub(crate) digest: Digest,
    pub(crate) is_built_in: bool,
    /// A private instance may keep no log. Its time stamps then say when a certificate signed.
    pub(crate) has_logs: bool,
    verifier: Arc<Verifier>,
}

/// What the authority certified of a signer.
#[derive(Debug, Clone)]
pub(crate) struct Certificate {
    pub(crate) issuer: String,
    /// An email address, or the workflow that held the key.
    pub(crate) identity: String,
    pub(crate) source: Source,
    /// By a log or a time-stamping authority of the root.
    pub(crate) signed_at: Timestamp,
}

impl TrustedRoot {
    pub(super) const PUBLIC_TEXT: &str = trust_root::SIGSTORE_PRODUCTION_TRUSTED_ROOT;

    /// That of Sigstore's public instance.
    pub(super) fn public() -> Result<Self, String> {
        static PUBLIC: LazyLock<Result<TrustedRoot, String>> =
            LazyLock::new(|| TrustedRoot::parse(TrustedRoot::PUBLIC_TEXT));
        PUBLIC.clone()
    }

    pub(super) fn parse(text: &str) -> Result<Self, String> {
        crypto::install();
        let root = trust_root::TrustedRoot::from_json(text).map_err(in_short)?;
        Ok(Self {
            digest: Digest::of(text.as_bytes()),
            is_built_in: text == Self::PUBLIC_TEXT,
            has_logs: !root.tlogs.is_empty() || !root.ctlogs.is_empty(),
            verifier: Arc::new(Verifier::new(&root).map_err(in_short)?),
        })
    }

    /// The certificate that signed `message`. `subject` is any file that the message names.
    pub(super) fn verify(
        &self,
        bundle: &str,
        message: &Message,
        subject: &Hash,
        at: Timestamp,
    ) -> Result<Certificate, String> {
        let refused = |why: String| format!("Sigstore's checks refuse it ({why})");
        let bundle = Bundle::from_json(bundle)
            .map_err(in_short)
            .map_err(refused)?;

        // 1. What the crate is about to check is what this program has read.
        let is_the_message = match (&bundle.content, message) {
            (SignatureContent::DsseEnvelope(envelope), Message::Envelope(read)) => {
                envelope.pae() == *read
            }
            (SignatureContent::MessageSignature(_), Message::File(read)) => read == subject,
            _ => false,
        };
        if !is_the_message {
            return Err("its content can be read in two ways".to_owned());
        }

        // 2. The signature, the certificate's chain and the logs hold. Whose certificate it is, is
        // for each builder to judge.
        let subject = match subject {
            Hash::Sha256(hash) => {
                ArtifactDigest::new(HashAlgorithm::Sha2256, hash.bytes().to_vec())
            }
            Hash::Sha512(hash) => ArtifactDigest::new(HashAlgorithm::Sha2512, hash.clone()),
        };
        let checks = match self.has_logs {
            true => VerificationPolicy::any_identity(),
            false => VerificationPolicy::any_identity()
                .skip_tlog_unsafe()
                .skip_sct(),
        };
        let verified = self
            .verifier
            .verify(subject.map_err(in_short)?, &bundle, &checks);
        let verified = verified.map_err(in_short).map_err(refused)?;

        // 3. The crate refuses times after the machine's clock. Refusing those after the time of
        // evaluation too keeps that clock from deciding.
        let times = verified.verified_timestamps().iter().copied();
        let signed_at = times.max().ok_or("nobody vouches for its time")?;
        if signed_at > at {
            return Err(format!(
                "it was signed at {signed_at}, after the time of evaluation; to count it, replay \
                 with a later --at"
            ));
        }
        let certificate = verified.certificate();
        certificate
            .and_then(|certificate| Certificate::read(certificate, signed_at, self))
            .ok_or_else(|| "its certificate names no issuer or no identity".to_owned())
    }
}

impl Certificate {
    /// Certificates from before 2023 have GitHub's claims in older fields.
    fn read(
        certificate: &CertificateInfo,
        signed_at: Timestamp,
        root: &TrustedRoot,
    ) -> Option<Self> {
        let (issuer, claims) = (certificate.issuer.clone()?, &certificate.ci_claims);
        let identity = certificate.identity.as_ref()?.to_string();
        let older = &claims.deprecated_github;
        let on_github = (older.workflow_repository.as_ref()).map(|name| match issuer.as_str() {
            GITHUB_ISSUER => format!("{GITHUB}/{name}"),
            _ => name.clone(),
        });
        // The public authority states the source. A private one may state only the workflow.
        let of_workflow = (identity.split_once("/.github/workflows/"))
            .filter(|_| !root.is_built_in && issuer == GITHUB_ISSUER)
            .map(|(home, _)| home.to_owned());
        let repository = claims
            .source_repository_uri
            .clone()
            .or(on_github)
            .or(of_workflow);
        let own_workflow = repository.as_ref().map(|_| identity.clone());
        let source = Source {
            repository,
            commit: (claims.source_repository_digest.clone()).or(older.workflow_sha.clone()),
            workflow: claims.build_config_uri.clone().or(own_workflow),
        };
        Some(Self {
            issuer,
            identity,
            source,
            signed_at,
        })
    }
}

fn in_short(error: impl fmt::Display) -> String {
    text::shortened(&error.to_string(), 300)
}

impl fmt::Display for Certificate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, with the issuer {}", self.identity, self.issuer)?;
        let mut repository = self.source.repository.iter();
        repository.try_for_each(|repository| write!(f, " and the repository {repository}"))
    }
}

impl fmt::Debug for TrustedRoot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TrustedRoot({})", self.digest)
    }
}
