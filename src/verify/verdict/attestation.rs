//! A verdict's account of each attestation.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Publisher;
use crate::encoding::digest::Digest;

/// A signed statement about some files or archives.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Attestation {
    /// Its blob.
    pub sha256: Digest,
    /// The builders of the policy that vouch for its subjects. If there are none, the fields that
    /// quote it are its own claims.
    pub builders: Vec<Publisher>,
    /// Why no builder vouches.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
    /// What kind of statement it is. Absent for a signature over the file itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub predicate_type: Option<String>,
    /// The names of its first ten subjects.
    pub subjects: Vec<String>,
    /// If a builder's key signed: `sha256:` and the digest of that key in DER.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// That key's algorithm.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub algorithm: Option<String>,
    /// If a Sigstore certificate signed: who authenticated its holder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub issuer: Option<String>,
    /// That holder: a workflow, which may be a shared one, or an email address.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identity: Option<String>,
    /// When that certificate signed, by a log or a time-stamping authority.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, schemars(with = "Option<crate::schema::Time>"))]
    pub signed_at: Option<Timestamp>,
    /// The source repository. Like `commit` and `workflow`, it comes from the certificate if that
    /// names one, and is otherwise the statement's word.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repository: Option<String>,
    /// The commit that was built.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// The workflow that the repository ran.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workflow: Option<String>,
}

impl Attestation {
    /// " from REPOSITORY at commit COMMIT", as far as it says.
    pub(crate) fn origin(&self) -> String {
        let repository = self
            .repository
            .iter()
            .map(|address| format!(" from {address}"));
        let commit = self
            .commit
            .iter()
            .map(|commit| format!(" at commit {commit}"));
        repository.chain(commit).collect()
    }
}
