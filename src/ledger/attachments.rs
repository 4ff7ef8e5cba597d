//! The files that records have attached, each kept under its SHA-256.

use std::fs;
use std::io::Read;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Ledger, sync_folder};
use crate::encoding::digest::Digest;
use crate::messages::error::{During, Result};
use crate::resources::disk::{self, Existing};
use crate::resources::limits::{self, Capped};

const FOLDER: &str = "attachments";

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Attachment {
    pub(super) name: String,
    pub(super) sha256: Digest,
    pub(super) size: u64,
}

impl Ledger {
    fn attachment_path(&self, digest: Digest) -> PathBuf {
        self.folder.join(FOLDER).join(digest.to_string())
    }

    pub(super) fn attach(&self, name: &str, bytes: impl Read) -> Result<Attachment> {
        let folder = self.folder.join(FOLDER);
        fs::create_dir_all(&folder).during("write in", &self.folder)?;
        let mut file = disk::temporary_file(&folder)?;
        let bytes = Capped::new(bytes, limits::ATTACHMENT);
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

    /// The bytes of an attachment, if they are still the ones that were attached.
    pub(super) fn read_attachment(&self, attachment: &Attachment) -> Option<Vec<u8>> {
        let file = disk::open_regular(&self.attachment_path(attachment.sha256)).ok()?;
        // One more byte shows a file that has grown.
        let most = attachment.size.min(limits::ATTACHMENT.most) + 1;
        let mut bytes = Vec::new();
        file.take(most).read_to_end(&mut bytes).ok()?;
        (Digest::of(&bytes) == attachment.sha256).then_some(bytes)
    }

    /// What is wrong with an attachment of the record with this ID, if anything.
    pub(super) fn attachment_fault(&self, attachment: &Attachment, id: &str) -> Option<String> {
        let Attachment { name, sha256, size } = attachment;
        let file = disk::open_regular(&self.attachment_path(*sha256));
        let problem = match file.and_then(Digest::of_reader) {
            Ok(found) if found == (*sha256, *size) => return None,
            Ok((found, _)) => format!("was changed: its bytes give {found}"),
            Err(error) => format!("cannot be read: {error}"),
        };
        Some(format!(
            "The attachment {name} ({sha256}) of the record \"{id}\" {problem}."
        ))
    }
}
