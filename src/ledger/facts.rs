//! What the records of a run and of a verdict hold in their field `observed`.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::repeats::Likeness;
use super::rerun::Divergence;
use crate::encoding::digest::Digest;
use crate::family;
use crate::report::{self, fleet::Highlights};
use crate::verify::verdict::{File, Launch, Outcome, Status, StepKind, Summary, Verdict};

/// A record lists this many files that are neither verified nor locked. The attached verdict has
/// them all.
const MOST_UNVERIFIED: usize = 200;
/// The fields that serve only for searching.
pub(super) const SEARCH_FIELDS: [&str; 3] = ["digests", "packages_by_family", "likeness"];

#[derive(Serialize, Deserialize)]
pub(super) struct RunFacts {
    pub(super) observation: Digest,
    pub(super) subject: String,
    /// Older records have neither of these two.
    pub(super) host: Option<String>,
    pub(super) what: Option<String>,
    pub(super) ended_at: Timestamp,
    /// Without its written files, which are among the steps.
    pub(super) launch: Option<Launch>,
    /// For a reused run, the ID of the original if this ledger has that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) reuses: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) differs_from: Option<Divergence>,
    /// The digest of the attached steps, and so of the whole run in its order.
    pub(super) run_sha256: Digest,
    likeness: Option<Likeness>,
}

/// A record may have the fields of a [`Detail`](super::details::Detail) in an attachment.
#[derive(Serialize, Deserialize)]
pub(super) struct VerdictFacts {
    pub(super) outcome: Outcome,
    pub(super) command_failed: bool,
    pub(super) summary: Summary,
    pub(super) bundle: Digest,
    pub(super) policy: Digest,
    /// Older records lack this.
    pub(super) highlights: Option<Highlights>,
    #[serde(default)]
    pub(super) not_verified: Vec<UnverifiedFile>,
    #[serde(default)]
    pub(super) not_covered: Vec<String>,
    #[serde(flatten)]
    pub(super) used: UsedPackages,
    /// Of each file, written file and archive, and of an image. With these, a search need not open the attached verdict.
    #[serde(default)]
    digests: BTreeSet<Digest>,
    likeness: Option<Likeness>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct UnverifiedFile {
    pub(super) path: String,
    pub(super) status: Status,
    pub(super) reason: Option<String>,
    pub(super) blocking: bool,
}

/// The packages that own a verdict's files, whether that was proved or only claimed. Each is
/// written as `NAME=VERSION`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct UsedPackages {
    pub(super) packages: BTreeSet<String>,
    /// Their source packages, which is what advisories name.
    sources: BTreeSet<String>,
    /// Both of those by the name of their family, with each package's name in lower case. Older
    /// records lack this, and have only packages of the first family.
    packages_by_family: BTreeMap<String, BTreeSet<String>>,
}

impl RunFacts {
    pub(super) fn of(verdict: &Verdict, steps: Digest, likeness: Likeness) -> Self {
        Self {
            observation: verdict.observation.sha256,
            subject: verdict.subject.kind.clone(),
            ended_at: verdict.subject.ended_at,
            launch: (verdict.subject.launch.clone()).map(|launch| Launch {
                written: None,
                ..launch
            }),
            reuses: None,
            differs_from: None,
            run_sha256: steps,
            host: verdict.subject.host.clone(),
            what: Some(report::what(verdict)),
            likeness: Some(likeness),
        }
    }
}

impl VerdictFacts {
    pub(super) fn of(verdict: &Verdict, likeness: Likeness) -> Self {
        let archives = (verdict.chains.iter().flat_map(|chain| &chain.steps))
            .filter(|step| step.kind == StepKind::Archive)
            .map(|archive| archive.sha256);
        let files = verdict.files.iter().filter_map(|file| file.sha256);
        let written = verdict
            .subject
            .launch
            .iter()
            .flat_map(|launch| &launch.written);
        let files = files.chain(
            written
                .flat_map(|written| &written.files)
                .filter_map(|file| file.sha256),
        );
        let image = verdict.subject.image.iter();
        let image = image.flat_map(|image| [image.digest(), image.config]);
        Self {
            outcome: verdict.outcome,
            command_failed: verdict.command_failed(),
            summary: verdict.summary.clone(),
            bundle: verdict.bundle.sha256,
            policy: verdict.policy.sha256,
            highlights: Some(Highlights::of(verdict)),
            likeness: Some(likeness),
            not_verified: worst_unverified(&verdict.files),
            not_covered: verdict.not_covered.clone(),
            used: UsedPackages::of(&verdict.files),
            digests: files.chain(archives).chain(image).collect(),
        }
    }
}

/// Mismatches come first, and then the other files that block.
fn worst_unverified(files: &[File]) -> Vec<UnverifiedFile> {
    let mut files: Vec<_> = files
        .iter()
        .filter(|file| !matches!(file.status, Status::Verified | Status::Locked))
        .collect();
    files.sort_by_key(|file| (file.status != Status::Mismatch, !file.blocking));
    let describe = |file: &File| UnverifiedFile {
        path: file.path.clone(),
        status: file.status,
        reason: file.reason.clone(),
        blocking: file.blocking,
    };
    files
        .into_iter()
        .take(MOST_UNVERIFIED)
        .map(describe)
        .collect()
}

/// The family that is meant where a record or a package URL names none.
fn first_family() -> &'static str {
    family::ALL.first().map_or("", |family| family.name())
}

impl UsedPackages {
    fn of(files: &[File]) -> Self {
        let distinct: BTreeSet<_> = files
            .iter()
            .filter_map(|file| Some((file.package.as_ref()?, file.source()?)))
            .collect();
        let mut used = Self::default();
        for (package, (source, source_version)) in distinct {
            used.packages
                .insert(format!("{}={}", package.name, package.version));
            used.sources.insert(format!("{source}={source_version}"));
            let family = family::of_purl(&package.purl).map_or(first_family(), |it| it.name());
            used.packages_by_family
                .entry(family.to_owned())
                .or_default()
                .extend([
                    format!("{}={}", package.name.to_lowercase(), package.version),
                    format!("{}={source_version}", source.to_lowercase()),
                ]);
        }
        used
    }

    /// The family and the version of each package or source with this name, which is in lower case.
    pub(super) fn versions_of(&self, name: &str) -> Vec<(String, String)> {
        let of_older_record = (self.packages_by_family.is_empty())
            .then(|| BTreeMap::from([(first_family().to_owned(), &self.packages | &self.sources)]));
        let mut found = Vec::new();
        for (family, packages) in of_older_record.as_ref().unwrap_or(&self.packages_by_family) {
            let spelled = family::named(family).map(|family| family.normalise_name(name));
            let prefix = format!("{}=", spelled.as_deref().unwrap_or(name));
            let versions = packages
                .iter()
                .filter_map(|package| package.strip_prefix(&prefix));
            found.extend(versions.map(|version| (family.clone(), version.to_owned())));
        }
        found
    }
}
