//! How Linux systems lay out their files, and which spellings are one path.

mod kinds;
#[cfg(test)]
mod tests;

pub(crate) use self::kinds::*;

/// The top-level folders that a merged `/usr` turns into links to their twins.
pub(crate) const MERGED: [&str; 7] = ["bin", "sbin", "lib", "lib32", "lib64", "libx32", "libo32"];

/// The path without a leading slash, and without empty or `.` components.
pub(crate) fn relative(path: &[u8]) -> Vec<u8> {
    // With room for what `canonical` puts in front.
    let mut relative = Vec::with_capacity(path.len() + 5);
    for part in path
        .split(|byte| *byte == b'/')
        .filter(|part| !matches!(*part, b"" | b"."))
    {
        relative.extend_from_slice(part);
        relative.push(b'/');
    }
    relative.pop();
    relative
}

/// The merged folder that a relative path lies in.
pub(crate) fn merged_folder(relative: &[u8]) -> Option<&'static str> {
    MERGED.into_iter().find(|folder| {
        relative
            .strip_prefix(folder.as_bytes())
            .is_some_and(|rest| rest.starts_with(b"/"))
    })
}

/// The absolute path, under `/usr` if a merged `/usr` has it there.
pub(crate) fn canonical(path: &[u8]) -> Vec<u8> {
    let mut path = relative(path);
    let top = if merged_folder(&path).is_some() {
        &b"/usr/"[..]
    } else {
        b"/"
    };
    path.splice(..0, top.iter().copied());
    path
}

/// The canonical path, and its twin outside `/usr` if it has one.
pub(crate) fn spellings(path: &[u8]) -> Vec<Vec<u8>> {
    let canonical = canonical(path);
    let twin = canonical
        .strip_prefix(b"/usr/")
        .filter(|rest| merged_folder(rest).is_some())
        .map(|rest| [b"/", rest].concat());
    [Some(canonical), twin].into_iter().flatten().collect()
}

/// Whether a diversion from one canonical path to the other only adds `.suffix`.
pub(crate) fn only_adds_suffix(from: &[u8], to: &[u8]) -> bool {
    to.strip_prefix(from).is_some_and(|suffix| {
        suffix.len() > 1 && suffix.starts_with(b".") && !suffix.contains(&b'/')
    })
}
