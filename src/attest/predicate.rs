//! What can be said of a verdict: all of it, a SLSA verification summary, or SLSA provenance.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Statement, resource};
use crate::encoding::digest::Digest;
use crate::messages::error::{Error, Result};
use crate::verify::verdict::{Content, Declared, Effect, Outcome, Status, Verdict};

const VERDICT: &str = "urn:distproof:verdict:v1";
const SUMMARY: &str = "https://slsa.dev/verification_summary/v1";
const PROVENANCE: &str = "https://slsa.dev/provenance/v1";
/// SLSA's predicates have no place for an outcome or for unverified files, so both get this field.
const EXTENSION: &str = "urn:distproof:outcome:v1";
const OURSELVES: &str = "urn:distproof";

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Predicate {
    /// The whole verdict
    Verdict,
    /// A SLSA verification summary
    Vsa,
    /// SLSA provenance v1, for a launched run with declared outputs
    Provenance,
}

/// What each predicate says of the verdict.
#[derive(Serialize, Deserialize)]
pub(crate) struct Attested {
    pub(crate) outcome: Outcome,
    pub(crate) command_failed: bool,
    pub(crate) scope: String,
    pub(crate) bundle: Digest,
    pub(crate) observation: Digest,
    pub(crate) policy: Digest,
    /// Every file that is not verified, as the verdict has it.
    pub(crate) not_verified: Vec<crate::verify::verdict::File>,
    pub(crate) not_covered: Vec<String>,
    supplied_labels: BTreeMap<String, String>,
}

impl Attested {
    fn of(verdict: &Verdict) -> Self {
        Self {
            outcome: verdict.outcome,
            command_failed: verdict.command_failed(),
            scope: verdict.scope.clone(),
            bundle: verdict.bundle.sha256,
            observation: verdict.observation.sha256,
            policy: verdict.policy.sha256,
            not_verified: verdict
                .files
                .iter()
                .filter(|file| file.status != Status::Verified)
                .cloned()
                .collect(),
            not_covered: verdict.not_covered.clone(),
            supplied_labels: verdict.labels.clone(),
        }
    }

    pub(crate) fn in_statement(statement: &Statement) -> Result<Self> {
        let predicate = &statement.predicate;
        let found = match statement.predicate_type.as_str() {
            VERDICT if predicate["format_version"] == crate::encoding::json::FORMAT_VERSION => {
                Verdict::deserialize(predicate).ok().as_ref().map(Self::of)
            }
            SUMMARY => Self::deserialize(&predicate[EXTENSION])
                .ok()
                .filter(|found| predicate["verificationResult"] == found.result()),
            PROVENANCE => Self::deserialize(&predicate[EXTENSION]).ok(),
            _ => None,
        };
        found.ok_or_else(|| {
            Error::new(
                format!(
                    "the signature is good, and the statement ({}) has no outcome that this release can read",
                    crate::messages::text::shortened(&statement.predicate_type, 200)
                ),
                "Pass --signature-only. For a checkpoint, use `distproof ledger verify --checkpoint`.",
            )
        })
    }

    fn result(&self) -> &'static str {
        if self.outcome == Outcome::Pass && !self.command_failed {
            "PASSED"
        } else {
            "FAILED"
        }
    }
}

impl Predicate {
    pub(crate) fn statement(self, verdict: &Verdict) -> Result<Statement> {
        let attested = Attested::of(verdict);
        let evidence = vec![
            resource("manifest.json", attested.bundle),
            resource("observation.json", attested.observation),
        ];
        match self {
            Self::Verdict => Ok(Statement::new(evidence, VERDICT, json!(verdict))),
            Self::Provenance => provenance(verdict, &attested, &evidence),
            Self::Vsa => {
                // No SLSA level was assessed, and a level of one's own must not begin with SLSA_.
                let level = if attested.result() == "PASSED" {
                    "DISTPROOF_POLICY_MET"
                } else {
                    "FAILED"
                };
                let summary = json!({
                    "verifier": { "id": OURSELVES, "version": { &verdict.verifier.name: verdict.verifier.version } },
                    "timeVerified": verdict.evaluated_at,
                    "resourceUri": format!("{OURSELVES}:bundle:sha256:{}", attested.bundle),
                    "policy": { "uri": format!("{OURSELVES}:policy:sha256:{}", attested.policy), "digest": { "sha256": attested.policy } },
                    "verificationResult": attested.result(),
                    "verifiedLevels": [level],
                    EXTENSION: attested,
                });
                Ok(Statement::new(evidence, SUMMARY, summary))
            }
        }
    }
}

fn declared(declared: &Declared, content: Option<Content>) -> Option<Value> {
    let mut descriptor = resource(&declared.path, content?.sha256);
    descriptor["annotations"] = json!({ "folder": content?.entries.is_some(), "changedDuringRun": declared.before != declared.after });
    Some(descriptor)
}

fn provenance(verdict: &Verdict, attested: &Attested, evidence: &[Value]) -> Result<Statement> {
    // Other verifiers read only the signature and the subjects, which an altered bundle could have put there.
    if let Some(altered) = verdict
        .findings
        .iter()
        .find(|finding| finding.effect == Effect::Fail && finding.files.is_empty())
    {
        return Err(Error::new(
            format!(
                "no provenance is signed for a bundle that fails with {}",
                altered.code
            ),
            "Sign the verdict instead, or get an intact bundle.",
        ));
    }
    let launch = verdict.subject.launch.as_ref();
    let outputs: Vec<Value> = launch
        .iter()
        .flat_map(|launch| &launch.outputs)
        .filter_map(|output| declared(output, output.after))
        .collect();
    let Some(launch) = launch.filter(|_| !outputs.is_empty()) else {
        return Err(Error::new(
            "provenance is about the outputs of a launched run, and this bundle has none",
            "Make the bundle with `distproof check --output PATH -o BUNDLE -- COMMAND`, or choose another predicate.",
        ));
    };
    let proved = verdict.files.iter().filter(|file| file.status == Status::Verified).filter_map(|file| {
        let (package, chain) = (file.package.as_ref()?, verdict.chains.get(file.chain?)?);
        let mut archives = chain.indexes.iter().flat_map(|index| &index.archives);
        let archive = archives.find(|archive| archive.state == "intact" && archive.package == *package)?;
        Some((
            &package.purl,
            json!({ "uri": package.purl, "name": package.name, "digest": { "sha256": archive.sha256 } }),
        ))
    });
    let inputs = launch
        .inputs
        .iter()
        .filter_map(|input| declared(input, input.before));
    let collector = &verdict.subject.collector;
    let provenance = json!({
        "buildDefinition": {
            "buildType": format!("{OURSELVES}:launch:v1"),
            "externalParameters": { "argumentsSha256": launch.arguments_sha256, "workingFolder": launch.working_folder, "suppliedLabels": verdict.labels },
            "internalParameters": { "capture": launch.capture, "operator": launch.operator, "user": launch.user },
            "resolvedDependencies": inputs.chain(proved.collect::<BTreeMap<_, _>>().into_values()).collect::<Value>(),
        },
        "runDetails": {
            "builder": { "id": OURSELVES, "version": { &collector.name: collector.version } },
            "metadata": { "invocationId": launch.attempt_id, "startedOn": launch.started_at, "finishedOn": launch.ended_at },
            "byproducts": evidence,
        },
        EXTENSION: attested,
    });
    Ok(Statement::new(outputs, PROVENANCE, provenance))
}
