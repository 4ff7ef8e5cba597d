//! What changed from one verdict to another.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::chain::deb::layout;
use crate::chain::deb::package::compare_versions;
use crate::digest::Digest;
use crate::text::{self, counted};
use crate::verdict::{File, Outcome, Verdict};

#[derive(Serialize)]
pub(crate) struct Difference<'a> {
    format_version: u32,
    before: Side,
    after: Side,
    /// By name and architecture; the values are versions.
    packages: Vec<Change<Named<'a>, &'a str>>,
    files: Vec<Change<Placed, State<'a>>>,
    /// For each package on both sides, the primary keys with a good signature on its metadata.
    signers: Vec<Change<Named<'a>, &'a str>>,
}

#[derive(Serialize)]
struct Side {
    bundle: Digest,
    outcome: Outcome,
    /// The codes of what keeps its exit status from 0.
    findings: BTreeSet<String>,
}

/// The sides are lists, since one observation can have two versions of a thing.
#[derive(Serialize)]
struct Change<K, V> {
    change: &'static str,
    #[serde(flatten)]
    what: K,
    before: BTreeSet<V>,
    after: BTreeSet<V>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Named<'a> {
    name: &'a str,
    architecture: &'a str,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Placed {
    path: String,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct State<'a> {
    status: &'static str,
    reason: Option<&'a str>,
    blocking: bool,
    sha256: Option<Digest>,
}

/// `entries` gives what one file adds to its side. `name` words a change of which both sides have something.
fn changes<'a, K: Ord, V: Ord>(
    verdicts: [&'a Verdict; 2],
    entries: impl Fn(&'a Verdict, &'a File) -> Option<(K, Vec<V>)>,
    name: impl Fn(&BTreeSet<V>, &BTreeSet<V>) -> &'static str,
) -> Vec<Change<K, V>> {
    let mut sides: BTreeMap<K, [Option<BTreeSet<V>>; 2]> = BTreeMap::new();
    for (side, verdict) in verdicts.into_iter().enumerate() {
        for (key, values) in verdict.files.iter().filter_map(|file| entries(verdict, file)) {
            sides.entry(key).or_default()[side].get_or_insert_default().extend(values);
        }
    }
    let change = |(what, [before, after]): (K, [Option<BTreeSet<V>>; 2])| {
        let change = match (&before, &after) {
            (Some(before), Some(after)) => (before != after).then(|| name(before, after))?,
            (None, _) => "added",
            (_, None) => "removed",
        };
        Some(Change { change, what, before: before.unwrap_or_default(), after: after.unwrap_or_default() })
    };
    sides.into_iter().filter_map(change).collect()
}

fn named(file: &File) -> Option<Named<'_>> {
    file.package.as_ref().map(|package| Named { name: &package.name, architecture: &package.architecture })
}

impl<'a> Difference<'a> {
    pub(crate) fn between(before: &'a Verdict, after: &'a Verdict) -> Self {
        let sides = [before, after];
        let direction = |before: &BTreeSet<&str>, after: &BTreeSet<&str>| match (
            Vec::from_iter(before),
            Vec::from_iter(after),
        ) {
            (before, after) if before.len() > 1 || after.len() > 1 => "changed",
            (before, after) => match before
                .first()
                .zip(after.first())
                .and_then(|(before, after)| compare_versions(before, after))
            {
                Some(Ordering::Less) => "upgraded",
                Some(Ordering::Greater) => "downgraded",
                _ => "changed",
            },
        };
        let file = |verdict: &'a Verdict, file: &'a File| {
            // Two copies of one root lie in different folders.
            let root = verdict.subject.roots.get(file.root).filter(|root| root.kind == "sysroot");
            let path = root.and_then(|root| file.path.strip_prefix(&root.path)).unwrap_or(&file.path);
            let state = State {
                status: file.status.name(),
                reason: file.reason.as_deref(),
                blocking: file.blocking,
                sha256: file.sha256,
            };
            Some((Placed { path: text::lossless(&layout::canonical(path.as_bytes())) }, vec![state]))
        };
        let kind = |before: &BTreeSet<State<'_>>, after: &BTreeSet<State<'_>>| {
            let standing = |side: &BTreeSet<State<'_>>| BTreeSet::from_iter(side.iter().map(State::standing));
            if standing(before) == standing(after) { "content" } else { "status" }
        };
        let signers = |verdict: &'a Verdict, file: &'a File| {
            let archives =
                |chain: &'a crate::verdict::Chain| chain.indexes.iter().flat_map(|index| &index.archives);
            let chains = verdict.chains.iter().enumerate().filter(|(position, chain)| {
                file.chain.map_or_else(
                    || archives(chain).any(|archive| super::links::belongs(file, archive)),
                    |own| own == *position,
                )
            });
            let good = chains
                .flat_map(|(_, chain)| &chain.signers)
                .filter(|signer| matches!(signer.signature.as_str(), "good" | "unknown-key"));
            Some((
                named(file)?,
                good.map(|signer| signer.primary.as_deref().unwrap_or(&signer.issuer)).collect(),
            ))
        };
        let mut signers = changes(sides, signers, |_, _| "changed");
        signers.retain(|change| change.change == "changed");
        let side = |verdict: &Verdict| Side {
            bundle: verdict.bundle.sha256,
            outcome: verdict.outcome,
            findings: verdict
                .findings
                .iter()
                .filter(|finding| finding.matters())
                .map(|finding| finding.code.clone())
                .collect(),
        };
        Self {
            format_version: crate::json::FORMAT_VERSION,
            before: side(before),
            after: side(after),
            packages: changes(
                sides,
                |_, file| Some((named(file)?, vec![file.package.as_ref()?.version.as_str()])),
                direction,
            ),
            files: changes(sides, file, kind),
            signers,
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.packages.is_empty()
            && self.files.is_empty()
            && self.signers.is_empty()
            && self.before.findings == self.after.findings
    }

    pub(crate) fn lines(&self) -> Vec<String> {
        let mut lines = vec![format!(
            "{} -> {}: changes in {} and {}, and in the signers of {}",
            self.before.outcome.name().to_uppercase(),
            self.after.outcome.name().to_uppercase(),
            counted(self.packages.len(), "package"),
            counted(self.files.len(), "file"),
            counted(self.signers.len(), "package"),
        )];
        let package = |package: &Named<'_>| format!("{} ({})", package.name, package.architecture);
        let state = |state: &State<'_>| {
            format!(
                "{}{}",
                state.standing(),
                state.sha256.map(|sha256| format!(" {:.12}", sha256.to_string())).unwrap_or_default()
            )
        };
        let [before, after] = [&self.before.findings, &self.after.findings];
        let findings = [("new", after.difference(before)), ("gone", before.difference(after))];
        let findings: Vec<String> = findings
            .into_iter()
            .flat_map(|(change, codes)| codes.map(move |code| format!("  {change:<11}{code}")))
            .collect();
        lines.extend(
            (!findings.is_empty())
                .then(|| [String::new(), "Findings".to_owned()])
                .into_iter()
                .flatten()
                .chain(findings),
        );
        section(&mut lines, "Packages", &self.packages, package, |version| (*version).to_owned());
        section(&mut lines, "Signers", &self.signers, package, |key| (*key).to_owned());
        section(&mut lines, "Files", &self.files, |file| file.path.clone(), state);
        lines
    }
}

impl State<'_> {
    fn standing(&self) -> String {
        let reason = self.reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
        format!(
            "{}{reason}{}",
            self.status,
            if self.blocking && self.status != "mismatch" { ", blocking" } else { "" }
        )
    }
}

fn section<K, V>(
    lines: &mut Vec<String>,
    heading: &str,
    changes: &[Change<K, V>],
    key: impl Fn(&K) -> String,
    value: impl Fn(&V) -> String,
) {
    if !changes.is_empty() {
        lines.extend([String::new(), heading.to_owned()]);
    }
    let side = |values: &BTreeSet<V>| {
        if values.is_empty() {
            "none".to_owned()
        } else {
            text::some_of(values.iter().map(&value), usize::MAX)
        }
    };
    lines.extend(changes.iter().map(|Change { change, what, before, after }| {
        let values = match *change {
            "added" => side(after),
            "removed" => side(before),
            _ => format!("{} -> {}", side(before), side(after)),
        };
        format!("  {change:<11}{}: {values}", key(what))
    }));
}
