//! Appending: one writer at a time, and nothing is acknowledged before it is on the disk.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;

use jiff::Timestamp;

use super::index::Index;
use super::reading::last_line;
use super::record::{Attachment, Draft, Record, bare, check_id, has_its_checksum};
use super::{ATTACHMENTS, Ledger, TORN};
use crate::encoding::digest::Digest;
use crate::encoding::json;
use crate::messages::error::{During, Error, Result};
use crate::messages::progress::Progress;
use crate::resources::disk::{self, Existing};
use crate::resources::limits;

/// The last record's sequence number, ID and digest.
type Last = (u64, String, Digest);

/// Makes a new name in a folder durable. Not every platform can.
fn sync_folder(folder: &Path) {
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
}

pub(super) fn unknown_link(id: &str) -> Error {
    Error::new(
        format!("the ledger has no record \"{id}\" to link to"),
        "Add that record first, or correct the ID. Nothing was recorded.",
    )
}

pub(super) fn reused_id(id: &str) -> Error {
    Error::new(
        format!("the ledger already has a record \"{id}\""),
        "A record is never changed: add another under a new ID, with a --link to this one.",
    )
}

impl Ledger {
    /// Keeps bytes under their digest.
    pub(super) fn attach(&self, name: &str, bytes: impl Read) -> Result<Attachment> {
        let folder = self.folder.join(ATTACHMENTS);
        fs::create_dir_all(&folder).during("write in", &self.folder)?;
        let mut file = disk::temporary_file(&folder)?;
        let bytes = limits::Capped::new(bytes, limits::ATTACHMENT);
        let (sha256, size) =
            Digest::of_copy(bytes, file.as_file_mut()).during("attach", name.as_ref())?;
        disk::publish(file, &self.attachment_path(sha256), Existing::Replace)?;
        sync_folder(&folder);
        Ok(Attachment {
            name: name.to_owned(),
            sha256,
            size,
        })
    }

    /// Appends what `draft` gives, all or nothing, while no other writer can change what it looks up.
    pub(super) fn append(
        &self,
        progress: &dyn Progress,
        draft: impl FnOnce(&mut Index<'_>) -> Result<Vec<Draft>>,
    ) -> Result<()> {
        fs::create_dir_all(&self.folder).during("make the ledger", &self.folder)?;
        let path = self.records_path();
        let mut file = &File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(&path)
            .during("write", &path)?;
        file.lock().during("lock", &path)?;
        let (length, mut last) = self.mended_end(file, progress)?;
        let mut index = Index::open(self.folder.join("index"), (file, &path), length)?;

        let (mut lines, mut added) = (Vec::new(), HashSet::new());
        for Draft {
            id,
            kind,
            mut links,
            supplied,
            observed,
            files,
        } in draft(&mut index)?
        {
            check_id(&id)?;
            if added.contains(&id) || index.find(&id)?.is_some() {
                return Err(reused_id(&id));
            }
            let mut seen = HashSet::new();
            links.retain(|link| seen.insert(link.clone()));
            for link in links.iter().filter(|link| !added.contains(*link)) {
                index.find(link)?.ok_or_else(|| unknown_link(link))?;
            }
            let sequence = last
                .as_ref()
                .map_or(0, |(sequence, ..): &(u64, _, _)| sequence.saturating_add(1));
            let (previous_id, previous) = last.map(|(_, id, digest)| (id, digest)).unzip();
            let (format_version, kind, recorded_at) =
                (json::FORMAT_VERSION, kind.to_owned(), Timestamp::now());
            let record = Record {
                format_version,
                sequence,
                id,
                kind,
                recorded_at,
                previous,
                previous_id,
                links,
                supplied,
                observed,
                files,
            };
            let line = record.line()?;
            last = Some((sequence, record.id.clone(), Digest::of(&line)));
            added.insert(record.id);
            lines.extend(line.into_iter().chain([b'\n']));
        }
        // A write that fails halfway, as on a full disk, is taken back.
        file.write_all(&lines)
            .and_then(|()| file.sync_data())
            .inspect_err(|_| _ = file.set_len(length))
            .during("write", &path)?;
        if length == 0 {
            [&self.folder, disk::folder_of(&self.folder)]
                .into_iter()
                .for_each(sync_folder);
        }
        Ok(())
    }

    /// The length of the records, and the last of them. A line that a
    /// crash cut short was never acknowledged, and is set aside.
    fn mended_end(&self, mut file: &File, progress: &dyn Progress) -> Result<(u64, Option<Last>)> {
        let path = self.records_path();
        let mut length = file.metadata().during("read", &path)?.len();
        let mut last = last_line((file, &path), length)?;
        if let Some((offset, line)) =
            last.take_if(|(_, line)| super::verify::is_torn(&bare(line), line.contains(&b'\n')))
        {
            let kept = self
                .folder
                .join(format!("{TORN}{:.12}", Digest::of(&line).to_string()));
            disk::write(&kept, &line, Existing::Replace)?;
            file.set_len(offset).during("mend", &path)?;
            progress.notice(&format!(
                "the ledger's last line was torn; it is now in {}",
                kept.display()
            ));
            (length, last) = (offset, last_line((file, &path), offset)?);
        }
        let Some((_, line)) = last else {
            return Ok((length, None));
        };
        let record = Record::parse(&bare(&line))
            .filter(|_| has_its_checksum(&bare(&line)))
            .ok_or_else(|| {
                Error::new(
                    format!(
                        "the last record of {} is damaged, so nothing can be chained to it",
                        path.display()
                    ),
                    "Run `distproof ledger verify`, and restore the file from a copy.",
                )
            })?;
        super::verify::check_version(&record)?;
        if !line.ends_with(b"\n") {
            file.write_all(b"\n").during("write", &path)?;
            length += 1;
        }
        Ok((
            length,
            Some((record.sequence, record.id, Digest::of(&bare(&line)))),
        ))
    }
}
