//! Where each ID's record lies, so that an append need not read the whole ledger.
//!
//! The index is derived from the records, and is never synced to the disk. It carries enough to
//! tell when it is stale or damaged, and is then rebuilt. Only appending uses it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::reading::{Line, RecordsFile, content_of};
use super::record::Record;
use crate::encoding::digest::Digest;
use crate::messages::error::{During, Result};

/// There is one shard for each value of a key's first byte.
const SHARDS: usize = 256;
const STATE: &str = "state.json";

/// The first bytes of the digest of an ID.
type Key = [u8; 8];
/// A key, and the offset of its line in little-endian order. A shard is a file of these.
type Entry = [[u8; 8]; 2];

#[derive(Serialize, Deserialize)]
struct State {
    /// How many bytes of the ledger are indexed.
    length: u64,
    /// The digest of the last line in those bytes.
    last: Option<Digest>,
    /// The checksum of each shard.
    sums: Vec<u64>,
}

impl State {
    fn empty() -> Self {
        Self {
            length: 0,
            last: None,
            sums: vec![0; SHARDS],
        }
    }
}

pub(super) struct Index<'a> {
    folder: PathBuf,
    records: RecordsFile<'a>,
    state: State,
}

/// The index does not agree with itself, or with the records.
struct Damaged;

fn key_of(id: &str) -> Key {
    let digest = Digest::of(id.as_bytes());
    digest.bytes().first_chunk().copied().unwrap_or_default()
}

/// Continues a shard's checksum over more entries. It detects accidents, and not attacks.
fn checksum(so_far: u64, entries: &[u8]) -> u64 {
    let (words, _) = entries.as_chunks();
    words.iter().fold(so_far, |sum, word| {
        sum.rotate_left(7).wrapping_add(u64::from_le_bytes(*word))
    })
}

impl<'a> Index<'a> {
    /// Brings the index up to `length`, which must be where a line ends.
    pub(super) fn open(folder: PathBuf, records: RecordsFile<'a>, length: u64) -> Result<Self> {
        let stored = fs::read(folder.join(STATE))
            .ok()
            .and_then(|bytes| serde_json::from_slice::<State>(&bytes).ok())
            .filter(|state| state.sums.len() == SHARDS && state.length <= length);
        let mut index = Self {
            folder,
            records,
            state: State::empty(),
        };
        match stored {
            Some(state) if index.last_digest(state.length)? == state.last => index.state = state,
            _ => index.clear()?,
        }
        index.extend_to(length)?;
        Ok(index)
    }

    pub(super) fn find(&mut self, id: &str) -> Result<Option<Record>> {
        if let Ok(found) = self.look_up(id) {
            return Ok(found);
        }
        let length = self.state.length;
        self.clear()?;
        self.extend_to(length)?;
        self.look_up(id)
            .map_err(|Damaged| io::Error::other("it changes while it is made"))
            .during("use", &self.folder)
    }

    fn look_up(&self, id: &str) -> Result<Option<Record>, Damaged> {
        let key = key_of(id);
        let shard = fs::read(self.shard_path(key[0])).unwrap_or_default();
        if checksum(0, &shard) != self.state.sums[usize::from(key[0])] {
            return Err(Damaged);
        }
        let (words, _) = shard.as_chunks();
        let entries: &[Entry] = words.as_chunks().0;
        for [_, offset] in entries.iter().filter(|[other, _]| *other == key) {
            match self.records.record_at(u64::from_le_bytes(*offset)) {
                Some(record) if record.id == id => return Ok(Some(record)),
                // Another ID has the same key.
                Some(record) if key_of(&record.id) == key => {}
                _ => return Err(Damaged),
            }
        }
        Ok(None)
    }

    fn shard_path(&self, number: u8) -> PathBuf {
        self.folder.join(format!("{number:02x}"))
    }

    fn last_digest(&self, length: u64) -> Result<Option<Digest>> {
        let last_line = self.records.last_line(length)?;
        Ok(last_line.map(|(_, stored)| Digest::of(&content_of(&stored))))
    }

    fn clear(&mut self) -> Result<()> {
        self.state = State::empty();
        fs::create_dir_all(&self.folder).during("write in", &self.folder)?;
        for number in 0..=u8::MAX {
            // A shard that stays behind fails its checksum.
            let _ = fs::remove_file(self.shard_path(number));
        }
        Ok(())
    }

    fn extend_to(&mut self, length: u64) -> Result<()> {
        if length == self.state.length {
            return Ok(());
        }
        let entry_for = |line: &Line| -> Option<Entry> {
            let record = Record::parse(&line.content)?;
            Some([key_of(&record.id), line.offset.to_le_bytes()])
        };
        let mut additions = vec![Vec::new(); SHARDS];
        self.records
            .for_each_line(self.state.length..length, entry_for, |entry| {
                if let Some(entry @ [key, _]) = entry {
                    additions[usize::from(key[0])].extend(entry.as_flattened());
                }
                Ok(())
            })?;
        for (number, entries) in (0..=u8::MAX).zip(&additions) {
            if !entries.is_empty() {
                self.append_to_shard(number, entries)?;
            }
        }
        self.state.length = length;
        self.state.last = self.last_digest(length)?;
        let state = serde_json::to_vec(&self.state).unwrap_or_default();
        fs::write(self.folder.join(STATE), state).during("write in", &self.folder)
    }

    fn append_to_shard(&mut self, number: u8, entries: &[u8]) -> Result<()> {
        let path = self.shard_path(number);
        let shard = File::options().append(true).create(true).open(&path);
        shard
            .and_then(|mut shard| shard.write_all(entries))
            .during("write", &path)?;
        let sum = &mut self.state.sums[usize::from(number)];
        *sum = checksum(*sum, entries);
        Ok(())
    }
}
