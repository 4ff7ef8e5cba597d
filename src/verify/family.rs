//! What the verifier asks of a package family.

use std::cmp::Ordering;

use super::observation::PackageId;

/// The trusted part of a family. It is pure: it reads nothing but what it is given.
pub(crate) trait Prove: Sync {
    /// Its name in observations and manifests, which is also the type in its package URLs.
    fn name(&self) -> &'static str;

    /// The package URL. `vendor` is the repository's origin or, failing that, the distribution's name.
    fn purl(&self, package: &PackageId, vendor: Option<&str>) -> String;

    /// Orders two versions as the package manager does. `None` if either is no version.
    fn compare_versions(&self, left: &str, right: &str) -> Option<Ordering>;
}
