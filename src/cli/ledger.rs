//! `distproof ledger`, and the arguments with which `check` and `replay` append to one.

use std::io::Read;
use std::path::{Path, PathBuf};

use clap::builder::PossibleValue;
use serde_json::json;

use super::Exit;
use super::signing::{Signing, TimeChecking};
use super::subject::{key_and_value, with_distinct_keys};
use super::terminal::Terminal;
use crate::attest::{Opened, Reviewer};
use crate::ledger::{
    Attached, Batch, Checkpoint, Checkpointing, KeptOutput, Kind, Ledger, Supplied,
};
use crate::messages::error::{During, Error, Result};
use crate::messages::text::counted;
use crate::report::{Replayed, json_line};
use crate::resources::disk;
use crate::resources::limits::{self, Capped};
use crate::verify::verdict::Verdict;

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
      --field decision=approved --field by=release-manager --field why='all proved'
  distproof ledger add --batch change.jsonl --ledger history

A line of a batch has a kind, and any of id, ref, links, fields and files:
  {\"kind\": \"prompt\", \"ref\": \"ask\", \"links\": [\"S-1\"], \"files\": [\"prompt.txt\"]}
  {\"kind\": \"agent-call\", \"links\": [\"@ask\"], \"fields\": {\"tokens\": 1200}}
An id that is left out is generated. Standard output gets each record's id, as JSON lines.")]
    Add {
        /// The kind of record
        #[arg(ignore_case = true, required_unless_present = "batch")]
        kind: Option<Kind>,
        /// Its name, which no other record may have
        #[arg(required_unless_present = "batch")]
        id: Option<String>,
        /// Append all the records in this file of JSON lines, or none; "-" is standard input
        #[arg(long, value_name = "FILE", conflicts_with_all = ["kind", "id", "link", "file", "field"])]
        batch: Option<PathBuf>,
        #[command(flatten)]
        folder: LedgerFolder,
        /// An earlier record that it follows from or is about (repeatable)
        #[arg(long, value_name = "ID")]
        link: Vec<String>,
        /// A file to keep with it (repeatable)
        #[arg(long, value_name = "PATH")]
        file: Vec<PathBuf>,
        /// Something to say, kept as supplied (repeatable)
        #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
        field: Vec<(String, String)>,
    },
    /// Write one of a record's attachments to standard output, after checking it
    #[command(
        after_help = "Example:\n  distproof ledger cat build-7-verdict verdict.json --ledger history"
    )]
    Cat {
        /// The record
        id: String,
        /// The attachment's name, as `lineage` shows it
        name: String,
        #[command(flatten)]
        folder: LedgerFolder,
    },
    /// Check every record and attachment; exits 1 and names the record on a fault
    #[command(after_help = "\
Examples:
  distproof ledger verify --ledger history
  distproof ledger verify --ledger history --checkpoint friday.json --key public.pem")]
    Verify {
        #[command(flatten)]
        folder: LedgerFolder,
        /// Also check that the ledger extends this checkpoint
        #[arg(long, value_name = "FILE", requires = "key")]
        checkpoint: Option<PathBuf>,
        /// The public key of the checkpoint's signer; each key in each file is tried (repeatable)
        #[arg(long, value_name = "PUBLIC.pem", requires = "checkpoint")]
        key: Vec<PathBuf>,
        #[command(flatten)]
        time_checking: TimeChecking,
    },
    /// Sign the ledger's size and Merkle root, so that a later cut or rewrite shows
    #[command(after_help = "\
Keep the checkpoint where the ledger's writers cannot reach it.

Example:
  distproof ledger checkpoint --ledger history --key key.pem -o friday.json")]
    Checkpoint {
        #[command(flatten)]
        folder: LedgerFolder,
        #[command(flatten)]
        signing: Signing,
    },
}

#[derive(clap::Args)]
pub(super) struct LedgerFolder {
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
    /// The run's ID; its verdict's is then ID-verdict [default: run- and 16 digits of the
    /// observation's digest]
    #[arg(long, value_name = "ID", requires = "ledger")]
    run_id: Option<String>,
}

impl clap::ValueEnum for Kind {
    fn value_variants<'a>() -> &'a [Self] {
        Self::SUPPLIED
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        let help = match self {
            Self::Requirement => "What was asked for: --file with its text",
            Self::Story => "A piece of work towards requirements",
            Self::Workstream => "A group of stories",
            Self::Prompt => {
                "What an agent was told: --file for the template, and for the rendered text"
            }
            Self::AgentCall => "One call of an agent: the fields agent, model, tokens and duration",
            Self::Commit => "A git commit, whose full hash is the ID",
            Self::Clarification => "A question and its answer",
            Self::Review => {
                "An opinion, which approves nothing: the fields decision, confidence and blockers"
            }
            Self::Decision => {
                "An approval or rejection: the fields decision (approved or rejected), by and why, \
                 and a --link to the verdict"
            }
            Self::Run | Self::Verdict => return None,
        };
        Some(PossibleValue::new(self.name()).help(help))
    }
}

impl LedgerFolder {
    pub(super) fn ledger(&self) -> Ledger {
        Ledger::at(&self.ledger)
    }
}

impl Recording {
    /// What the verdict is for, if it is to be recorded.
    pub(super) fn purpose(&self) -> Option<&'static str> {
        self.ledger.as_ref().map(|_| "a ledger record")
    }

    pub(super) fn folder(&self) -> Option<&Path> {
        self.ledger.as_deref()
    }

    pub(super) fn names_one_run(&self) -> bool {
        self.run_id.is_some()
    }

    /// Fails now, before the subject is observed, if its run could not be recorded.
    pub(super) fn check_for_new_run(&self, terminal: &Terminal) -> Result<()> {
        self.check_ahead(self.run_id.as_deref(), terminal)
    }

    /// As [`Self::check_for_new_run`], but the ID may be taken, because a bundle's run may be in
    /// the ledger already.
    pub(super) fn check_for_replay(&self, terminal: &Terminal) -> Result<()> {
        self.check_ahead(None, terminal)
    }

    fn check_ahead(&self, new_id: Option<&str>, terminal: &Terminal) -> Result<()> {
        match self.folder() {
            Some(folder) => Ledger::at(folder).check_ahead(new_id, &self.link, terminal),
            None => Ok(()),
        }
    }

    /// Tries to record every verdict, and gives the errors of those that could not be recorded.
    pub(super) fn record_all(&self, results: &[Replayed], terminal: &Terminal) -> Vec<Error> {
        self.record_with_outputs(results, &[], terminal)
    }

    pub(super) fn record_with_outputs(
        &self,
        results: &[Replayed],
        outputs: &[KeptOutput],
        terminal: &Terminal,
    ) -> Vec<Error> {
        let verdicts = results.iter().flatten();
        verdicts
            .filter_map(|verdict| self.record(verdict, outputs, terminal).err())
            .collect()
    }

    fn record(&self, verdict: &Verdict, outputs: &[KeptOutput], terminal: &Terminal) -> Result<()> {
        let Some(folder) = self.folder() else {
            return Ok(());
        };
        let run_id = self.run_id.as_deref();
        let recorded = Ledger::at(folder).record(verdict, run_id, &self.link, outputs, terminal)?;
        terminal.say(&format!(
            "Recorded the run {} and the verdict {} in {}.",
            recorded.run,
            recorded.verdict,
            folder.display()
        ));
        Ok(())
    }
}

pub(super) fn run(command: &Command, terminal: &Terminal) -> Result<Exit> {
    match command {
        Command::Add {
            batch: Some(path),
            folder,
            ..
        } => add_batch(path, &folder.ledger(), terminal),
        Command::Add {
            kind: Some(kind),
            id: Some(id),
            folder,
            link,
            file,
            field,
            ..
        } => {
            let supplied = Supplied {
                kind: *kind,
                id: id.clone(),
                links: link.clone(),
                files: file.clone(),
                fields: with_distinct_keys(field, "--field")?,
            };
            for id in folder.ledger().add(&[supplied], terminal)? {
                terminal.say(&format!("Recorded {id}."));
            }
            Ok(Exit::Success)
        }
        Command::Add { .. } => Err(Error::new(
            "a record needs a kind and an ID",
            "Give both, or --batch FILE.",
        )),
        Command::Cat { id, name, folder } => match folder.ledger().attached(id.trim(), name)? {
            Attached::Intact(bytes) => terminal.bytes(&bytes).map(|()| Exit::Success),
            Attached::Faulty(fault) => {
                terminal.say(&format!("FAIL  {fault}"));
                Ok(Exit::Fail)
            }
        },
        Command::Checkpoint { folder, signing } => checkpoint(&folder.ledger(), signing, terminal),
        Command::Verify {
            folder,
            checkpoint,
            key,
            time_checking,
        } => {
            let reviewer = time_checking.reviewer(key)?;
            verify(&folder.ledger(), checkpoint.as_deref(), &reviewer, terminal)
        }
    }
}

fn add_batch(path: &Path, ledger: &Ledger, terminal: &Terminal) -> Result<Exit> {
    let mut saved = Vec::new();
    if path == Path::new("-") {
        let mut input = Capped::new(std::io::stdin(), limits::BATCH);
        input
            .read_to_end(&mut saved)
            .during("read", "standard input".as_ref())?;
    } else {
        saved = disk::read(path, limits::BATCH)?;
    }
    let batch = Batch::parse(&saved).map_err(|error| error.about(path.display()))?;
    let ids = ledger.add(&batch.records, terminal)?;
    terminal.say(&format!("Recorded {}.", counted(ids.len(), "record")));
    terminal.output(|out| {
        let mut records = ids.iter().zip(&batch.records).zip(&batch.references);
        records.try_for_each(|((id, record), reference)| {
            json_line(
                &json!({ "id": id, "kind": record.kind.name(), "ref": reference }),
                out,
            )
        })
    })?;
    Ok(Exit::Success)
}

fn checkpoint(ledger: &Ledger, signing: &Signing, terminal: &Terminal) -> Result<Exit> {
    signing.check_output()?;
    let signer = signing.signer()?;
    match ledger.checkpoint()? {
        Checkpointing::Made(checkpoint) => {
            let records = counted(checkpoint.size, "record");
            let summary = format!("{records} with the root {}", checkpoint.root);
            terminal.say(&signing.write(
                &checkpoint.statement(),
                &signer,
                &signing.output,
                &summary,
            )?);
            Ok(Exit::Success)
        }
        Checkpointing::Refused(audit) => {
            terminal.lines(&audit.lines())?;
            terminal.lines(&["No checkpoint was signed.".to_owned()])?;
            Ok(Exit::Fail)
        }
    }
}

fn verify(
    ledger: &Ledger,
    checkpoint: Option<&Path>,
    reviewer: &Reviewer,
    terminal: &Terminal,
) -> Result<Exit> {
    let mut about_time = None;
    let checkpoint = match checkpoint {
        Some(envelope) => match reviewer.open(envelope)? {
            Opened::Signed { statement, signing } => {
                about_time = signing.about_time();
                Some(Checkpoint::in_statement(&statement)?)
            }
            Opened::NotSigned(why) => {
                terminal.lines(&[format!("FAIL  {why}")])?;
                return Ok(Exit::Fail);
            }
        },
        None => None,
    };
    let audit = ledger.verify(checkpoint)?;
    terminal.lines(&audit.lines())?;
    terminal.lines(about_time.as_slice())?;
    Ok(if audit.is_intact() {
        Exit::Success
    } else {
        Exit::Fail
    })
}
