//! An append-only archive of records in a hash chain, with attached files kept by content.
//! `docs/ledger.md` describes the format.

mod append;
mod attachments;
mod audit;
mod batch;
mod chain;
mod checkpoint;
mod commit;
mod decision;
mod details;
mod facts;
mod git;
mod graph;
mod group;
mod index;
mod kind;
pub(crate) mod lineage;
mod patch;
mod query;
mod reading;
mod record;
mod repeats;
mod rerun;
mod run;
pub(crate) mod runs;
mod steps;
mod supplied;
mod verify;

use std::fs::File;
use std::path::{Path, PathBuf};

pub(crate) use self::attachments::Attached;
pub(crate) use self::batch::Batch;
pub(crate) use self::checkpoint::{Checkpoint, Checkpointing};
pub(crate) use self::kind::Kind;
#[cfg(any(test, fuzzing))]
pub(crate) use self::patch::Patch;
pub(crate) use self::query::PackageQuery;
pub(crate) use self::run::KeptOutput;
pub(crate) use self::supplied::Supplied;

const RECORDS: &str = "records.jsonl";
/// Begins the name of a file that holds a torn line.
const TORN_PREFIX: &str = "torn-";

pub(crate) struct Ledger {
    folder: PathBuf,
}

impl Ledger {
    /// The folder need not exist until something is appended.
    pub(crate) fn at(folder: &Path) -> Self {
        Self {
            folder: folder.to_owned(),
        }
    }

    fn records_path(&self) -> PathBuf {
        self.folder.join(RECORDS)
    }
}

/// Makes a new name in a folder durable. Not every platform can, so a failure is ignored.
fn sync_folder(folder: &Path) {
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
}
