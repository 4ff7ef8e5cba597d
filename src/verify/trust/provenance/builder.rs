//! A builder of the policy: how it is recognised, and what it may vouch for.

use super::sigstore::{Certificate, TrustedRoot};
use crate::encoding::public_key::PublicKey;
use crate::verify::trust::pattern::{NamePattern, PathPattern, Spellings};

/// It has `paths`, `packages` or both.
#[derive(Debug, Clone)]
pub(crate) struct Builder {
    pub(crate) name: String,
    pub(crate) credential: Credential,
    pub(crate) paths: Vec<PathPattern>,
    pub(crate) packages: Vec<NamePattern>,
    /// Neither a package's lock nor an excuse for unpackaged files makes up for its provenance.
    pub(crate) is_required: bool,
    pub(crate) approved_by: Option<String>,
    pub(crate) reason: Option<String>,
}

#[derive(Debug, Clone)]
pub(crate) enum Credential {
    /// Any one of these signs.
    Keys(Vec<PublicKey>),
    Sigstore(Identity),
}

/// What a Sigstore certificate has to say. It has a repository, a name or both.
#[derive(Debug, Clone)]
pub(crate) struct Identity {
    pub(crate) issuer: String,
    pub(crate) repository: Option<String>,
    pub(crate) name: Option<NamePattern>,
    pub(crate) root: TrustedRoot,
}

impl Builder {
    /// Whether it may speak for a file that is no part of a package. The path is canonical.
    pub(crate) fn covers_file(&self, path: &[u8]) -> bool {
        let matches = |pattern: &PathPattern| pattern.matches(&Spellings::of(path));
        self.paths.iter().any(matches)
    }

    /// Whether it may speak for this canonical path of a wheel or an npm package.
    pub(crate) fn covers_package(&self, name: &str, path: &[u8]) -> bool {
        (self.packages.is_empty() || self.names_package(name))
            && (self.paths.is_empty() || self.covers_file(path))
    }

    pub(crate) fn names_package(&self, name: &str) -> bool {
        self.packages.iter().any(|pattern| pattern.matches(name))
    }
}

impl Identity {
    /// Any repository can call a shared workflow, and gets a certificate with that workflow's name.
    /// So a certificate that names a source counts only for a builder that names it too.
    pub(super) fn matches(&self, certificate: &Certificate) -> bool {
        let has_the_source = match (&self.repository, &certificate.source.repository) {
            (Some(approved), Some(found)) => approved.eq_ignore_ascii_case(found),
            (approved, found) => approved.is_none() && found.is_none(),
        };
        self.issuer == certificate.issuer
            && has_the_source
            && (self.name.iter()).all(|pattern| pattern.matches(&certificate.identity))
    }
}
