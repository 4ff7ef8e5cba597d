//! Debian's chain: `InRelease` -> `Packages` -> `.deb` -> member.
//!
//! Each link is a type that only the link before it can construct, and carries one of two marks.
//!
//! ```text
//! Signed --parse--> Metadata<Unapproved> --approve--> Metadata<Approved>
//!        --listing--> Listing --read--> Index, Entry --open--> Archive
//! ```
//!
//! [`chain`] follows [`Approved`] links alone. `fetch` also follows [`Unapproved`] ones, because it
//! keeps evidence for reviewers whose policy it does not know.

mod ar;
mod archive;
mod builds;
mod chain;
pub(crate) mod control_files;
pub(crate) mod date;
mod form;
mod index;
mod metadata;
pub(crate) mod package;
mod roles;
mod scan;
pub(crate) mod stanza;
mod unpack;

use std::cmp::Ordering;

pub(crate) use self::archive::Archive;
pub(crate) use self::form::{Form, recognise};
pub(crate) use self::index::{Entry, Listing};
pub(crate) use self::metadata::Metadata;
pub(crate) use self::roles::md5sums;
pub(crate) use self::unpack::DEB;
use super::Deb;
use crate::messages::error::Result;
use crate::verify::bundle;
use crate::verify::family::{Context, PackageManager, Prove, Situation};
use crate::verify::observation::{Distribution, PackageId};
pub(crate) use crate::verify::proof::signed::Signed;
use crate::verify::proof::{Chain, Heading};

/// The family's name in observations and manifests.
pub(crate) const FAMILY: &str = "deb";

/// Marks a link under metadata that a publisher of the policy vouches for.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Approved {}

/// Marks a link under metadata that nobody has vouched for.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Unapproved {}

impl Prove for Deb {
    fn name(&self) -> &'static str {
        FAMILY
    }

    fn follow(&self, links: &bundle::Chain, context: &Context<'_>) -> Result<Vec<Chain>> {
        Ok(vec![chain::follow(links, context)?])
    }

    fn is_built_for(
        &self,
        repository: &Heading,
        system: &Distribution,
        stated: Option<bool>,
    ) -> bool {
        builds::is_built_for(repository, system, stated)
    }

    fn purl(&self, package: &PackageId, vendor: Option<&str>) -> String {
        package::purl(package, vendor)
    }

    fn compare_versions(&self, left: &str, right: &str) -> Option<Ordering> {
        package::compare_versions(left, right)
    }

    fn keyrings(&self) -> &'static [(&'static str, &'static [u8])] {
        &[
            ("debian", include_bytes!("../../../../keyrings/debian.asc")),
            ("ubuntu", include_bytes!("../../../../keyrings/ubuntu.asc")),
        ]
    }

    fn package_manager(&self) -> Option<&'static PackageManager> {
        Some(&PackageManager {
            name: "dpkg",
            checksum: "MD5",
            database: &[control_files::DATABASE],
        })
    }

    fn advice(&self, situation: Situation<'_>) -> Option<String> {
        Some(match situation {
            Situation::VersionNotAvailable(_) => String::from(
                "Upgrade the package, or supply this version with --from or --mirror. If its \
                 mirror has dropped it, --archive debian (or ubuntu) looks it up; that needs the \
                 network, so leave out any --offline.",
            ),
            Situation::FrozenSuite(suite) => format!(
                "The suite is frozen, and counts as current beside fresh metadata of \
                 {suite}-security or {suite}-updates. Add one of those to apt's sources, or \
                 supply it with --mirror or --from"
            ),
            _ => return None,
        })
    }
}
