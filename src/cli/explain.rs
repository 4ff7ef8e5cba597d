//! `distproof explain`.

use std::ffi::OsString;
use std::path::PathBuf;

use super::Exit;
use super::judging::Plain;
use super::replaying::Replaying;
use super::terminal::Terminal;
use crate::messages::error::{Error, Result};
use crate::report::{self, explain};
use crate::verify::verdict::Status;

/// Show one file's chain link by link, with the commands that repeat it without distproof
#[derive(clap::Args)]
#[command(after_help = "\
Exits 0 if the file is verified or pinned, 1 if it or the bundle is contradicted, and 3 otherwise.

Examples:
  distproof explain run.tar /usr/bin/sleep
  distproof explain run.tar libc.so.6 --script > check.sh")]
pub(super) struct Arguments {
    /// A bundle folder or tar file
    bundle: PathBuf,
    /// The file's path as the subject saw it, or the end of that path
    path: OsString,
    /// Print only the commands
    #[arg(long, conflicts_with = "format")]
    script: bool,
    /// The format on standard output
    #[arg(
        long,
        value_name = "FORMAT",
        default_value = "text",
        ignore_case = true
    )]
    format: Plain,
    #[command(flatten)]
    replaying: Replaying,
}

pub(super) fn run(arguments: &Arguments, terminal: &Terminal) -> Result<Exit> {
    let (verdict, bundle) = arguments.replaying.one(&arguments.bundle, None, terminal)?;
    let explanations = explain::of(&verdict, &bundle, arguments.path.as_encoded_bytes())?;
    let mut worst = Exit::Success;
    for (position, explanation) in explanations.iter().enumerate() {
        match (arguments.script, &explanation.commands, arguments.format) {
            // A script that did nothing would look like one that passed.
            (true, None, _) => {
                return Err(Error::new(
                    "the bundle has no whole chain for that file",
                    "Leave out --script to see why.",
                ));
            }
            (true, Some(commands), _) if position > 0 => {
                terminal.output(|out| writeln!(out, "[ $? = 0 ] || exit 1\n{commands}"))?
            }
            (true, Some(commands), _) => terminal.output(|out| writeln!(out, "{commands}"))?,
            (.., Plain::Json) => terminal.output(|out| report::json_line(explanation, out))?,
            (.., Plain::Text) => terminal.lines(&Vec::from_iter(
                (position > 0)
                    .then(String::new)
                    .into_iter()
                    .chain(explanation.lines()),
            ))?,
        }
        worst = worst.worse_of(match explanation.file.status {
            _ if !explanation.bundle_failures.is_empty() => Exit::Fail,
            Status::Mismatch => Exit::Fail,
            Status::Verified | Status::Pinned if !explanation.file.blocking => Exit::Success,
            _ => Exit::Incomplete,
        });
    }
    Ok(worst)
}
