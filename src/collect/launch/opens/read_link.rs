//! The symlinks that the job reads in order to follow them by itself.

use std::io;

use super::access;
use super::invocation::Language;
use super::lookup::{End, Lookup};
use super::reader::Reader;
use crate::collect::launch::files::catalog::Catalog;
use crate::collect::launch::syscalls::file_call::NameArgument;
use crate::collect::process::Thread;
use crate::collect::{imports, rootfs};

/// Node follows each link on the way to a module by itself, and then opens the real path. So the
/// name that made the file code is seen only here.
pub(super) fn note(
    thread: &Thread,
    argument: &NameArgument,
    reader: &mut Reader,
    catalog: &mut Catalog,
) -> io::Result<()> {
    let is_for_code = |path: &[u8]| {
        imports::has_component(path, imports::NODE_MODULES) || imports::is_named_as_code(path)
    };
    let is_node = reader.language == Some(Language::Node);
    let name = argument.read(thread)?;
    if name.starts_with(b"/") && !is_for_code(&name) && !is_node {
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
    if !link.metadata()?.is_symlink() || rootfs::is_kernels_own(&link)? {
        return Ok(());
    }
    let leads_to_code = is_for_code(&name) || is_for_code(&rootfs::name_of(&link)?);
    if !leads_to_code && !is_node {
        return Ok(());
    }
    let Some(way) = look_up(true)? else {
        return Ok(());
    };
    if let End::Found(destination) = &way.end
        && leads_to_code
    {
        reader.expect_code(&destination.metadata()?);
    }
    way.links
        .iter()
        .try_for_each(|link| catalog.note_read_link(thread, link))
}
