//! Which distribution a root says that it is, according to os-release(5).

use crate::family;
use crate::family::installed::Tree;
use crate::verify::observation::Distribution;

pub(super) fn distribution(tree: &dyn Tree) -> Option<Distribution> {
    let file = tree
        .read(b"/etc/os-release")
        .or_else(|_| tree.read(b"/usr/lib/os-release"))
        .ok()?;
    let text = String::from_utf8_lossy(&file.bytes);
    let value = |key: &str| last_value(&text, key);
    let mut codename_keys = family::ALL
        .iter()
        .filter_map(|family| family.codename_key())
        .chain(["VERSION_CODENAME"]);
    Some(Distribution {
        id: value("ID")?,
        like: value("ID_LIKE")
            .iter()
            .flat_map(|like| like.split_whitespace())
            .map(str::to_owned)
            .collect(),
        version: value("VERSION_ID"),
        codename: codename_keys.find_map(value),
    })
}

/// In lower case. `None` if it is empty or longer than any real one.
fn last_value(text: &str, key: &str) -> Option<String> {
    let value = text
        .lines()
        .rev()
        .find_map(|line| line.trim().strip_prefix(key)?.strip_prefix('='))?;
    Some(value.trim_matches(['"', '\'']).to_lowercase())
        .filter(|value| (1..200).contains(&value.len()))
}
