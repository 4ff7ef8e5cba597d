//! The options `path-exclude` and `path-include` in dpkg's configuration.

use crate::family::installed::Tree;
use crate::resources::limits;
use crate::verify::observation::PathFilter;

const PARTS: &[u8] = b"/etc/dpkg/dpkg.cfg.d/";
const MAIN_FILE: &[u8] = b"/etc/dpkg/dpkg.cfg";

/// dpkg.cfg(5): the files in `dpkg.cfg.d` that have plain names are read in order, then `dpkg.cfg`.
/// A file that cannot be read gives no filter, so that more is reported as missing and never less.
pub(super) fn read(tree: &dyn Tree) -> Vec<PathFilter> {
    let names = tree.list(PARTS).unwrap_or_default();
    let parts = names
        .iter()
        .filter(|name| is_plain(name))
        .map(|name| [PARTS, name].concat());
    parts
        .chain([MAIN_FILE.to_vec()])
        .filter_map(|path| tree.read(&path).ok())
        .flat_map(|file| filters_in(&file.bytes))
        .take(limits::PATH_FILTERS.most as usize)
        .collect()
}

fn is_plain(name: &[u8]) -> bool {
    name.iter()
        .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(byte))
}

fn filters_in(text: &[u8]) -> Vec<PathFilter> {
    String::from_utf8_lossy(text)
        .lines()
        .filter_map(path_filter)
        .collect()
}

/// A line is an option's name, then `=` or a space, then its value, perhaps in quotation marks.
fn path_filter(line: &str) -> Option<PathFilter> {
    let (option, value) = line.split_once(['=', ' ', '\t'])?;
    let pattern = value
        .trim_start_matches(['=', ' ', '\t'])
        .trim_end()
        .trim_matches(['"', '\''])
        .to_owned();
    limits::NAME.check(pattern.len()).ok()?;
    match option {
        "path-exclude" => Some(PathFilter::Exclude(pattern)),
        "path-include" => Some(PathFilter::Include(pattern)),
        _ => None,
    }
}
