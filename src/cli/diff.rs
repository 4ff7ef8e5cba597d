//! `distproof diff`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::Exit;
use super::judging::Plain;
use super::replaying::Replaying;
use super::terminal::Terminal;
use crate::messages::error::Result;
use crate::report::{self, diff::Difference};
use crate::store::Workload;

/// Compare two bundles: packages, files, modes, links, signers, arguments, inputs and outputs
#[derive(clap::Args)]
#[command(after_help = "\
Both are replayed under the same policy. Exits 0 whatever differs, unless --exit-code is given.

Examples:
  distproof diff monday.tar tuesday.tar
  distproof diff monday.tar tuesday.tar --policy audit.toml --format json")]
pub(super) struct Arguments {
    /// The earlier bundle
    before: PathBuf,
    /// The later bundle
    after: PathBuf,
    /// Exit 1 if anything differs
    #[arg(long)]
    exit_code: bool,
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
    let judge = arguments.replaying.prepare(2, terminal)?;
    let cache = arguments.replaying.judging.caching.open(terminal);
    let memo = cache.memo(Workload::Batch(BTreeSet::new()));
    let (before, _) = judge.replay(&arguments.before, &memo)?;
    let (after, _) = judge.replay(&arguments.after, &memo)?;
    let difference = Difference::between(&before, &after);
    match arguments.format {
        Plain::Text => terminal.lines(&difference.lines())?,
        Plain::Json => terminal.output(|out| report::json_line(&difference, out))?,
    }
    Ok(if arguments.exit_code && !difference.is_empty() {
        Exit::Fail
    } else {
        Exit::Success
    })
}
