//! `distproof observe`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::subject::{CommandOutput, Occasion, Subject};
use super::terminal::Terminal;
use super::workspace::DEFAULT_TIMEOUT;
use super::{Exit, existing};
use crate::collect::Watch;
use crate::collect::image::Pulling;
use crate::encoding::digest::Digest;
use crate::messages::error::Result;
use crate::messages::progress::Progress;
use crate::messages::text::counted;
use crate::resources::disk;
use crate::verify::observation::Observation;

/// Record which files a subject has, and print the record's digest
#[derive(clap::Args)]
#[command(
    override_usage = "distproof observe -o <FILE> [OPTIONS] -- <COMMAND>...
       distproof observe -o <FILE> [OPTIONS] <--pid <PID>|--all|--root <DIR>|--image <IMAGE>>",
    after_help = "\
Keep the digest apart from the file: `replay --observation-digest` holds the bundle against it.

Examples:
  distproof observe --pid 1234 -o observation.json
  distproof observe -o observation.json -- make test"
)]
pub(super) struct Arguments {
    /// Where to write the observation
    #[arg(short, value_name = "FILE")]
    output: PathBuf,
    /// Replace an existing file
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    subject: Subject,
}

pub(super) fn run(arguments: &Arguments, terminal: &Terminal) -> Result<Exit> {
    let existing = existing(arguments.force);
    existing.check(&arguments.output)?;
    let occasion = Occasion {
        written: &[&arguments.output],
        command_output: CommandOutput::Stderr,
        watch: Watch::default(),
        pulling: Pulling::Allowed(Duration::from_secs(DEFAULT_TIMEOUT)),
        is_for_a_ledger: false,
        reuse: None,
    };
    let (observed, _) = arguments.subject.observe(&occasion, terminal)?;
    // It is not known yet which files the evidence will leave open.
    let every_file = 0..observed.observation.files.len();
    let observation = observed.with_database_sums(every_file)?;
    let bytes = observation.to_json()?;
    disk::write(&arguments.output, &bytes, existing)?;
    terminal.clear();
    terminal.say(&what_was_written(&arguments.output, &observation));
    for loss in &observation.losses {
        terminal.notice(loss);
    }
    terminal.output(|out| writeln!(out, "sha256:{}", Digest::of(&bytes)))?;
    Ok(report_the_subject(&observation, terminal))
}

fn what_was_written(path: &Path, observation: &Observation) -> String {
    let (path, files) = (path.display(), counted(observation.files.len(), "file"));
    match observation
        .files
        .iter()
        .filter(|file| file.problem.is_some())
        .count()
    {
        0 => format!("Wrote {path}: {files}."),
        unread => format!("Wrote {path}: {files}, {unread} of which could not be hashed."),
    }
}

/// Tells of a process that is not the expected one, and of a command that failed.
fn report_the_subject(observation: &Observation, terminal: &Terminal) -> Exit {
    let mut exit = Exit::Success;
    if let Some(expected) = &observation.expected {
        let processes = observation.processes.iter();
        for difference in processes.flat_map(|process| expected.differences(process)) {
            terminal.notice(&difference);
            exit = Exit::Fail;
        }
    }
    if let Some(launch) = &observation.launch
        && !launch.succeeded()
    {
        terminal.notice(&format!("the command {}", launch.ending()));
        exit = exit.worse_of(Exit::CommandFailed);
    }
    exit
}
