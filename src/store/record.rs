//! The store's notes on which blobs belong together. Like a manifest, a record only says where to
//! look.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{RECORDS, Shared, Store, TEMPORARY};
use crate::encoding::digest::Digest;
use crate::encoding::json;
use crate::messages::error::{During, Result};
use crate::resources::disk::{self, Existing};
use crate::resources::limits;
use crate::verify::bundle::{Blob, Chain};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    format_version: u32,
    /// Added by hand, or needed by a thin bundle: never collected as garbage.
    #[serde(default)]
    pub(crate) held: bool,
    /// The root in which these packages were installed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) root: Option<String>,
    #[serde(deserialize_with = "json::list")]
    pub(crate) blobs: Vec<Blob>,
    #[serde(deserialize_with = "json::list")]
    pub(crate) chains: Vec<Chain>,
}

/// How long collecting garbage leaves a record's evidence alone.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Keeping {
    Held,
    WhileInstalled,
}

impl Record {
    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        json::read(bytes, "store record", &[]).ok()
    }

    pub(crate) fn new(blobs: Vec<Blob>, chains: Vec<Chain>, keeping: Keeping) -> Self {
        let held = keeping == Keeping::Held;
        Self {
            format_version: json::FORMAT_VERSION,
            held,
            root: None,
            blobs,
            chains,
        }
    }
}

impl Store {
    /// A record is named by its digest, so writers never meet and equal records are one.
    pub(crate) fn record(&self, record: &Record) -> Result<()> {
        let bytes = json::write(record)?;
        let path = self
            .folder
            .join(RECORDS)
            .join(format!("{}.json", Digest::of(&bytes)));
        if record.blobs.is_empty() || fs::read(&path).is_ok_and(|stored| stored == bytes) {
            return Ok(());
        }
        let file = disk::temporary_file(&self.folder.join(TEMPORARY))?;
        fs::write(file.path(), bytes).during("write", &path)?;
        disk::publish(file, &path, Existing::Replace)
    }

    /// Every record that can be read. One that cannot costs a download, and no more.
    pub(crate) fn records(&self) -> Vec<Record> {
        let own = self.record_files().filter_map(|(_, record)| record);
        own.chain(self.shared.iter().flat_map(Shared::borrowed))
            .collect()
    }

    /// Each record's file, with its content unless that is damaged or of a later format.
    pub(super) fn record_files(&self) -> impl Iterator<Item = (PathBuf, Option<Record>)> + use<> {
        let entries = fs::read_dir(self.folder.join(RECORDS))
            .into_iter()
            .flatten()
            .flatten();
        let paths: BTreeSet<PathBuf> = entries.map(|entry| entry.path()).collect();
        let read = |path: &Path| {
            let bytes =
                disk::read_open(disk::open_regular(path).ok()?, path, limits::MANIFEST).ok()?;
            let is_whole = path.file_stem()? == Digest::of(&bytes).to_string().as_str();
            Record::parse(&bytes).filter(|_| is_whole)
        };
        paths
            .into_iter()
            .filter(|path| {
                path.extension()
                    .is_some_and(|extension| extension == "json")
            })
            .map(move |path| {
                let record = read(&path);
                (path, record)
            })
    }
}
