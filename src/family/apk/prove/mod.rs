//! APK's chain: bare key -> signed package or signed index -> control -> data -> member.
//!
//! A package is gzip streams in a row: signatures, control and data. The control stream has the
//! SHA-256 of the data. A signature covers the control stream, or else a signed index lists that
//! stream's SHA-1.

mod chain;
pub(super) mod index;
pub(super) mod package;
pub(super) mod records;
pub(super) mod streams;
mod version;

use std::cmp::Ordering;

use packageurl::PackageUrl;

use super::Apk;
use crate::messages::error::Result;
use crate::verify::bundle;
use crate::verify::family::{Context, PackageManager, Prove, Situation};
use crate::verify::observation::{Distribution, PackageId};
use crate::verify::proof::Chain;
use crate::verify::trust::{Claims, Topic};

/// The family's name in observations and manifests.
pub(super) const FAMILY: &str = "apk";

/// apko uses the second.
pub(super) const DATABASE_FOLDERS: &[&str] = &["/lib/apk/db", "/usr/lib/apk/db"];

/// The distributions whose public repositories `--mirror` knows by name.
pub(super) const KNOWN_MIRRORS: [&str; 2] = ["alpine", "wolfi"];

/// Every chain counts as having a SHA-1 link, because that is how indexes and the database name a build.
fn claims(topic: Topic) -> Claims<'static> {
    Claims {
        family: FAMILY,
        topic,
        has_sha1_link: true,
        ..Claims::default()
    }
}

impl Prove for Apk {
    fn name(&self) -> &'static str {
        FAMILY
    }

    fn follow(&self, links: &bundle::Chain, context: &Context<'_>) -> Result<Vec<Chain>> {
        Ok(vec![chain::follow(links, context)?])
    }

    fn must_be_asked_for(&self) -> bool {
        true
    }

    fn purl(&self, package: &PackageId, vendor: Option<&str>) -> String {
        let build = || {
            let mut purl = PackageUrl::new(FAMILY, &package.name)?;
            if let Some(vendor) = vendor {
                purl.with_namespace(vendor)?;
            }
            purl.with_version(&package.version)?;
            purl.add_qualifier("arch", &package.architecture)?;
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
            ("alpine", include_bytes!("../../../../keyrings/alpine.pem")),
            ("wolfi", include_bytes!("../../../../keyrings/wolfi.pem")),
        ]
    }

    fn package_manager(&self) -> Option<&'static PackageManager> {
        Some(&PackageManager {
            name: "apk",
            checksum: "SHA-1",
            database: &["/usr/lib/apk/db"],
        })
    }

    fn advice(&self, situation: Situation<'_>) -> Option<String> {
        Some(match situation {
            Situation::VersionNotAvailable(system) => format!(
                "Fetch the package with --mirror {}, or supply it with --from. If its mirror has \
                 dropped this version, upgrade; `distproof store sync` at build time keeps it.",
                mirror_for(system)
            ),
            Situation::NotSigned => String::from(
                "Supply the signed APKINDEX.tar.gz that lists it, with --from or --mirror. If you \
                 built it, sign it and approve your key.",
            ),
            Situation::NotListed(_) => String::from(
                "Supply the repository's APKINDEX.tar.gz with --from or --mirror; if that lists a \
                 later build, upgrade",
            ),
            _ => return None,
        })
    }
}

fn mirror_for(system: Option<&Distribution>) -> &'static str {
    let is_its_own = |name: &&str| system.is_some_and(|system| system.is_like(name));
    let known = KNOWN_MIRRORS.into_iter().find(is_its_own);
    known.unwrap_or("alpine, --mirror wolfi or --mirror \"apk URL\"")
}
