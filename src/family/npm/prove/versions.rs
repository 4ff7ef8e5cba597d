//! The order of npm's versions.

use std::cmp::Ordering;

use semver::Version;

/// The order of SemVer, in which build metadata does not count. It is `None` if either text is no
/// such version.
pub(crate) fn compare_versions(left: &str, right: &str) -> Option<Ordering> {
    Some(parse(left)?.cmp_precedence(&parse(right)?))
}

/// npm also takes a version that starts with `v` or `=`. Advisories write `4.17` for `4.17.0`.
fn parse(text: &str) -> Option<Version> {
    let text = text.trim().trim_start_matches(['=', 'v']);
    let mut endings = ["", ".0", ".0.0"].into_iter();
    endings.find_map(|zeros| Version::parse(&format!("{text}{zeros}")).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_ordered() {
        for (left, right, expected) in [
            ("2.9.0", "2.10.0", Some(Ordering::Less)),
            ("2.0.0", "2.0.0-rc.1", Some(Ordering::Greater)),
            ("2.0.0-rc.9", "2.0.0-rc.10", Some(Ordering::Less)),
            ("v2.0.0+one", "2.0.0+two", Some(Ordering::Equal)),
            ("2.0", "2.0.0", Some(Ordering::Equal)),
            ("latest", "2.0.0", None),
        ] {
            assert_eq!(compare_versions(left, right), expected, "{left} {right}");
        }
    }
}
