//! What changed from one verdict to another.

mod change;
mod files;
mod lines;
mod packages;
mod places;
mod run;

use std::collections::BTreeSet;

use serde::Serialize;

use self::change::Change;
use self::files::FileState;
use self::packages::PackageKey;
use self::run::{Input, Output, ProgramKey};
use crate::encoding::digest::Digest;
use crate::encoding::json;
use crate::messages::text;
use crate::verify::layout;
use crate::verify::observation::RootKind;
use crate::verify::verdict::{Outcome, Verdict};

#[derive(Serialize)]
pub(crate) struct Difference<'a> {
    format_version: u32,
    before: Side,
    after: Side,
    /// The values are versions.
    packages: Vec<Change<PackageKey<'a>, &'a str>>,
    files: Vec<Change<PathKey, FileState<'a>>>,
    /// The values are the primary keys that signed the package's metadata.
    signers: Vec<Change<PackageKey<'a>, &'a str>>,
    /// The values are the links' targets. Empty unless both sides record links.
    links: Vec<Change<PathKey, &'a str>>,
    /// Packaged files that a root lacks. The values are the names of their packages.
    missing: Vec<Change<PathKey, &'a str>>,
    /// The values are digests of the program's arguments.
    arguments: Vec<Change<ProgramKey, Digest>>,
    inputs: Vec<Change<PathKey, Input>>,
    outputs: Vec<Change<PathKey, Output>>,
    /// The paths are `stdout` and `stderr`.
    streams: Vec<Change<PathKey, Output>>,
}

#[derive(Serialize)]
struct Side {
    bundle: Digest,
    outcome: Outcome,
    /// The codes of the findings that keep its exit status from 0.
    findings: BTreeSet<String>,
    records_links: bool,
}

/// A path, in the spelling under which the two sides are compared.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct PathKey {
    path: String,
}

/// The earlier verdict and the later one.
type Pair<'a> = [&'a Verdict; 2];

impl<'a> Difference<'a> {
    pub(crate) fn between(before: &'a Verdict, after: &'a Verdict) -> Self {
        let pair = [before, after];
        Self {
            format_version: json::FORMAT_VERSION,
            before: Side::of(before),
            after: Side::of(after),
            packages: packages::versions(pair),
            files: files::states(pair),
            signers: packages::signers(pair),
            links: files::link_targets(pair),
            missing: files::missing(pair),
            arguments: run::arguments(pair),
            inputs: run::inputs(pair),
            outputs: run::outputs(pair),
            streams: run::streams(pair),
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
            && self.streams.is_empty()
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

impl PathKey {
    /// Leaves out the folder of a sysroot, since two copies of one root lie in different folders.
    fn within_root(verdict: &Verdict, root: usize, path: &str) -> Self {
        let sysroot = verdict
            .subject
            .roots
            .get(root)
            .filter(|root| root.is(RootKind::Sysroot));
        let path = sysroot
            .and_then(|root| path.strip_prefix(&root.path))
            .unwrap_or(path);
        Self {
            path: text::lossless(&layout::canonical(path.as_bytes())),
        }
    }

    /// For an input or an output, where `./out/` and `out` are one path.
    fn as_declared(declared: &str) -> Self {
        let relative = text::lossless(&layout::relative(declared.as_bytes()));
        let path = if declared.starts_with('/') {
            format!("/{relative}")
        } else if relative.is_empty() {
            ".".to_owned()
        } else {
            relative
        };
        Self { path }
    }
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
                {
                    "change": "changed", "path": "/usr/bin/sh",
                    "before": ["dash"], "after": ["/tmp/sh"],
                },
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
    fn versions_are_ordered_by_the_packages_own_family() {
        let with_version = |purl_type: &str, version: &str| {
            let mut verdict = with_links(None);
            verdict.files.retain(|file| file.package.is_some());
            verdict.files.truncate(1);
            let package = verdict.files[0].package.as_mut().unwrap();
            package.version = version.to_owned();
            package.purl = format!("pkg:{purl_type}/example/{}", package.name);
            verdict
        };
        let change = |purl_type: &str, before: &str, after: &str| {
            let (before, after) = (
                with_version(purl_type, before),
                with_version(purl_type, after),
            );
            json!(Difference::between(&before, &after))["packages"][0]["change"].clone()
        };
        assert_eq!(change("deb", "1.0~rc1", "1.0"), "upgraded");
        assert_eq!(change("deb", "1:1", "2"), "downgraded");
        assert_eq!(change("unheard-of", "1", "2"), "changed");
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
