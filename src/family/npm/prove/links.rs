//! Which links an installer makes. Tarballs hold none. Installers make them for programs, for
//! workspaces, and in pnpm's case for every package.

use super::layout::{self, MODULES};
use super::locks::YARN;
use super::manifest::{self, Manifest};
use crate::verify::family::Link;
use crate::verify::layout::{joined, last_name, parent, up_to_folder};
use crate::verify::observation::below;
use crate::verify::trust::{Origin, PackageIndex};

/// Node tries a package's name with each of these before it tries the package's folder.
const TRIED_FIRST: [&str; 3] = [".js", ".json", ".node"];

pub(super) fn is_usual(link: &Link<'_>, locks: &[&PackageIndex]) -> bool {
    if layout::is_in_bin(link.path) {
        is_to_a_program(link, locks)
    } else if let Some(name) = layout::name_of(link.path) {
        is_to_a_package(&String::from_utf8_lossy(name), link, locks)
    } else {
        layout::is_modules(link.path) && layout::is_modules(link.destination)
    }
}

fn is_to_a_program(link: &Link<'_>, locks: &[&PackageIndex]) -> bool {
    let Some(modules) = up_to_folder(link.destination, &[MODULES]) else {
        let holds_it = |folder: &[u8]| below(link.destination, folder).is_some();
        return locks.iter().any(|lock| match lock.locked.format {
            YARN => up_to_folder(link.path, &[MODULES]).is_some_and(|own| holds_it(parent(own))),
            _ => (lock.folders.iter())
                .any(|folder| places_of(folder, link).any(|place| holds_it(&place))),
        });
    };
    let Some(package) = layout::packages_around(link.destination).next_back() else {
        return false;
    };
    // Without its package's archive, the program was not used, is bundled, or blocks by itself.
    let mut archives = link.archives.iter().filter(|(at, _)| *at == package);
    below(link.path, parent(modules)).is_some()
        && archives.all(|(_, archive)| {
            let manifest = archive.for_installer.files.get(manifest::NAME);
            let name = String::from_utf8_lossy(last_name(link.path));
            let program = manifest.and_then(|bytes| Manifest::parse(bytes)?.program(&name));
            program.is_some_and(|program| {
                link.destination == [package, &joined(b"", program.as_bytes())].concat()
            })
        })
}

fn is_to_a_package(name: &str, link: &Link<'_>, locks: &[&PackageIndex]) -> bool {
    let entries = || locks.iter().flat_map(|lock| lock.named(name));
    if let Some(own) = layout::name_of(link.destination) {
        return own == name.as_bytes() || entries().any(|entry| entry.name.as_bytes() == own);
    }
    if up_to_folder(link.destination, &[MODULES]).is_some() {
        return false;
    }
    // What is left is a workspace, which must not stand in for a locked archive.
    let is_it = |folder: &String| places_of(folder, link).any(|place| place == link.destination);
    if entries().next().is_some() {
        return entries().any(|entry| matches!(&entry.origin, Origin::Folder(at) if is_it(at)));
    }
    // pnpm's lock has no name for a workspace that nothing depends on, and Yarn's has no workspace.
    let hides_a_package = TRIED_FIRST.iter().any(|end| {
        let stem = name.strip_suffix(end);
        stem.is_some_and(|stem| locks.iter().any(|lock| lock.named(stem).next().is_some()))
    });
    let may_have_it = |lock: &&PackageIndex| {
        lock.locked.format == YARN
            || lock
                .named("")
                .any(|entry| matches!(&entry.origin, Origin::Folder(at) if is_it(at)))
    };
    !hides_a_package && locks.iter().any(may_have_it)
}

/// Where a folder that a lock names can lie, given that the lock lies somewhere above the link.
fn places_of<'a>(folder: &'a str, link: &'a Link<'_>) -> impl Iterator<Item = Vec<u8>> + 'a {
    let above = memchr::memchr_iter(b'/', link.path).map(|slash| &link.path[..slash]);
    // A name such as `.` would else make the whole system a folder of the project.
    let places = above.map(|top| joined(top, folder.as_bytes()));
    places.filter(|place| !matches!(&place[..], b"" | b"/usr"))
}
