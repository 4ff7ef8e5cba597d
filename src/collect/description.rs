//! What a root says of itself, apart from its packages.

use super::os_release;
use crate::family;
use crate::family::installed::Tree;
use crate::verify::observation::{Root, UnsupportedManager};

/// The package managers of no family: the name, a folder that only it fills, and the folder that
/// it installs in.
const FOREIGN_MANAGERS: [(&str, &str, &str); 6] = [
    ("pacman", "/var/lib/pacman/local", "/"),
    ("Portage", "/var/db/pkg", "/"),
    ("XBPS", "/var/db/xbps", "/"),
    ("opkg", "/usr/lib/opkg/info", "/"),
    ("Nix", "/nix/store", "/nix/store"),
    ("Guix", "/gnu/store", "/gnu/store"),
];

/// The caller fills in `id`, `kind` and `path`.
pub(super) fn of(tree: &dyn Tree) -> Root {
    let is_filled = |folder: &str| {
        let names = tree.list(folder.as_bytes());
        names.is_ok_and(|names| !names.is_empty())
    };
    let foreign = FOREIGN_MANAGERS
        .into_iter()
        .filter(|(_, sign, _)| is_filled(sign))
        .map(|(name, _, folder)| UnsupportedManager {
            name: name.to_owned(),
            folder: folder.as_bytes().into(),
        });
    let of_families = family::ALL
        .iter()
        .filter_map(|family| family.unsupported_manager(tree));
    Root {
        distribution: os_release::distribution(tree),
        unsupported_managers: foreign.chain(of_families).collect(),
        ..Root::default()
    }
}
