//! What a decision says, and about which records that counts.

use std::collections::BTreeMap;

use serde::Serializer;

use super::Kind;
use crate::encoding::names::named_enum;

/// The supplied field that holds a decision's [`Ruling`].
pub(super) const RULING_FIELD: &str = "decision";
/// The supplied field that says who decided.
pub(super) const AUTHOR_FIELD: &str = "by";
/// Stands in place of a [`Ruling`] where no decision counts.
pub(super) const UNDECIDED: &str = "undecided";

named_enum! {
    pub(super) enum Ruling {
        Approved = "approved",
        Rejected = "rejected",
    }
}

impl Ruling {
    pub(super) fn in_fields(supplied: &BTreeMap<String, String>) -> Option<Self> {
        Self::named(&supplied.get(RULING_FIELD)?.trim().to_ascii_lowercase())
    }

    /// An approval must link to the verdict itself. A rejection also counts if it links to the run
    /// or to an earlier decision, so that a loose link never leaves an approval standing.
    pub(super) fn counts_when_linked_to(self, kind: Kind) -> bool {
        match self {
            Self::Approved => kind == Kind::Verdict,
            Self::Rejected => matches!(kind, Kind::Verdict | Kind::Run | Kind::Decision),
        }
    }
}

pub(super) fn ruling_or_undecided<S: Serializer>(
    ruling: &Option<Ruling>,
    to: S,
) -> Result<S::Ok, S::Error> {
    to.serialize_str(ruling.map_or(UNDECIDED, Ruling::name))
}
