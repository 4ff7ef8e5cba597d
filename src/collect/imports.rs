//! Which files hold code for an interpreter. `docs/imports.md` has the same as a table.

use std::io;

use crate::verify::layout;

/// Python, JavaScript and TypeScript, WebAssembly, Java, Perl, Ruby, PHP and shell.
const CODE_SUFFIXES: [&str; 25] = [
    "py", "pyc", "pth", "_pth", "js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx", "wasm",
    "jar", "class", "pm", "pmc", "pl", "ph", "al", "rb", "php", "phar", "sh", "bash",
];
/// TypeScript's declarations, of which nothing runs.
const DECLARATIONS: [&str; 3] = [".d.ts", ".d.mts", ".d.cts"];
const PYTHON_ARCHIVES: [&str; 4] = ["zip", "egg", "whl", "pyz"];
pub(super) const NODE_MODULES: &str = "node_modules";
const PACKAGE_FOLDERS: [&str; 3] = [NODE_MODULES, "site-packages", "dist-packages"];
const ENTRY_POINTS: &[u8] = b"entry_points.txt";
/// The record that ends a zip file has 22 bytes, and a comment can follow it.
const END_RECORD: u64 = 22 + 0xffff;
const LONGEST_LISTING: u64 = 16 << 20;
/// No more of a file than this much of its end decides whether it has code.
pub(super) const LONGEST_END: u64 = LONGEST_LISTING + END_RECORD;

/// The content of a file, on disk or from an image.
pub(super) trait RandomAccess {
    fn size(&self) -> io::Result<u64>;

    fn read_exactly(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
}

#[cfg(target_os = "linux")]
impl RandomAccess for std::fs::File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read_exactly(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        std::os::unix::fs::FileExt::read_exact_at(self, buffer, offset)
    }
}

/// The path's components, the last one first.
fn components(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.rsplit(|byte| *byte == b'/')
        .filter(|part| !part.is_empty())
}

pub(super) fn file_name(path: &[u8]) -> &[u8] {
    components(path).next().unwrap_or_default()
}

pub(super) fn folder_name(path: &[u8]) -> &[u8] {
    components(path).nth(1).unwrap_or_default()
}

pub(super) fn has_component(path: &[u8], name: &str) -> bool {
    components(path).any(|part| part == name.as_bytes())
}

fn has_suffix(path: &[u8], suffixes: &[&str]) -> bool {
    let suffix = memchr::memrchr(b'.', path).map(|dot| &path[dot + 1..]);
    suffixes
        .iter()
        .any(|known| suffix == Some(known.as_bytes()))
}

/// Whether the name is that of code, or of a file that says which code is loaded.
pub(super) fn is_named_as_code(path: &[u8]) -> bool {
    let is_declaration = || {
        DECLARATIONS
            .iter()
            .any(|end| path.ends_with(end.as_bytes()))
    };
    (has_suffix(path, &CODE_SUFFIXES) && !is_declaration())
        || matches!(file_name(path), b"package.json" | b"pybuilddir.txt")
        || path.ends_with(b"/etc/ld.so.preload")
        || is_compile_cache(path)
}

/// Node names each file of its cache by a checksum, in a folder such as `v22.9.0-x64-5b7f01aa-0`.
/// The package v8-compile-cache keeps one file for each program.
fn is_compile_cache(path: &[u8]) -> bool {
    let is_checksum = |name: &[u8]| name.len() == 8 && name.iter().all(u8::is_ascii_hexdigit);
    let is_in_cache = || {
        let folder = folder_name(path);
        let is_versioned = matches!(folder, [b'v', b'0'..=b'9', ..]);
        (is_versioned && folder.split(|byte| *byte == b'-').any(is_checksum))
            || has_component(path, "node-compile-cache")
    };
    (is_checksum(file_name(path)) && is_in_cache())
        || (has_suffix(path, &["BLOB"])
            && components(path).any(|part| part.starts_with(b"v8-compile-cache")))
}

/// Whether it lies where Python or Node installs packages. Node runs such a file whatever its name.
pub(super) fn is_in_package_folder(path: &[u8]) -> bool {
    PACKAGE_FOLDERS.iter().any(|name| has_component(path, name))
}

/// Whether a file with these first bytes is a script. A Rust source can begin with `#![`.
pub(super) fn begins_as_script(start: &[u8]) -> bool {
    start.starts_with(b"#!") && !start.starts_with(b"#![")
}

/// Whether it is metadata through which a Python package has other programs load its code.
pub(super) fn offers_plugins(path: &[u8], file: &impl RandomAccess) -> io::Result<bool> {
    const LONGEST: u64 = 1 << 20;
    if file_name(path) != ENTRY_POINTS {
        return Ok(false);
    }
    let size = file.size()?;
    let mut text = vec![0; size.min(LONGEST) as usize];
    file.read_exactly(&mut text, 0)?;
    Ok(size > LONGEST || layout::declares_plugins(&text))
}

pub(super) fn is_named_as_python_archive(path: &[u8]) -> bool {
    has_suffix(path, &PYTHON_ARCHIVES)
}

/// Whether Python may be able to import from a zip file. Only one that certainly lists no module
/// counts as data.
pub(super) fn may_hold_python(archive: &impl RandomAccess) -> io::Result<bool> {
    let size = archive.size()?;
    let last = |length: u64| {
        let length = length.min(size);
        let mut bytes = vec![0; length as usize];
        archive.read_exactly(&mut bytes, size - length)?;
        Ok::<_, io::Error>(bytes)
    };
    let end = last(END_RECORD)?;
    // Readers differ in which record they take if there are several, so the largest one counts.
    let listing = memchr::memmem::find_iter(&end, b"PK\x05\x06")
        .filter_map(|at| end.get(at + 12..)?.first_chunk())
        .map(|length| u64::from(u32::from_le_bytes(*length)))
        .max();
    let is_zip64 = memchr::memmem::find(&end, b"PK\x06\x07").is_some();
    match listing {
        None => Ok(false),
        Some(length) if is_zip64 || length > LONGEST_LISTING => Ok(true),
        Some(length) => Ok(memchr::memmem::find(&last(length + END_RECORD)?, b".py").is_some()),
    }
}

/// Whether its name or its first bytes make it code for some reader. At rest nobody reads a file, so
/// it is code if this or [`has_code`] holds.
pub(super) fn is_plainly_code(path: &[u8], start: &[u8]) -> bool {
    begins_as_script(start) || is_named_as_code(path)
}

/// Whether [`has_code`] would look into a file of this name.
pub(super) fn content_decides(path: &[u8]) -> bool {
    file_name(path) == ENTRY_POINTS || is_named_as_python_archive(path)
}

/// Whether its content makes it code for some reader. One that cannot be read counts as code.
pub(super) fn has_code(path: &[u8], file: &impl RandomAccess) -> bool {
    offers_plugins(path, file).unwrap_or(true)
        || (is_named_as_python_archive(path) && may_hold_python(file).unwrap_or(true))
}
