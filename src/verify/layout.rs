//! How Linux systems lay out their files, and which spellings are one path.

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

/// Whether a canonical path lies where packages keep their configuration.
pub(crate) fn is_in_configuration_folder(path: &[u8]) -> bool {
    path.starts_with(b"/etc/")
}

/// Whether a canonical path is one where the system writes files that it derives from packaged
/// ones. This only picks the words for an unverified data file; it verifies nothing.
pub(crate) fn is_generated(path: &[u8]) -> bool {
    const SUFFIXES: [&str; 7] = [
        ".pyc",
        "/ld.so.cache",
        "/locale-archive",
        "/gschemas.compiled",
        "/icon-theme.cache",
        "/mime.cache",
        "/hwdb.bin",
    ];
    const PREFIXES: [&str; 2] = ["/var/cache/fontconfig/", "/var/cache/ldconfig/"];
    SUFFIXES
        .iter()
        .any(|suffix| path.ends_with(suffix.as_bytes()))
        || PREFIXES
            .iter()
            .any(|prefix| path.starts_with(prefix.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_merged_folders_are_aliases() {
        assert_eq!(canonical(b"./bin//sleep"), b"/usr/bin/sleep");
        assert_eq!(canonical(b"/usr/bin/sleep"), b"/usr/bin/sleep");
        assert_eq!(canonical(b"/binary/sleep"), b"/binary/sleep");
        assert_eq!(canonical(b"/share/x"), b"/share/x");
        assert_eq!(
            spellings(b"/usr/lib64/ld.so"),
            [b"/usr/lib64/ld.so".to_vec(), b"/lib64/ld.so".to_vec()]
        );
        assert_eq!(spellings(b"/usr/libexec/x").len(), 1);
    }

    #[test]
    fn a_suffix_stays_in_its_folder() {
        assert!(only_adds_suffix(
            b"/usr/bin/pg_config",
            b"/usr/bin/pg_config.libpq-dev"
        ));
        assert!(!only_adds_suffix(b"/usr/bin/a", b"/usr/bin/a.d/b"));
        assert!(!only_adds_suffix(b"/usr/bin/a", b"/usr/bin/ab"));
    }
}
