//! Which answer counts, when several packages claim one entry.

use super::comparison::Answer;
use crate::verify::observation::Package;
use crate::verify::reason::Reason;

/// How a package comes to claim an entry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ground {
    /// The database lists the path for it.
    Listed,
    /// Only its archive ships the path. A path leaves a list when another package replaces the
    /// file.
    Shipped,
}

pub(super) struct Answered<'a> {
    pub(super) package: &'a Package,
    pub(super) ground: Ground,
    pub(super) by_diversion: bool,
    pub(super) answer: Answer<'a>,
}

/// The answers about one path at which the entry is shipped.
pub(super) type Answers<'a> = Vec<Answered<'a>>;

/// What the answers about one shipped path mean for the entry.
#[derive(Clone, Copy)]
pub(super) enum Weight {
    Contradiction,
    Objection,
    NoEvidence,
    Verifies,
    Allows,
    Silence,
}

impl Weight {
    /// Among several paths the lowest counts. Among equals the entry's own path does, since it
    /// comes first.
    pub(super) fn precedence(self) -> u8 {
        match self {
            Self::Contradiction => 0,
            Self::Objection => 1,
            Self::NoEvidence => 2,
            Self::Verifies => 3,
            Self::Allows => 4,
            Self::Silence => 5,
        }
    }
}

/// Among the answers about one path, what an archive says comes before a claim without evidence.
/// Among archives, that of the package which the database names as the owner comes first.
pub(super) fn first_to_count<'s, 'a>(answers: &'s Answers<'a>) -> Option<&'s Answered<'a>> {
    type Test = fn(&Answer<'_>) -> bool;
    const FROM_AN_ARCHIVE: [Test; 4] = [
        |answer| matches!(answer, Answer::Equal(..)),
        |answer| matches!(answer, Answer::MayDiffer(_)),
        |answer| matches!(answer, Answer::Contradicted(..)),
        |answer| matches!(answer, Answer::Changed(..)),
    ];
    let find = |test: Test| answers.iter().find(|answered| test(&answered.answer));
    let from_an_archive = |ground: Ground| {
        let on_this_ground = || answers.iter().filter(|answered| answered.ground == ground);
        FROM_AN_ARCHIVE
            .iter()
            .find_map(|test| on_this_ground().find(|answered| test(&answered.answer)))
    };
    from_an_archive(Ground::Listed)
        .or_else(|| from_an_archive(Ground::Shipped))
        .or_else(|| find(|answer| matches!(answer, Answer::Unproved(..))))
        .or_else(|| find(|answer| matches!(answer, Answer::NotShipped(Reason::NotInArchive))))
        .or(answers.first())
}

/// An archive that was unpacked by hand verifies no file that a system package claims. A claim is only
/// a hint, though, so the archive's objection stands unless that package's own archive ships the path.
pub(super) fn yield_to_system_packages(
    answers: &mut Answers<'_>,
    is_unpacked: impl Fn(&Package) -> bool,
    is_a_systems: impl Fn(&Package) -> bool,
) {
    let of_systems = || {
        answers
            .iter()
            .filter(|answered| is_a_systems(answered.package))
    };
    let is_claimed = of_systems().next().is_some();
    let is_shipped = of_systems().any(|answered| {
        !matches!(
            answered.answer,
            Answer::Unproved(..) | Answer::NotShipped(_)
        )
    });
    answers.retain(|answered| {
        let would_verify = matches!(answered.answer, Answer::Equal(..));
        !(is_unpacked(answered.package) && (is_shipped || (is_claimed && would_verify)))
    });
}
