//! Where each ID's record lies, so that an append need not read the whole ledger.
//!
//! It is derived and never synced. It carries enough to tell when it is stale or damaged, and is then
//! made anew. Only appending uses it.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::reading;
use super::record::{Record, bare};
use crate::encoding::digest::Digest;
use crate::messages::error::{During, Result};
use crate::resources::limits;

const SHARDS: usize = 256;
const STATE: &str = "state.json";

/// The first bytes of an ID's digest, and the offset of its line. A shard is a file of these.
type Entry = [[u8; 8]; 2];

#[derive(Serialize, Deserialize)]
struct State {
    /// How much of the ledger is indexed, and the digest of the last line of that.
    length: u64,
    last: Option<Digest>,
    /// Of each shard's entries.
    sums: Vec<u64>,
}

pub(super) struct Index<'a> {
    folder: PathBuf,
    records: (&'a File, &'a Path),
    state: State,
}

fn key(id: &str) -> [u8; 8] {
    Digest::of(id.as_bytes())
        .bytes()
        .first_chunk()
        .copied()
        .unwrap_or_default()
}

fn sum(start: u64, entries: &[u8]) -> u64 {
    entries.as_chunks().0.iter().fold(start, |sum, word| {
        sum.rotate_left(7).wrapping_add(u64::from_le_bytes(*word))
    })
}

impl<'a> Index<'a> {
    /// Brings the index up to `length`, at which a line ends.
    pub(super) fn open(
        folder: PathBuf,
        records: (&'a File, &'a Path),
        length: u64,
    ) -> Result<Self> {
        let stored = fs::read(folder.join(STATE))
            .ok()
            .and_then(|bytes| serde_json::from_slice::<State>(&bytes).ok());
        let mut index = Self {
            folder,
            records,
            state: State {
                length: 0,
                last: None,
                sums: Vec::new(),
            },
        };
        match stored.filter(|state| state.sums.len() == SHARDS && state.length <= length) {
            Some(state) if index.last_digest(state.length)? == state.last => index.state = state,
            _ => index.clear()?,
        }
        index.extend(length)?;
        Ok(index)
    }

    pub(super) fn find(&mut self, id: &str) -> Result<Option<Record>> {
        let key = key(id);
        if let Some(found) = self.look_up(id, key) {
            return Ok(found);
        }
        let length = self.state.length;
        self.clear()?;
        self.extend(length)?;
        self.look_up(id, key)
            .ok_or_else(|| std::io::Error::other("it changes while it is made"))
            .during("use", &self.folder)
    }

    /// `None` if the index is wrong.
    fn look_up(&self, id: &str, key: [u8; 8]) -> Option<Option<Record>> {
        let entries = fs::read(self.shard(key[0])).unwrap_or_default();
        if sum(0, &entries) != self.state.sums[usize::from(key[0])] {
            return None;
        }
        let entries: &[Entry] = entries.as_chunks().0.as_chunks().0;
        for [_, offset] in entries.iter().filter(|[own, _]| *own == key) {
            let (mut file, mut line) = (self.records.0, Vec::new());
            file.seek(SeekFrom::Start(u64::from_le_bytes(*offset)))
                .ok()?;
            BufReader::new(file.take(limits::RECORD.most))
                .read_until(b'\n', &mut line)
                .ok()?;
            let record =
                Record::parse(&bare(&line)).filter(|record| self::key(&record.id) == key)?;
            if record.id == id {
                return Some(Some(record));
            }
        }
        Some(None)
    }

    fn shard(&self, number: u8) -> PathBuf {
        self.folder.join(format!("{number:02x}"))
    }

    fn last_digest(&self, length: u64) -> Result<Option<Digest>> {
        Ok(reading::last_line(self.records, length)?.map(|(_, line)| Digest::of(&bare(&line))))
    }

    fn clear(&mut self) -> Result<()> {
        self.state = State {
            length: 0,
            last: None,
            sums: vec![0; SHARDS],
        };
        fs::create_dir_all(&self.folder).during("write in", &self.folder)?;
        (0..=u8::MAX).for_each(|number| _ = fs::remove_file(self.shard(number)));
        Ok(())
    }

    fn extend(&mut self, length: u64) -> Result<()> {
        if length == self.state.length {
            return Ok(());
        }
        let mut shards = vec![Vec::new(); SHARDS];
        let entry = |line: &reading::Line| {
            Some([
                key(&Record::parse(&line.bytes)?.id),
                line.offset.to_le_bytes(),
            ])
        };
        reading::lines(
            self.records,
            self.state.length..length,
            entry,
            |entry: Option<Entry>| {
                entry.iter().for_each(|entry| {
                    shards[usize::from(entry[0][0])].extend(entry.as_flattened())
                });
                Ok(())
            },
        )?;
        for (number, entries) in (0..=u8::MAX)
            .zip(&shards)
            .filter(|(_, entries)| !entries.is_empty())
        {
            let path = self.shard(number);
            File::options()
                .append(true)
                .create(true)
                .open(&path)
                .and_then(|mut file| file.write_all(entries))
                .during("write", &path)?;
            let total = &mut self.state.sums[usize::from(number)];
            *total = sum(*total, entries);
        }
        (self.state.length, self.state.last) = (length, self.last_digest(length)?);
        fs::write(
            self.folder.join(STATE),
            serde_json::to_vec(&self.state).unwrap_or_default(),
        )
        .during("write in", &self.folder)
    }
}
