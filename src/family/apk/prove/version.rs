//! The order of versions, as apk-package(5) gives it:
//! `NUMBER{.NUMBER}[LETTER]{_SUFFIX[NUMBER]}[~HASH][-rNUMBER]`.

use std::cmp::Ordering;

const BEFORE_RELEASE: [&str; 4] = ["alpha", "beta", "pre", "rc"];
const AFTER_RELEASE: [&str; 5] = ["cvs", "svn", "git", "hg", "p"];

/// Where two versions part, the one that goes on with the later of these is the newer.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Token<'a> {
    BeforeRelease(usize),
    End,
    Revision(Number<'a>),
    Commit(&'a str),
    SuffixNumber(Number<'a>),
    AfterRelease(usize),
    Letter(char),
    /// A later component that begins with 0 is compared as text, like a decimal fraction.
    Fraction(&'a str),
    Component(Number<'a>),
}

/// Its length and its digits, without leading zeros.
type Number<'a> = (usize, &'a str);

pub(super) fn compare(left: &str, right: &str) -> Option<Ordering> {
    Some(tokens(left)?.cmp(&tokens(right)?))
}

fn tokens(version: &str) -> Option<Vec<Token<'_>>> {
    let (version, revision) = split_off(version, "-r");
    let (version, commit) = split_off(version, "~");
    let mut parts = version.split('_');
    let release = parts.next()?;
    let letter = release.chars().last().filter(char::is_ascii_lowercase);
    let components = release[..release.len() - usize::from(letter.is_some())].split('.');

    let mut tokens = Vec::new();
    for (position, digits) in components.enumerate() {
        let whole = Token::Component(number(digits)?);
        tokens.push(if position > 0 && digits.starts_with('0') {
            Token::Fraction(digits)
        } else {
            whole
        });
    }
    tokens.extend(letter.map(Token::Letter));
    for suffix in parts {
        let name = suffix.trim_end_matches(|last: char| last.is_ascii_digit());
        let rank = |names: &[&str]| names.iter().position(|known| *known == name);
        tokens.push(
            rank(&BEFORE_RELEASE)
                .map(Token::BeforeRelease)
                .or(rank(&AFTER_RELEASE).map(Token::AfterRelease))?,
        );
        tokens.extend(number(&suffix[name.len()..]).map(Token::SuffixNumber));
    }
    tokens.extend(commit.map(Token::Commit));
    if let Some(revision) = revision {
        tokens.push(Token::Revision(number(revision)?));
    }
    tokens.push(Token::End);
    Some(tokens)
}

fn split_off<'a>(text: &'a str, mark: &str) -> (&'a str, Option<&'a str>) {
    text.split_once(mark)
        .map_or((text, None), |(before, after)| (before, Some(after)))
}

fn number(digits: &str) -> Option<Number<'_>> {
    let is_number = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    let digits = digits.trim_start_matches('0');
    is_number.then_some((digits.len(), digits))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_in_the_order_of_apk() {
        let ascending = [
            "1.2_alpha",
            "1.2_rc1-r0",
            "1.2_rc2-r0",
            "1.2",
            "1.2-r0",
            "1.2-r9",
            "1.2-r10",
            "1.2_git20230717-r4",
            "1.2_p1-r0",
            "1.2a-r0",
            "1.2.0-r0",
            "1.2.01-r0",
            "1.2.1-r0",
            "1.10-r0",
            "20230506-r0",
        ];
        for (position, left) in ascending.iter().enumerate() {
            for (other, right) in ascending.iter().enumerate() {
                assert_eq!(
                    compare(left, right),
                    Some(position.cmp(&other)),
                    "{left} {right}"
                );
            }
        }
        for text in ["", "v1", "1..2", "1_nightly", "1-r", "1.é"] {
            assert_eq!(compare(text, "1"), None, "{text}");
        }
    }
}
