//! Reading from the folder of dpkg's database, in which any part may be absent.

use std::io;

use crate::family::deb::prove::control_files::DATABASE;
use crate::family::deb::prove::stanza::lines;
use crate::family::installed::{Content, Stamp, Tree, if_present};

/// The absolute path of the name that these parts make up.
pub(super) fn path(parts: &[&[u8]]) -> Vec<u8> {
    [DATABASE.as_bytes(), b"/", &parts.concat()].concat()
}

pub(super) fn read(tree: &dyn Tree, parts: &[&[u8]]) -> io::Result<Option<Content>> {
    if_present(tree.read(&path(parts)))
}

/// A folder that does not exist has no names.
pub(super) fn list(tree: &dyn Tree, name: &[u8]) -> io::Result<Vec<Vec<u8>>> {
    Ok(if_present(tree.list(&path(&[name])))?.unwrap_or_default())
}

/// The stamps of all that dpkg or Chisel changes when it changes a package.
pub(super) fn stamps(tree: &dyn Tree) -> Vec<Option<Stamp>> {
    let own = ["status", "status.d", "updates", "diversions", "info"];
    let paths = own.map(|name| path(&[name.as_bytes()])).into_iter();
    let paths = paths.chain([super::chisel::MANIFEST.into()]);
    paths.map(|path| tree.stamp(&path)).collect()
}

/// The lines of a file that has one value on each, without their line feeds.
pub(super) fn values(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    lines(text).map(|line| line.strip_suffix(b"\n").unwrap_or(line))
}
