//! The normal spelling of a Python package's name and version, and the order of versions.

use std::cmp::Ordering;
use std::fmt;

/// PEP 503: the name in lower case, with one hyphen for each run of `-`, `_` and `.`.
pub(crate) fn normalised(name: &str) -> String {
    let mut normal = String::with_capacity(name.len());
    for character in name.chars() {
        if !SEPARATORS.contains(&character) {
            normal.push(character.to_ascii_lowercase());
        } else if !normal.ends_with('-') {
            normal.push('-');
        }
    }
    normal
}

/// The normal form of PEP 440. Text that is no such version is only trimmed.
///
/// The normal form keeps trailing zeros, so `1.0` and `1.0.0` are equal only to
/// [`compare_versions`].
pub(crate) fn normalised_version(version: &str) -> String {
    Version::parse(version).map_or_else(|| version.trim().to_owned(), |parsed| parsed.to_string())
}

/// The order of PEP 440, or `None` if either text is no such version.
pub(crate) fn compare_versions(left: &str, right: &str) -> Option<Ordering> {
    let (left, right) = (Version::parse(left)?, Version::parse(right)?);
    Some(left.sort_key().cmp(&right.sort_key()))
}

const SEPARATORS: [char; 3] = ['-', '_', '.'];

/// A word comes before the shorter words that it starts with.
const PHASES: [(&str, Phase); 8] = [
    ("alpha", Phase::Alpha),
    ("a", Phase::Alpha),
    ("beta", Phase::Beta),
    ("b", Phase::Beta),
    ("preview", Phase::Candidate),
    ("pre", Phase::Candidate),
    ("rc", Phase::Candidate),
    ("c", Phase::Candidate),
];

struct Version {
    epoch: Number,
    release: Vec<Number>,
    pre_release: Option<(Phase, Number)>,
    post_release: Option<Number>,
    development: Option<Number>,
    local: Vec<LocalPart>,
}

/// A number of any size. Without leading zeros, the longer of two numbers is the greater.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Number {
    length: usize,
    digits: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Alpha,
    Beta,
    Candidate,
}

/// How far a release has come, from the earliest stage to the latest.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Stage<'a> {
    Development,
    PreRelease(Phase, &'a Number),
    Final,
}

/// A development release comes before the release that it leads to.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Progress<'a> {
    Development(&'a Number),
    Finished,
}

/// A part of the label after `+`. Any word comes before any number.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum LocalPart {
    Word(String),
    Number(Number),
}

impl Version {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim().to_ascii_lowercase();
        let text = text.strip_prefix('v').unwrap_or(&text);
        let (public, local) = match text.split_once('+') {
            Some((public, label)) => (public, local_parts(label)?),
            None => (text, Vec::new()),
        };
        let (epoch, public) = match public.split_once('!') {
            Some((epoch, rest)) => (Number::parse(epoch)?, rest),
            None => (Number::default(), public),
        };

        let mut unread = Unread(public);
        let mut release = vec![unread.number_after("")?];
        release.extend(std::iter::from_fn(|| unread.number_after(".")));
        let pre_release = PHASES
            .iter()
            .find_map(|(word, phase)| Some((*phase, unread.suffix(word)?)));
        let post_release = unread.number_after("-").or_else(|| {
            ["post", "rev", "r"]
                .iter()
                .find_map(|word| unread.suffix(word))
        });
        let development = unread.suffix("dev");
        unread.0.is_empty().then_some(Self {
            epoch,
            release,
            pre_release,
            post_release,
            development,
            local,
        })
    }

    fn sort_key(&self) -> impl Ord {
        let last_significant = self.release.iter().rposition(|number| !number.is_zero());
        let release = &self.release[..last_significant.map_or(0, |position| position + 1)];
        let stage = match (&self.pre_release, &self.post_release, &self.development) {
            (Some((phase, number)), _, _) => Stage::PreRelease(*phase, number),
            (None, None, Some(_)) => Stage::Development,
            (None, _, _) => Stage::Final,
        };
        let progress = match &self.development {
            Some(number) => Progress::Development(number),
            None => Progress::Finished,
        };
        let post_release = &self.post_release;
        (
            &self.epoch,
            release,
            stage,
            post_release,
            progress,
            &self.local,
        )
    }
}

fn local_parts(label: &str) -> Option<Vec<LocalPart>> {
    let part = |text: &str| match Number::parse(text) {
        Some(number) => Some(LocalPart::Number(number)),
        None if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric()) => {
            Some(LocalPart::Word(text.to_owned()))
        }
        None => None,
    };
    label.split(SEPARATORS).map(part).collect()
}

/// The rest of a version's text. A step that finds nothing consumes nothing.
struct Unread<'a>(&'a str);

impl Unread<'_> {
    fn number_after(&mut self, prefix: &str) -> Option<Number> {
        let text = self.0.strip_prefix(prefix)?;
        let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        let number = Number::parse(digits)?;
        self.0 = rest;
        Some(number)
    }

    /// Reads a suffix such as `.post1`. The separators around the word and the number are optional.
    fn suffix(&mut self, word: &str) -> Option<Number> {
        let at_word = self.0.strip_prefix(SEPARATORS).unwrap_or(self.0);
        let after_word = at_word.strip_prefix(word)?;
        self.0 = after_word.strip_prefix(SEPARATORS).unwrap_or(after_word);
        Some(self.number_after("").unwrap_or_default())
    }
}

impl Number {
    fn parse(text: &str) -> Option<Self> {
        let is_number = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        let digits = text.trim_start_matches('0');
        is_number.then(|| Self {
            length: digits.len(),
            digits: digits.to_owned(),
        })
    }

    fn is_zero(&self) -> bool {
        self.length == 0
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.is_zero() { "0" } else { &self.digits })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.epoch.is_zero() {
            write!(f, "{}!", self.epoch)?;
        }
        for (position, number) in self.release.iter().enumerate() {
            write!(f, "{}{number}", if position == 0 { "" } else { "." })?;
        }
        match &self.pre_release {
            Some((Phase::Alpha, number)) => write!(f, "a{number}")?,
            Some((Phase::Beta, number)) => write!(f, "b{number}")?,
            Some((Phase::Candidate, number)) => write!(f, "rc{number}")?,
            None => {}
        }
        if let Some(number) = &self.post_release {
            write!(f, ".post{number}")?;
        }
        if let Some(number) = &self.development {
            write!(f, ".dev{number}")?;
        }
        for (position, part) in self.local.iter().enumerate() {
            f.write_str(if position == 0 { "+" } else { "." })?;
            match part {
                LocalPart::Word(word) => f.write_str(word)?,
                LocalPart::Number(number) => write!(f, "{number}")?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_versions_have_one_spelling() {
        assert_eq!(normalised("Zope._-Inter_face"), "zope-inter-face");
        for (written, normal) in [
            (" V01.00 ", "1.0"),
            ("0!2-ALPHA", "2a0"),
            ("3!2.preview_4-5-dev", "3!2rc4.post5.dev0"),
            ("2.r3", "2.post3"),
            ("2+Cpu_01-x", "2+cpu.1.x"),
            (" 2019Final ", "2019Final"),
            ("2.", "2."),
        ] {
            assert_eq!(normalised_version(written), normal);
        }
    }

    #[test]
    fn versions_are_ordered() {
        let rising = "2.dev3 2a1.dev1 2a1 2a1.post0 2b0 2rc1 2 2+x 2+x.1 2+3 2.post0.dev1 2.post0 \
                      2.0.1 2.9 2.10 99999999999999999999999 1!0";
        let rising: Vec<_> = rising.split(' ').enumerate().collect();
        for (left_place, left) in &rising {
            for (right_place, right) in &rising {
                let expected = Some(left_place.cmp(right_place));
                assert_eq!(compare_versions(left, right), expected, "{left} {right}");
            }
        }
        assert_eq!(compare_versions("2", "2.0.0"), Some(Ordering::Equal));
        assert_eq!(compare_versions("2", "two"), None);
    }
}
