//! `distproof explain`.

use std::ffi::OsString;
use std::path::PathBuf;

use super::Exit;
use super::judging::Plain;
use super::replaying::Replaying;
use super::terminal::Terminal;
use crate::messages::error::{Error, Result};
use crate::report;
use crate::report::explain::{self, Explanation};
use crate::verify::verdict::Outcome;

/// Show one file's chain link by link, with the commands that repeat it without distproof
#[derive(clap::Args)]
#[command(after_help = "\
Exits 0 if the file is verified, locked or pinned, 1 if it or the bundle is contradicted, and 3 otherwise.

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
    match arguments.format {
        _ if arguments.script => print_script(&explanations, terminal)?,
        Plain::Json => terminal.output(|out| {
            explanations
                .iter()
                .try_for_each(|explanation| report::json_line(explanation, out))
        })?,
        Plain::Text => {
            let texts = Vec::from_iter(explanations.iter().map(Explanation::lines));
            terminal.lines(&texts.join(&String::new()))?;
        }
    }
    let any_is = |outcome| {
        explanations
            .iter()
            .any(|explanation| explanation.outcome() == outcome)
    };
    Ok(if any_is(Outcome::Fail) {
        Exit::Fail
    } else if any_is(Outcome::Incomplete) {
        Exit::Incomplete
    } else {
        Exit::Success
    })
}

/// Prints the commands for all files at the path, or none. A script that checked less than it was
/// asked to would look like one that passed.
fn print_script(explanations: &[Explanation<'_>], terminal: &Terminal) -> Result<()> {
    let scripts = explanations
        .iter()
        .map(|explanation| explanation.commands.as_deref());
    let scripts: Vec<&str> = scripts.collect::<Option<_>>().ok_or_else(|| {
        Error::new(
            "the bundle has no whole chain for that file",
            "Leave out --script to see why.",
        )
    })?;
    terminal.output(|out| writeln!(out, "{}", scripts.join("\n[ $? = 0 ] || exit 1\n")))
}
