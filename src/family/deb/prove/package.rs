//! Names, versions and vendors of Debian packages.

use std::cmp::Ordering;

use packageurl::PackageUrl;

use super::stanza::Stanza;
use crate::resources::limits;
use crate::verify::observation::PackageId;

/// The architecture of a package that runs on any.
pub(crate) const ANY_ARCHITECTURE: &str = "all";

/// Reads name, version and architecture as dpkg records them.
pub(crate) fn identity(stanza: Stanza<'_>) -> Option<PackageId> {
    let field = |name: &str| {
        stanza
            .text(name)
            .filter(|value| limits::NAME.check(value.len()).is_ok())
    };
    Some(normalised(
        field("Package")?,
        field("Version")?,
        field("Architecture")?,
    ))
}

/// dpkg lowers the case of a name and drops an epoch of zero.
pub(crate) fn normalised(name: &str, version: &str, architecture: &str) -> PackageId {
    PackageId {
        name: name.to_ascii_lowercase(),
        version: version
            .strip_prefix("0:")
            .filter(|rest| !rest.contains(':'))
            .unwrap_or(version)
            .to_owned(),
        architecture: architecture.to_owned(),
    }
}

/// `None` if either is no Debian version.
pub(crate) fn compare_versions(left: &str, right: &str) -> Option<Ordering> {
    Some(
        left.parse::<debversion::Version>()
            .ok()?
            .cmp(&right.parse().ok()?),
    )
}

/// The architecture that an index's path names; a flat repository's names none.
pub(crate) fn index_architecture(index: &str) -> Option<&str> {
    index.rsplit('/').nth(1)?.strip_prefix("binary-")
}

/// The build of an architecture for newer processors, such as `amd64v3`.
pub(crate) fn variant(stanza: Stanza<'_>) -> Option<String> {
    stanza
        .text("Architecture-Variant")
        .filter(|name| limits::NAME.check(name.len()).is_ok())
        .map(str::to_owned)
}

/// An origin as a package URL's namespace.
fn vendor(origin: &str) -> String {
    let origin = origin.to_ascii_lowercase();
    let words: Vec<&str> = origin
        .split(|character: char| !character.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    super::builds::distribution_of_origin(&origin).map_or_else(|| words.join("-"), str::to_owned)
}

/// The package URL; `origin` is the repository's, or failing that the distribution's name.
pub(crate) fn purl(package: &PackageId, origin: Option<&str>) -> String {
    let vendor = origin.map(vendor).filter(|vendor| !vendor.is_empty());
    let build = || {
        let mut purl = PackageUrl::new(super::FAMILY, &package.name)?;
        purl.with_namespace(vendor.as_deref().unwrap_or("debian"))?;
        purl.with_version(&package.version)?;
        purl.add_qualifier("arch", &package.architecture)?;
        Ok::<_, packageurl::Error>(purl.to_string())
    };
    // Only a damaged observation has a package that no URL can name.
    build().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_purl_keeps_the_epoch_and_escapes_the_plus() {
        let package = normalised("attr", "1:2.4.47-2+b1", "amd64");
        assert_eq!(
            purl(&package, Some("Debian Backports")),
            "pkg:deb/debian/attr@1:2.4.47-2%2Bb1?arch=amd64"
        );
    }

    #[test]
    fn versions_compare_as_in_dpkg() {
        assert_eq!(compare_versions("1.0~rc1", "1.0"), Some(Ordering::Less));
        assert_eq!(compare_versions("1:0.1", "9"), Some(Ordering::Greater));
        assert_eq!(
            compare_versions("1.99999999999999999999999", "1.9"),
            Some(Ordering::Greater)
        );
        assert_eq!(compare_versions("not a version", "1"), None);
    }
}
