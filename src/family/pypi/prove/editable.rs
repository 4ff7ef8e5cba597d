//! What an editable install writes. Anybody can add a `dist-info` folder that calls itself editable
//! and claims another package's files, so only files of the known kinds get that reason.

use super::layout::{is_record, scripts_folder};
use crate::encoding::digest::Digest;
use crate::verify::layout::{last_name, parent};
use crate::verify::observation::Package;
use crate::verify::proof::is_plain_path;

/// How setuptools and hatchling begin the name of a module that finds the project's folders.
const FINDERS: [&str; 2] = ["__editable__", "_editable_impl_"];

pub(super) fn may_have_written(sha256: Digest, path: &[u8], package: &Package) -> bool {
    let Some(library) = &package.prefix else {
        return false;
    };
    let name = last_name(path);
    if is_path_file(path) {
        let mut hints = package.launchers.iter().filter(|hint| hint.path.0 == path);
        hints.any(|hint| only_points(&hint.substitutions, sha256))
    } else if parent(path) == library.0 {
        is_finder(name)
    } else if parent(path) == scripts_folder(&library.0) {
        // A module here would hide one of the library's from every script.
        !name.ends_with(b".py") && !name.ends_with(b".so")
    } else {
        is_record(path)
    }
}

pub(crate) fn is_path_file(path: &[u8]) -> bool {
    path.ends_with(b".pth")
}

fn is_finder(name: &[u8]) -> bool {
    (FINDERS.iter()).any(|start| name.starts_with(start.as_bytes()))
}

/// Whether these lines make up the file, and each names a folder or starts a finder. Python runs
/// any line of a `.pth` file that begins with `import`.
fn only_points(lines: &[String], sha256: Digest) -> bool {
    let starts_a_finder = |line: &str| {
        let statements = line.strip_prefix("import ").unwrap_or_default();
        let (module, rest) = statements.split_once("; ").unwrap_or((statements, ""));
        is_finder(module.as_bytes())
            && (module.bytes()).all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            && (rest.is_empty() || rest == format!("{module}.install()"))
    };
    let is_folder = |line: &str| line.starts_with('/') && is_plain_path(line, &[' ', '(', ')']);
    let is_harmless = |line: &String| line.is_empty() || is_folder(line) || starts_a_finder(line);
    lines.iter().all(is_harmless) && Digest::of(lines.join("\n").as_bytes()) == sha256
}
