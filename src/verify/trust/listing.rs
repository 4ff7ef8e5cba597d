//! A signature on one build never expires, so it cannot show that the publisher still stands by
//! the build. A fresh index of the same publisher that lists the build does.

use super::{Assessment, Objection};
use crate::verify::code::Code;

impl Objection {
    pub(super) fn not_listed() -> Self {
        Self::new(
            Code::NotListed,
            "no fresh, signed index of its publisher lists the build",
        )
    }
}

impl Assessment {
    /// Takes the word of a text that lists this build, if that is current and has the same publisher.
    pub(crate) fn count_as_listed_by(&mut self, index: &Self) {
        let is_open = |objection: &Objection| objection.code == Code::NotListed;
        let mut shared = self.current.clone();
        shared.retain(|publisher| index.current.contains(publisher));
        if self.not_current.iter().any(is_open)
            && index.not_current.is_empty()
            && index.approval.forgery.is_none()
            && !shared.is_empty()
        {
            self.not_current.retain(|objection| !is_open(objection));
            self.current = shared;
        }
    }
}
