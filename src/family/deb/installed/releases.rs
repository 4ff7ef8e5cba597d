//! The releases of Debian and Ubuntu. Repositories go by codename, and an inventory often gives
//! only the version.

use crate::family::installed::Release;

/// Distribution, version and codename.
const RELEASES: [(&str, &str, &str); 11] = [
    ("debian", "9", "stretch"),
    ("debian", "10", "buster"),
    ("debian", "11", "bullseye"),
    ("debian", "12", "bookworm"),
    ("debian", "13", "trixie"),
    ("debian", "14", "forky"),
    ("ubuntu", "18.04", "bionic"),
    ("ubuntu", "20.04", "focal"),
    ("ubuntu", "22.04", "jammy"),
    ("ubuntu", "24.04", "noble"),
    ("ubuntu", "26.04", "resolute"),
];

/// os-release(5) leaves the point release out: Debian 12.5 is 12, and Ubuntu 24.04.1 is 24.04.
pub(super) fn find(distribution: &str, version: &str) -> Option<Release> {
    let parts = match distribution {
        "debian" => 1,
        "ubuntu" => 2,
        _ => return None,
    };
    let version = version.split('.').take(parts).collect::<Vec<_>>().join(".");
    let codename = RELEASES
        .iter()
        .find(|(id, number, _)| *id == distribution && *number == version)
        .map(|(.., codename)| *codename);
    Some(Release { version, codename })
}
