//! A verdict for a terminal: the headline and the scope, then the problems, then what held.

mod chains;
mod files;
mod notes;
mod page;
mod problems;
mod subject;

use std::collections::BTreeSet;
use std::io::{self, Write};

use self::page::{BAD, BOLD, DIM, OPEN, PLAIN, Page, style_of};
use super::facts::{headline, record, trust};
use super::{BatchStyle, Layout, Replayed, Unread};
use crate::messages::text::{self, printable};
use crate::verify::verdict::Verdict;

/// Past this many lines the top has left the screen, and the headline is repeated.
const SCREEN: usize = 50;

pub(super) fn render(result: &Replayed, layout: Layout, out: &mut dyn Write) -> io::Result<()> {
    match result {
        Ok(verdict) => match (&verdict.bundle.path, layout.batch) {
            (Some(path), BatchStyle::LinePerBundle) => batch_line(path, verdict, out),
            _ => Page::new(verdict, layout, out).write(),
        },
        Err(unread) => error_line(unread, out),
    }
}

/// One bundle of a batch: its outcome, path and counts, and the codes of what stands in the way.
fn batch_line(path: &str, verdict: &Verdict, out: &mut dyn Write) -> io::Result<()> {
    let (style, outcome) = (style_of(verdict.outcome), headline::outcome(verdict));
    let (path, counts) = (printable(path), headline::counts(verdict));
    write!(out, "{style}{outcome:<10}{style:#}  {path}  {counts}")?;
    if verdict.cache {
        write!(out, " (with the cache)")?;
    }
    let problems = verdict.findings.iter().filter(|finding| finding.matters());
    let codes: BTreeSet<&str> = problems.map(|finding| finding.code.as_str()).collect();
    if !codes.is_empty() {
        write!(
            out,
            "; problems: {}",
            text::some_of(codes, headline::MOST_CODES)
        )?;
    }
    writeln!(out)
}

fn error_line(unread: &Unread, out: &mut dyn Write) -> io::Result<()> {
    let cause = unread
        .error
        .cause()
        .trim_start_matches(&format!("{}: ", unread.path));
    let (path, cause) = (printable(&unread.path), printable(cause));
    writeln!(out, "{BAD}{:<10}{BAD:#}  {path}  {cause}", "ERROR")
}

impl Page<'_> {
    fn write(&mut self) -> io::Result<()> {
        if let Some(path) = &self.verdict.bundle.path {
            self.heading(&format!("== {path}"))?;
        }
        self.headline()?;
        self.paragraph("", PLAIN, &self.verdict.scope)?;
        self.problems()?;
        self.run()?;
        self.processes()?;
        self.accepted_files()?;
        self.locked_files()?;
        self.verified_files()?;
        self.chains()?;
        self.notes()?;
        self.not_covered()?;
        self.footer()?;
        if self.lines_written() > SCREEN {
            self.blank_line()?;
            self.headline()?;
        }
        Ok(())
    }

    /// The warning about custody goes with the headline, since it qualifies the whole report.
    fn headline(&mut self) -> io::Result<()> {
        let verdict = self.verdict;
        let remarks = headline::remarks(verdict).into_iter();
        let remarks: String = remarks.map(|remark| format!("; {remark}")).collect();
        self.line(&[
            (style_of(verdict.outcome), &headline::outcome(verdict)),
            (BOLD, &format!("  {}", headline::counts(verdict))),
            (if verdict.command_failed() { BAD } else { BOLD }, &remarks),
        ])?;
        match trust::custody_warning(verdict) {
            Some(warning) => self.paragraph("", OPEN, &warning),
            None => Ok(()),
        }
    }

    fn not_covered(&mut self) -> io::Result<()> {
        self.heading("Not covered")?;
        let mut limits = self.verdict.not_covered.iter();
        limits.try_for_each(|limit| self.paragraph("  - ", PLAIN, limit))
    }

    fn footer(&mut self) -> io::Result<()> {
        self.blank_line()?;
        for (name, digest) in record::digests(self.verdict) {
            self.line(&[(DIM, &format!("{name:<12}sha256:{digest}"))])?;
        }
        if let Some(host) = &self.verdict.subject.host {
            self.line(&[(DIM, &format!("host        {host}"))])?;
        }
        if self.is_full() {
            self.collector()?;
        }
        if let Some(assurance) = trust::custody_assurance(self.verdict) {
            self.paragraph("custody     ", DIM, assurance)?;
        }
        if !self.is_full() {
            self.line(&[(DIM, "--verbose lists every file, process and signature.")])?;
        }
        Ok(())
    }
}
