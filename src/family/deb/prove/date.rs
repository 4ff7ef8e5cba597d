//! Dates as repositories really write them. Few follow RFC 2822, so each word is placed by its
//! shape.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = [
    "monday",
    "tuesday",
    "wednesday",
    "thursday",
    "friday",
    "saturday",
    "sunday",
];
/// The zone names of RFC 2822, with their hours east of UTC.
const ZONES: [(&str, i32); 12] = [
    ("utc", 0),
    ("gmt", 0),
    ("ut", 0),
    ("z", 0),
    ("edt", -4),
    ("est", -5),
    ("cdt", -5),
    ("cst", -6),
    ("mdt", -6),
    ("mst", -7),
    ("pdt", -7),
    ("pst", -8),
];

/// A date without a zone is in UTC. A word that fits nowhere makes the date unreadable.
pub(crate) fn parse(text: &str) -> Option<Timestamp> {
    if let Ok(timestamp) = text.parse() {
        return Some(timestamp);
    }
    let text = text.to_ascii_lowercase();
    let (mut year, mut month, mut day, mut time, mut offset) = (None, None, None, None, None);
    for word in text
        .split([' ', '\t', ',', '.'])
        .filter(|word| !word.is_empty())
    {
        let abbreviates = |name: &&str| word.len() >= 3 && name.starts_with(word);
        let repeated = if let Some(position) = MONTHS.iter().position(abbreviates) {
            month.replace(i8::try_from(position + 1).ok()?).is_some()
        } else if WEEKDAYS.iter().any(abbreviates) {
            false
        } else if let Some(seconds) = zone(word) {
            offset
                .replace(seconds)
                .is_some_and(|earlier| earlier != seconds)
        } else if word.contains(':') {
            time.replace(
                word.split(':')
                    .map(str::parse)
                    .collect::<Result<Vec<i8>, _>>()
                    .ok()?,
            )
            .is_some()
        } else if word.len() == 4 {
            year.replace(word.parse().ok()?).is_some()
        } else {
            day.replace(word.parse().ok()?).is_some()
        };
        if repeated {
            return None;
        }
    }
    let (hour, minute, second) = match time?[..] {
        [hour, minute] => (hour, minute, 0),
        [hour, minute, second] => (hour, minute, if second == 60 { 59 } else { second }),
        _ => return None,
    };
    let civil = DateTime::new(year?, month?, day?, hour, minute, second, 0).ok()?;
    Offset::from_seconds(offset.unwrap_or(0))
        .ok()?
        .to_timestamp(civil)
        .ok()
}

/// Seconds east of UTC.
fn zone(word: &str) -> Option<i32> {
    if let Some((_, hours)) = ZONES
        .iter()
        .find(|(name, _)| *name == word.trim_matches(['(', ')']))
    {
        return Some(hours * 3600);
    }
    let number = word.replace(':', "");
    let number: i32 = number
        .parse()
        .ok()
        .filter(|_| number.len() == 5 && number.starts_with(['+', '-']))?;
    Some(number / 100 * 3600 + number % 100 * 60)
}

#[cfg(test)]
mod tests {
    #[test]
    fn real_spellings_are_read() {
        for (text, expected) in [
            (
                "Tue, 21 Mar 2017  7:49:42 UTC",
                Some("2017-03-21T07:49:42Z"),
            ),
            ("Wed Oct 23 04:37:05 2024", Some("2024-10-23T04:37:05Z")),
            ("Wed Oct  2 04:37:05 UTC 2024", Some("2024-10-02T04:37:05Z")),
            ("Tue, 3 Jun 2025 18:36:35 GMT", Some("2025-06-03T18:36:35Z")),
            (
                "Tue, 03 Jun 2025 13:05:08 +0000",
                Some("2025-06-03T13:05:08Z"),
            ),
            (
                "Tue, 03 Jun 2025 13:05:08 -0800",
                Some("2025-06-03T21:05:08Z"),
            ),
            (
                "Thu., 05 JUNE 2025 13:05 +05:30",
                Some("2025-06-05T07:35:00Z"),
            ),
            ("2025-06-03T13:05:08Z", Some("2025-06-03T13:05:08Z")),
            ("Tue, 31 Jun 2025 13:05:08 UTC", None),
            ("Tue, 03 Jun 25 13:05:08 UTC", None),
            ("Tue, 03 Jun 2025 13:05:08 CEST", None),
            ("03/06/2025", None),
            ("", None),
        ] {
            assert_eq!(
                super::parse(text).map(|date| date.to_string()).as_deref(),
                expected,
                "{text}"
            );
        }
    }
}
