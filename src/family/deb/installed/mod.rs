//! Hints from dpkg's database. dpkg itself is never run.

mod chisel;
mod database;
mod diversions;
mod folder;
mod info;
mod path_filters;
mod releases;
mod status;
mod sums;

use std::io;

use self::database::Dpkg;
use self::sums::Md5Sums;
use super::prove::control_files::DATABASE;
use super::prove::package;
use crate::family::installed::{Checksums, Database, Installed, Release, Tree};
use crate::verify::observation::{Package, PackageId};

impl Installed for super::Deb {
    fn database(&self, tree: &dyn Tree) -> io::Result<Option<Box<dyn Database>>> {
        Ok(Dpkg::read(tree)?.map(|database| Box::new(database) as _))
    }

    fn may_read(&self, path: &[u8]) -> bool {
        let is_in_database = path.starts_with(DATABASE.as_bytes());
        let is_unused = || {
            if path.starts_with(&info::path(b"")) {
                !path.ends_with(b".list") && !path.ends_with(b".md5sums")
            } else {
                path.ends_with(b"-old") || path.ends_with(b"/available")
            }
        };
        (is_in_database && !is_unused())
            || path.starts_with(b"/etc/dpkg/")
            || path == chisel::MANIFEST.as_bytes()
    }

    fn checksums(&self, tree: &dyn Tree, package: &Package) -> Option<Box<dyn Checksums>> {
        Some(Box::new(Md5Sums::read(tree, &package.identity)?))
    }

    fn is_install_script(&self, tree: &dyn Tree, path: &[u8]) -> bool {
        info::is_maintainer_script(tree, path)
    }

    fn normalise(&self, listed: PackageId) -> PackageId {
        package::normalised(&listed.name, &listed.version, &listed.architecture)
    }

    fn release(&self, distribution: &str, version: &str) -> Option<Release> {
        releases::find(distribution, version)
    }

    /// A derivative of Ubuntu has codenames of its own, and names the release of its base here.
    fn codename_key(&self) -> Option<&'static str> {
        Some("UBUNTU_CODENAME")
    }
}
