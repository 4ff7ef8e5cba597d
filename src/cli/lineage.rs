//! `distproof lineage`.

use super::Exit;
use super::ledger::LedgerFolder;
use super::terminal::Terminal;
use crate::ledger::lineage::{Format, View};
use crate::messages::error::Result;

/// Follow a ledger's links from lines of code, a commit, a record, a package or a digest
#[derive(clap::Args)]
#[command(after_help = "\
Lineage shows the record, everything that followed from it, and everything that those records link
to. For example, a commit leads to the run that tested it, to that run's verdict and the decision on
it, and back to the prompt, the story and the requirement.

Exits 0 whether or not anything is found, and 1 if the ledger's chain is broken.

Examples:
  distproof lineage src/date.rs:40-52 --ledger history
  distproof lineage libssl3=3.0.19-1~deb12u2 --ledger history
  distproof lineage 'libssl3<3.0.19-1~deb12u2' --ledger history
  distproof lineage build-7 --steps --ledger history")]
pub(super) struct Arguments {
    /// An ID, a commit, FILE, FILE:LINE, FILE:FIRST-LAST, PACKAGE, PACKAGE=VERSION (also with <,
    /// <=, >= or >) or sha256:HEX
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    target: String,
    #[command(flatten)]
    folder: LedgerFolder,
    /// Go through one run in order: its inputs, each program and what it mapped, its end and
    /// its outputs
    #[arg(long)]
    steps: bool,
    /// The format on standard output
    #[arg(
        long,
        value_name = "FORMAT",
        default_value = "text",
        ignore_case = true, value_parser = super::one_of(Format::ALL)
    )]
    format: Format,
}

pub(super) fn run(arguments: &Arguments, terminal: &Terminal) -> Result<Exit> {
    let view = if arguments.steps {
        View::Steps
    } else {
        View::Records
    };
    let lineage = arguments.folder.ledger().lineage(&arguments.target, view)?;
    terminal.output(|out| lineage.render(arguments.format, out))?;
    Ok(if lineage.is_reliable() {
        Exit::Success
    } else {
        Exit::Fail
    })
}
