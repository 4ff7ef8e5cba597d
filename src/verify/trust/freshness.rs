//! The third decision: is the metadata fresh enough to speak for the present?

use jiff::Timestamp;

use super::Objection;
use crate::messages::text;
use crate::verify::code::Code;

/// How far a publisher's clock may run ahead of the verifier's.
const CLOCK_SKEW_SECONDS: i64 = 10;

/// How long before metadata reaches `max_age` the verdict warns of that.
const WARNING_SECONDS: i64 = 14 * 86_400;

/// The dates inside the signed text.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Dates {
    pub(crate) issued: Option<Timestamp>,
    pub(crate) valid_until: Option<Timestamp>,
    /// The text sets an end to its validity that could not be read.
    pub(crate) unreadable_end: bool,
}

impl Dates {
    pub(crate) fn age_seconds(&self, at: Timestamp) -> Option<i64> {
        self.issued
            .map(|issued| at.as_second() - issued.as_second())
    }

    /// When the metadata reaches `max_age`, if that is within two weeks of `at`. Metadata whose own
    /// validity ends sooner is signed anew in time, and needs no warning.
    pub(crate) fn ages_out_soon(
        &self,
        max_age_seconds: Option<i64>,
        at: Timestamp,
    ) -> Option<Timestamp> {
        let end =
            Timestamp::from_second(self.issued?.as_second().checked_add(max_age_seconds?)?).ok()?;
        let is_soon = (0..=WARNING_SECONDS).contains(&(end.as_second() - at.as_second()));
        (is_soon && self.valid_until.is_none_or(|valid_until| valid_until > end)).then_some(end)
    }

    /// Everything that makes the metadata not fresh at `at`.
    pub(crate) fn objections(&self, max_age_seconds: Option<i64>, at: Timestamp) -> Vec<Objection> {
        let mut objections = Vec::new();
        let mut object = |code, message: String| objections.push(Objection::new(code, message));
        match (self.issued.zip(self.age_seconds(at)), max_age_seconds) {
            (None, _) => object(Code::MetadataUndated, "it has no readable date".to_owned()),
            (Some((issued, age)), _) if age < -CLOCK_SKEW_SECONDS => {
                object(
                    Code::MetadataFromFuture,
                    format!("it is dated {issued}, which is after {at}"),
                );
            }
            (Some((_, age)), Some(most)) if age > most => object(
                Code::MetadataTooOld,
                format!(
                    "it is {} old, and max_age is {}",
                    text::span(age),
                    text::span(most)
                ),
            ),
            _ => {}
        }
        match self.valid_until {
            Some(end) if end < at => object(
                Code::MetadataExpired,
                format!("its validity ended on {end}"),
            ),
            None if self.unreadable_end => object(
                Code::MetadataUndated,
                "the end of its validity cannot be read".to_owned(),
            ),
            None if max_age_seconds.is_none() => object(
                Code::MetadataUnbounded,
                "it sets no end to its validity, and the policy sets no max_age".to_owned(),
            ),
            _ => {}
        }
        objections
    }
}
