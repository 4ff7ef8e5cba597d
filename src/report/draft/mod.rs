//! Drafting a policy for a person to review. Every line that would approve something is commented
//! out.
//!
//! A draft has three parts: the keys that were found ([`publishers`]), what a pass requires
//! ([`requirements`]), and an entry for each file that would still block ([`files`]).

mod entry;
mod files;
mod grouping;
mod publishers;
mod quoting;
mod refusal;
mod requirements;
mod wording;

use std::collections::BTreeSet;

use jiff::Timestamp;

use self::publishers::Publishers;
use self::requirements::Requirements;
use self::wording::commented_out;
use crate::encoding::digest::Digest;
use crate::family;
use crate::messages::error::Result;
use crate::store::{Memo, Workload};
use crate::verify::bundle::Bundle;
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
    /// stores.
    pub(crate) fn from_bundle(bundle: &Bundle, model: Option<&Policy>) -> Result<Self> {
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
        let requirements = match model {
            Some(policy) => Requirements::of_policy(policy),
            None => Requirements::stored_in(bundle),
        };
        let keyring = publishers.armored_keys();
        let keyring_name = (!keyring.is_empty()).then_some(TRIAL_KEYRING);
        let approved = format!(
            "version = 1\n{}\n{}\n{}\n",
            publishers.include_line(),
            publishers.tables(keyring_name, None).concat().join("\n"),
            requirements.table(),
        );
        let trial = |entries: &str| {
            let policy = Policy::parse(format!("{approved}{entries}"), &|_, _| Ok(keyring.clone()));
            replay_under(&policy.map_err(|error| error.about("the draft"))?)
        };
        let files = files::draft(bundle, &trial)?;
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
