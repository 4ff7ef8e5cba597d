//! The files that records have attached, each kept under its SHA-256: whole, or as a [`Patch`].

use std::fs;
use std::io::Read;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::patch::{LARGEST_PATCHED, Patch};
use super::{Ledger, sync_folder};
use crate::encoding::digest::Digest;
use crate::messages::error::{During, Error, Result};
use crate::messages::text;
use crate::resources::disk::{self, Existing};
use crate::resources::limits::{self, Capped};

const FOLDER: &str = "attachments";
/// A writer stacks two patches at most. A reader's bound only has to end a cycle.
const MOST_STACKED: usize = 4;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Attachment {
    pub(super) name: String,
    pub(super) sha256: Digest,
    pub(super) size: u64,
}

impl Ledger {
    fn whole_path(&self, digest: Digest) -> PathBuf {
        self.folder.join(FOLDER).join(digest.to_string())
    }

    fn patch_path(&self, digest: Digest) -> PathBuf {
        self.whole_path(digest).with_extension("patch")
    }

    /// Where both forms exist, the whole one counts.
    pub(super) fn is_patch(&self, digest: Digest) -> bool {
        !self.whole_path(digest).exists() && self.patch_path(digest).exists()
    }

    pub(super) fn attach(&self, name: &str, bytes: impl Read) -> Result<Attachment> {
        let folder = self.folder.join(FOLDER);
        fs::create_dir_all(&folder).during("write in", &self.folder)?;
        let mut file = disk::temporary_file(&folder)?;
        let bytes = Capped::new(bytes, limits::ATTACHMENT);
        let (sha256, size) =
            Digest::of_copy(bytes, file.as_file_mut()).during("attach", name.as_ref())?;
        disk::publish(file, &self.whole_path(sha256), Existing::Replace)?;
        sync_folder(&folder);
        Ok(Attachment {
            name: name.to_owned(),
            sha256,
            size,
        })
    }

    /// Says whether the attachment can now be read. A patch is never replaced, since others may
    /// have been stacked on it.
    pub(super) fn keep_patch(&self, attachment: &Attachment, patch: &[u8]) -> bool {
        let _ = disk::write(&self.patch_path(attachment.sha256), patch, Existing::Keep);
        sync_folder(&self.folder.join(FOLDER));
        self.read_attachment(attachment).is_ok()
    }

    /// What an attachment is a patch on, if it is one.
    pub(super) fn base_of(&self, digest: Digest) -> Option<Digest> {
        let stored = self.is_patch(digest).then(|| self.patch_path(digest))?;
        Some(Patch::parse(&disk::read(&stored, limits::ATTACHMENT).ok()?)?.base)
    }

    /// The bytes of an attachment if they are still the ones that were attached, and otherwise the
    /// end of a sentence that says what is wrong.
    pub(super) fn read_attachment(&self, attachment: &Attachment) -> Result<Vec<u8>, String> {
        let most = attachment.size.min(limits::ATTACHMENT.most);
        intact(
            self.stored_bytes(attachment.sha256, most, 0)?,
            attachment.sha256,
        )
    }

    pub(super) fn read_base(&self, digest: Digest) -> Result<Vec<u8>, String> {
        intact(self.stored_bytes(digest, LARGEST_PATCHED, 0)?, digest)
    }

    fn stored_bytes(&self, digest: Digest, most: u64, depth: usize) -> Result<Vec<u8>, String> {
        // One more byte shows a file that has grown.
        let read = |path: PathBuf, most: u64| {
            let mut bytes = Vec::new();
            let file = disk::open_regular(&path);
            let read = file.and_then(|file| file.take(most + 1).read_to_end(&mut bytes));
            read.map(|_| bytes).map_err(unreadable)
        };
        if !self.is_patch(digest) {
            return read(self.whole_path(digest), most);
        }
        let stored = read(self.patch_path(digest), LARGEST_PATCHED)?;
        let damaged = || "was changed: its patch cannot be applied".to_owned();
        let patch = Patch::parse(&stored).filter(|_| depth < MOST_STACKED);
        let patch = patch.ok_or_else(damaged)?;
        let base = self.stored_bytes(patch.base, LARGEST_PATCHED, depth + 1);
        let base = base.map_err(|problem| on_base(patch.base, &problem))?;
        patch.apply(&base).ok_or_else(damaged)
    }

    /// What is wrong with an attachment of the record with this ID, if anything.
    pub(super) fn attachment_fault(&self, attachment: &Attachment, id: &str) -> Option<String> {
        let Attachment { sha256, size, .. } = attachment;
        let problem = if self.is_patch(*sha256) {
            let problem = self.read_attachment(attachment).err()?;
            // The fault may be its base's.
            let of_base = |base| Some(on_base(base, &self.read_base(base).err()?));
            self.base_of(*sha256).and_then(of_base).unwrap_or(problem)
        } else {
            match disk::open_regular(&self.whole_path(*sha256)).and_then(Digest::of_reader) {
                Ok(found) if found == (*sha256, *size) => return None,
                Ok((found, _)) => changed(found),
                Err(error) => unreadable(error),
            }
        };
        Some(attachment.fault(id, &problem))
    }

    /// The bytes of the attachment with this name, of the record with this ID.
    pub(crate) fn attached(&self, id: &str, name: &str) -> Result<Attached> {
        let mut files = None;
        let audit = self.check_records(super::verify::Leaves::Skip, |record, _| {
            if record.id == id {
                files.get_or_insert(record.files);
            }
        })?;
        if let Some(fault) = audit.faults.into_iter().next() {
            return Ok(Attached::Faulty(fault));
        }
        let files = files.ok_or_else(|| {
            Error::new(
                format!("the ledger has no record \"{id}\""),
                "`distproof runs` and `distproof lineage` show the IDs.",
            )
        })?;
        let Some(file) = files.iter().find(|file| file.name == name) else {
            let next_step = match &files[..] {
                [] => "It has none.".to_owned(),
                _ => format!(
                    "It has {}.",
                    text::some_of(files.iter().map(|file| &file.name), 10)
                ),
            };
            return Err(Error::new(
                format!("the record \"{id}\" has no attachment {name}"),
                next_step,
            ));
        };
        Ok(match self.read_attachment(file) {
            Ok(bytes) => Attached::Intact(bytes),
            Err(problem) => Attached::Faulty(file.fault(id, &problem)),
        })
    }
}

pub(crate) enum Attached {
    Intact(Vec<u8>),
    /// The attachment or the chain was changed. The sentence says how.
    Faulty(String),
}

impl Attachment {
    pub(super) fn fault(&self, id: &str, problem: &str) -> String {
        let Self { name, sha256, .. } = self;
        format!("The attachment {name} ({sha256}) of the record \"{id}\" {problem}.")
    }
}

fn intact(bytes: Vec<u8>, digest: Digest) -> Result<Vec<u8>, String> {
    match Digest::of(&bytes) {
        found if found == digest => Ok(bytes),
        found => Err(changed(found)),
    }
}

fn changed(found: Digest) -> String {
    format!("was changed: its bytes give {found}")
}

fn unreadable(error: std::io::Error) -> String {
    format!("cannot be read: {error}")
}

fn on_base(base: Digest, problem: &str) -> String {
    format!("is stored as a patch on the attachment {base}, which {problem}")
}
