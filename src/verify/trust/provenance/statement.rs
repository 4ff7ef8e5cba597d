//! What an in-toto statement says: of which bytes, and whether that is provenance.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::encoding::digest::Digest;
use crate::encoding::json;
use crate::messages::text;

const STATEMENT_TYPES: [&str; 2] = [
    "https://in-toto.io/Statement/v1",
    "https://in-toto.io/Statement/v0.1",
];

/// The predicates by which a signer says that it built or published the subjects.
const PROVENANCE: [&str; 5] = [
    "https://slsa.dev/provenance/v1",
    "https://slsa.dev/provenance/v0.2",
    "https://slsa.dev/provenance/v0.1",
    "https://docs.pypi.org/attestations/publish/v1",
    "https://github.com/npm/attestation/tree/main/specs/publish/v0.1",
];

/// Where this program's own provenance says that it is this program's, and how the run ended.
const OWN_BUILD_TYPE: (&str, &str) = ("/buildDefinition/buildType", "urn:distproof:");
const OWN_OUTCOME: &str = "urn:distproof:outcome:v1";

/// A report shows this many characters of anything that a statement says.
const LONGEST: usize = 400;

#[derive(Debug, Clone, Default)]
pub(crate) struct Statement {
    /// Absent for a signature over the subject itself.
    pub(crate) predicate_type: Option<String>,
    pub(crate) subjects: Vec<Subject>,
    pub(crate) source: Source,
    /// Why it vouches for nothing, whoever signed it.
    pub(super) flaw: Option<String>,
}

#[derive(Debug, Clone)]
pub(crate) struct Subject {
    /// It may be empty.
    pub(crate) name: String,
    pub(crate) hash: Hash,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Hash {
    Sha256(Digest),
    Sha512(Vec<u8>),
}

/// What a build was made from.
#[derive(Debug, Clone, Default)]
pub(crate) struct Source {
    pub(crate) repository: Option<String>,
    pub(crate) commit: Option<String>,
    pub(crate) workflow: Option<String>,
}

#[derive(Deserialize)]
struct Written {
    #[serde(rename = "_type")]
    statement_type: String,
    #[serde(deserialize_with = "json::list")]
    subject: Vec<WrittenSubject>,
    #[serde(rename = "predicateType")]
    predicate_type: String,
    #[serde(default)]
    predicate: Value,
}

#[derive(Deserialize)]
struct WrittenSubject {
    #[serde(default)]
    name: String,
    #[serde(default)]
    digest: BTreeMap<String, Value>,
    #[serde(default)]
    annotations: Value,
}

impl Statement {
    pub(super) fn parse(payload: &[u8]) -> Result<Self, String> {
        json::check_shape(payload).map_err(|error| error.cause().to_owned())?;
        let written: Written = serde_json::from_slice(payload).map_err(|error| {
            let error = text::shortened(&error.to_string(), LONGEST);
            format!("it holds no in-toto statement ({error})")
        })?;
        if !STATEMENT_TYPES.contains(&written.statement_type.as_str()) {
            let found = text::shortened(&written.statement_type, LONGEST);
            return Err(format!("its statement has the unknown type {found}"));
        }
        Ok(Self {
            subjects: written.subject.iter().filter_map(subject).collect(),
            source: Source::in_predicate(&written.predicate),
            flaw: flaw(&written),
            predicate_type: Some(text::shortened(&written.predicate_type, LONGEST)),
        })
    }

    /// What a signature over a file says: that the signer publishes those bytes.
    pub(super) fn of_signed_file(hash: Hash) -> Self {
        let name = String::new();
        Self {
            subjects: vec![Subject { name, hash }],
            ..Self::default()
        }
    }
}

fn flaw(written: &Written) -> Option<String> {
    if !PROVENANCE.contains(&written.predicate_type.as_str()) {
        return Some(format!(
            "its predicate {} is neither SLSA provenance nor a publish attestation",
            text::shortened(&written.predicate_type, LONGEST)
        ));
    }
    let (pointer, prefix) = OWN_BUILD_TYPE;
    let build_type = written.predicate.pointer(pointer).and_then(Value::as_str);
    let run = &written.predicate[OWN_OUTCOME];
    let is_own = !run.is_null() || build_type.is_some_and(|name| name.starts_with(prefix));
    let has_passed = run["outcome"] == "pass" && run["command_failed"] == false;
    (is_own && !has_passed).then(|| "it is the provenance of a run that did not pass".to_owned())
}

/// `None` if it has no strong hash. Also if this program's provenance says that the hash is that of
/// a folder's listing, or of a file that was already there before the build.
fn subject(written: &WrittenSubject) -> Option<Subject> {
    let bytes = |algorithm: &str| hex::decode(written.digest.get(algorithm)?.as_str()?).ok();
    let hash = Hash::from_bytes(bytes("sha256").or_else(|| bytes("sha512"))?)?;
    let name = text::shortened(&written.name, LONGEST);
    let annotations = &written.annotations;
    (annotations["folder"] != true && annotations["changedDuringRun"] != false)
        .then_some(Subject { name, hash })
}

impl Hash {
    /// The length says which algorithm it is.
    pub(crate) fn from_bytes(bytes: Vec<u8>) -> Option<Self> {
        match <[u8; 32]>::try_from(bytes) {
            Ok(bytes) => Some(Self::Sha256(Digest::from_bytes(bytes))),
            Err(bytes) => (bytes.len() == 64).then_some(Self::Sha512(bytes)),
        }
    }

    /// The hashes by which some bytes may be named.
    pub(crate) fn both(sha256: Digest, sha512: Option<&[u8]>) -> impl Iterator<Item = Self> {
        let sha512 = sha512.map(|hash| Self::Sha512(hash.to_vec()));
        [Self::Sha256(sha256)].into_iter().chain(sha512)
    }
}

impl Source {
    /// Each version of SLSA has its own places, and this program's provenance has labels.
    fn in_predicate(predicate: &Value) -> Self {
        let first_of = |pointers: &[&str]| {
            let text = |pointer: &&str| predicate.pointer(pointer)?.as_str();
            Some(text::shortened(pointers.iter().find_map(text)?, LONGEST))
        };
        let dependencies = ["/buildDefinition/resolvedDependencies", "/materials"].into_iter();
        let mut dependencies = dependencies
            .filter_map(|pointer| predicate.pointer(pointer)?.as_array())
            .flatten();
        let (checkout, commit) = dependencies
            .find_map(|dependency| {
                let address = dependency["uri"].as_str()?.strip_prefix("git+")?;
                let digest = &dependency["digest"];
                let commit = digest["gitCommit"].as_str().or(digest["sha1"].as_str())?;
                let address = address
                    .split_once("@refs/")
                    .map_or(address, |parts| parts.0);
                Some(
                    [address, commit]
                        .map(|text| text::shortened(text, LONGEST))
                        .into(),
                )
            })
            .unzip();
        Self {
            repository: first_of(&[
                "/buildDefinition/externalParameters/suppliedLabels/repository",
            ])
            .or(checkout),
            commit: first_of(&["/buildDefinition/externalParameters/suppliedLabels/commit"])
                .or(commit),
            workflow: first_of(&[
                "/buildDefinition/externalParameters/suppliedLabels/workflow",
                "/buildDefinition/externalParameters/workflow/path",
                "/invocation/configSource/entryPoint",
            ]),
        }
    }
}
