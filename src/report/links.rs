//! A branch of a chain as links that hold or give way: the keys, each step, and then the files.

use serde::{Serialize, Serializer};

use super::branch::Branch;
use super::facts::tally::Standing;
use super::facts::{locks, provenance, signature, trust};
use crate::messages::text::counted;
use crate::verify::trust::Purpose;
use crate::verify::verdict::{
    Attestation, Chain, ChainState, File, Status, Step, StepKind, StepState, Verdict,
};

/// A link names this many keys, steps or files, and counts the rest.
const MOST_NAMED: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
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

/// What a link stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Key,
    Builder,
    Step(StepKind),
    File,
}

#[derive(Serialize)]
pub(super) struct Link {
    #[serde(rename = "name")]
    pub(super) role: Role,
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

    /// A key for sorting, under which the worst state comes first.
    pub(super) fn worst_first(self) -> u8 {
        match self {
            Self::Broken => 0,
            Self::Open => 1,
            Self::NotReached => 2,
            Self::Holds => 3,
        }
    }

    fn of_step(step: &Step) -> Self {
        match step.state {
            StepState::Intact => Self::Holds,
            StepState::Altered => Self::Broken,
            StepState::NotReached => Self::NotReached,
            StepState::Unusable | StepState::Missing => Self::Open,
        }
    }
}

impl Role {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Key => "key",
            Self::Builder => "builder",
            Self::Step(kind) => kind.name(),
            Self::File => "file",
        }
    }
}

impl Serialize for Role {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// The keys, if the chain is signed, and then one link for each level of the branch. `files` are
/// those that depend on it.
pub(super) fn of_evidence(verdict: &Verdict, branch: &Branch<'_>, files: &[&File]) -> Vec<Link> {
    let mut steps: Vec<Link> = branch
        .levels
        .iter()
        .filter_map(|steps| of_level(steps))
        .collect();
    if let Some(attestation) =
        (branch.chain.attestation).and_then(|position| verdict.attestations.get(position))
    {
        return [of_builder(attestation)].into_iter().chain(steps).collect();
    }
    if !locks::is_signed(branch.chain) {
        let missing = Link {
            role: Role::Step(StepKind::Lock),
            state: State::Open,
            facts: vec!["no lock of this policy has the hash".to_owned()],
        };
        let missing = branch.chain.lock.is_none().then_some(missing);
        return missing.into_iter().chain(steps).collect();
    }
    if let Some(signed) = steps.first_mut() {
        add_signature(signed, verdict, branch.chain, files);
    }
    [of_keys(branch.chain)].into_iter().chain(steps).collect()
}

pub(super) fn of_builder(attestation: &Attestation) -> Link {
    Link {
        role: Role::Builder,
        state: match attestation.refusal {
            Some(_) => State::Open,
            None => State::Holds,
        },
        facts: provenance::facts(attestation),
    }
}

fn of_keys(chain: &Chain) -> Link {
    let state = match chain.state() {
        // A bad signature is only known as such because its key is approved.
        ChainState::Approved | ChainState::BadSignature => State::Holds,
        ChainState::NotApproved => State::Open,
        ChainState::Unusable | ChainState::Altered | ChainState::Missing => State::NotReached,
    };
    let facts = first_few(chain.signers.iter().map(signature::describe).collect());
    Link {
        role: Role::Key,
        state,
        facts,
    }
}

/// A level is as good as its worst step.
fn of_level(steps: &[&Step]) -> Option<Link> {
    let mut steps = steps.to_vec();
    steps.sort_by_key(|step| State::of_step(step).worst_first());
    let describe = |step: &&Step| match step.state {
        StepState::Intact | StepState::NotReached => step.title.clone(),
        state => format!("{}: {}", step.title, state.name()),
    };
    let worst = steps.first()?;
    Some(Link {
        role: Role::Step(worst.kind),
        state: State::of_step(worst),
        facts: first_few(steps.iter().map(describe).collect()),
    })
}

/// The signed step needs more than intact bytes: an approved signature, and perhaps a recent date.
fn add_signature(signed: &mut Link, verdict: &Verdict, chain: &Chain, files: &[&File]) {
    signed.facts.extend(signature::date(chain));
    match chain.state() {
        ChainState::Approved => {
            if verdict.purpose == Purpose::Current {
                let why = chain.not_current.first();
                signed
                    .facts
                    .extend(why.map(|why| format!("not current: {why}")));
            }
            // Only a lack of freshness makes a verified file block.
            let is_stale = |file: &&File| file.blocking && file.status == Status::Verified;
            if signed.state == State::Holds && files.iter().any(is_stale) {
                signed.state = State::Open;
            }
        }
        ChainState::NotApproved => signed.state = State::NotReached,
        ChainState::BadSignature => {
            signed.state = State::Broken;
            signed.facts.push("bad signature".to_owned());
        }
        ChainState::Unusable | ChainState::Altered | ChainState::Missing => {}
    }
}

/// Whether a file belongs in the last link. One that is unproved without blocking does not: it
/// would stand in a link that holds, as if the chain proved it.
pub(super) fn decides_the_last_link(file: &File) -> bool {
    let standing = Standing::of(file);
    standing == Standing::Blocking || (standing.is_proved() && file.chain.is_some())
}

/// How a file stands that this chain proves.
pub(super) fn standing_if_proved(chain: &Chain) -> Standing {
    if locks::is_signed(chain) {
        Standing::Verified
    } else {
        Standing::Locked
    }
}

/// The last link, for the files of the packages in which the branch ends.
pub(super) fn of_files(verdict: &Verdict, branch: &Branch<'_>, files: &[&File]) -> Link {
    let with_status = |status: Status| {
        let files = files.iter().filter(|file| decides_the_last_link(file));
        files.filter(move |file| file.status == status)
    };
    let [mismatched, verified, locked, unverified] = [
        Status::Mismatch,
        Status::Verified,
        Status::Locked,
        Status::Unverified,
    ]
    .map(|status| with_status(status).count());
    let is_altered = trust::observation_is_altered(verdict);
    let state = if is_altered || mismatched > 0 {
        State::Broken
    } else if verified + locked == 0 && !is_reached(branch) {
        State::NotReached
    } else if verified + locked == 0 || unverified > 0 {
        State::Open
    } else {
        State::Holds
    };

    let mut facts = Vec::from_iter(is_altered.then(|| "the observation was altered".to_owned()));
    let mismatches = with_status(Status::Mismatch).map(|file| format!("{}: mismatch", file.path));
    facts.extend(first_few(mismatches.collect()));
    for (count, words) in [
        (unverified, "unverified and blocking"),
        (verified, "verified"),
        (locked, "locked"),
    ] {
        if count > 0 {
            facts.push(format!("{} {words}", counted(count, "file")));
        }
    }
    Link {
        role: Role::File,
        state,
        facts,
    }
}

/// Whether the chain holds all the way to the branch's end.
pub(super) fn is_reached(branch: &Branch<'_>) -> bool {
    let is_intact = |step: &&Step| step.state == StepState::Intact;
    branch.chain.state() == ChainState::Approved && branch.ends().iter().all(is_intact)
}

fn first_few(mut lines: Vec<String>) -> Vec<String> {
    if lines.len() > MOST_NAMED {
        let more = lines.len() - MOST_NAMED;
        lines.truncate(MOST_NAMED);
        lines.push(format!("and {more} more"));
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::State::{Broken, Holds, NotReached, Open};
    use super::*;
    use crate::report::sample::{self, step};

    /// A chain of this length that ends in the archive `demo`.
    fn chain_of(length: usize) -> Verdict {
        let step = |position: usize| {
            let parent = position.checked_sub(1);
            match position {
                _ if position + 1 == length => step(StepKind::Archive, "demo", parent),
                0 => step(StepKind::Metadata, "signed", parent),
                _ => step(StepKind::Index, "index", parent),
            }
        };
        sample::verdict_with((0..length).map(step).collect())
    }

    fn links(verdict: &Verdict) -> Vec<Link> {
        let branch = &Branch::all(&verdict.chains[0])[0];
        let files = Vec::from_iter(&verdict.files);
        let mut links = of_evidence(verdict, branch, &files);
        links.push(of_files(verdict, branch, &files));
        links
    }

    fn states(verdict: &Verdict) -> Vec<State> {
        links(verdict).iter().map(|link| link.state).collect()
    }

    fn unverify(file: &mut File) {
        (file.status, file.blocking) = (Status::Unverified, true);
    }

    #[test]
    fn a_chain_has_a_link_for_each_step() {
        let expected: [(usize, &[&str]); 3] = [
            (1, &["key", "archive", "file"]),
            (2, &["key", "metadata", "archive", "file"]),
            (4, &["key", "metadata", "index", "index", "archive", "file"]),
        ];
        for (length, names) in expected {
            let verdict = chain_of(length);
            let links = links(&verdict);
            assert_eq!(
                Vec::from_iter(links.iter().map(|link| link.role.name())),
                names
            );
            assert_eq!(states(&verdict), vec![Holds; length + 2]);
        }
    }

    #[test]
    fn a_signed_archive_gives_way_by_its_signature_or_by_its_bytes() {
        for (chain_state, step_state, expected) in [
            (
                ChainState::NotApproved,
                StepState::Intact,
                [Open, NotReached, NotReached],
            ),
            (
                ChainState::BadSignature,
                StepState::Intact,
                [Holds, Broken, NotReached],
            ),
            (
                ChainState::Approved,
                StepState::Altered,
                [Holds, Broken, NotReached],
            ),
            (
                ChainState::Missing,
                StepState::Missing,
                [NotReached, Open, NotReached],
            ),
        ] {
            let mut verdict = chain_of(1);
            verdict.chains[0].state = chain_state.name().to_owned();
            verdict.chains[0].steps[0].state = step_state;
            unverify(&mut verdict.files[0]);
            assert_eq!(states(&verdict), expected, "{chain_state:?}");
        }
    }

    #[test]
    fn a_long_chain_gives_way_at_the_altered_step() {
        let mut verdict = chain_of(4);
        verdict.chains[0].steps[2].state = StepState::Altered;
        verdict.chains[0].steps[3].state = StepState::NotReached;
        unverify(&mut verdict.files[0]);
        assert_eq!(
            states(&verdict),
            [Holds, Holds, Holds, Broken, NotReached, NotReached]
        );
    }

    #[test]
    fn a_link_that_holds_has_only_verified_files() {
        let mut verdict = chain_of(2);
        verdict.files.push(File {
            status: Status::Unverified,
            ..sample::verified_file("demo")
        });
        let last = links(&verdict).pop().unwrap();
        assert_eq!(
            (last.state, last.facts),
            (Holds, vec!["1 file verified".to_owned()])
        );
        unverify(&mut verdict.files[1]);
        assert_eq!(states(&verdict)[3], Open);
    }
}
