//! What a family tells `trust` about a signed text.

use super::Dates;

/// What a signed text says of itself.
#[derive(Default)]
pub(crate) struct Claims<'a> {
    /// The name of the package family. A publisher's scope is held against it.
    pub(crate) family: &'a str,
    pub(crate) topic: Topic,
    /// Whether SHA-1 is all that ties some link of its chain to the next.
    pub(crate) has_sha1_link: bool,
    pub(crate) origin: Option<&'a str>,
    /// Every name that it gives its suite. A publisher's scope is held against these.
    pub(crate) suites: Vec<&'a str>,
    /// Those among them that no other suite shares, the most lasting one first.
    pub(crate) own_suites: Vec<&'a str>,
    /// The suites whose updates it carries, in lower case.
    pub(crate) updated_suites: Vec<String>,
    pub(crate) dates: Dates,
    /// A form of signature that package managers no longer accept.
    pub(crate) outdated_form: Option<&'static str>,
}

/// What a signed text is about.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Topic {
    /// A repository at one time. It vouches for the packages that it lists.
    #[default]
    Repository,
    /// One build of one package. It has no date of its own, and is current while a fresh text of
    /// its publisher lists the build.
    Build,
    /// Which builds a repository has now. It vouches for no file, so `origins` and `suites` do not
    /// restrict it.
    Listing,
    /// The sums of one release's archives. It has no repository and no date, and does not age.
    Release,
}
