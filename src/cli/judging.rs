//! The arguments that say what is trusted, and at what time.

use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::cache::Caching;
use crate::messages::error::Result;
use crate::verify::replay::Options;
use crate::verify::trust::{Policy, Purpose, Trust};

#[derive(clap::Args)]
#[command(next_help_heading = "Judging")]
pub(super) struct Judging {
    /// The policy [default: the built-in one, which approves Debian's and Ubuntu's archive keys]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// A lock file or a sha256sum list whose hashes you approve, as a [[lock]] in the policy
    /// (repeatable)
    #[arg(long = "lock", value_name = "FILE")]
    #[allow(
        rustdoc::broken_intra_doc_links,
        reason = "the brackets are the policy's syntax"
    )]
    locks: Vec<PathBuf>,
    /// "historical" asks who signed the files; "current" also needs fresh metadata and valid keys
    #[arg(long, value_name = "PURPOSE")]
    purpose: Option<Purpose>,
    /// The time to judge at [default: the observation's end for "historical", now for "current"]
    #[arg(long, value_name = "RFC3339", value_parser = time)]
    at: Option<Timestamp>,
    #[command(flatten)]
    pub(super) caching: Caching,
}

/// The formats of a result that is no verdict.
#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Plain {
    Text,
    Json,
}

/// A date alone means its first second in UTC.
pub(super) fn time(text: &str) -> Result<Timestamp, String> {
    let text = text.trim();
    text.parse()
        .or_else(|_| format!("{text}T00:00:00Z").parse())
        .map_err(|_| {
            "give a time with its zone, such as 2026-01-31T12:00:00Z, or a date".to_owned()
        })
}

fn now() -> Timestamp {
    let now = Timestamp::now();
    Timestamp::from_second(now.as_second()).unwrap_or(now)
}

/// The built-in policy stands in for a missing one.
pub(super) fn load_policy(policy: Option<&Path>, locks: &[PathBuf]) -> Result<Policy> {
    let policy = policy.map_or_else(Policy::built_in, Policy::load)?;
    locks
        .iter()
        .try_fold(policy, |policy, lock| policy.with_lock_file(lock))
}

impl Judging {
    pub(super) fn policy(&self) -> Result<Policy> {
        load_policy(self.policy.as_deref(), &self.locks)
    }

    pub(super) fn policy_path(&self) -> Option<&Path> {
        self.policy.as_deref()
    }

    /// The flags that make a later command judge as `options` did, each after a space.
    pub(super) fn as_flags(&self, options: &Options) -> String {
        let flag = |name: &str, path: &PathBuf| {
            format!(
                " --{name} {}",
                crate::messages::text::shell_word(&path.to_string_lossy())
            )
        };
        let flags = [
            self.policy.as_ref().map(|path| flag("policy", path)),
            Some(self.locks.iter().map(|path| flag("lock", path)).collect()),
            self.purpose.map(|purpose| format!(" --purpose {purpose}")),
            options.at.map(|at| format!(" --at {at}")),
        ];
        flags.into_iter().flatten().collect()
    }

    /// For choosing among evidence.
    pub(super) fn trust<'a>(&self, policy: &'a Policy) -> Trust<'a> {
        Trust::new(
            policy,
            self.purpose.unwrap_or(policy.purpose),
            self.at.unwrap_or_else(now),
        )
    }

    /// Replay reads no clock, so this is where "now" comes from.
    pub(super) fn options(&self, policy: &Policy) -> Options {
        let needs_now = self.purpose.unwrap_or(policy.purpose) == Purpose::Current;
        Options {
            purpose: self.purpose,
            at: self.at.or_else(|| needs_now.then(now)),
            ..Options::default()
        }
    }
}
