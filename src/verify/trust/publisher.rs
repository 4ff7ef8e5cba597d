//! A publisher of the policy. [`approval`](super::approval) and [`voucher`](super::voucher) apply it.

use std::collections::{BTreeMap, BTreeSet};

use super::Fingerprint;
use super::frozen::LastSigned;
use super::pattern::{NamePattern, PathPattern};

/// Keys, and what they may vouch for. An empty scope does not restrict.
#[derive(Debug, Clone)]
pub(crate) struct Publisher {
    pub(crate) name: String,
    pub(crate) fingerprints: BTreeSet<Fingerprint>,
    pub(crate) families: Vec<&'static str>,
    pub(crate) origins: Vec<NamePattern>,
    pub(crate) suites: Vec<NamePattern>,
    pub(crate) packages: Vec<NamePattern>,
    pub(crate) paths: Vec<PathPattern>,
    /// The systems that its packages are built for. If this is empty, the repository's origin says.
    pub(crate) builds_for: Vec<NamePattern>,
    /// By the suite's name in lower case.
    pub(crate) frozen: BTreeMap<String, LastSigned>,
    pub(crate) min_signatures: usize,
    pub(crate) allow_weak: bool,
    pub(crate) allow_sha1: bool,
    pub(crate) approved_by: Option<String>,
    pub(crate) reason: Option<String>,
    /// Its keys came with this program.
    pub(crate) built_in: bool,
}
