//! Making several records appear together or not at all, even if their writer is killed.
//!
//! The writer first notes which bytes it is going to append. While the file ends among those, they
//! do not count.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;

use super::{Ledger, TORN_PREFIX, sync_folder};
use crate::encoding::digest::Digest;
use crate::encoding::json;
use crate::messages::error::{During, Result};
use crate::messages::progress::Progress;
use crate::resources::disk::{self, Existing};

const NOTE: &str = "appending.json";

impl Ledger {
    pub(super) fn announce_group(&self, bytes: Range<u64>) -> Result<()> {
        disk::write(
            &self.folder.join(NOTE),
            &json::canonical(&bytes)?,
            Existing::Replace,
        )?;
        sync_folder(&self.folder);
        Ok(())
    }

    /// A note that stayed could be taken for one about a later record, so its removal is made durable.
    pub(super) fn forget_group(&self) {
        if fs::remove_file(self.folder.join(NOTE)).is_ok() {
            sync_folder(&self.folder);
        }
    }

    /// Where an unfinished group begins, if a file of this length ends in one.
    pub(super) fn unfinished_group(&self, length: u64) -> Option<u64> {
        let bytes: Range<u64> =
            serde_json::from_slice(&fs::read(self.folder.join(NOTE)).ok()?).ok()?;
        (bytes.start < length && length < bytes.end).then_some(bytes.start)
    }

    /// The caller holds the lock.
    pub(super) fn set_aside_unfinished_group(
        &self,
        mut file: &File,
        progress: &dyn Progress,
    ) -> Result<()> {
        let path = self.records_path();
        if let Some(start) = self.unfinished_group(file.metadata().during("read", &path)?.len()) {
            let mut unfinished = Vec::new();
            (file
                .seek(SeekFrom::Start(start))
                .and_then(|_| file.read_to_end(&mut unfinished)))
            .during("read", &path)?;
            self.set_aside(file, start, &unfinished, progress)?;
        }
        self.forget_group();
        Ok(())
    }

    /// Moves the end of the file of records, which was never acknowledged, into a file of its own.
    pub(super) fn set_aside(
        &self,
        file: &File,
        start: u64,
        end: &[u8],
        progress: &dyn Progress,
    ) -> Result<()> {
        let kept = self
            .folder
            .join(format!("{TORN_PREFIX}{:.12}", Digest::of(end).to_string()));
        disk::write(&kept, end, Existing::Replace)?;
        (file.set_len(start).and_then(|()| file.sync_data()))
            .during("repair", &self.records_path())?;
        progress.notice(&format!(
            "the ledger's last line was torn; it is now in {}",
            kept.display()
        ));
        Ok(())
    }
}
