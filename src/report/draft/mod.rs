//! Drafting a policy for a person to review. Every line that would approve something is commented
//! out.
//!
//! A draft has these parts: the keys that were found ([`publishers`]), what a pass requires
//! ([`requirements`]), the project's lock files ([`locks`]), a few tables for the bulk of a job's
//! files ([`job`]), and an entry for each file that would still block ([`files`]).

mod entry;
mod files;
mod grouping;
mod job;
mod locks;
mod publishers;
mod quoting;
mod refusal;
mod requirements;
mod table;
mod wording;

use std::collections::BTreeSet;
use std::path::Path;

use jiff::Timestamp;

use self::publishers::Publishers;
use self::refusal::Refusals;
use self::requirements::Requirements;
use self::table::Table;
use self::wording::commented_out;
use crate::encoding::digest::Digest;
use crate::family;
use crate::messages::error::Result;
use crate::store::{Memo, Workload};
use crate::verify::bundle::Bundle;
use crate::verify::observation::Observation;
use crate::verify::replay::Options;
use crate::verify::trust::{Keyring, Policy, Purpose};

const TEMPLATE: &str = include_str!("../../../policy/draft.toml");
/// The name under which a trial of the draft finds the bundle's keys.
const TRIAL_KEYRING: &str = "keys";

pub(crate) struct Draft {
    publishers: Publishers,
    requirements: Requirements,
    /// The part about files, as it is written.
    files: String,
}

impl Draft {
    /// Drafts one publisher for each key. The `[require]` table is copied from `model`, if given.
    pub(crate) fn from_keys(keys: Keyring, model: Option<&Policy>) -> Result<Self> {
        Ok(Self {
            publishers: Publishers::one_for_each_key(keys)?,
            requirements: model.map(Requirements::of_policy).unwrap_or_default(),
            files: String::new(),
        })
    }

    /// Drafts the bundle's signers, and the entries for what blocks once those are approved.
    ///
    /// The `[require]` table is copied from `model`, or else from the policy that the bundle
    /// stores. `home` is the folder that the draft goes into.
    pub(crate) fn from_bundle(
        bundle: &Bundle,
        model: Option<&Policy>,
        home: &Path,
    ) -> Result<Self> {
        let options = Options {
            purpose: Some(Purpose::Historical),
            // A policy may require a digest. Passing one is up to a replay, and not to the draft.
            observation_digest: Some(Digest::of(&bundle.observation_bytes)),
            ..Options::default()
        };
        // The bundle is replayed several times, and its archives are unpacked only once.
        let memo = Memo::new(None, Workload::Batch(BTreeSet::new()));
        let replay_under =
            |policy: &Policy| memo.replay(bundle, policy, &options, &family::provers());

        let publishers = Publishers::of_bundle(bundle, &replay_under(&Policy::built_in()?)?)?;
        let observation = Observation::from_json(&bundle.observation_bytes).ok();
        let saw_imports = observation
            .as_ref()
            .is_some_and(|observation| observation.imports.is_some());
        let requirements =
            match model.map_or_else(|| Requirements::stored_in(bundle), Requirements::of_policy) {
                Requirements::Default if saw_imports => Requirements::Imports,
                requirements => requirements,
            };
        let keyring = publishers.armored_keys();
        let keyring_name = (!keyring.is_empty()).then_some(TRIAL_KEYRING);
        let approved = format!(
            "version = 1\n{}\n{}\n{}\n",
            publishers.include_line(),
            publishers.tables(keyring_name, None).concat().join("\n"),
            requirements.table(),
        );
        let trial = |tables: &[Table], entries: &str| {
            let lines = Vec::from_iter(tables.iter().flat_map(|table| table.lines.clone()));
            let named = |name: &str, _| {
                let mut files = tables.iter().filter_map(|table| table.file.as_ref());
                Ok(files
                    .find(|(own, _)| own == name)
                    .map_or(&keyring, |(_, bytes)| bytes)
                    .clone())
            };
            let policy =
                Policy::parse(format!("{approved}{}\n{entries}", lines.join("\n")), &named);
            replay_under(&policy.map_err(|error| error.about("the draft"))?)
        };
        let mut refusals = Refusals::for_bundle(bundle);
        let mut tables = Vec::new();
        if let Some(observation) = &observation {
            tables = locks::tables(observation, home);
            if saw_imports {
                refusals.refuse_environments(observation);
                tables.extend(job::tables(&trial(&tables, "")?, &refusals));
            }
        }
        let entries = files::draft(&refusals, &|entries| trial(&tables, entries))?;
        let files = tables
            .iter()
            .map(Table::paragraph)
            .chain([entries])
            .collect();
        Ok(Self {
            publishers,
            requirements,
            files,
        })
    }

    /// The keys that were found, as an armored keyring. It is empty if there are none.
    pub(crate) fn keyring(&self) -> Vec<u8> {
        self.publishers.armored_keys()
    }

    /// The policy file. `keyring_name` names the file beside it that holds [`Self::keyring`], and
    /// `now` is the time at which its comments judge the keys.
    pub(crate) fn text(&self, keyring_name: Option<&str>, now: Timestamp) -> String {
        let mut lines = Vec::new();
        // The template marks with a word in capitals where each part goes.
        for line in TEMPLATE.lines() {
            match line {
                "# INCLUDE" => lines.extend(self.publishers.include_section()),
                "# PUBLISHERS" => {
                    for table in self.publishers.tables(keyring_name, Some(now)) {
                        lines.extend(table.iter().map(|line| commented_out(line)));
                        lines.push(String::new());
                    }
                }
                "# REQUIRE" => lines.extend(self.requirements.section()),
                _ => lines.push(line.to_owned()),
            }
        }
        lines.join("\n") + "\n" + &self.files
    }
}
