//! An append-only archive of records in a hash chain, with attached files kept by content.
//! `docs/ledger.md` describes the format.

mod append;
mod checkpoint;
mod git;
mod index;
pub(crate) mod lineage;
mod order;
mod reading;
mod record;
mod run;
mod supplied;
mod verify;

use std::fs::File;
use std::path::{Path, PathBuf};

pub(crate) use self::checkpoint::Checkpoint;
pub(crate) use self::supplied::Kind;
pub(crate) use self::verify::Audit;
use crate::encoding::digest::Digest;
use crate::messages::error::{During, Error, Result};

const RECORDS: &str = "records.jsonl";
/// Begins the name of a file that holds a torn line.
const TORN: &str = "torn-";
const ATTACHMENTS: &str = "attachments";

pub(crate) struct Ledger {
    folder: PathBuf,
}

impl Ledger {
    /// It need not exist until something is appended.
    pub(crate) fn at(folder: &Path) -> Self {
        Self {
            folder: folder.to_owned(),
        }
    }

    fn records_path(&self) -> PathBuf {
        self.folder.join(RECORDS)
    }

    fn attachment_path(&self, digest: Digest) -> PathBuf {
        self.folder.join(ATTACHMENTS).join(digest.to_string())
    }

    /// The records, and their length at a moment when no append was under way.
    fn open_to_read(&self) -> Result<(File, u64)> {
        let path = self.records_path();
        if !path.exists() {
            return Err(Error::new(
                format!(
                    "{} is not a ledger: it has no {RECORDS}",
                    self.folder.display()
                ),
                "Check the path. `distproof ledger add` and `check --ledger` make one.",
            ));
        }
        let file = crate::resources::disk::open_regular(&path).during("read", &path)?;
        // An archive on a medium without locks has no writer either.
        let _ = file.lock_shared();
        let length = file.metadata().during("read", &path)?.len();
        let _ = file.unlock();
        Ok((file, length))
    }
}
