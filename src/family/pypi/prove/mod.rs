//! A wheel's chain: lock -> `.whl` -> member.

pub(super) mod editable;
mod install;
pub(super) mod layout;
mod locks;
pub(super) mod names;
pub(super) mod scripts;
pub(super) mod wheel;

use std::cmp::Ordering;

use packageurl::PackageUrl;

use super::Pypi;
use crate::encoding::digest::Digest;
use crate::messages::error::Result;
use crate::verify::bundle;
use crate::verify::family::{Context, Environments, Link, Prove, Situation};
use crate::verify::observation::{Package, PackageId};
use crate::verify::proof::{ArchiveFormat, Chain, Contents, locked};
use crate::verify::trust::{LockedPackages, PackageIndex};

/// The family's name in observations and manifests.
pub(super) const FAMILY: &str = "pypi";

impl Prove for Pypi {
    fn name(&self) -> &'static str {
        FAMILY
    }

    fn follow(&self, links: &bundle::Chain, context: &Context<'_>) -> Result<Vec<Chain>> {
        locked::follow(links, &wheel::WHEEL, context)
    }

    fn environments(&self) -> Option<&'static dyn Environments> {
        Some(&Self)
    }

    fn install(&self, archive: &Contents, prefix: &[u8], package: &Package) -> Contents {
        install::install(archive, prefix, &package.launchers)
    }

    fn purl(&self, package: &PackageId, _: Option<&str>) -> String {
        let build = || {
            let mut purl = PackageUrl::new(FAMILY, &package.name)?;
            purl.with_version(&package.version)?;
            Ok::<_, packageurl::Error>(purl.to_string())
        };
        build().unwrap_or_default()
    }

    fn compare_versions(&self, left: &str, right: &str) -> Option<Ordering> {
        names::compare_versions(left, right)
    }

    fn advice(&self, situation: Situation<'_>) -> Option<String> {
        matches!(situation, Situation::VersionNotAvailable(_)).then(|| {
            "Check that `pip download` can get this version, or supply its wheel with --from."
                .to_owned()
        })
    }
}

impl Environments for Pypi {
    fn read_lock(&self, text: &str) -> Option<Result<LockedPackages>> {
        locks::read(text)
    }

    fn archive_format(&self) -> &'static ArchiveFormat {
        &wheel::WHEEL
    }

    fn archive_magic(&self) -> &'static [u8] {
        b"PK"
    }

    fn package_folder_names(&self) -> &'static [&'static str] {
        layout::PACKAGE_FOLDERS
    }

    /// `1.0` is `1.0.0`, and a requirement without a local part such as `+cpu` admits any.
    fn is_same_version(&self, locked: &str, installed: &str) -> bool {
        let public = installed.split('+').next().unwrap_or(installed);
        let equals =
            |version: &str| names::compare_versions(locked, version) == Some(Ordering::Equal);
        locked == installed || equals(installed) || equals(public)
    }

    fn is_build(&self, file_name: &str, package: &PackageId) -> bool {
        wheel::tags_in_name(file_name).is_some_and(|tags| tags == package.architecture)
    }

    fn is_source(&self, file_name: &str) -> bool {
        !file_name.ends_with(".whl")
    }

    fn is_record(&self, path: &[u8]) -> bool {
        layout::is_record(path)
    }

    fn makes_link(&self, link: &Link<'_>, _: &[&PackageIndex]) -> bool {
        layout::is_usual_link(link.path, link.destination)
    }

    fn may_be_editable(&self, sha256: Digest, path: &[u8], package: &Package) -> bool {
        editable::may_have_written(sha256, path, package)
    }
}
