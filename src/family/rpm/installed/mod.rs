//! Hints from rpm's database, and the signed headers that it keeps. rpm itself is never run.

pub(super) mod berkeley;
mod database;
pub(super) mod ndb;
pub(super) mod row;
mod sqlite;

use std::io;

use self::database::RpmDatabase;
use crate::family::installed::{Database, Installed, Tree};
use crate::verify::observation::{Distribution, PackageId};

/// The IDs in os-release(5) of systems that use RPM.
const DISTRIBUTIONS: [&str; 12] = [
    "almalinux",
    "amazon",
    "amzn",
    "centos",
    "fedora",
    "ol",
    "opensuse",
    "redhat",
    "rhel",
    "rocky",
    "sles",
    "suse",
];

impl Installed for super::Rpm {
    fn database(&self, tree: &dyn Tree) -> io::Result<Option<Box<dyn Database>>> {
        Ok(RpmDatabase::read(tree)?.map(|database| Box::new(database) as _))
    }

    fn may_read(&self, path: &[u8]) -> bool {
        database::is_part(path)
    }

    fn is_used_by(&self, system: &Distribution) -> bool {
        DISTRIBUTIONS.iter().any(|id| system.is_like(id))
    }

    fn normalise(&self, listed: PackageId) -> PackageId {
        let without_epoch = ["0:", "(none):"]
            .iter()
            .find_map(|epoch| listed.version.strip_prefix(epoch));
        PackageId {
            version: without_epoch.unwrap_or(&listed.version).to_owned(),
            ..listed
        }
    }
}

fn damaged(what: &str) -> io::Error {
    io::Error::new(
        io::ErrorKind::InvalidData,
        format!("rpm's database is damaged: {what}"),
    )
}
