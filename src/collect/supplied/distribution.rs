//! The distribution that a list names, in the words that people use for one.

use crate::messages::error::{Error, Result};
use crate::messages::text;
use crate::resources::limits;
use crate::verify::observation::Distribution;

/// Repositories go by codename, and inventories often give only the version.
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

/// Words of a display name that say nothing about which system it is.
const FILLER_WORDS: [&str; 4] = ["", "gnu", "linux", "lts"];

/// The value in a line such as `# distribution: debian bookworm`.
pub(super) fn in_comment(line: &[u8]) -> Option<&[u8]> {
    let comment = line.trim_ascii().strip_prefix(b"#")?;
    let separator = comment.iter().position(|byte| b":=".contains(byte))?;
    let (name, value) = (&comment[..separator], &comment[separator + 1..]);
    (super::row::letters_and_digits(name) == "distribution").then_some(value)
}

/// Reads "ubuntu", "debian bookworm", "debian:12" or "Debian GNU/Linux 12 (bookworm)".
pub(super) fn parse(name: &str) -> Result<Distribution> {
    limits::NAME.check(name.len())?;
    let lower_case = name.to_lowercase();
    let (versions, names): (Vec<&str>, Vec<&str>) = lower_case
        .split(|character: char| !character.is_alphanumeric() && character != '.')
        .map(|word| word.trim_matches('.'))
        .filter(|word| !FILLER_WORDS.contains(word))
        .partition(|word| word.starts_with(|first: char| first.is_ascii_digit()));
    let id = *names.first().ok_or_else(|| {
        Error::new(
            format!(
                "\"{}\" names no distribution",
                text::shortened(name.trim(), 80)
            ),
            "Give its name and perhaps its release, such as \"ubuntu\" or \"debian bookworm\".",
        )
    })?;
    let version = versions
        .first()
        .map(|version| without_point_release(id, version));
    let known = RELEASES
        .iter()
        .find(|release| release.0 == id && Some(release.1) == version.as_deref());
    let codename = names.get(1).copied().or(known.map(|release| release.2));
    Ok(Distribution {
        id: id.to_owned(),
        codename: codename.map(str::to_owned),
        version,
        ..Default::default()
    })
}

/// The version as `os-release` has it: Debian 12.5 is 12, and Ubuntu 24.04.1 is 24.04.
fn without_point_release(id: &str, version: &str) -> String {
    let parts = match id {
        "debian" => 1,
        "ubuntu" => 2,
        _ => usize::MAX,
    };
    version.split('.').take(parts).collect::<Vec<_>>().join(".")
}

/// Two mentions in one list, of which one may say more than the other.
pub(super) fn combine(earlier: Distribution, later: Distribution) -> Result<Distribution> {
    let differ = |left: &Option<String>, right: &Option<String>| {
        left.is_some() && right.is_some() && left != right
    };
    if earlier.id != later.id
        || differ(&earlier.codename, &later.codename)
        || differ(&earlier.version, &later.version)
    {
        return Err(Error::new(
            format!(
                "it names the distribution {}, and the list named {} before",
                title(&later),
                title(&earlier)
            ),
            "Make one list for each system, or choose one distribution with --distribution.",
        ));
    }
    Ok(Distribution {
        codename: earlier.codename.or(later.codename),
        version: earlier.version.or(later.version),
        ..earlier
    })
}

fn title(distribution: &Distribution) -> String {
    let words = [
        Some(&distribution.id),
        distribution.version.as_ref(),
        distribution.codename.as_ref(),
    ];
    words
        .into_iter()
        .flatten()
        .map(String::as_str)
        .collect::<Vec<_>>()
        .join(" ")
}
