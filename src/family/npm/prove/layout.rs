//! Where npm, pnpm and Yarn put things.

use crate::verify::layout::{last_name, parent};

pub(crate) const MODULES: &str = "node_modules";

pub(super) fn is_modules(path: &[u8]) -> bool {
    last_name(path) == MODULES.as_bytes()
}

/// The name under which a folder can be imported, if it is a package's folder.
pub(crate) fn name_of(folder: &[u8]) -> Option<&[u8]> {
    let holder = parent(folder);
    let modules = match last_name(holder) {
        [b'@', ..] => parent(holder),
        _ => holder,
    };
    let is_package = is_modules(modules) && !matches!(last_name(folder), [] | [b'.' | b'@', ..]);
    is_package.then(|| &folder[modules.len() + 1..])
}

/// The packages' folders that a path lies in, the outermost first.
pub(crate) fn packages_around(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    let folders = memchr::memchr_iter(b'/', path).map(|slash| &path[..slash]);
    folders.filter(|folder| name_of(folder).is_some())
}

/// Whether it lies among the links and scripts that start the packages' programs.
pub(crate) fn is_in_bin(path: &[u8]) -> bool {
    last_name(parent(path)) == b".bin" && is_modules(parent(parent(path)))
}

/// Whether it is an installer's note on what it has installed.
pub(super) fn is_record(path: &[u8]) -> bool {
    let (folder, name) = (parent(path), last_name(path));
    match name {
        b".package-lock.json" | b".modules.yaml" | b".yarn-integrity" => is_modules(folder),
        b"lock.yaml" => last_name(folder) == b".pnpm",
        _ => is_modules(folder) && name.starts_with(b".pnpm-workspace-state"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scopes_and_pnpms_store_are_no_packages() {
        let path = b"/p/node_modules/.pnpm/@s+a@1/node_modules/@s/a/node_modules/b/lib/x.js";
        let names: Vec<_> = packages_around(path).filter_map(name_of).collect();
        assert_eq!(names, [&b"@s/a"[..], b"b"]);
    }
}
