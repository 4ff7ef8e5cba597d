//! Frozen suites: those that their publisher no longer signs anew.
//!
//! Such a suite's last metadata only grows older, so its age says nothing. What shows that the
//! publisher still stands by it is fresh metadata of the suite that carries its updates.

use std::str::FromStr;

use jiff::civil::Date;
use jiff::tz::Offset;
use serde::{Deserialize, Deserializer, de};

use super::{Assessment, Claims, Objection, Policy, Publisher};

/// The day, in UTC, on which a suite was last signed.
#[derive(Debug, Clone, Copy)]
pub(crate) struct LastSigned(pub(crate) Date);

/// Says of a signed text that it is the last metadata of a frozen suite.
#[derive(Debug, Clone)]
pub(crate) struct Frozen {
    pub(crate) suite: String,
    /// Positions in the policy of the publishers that vouch for the text and list the suite.
    publishers: Vec<usize>,
    /// Whether fresh metadata of its updates is at hand.
    pub(crate) is_maintained: bool,
}

impl FromStr for LastSigned {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let day = text.trim().parse().map(Self);
        day.map_err(|_| {
            format!("\"{text}\" is not a day: write it as year, month and day, like \"2026-07-11\"")
        })
    }
}

/// TOML lets a day be written with or without quotation marks.
impl<'de> Deserialize<'de> for LastSigned {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = match toml::Value::deserialize(deserializer)? {
            toml::Value::String(text) => text,
            toml::Value::Datetime(day) => day.to_string(),
            other => {
                return Err(de::Error::custom(format!(
                    "expected a day, found {}",
                    other.type_str()
                )));
            }
        };
        text.parse().map_err(de::Error::custom)
    }
}

impl Frozen {
    /// `vouching` are the publishers whose signatures on the text count today.
    pub(super) fn find(policy: &Policy, vouching: &[usize], claims: &Claims<'_>) -> Option<Self> {
        let issued = Offset::UTC.to_datetime(claims.dates.issued?).date();
        let is_its_own = |suite: &str| {
            claims
                .own_suites
                .iter()
                .any(|own| own.eq_ignore_ascii_case(suite))
        };
        let frozen_by = |position: &usize| {
            let mut suites = policy.publishers[*position].frozen.iter();
            suites
                .find(|(suite, last)| is_its_own(suite) && issued >= last.0)
                .map(|(suite, _)| suite.clone())
        };
        let suite = vouching.iter().find_map(frozen_by)?;
        let publishers = vouching
            .iter()
            .copied()
            .filter(|position| frozen_by(position).is_some())
            .collect();
        Some(Self {
            suite,
            publishers,
            is_maintained: false,
        })
    }

    /// Whether another text is current metadata of this suite's updates. Its publisher must list
    /// the suite as frozen too: a vendor's repository of the same name says nothing of the
    /// distribution.
    pub(crate) fn is_maintained_by(&self, other: &Assessment, policy: &Policy) -> bool {
        let lists_it = |publisher: &Publisher| publisher.frozen.contains_key(&self.suite);
        other.updated_suites.contains(&self.suite)
            && other.approval.forgery.is_none()
            && other.not_current.is_empty()
            && other
                .current
                .iter()
                .any(|position| lists_it(&policy.publishers[*position]))
    }
}

impl Assessment {
    /// Whether nothing but its age keeps the text from being current, and it is frozen. Then no
    /// fresher copy is to be had.
    pub(crate) fn is_only_frozen(&self) -> bool {
        self.frozen.is_some() && self.not_current.iter().all(Objection::is_about_age)
    }

    /// Stops counting a frozen suite's age, now that fresh metadata of its updates is at hand.
    pub(crate) fn count_as_maintained(&mut self) {
        let Some(frozen) = &mut self.frozen else {
            return;
        };
        frozen.is_maintained = true;
        if self.not_current.iter().any(Objection::is_about_age) {
            self.not_current
                .retain(|objection| !objection.is_about_age());
            self.current.clone_from(&frozen.publishers);
        }
    }
}
