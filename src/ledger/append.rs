//! Appending. There is one writer at a time, and nothing is acknowledged before it is on the disk.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Write;

use jiff::Timestamp;

use super::index::Index;
use super::reading::{RecordsFile, content_of, is_torn};
use super::record::{NewRecord, Record, check_id, has_valid_checksum};
use super::{Ledger, sync_folder};
use crate::encoding::digest::Digest;
use crate::messages::error::{During, Error, Result};
use crate::messages::progress::Progress;
use crate::resources::disk;

const INDEX: &str = "index";

/// The last record, to which the next one is chained.
struct Head {
    sequence: u64,
    id: String,
    digest: Digest,
}

fn unknown_link(id: &str) -> Error {
    Error::new(
        format!("the ledger has no record \"{id}\" to link to"),
        "Add that record first, or correct the ID. Nothing was recorded.",
    )
}

pub(super) fn reused_id(id: &str) -> Error {
    Error::new(
        format!("the ledger already has a record \"{id}\""),
        "A record is never changed. Add another under a new ID, with a --link to this one.",
    )
}

impl Ledger {
    /// Appends all the records that `make_records` gives, or none. The ledger is locked meanwhile,
    /// so what `make_records` finds in the index stays true.
    pub(super) fn append(
        &self,
        progress: &dyn Progress,
        make_records: impl FnOnce(&mut Index<'_>) -> Result<Vec<NewRecord>>,
    ) -> Result<()> {
        let (file, head) = self.lock(progress)?;
        let (mut file, path) = (&file, self.records_path());
        let length = file.metadata().during("read", &path)?.len();
        let mut index = Index::open(
            self.folder.join(INDEX),
            RecordsFile { file, path: &path },
            length,
        )?;

        let new_records = make_records(&mut index)?;
        check_ids_and_links(&new_records, &mut index)?;
        let is_a_group = new_records.len() > 1;
        let lines = chained_lines(new_records, head)?;
        if is_a_group {
            self.announce_group(length..length + lines.len() as u64)?;
        }
        // A write that fails halfway, as on a full disk, is taken back.
        file.write_all(&lines)
            .and_then(|()| file.sync_data())
            .inspect_err(|_| _ = file.set_len(length))
            .during("write", &path)?;
        if is_a_group {
            self.forget_group();
        }
        if length == 0 {
            sync_folder(&self.folder);
            sync_folder(disk::folder_of(&self.folder));
        }
        Ok(())
    }

    /// Looks into the index, and appends nothing.
    pub(super) fn consult<T>(
        &self,
        progress: &dyn Progress,
        look: impl FnOnce(&mut Index<'_>) -> Result<T>,
    ) -> Result<T> {
        let ((file, _), path) = (self.lock(progress)?, self.records_path());
        let length = file.metadata().during("read", &path)?.len();
        let records = RecordsFile {
            file: &file,
            path: &path,
        };
        look(&mut Index::open(self.folder.join(INDEX), records, length)?)
    }

    /// The file of records, which no other writer can have until it is closed, and its last record.
    fn lock(&self, progress: &dyn Progress) -> Result<(File, Option<Head>)> {
        fs::create_dir_all(&self.folder).during("make the ledger", &self.folder)?;
        let path = self.records_path();
        let file = File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(&path);
        let file = file.during("write", &path)?;
        file.lock().during("lock", &path)?;
        self.set_aside_unfinished_group(&file, progress)?;
        let head = self.repair_the_end(
            RecordsFile {
                file: &file,
                path: &path,
            },
            progress,
        )?;
        Ok((file, head))
    }

    /// Fails if the ledger cannot be written, a link is unknown or the new ID is taken. A caller
    /// asks this before long work, which such a mistake would waste.
    pub(crate) fn check_ahead(
        &self,
        new_id: Option<&str>,
        links: &[String],
        progress: &dyn Progress,
    ) -> Result<()> {
        let new_id = new_id.map(str::trim);
        new_id.into_iter().try_for_each(check_id)?;
        self.consult(progress, |index| {
            for link in links {
                index.find(link.trim())?.ok_or_else(|| unknown_link(link))?;
            }
            match new_id {
                Some(id) if index.find(id)?.is_some() => Err(reused_id(id)),
                _ => Ok(()),
            }
        })
    }

    /// Makes the file end with a whole line, and gives the record on that line.
    fn repair_the_end(
        &self,
        records: RecordsFile<'_>,
        progress: &dyn Progress,
    ) -> Result<Option<Head>> {
        let RecordsFile { mut file, path } = records;
        let mut last_line = records.last_line(file.metadata().during("read", path)?.len())?;
        // A line that a crash cut short was never acknowledged, so it is set aside.
        if let Some((offset, stored)) = last_line.take_if(|(_, stored)| is_torn(stored)) {
            self.set_aside(file, offset, &stored, progress)?;
            last_line = records.last_line(offset)?;
        }
        let Some((_, stored)) = last_line else {
            return Ok(None);
        };
        let line = content_of(&stored);
        let Some(record) = Record::parse(&line).filter(|_| has_valid_checksum(&line)) else {
            let path = path.display();
            return Err(Error::new(
                format!("the last record of {path} is damaged, so nothing can be chained to it"),
                "Run `distproof ledger verify`, and restore the file from a copy.",
            ));
        };
        record.check_version()?;
        if !stored.ends_with(b"\n") {
            file.write_all(b"\n").during("write", path)?;
        }
        Ok(Some(Head {
            sequence: record.sequence,
            id: record.id,
            digest: Digest::of(&line),
        }))
    }
}

/// Each ID must be new, and each link must name a record that comes earlier.
pub(super) fn check_ids_and_links(new_records: &[NewRecord], index: &mut Index<'_>) -> Result<()> {
    let mut added = HashSet::new();
    for NewRecord { id, links, .. } in new_records {
        check_id(id)?;
        if added.contains(id) || index.find(id)?.is_some() {
            return Err(reused_id(id));
        }
        for link in links.iter().filter(|link| !added.contains(link)) {
            index.find(link)?.ok_or_else(|| unknown_link(link))?;
        }
        added.insert(id);
    }
    Ok(())
}

/// The lines of the records, each chained to the one before and with its line end.
fn chained_lines(new_records: Vec<NewRecord>, mut head: Option<Head>) -> Result<Vec<u8>> {
    let mut lines = Vec::new();
    for mut new in new_records {
        let mut seen = HashSet::new();
        new.links.retain(|link| seen.insert(link.clone()));
        let record = Record {
            format_version: new.format_version,
            sequence: head
                .as_ref()
                .map_or(0, |head| head.sequence.saturating_add(1)),
            id: new.id,
            kind_name: new.kind.name().to_owned(),
            recorded_at: Timestamp::now(),
            previous: head.as_ref().map(|head| head.digest),
            previous_id: head.map(|head| head.id),
            links: new.links,
            supplied: new.supplied,
            observed: new.observed,
            files: new.files,
        };
        let line = record.line()?;
        head = Some(Head {
            sequence: record.sequence,
            id: record.id,
            digest: Digest::of(&line),
        });
        lines.extend(line);
        lines.push(b'\n');
    }
    Ok(lines)
}
