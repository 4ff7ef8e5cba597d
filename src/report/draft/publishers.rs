//! The part of a draft that is about keys: a `[[publisher]]` for each signer that was found.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;

use jiff::Timestamp;

use super::quoting::{literal_pattern, quoted, quoted_list};
use super::wording::{commented_out, explanation};
use crate::messages::error::Result;
use crate::report::policy::validity;
use crate::resources::limits::{self, Capped};
use crate::verify::bundle::{BlobKind, Bundle};
use crate::verify::trust::{Fingerprint, KeyState, Keyring, Policy, Publisher, include_name};
use crate::verify::verdict::{SignatureState, Verdict};

pub(super) struct Publishers {
    /// By the name that each gets in the draft.
    candidates: BTreeMap<String, Candidate>,
    keys: Keyring,
    built_in: Vec<Publisher>,
}

/// Keys that sign together, with what they were seen to sign.
#[derive(Default)]
struct Candidate {
    primaries: BTreeSet<Fingerprint>,
    families: BTreeSet<String>,
    origin: Option<String>,
    packages: BTreeSet<String>,
}

impl Publishers {
    pub(super) fn one_for_each_key(keys: Keyring) -> Result<Self> {
        let mut candidates = BTreeMap::new();
        for primary in keys.primaries() {
            let user_id = primary_key(&keys, primary).and_then(|key| key.user_id);
            let user_id = user_id.unwrap_or_default();
            let owner = user_id.split('<').next().unwrap_or_default().trim();
            let candidate = Candidate {
                primaries: [primary.clone()].into(),
                ..Candidate::default()
            };
            candidates.insert(format!("{owner} {:.8}", primary.to_string()), candidate);
        }
        Self::new(candidates, keys)
    }

    /// One publisher for each origin. `verdict` is the bundle's, under the built-in policy.
    pub(super) fn of_bundle(bundle: &Bundle, verdict: &Verdict) -> Result<Self> {
        let mut candidates: BTreeMap<String, Candidate> = BTreeMap::new();
        for chain in &verdict.chains {
            let signer = chain
                .signers
                .iter()
                .find_map(|signer| signer.primary.as_ref());
            let name = match (&chain.origin, signer) {
                (Some(origin), _) => origin.clone(),
                // A bare key has no name, and neither has what it signs.
                (None, Some(key)) if key.parse().is_ok_and(|key: Fingerprint| key.is_bare()) => {
                    format!("key {key:.15}")
                }
                (None, _) => chain.title.clone(),
            };
            let candidate = candidates.entry(name).or_default();
            candidate.families.insert(chain.family.clone());
            candidate.origin = chain.origin.clone().filter(|origin| !origin.is_empty());
            let primaries = (chain.signers.iter())
                .filter(|signer| signer.signature() == SignatureState::Good)
                .filter_map(|signer| signer.primary.as_ref()?.parse::<Fingerprint>().ok());
            candidate.primaries.extend(primaries);
            // A built-in publisher is a distribution, which ships anything. A vendor is held to
            // the packages that it was seen to sign.
            if chain.publishers.is_empty() {
                let packages = chain.steps.iter().filter_map(|step| step.package.as_ref());
                candidate
                    .packages
                    .extend(packages.map(|package| package.name.clone()));
            }
        }
        candidates.retain(|_, candidate| !candidate.primaries.is_empty());
        Self::new(candidates, keys_in(bundle))
    }

    fn new(candidates: BTreeMap<String, Candidate>, keys: Keyring) -> Result<Self> {
        Ok(Self {
            candidates,
            keys,
            built_in: Policy::built_in()?.publishers,
        })
    }

    pub(super) fn armored_keys(&self) -> Vec<u8> {
        let primaries = self.keys.primaries();
        primaries
            .filter_map(|primary| self.keys.export_armored(primary))
            .flatten()
            .collect()
    }

    /// The `include` of each built-in publisher that owns a key which was found.
    pub(super) fn include_line(&self) -> String {
        let was_found = |publisher: &&Publisher| {
            let mut candidates = self.candidates.values();
            candidates.any(|candidate| !candidate.primaries.is_disjoint(&publisher.fingerprints))
        };
        let found = self
            .built_in
            .iter()
            .filter(was_found)
            .map(|publisher| include_name(&publisher.name));
        format!("include = {}", quoted_list(found))
    }

    pub(super) fn include_section(&self) -> Vec<String> {
        let names = self
            .built_in
            .iter()
            .map(|publisher| quoted(&include_name(&publisher.name)));
        let mut lines = explanation(&format!(
            "Publishers whose keys ship with distproof: {}. The next line names those of which a \
             key was found.",
            names.collect::<Vec<_>>().join(", ")
        ));
        lines.push(commented_out(&self.include_line()));
        lines
    }

    /// The lines of each publisher's TOML table. Given the time, a comment describes each key.
    pub(super) fn tables(&self, keyring: Option<&str>, now: Option<Timestamp>) -> Vec<Vec<String>> {
        let table = |(name, candidate): (&String, &Candidate)| {
            let name = Some(name.trim())
                .filter(|name| !name.is_empty())
                .unwrap_or("unnamed");
            let mut lines = vec![
                "[[publisher]]".to_owned(),
                format!("name = {}", quoted(name)),
            ];
            lines.push("fingerprints = [".to_owned());
            lines.extend(
                candidate
                    .primaries
                    .iter()
                    .map(|key| self.fingerprint_line(key, now)),
            );
            lines.push("]".to_owned());
            lines.extend(keyring.map(|keyring| format!("keyring = {}", quoted(keyring))));
            lines.extend(candidate.scope_lines());
            lines.push(format!("approved_by = {}", quoted("your name")));
            lines.push(format!(
                "reason = {}",
                quoted("how you confirmed the fingerprints")
            ));
            lines
        };
        self.candidates.iter().map(table).collect()
    }

    fn fingerprint_line(&self, primary: &Fingerprint, now: Option<Timestamp>) -> String {
        let mut line = format!("  {},", quoted(&primary.to_string()));
        if let Some(now) = now
            && let Some(key) = primary_key(&self.keys, primary)
        {
            let owner = quoted(key.user_id.as_deref().unwrap_or_default());
            line += &format!(" # {owner}, {}", validity(&key, now));
        }
        line
    }
}

impl Candidate {
    fn scope_lines(&self) -> Vec<String> {
        let pattern = |name: &String| literal_pattern(name.as_bytes());
        let mut lines = Vec::new();
        if !self.families.is_empty() {
            lines.push(format!(
                "families = {}",
                quoted_list(self.families.iter().cloned())
            ));
        }
        if self.primaries.iter().any(Fingerprint::is_bare) {
            lines.push("allow_sha1 = true".to_owned());
        }
        if let Some(origin) = &self.origin {
            lines.push(format!("origins = {}", quoted_list([pattern(origin)])));
        }
        if !self.packages.is_empty() {
            lines.push(format!(
                "packages = {}",
                quoted_list(self.packages.iter().map(pattern))
            ));
        }
        lines
    }
}

fn primary_key(keys: &Keyring, primary: &Fingerprint) -> Option<KeyState> {
    keys.states(primary).into_iter().next()
}

/// The keys that the bundle carries. One that cannot be read is left out; a replay reports it.
fn keys_in(bundle: &Bundle) -> Keyring {
    let mut keys = Keyring::default();
    let listed = bundle
        .manifest
        .blobs
        .iter()
        .filter(|blob| blob.kind == BlobKind::Key);
    for blob in listed.filter_map(|blob| bundle.blobs().get(&blob.sha256)) {
        let mut bytes = Vec::new();
        let read = (blob.open())
            .and_then(|reader| Capped::new(reader, limits::BUNDLE_KEYS).read_to_end(&mut bytes));
        if read.is_ok() {
            let _ = keys.add(&bytes);
        }
    }
    keys
}
