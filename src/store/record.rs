//! The store's notes on which blobs belong together. Like a manifest, a record only says where to look.

use std::fs;

use serde::{Deserialize, Serialize};

use super::{RECORDS, Store, TEMPORARY};
use crate::bundle::{Blob, Chain};
use crate::digest::Digest;
use crate::disk::{self, Existing};
use crate::error::{During, Result};
use crate::{json, limits};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    format_version: u32,
    /// A bundle without blobs of its own depends on these.
    #[serde(default)]
    pub(crate) held: bool,
    #[serde(deserialize_with = "json::list")]
    pub(crate) blobs: Vec<Blob>,
    #[serde(deserialize_with = "json::list")]
    pub(crate) chains: Vec<Chain>,
}

impl Record {
    pub(crate) fn new(blobs: Vec<Blob>, chains: Vec<Chain>, held: bool) -> Self {
        Self { format_version: json::FORMAT_VERSION, held, blobs, chains }
    }
}

impl Store {
    /// A record is named by its digest, so writers never meet and equal records are one.
    pub(crate) fn record(&self, record: &Record) -> Result<()> {
        let bytes = json::write(record)?;
        let path = self.folder.join(RECORDS).join(format!("{}.json", Digest::of(&bytes)));
        if record.blobs.is_empty() || fs::read(&path).is_ok_and(|stored| stored == bytes) {
            return Ok(());
        }
        let file = disk::temporary_file(&self.folder.join(TEMPORARY))?;
        fs::write(file.path(), bytes).during("write", &path)?;
        disk::publish(file, &path, Existing::Replace)
    }

    /// Every record that can be read. One that cannot costs a download, and no more.
    pub(crate) fn records(&self) -> Vec<Record> {
        let entries = fs::read_dir(self.folder.join(RECORDS)).into_iter().flatten().flatten();
        let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
        paths.sort();
        let read = |path: &std::path::PathBuf| {
            let bytes = disk::read_open(disk::open_regular(path).ok()?, path, limits::MANIFEST).ok()?;
            json::read(&bytes, "store record", &[]).ok()
        };
        paths.iter().filter_map(read).collect()
    }
}
