//! The symlinks that the job reads in order to follow them by itself.

use std::io;

use super::access;
use super::lookup::{End, Lookup};
use crate::collect::launch::files::catalog::Catalog;
use crate::collect::launch::syscalls::file_call::NameArgument;
use crate::collect::process::Thread;
use crate::collect::{imports, rootfs};

/// Node follows the links in `node_modules` by itself, and then opens the real path.
pub(super) fn note(
    thread: &Thread,
    argument: &NameArgument,
    catalog: &mut Catalog,
) -> io::Result<()> {
    let is_among_modules = |path: &[u8]| imports::has_component(path, imports::NODE_MODULES);
    let name = argument.read(thread)?;
    if name.starts_with(b"/") && !is_among_modules(&name) {
        return Ok(());
    }
    let mut look_up = |follows_last_link: bool| {
        let lookup = Lookup {
            start: argument.start,
            follows_last_link,
            ..Lookup::of(&name)
        };
        match lookup.run(thread, catalog) {
            Err(error) if access::is_denied_to_both(thread, &error) => Ok(None),
            way => way.map(Some),
        }
    };
    let Some(End::Found(link)) = look_up(false)?.map(|way| way.end) else {
        return Ok(());
    };
    if !link.metadata()?.is_symlink()
        || !(is_among_modules(&name) || is_among_modules(&rootfs::name_of(&link)?))
    {
        return Ok(());
    }
    let links = look_up(true)?.map(|way| way.links).unwrap_or_default();
    links
        .iter()
        .try_for_each(|link| catalog.note_read_link(thread, link))
}
