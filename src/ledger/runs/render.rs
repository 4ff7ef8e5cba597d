//! Writing a list of runs as text, JSON lines, CSV or a page.

use std::io::{self, Write};

use super::{Run, Runs};
use crate::encoding::names::named_enum;
use crate::ledger::decision::{Ruling, UNDECIDED};
use crate::messages::text::printable;
use crate::report::{self, csv_cell};

/// A longer cell pushes the rest of its own line aside, and leaves the other lines alone.
const WIDEST_COLUMN: usize = 40;

named_enum! {
    pub(crate) enum Format {
        Text = "text",
        Json = "json",
        Csv = "csv",
        Html = "html",
    }
}

/// A heading, and what a run has under it.
type Column = (&'static str, fn(&Run) -> String);

const IN_TEXT: [Column; 8] = [
    ("TIME (UTC)", |run| {
        run.time.strftime("%Y-%m-%d %H:%M:%S").to_string()
    }),
    ("HOST", |run| run.host.clone().unwrap_or_default()),
    ("OUTCOME", Run::outcome_in_words),
    ("APPROVAL", Run::approval_in_words),
    ("ID", |run| run.id.clone()),
    ("PACKAGE", Run::packages_in_words),
    ("WHAT", |run| run.what.clone()),
    ("LABELS", Run::labels_in_words),
];

const IN_CSV: [Column; 16] = [
    ("id", |run| run.id.clone()),
    ("host", |run| run.host.clone().unwrap_or_default()),
    ("time", |run| {
        run.time.strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
    }),
    ("what", |run| run.what.clone()),
    ("labels", Run::labels_in_words),
    ("outcome", |run| run.outcome.name().to_owned()),
    ("command_failed", |run| run.command_failed.to_string()),
    ("approval", Run::approval_in_words),
    ("by", |run| run.by.clone().unwrap_or_default()),
    ("packages", Run::packages_in_words),
    ("files", |run| run.summary.files.to_string()),
    ("blocking", |run| run.summary.blocking.to_string()),
    ("verdict", |run| run.verdict.clone()),
    ("observation", |run| format!("sha256:{}", run.observation)),
    ("policy", |run| format!("sha256:{}", run.policy)),
    ("ledger", |run| run.ledger.clone()),
];

impl Runs<'_> {
    pub(crate) fn render(&self, out: &mut dyn Write) -> io::Result<()> {
        match self.format {
            Format::Text => self.write_text(out),
            Format::Json => self
                .runs
                .iter()
                .try_for_each(|run| report::json_line(run, out)),
            Format::Csv => self.write_csv(out),
            Format::Html => report::fleet_page(&self.fleet, out),
        }
    }

    /// A column in which no run has anything is left out.
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let width = |(heading, cell): Column| {
            let widest = self
                .runs
                .iter()
                .map(|run| printable(&cell(run)).chars().count())
                .max();
            let widest = widest.filter(|widest| *widest > 0)?;
            Some((heading, cell, widest.clamp(heading.len(), WIDEST_COLUMN)))
        };
        let columns = Vec::from_iter(IN_TEXT.into_iter().filter_map(width));
        let lines = [None].into_iter().chain(self.runs.iter().map(Some));
        for run in lines.filter(|_| !columns.is_empty()) {
            let mut line = String::new();
            for (heading, cell, width) in &columns {
                let text = run.map_or((*heading).to_owned(), |run| printable(&cell(run)));
                line += &format!("{:width$}  ", if text.is_empty() { "-" } else { &text });
            }
            writeln!(out, "{}", line.trim_end())?;
        }
        Ok(())
    }

    fn write_csv(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut table = csv::WriterBuilder::new()
            .terminator(csv::Terminator::CRLF)
            .from_writer(out);
        table.write_record(IN_CSV.map(|(heading, _)| heading))?;
        for run in &self.runs {
            table.serialize(IN_CSV.map(|(_, cell)| csv_cell(cell(run))))?;
        }
        table.flush()
    }
}

impl Run {
    fn outcome_in_words(&self) -> String {
        let failed = if self.command_failed {
            ", command failed"
        } else {
            ""
        };
        format!("{}{failed}", self.outcome.name().to_uppercase())
    }

    fn approval_in_words(&self) -> String {
        self.approval.map_or(UNDECIDED, Ruling::name).to_owned()
    }

    pub(super) fn packages_in_words(&self) -> String {
        let packages = self
            .packages
            .iter()
            .map(|package| format!("{}={}", package.name, package.version));
        Vec::from_iter(packages).join(" ")
    }

    pub(super) fn labels_in_words(&self) -> String {
        Vec::from_iter(
            self.labels
                .iter()
                .map(|(key, value)| format!("{key}={value}")),
        )
        .join(" ")
    }
}
