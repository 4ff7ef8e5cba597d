//! One file's chain, link by link, with the commands that repeat it.

mod entry;
mod lines;
mod script;

use serde::Serialize;

use self::entry::Entry;
use super::branch::Branch;
use super::facts::tally::Standing;
use super::links::{self, Link, Role, State};
use crate::encoding::json::FORMAT_VERSION;
use crate::family::recipe::FileChain;
use crate::messages::error::Result;
use crate::verify::bundle::Bundle;
use crate::verify::verdict::{Effect, File, Finding, Outcome, Status, Step, Verdict};

#[derive(Serialize)]
pub(crate) struct Explanation<'a> {
    format_version: u32,
    #[serde(rename = "file")]
    entry: Entry<'a>,
    /// Empty if the bundle has no archive of the file's package.
    links: Vec<Link>,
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
        bundle_failures: verdict.findings.iter().filter(fails_the_bundle).collect(),
        commands: None,
    };
    let Some((position, branch)) = branch_to(verdict, entry) else {
        return explanation;
    };
    explanation.links = links_to(verdict, &branch, entry);
    // A verdict has its chains in the order of the manifest.
    if let (Some(file), Some(listed)) = (entry.observed(), bundle.manifest.chains.get(position)) {
        let steps = &branch.levels.concat();
        let chain = FileChain {
            bundle,
            listed,
            judged: branch.chain,
            steps,
            file,
        };
        explanation.commands = script::of(verdict, &chain, &explanation.bundle_failures);
    }
    explanation
}

/// The branch that ends in the entry's package, with the position of its chain. If there are
/// several, one that holds is preferred.
fn branch_to<'a>(verdict: &'a Verdict, entry: Entry<'_>) -> Option<(usize, Branch<'a>)> {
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
            candidates.extend(ends.map(|(end, _)| (position, Branch::leading_to(chain, end))));
        }
    }
    candidates
        .into_iter()
        .min_by_key(|(_, branch)| !links::is_reached(branch))
}

fn links_to(verdict: &Verdict, branch: &Branch<'_>, entry: Entry<'_>) -> Vec<Link> {
    let files = Vec::from_iter(entry.observed());
    let mut links = links::of_evidence(verdict, branch, &files);
    let of_steps = links.iter_mut().filter(|link| link.role != Role::Key);
    for (link, step) in of_steps.zip(branch.levels.iter().flatten()) {
        link.facts.push(format!("sha256:{}", step.sha256));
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
                Standing::Verified | Standing::Pinned => Outcome::Pass,
                Standing::Blocking if file.status == Status::Mismatch => Outcome::Fail,
                Standing::Blocking | Standing::Excused | Standing::NotRequired => {
                    Outcome::Incomplete
                }
            },
        }
    }
}
