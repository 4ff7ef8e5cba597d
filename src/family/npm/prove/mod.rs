//! An npm package's chain: lock -> `.tgz` -> member.

pub(super) mod layout;
mod links;
mod locks;
pub(super) mod manifest;
pub(super) mod shims;
pub(super) mod tarball;
mod versions;

use std::borrow::Cow;
use std::cmp::Ordering;

use packageurl::PackageUrl;

use self::manifest::Manifest;
use super::Npm;
use crate::encoding::digest::Digest;
use crate::messages::error::Result;
use crate::verify::bundle;
use crate::verify::family::{Context, Environments, Link, Prove, Situation};
use crate::verify::observation::{Package, PackageId};
use crate::verify::proof::{ArchiveFormat, Chain, Contents, Member, locked};
use crate::verify::trust::{LockedPackages, PackageIndex};

/// The family's name in observations and manifests.
pub(super) const FAMILY: &str = "npm";

impl Prove for Npm {
    fn name(&self) -> &'static str {
        FAMILY
    }

    fn follow(&self, links: &bundle::Chain, context: &Context<'_>) -> Result<Vec<Chain>> {
        locked::follow(links, &tarball::TARBALL, context)
    }

    fn environments(&self) -> Option<&'static dyn Environments> {
        Some(&Self)
    }

    fn install(&self, archive: &Contents, prefix: &[u8], package: &Package) -> Contents {
        let below = |member: &Member| member.moved_to(&[prefix, &member.path].concat());
        let mut members: Vec<Member> = archive.members().iter().map(below).collect();
        let manifest = archive
            .for_installer
            .files
            .get(manifest::NAME)
            .filter(|_| !package.launchers.is_empty());
        if let Some(manifest) = manifest.and_then(|bytes| Manifest::parse(bytes)) {
            members.extend(
                package
                    .launchers
                    .iter()
                    .flat_map(|shim| shims::members(shim, &manifest)),
            );
        }
        let mut installed = archive.installed_as(members);
        // The manifest also says which links to programs are right.
        installed.for_installer.files = archive.for_installer.files.clone();
        installed
    }

    fn purl(&self, package: &PackageId, _: Option<&str>) -> String {
        let build = || {
            let (scope, name) = package.name.split_once('/').unzip();
            let mut purl = PackageUrl::new(FAMILY, name.unwrap_or(&package.name))?;
            if let Some(scope) = scope {
                purl.with_namespace(scope)?;
            }
            purl.with_version(&package.version)?;
            Ok::<_, packageurl::Error>(purl.to_string())
        };
        build().unwrap_or_default()
    }

    fn compare_versions(&self, left: &str, right: &str) -> Option<Ordering> {
        versions::compare_versions(left, right)
    }

    fn advice(&self, situation: Situation<'_>) -> Option<String> {
        matches!(situation, Situation::VersionNotAvailable(_)).then(|| {
            "Check that `npm pack` can get this version, or supply its tarball with --from."
                .to_owned()
        })
    }
}

impl Environments for Npm {
    fn read_lock(&self, text: &str) -> Option<Result<LockedPackages>> {
        locks::read(text)
    }

    fn archive_format(&self) -> &'static ArchiveFormat {
        &tarball::TARBALL
    }

    fn archive_magic(&self) -> &'static [u8] {
        b"\x1f\x8b"
    }

    fn package_folder_names(&self) -> &'static [&'static str] {
        &[layout::MODULES]
    }

    fn installed_name<'a>(&self, package: &'a Package) -> Cow<'a, str> {
        let name = package
            .prefix
            .as_ref()
            .and_then(|folder| layout::name_of(&folder.0));
        String::from_utf8_lossy(name.unwrap_or_default())
    }

    fn is_record(&self, path: &[u8]) -> bool {
        layout::is_record(path)
    }

    fn package_manager_at(&self, path: &[u8]) -> Option<&'static str> {
        let outermost = layout::name_of(layout::packages_around(path).next()?)?;
        ["npm", "pnpm", "yarn", "corepack"]
            .into_iter()
            .find(|name| name.as_bytes() == outermost)
    }

    fn makes_link(&self, link: &Link<'_>, locks: &[&PackageIndex]) -> bool {
        links::is_usual(link, locks)
    }

    fn may_be_editable(&self, sha256: Digest, path: &[u8], package: &Package) -> bool {
        let mut own = package.launchers.iter().filter(|shim| shim.path.0 == path);
        own.any(|shim| shims::starts_a_workspace(shim, sha256, package))
    }
}
