//! What a path says about the kind of file that lies there.

/// Whether a canonical path lies where packages keep their configuration.
pub(crate) fn is_in_configuration_folder(path: &[u8]) -> bool {
    path.starts_with(b"/etc/")
}

/// Whether a canonical path lies where only the system's package manager installs.
pub(crate) fn is_left_to_the_system(path: &[u8]) -> bool {
    path.starts_with(b"/usr/lib") || path.starts_with(b"/usr/share/")
}

/// Whether a canonical path lies where a system's package manager may have installed it.
pub(crate) fn is_in_system_packages_reach(path: &[u8]) -> bool {
    let is_below = |folder: &str| path.starts_with(folder.as_bytes());
    ["/boot/", "/etc/", "/opt/", "/usr/"]
        .into_iter()
        .any(is_below)
        && !is_below("/usr/local/")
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

/// Whether Python would load the file as compiled code.
pub(crate) fn is_bytecode(path: &[u8]) -> bool {
    path.ends_with(b".pyc")
}

/// Whether a Python package's `entry_points.txt` names code for other programs to load, as
/// pytest loads its plugins.
pub(crate) fn declares_plugins(entry_points: &[u8]) -> bool {
    let mut sections = entry_points.split(|byte| *byte == b'[').skip(1);
    let is_for_scripts = |section: &[u8]| {
        section.starts_with(b"console_scripts]") || section.starts_with(b"gui_scripts]")
    };
    // Brackets also hold a script's extras. An entry after them counts, which errs on the safe side.
    sections.any(|section| !is_for_scripts(section) && section.contains(&b'='))
}

/// The part of a path up to the end of its first folder that has one of these names.
pub(crate) fn up_to_folder<'a>(path: &'a [u8], names: &[&str]) -> Option<&'a [u8]> {
    let mut folders = memchr::memchr_iter(b'/', path).map(|slash| &path[..slash]);
    folders.find(|folder| {
        names
            .iter()
            .any(|name| last_name(folder) == name.as_bytes())
    })
}

pub(crate) fn last_name(path: &[u8]) -> &[u8] {
    crate::verify::observation::split(path).1
}

/// The folder that holds a path, without a final slash.
pub(crate) fn parent(path: &[u8]) -> &[u8] {
    &path[..memchr::memrchr(b'/', path).unwrap_or(0)]
}

/// Where a path leads from a folder, going by the names alone.
pub(crate) fn joined(folder: &[u8], path: &[u8]) -> Vec<u8> {
    let mut joined = if path.starts_with(b"/") {
        Vec::new()
    } else {
        folder.to_vec()
    };
    for name in path.split(|byte| *byte == b'/') {
        match name {
            b"" | b"." => {}
            b".." => joined.truncate(parent(&joined).len()),
            _ => joined.extend(b"/".iter().chain(name)),
        }
    }
    joined
}

/// Whether it is bytecode that Python keeps beside a source, and writes anew when it is gone.
pub(crate) fn is_cached_bytecode(path: &[u8]) -> bool {
    is_bytecode(path) && last_name(parent(path)) == b"__pycache__"
}
