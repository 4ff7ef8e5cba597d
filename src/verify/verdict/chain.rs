//! A verdict's account of each chain, with the decisions about it kept apart.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Package;
use crate::encoding::digest::Digest;

/// One signed text, and the indexes and archives that hang from it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Chain {
    /// The name of the package family.
    pub family: String,
    /// For people: the origin and the suite.
    pub title: String,
    /// Of the signed metadata file.
    pub sha256: Digest,
    /// `approved`, `not-approved`, `bad-signature`, `unusable`, `altered` or `missing`. Unless it
    /// is `approved`, the fields that quote the text are its own claims.
    pub state: String,
    /// The publisher that the text names.
    pub origin: Option<String>,
    /// The suite that the text names.
    pub suite: Option<String>,
    /// The release that the text names.
    pub codename: Option<String>,
    /// The date in the text.
    #[cfg_attr(test, schemars(with = "Option<crate::schema::Time>"))]
    pub date: Option<Timestamp>,
    /// The end of validity in the text.
    #[cfg_attr(test, schemars(with = "Option<crate::schema::Time>"))]
    pub valid_until: Option<Timestamp>,
    /// From `date` to the time of evaluation.
    pub age_seconds: Option<i64>,
    /// Every signature on the text.
    pub signers: Vec<Signer>,
    /// The publishers of the policy that vouch for the text.
    pub publishers: Vec<Publisher>,
    /// If the chain begins at a lock, and not at a signed text, that lock's position in
    /// [`Verdict::locks`](super::Verdict::locks).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lock: Option<usize>,
    /// If it begins at an attestation, that one's position in
    /// [`Verdict::attestations`](super::Verdict::attestations).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attestation: Option<usize>,
    /// Whether the purpose `current` accepts it, or would.
    pub current: bool,
    /// Whether it is the last metadata of a suite that the policy lists as frozen.
    #[serde(default, skip_serializing_if = "crate::encoding::json::is_false")]
    pub frozen: bool,
    /// Why it is not current.
    pub not_current: Vec<String>,
    /// The steps that are indexes, each with the archives that hang from it.
    pub indexes: Vec<Index>,
    /// Every piece of evidence in the chain. The first is the one that was signed.
    #[serde(default)]
    pub steps: Vec<Step>,
}

impl Chain {
    /// Whether what was signed is one package, and not a repository.
    pub(crate) fn is_of_one_package(&self) -> bool {
        self.steps
            .first()
            .is_some_and(|step| step.package.is_some())
    }
}

/// One piece of evidence. Each package family has its own number of steps from a signature to an
/// archive.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Step {
    /// What part it plays.
    pub kind: StepKind,
    /// For people: a repository's title, an index's path or a package's name.
    pub title: String,
    /// Its blob.
    pub sha256: Digest,
    /// The position in [`Chain::steps`] of the step that vouches for this one. It is always an
    /// earlier one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<usize>,
    /// The package whose files it describes, if it is the last step on its way.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub package: Option<Package>,
    /// Whether its bytes are the ones that were vouched for.
    pub state: StepState,
}

/// The part that a step plays in its chain.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum StepKind {
    /// A signed text.
    Metadata,
    /// A list of packages with their hashes.
    Index,
    /// A package with its files.
    Archive,
    /// A lock of the policy. It is no blob of the bundle.
    Lock,
    /// A builder's signed statement.
    Attestation,
}

/// Whether a step holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum StepState {
    /// Its bytes are the right ones.
    Intact,
    /// Its bytes may be the right ones, and they prove nothing.
    Unusable,
    /// Its bytes contradict their name or their signed hash.
    Altered,
    /// The bundle lacks it.
    Missing,
    /// It hangs from a step that does not hold, so it was not followed.
    NotReached,
}

impl StepKind {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Metadata => "metadata",
            Self::Index => "index",
            Self::Archive => "archive",
            Self::Lock => "lock",
            Self::Attestation => "attestation",
        }
    }
}

impl StepState {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Intact => "intact",
            Self::Unusable => "unusable",
            Self::Altered => "altered",
            Self::Missing => "missing",
            Self::NotReached => "not-reached",
        }
    }
}

/// One signature.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Signer {
    /// The key that the signature names: a fingerprint or a key id.
    pub issuer: String,
    /// `good`, `bad`, `unusable` or `unknown-key`.
    pub signature: String,
    /// The fingerprint of the primary key.
    pub primary: Option<String>,
    /// The fingerprint of the subkey, if one signed.
    pub subkey: Option<String>,
    /// The key's own claim about its owner.
    pub user_id: Option<String>,
    /// Key and hash algorithm.
    pub algorithm: String,
    /// The date that the signer gave the signature.
    #[cfg_attr(test, schemars(with = "Option<crate::schema::Time>"))]
    pub created: Option<Timestamp>,
    /// When the key expires.
    #[cfg_attr(test, schemars(with = "Option<crate::schema::Time>"))]
    pub key_expires: Option<Timestamp>,
    /// Where the key material came from: `policy` or `bundle`.
    pub key_source: Option<String>,
    /// Whether the policy names the primary key.
    pub approved: bool,
    /// Whether the signature counts towards a publisher that vouches.
    pub counted: bool,
}

/// A publisher or a builder of the policy.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Publisher {
    /// As the policy calls it.
    pub name: String,
    /// Whether its keys came with distproof.
    pub built_in: bool,
    /// Whether the policy lets its chains have a SHA-1 link.
    #[serde(default, skip_serializing_if = "crate::encoding::json::is_false")]
    pub allow_sha1: bool,
    /// Who approved it, by the policy's account.
    pub approved_by: Option<String>,
    /// Why.
    pub reason: Option<String>,
}

/// A package index.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Index {
    /// Its path in the signed text.
    pub name: String,
    /// Its blob.
    pub sha256: Digest,
    /// `intact`, `unusable`, `altered`, `missing`, or `not-reached` below a link that does not
    /// hold.
    pub state: String,
    /// The retained archives.
    pub archives: Vec<Archive>,
}

/// A package archive.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Archive {
    /// What it was retained as.
    pub package: Package,
    /// Its blob.
    pub sha256: Digest,
    /// As for [`Index::state`].
    pub state: String,
}
