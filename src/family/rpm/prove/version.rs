//! Versions in the form `[EPOCH:]VERSION-RELEASE`, and their order as rpm-version(7) gives it.

use std::cmp::Ordering;

/// An epoch of 0 is the same as none, and is left out.
pub(super) fn spell(epoch: u64, version: &str, release: &str) -> String {
    match epoch {
        0 => format!("{version}-{release}"),
        _ => format!("{epoch}:{version}-{release}"),
    }
}

pub(super) fn split_epoch(whole: &str) -> (Option<&str>, &str) {
    match whole.split_once(':') {
        Some((epoch, rest)) if epoch.bytes().all(|byte| byte.is_ascii_digit()) => {
            (Some(epoch), rest)
        }
        _ => (None, whole),
    }
}

/// A version without a release is equal to each of its releases.
pub(super) fn compare(left: &str, right: &str) -> Option<Ordering> {
    let [
        (left_epoch, left, left_release),
        (right_epoch, right, right_release),
    ] = [left, right].map(|whole| {
        let (epoch, rest) = split_epoch(whole);
        let epoch = epoch.filter(|epoch| !epoch.is_empty()).unwrap_or("0");
        match rest.rsplit_once('-') {
            Some((version, release)) => (epoch, version, Some(release)),
            None => (epoch, rest, None),
        }
    });
    let by_segments = |left, right| segments(left).cmp(segments(right));
    let by_release = left_release
        .zip(right_release)
        .map_or(Ordering::Equal, |(left, right)| by_segments(left, right));
    let order = by_segments(left_epoch, right_epoch)
        .then(by_segments(left, right))
        .then(by_release);
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._+~^-".contains(&byte);
    let is_version = |text: &str| !text.is_empty() && text.bytes().all(is_allowed);
    let mut parts = [left, right]
        .into_iter()
        .chain(left_release)
        .chain(right_release);
    parts.all(is_version).then_some(order)
}

/// From the oldest to the newest.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Segment<'a> {
    Tilde,
    End,
    Caret,
    Letters(&'a str),
    /// Its length and its digits, without leading zeros.
    Number(usize, &'a str),
}

/// Any other character only separates segments.
fn segments(mut text: &str) -> impl Iterator<Item = Segment<'_>> {
    let next = move || {
        text = text.trim_start_matches(|first: char| {
            !first.is_ascii_alphanumeric() && !"~^".contains(first)
        });
        let run_of = |is_alike: fn(&u8) -> bool| text.bytes().take_while(is_alike).count();
        let (segment, length) = match text.bytes().next()? {
            b'~' => (Segment::Tilde, 1),
            b'^' => (Segment::Caret, 1),
            b'0'..=b'9' => {
                let length = run_of(u8::is_ascii_digit);
                let digits = text[..length].trim_start_matches('0');
                (Segment::Number(digits.len(), digits), length)
            }
            _ => {
                let length = run_of(u8::is_ascii_alphabetic);
                (Segment::Letters(&text[..length]), length)
            }
        };
        text = &text[length..];
        Some(segment)
    };
    std::iter::from_fn(next).chain([Segment::End])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_in_the_order_of_rpm() {
        let ascending = [
            "1.0~rc1-1",
            "1.0~rc2-1",
            "1.0-1",
            "1.0-1.el9",
            "1.0-2",
            "1.0-10",
            "1.0^git1-1",
            "1.0a-1",
            "1.0.1-1",
            "1.10-1",
            "99999999999999999999999-1",
            "1:0.1-1",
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
        for (left, right) in [("1.01-1", "1_1-1"), ("0:1-1", "1-1"), ("1.0", "1.0-7")] {
            assert_eq!(compare(left, right), Some(Ordering::Equal));
        }
        for text in ["", "3.*", "1-"] {
            assert_eq!(compare(text, "1"), None, "{text}");
        }
    }
}
