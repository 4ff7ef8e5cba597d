//! `distproof policy check`.

use std::path::PathBuf;

use jiff::Timestamp;

use super::Exit;
use super::terminal::Terminal;
use crate::messages::error::Result;
use crate::report;
use crate::verify::trust::Policy;

/// Explain a policy: who is approved for what, and when their keys expire
#[derive(clap::Args)]
#[command(after_help = "\
Exits 0 if the policy can be used, warnings or not, and 2 if it cannot.

Example:
  distproof policy check audit.toml")]
pub(super) struct Arguments {
    /// The policy [default: the built-in one]
    #[arg(value_name = "FILE", conflicts_with = "policy")]
    file: Option<PathBuf>,
    /// The same as FILE
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// The time at which to judge the keys [default: now]
    #[arg(long, value_name = "RFC3339", value_parser = super::judging::time)]
    at: Option<Timestamp>,
}

pub(super) fn run(arguments: &Arguments, terminal: &Terminal) -> Result<Exit> {
    let policy = match arguments.file.as_ref().or(arguments.policy.as_ref()) {
        Some(path) => Policy::load(path)?,
        None => Policy::built_in()?,
    };
    let at = arguments.at.unwrap_or_else(Timestamp::now);
    terminal.lines(&report::policy::describe(&policy, at))?;
    Ok(Exit::Success)
}
