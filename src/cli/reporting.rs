//! The arguments that say how a verdict is written, and where.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use super::judging::Judging;
use super::terminal::{self, Terminal};
use crate::messages::error::{During, Error, Result};
use crate::messages::progress::Progress;
use crate::report::cyclonedx::{self, System};
use crate::report::{BatchStyle, Detail, Format, Layout, Results};
use crate::resources::disk::{self, Existing};

/// In the name of a bill, this makes a file for each operating system.
const SYSTEM: &str = "{system}";
/// A larger batch has only its overview in HTML and Markdown, unless all is asked for.
const MOST_PAGES: usize = 50;

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub(super) struct Reporting {
    /// The format on standard output: text, json, markdown, html, junit, sarif, cyclonedx or csv
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    format: Format,
    /// Also write the verdict to a file in any of those formats, replacing it (repeatable)
    #[arg(long, value_name = "FORMAT=FILE", value_parser = format_and_file)]
    report: Vec<(Format, PathBuf)>,
    /// In text, list only the files that block, and count the others
    #[arg(long)]
    brief: bool,
    /// List every file, process, signature and note, and give each bundle of a batch its own report
    #[arg(long, conflicts_with = "brief")]
    verbose: bool,
}

fn format_and_file(text: &str) -> Result<(Format, PathBuf), String> {
    let (format, path) = text
        .split_once('=')
        .filter(|(_, path)| !matches!(*path, "" | "-"))
        .ok_or(
            "give a format and a file, such as json=verdict.json; --format is for standard output",
        )?;
    Ok((format.parse()?, path.into()))
}

/// The path without symlinks, also for a file that does not exist yet.
fn real_path(path: &Path) -> Option<PathBuf> {
    let in_real_folder = || {
        Some(
            disk::folder_of(path)
                .canonicalize()
                .ok()?
                .join(path.file_name()?),
        )
    };
    path.canonicalize().ok().or_else(in_real_folder)
}

impl Reporting {
    /// Fails before the work if a report could not be written after it.
    pub(super) fn check(&self, judging: &Judging, bundles: &[PathBuf]) -> Result<()> {
        if let Some(policy) = judging.policy_path() {
            self.check_spares("policy", policy)?;
        }
        for bundle in bundles {
            self.check_spares("bundle", bundle)?;
        }
        let mut seen = HashSet::new();
        if let Some(path) = self.files().find(|path| !seen.insert(*path)) {
            let cause = format!("two reports would be written to {}", path.display());
            return Err(Error::new(cause, "Give each its own file."));
        }
        if let Some(path) = self.files().find(|path| path.is_dir()) {
            let cause = format!("{} is a folder", path.display());
            return Err(Error::new(cause, "Name a file for the report."));
        }
        self.files()
            .try_for_each(|path| Existing::Replace.check(path))
    }

    /// Fails if a report would be written over one of the command's inputs, or into it.
    fn check_spares(&self, what: &str, input: &Path) -> Result<()> {
        let is_in_input =
            |report: PathBuf| real_path(input).is_some_and(|input| report.starts_with(input));
        if self.files().filter_map(real_path).any(is_in_input) {
            let input = input.display();
            let cause = format!("the report would replace the {what} {input}, or a part of it");
            return Err(Error::new(cause, "Choose another name."));
        }
        Ok(())
    }

    /// For a command that ends without a verdict.
    pub(super) fn warn_of_old_reports(&self, terminal: &Terminal) {
        for path in self
            .files()
            .filter(|path| path.symlink_metadata().is_ok_and(|found| found.is_file()))
        {
            terminal.notice(&format!(
                "{} was not written by this run, and is left as it was",
                path.display()
            ));
        }
    }

    fn detail(&self) -> Detail {
        match (self.brief, self.verbose) {
            (true, _) => Detail::Brief,
            (_, true) => Detail::Full,
            _ => Detail::Usual,
        }
    }

    pub(super) fn print(&self, results: Results<'_>, terminal: &Terminal) -> Result<()> {
        let batch = if self.verbose {
            BatchStyle::PagePerBundle
        } else {
            BatchStyle::LinePerBundle
        };
        let layout = Layout {
            columns: terminal.columns(),
            detail: self.detail(),
            batch,
        };
        warn_of_mixed_bills(self.format, results, terminal);
        terminal.output_beside_progress(|out| self.format.render(results, layout, out))
    }

    pub(super) fn format(&self) -> Format {
        self.format
    }

    /// Whether standard output must hold nothing but the verdict.
    pub(super) fn is_for_programs(&self) -> bool {
        self.format != Format::Text
    }

    pub(super) fn files(&self) -> impl Iterator<Item = &Path> {
        self.report.iter().map(|(_, path)| path.as_path())
    }

    fn formats(&self) -> impl Iterator<Item = Format> {
        let in_files = self.report.iter().map(|(format, _)| *format);
        in_files.chain(
            [self.format]
                .into_iter()
                .filter(|format| !format.is_streamed()),
        )
    }

    pub(super) fn needs_overview(&self) -> bool {
        self.formats().any(Format::has_overview)
    }

    /// Whether each bundle of a batch of this size gets its own report after the overview.
    pub(super) fn has_pages(&self, bundles: usize) -> bool {
        self.verbose || bundles <= MOST_PAGES
    }

    /// Whether the verdicts of a batch of this size must stay in memory until its end.
    pub(super) fn needs_verdicts(&self, bundles: usize) -> bool {
        self.formats()
            .any(|format| !format.has_overview() || self.has_pages(bundles))
    }

    /// Tries every report, and gives the errors of those that could not be written.
    pub(super) fn write_reports(&self, results: Results<'_>, terminal: &Terminal) -> Vec<Error> {
        let write = |(format, path): &(Format, PathBuf)| match path.to_str() {
            Some(pattern) if *format == Format::CycloneDx && pattern.contains(SYSTEM) => {
                write_bills(pattern, results)
            }
            _ => {
                warn_of_mixed_bills(*format, results, terminal);
                self.write(*format, path, results)
            }
        };
        self.report
            .iter()
            .filter_map(|report| write(report).err())
            .collect()
    }

    fn write(&self, format: Format, path: &Path, results: Results<'_>) -> Result<()> {
        let detail = match (format, self.detail()) {
            // A file is kept as a record, and does not have to fit a screen.
            (Format::Text, Detail::Usual) => Detail::Full,
            (_, asked_for) => asked_for,
        };
        let layout = Layout {
            columns: terminal::WIDEST,
            detail,
            batch: BatchStyle::PagePerBundle,
        };
        let mut plain = anstream::StripStream::new(Vec::new());
        format
            .render(results, layout, &mut plain)
            .during("write", path)?;
        disk::write(path, &plain.into_inner(), Existing::Replace)
    }
}

fn warn_of_mixed_bills(format: Format, results: Results<'_>, terminal: &Terminal) {
    let mut verdicts = results.whole.iter().flatten();
    if format == Format::CycloneDx && verdicts.any(|verdict| System::all_of(verdict).len() > 1) {
        terminal.notice(&format!(
            "the bill has several operating systems, and most scanners pass over all but one; \
             --report 'cyclonedx={SYSTEM}.cdx.json' writes a bill for each"
        ));
    }
}

fn write_bills(pattern: &str, results: Results<'_>) -> Result<()> {
    let mut files: BTreeMap<PathBuf, Vec<u8>> = BTreeMap::new();
    for result in results.whole {
        let mut systems = Vec::from_iter(result.iter().flat_map(System::all_of).map(Some));
        if systems.is_empty() {
            systems.push(None);
        }
        for system in systems {
            let name = system.map_or("unknown".to_owned(), System::as_file_name);
            let path = PathBuf::from(pattern.replace(SYSTEM, &name));
            cyclonedx::render(result, system, files.entry(path.clone()).or_default())
                .during("write", &path)?;
        }
    }
    (files.iter()).try_for_each(|(path, bills)| disk::write(path, bills, Existing::Replace))
}
