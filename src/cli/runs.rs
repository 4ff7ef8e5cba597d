//! `distproof runs`.

use std::collections::HashSet;
use std::path::PathBuf;

use jiff::Timestamp;

use super::Exit;
use super::judging::time;
use super::subject::key_and_value;
use super::terminal::Terminal;
use crate::ledger::runs::{Format, Runs, Selection};
use crate::ledger::{Ledger, PackageQuery};
use crate::messages::error::{Error, Result};
use crate::messages::progress::Progress;
use crate::verify::verdict::Outcome;

/// List the runs in ledgers, each with its verdict and the decision on that
#[derive(clap::Args)]
#[command(after_help = "\
Exits 0 whether or not anything is found, and 1 if a ledger's chain is broken.

Examples:
  distproof runs --ledger history --package 'libssl3<3.0.19-1~deb12u2'
  distproof runs --ledger history --host web-1 --outcome fail --since 2026-03-01
  distproof runs --ledger ledgers/* --format html > fleet.html")]
pub(super) struct Arguments {
    /// A ledger's folder, or several (repeatable)
    #[arg(long, value_name = "DIR", required = true, num_args = 1..)]
    ledger: Vec<PathBuf>,
    /// Only runs that used this package: NAME, NAME=VERSION, or a range with <, <=, >= or >
    #[arg(long, value_name = "NAME<VERSION")]
    package: Option<String>,
    /// Only runs on this host (repeatable, for any of them)
    #[arg(long, value_name = "HOST")]
    host: Vec<String>,
    /// Only runs with this label (repeatable, for all of them)
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    label: Vec<(String, String)>,
    /// Only runs whose verdict is pass, incomplete or fail (repeatable, for any of them)
    #[arg(long, value_name = "OUTCOME", value_parser = outcome, value_delimiter = ',')]
    outcome: Vec<Outcome>,
    /// Only runs that ended at this time or later; a date begins at midnight in UTC
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<Timestamp>,
    /// Only runs that ended at this time or earlier; a date includes its whole day
    #[arg(long, value_name = "TIME", value_parser = end_of)]
    until: Option<Timestamp>,
    /// "json" is one line for each run, and "html" a page on the whole fleet
    #[arg(
        long,
        value_name = "FORMAT",
        default_value = "text",
        ignore_case = true, value_parser = super::one_of(Format::ALL)
    )]
    format: Format,
}

fn outcome(name: &str) -> Result<Outcome, &'static str> {
    [Outcome::Pass, Outcome::Incomplete, Outcome::Fail]
        .into_iter()
        .find(|outcome| outcome.name().eq_ignore_ascii_case(name.trim()))
        .ok_or("the outcomes are pass, incomplete and fail")
}

/// A date alone means its last instant in UTC.
fn end_of(text: &str) -> Result<Timestamp, String> {
    format!("{}T23:59:59.999999999Z", text.trim())
        .parse()
        .or_else(|_| time(text))
}

impl Arguments {
    fn selection(&self) -> Result<Selection> {
        if self
            .since
            .zip(self.until)
            .is_some_and(|(since, until)| until < since)
        {
            return Err(Error::new("--until is earlier than --since", "Swap them."));
        }
        let query =
            |typed: &String| Ok((typed.trim().to_owned(), PackageQuery::parse(typed.trim())?));
        Ok(Selection {
            package: self.package.as_ref().map(query).transpose()?,
            hosts: self.host.clone(),
            labels: self.label.clone(),
            outcomes: self.outcome.clone(),
            since: self.since,
            until: self.until,
        })
    }
}

pub(super) fn run(arguments: &Arguments, terminal: &Terminal) -> Result<Exit> {
    let selection = arguments.selection()?;
    let mut seen = HashSet::new();
    let folders = arguments.ledger.iter();
    let distinct = folders.filter(|folder| {
        seen.insert(
            folder
                .canonicalize()
                .unwrap_or_else(|_| folder.to_path_buf()),
        )
    });
    let ledgers = Vec::from_iter(distinct.map(|folder| Ledger::at(folder)));
    let runs = Runs::find(&ledgers, &selection, arguments.format)?;
    terminal.output(|out| runs.render(out))?;
    terminal.say(&runs.count());
    runs.remarks()
        .iter()
        .for_each(|remark| terminal.notice(remark));
    let Some(fault) = runs.faults().first() else {
        return Ok(Exit::Success);
    };
    terminal.error(&Error::new(
        format!("a ledger does not verify, so this list cannot be relied on. {fault}"),
        "`distproof ledger verify` names every fault.",
    ));
    Ok(Exit::Fail)
}
