//! The arguments that say what is trusted and how a verdict is written.

use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::cache::Caching;
use super::terminal::Terminal;
use crate::messages::error::{During, Error, Result};
use crate::messages::progress::Progress;
use crate::report::{Format, Layout, Replayed};
use crate::resources::disk::{self, Existing};
use crate::verify::replay::Options;
use crate::verify::trust::{Policy, Purpose, Trust};

#[derive(clap::Args)]
#[command(next_help_heading = "Judging")]
pub(super) struct Judging {
    /// The policy [default: the built-in one, which approves Debian's and Ubuntu's archive keys]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// "historical" asks who signed the files; "current" also needs fresh metadata and valid keys
    #[arg(long, value_name = "PURPOSE")]
    purpose: Option<Purpose>,
    /// The time to judge at [default: the observation's end for "historical", now for "current"]
    #[arg(long, value_name = "RFC3339", value_parser = time)]
    at: Option<Timestamp>,
    #[command(flatten)]
    pub(super) caching: Caching,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub(super) struct Reporting {
    /// The format on standard output: text, json, markdown, html, junit, sarif, cyclonedx or csv
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    format: Format,
    /// Also write the verdict to a file in any of those formats, replacing it (repeatable)
    #[arg(long, value_name = "FORMAT=FILE", value_parser = report)]
    report: Vec<(Format, PathBuf)>,
    /// In text, count the files that do not block instead of listing them
    #[arg(long)]
    brief: bool,
}

/// The formats of a result that is no verdict.
#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Plain {
    Text,
    Json,
}

/// A date alone means its first second in UTC.
pub(super) fn time(text: &str) -> Result<Timestamp, String> {
    let text = text.trim();
    text.parse()
        .or_else(|_| format!("{text}T00:00:00Z").parse())
        .map_err(|_| {
            "give a time with its zone, such as 2026-01-31T12:00:00Z, or a date".to_owned()
        })
}

fn report(text: &str) -> Result<(Format, PathBuf), String> {
    let (format, path) = text
        .split_once('=')
        .filter(|(_, path)| !matches!(*path, "" | "-"))
        .ok_or(
            "give a format and a file, such as json=verdict.json; --format is for standard output",
        )?;
    Ok((format.parse()?, path.into()))
}

fn now() -> Timestamp {
    let now = Timestamp::now();
    Timestamp::from_second(now.as_second()).unwrap_or(now)
}

impl Judging {
    pub(super) fn policy(&self) -> Result<Policy> {
        self.policy
            .as_ref()
            .map_or_else(Policy::built_in, Policy::load)
    }

    /// The flags that make a later command judge as `options` did, each after a space.
    pub(super) fn as_flags(&self, options: &Options) -> String {
        let policy = self.policy.as_ref().map(|path| {
            format!(
                " --policy {}",
                crate::messages::text::shell_word(&path.to_string_lossy())
            )
        });
        let flags = [
            policy,
            self.purpose.map(|purpose| format!(" --purpose {purpose}")),
            options.at.map(|at| format!(" --at {at}")),
        ];
        flags.into_iter().flatten().collect()
    }

    /// For choosing among evidence.
    pub(super) fn trust<'a>(&self, policy: &'a Policy) -> Trust<'a> {
        Trust::new(
            policy,
            self.purpose.unwrap_or(policy.purpose),
            self.at.unwrap_or_else(now),
        )
    }

    /// Replay reads no clock, so this is where "now" comes from.
    pub(super) fn options(&self, policy: &Policy) -> Options {
        let needs_now = self.purpose.unwrap_or(policy.purpose) == Purpose::Current;
        Options {
            purpose: self.purpose,
            at: self.at.or_else(|| needs_now.then(now)),
            ..Options::default()
        }
    }
}

impl Reporting {
    /// Fails before the work if a report could not be written after it.
    pub(super) fn check(&self, judging: &Judging, bundles: &[PathBuf]) -> Result<()> {
        let real = |path: &Path| {
            path.canonicalize().ok().or_else(|| {
                Some(
                    disk::folder_of(path)
                        .canonicalize()
                        .ok()?
                        .join(path.file_name()?),
                )
            })
        };
        let inputs = judging
            .policy
            .iter()
            .map(|path| ("policy", path))
            .chain(bundles.iter().map(|path| ("bundle", path)));
        for (report, (what, input)) in self
            .files()
            .filter_map(real)
            .flat_map(|report| inputs.clone().map(move |input| (report.clone(), input)))
        {
            if real(input).is_some_and(|input| report.starts_with(input)) {
                return Err(Error::new(
                    format!(
                        "the report would replace the {what} {}, or a part of it",
                        input.display()
                    ),
                    "Choose another name.",
                ));
            }
        }
        let mut seen = std::collections::HashSet::new();
        if let Some(path) = self.files().find(|path| !seen.insert(path.to_owned())) {
            return Err(Error::new(
                format!("two reports would be written to {}", path.display()),
                "Give each its own file.",
            ));
        }
        if let Some(path) = self.files().find(|path| path.is_dir()) {
            return Err(Error::new(
                format!("{} is a folder", path.display()),
                "Name a file for the report.",
            ));
        }
        self.report
            .iter()
            .try_for_each(|(_, path)| Existing::Replace.check(path))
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

    pub(super) fn print(&self, results: &[Replayed], terminal: &Terminal) -> Result<()> {
        let layout = Layout {
            columns: terminal.columns(),
            brief: self.brief,
            one_line: true,
        };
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

    pub(super) fn has_reports(&self) -> bool {
        !self.report.is_empty()
    }

    /// Tries every report, and gives the errors of those that could not be written.
    pub(super) fn write_reports(&self, results: &[Replayed]) -> Vec<Error> {
        let write = |(format, path): &(Format, PathBuf)| {
            let mut plain = anstream::StripStream::new(Vec::new());
            let layout = Layout {
                columns: 110,
                brief: self.brief,
                one_line: false,
            };
            format
                .render(results, layout, &mut plain)
                .during("write", path)?;
            disk::write(path, &plain.into_inner(), Existing::Replace)
        };
        self.report
            .iter()
            .filter_map(|report| write(report).err())
            .collect()
    }
}
