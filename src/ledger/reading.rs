//! Reading the lines of a ledger, in parallel and in bounded memory.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use rayon::prelude::*;
use serde::Deserialize;

use super::record::Record;
use crate::encoding::saved_text;
use crate::messages::error::{During, Result};
use crate::resources::limits;

/// How many bytes are read, and then examined in parallel, at a time.
const BLOCK: u64 = 4 << 20;

/// The open file of records, with its path for errors.
#[derive(Clone, Copy)]
pub(super) struct RecordsFile<'a> {
    pub(super) file: &'a File,
    pub(super) path: &'a Path,
}

pub(super) struct Line {
    pub(super) offset: u64,
    /// Counted from 1, at the start of the range that is read.
    pub(super) number: usize,
    /// As [`content_of`] gives it.
    pub(super) content: Vec<u8>,
    pub(super) is_torn: bool,
}

/// A line without its end, and without what an editor or git may have put around it.
pub(super) fn content_of(stored: &[u8]) -> Vec<u8> {
    saved_text::decode(stored).trim_ascii_end().to_vec()
}

/// Whether a stored line is what an interrupted append leaves. An append writes the line end last,
/// and a line that begins with a whole record has lost nothing.
pub(super) fn is_torn(stored: &[u8]) -> bool {
    if stored.contains(&b'\n') {
        return false;
    }
    let content = content_of(stored);
    <Record>::deserialize(&mut serde_json::Deserializer::from_slice(&content)).is_err()
}

impl RecordsFile<'_> {
    /// Gives each line that is not blank to `examine`, on any thread, and then gives the results to
    /// `take` in the order of the lines.
    pub(super) fn for_each_line<T: Send>(
        mut self,
        range: Range<u64>,
        examine: impl Fn(&Line) -> T + Sync,
        mut take: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        self.file
            .seek(SeekFrom::Start(range.start))
            .during("read", self.path)?;
        let mut unread = self.file.take(range.end - range.start);
        let (mut buffer, mut offset, mut number) = (Vec::new(), range.start, 0);
        loop {
            let read = unread.by_ref().take(BLOCK).read_to_end(&mut buffer);
            let is_at_end = read.during("read", self.path)? == 0;
            // An unfinished line stays in the buffer, unless nothing more will come.
            let finished = match memchr::memrchr(b'\n', &buffer) {
                _ if is_at_end => buffer.len(),
                Some(last_line_end) => last_line_end + 1,
                None => 0,
            };
            let mut lines = Vec::new();
            for stored in saved_text::lines(&buffer[..finished]) {
                number += 1;
                let content = content_of(stored);
                if !content.is_empty() {
                    let is_torn = is_at_end && is_torn(stored);
                    lines.push(Line {
                        offset,
                        number,
                        content,
                        is_torn,
                    });
                }
                offset += stored.len() as u64;
            }
            let results: Vec<T> = lines.par_iter().map(&examine).collect();
            results.into_iter().try_for_each(&mut take)?;
            if is_at_end {
                return Ok(());
            }
            buffer.drain(..finished);
            self.check_line_length(buffer.len() as u64)?;
        }
    }

    /// The last line before `end` that is not blank: where it begins, and its stored bytes up to
    /// `end`.
    pub(super) fn last_line(mut self, end: u64) -> Result<Option<(u64, Vec<u8>)>> {
        // Ever more of the tail is read, until it holds the start of a line.
        let mut tail_length = 4 << 10;
        loop {
            let (tail_start, mut tail) = (end.saturating_sub(tail_length), Vec::new());
            (self.file.seek(SeekFrom::Start(tail_start)))
                .and_then(|_| self.file.take(end - tail_start).read_to_end(&mut tail))
                .during("read", self.path)?;
            let line_start = match memchr::memrchr(b'\n', tail.trim_ascii_end()) {
                Some(line_end) => line_end + 1,
                None if tail_start == 0 => 0,
                None => {
                    self.check_line_length(tail_length)?;
                    tail_length *= 8;
                    continue;
                }
            };
            let stored = tail.split_off(line_start);
            let is_blank = content_of(&stored).is_empty();
            return Ok((!is_blank).then_some((tail_start + line_start as u64, stored)));
        }
    }

    /// The record whose line begins at this offset, if there is one.
    pub(super) fn record_at(mut self, offset: u64) -> Option<Record> {
        self.file.seek(SeekFrom::Start(offset)).ok()?;
        let mut stored = Vec::new();
        let mut reader = BufReader::new(self.file.take(limits::RECORD.most));
        reader.read_until(b'\n', &mut stored).ok()?;
        Record::parse(&content_of(&stored))
    }

    fn check_line_length(self, length: u64) -> Result<()> {
        limits::RECORD
            .check(length)
            .map_err(|error| error.about(self.path.display()))
    }
}
