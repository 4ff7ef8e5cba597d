//! What the URL or path of a file tells about it.

use percent_encoding::percent_decode_str;

use crate::verify::trust::{LockedArchive, LockedHash};

const SOURCE_ENDINGS: [&str; 8] = [
    ".tar.gz", ".zip", ".tar.bz2", ".tar.xz", ".tar.zst", ".tgz", ".tbz", ".tar",
];

/// An archive. Its file name is the one that the lock states, or else the one in its address.
pub(super) fn archive(
    hash: LockedHash,
    stated_name: Option<&str>,
    address: Option<&str>,
) -> LockedArchive {
    LockedArchive {
        hash,
        file_name: match stated_name {
            Some(name) => single_name(decoded(name)),
            None => address.and_then(file_name),
        },
        address: address.map(plain),
    }
}

/// A path as it is, the path of a `file:` URL, or any other URL without its fragment.
pub(super) fn plain(address: &str) -> String {
    if !is_url(address) {
        return address.to_owned();
    }
    let url = address.split('#').next().unwrap_or_default();
    let path = ["file://localhost", "file://", "file:"]
        .iter()
        .find_map(|prefix| url.strip_prefix(prefix));
    path.map_or_else(|| url.to_owned(), decoded)
}

pub(super) fn is_url(address: &str) -> bool {
    let is_in_scheme = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'+';
    address.split_once(':').is_some_and(|(scheme, rest)| {
        scheme.bytes().all(is_in_scheme) && (scheme == "file" || rest.starts_with("//"))
    })
}

pub(super) fn is_repository(address: &str) -> bool {
    let prefixes = ["git+", "git://", "hg+", "svn+", "bzr+"];
    prefixes.iter().any(|prefix| address.starts_with(prefix))
}

/// Whether the address is on this machine, and is not named as a wheel or source archive is.
pub(super) fn is_folder(address: &str) -> bool {
    let is_local = !is_url(address) || address.starts_with("file:");
    let is_archive = file_name(address).is_some_and(|name| {
        name.ends_with(".whl") || SOURCE_ENDINGS.iter().any(|ending| name.ends_with(ending))
    });
    is_local && !is_archive
}

/// The `KEY=VALUE` pairs after the `#` of a URL.
pub(super) fn fragment(address: &str) -> impl Iterator<Item = (&str, &str)> {
    let pairs = address.split_once('#').unwrap_or_default().1.split('&');
    pairs.filter_map(|pair| pair.split_once('='))
}

pub(super) fn file_name(address: &str) -> Option<String> {
    if !is_url(address) {
        return single_name(address.rsplit('/').next()?.to_owned());
    }
    let after_scheme = address.split(['?', '#']).next()?.split_once(':')?.1;
    let path = match after_scheme.strip_prefix("//") {
        Some(host_and_path) => host_and_path.split_once('/')?.1,
        None => after_scheme,
    };
    single_name(decoded(path.rsplit('/').next()?))
}

/// The package's name and version, as the name of a wheel or source archive has them.
pub(super) fn name_and_version(file_name: &str) -> Option<(&str, &str)> {
    let (name, version) = if let Some(stem) = file_name.strip_suffix(".whl") {
        let mut parts = stem.split('-');
        (parts.next()?, parts.next()?)
    } else {
        let mut endings = SOURCE_ENDINGS.iter();
        let stem = endings.find_map(|ending| file_name.strip_suffix(ending))?;
        stem.rsplit_once('-')?
    };
    let is_version = version.starts_with(|first: char| first.is_ascii_digit());
    (is_version && !name.is_empty()).then_some((name, version))
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// Drops a name that would lead out of a folder to which it is joined.
fn single_name(name: String) -> Option<String> {
    let is_single = !matches!(name.as_str(), "" | "." | "..") && !name.contains(['/', '\\', '\0']);
    is_single.then_some(name)
}
