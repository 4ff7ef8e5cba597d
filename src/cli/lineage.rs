//! `distproof lineage`.

use super::Exit;
use super::ledger::Place;
use super::terminal::Terminal;
use crate::ledger::lineage::Form;
use crate::messages::error::Result;

/// Follow a ledger's links from lines of code, a commit, a record, a package or a digest
#[derive(clap::Args)]
#[command(after_help = "\
Exits 0 whether or not anything is found, and 1 if the ledger's chain is broken.

Examples:
  distproof lineage src/date.rs:40-52 --ledger history
  distproof lineage libssl3=3.0.19-1~deb12u2 --ledger history
  distproof lineage 'libssl3<3.0.19-1~deb12u2' --ledger history
  distproof lineage build-7 --steps --ledger history")]
pub(super) struct Arguments {
    /// An ID, a commit, FILE, FILE:LINE, FILE:FIRST-LAST, PACKAGE, PACKAGE=VERSION (also with <, <=, >= or >) or sha256:HEX
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    target: String,
    #[command(flatten)]
    place: Place,
    /// Go through one run in order: its inputs, each program and what it mapped, its end, its outputs
    #[arg(long)]
    steps: bool,
    /// The format on standard output
    #[arg(
        long,
        value_name = "FORMAT",
        default_value = "text",
        ignore_case = true
    )]
    format: Form,
}

pub(super) fn run(arguments: &Arguments, terminal: &Terminal) -> Result<Exit> {
    let lineage = arguments
        .place
        .ledger()
        .lineage(&arguments.target, arguments.steps)?;
    terminal.output(|out| lineage.render(arguments.format, out))?;
    Ok(if lineage.faults.is_empty() {
        Exit::Success
    } else {
        Exit::Fail
    })
}
