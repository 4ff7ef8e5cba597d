//! `distproof observe`.

use std::path::PathBuf;

use super::subject::Subject;
use super::terminal::Terminal;
use super::{Exit, existing};
use crate::encoding::digest::Digest;
use crate::messages::error::Result;
use crate::messages::progress::Progress;
use crate::messages::text::counted;
use crate::resources::disk;

/// Record which files a subject has, and print the record's digest
#[derive(clap::Args)]
#[command(
    override_usage = "distproof observe -o <FILE> [OPTIONS] -- <COMMAND>...\n       distproof observe -o <FILE> [OPTIONS] <--pid <PID>|--all|--root <DIR>>",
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
    let mut observation = arguments
        .subject
        .observe(&[&arguments.output], true, terminal)?;
    // It is not known yet which files the evidence will leave open.
    let every_file = 0..observation.files.len();
    #[cfg(target_os = "linux")]
    crate::collect::compare_with_database(&mut observation, every_file);
    let bytes = observation.to_json()?;
    disk::write(&arguments.output, &bytes, existing)?;
    terminal.clear();
    let unread = observation
        .files
        .iter()
        .filter(|file| file.problem.is_some())
        .count();
    let unread = if unread > 0 {
        format!(", {unread} of which could not be hashed")
    } else {
        String::new()
    };
    terminal.say(&format!(
        "Wrote {}: {}{unread}.",
        arguments.output.display(),
        counted(observation.files.len(), "file")
    ));
    observation
        .losses
        .iter()
        .for_each(|loss| terminal.notice(loss));
    terminal.output(|out| writeln!(out, "sha256:{}", Digest::of(&bytes)))?;
    let expected = observation.expected.iter();
    let differences: Vec<String> = expected
        .flat_map(|expected| {
            observation
                .processes
                .iter()
                .flat_map(|process| expected.differences(process))
        })
        .collect();
    differences
        .iter()
        .for_each(|difference| terminal.notice(difference));
    let failed = observation.launch.filter(|launch| !launch.succeeded());
    failed
        .iter()
        .for_each(|launch| terminal.notice(&format!("the command {}", launch.ending())));
    Ok(match (differences.is_empty(), failed) {
        (false, _) => Exit::Fail,
        (_, Some(_)) => Exit::CommandFailed,
        _ => Exit::Success,
    })
}
