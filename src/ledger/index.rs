//! Where the record of each ID or other [`Term`] lies, so that an append need not read the whole
//! ledger.
//!
//! The index is derived from the records, and is never synced to the disk. It carries enough to
//! tell when it is stale or damaged, and is then rebuilt. Only appending uses it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Kind;
use super::facts::RunFacts;
use super::reading::{Line, RecordsFile, content_of};
use super::record::Record;
use super::repeats::Likeness;
use super::rerun::key_of;
use crate::encoding::digest::Digest;
use crate::messages::error::{During, Result};

/// There is one shard for each value of a key's first byte.
const SHARDS: usize = 256;
const STATE: &str = "state.json";
/// It rises when a new sort of term is added.
const VERSION: u32 = 3;

/// What a record can be found by.
#[derive(PartialEq)]
pub(super) enum Term {
    Id(String),
    /// Only for runs and verdicts, as are the next two.
    Any(Kind),
    Files(Kind, Digest),
    Job(Kind, Digest),
    /// These two find only runs.
    Observation(Digest),
    Key(Digest),
}

/// The first bytes of the digest of a term.
type Key = [u8; 8];
/// A key, and the offset of its line in little-endian order. A shard is a file of these.
type Entry = [[u8; 8]; 2];

#[derive(Serialize, Deserialize)]
struct State {
    version: u32,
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
            version: VERSION,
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

impl Term {
    fn all_of(record: &Record) -> Vec<Self> {
        #[derive(Deserialize)]
        struct Hints {
            likeness: Likeness,
        }
        let mut terms = vec![Self::Id(record.id.clone())];
        if let Some(kind @ (Kind::Run | Kind::Verdict)) = record.kind() {
            terms.push(Self::Any(kind));
            if let Some(Hints { likeness }) = record.facts(kind) {
                terms.extend([
                    Self::Files(kind, likeness.files),
                    Self::Job(kind, likeness.job),
                ]);
            }
        }
        if let Some(run) = record.facts::<RunFacts>(Kind::Run) {
            terms.push(Self::Observation(run.observation));
            terms.extend(run.launch.map(|launch| Self::Key(key_of(&launch))));
        }
        terms
    }

    fn key(&self) -> Key {
        let text = match self {
            Self::Id(id) => format!("id {id}"),
            Self::Any(kind) => format!("any {}", kind.name()),
            Self::Files(kind, files) => format!("files {} {files}", kind.name()),
            Self::Job(kind, job) => format!("job {} {job}", kind.name()),
            Self::Observation(digest) => format!("observation {digest}"),
            Self::Key(key) => format!("key {key}"),
        };
        let digest = Digest::of(text.as_bytes());
        digest.bytes().first_chunk().copied().unwrap_or_default()
    }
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
            .filter(|state| state.version == VERSION)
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
        self.latest(&Term::Id(id.to_owned()))
    }

    pub(super) fn latest(&mut self, term: &Term) -> Result<Option<Record>> {
        Ok(self.latest_of(term, 1)?.pop())
    }

    /// Up to this many records, the latest first.
    pub(super) fn latest_of(&mut self, term: &Term, most: usize) -> Result<Vec<Record>> {
        if let Ok(found) = self.look_up(term, most) {
            return Ok(found);
        }
        let length = self.state.length;
        self.clear()?;
        self.extend_to(length)?;
        self.look_up(term, most)
            .map_err(|Damaged| io::Error::other("it changes while it is made"))
            .during("use", &self.folder)
    }

    fn look_up(&self, term: &Term, most: usize) -> Result<Vec<Record>, Damaged> {
        let key = term.key();
        let shard = fs::read(self.shard_path(key[0])).unwrap_or_default();
        if checksum(0, &shard) != self.state.sums[usize::from(key[0])] {
            return Err(Damaged);
        }
        let (words, _) = shard.as_chunks();
        let entries: &[Entry] = words.as_chunks().0;
        let mut found = Vec::new();
        for [_, offset] in entries.iter().rev().filter(|[other, _]| *other == key) {
            let record = self
                .records
                .record_at(u64::from_le_bytes(*offset))
                .ok_or(Damaged)?;
            let terms = Term::all_of(&record);
            // Another term may have the same key.
            if !terms.iter().any(|other| other.key() == key) {
                return Err(Damaged);
            }
            found.extend(terms.contains(term).then_some(record));
            if found.len() == most {
                break;
            }
        }
        Ok(found)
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
        let entries_for = |line: &Line| -> Vec<Entry> {
            let terms =
                Record::parse(&line.content).map_or(Vec::new(), |record| Term::all_of(&record));
            terms
                .iter()
                .map(|term| [term.key(), line.offset.to_le_bytes()])
                .collect()
        };
        let mut additions = vec![Vec::new(); SHARDS];
        self.records
            .for_each_line(self.state.length..length, entries_for, |entries| {
                for entry @ [key, _] in entries {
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
