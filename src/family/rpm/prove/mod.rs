//! RPM's chain: key -> header -> member. The header has each file's digest, so no archive is needed.
//!
//! A header names no repository and never expires. A second kind of chain, `repomd.xml` ->
//! `primary.xml`, proves no file, and shows which builds are current.

mod build;
mod chain;
pub(super) mod header;
pub(super) mod primary;
pub(super) mod repomd;
mod version;

use std::cmp::Ordering;

use packageurl::PackageUrl;

pub(super) use self::build::{Algorithm, Build, ListedFile};
pub(super) use self::chain::SignedText;
use super::Rpm;
use crate::messages::error::Result;
use crate::verify::bundle;
use crate::verify::family::{Context, PackageManager, Prove, Situation};
use crate::verify::observation::{Package, PackageId};
use crate::verify::proof::Chain;

/// The family's name in observations and manifests.
pub(super) const FAMILY: &str = "rpm";

/// Where a system may keep its database, the most recent convention first.
pub(super) const DATABASE_FOLDERS: &[&str] =
    &["/usr/lib/sysimage/rpm", "/var/lib/rpm", "/usr/share/rpm"];

/// The built-in publishers that sign no `repomd.xml`.
const WITHOUT_SIGNED_INDEX: [&str; 2] = ["Fedora", "Red Hat"];

/// The first word of a vendor's name or a distribution's ID, and the namespace of its package URLs
/// where that is another word.
const NAMESPACES: [(&str, &str); 4] = [
    ("red", "redhat"),
    ("rhel", "redhat"),
    ("amazon", "amzn"),
    ("sles", "suse"),
];

impl Prove for Rpm {
    fn name(&self) -> &'static str {
        FAMILY
    }

    fn follow(&self, links: &bundle::Chain, context: &Context<'_>) -> Result<Vec<Chain>> {
        Ok(vec![chain::follow(links, context)?])
    }

    /// A supplied list does not say when its packages were built.
    fn is_same_build(&self, variant: Option<&String>, installed: &Package) -> bool {
        installed.variant.is_none() || variant == installed.variant.as_ref()
    }

    fn must_be_asked_for(&self) -> bool {
        true
    }

    fn purl(&self, package: &PackageId, vendor: Option<&str>) -> String {
        let (epoch, version) = version::split_epoch(&package.version);
        let build = || {
            let mut purl = PackageUrl::new(FAMILY, &package.name)?;
            if let Some(namespace) = vendor.and_then(namespace) {
                purl.with_namespace(namespace)?;
            }
            purl.with_version(version)?;
            purl.add_qualifier("arch", &package.architecture)?;
            if let Some(epoch) = epoch {
                purl.add_qualifier("epoch", epoch)?;
            }
            Ok::<_, packageurl::Error>(purl.to_string())
        };
        // Only a damaged observation has a package that no URL can name.
        build().unwrap_or_default()
    }

    fn compare_versions(&self, left: &str, right: &str) -> Option<Ordering> {
        version::compare(left, right)
    }

    fn keyrings(&self) -> &'static [(&'static str, &'static [u8])] {
        &[
            ("fedora", include_bytes!("../../../../keyrings/fedora.asc")),
            ("redhat", include_bytes!("../../../../keyrings/redhat.asc")),
            ("centos", include_bytes!("../../../../keyrings/centos.asc")),
            (
                "almalinux",
                include_bytes!("../../../../keyrings/almalinux.asc"),
            ),
            ("rocky", include_bytes!("../../../../keyrings/rocky.asc")),
            ("amazon", include_bytes!("../../../../keyrings/amazon.asc")),
            ("suse", include_bytes!("../../../../keyrings/suse.asc")),
        ]
    }

    fn package_manager(&self) -> Option<&'static PackageManager> {
        Some(&PackageManager {
            name: "rpm",
            checksum: "digest",
            database: DATABASE_FOLDERS,
        })
    }

    fn advice(&self, situation: Situation<'_>) -> Option<String> {
        Some(match situation {
            Situation::VersionNotAvailable(_) => "Supply the package's .rpm file with --from.".to_owned(),
            Situation::WeakDigest => "Upgrade to a build with SHA-256 digests; or review the files, and pin each by hash and path.".to_owned(),
            Situation::NotListed(publisher) if WITHOUT_SIGNED_INDEX.contains(&publisher) => format!(
                "{publisher} signs no repomd.xml, so nothing can show that its packages are current"
            ),
            Situation::NotListed(_) => String::from(
                "Supply the repository's repomd.xml, its signature and its primary.xml, with --from \
                 or --mirror \"rpm URL\"; if those list a later build, upgrade. Where the \
                 publisher signs no repomd.xml, nothing can show this",
            ),
            _ => return None,
        })
    }
}

/// "Red Hat, Inc." and "rhel" both give "redhat".
fn namespace(vendor: &str) -> Option<String> {
    let mut words = vendor.split(|character: char| !character.is_ascii_alphanumeric());
    let first = words.find(|word| !word.is_empty())?.to_ascii_lowercase();
    let known = NAMESPACES.iter().find(|(word, _)| first == *word);
    Some(known.map_or(first, |(_, namespace)| (*namespace).to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_purl_has_the_vendor_as_its_namespace_and_the_epoch_as_a_qualifier() {
        let package = PackageId {
            name: "openssl".to_owned(),
            version: "1:3.0.7-27.el9".to_owned(),
            architecture: "x86_64".to_owned(),
        };
        for (vendor, namespace) in [
            ("Red Hat, Inc.", "redhat"),
            ("rhel", "redhat"),
            ("Fedora Project", "fedora"),
            ("SUSE LLC <https://www.suse.com/>", "suse"),
            ("sles", "suse"),
            ("Amazon Linux", "amzn"),
        ] {
            assert_eq!(
                Rpm.purl(&package, Some(vendor)),
                format!("pkg:rpm/{namespace}/openssl@3.0.7-27.el9?arch=x86_64&epoch=1")
            );
        }
    }
}
