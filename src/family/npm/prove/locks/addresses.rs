//! What the address of a package tells about its origin.

use percent_encoding::percent_decode_str;

use crate::verify::trust::{LockedArchive, LockedHash, Origin};

/// The origin of a package that a lock describes by an address, by hashes, or by both.
pub(super) fn origin(address: Option<&str>, hashes: Vec<LockedHash>) -> Origin {
    match address {
        // npm can give a commit a hash, but it is that of a tarball which npm packed itself.
        Some(address) if is_repository(address) => Origin::Repository,
        Some(address) if hashes.is_empty() && is_snapshot_of_commit(address) => Origin::Repository,
        Some(address) if hashes.is_empty() && is_folder(address) => folder(local_path(address)),
        _ => Origin::Archives(
            hashes
                .into_iter()
                .map(|hash| archive(hash, address))
                .collect(),
        ),
    }
}

pub(super) fn folder(path: &str) -> Origin {
    Origin::Folder(if path.is_empty() { "." } else { path }.to_owned())
}

pub(super) fn is_folder(address: &str) -> bool {
    let is_tarball = [".tgz", ".tar.gz", ".tar"]
        .iter()
        .any(|ending| address.ends_with(ending));
    address.starts_with("link:") || (address.starts_with("file:") && !is_tarball)
}

/// Whether the text is a commit's id or a SHA-1 hash, which look the same.
pub(super) fn is_sha1(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn is_repository(address: &str) -> bool {
    let prefixes = [
        "git+",
        "git:",
        "git@",
        "ssh:",
        "github:",
        "gitlab:",
        "bitbucket:",
        "gist:",
    ];
    let before_fragment = address.split('#').next().unwrap_or_default();
    prefixes.iter().any(|prefix| address.starts_with(prefix))
        || (address.starts_with("http") && before_fragment.ends_with(".git"))
}

/// pnpm and Yarn write a commit on GitHub as the address of its tarball.
fn is_snapshot_of_commit(address: &str) -> bool {
    address
        .rsplit_once("/tar.gz/")
        .is_some_and(|(_, commit)| is_sha1(commit))
}

fn local_path(address: &str) -> &str {
    let path = ["file://", "file:", "link:"]
        .iter()
        .find_map(|prefix| address.strip_prefix(prefix));
    path.unwrap_or(address)
}

fn archive(hash: LockedHash, address: Option<&str>) -> LockedArchive {
    let address = address
        .map(local_path)
        .filter(|address| !address.is_empty());
    LockedArchive {
        hash,
        file_name: address.and_then(file_name),
        address: address.map(str::to_owned),
    }
}

/// The last part of the path, unless it would lead out of a folder to which it is joined.
fn file_name(address: &str) -> Option<String> {
    let name = match address.split_once("://") {
        Some((_, after_scheme)) => {
            let (_host, path) = after_scheme.split(['?', '#']).next()?.split_once('/')?;
            percent_decode_str(path.rsplit('/').next()?)
                .decode_utf8_lossy()
                .into_owned()
        }
        None => address.rsplit('/').next()?.to_owned(),
    };
    let is_single = !matches!(name.as_str(), "" | "." | "..") && !name.contains(['/', '\\', '\0']);
    is_single.then_some(name)
}
