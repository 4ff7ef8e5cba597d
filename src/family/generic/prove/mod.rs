//! The chains of software without an installer:
//!
//! ```text
//! builder -> attestation -> file
//! builder -> attestation -> archive -> member
//! publisher's key -> list of sums -> archive -> member
//! hash in the policy -> archive -> member
//! ```

pub(super) mod archive;
mod files;
pub(super) mod sums;
mod unpacked;

use std::cmp::Ordering;

use packageurl::PackageUrl;

use super::Generic;
use crate::messages::error::Result;
use crate::verify::bundle;
use crate::verify::family::{Context, Prove, Situation};
use crate::verify::observation::{Package, PackageId};
use crate::verify::proof::{Chain, Contents, Extent};

/// The family's name in manifests and policies.
pub(super) const FAMILY: &str = "generic";

impl Prove for Generic {
    fn name(&self) -> &'static str {
        FAMILY
    }

    fn follow(&self, links: &bundle::Chain, context: &Context<'_>) -> Result<Vec<Chain>> {
        unpacked::follow(links, context)
    }

    fn follow_attestations(&self, context: &Context<'_>) -> Result<Vec<Chain>> {
        files::follow(context)
    }

    fn has_no_installer(&self) -> bool {
        true
    }

    fn allows_prefixes(&self) -> bool {
        true
    }

    /// The members have been put into the policy's folder already, and no hint moves them.
    fn install(&self, archive: &Contents, _prefix: &[u8], _package: &Package) -> Contents {
        let members = archive.members().to_vec();
        Contents::new(archive.package.clone(), None, members, Extent::Whole)
    }

    fn purl(&self, package: &PackageId, _: Option<&str>) -> String {
        let build = || -> Result<String, packageurl::Error> {
            let mut purl = PackageUrl::new(FAMILY, package.name.as_str())?;
            purl.with_version(package.version.as_str())?;
            Ok(purl.to_string())
        };
        build().unwrap_or_else(|_| format!("pkg:{FAMILY}/unnamed"))
    }

    /// Its versions are hashes, which have no order.
    fn compare_versions(&self, _: &str, _: &str) -> Option<Ordering> {
        None
    }

    fn advice(&self, situation: Situation<'_>) -> Option<String> {
        let advice = match situation {
            Situation::VersionNotAvailable(_) => {
                "Supply the archive with --from. It must have the policy's `sha256` or, for \
                 `signed_by`, come with its provenance or a signed list of sums."
            }
            Situation::NotApproved => {
                "Supply the archive that the [[archive]] approves. If this is the one, review who \
                 signed it, and amend the [[builder]] or the [[publisher]]."
            }
            _ => return None,
        };
        Some(advice.to_owned())
    }
}
