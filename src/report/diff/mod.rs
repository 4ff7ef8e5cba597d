//! What changed from one verdict to another.

mod change;
mod lines;

use std::cmp::Ordering;
use std::collections::BTreeSet;

use serde::Serialize;

use self::change::{Change, changes};
use crate::encoding::digest::Digest;
use crate::family::deb::prove::package::compare_versions;
use crate::messages::text;
use crate::verify::layout;
use crate::verify::verdict::{Chain, Content, Declared, File, Launch, Outcome, Process, Verdict};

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
    /// The values are the links' targets. Empty unless both sides record links.
    links: Vec<Change<Placed, &'a str>>,
    /// Packaged files that a root lacks; the values are the names of their packages.
    missing: Vec<Change<Placed, &'a str>>,
    /// The values are digests of the program's arguments.
    arguments: Vec<Change<Program, Digest>>,
    inputs: Vec<Change<Placed, Input>>,
    outputs: Vec<Change<Placed, Output>>,
}

#[derive(Serialize)]
struct Side {
    bundle: Digest,
    outcome: Outcome,
    /// The codes of what keeps its exit status from 0.
    findings: BTreeSet<String>,
    records_links: bool,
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

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Program {
    /// The path of its executable; absent for the command of a launch.
    program: Option<String>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct State<'a> {
    status: &'static str,
    reason: Option<&'a str>,
    blocking: bool,
    sha256: Option<Digest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    link_target: Option<&'a str>,
    /// Absent unless each side that has the path records its mode.
    #[serde(skip_serializing_if = "Option::is_none")]
    mode: Option<u32>,
}

/// A digest is absent where the path did not exist.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Input {
    /// When the run began.
    sha256: Option<Digest>,
    sha256_after_run: Option<Digest>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Output {
    /// When the run had ended; absent if the path did not exist.
    sha256: Option<Digest>,
}

/// The earlier verdict and the later one.
type Pair<'a> = [&'a Verdict; 2];

impl<'a> Difference<'a> {
    pub(crate) fn between(before: &'a Verdict, after: &'a Verdict) -> Self {
        let pair = [before, after];
        let sha256 = |content: Option<Content>| content.map(|content| content.sha256);
        Self {
            format_version: crate::encoding::json::FORMAT_VERSION,
            before: Side::of(before),
            after: Side::of(after),
            packages: packages(pair),
            files: files(pair),
            signers: signers(pair),
            links: links(pair),
            missing: missing(pair),
            arguments: arguments(pair),
            inputs: declared(
                pair,
                |launch| &launch.inputs,
                |input| Input {
                    sha256: sha256(input.before),
                    sha256_after_run: sha256(input.after),
                },
            ),
            outputs: declared(
                pair,
                |launch| &launch.outputs,
                |output| Output {
                    sha256: sha256(output.after),
                },
            ),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.packages.is_empty()
            && self.files.is_empty()
            && self.signers.is_empty()
            && self.links.is_empty()
            && self.missing.is_empty()
            && self.arguments.is_empty()
            && self.inputs.is_empty()
            && self.outputs.is_empty()
            && self.before.findings == self.after.findings
    }
}

impl Side {
    fn of(verdict: &Verdict) -> Self {
        let findings = verdict.findings.iter().filter(|finding| finding.matters());
        Self {
            bundle: verdict.bundle.sha256,
            outcome: verdict.outcome,
            findings: findings.map(|finding| finding.code.clone()).collect(),
            records_links: verdict.links.is_some(),
        }
    }
}

fn named(file: &File) -> Option<Named<'_>> {
    file.package.as_ref().map(|package| Named {
        name: &package.name,
        architecture: &package.architecture,
    })
}

/// A path within its root, since two copies of one root lie in different folders.
fn placed(verdict: &Verdict, root: usize, path: &str) -> Placed {
    let root = verdict
        .subject
        .roots
        .get(root)
        .filter(|root| root.kind == "sysroot");
    let path = root
        .and_then(|root| path.strip_prefix(&root.path))
        .unwrap_or(path);
    Placed {
        path: text::lossless(&layout::canonical(path.as_bytes())),
    }
}

fn packages<'a>(pair: Pair<'a>) -> Vec<Change<Named<'a>, &'a str>> {
    let version =
        |file: &'a File| Some((named(file)?, vec![file.package.as_ref()?.version.as_str()]));
    let direction = |before: &BTreeSet<&str>, after: &BTreeSet<&str>| {
        let only = before
            .first()
            .zip(after.first())
            .filter(|_| before.len() == 1 && after.len() == 1);
        match only.and_then(|(before, after)| compare_versions(before, after)) {
            Some(Ordering::Less) => "upgraded",
            Some(Ordering::Greater) => "downgraded",
            _ => "changed",
        }
    };
    changes(
        pair.map(|verdict| verdict.files.iter().filter_map(version)),
        direction,
    )
}

fn files<'a>(pair: Pair<'a>) -> Vec<Change<Placed, State<'a>>> {
    let rows = |verdict: &'a Verdict| {
        verdict
            .files
            .iter()
            .map(|file| (placed(verdict, file.root, &file.path), file))
    };
    // A supplied list has no modes, and that is no change of mode.
    let without_mode: BTreeSet<Placed> = pair
        .into_iter()
        .flat_map(rows)
        .filter(|(_, file)| file.mode.is_none())
        .map(|(place, _)| place)
        .collect();
    let with_state = |(place, file): (Placed, &'a File)| {
        let state = State {
            status: file.status.name(),
            reason: file.reason.as_deref(),
            blocking: file.blocking,
            sha256: file.sha256,
            kind: file.kind.as_deref(),
            link_target: file.link_target.as_deref(),
            mode: file.mode.filter(|_| !without_mode.contains(&place)),
        };
        (place, vec![state])
    };
    changes(
        pair.map(|verdict| rows(verdict).map(with_state)),
        gravest_change,
    )
}

/// Names the first thing about a file that differs.
fn gravest_change<'a>(before: &BTreeSet<State<'a>>, after: &BTreeSet<State<'a>>) -> &'static str {
    fn differs<'a, T: Ord>(
        sides: [&BTreeSet<State<'a>>; 2],
        part: impl Fn(&State<'a>) -> T,
    ) -> bool {
        let [before, after] = sides.map(|side| BTreeSet::from_iter(side.iter().map(&part)));
        before != after
    }
    let sides = [before, after];
    if differs(sides, |state| (state.status, state.reason, state.blocking)) {
        "status"
    } else if differs(sides, |state| state.kind) {
        "kind"
    } else if differs(sides, |state| state.link_target) {
        "link"
    } else if differs(sides, |state| (state.status, state.sha256)) {
        "content"
    } else {
        "mode"
    }
}

fn signers<'a>(pair: Pair<'a>) -> Vec<Change<Named<'a>, &'a str>> {
    let keys = |verdict: &'a Verdict, file: &'a File| {
        let archives = |chain: &'a Chain| chain.indexes.iter().flat_map(|index| &index.archives);
        let chains = verdict
            .chains
            .iter()
            .enumerate()
            .filter(|(position, chain)| {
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
            good.map(|signer| signer.primary.as_deref().unwrap_or(&signer.issuer))
                .collect(),
        ))
    };
    let sides = pair.map(|verdict| {
        verdict
            .files
            .iter()
            .filter_map(move |file| keys(verdict, file))
    });
    let mut signers = changes(sides, |_, _| "changed");
    signers.retain(|change| change.change == "changed");
    signers
}

fn links<'a>(pair: Pair<'a>) -> Vec<Change<Placed, &'a str>> {
    if pair.iter().any(|verdict| verdict.links.is_none()) {
        return Vec::new();
    }
    let targets = |verdict: &'a Verdict| {
        let links = verdict.links.iter().flatten();
        links.map(|link| {
            (
                placed(verdict, link.root, &link.path),
                vec![link.target.as_str()],
            )
        })
    };
    changes(pair.map(targets), |_, _| "changed")
}

fn missing<'a>(pair: Pair<'a>) -> Vec<Change<Placed, &'a str>> {
    let paths = |verdict: &'a Verdict| {
        verdict.missing.iter().map(|missing| {
            let package = missing.package.iter().map(|package| package.name.as_str());
            (
                placed(verdict, missing.root, &missing.path),
                package.collect(),
            )
        })
    };
    // Whether the package is known depends on the evidence, and is no change of the root.
    let mut missing = changes(pair.map(paths), |_, _| "changed");
    missing.retain(|change| change.change != "changed");
    missing
}

/// Of a launch, only the command counts: what it starts is often given new temporary names in each run.
fn arguments(pair: Pair<'_>) -> Vec<Change<Program, Digest>> {
    let by_program = |verdict: &Verdict| {
        let of_process = |process: &Process| {
            let program = Some(placed(verdict, process.root, &process.executable).path);
            (Program { program }, vec![process.arguments_sha256])
        };
        match &verdict.subject.launch {
            Some(launch) => vec![(Program { program: None }, vec![launch.arguments_sha256])],
            None => verdict.subject.processes.iter().map(of_process).collect(),
        }
    };
    changes(
        pair.map(|verdict| by_program(verdict).into_iter()),
        |_, _| "changed",
    )
}

/// Compares the inputs or the outputs of two launches.
fn declared<V: Ord>(
    pair: Pair<'_>,
    list: fn(&Launch) -> &Vec<Declared>,
    value: impl Fn(&Declared) -> V,
) -> Vec<Change<Placed, V>> {
    let entry = |declared: &Declared| {
        // `./out/` and `out` are one path.
        let path = text::lossless(&layout::relative(declared.path.as_bytes()));
        let path = match (declared.path.starts_with('/'), path.as_str()) {
            (true, _) => format!("/{path}"),
            (false, "") => ".".to_owned(),
            (false, _) => path,
        };
        (Placed { path }, vec![value(declared)])
    };
    changes(
        pair.map(|verdict| verdict.subject.launch.iter().flat_map(list).map(&entry)),
        |_, _| "changed",
    )
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::verify::verdict::{Link, Missing};

    fn with_links(links: Option<&[(&str, &str)]>) -> Verdict {
        let stored = include_str!("../../../testdata/formats/1/run.bundle/verdict.json");
        let link = |(path, target): &(&str, &str)| Link {
            root: 0,
            path: (*path).to_owned(),
            target: (*target).to_owned(),
        };
        Verdict {
            links: links.map(|links| links.iter().map(link).collect()),
            ..serde_json::from_str(stored).unwrap()
        }
    }

    #[test]
    fn links_are_compared_by_their_targets() {
        let before = with_links(Some(&[("/bin/sh", "dash"), ("/gone", "a"), ("/kept", "a")]));
        let after = with_links(Some(&[
            ("/usr/bin/sh", "/tmp/sh"),
            ("/kept", "a"),
            ("/new", "b"),
        ]));
        let difference = Difference::between(&before, &after);
        assert_eq!(
            json!(difference)["links"],
            json!([
                { "change": "removed", "path": "/gone", "before": ["a"], "after": [] },
                { "change": "added", "path": "/new", "before": [], "after": ["b"] },
                { "change": "changed", "path": "/usr/bin/sh", "before": ["dash"], "after": ["/tmp/sh"] },
            ])
        );
        assert!(!difference.is_empty());
        assert!(
            difference
                .lines()
                .contains(&"  changed    /usr/bin/sh: dash -> /tmp/sh".to_owned())
        );
        assert!(!Difference::between(&before, &with_links(Some(&[]))).is_empty());
    }

    #[test]
    fn what_one_side_does_not_record_is_no_change() {
        let (before, mut after) = (with_links(None), with_links(Some(&[("/bin/sh", "dash")])));
        after.files[0].mode = Some(0o755);
        let difference = Difference::between(&before, &after);
        assert!(difference.is_empty());
        assert!(
            difference
                .lines()
                .iter()
                .any(|line| line.contains("the earlier bundle has no record of them"))
        );
    }

    #[test]
    fn a_file_that_became_a_link_or_went_missing_is_shown() {
        let (before, mut after) = (with_links(None), with_links(None));
        (after.files[0].kind, after.files[0].link_target) =
            (Some("symlink".to_owned()), Some("other".to_owned()));
        let difference = json!(Difference::between(&before, &after));
        assert_eq!(difference["files"][0]["change"], "kind");
        assert_eq!(
            difference["files"][0]["after"][0]["link_target"],
            Value::from("other")
        );

        let mut after = with_links(None);
        after.missing.push(Missing {
            root: 0,
            path: "/gone".to_owned(),
            package: None,
            blocking: false,
            excuse: None,
        });
        let difference = Difference::between(&before, &after);
        assert!(!difference.is_empty());
        assert!(
            difference
                .lines()
                .contains(&"  added      /gone".to_owned())
        );
    }
}
