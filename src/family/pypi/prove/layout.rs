//! Where Python's installers put things.

use crate::verify::layout::{last_name, parent, up_to_folder};

pub(crate) const PACKAGE_FOLDERS: &[&str] = &["site-packages", "dist-packages"];

/// The folder with `bin` and `lib` in it. What `pip install --target` fills is its own top.
pub(crate) fn top_of(library: &[u8]) -> &[u8] {
    if is_package_folder(library) && is_interpreter(parent(library)) {
        parent(parent(parent(library)))
    } else {
        library
    }
}

pub(crate) fn scripts_folder(library: &[u8]) -> Vec<u8> {
    [top_of(library), b"/bin"].concat()
}

pub(crate) fn is_package_folder(path: &[u8]) -> bool {
    PACKAGE_FOLDERS
        .iter()
        .any(|name| last_name(path) == name.as_bytes())
}

/// Whether a path ends in a name such as `python3.12`.
pub(crate) fn is_interpreter(path: &[u8]) -> bool {
    [&b"python"[..], b"pypy"]
        .iter()
        .any(|name| last_name(path).starts_with(name))
}

/// Whether it is a package's metadata, or a note that an installer left.
pub(crate) fn is_record(path: &[u8]) -> bool {
    let is_metadata = |name: &[u8]| name.ends_with(b".dist-info") || name.ends_with(b".egg-info");
    path.split(|byte| *byte == b'/').any(is_metadata)
        || (is_package_folder(parent(path)) && matches!(last_name(path), b"README.txt" | b".lock"))
}

/// Wheels hold no links. An environment has them for its interpreter, and perhaps for its whole
/// package folder.
pub(super) fn is_usual_link(path: &[u8], destination: &[u8]) -> bool {
    let has_kind = |is_kind: fn(&[u8]) -> bool| is_kind(path) && is_kind(destination);
    up_to_folder(path, PACKAGE_FOLDERS).is_none()
        && (has_kind(is_package_folder)
            || (last_name(parent(path)) == b"bin" && is_interpreter(destination)))
}
