//! `distproof observe`.

use std::path::PathBuf;

use super::terminal::Terminal;
use super::{Exit, existing};
use crate::digest::Digest;
use crate::disk;
use crate::error::Result;
use crate::observation::Observation;
use crate::text::counted;

/// Record which files a subject has, and print the record's digest
#[derive(clap::Args)]
#[command(after_help = "\
Keep the digest apart from the file: `replay --observation-digest` holds the bundle against it.

Example:
  distproof observe --pid 1234 -o observation.json")]
pub(super) struct Arguments {
    /// Where to write the observation
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Replace an existing file
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    subject: Subject,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Subject", group = clap::ArgGroup::new("what").required(true))]
pub(super) struct Subject {
    /// A running process (repeatable)
    #[arg(long, value_name = "PID", group = "what")]
    pid: Vec<u32>,
    /// Every running process
    #[arg(long, group = "what")]
    all: bool,
    /// Every regular file of a root file system at rest
    #[arg(long, value_name = "DIR", group = "what")]
    root: Option<PathBuf>,
    /// With --pid: files below DIR belong to the system installed there, though the process did not enter it
    #[arg(long, value_name = "DIR", conflicts_with_all = ["all", "root"])]
    sysroot: Option<PathBuf>,
}

impl Subject {
    #[cfg(target_os = "linux")]
    pub(super) fn observe(&self, terminal: &Terminal) -> Result<Observation> {
        match &self.root {
            Some(root) => crate::collect::root(root, terminal),
            None if self.all => crate::collect::host(terminal),
            None => crate::collect::processes(&self.pid, self.sysroot.as_deref(), terminal),
        }
    }

    #[cfg(not(target_os = "linux"))]
    pub(super) fn observe(&self, _: &Terminal) -> Result<Observation> {
        Err(crate::error::Error::new(
            "only Linux can be observed",
            "Run this command on the subject's machine; `retain` and `replay` run anywhere.",
        ))
    }
}

pub(super) fn run(arguments: &Arguments, terminal: &Terminal) -> Result<Exit> {
    let existing = existing(arguments.force);
    existing.check(&arguments.output)?;
    let observation = arguments.subject.observe(terminal)?;
    let bytes = observation.to_json()?;
    disk::write(&arguments.output, &bytes, existing)?;
    terminal.clear();
    let unread = observation.files.iter().filter(|file| file.problem.is_some()).count();
    let unread = if unread > 0 { format!(", {unread} of which could not be hashed") } else { String::new() };
    terminal.say(&format!(
        "Wrote {}: {}{unread}.",
        arguments.output.display(),
        counted(observation.files.len(), "file")
    ));
    observation.losses.iter().for_each(|loss| crate::progress::Progress::notice(terminal, loss));
    terminal.output(|out| writeln!(out, "sha256:{}", Digest::of(&bytes)))?;
    Ok(Exit::Success)
}
