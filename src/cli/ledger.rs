//! `distproof ledger`, and the arguments with which `check` and `replay` append to one.

use std::path::PathBuf;

use super::Exit;
use super::attest::Signing;
use super::subject::{distinct, pair};
use super::terminal::Terminal;
use crate::attest::{self, Opened, PublicKeys};
use crate::ledger::{Audit, Checkpoint, Kind, Ledger};
use crate::messages::error::{Error, Result};
use crate::messages::text::counted;
use crate::report::Replayed;
use crate::verify::verdict::Verdict;

/// After this many, more would only hide the first.
const MOST_FAULTS: usize = 20;

/// Keep a change's history in a tamper-evident archive
#[derive(clap::Subcommand)]
#[command(after_help = "\
Examples:
  distproof ledger add requirement R-1 --ledger history --file docs/r-1.md
  distproof check --ledger history --link R-1 --run-id build-7 -- make test
  distproof ledger verify --ledger history")]
pub(super) enum Command {
    /// Append a record that a person or a harness supplies
    #[command(after_help = "\
Examples:
  distproof ledger add story S-1 --ledger history --link R-1 --field title='Parse dates'
  distproof ledger add decision D-1 --ledger history --link build-7-verdict \\
      --field decision=approved --field by=release-manager --field why='all proved'")]
    Add {
        /// What it is
        #[arg(ignore_case = true)]
        kind: Kind,
        /// Its name, which no other record may have
        id: String,
        #[command(flatten)]
        place: Place,
        /// An earlier record that it follows from or is about (repeatable)
        #[arg(long, value_name = "ID")]
        link: Vec<String>,
        /// A file to keep with it (repeatable)
        #[arg(long, value_name = "PATH")]
        file: Vec<PathBuf>,
        /// Something to say, kept as supplied (repeatable)
        #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
        field: Vec<(String, String)>,
    },
    /// Check every record and attachment; exits 1 and names the record on a fault
    #[command(after_help = "\
Examples:
  distproof ledger verify --ledger history
  distproof ledger verify --ledger history --checkpoint friday.json --key public.pem")]
    Verify {
        #[command(flatten)]
        place: Place,
        /// Also check that the ledger extends this checkpoint
        #[arg(long, value_name = "FILE", requires = "key")]
        checkpoint: Option<PathBuf>,
        /// The public key of the checkpoint's signer; each key in the file is tried
        #[arg(long, value_name = "PUBLIC.pem", requires = "checkpoint")]
        key: Option<PathBuf>,
    },
    /// Sign the ledger's size and Merkle root; keep the result where the ledger's writers cannot reach
    #[command(
        after_help = "Example:\n  distproof ledger checkpoint --ledger history --key key.pem -o friday.json"
    )]
    Checkpoint {
        #[command(flatten)]
        place: Place,
        #[command(flatten)]
        signing: Signing,
    },
}

#[derive(clap::Args)]
pub(super) struct Place {
    /// The ledger's folder
    #[arg(long, value_name = "DIR")]
    ledger: PathBuf,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Ledger")]
pub(super) struct Recording {
    /// Append the run and its verdict to this ledger
    #[arg(long, value_name = "DIR")]
    ledger: Option<PathBuf>,
    /// An earlier record that the run follows from (repeatable)
    #[arg(long, value_name = "ID", requires = "ledger")]
    link: Vec<String>,
    /// The run's ID; its verdict's is then ID-verdict [default: run- and 16 digits of the observation's digest]
    #[arg(long, value_name = "ID", requires = "ledger")]
    run_id: Option<String>,
}

impl Place {
    pub(super) fn ledger(&self) -> Ledger {
        Ledger::at(&self.ledger)
    }
}

impl Recording {
    /// What the verdict is for, if it is to be recorded.
    pub(super) fn purpose(&self) -> Option<&'static str> {
        self.ledger.as_ref().map(|_| "a ledger record")
    }

    pub(super) fn folder(&self) -> Option<&std::path::Path> {
        self.ledger.as_deref()
    }

    pub(super) fn names_one_run(&self) -> bool {
        self.run_id.is_some()
    }

    /// Fails before the work. A bundle that is replayed may be in the ledger already, and a new run cannot be.
    pub(super) fn check(&self, is_new: bool, terminal: &Terminal) -> Result<()> {
        let id = self.run_id.as_deref().map(str::trim).filter(|_| is_new);
        self.ledger
            .iter()
            .try_for_each(|folder| Ledger::at(folder).check_ahead(id, &self.link, terminal))
    }

    /// Tries to record every verdict, and gives the errors of those that could not be recorded.
    pub(super) fn record_all(&self, results: &[Replayed], terminal: &Terminal) -> Vec<Error> {
        results
            .iter()
            .flatten()
            .filter_map(|verdict| self.record(verdict, terminal).err())
            .collect()
    }

    fn record(&self, verdict: &Verdict, terminal: &Terminal) -> Result<()> {
        let Some(folder) = &self.ledger else {
            return Ok(());
        };
        let [run, verdict] = Ledger::at(folder).record(
            verdict,
            self.run_id.as_deref().map(str::trim),
            &self.link,
            terminal,
        )?;
        terminal.say(&format!(
            "Recorded the run {run} and the verdict {verdict} in {}.",
            folder.display()
        ));
        Ok(())
    }
}

pub(super) fn run(command: &Command, terminal: &Terminal) -> Result<Exit> {
    match command {
        Command::Add {
            kind,
            id,
            place,
            link,
            file,
            field,
        } => {
            let id = place.ledger().add(
                (*kind, id),
                link,
                file,
                distinct(field, "--field")?,
                terminal,
            )?;
            terminal.say(&format!("Recorded {id}."));
            Ok(Exit::Success)
        }
        Command::Checkpoint { place, signing } => {
            let (key, audit) = (signing.key()?, place.ledger().verify(true, None)?);
            if !audit.faults.is_empty() {
                return fail(&audit, "No checkpoint was signed.", terminal);
            }
            let checkpoint = Checkpoint::of(&audit);
            let what = format!(
                "{} with the root {}",
                counted(checkpoint.size, "record"),
                checkpoint.root
            );
            signing
                .write(&checkpoint.statement(), &key, &what, terminal)
                .map(|()| Exit::Success)
        }
        Command::Verify {
            place,
            checkpoint,
            key,
        } => {
            let opened = checkpoint
                .as_ref()
                .zip(key.as_ref())
                .map(|(file, key)| attest::open(file, &PublicKeys::load(key)?));
            let checkpoint = match opened.transpose()? {
                Some(Opened::NotSigned(why)) => {
                    return terminal
                        .lines(&[format!("FAIL  {why}")])
                        .map(|()| Exit::Fail);
                }
                Some(Opened::Signed { statement, .. }) => {
                    Some(Checkpoint::in_statement(&statement)?)
                }
                None => None,
            };
            verify(
                &place.ledger().verify(false, checkpoint.as_ref())?,
                checkpoint.as_ref(),
                terminal,
            )
        }
    }
}

fn fail(audit: &Audit, next_step: &str, terminal: &Terminal) -> Result<Exit> {
    let mut lines = vec![format!(
        "FAIL  {} in {}",
        counted(audit.faults.len(), "fault"),
        counted(audit.records, "record")
    )];
    lines.extend(
        audit
            .faults
            .iter()
            .take(MOST_FAULTS)
            .map(|fault| format!("  - {fault}")),
    );
    lines.push(
        if audit.is_torn && audit.faults.len() == 1 {
            "The records before it are intact. The next append sets it aside; a checkpoint would show whether it was once whole."
        } else {
            next_step
        }
        .to_owned(),
    );
    terminal.lines(&lines).map(|()| Exit::Fail)
}

fn verify(audit: &Audit, checkpoint: Option<&Checkpoint>, terminal: &Terminal) -> Result<Exit> {
    if !audit.faults.is_empty() {
        return fail(
            audit,
            "Keep the ledger as it is for whoever investigates, and compare it with a copy.",
            terminal,
        );
    }
    let mut lines = vec![format!(
        "PASS  {} and {} are intact",
        counted(audit.records, "record"),
        counted(audit.attachments, "attachment")
    )];
    lines.extend(
        audit
            .head
            .map(|head| format!("The last line is sha256:{head}.")),
    );
    lines.extend((audit.set_aside > 0).then(|| {
        format!(
            "Set aside earlier, beside the records: {}.",
            counted(audit.set_aside, "torn line")
        )
    }));
    lines.push(match checkpoint.map(|checkpoint| (checkpoint, audit.records - checkpoint.size)) {
        None => "A chain alone cannot show that its tail was cut or that all of it was rewritten; --checkpoint can.".to_owned(),
        Some((checkpoint, later)) => {
            let rest = if later == 0 { "Records appended since".to_owned() } else { format!("The {} after it", counted(later, "record")) };
            format!(
                "It extends the checkpoint of {}, which covers {}. {rest} could have been cut or rewritten unnoticed.",
                checkpoint.made_at.strftime("%Y-%m-%d %H:%M:%S UTC"),
                counted(checkpoint.size, "record")
            )
        }
    });
    terminal.lines(&lines).map(|()| Exit::Success)
}
