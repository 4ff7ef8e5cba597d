//! One path through a chain as five links, for the formats that draw it or walk it.

use serde::Serialize;

use crate::messages::text::{self, counted};
use crate::verify::verdict::{Archive, Chain, File, Index, Status, Verdict};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum State {
    /// Evidence contradicts it.
    Broken,
    /// It proves nothing, or not enough.
    Open,
    /// It hangs from a link that does not hold.
    NotReached,
    Holds,
}

#[derive(Serialize)]
pub(super) struct Link {
    pub(super) name: &'static str,
    pub(super) state: State,
    pub(super) facts: Vec<String>,
}

impl State {
    pub(super) fn words(self) -> &'static str {
        match self {
            Self::Broken => "broken",
            Self::Open => "open",
            Self::NotReached => "not reached",
            Self::Holds => "holds",
        }
    }

    fn of_blob(state: &str) -> Self {
        match state {
            "intact" => Self::Holds,
            "altered" => Self::Broken,
            "not-reached" => Self::NotReached,
            _ => Self::Open,
        }
    }
}

/// Enough to show in a box.
const MOST_NAMED: usize = 8;

fn some_lines(lines: impl ExactSizeIterator<Item = String>) -> Vec<String> {
    let more = lines
        .len()
        .checked_sub(MOST_NAMED)
        .filter(|more| *more > 0)
        .map(|more| format!("and {more} more"));
    lines.take(MOST_NAMED).chain(more).collect()
}

fn with_state(what: &str, state: &str) -> String {
    if matches!(state, "intact" | "not-reached") {
        what.to_owned()
    } else {
        format!("{what}: {state}")
    }
}

/// From the keys to the files that should hang from these archives.
pub(super) fn of(
    verdict: &Verdict,
    chain: &Chain,
    index: Option<&Index>,
    archives: &[&Archive],
    files: &[&File],
) -> [Link; 5] {
    let (key, metadata) = match chain.state.as_str() {
        "approved" => (
            State::Holds,
            if files
                .iter()
                .any(|file| file.blocking && file.status == Status::Verified)
            {
                State::Open
            } else {
                State::Holds
            },
        ),
        "not-approved" => (State::Open, State::NotReached),
        "bad-signature" => (State::Holds, State::Broken),
        other => (State::NotReached, State::of_blob(other)),
    };
    let signer = |signer: &crate::verify::verdict::Signer| {
        let check = if signer.signature == "unknown-key" {
            "unchecked"
        } else {
            &signer.signature
        };
        let approval = if signer.counted {
            "approved"
        } else if signer.approved {
            "not counted"
        } else {
            "not approved"
        };
        format!(
            "{}: {check} signature, {approval}",
            signer.primary.as_ref().unwrap_or(&signer.issuer)
        )
    };
    let date = chain.date.zip(chain.age_seconds).map(|(date, age)| {
        format!(
            "of {}, {} {}",
            date.strftime("%Y-%m-%d"),
            text::span(age),
            if age < 0 { "ahead" } else { "old" }
        )
    });
    let title = if matches!(metadata, State::Holds | State::NotReached) || chain.state == "approved"
    {
        chain.title.clone()
    } else {
        with_state(&chain.title, &chain.state.replace('-', " "))
    };
    let stale = chain
        .not_current
        .first()
        .filter(|_| chain.state == "approved")
        .filter(|_| verdict.purpose == crate::Purpose::Current)
        .map(|why| format!("not current: {why}"));

    let mut archives = archives.to_vec();
    archives.sort_by_key(|archive| State::of_blob(&archive.state));
    let archive = archives
        .first()
        .map_or(State::NotReached, |archive| State::of_blob(&archive.state));
    let count = |status: Status| files.iter().filter(|file| file.status == status).count();
    let contradicted = files
        .iter()
        .filter(|file| file.status == Status::Mismatch)
        .map(|file| format!("{}: mismatch", file.path));
    let statuses = [Status::Verified, Status::Pinned, Status::Unverified]
        .into_iter()
        .filter(|status| count(*status) > 0);
    let counts =
        statuses.map(|status| format!("{} {}", counted(count(status), "file"), status.name()));
    let forged = super::facts::is_forged(verdict).then(|| "the observation was altered".to_owned());
    let files_state = match (count(Status::Mismatch), count(Status::Verified)) {
        _ if forged.is_some() => State::Broken,
        (1.., _) => State::Broken,
        (_, 0) if archive != State::Holds => State::NotReached,
        (_, 0) => State::Open,
        _ if files
            .iter()
            .any(|file| file.blocking && file.status == Status::Unverified) =>
        {
            State::Open
        }
        _ => State::Holds,
    };
    [
        Link {
            name: "key",
            state: key,
            facts: some_lines(chain.signers.iter().map(signer)),
        },
        Link {
            name: "metadata",
            state: metadata,
            facts: [Some(title), date, stale].into_iter().flatten().collect(),
        },
        Link {
            name: "index",
            state: index.map_or(State::NotReached, |index| State::of_blob(&index.state)),
            facts: Vec::from_iter(index.map(|index| with_state(&index.name, &index.state))),
        },
        Link {
            name: "archive",
            state: archive,
            facts: some_lines(
                archives
                    .iter()
                    .map(|archive| with_state(&archive.package.to_string(), &archive.state)),
            ),
        },
        Link {
            name: "file",
            state: files_state,
            facts: some_lines(
                forged
                    .into_iter()
                    .chain(contradicted)
                    .chain(counts)
                    .collect::<Vec<_>>()
                    .into_iter(),
            ),
        },
    ]
}

/// Whether a file's package is this archive's. The two can name their vendor differently.
pub(super) fn belongs(file: &File, archive: &Archive) -> bool {
    file.package
        .as_ref()
        .is_some_and(|own| own.identity() == archive.package.identity())
}
