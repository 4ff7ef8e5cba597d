//! One file's chain, link by link, with the commands that repeat it.

mod entry;
mod lines;
mod provenance;
mod script;

use serde::Serialize;

use self::entry::Entry;
use super::branch::Branch;
use super::facts::tally::Standing;
use super::links::{self, Link, Role, State};
use crate::encoding::json::FORMAT_VERSION;
use crate::family::recipe::FileChain;
use crate::messages::error::Result;
use crate::verify::bundle::{self, Bundle};
use crate::verify::verdict::{
    Effect, File, Finding, Lock, Outcome, Status, Step, StepKind, Verdict,
};

#[derive(Serialize)]
pub(crate) struct Explanation<'a> {
    format_version: u32,
    #[serde(rename = "file")]
    entry: Entry<'a>,
    /// Empty if the bundle has no archive of the file's package.
    links: Vec<Link>,
    /// The locked list that the file was held against. Such a file has no chain.
    #[serde(skip_serializing_if = "Option::is_none")]
    list: Option<&'a Lock>,
    /// What casts doubt on the whole bundle.
    bundle_failures: Vec<&'a Finding>,
    /// A script for `sh`.
    pub(crate) commands: Option<String>,
}

/// One explanation for each file that the verdict has at the path.
pub(crate) fn of<'a>(
    verdict: &'a Verdict,
    bundle: &Bundle,
    path: &[u8],
) -> Result<Vec<Explanation<'a>>> {
    let entries = entry::find(verdict, path)?.into_iter();
    Ok(entries
        .map(|entry| explain(verdict, bundle, entry))
        .collect())
}

fn explain<'a>(verdict: &'a Verdict, bundle: &Bundle, entry: Entry<'a>) -> Explanation<'a> {
    let fails_the_bundle =
        |finding: &&Finding| finding.effect == Effect::Fail && finding.files.is_empty();
    let mut explanation = Explanation {
        format_version: FORMAT_VERSION,
        entry,
        links: Vec::new(),
        list: None,
        bundle_failures: verdict.findings.iter().filter(fails_the_bundle).collect(),
        commands: None,
    };
    explanation.list = (entry.observed())
        .filter(|file| file.chain.is_none())
        .and_then(|file| verdict.locks.get(file.lock?));
    let branch = branch_to(verdict, entry).filter(|_| explanation.list.is_none());
    let Some(branch) = branch else {
        return explanation;
    };
    explanation.links = links_to(verdict, &branch, entry);
    let steps = &branch.levels.concat();
    // An attestation is on no chain of the manifest.
    let unlisted = bundle::Chain {
        family: branch.chain.family.clone(),
        links: Vec::new(),
    };
    let is_unlisted = steps.iter().all(|step| step.kind == StepKind::Attestation);
    let listed = is_unlisted
        .then_some(&unlisted)
        .or_else(|| listed_in(bundle, steps));
    if let (Some(file), Some(listed)) = (entry.observed(), listed) {
        let chain = FileChain {
            bundle,
            lock: branch.chain.lock.and_then(|lock| verdict.locks.get(lock)),
            listed,
            judged: branch.chain,
            steps,
            file,
        };
        explanation.commands = script::of(verdict, &chain, &explanation.bundle_failures);
    }
    explanation
}

/// The chain of the manifest that has the blob of each step.
fn listed_in<'b>(bundle: &'b Bundle, steps: &[&Step]) -> Option<&'b bundle::Chain> {
    bundle.manifest.chains.iter().find(|listed| {
        let is_listed = |step: &&Step| listed.all_links().any(|link| link.sha256 == step.sha256);
        steps.iter().all(|step| {
            matches!(step.kind, StepKind::Lock | StepKind::Attestation) || is_listed(step)
        })
    })
}

/// The branch that ends in the entry's package. If there are several, one that holds is preferred.
fn branch_to<'a>(verdict: &'a Verdict, entry: Entry<'_>) -> Option<Branch<'a>> {
    // The purls are not compared, since the two can name their vendor differently.
    let package = entry.package()?.identity();
    let describes_package = |step: &Step| {
        step.package
            .as_ref()
            .is_some_and(|own| own.identity() == package)
    };
    let judged_by = entry.observed().and_then(|file| file.chain);
    let mut candidates = Vec::new();
    for (position, chain) in verdict.chains.iter().enumerate() {
        if judged_by.is_none_or(|own| own == position) {
            let ends = chain
                .steps
                .iter()
                .enumerate()
                .filter(|(_, step)| describes_package(step));
            candidates.extend(ends.map(|(end, _)| Branch::leading_to(chain, end)));
        }
    }
    candidates
        .into_iter()
        .min_by_key(|branch| !links::is_reached(branch))
}

fn links_to(verdict: &Verdict, branch: &Branch<'_>, entry: Entry<'_>) -> Vec<Link> {
    let files = Vec::from_iter(entry.observed());
    let mut links = links::of_evidence(verdict, branch, &files);
    let of_steps = links
        .iter_mut()
        .filter(|link| matches!(link.role, Role::Step(_)));
    for (link, step) in of_steps.zip(branch.levels.iter().flatten()) {
        link.facts.push(format!("sha256:{}", step.sha256));
    }
    // The chain of a wheel or an npm package begins at its lock, and its builder stands beside that.
    let attestation = files
        .first()
        .and_then(|file| verdict.attestations.get(file.attestation?));
    if let Some(attestation) = attestation.filter(|_| branch.chain.attestation.is_none()) {
        links.insert(0, links::of_builder(attestation));
    }
    let mut last = links::of_files(verdict, branch, &files);
    last.facts = match entry {
        Entry::Observed(file) => about_file(file, last.state),
        Entry::Missing(missing) => {
            vec![format!(
                "the archive ships {}, and the root lacks it",
                missing.path
            )]
        }
    };
    links.push(last);
    links
}

/// What was expected and what was observed.
fn about_file(file: &File, state: State) -> Vec<String> {
    let expected = match &file.member {
        Some(member) if file.by_installer => {
            Some(format!("what an installer writes from the member {member}"))
        }
        Some(member) => Some(format!("the member {member}")),
        // With no member to name, only the cause tells how the entry differs from its package.
        None if state != State::NotReached => file.cause().map(str::to_owned),
        None => None,
    };
    let memory = file
        .memory
        .as_ref()
        .map(|memory| format!("code in memory: {memory}"));
    [expected, Some(observed_as(file)), memory]
        .into_iter()
        .flatten()
        .collect()
}

fn observed_as(file: &File) -> String {
    match (&file.link_target, file.sha256, &file.kind) {
        (Some(target), ..) => format!("observed as a symlink to {target}"),
        (None, Some(sha256), _) => format!("observed as sha256:{sha256}"),
        (None, None, Some(kind)) => format!("observed as a {kind}"),
        (None, None, None) => "observed without a hash".to_owned(),
    }
}

impl Explanation<'_> {
    /// What the evidence says of this one file. An excuse does not make it pass.
    pub(crate) fn outcome(&self) -> Outcome {
        match self.entry {
            _ if !self.bundle_failures.is_empty() => Outcome::Fail,
            Entry::Missing(_) => Outcome::Incomplete,
            Entry::Observed(file) => match Standing::of(file) {
                Standing::Verified | Standing::Locked | Standing::Pinned => Outcome::Pass,
                Standing::Blocking if file.status == Status::Mismatch => Outcome::Fail,
                Standing::Blocking | Standing::Excused | Standing::NotRequired => {
                    Outcome::Incomplete
                }
            },
        }
    }
}
