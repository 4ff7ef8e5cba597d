//! The distribution that a list names, in the words that people use for one.

use crate::family;
use crate::messages::error::{Error, Result};
use crate::messages::text;
use crate::resources::limits;
use crate::verify::observation::Distribution;

/// Words of a display name that say nothing about which system it is.
const FILLER_WORDS: [&str; 4] = ["", "gnu", "linux", "lts"];

/// The value in a line such as `# distribution: NAME CODENAME`.
pub(super) fn in_comment(line: &[u8]) -> Option<&[u8]> {
    let comment = line.trim_ascii().strip_prefix(b"#")?;
    let separator = comment.iter().position(|byte| b":=".contains(byte))?;
    let (name, value) = (&comment[..separator], &comment[separator + 1..]);
    (super::row::letters_and_digits(name) == "distribution").then_some(value)
}

/// Reads `NAME`, `NAME CODENAME`, `NAME:12` or `Name GNU/Linux 12 (codename)`.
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
            "Give its name and perhaps its release, like ID and VERSION_ID in /etc/os-release.",
        )
    })?;
    let stated_version = versions.first().copied();
    let release = stated_version.and_then(|version| {
        let mut families = family::ALL.iter();
        families.find_map(|family| family.release(id, version))
    });
    let (version, known_codename) = match release {
        Some(release) => (Some(release.version), release.codename),
        None => (stated_version.map(str::to_owned), None),
    };
    let codename = names.get(1).copied().or(known_codename);
    Ok(Distribution {
        id: id.to_owned(),
        codename: codename.map(str::to_owned),
        version,
        ..Default::default()
    })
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
