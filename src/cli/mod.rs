//! Arguments, progress and exit codes; one file for each command.

mod attest;
mod batch;
mod cache;
mod check;
mod diff;
mod explain;
mod hook;
mod judging;
#[cfg(target_os = "linux")]
mod launching;
mod ledger;
mod lineage;
mod manual;
mod observe;
mod policy_check;
mod policy_init;
mod policy_lock;
mod replay;
mod replaying;
mod reporting;
mod retain;
mod runs;
mod signing;
mod stdout;
mod store;
mod subject;
mod terminal;
mod workspace;

use std::num::NonZeroUsize;
use std::process::ExitCode;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Parser, Subcommand};

use self::terminal::Terminal;
use crate::encoding::names::Named;
use crate::messages::error::{Error, Result};
use crate::resources::disk::Existing;
use crate::verify::verdict::{Outcome, Verdict};

/// More threads gain little, and each can hold a decompressor's memory.
const MOST_THREADS: usize = 6;

/// Proves that the files a Linux process mapped are the bytes an approved publisher signed.
#[derive(Parser)]
#[command(
    version,
    max_term_width = 100,
    after_help = "\
Examples:
  distproof check --policy gate.toml -- make test
  distproof check --pid 1234 -o run.bundle
  distproof replay run.bundle --observation-digest sha256:HEX

Exit status:
  0  pass         nothing contradicts, and the policy's requirements are met
  1  fail         evidence contradicts a file, hash, digest or signature
  2               could not run
  3  incomplete   nothing contradicts, but something is open
  4  pass         the verdict passed, and the launched command failed"
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Check(Box<check::Arguments>),
    Observe(observe::Arguments),
    Retain(retain::Arguments),
    Replay(replay::Arguments),
    Explain(explain::Arguments),
    Diff(diff::Arguments),
    /// Draft a policy, have one explained, or write a lock for a folder
    #[command(
        subcommand,
        after_help = "\
Examples:
  distproof policy init run.tar -o mine.toml
  distproof policy check mine.toml
  distproof policy lock /opt/toolchain -o toolchain.sha256"
    )]
    Policy(PolicyCommand),
    #[command(subcommand)]
    Store(store::Command),
    #[command(subcommand)]
    Hook(hook::Command),
    #[command(subcommand)]
    Cache(cache::Command),
    #[command(subcommand)]
    Attest(attest::Command),
    #[command(subcommand)]
    Ledger(ledger::Command),
    Runs(runs::Arguments),
    Lineage(lineage::Arguments),
    Completions(manual::Completions),
    ManPages(manual::ManPages),
}

#[derive(Subcommand)]
enum PolicyCommand {
    Init(policy_init::Arguments),
    Check(policy_check::Arguments),
    Lock(policy_lock::Arguments),
}

/// How a command ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Exit {
    Success,
    Fail,
    CouldNotRun,
    Incomplete,
    /// The verdict passed, and the launched command failed.
    CommandFailed,
}

impl Exit {
    fn of(outcome: Outcome, command_failed: bool) -> Self {
        match outcome {
            Outcome::Pass if command_failed => Self::CommandFailed,
            Outcome::Pass => Self::Success,
            Outcome::Incomplete => Self::Incomplete,
            Outcome::Fail => Self::Fail,
        }
    }

    /// The exit status of the process.
    fn status(self) -> ExitCode {
        ExitCode::from(match self {
            Self::Success => 0,
            Self::Fail => 1,
            Self::CouldNotRun => 2,
            Self::Incomplete => 3,
            Self::CommandFailed => 4,
        })
    }

    /// Higher is worse. A command with several results exits with the worst of them.
    fn severity(self) -> u8 {
        match self {
            Self::Success => 0,
            Self::CommandFailed => 1,
            Self::Incomplete => 2,
            Self::CouldNotRun => 3,
            Self::Fail => 4,
        }
    }

    fn worse_of(self, other: Self) -> Self {
        std::cmp::max_by_key(self, other, |exit| exit.severity())
    }

    /// Reports the errors that came after the verdict. They turn any other exit into "could not
    /// run", but never hide a failure.
    fn despite(self, errors: impl IntoIterator<Item = Error>, terminal: &Terminal) -> Self {
        errors.into_iter().fold(self, |exit, error| {
            terminal.error(&error);
            exit.worse_of(Self::CouldNotRun)
        })
    }
}

impl From<&Verdict> for Exit {
    fn from(verdict: &Verdict) -> Self {
        Self::of(verdict.outcome, verdict.command_failed())
    }
}

/// Runs the command line. It is public for the binary's sake, and is no part of the library's
/// interface.
pub fn main() -> ExitCode {
    #[cfg(target_os = "linux")]
    if crate::collect::launch::serve_if_asked() {
        return ExitCode::SUCCESS;
    }
    let command = match Arguments::try_parse() {
        Ok(arguments) => arguments.command,
        // clap repeats what it did not expect, and an address can hold a password.
        Err(error) if error.use_stderr() && has_address(&error) => {
            Terminal::new().error(&misplaced_address(&error));
            return Exit::CouldNotRun.status();
        }
        Err(error) => error.exit(),
    };
    start_thread_pool();
    let terminal = Terminal::new();
    let exit = run(command, &terminal).unwrap_or_else(|error| {
        terminal.clear();
        terminal.error(&error);
        Exit::CouldNotRun
    });
    terminal.clear();
    exit.despite(terminal.lost_output(), &terminal).status()
}

/// Reads a flag's value as the name of one of these cases.
fn one_of<T: Named + Send + Sync>(cases: &'static [T]) -> impl TypedValueParser<Value = T> {
    let case = |typed: String| {
        let mut cases = cases.iter().copied();
        cases
            .find(|case| case.as_str().eq_ignore_ascii_case(&typed))
            .ok_or("it is none of the possible values")
    };
    PossibleValuesParser::new(cases.iter().map(|case| case.as_str())).try_map(case)
}

/// The usage that clap adds can name `s3://` too, so only the complaint itself counts.
fn has_address(error: &clap::Error) -> bool {
    let message = error.to_string().replace("s3://BUCKET/PREFIX", "");
    message.contains("://")
}

/// clap's complaint as an error of ours, which the terminal prints without credentials.
fn misplaced_address(error: &clap::Error) -> Error {
    let message = error.to_string();
    let first_line = message.lines().next().unwrap_or_default();
    Error::new(
        first_line.trim_start_matches("error: "),
        "Put the whole source line after --mirror in quotation marks.",
    )
}

fn start_thread_pool() {
    let asked_for = std::env::var("RAYON_NUM_THREADS").ok();
    let threads = asked_for
        .and_then(|count| count.parse::<NonZeroUsize>().ok())
        .or(std::thread::available_parallelism().ok())
        .map_or(1, |count| count.get().min(MOST_THREADS));
    // This fails only if a pool exists, and then that one serves.
    let _ = rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .stack_size(16 << 20)
        .build_global();
}

fn run(command: Command, terminal: &Terminal) -> Result<Exit> {
    match command {
        Command::Check(arguments) => check::run(&arguments, terminal),
        Command::Observe(arguments) => observe::run(&arguments, terminal),
        Command::Retain(arguments) => retain::run(&arguments, terminal),
        Command::Store(command) => store::run(&command, terminal),
        Command::Explain(arguments) => explain::run(&arguments, terminal),
        Command::Diff(arguments) => diff::run(&arguments, terminal),
        Command::Attest(command) => attest::run(&command, terminal),
        Command::Ledger(command) => ledger::run(&command, terminal),
        Command::Runs(arguments) => runs::run(&arguments, terminal),
        Command::Lineage(arguments) => lineage::run(&arguments, terminal),
        Command::Completions(arguments) => manual::completions(&arguments, terminal),
        Command::ManPages(arguments) => manual::man_pages(&arguments),
        Command::Cache(command) => cache::run(&command, terminal),
        Command::Hook(command) => hook::run(&command, terminal),
        Command::Replay(arguments) => replay::run(&arguments, terminal),
        Command::Policy(PolicyCommand::Init(arguments)) => policy_init::run(&arguments, terminal),
        Command::Policy(PolicyCommand::Check(arguments)) => policy_check::run(&arguments, terminal),
        Command::Policy(PolicyCommand::Lock(arguments)) => policy_lock::run(&arguments, terminal),
    }
}

/// What `--force` means for a file that is about to be written.
fn existing(force: bool) -> Existing {
    if force {
        Existing::Replace
    } else {
        Existing::Keep
    }
}

#[cfg(test)]
mod tests {
    use super::Exit::*;

    #[test]
    fn a_failure_outranks_every_other_exit() {
        let best_to_worst = [Success, CommandFailed, Incomplete, CouldNotRun, Fail];
        for (position, better) in best_to_worst.iter().enumerate() {
            for worse in &best_to_worst[position..] {
                assert_eq!(better.worse_of(*worse), *worse);
                assert_eq!(worse.worse_of(*better), *worse);
            }
        }
    }
}
