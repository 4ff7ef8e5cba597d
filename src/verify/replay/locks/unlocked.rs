//! Why the locks have no archive for an installed package.

use crate::messages::text;
use crate::verify::family::LockScope;
use crate::verify::observation::{InstalledFrom, Package};
use crate::verify::reason::Reason;
use crate::verify::trust::{LockedHash, LockedPackage, Origin};

/// `None` if they have one, and it is only not at hand. The installer's word that it built a
/// package counts only where the locks do not say otherwise, since anybody can write that word.
pub(in crate::verify::replay) fn why<'a>(
    package: &'a Package,
    scope: &LockScope<'a>,
) -> Option<(Reason, String)> {
    let identity = &package.identity;
    if scope
        .archives(package)
        .iter()
        .any(|(_, archive)| scope.may_be_build(archive, identity))
    {
        return None;
    }
    let named: Vec<&LockedPackage> = scope.entries(package).map(|(_, entry)| entry).collect();
    let versioned = || {
        named
            .iter()
            .filter(|entry| scope.may_be_version(entry, identity))
    };
    let archives = || versioned().flat_map(|entry| entry.archives());
    let is_published = |entry: &&LockedPackage| matches!(entry.origin, Origin::Archives(_));
    let weak = archives().find_map(|archive| match archive.hash {
        LockedHash::Unusable(algorithm) => Some(algorithm),
        LockedHash::Sha256(_) | LockedHash::Sha512(_) => None,
    });
    let is_the_projects =
        !named.iter().all(is_published) || (named.is_empty() && package.installed_from.is_some());
    let installed = format!("{} {}", identity.name, identity.version);

    Some(if !scope.has_locks() {
        (
            Reason::NotInLock,
            format!("no lock was given for {installed}"),
        )
    } else if is_the_projects && package.installed_from == Some(InstalledFrom::Editable) {
        (
            Reason::EditableInstall,
            format!("the editable install of {installed} wrote it"),
        )
    } else if is_the_projects || archives().any(|archive| scope.is_source(archive)) {
        let detail = format!(
            "{installed} was installed from source, and the lock has no archive of that build"
        );
        (Reason::BuiltFromSource, detail)
    } else if let Some(algorithm) = weak {
        (
            Reason::WeakDigest,
            format!("the lock has only the {algorithm} of {installed}, which proves nothing"),
        )
    } else if versioned().next().is_some() && archives().next().is_none() {
        (
            Reason::WeakDigest,
            format!("the lock has no hash of {installed}"),
        )
    } else if versioned().next().is_some() {
        (
            Reason::NotInLock,
            format!("the lock has other builds of {installed}, and not this one"),
        )
    } else if named.is_empty() {
        (
            Reason::NotInLock,
            format!("{installed} is installed, and is in no lock"),
        )
    } else {
        let versions = text::some_of(named.iter().filter_map(|entry| entry.version.as_ref()), 3);
        (
            Reason::NotInLock,
            format!("{installed} is installed, and the lock has {versions}"),
        )
    })
}
