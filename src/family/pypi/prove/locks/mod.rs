//! The lock files of Python's package managers. Each is recognised by its content.
//!
//! An address can hold a credential, so no error repeats one.

mod addresses;
mod hashes;
mod outline;
mod poetry;
mod pylock;
mod requirement;
mod requirements;
mod statements;
mod table;
#[cfg(test)]
mod tests;
mod uv;

use self::outline::Outline;
use super::names::{normalised, normalised_version};
use crate::messages::error::Result;
use crate::verify::trust::{LockedPackage, LockedPackages, Origin};

/// Reads a lock, or gives `None` if the text is in none of this family's formats.
pub(crate) fn read(text: &str) -> Option<Result<LockedPackages>> {
    let outline = Outline::of(text);
    let (format, packages) = if pylock::recognises(&outline) {
        ("pylock.toml", pylock::read(text))
    } else if uv::recognises(&outline) {
        ("uv.lock", uv::read(text))
    } else if poetry::recognises(&outline) {
        ("poetry.lock", poetry::read(text))
    } else if requirements::recognises(text) {
        ("requirements.txt", requirements::read(text))
    } else {
        return None;
    };
    Some(packages.map(|packages| LockedPackages { format, packages }))
}

/// A package with its name and version in their normal spelling.
fn package(name: &str, version: Option<&str>, origin: Origin) -> LockedPackage {
    LockedPackage {
        name: normalised(name),
        version: version.map(normalised_version),
        aliases: Vec::new(),
        origin,
    }
}
