//! Reading the lines of a ledger, in parallel and in bounded memory.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use rayon::prelude::*;

use super::record::bare;
use crate::messages::error::{During, Result};
use crate::resources::limits;

const BLOCK: u64 = 4 << 20;

pub(super) struct Line {
    pub(super) offset: u64,
    /// From 1, at the start of the range.
    pub(super) number: usize,
    /// Without its line end.
    pub(super) bytes: Vec<u8>,
    /// Only the last line can lack one.
    pub(super) is_ended: bool,
}

/// Gives each line that is not blank to `examine`, on any thread, and the results to `take` in order.
pub(super) fn lines<T: Send>(
    (mut file, path): (&File, &Path),
    range: Range<u64>,
    examine: impl Fn(&Line) -> T + Sync,
    mut take: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    file.seek(SeekFrom::Start(range.start))
        .during("read", path)?;
    let (mut file, mut buffer, mut offset) =
        (file.take(range.end - range.start), Vec::new(), range.start);
    let mut number = 0;
    loop {
        let at_end = file
            .by_ref()
            .take(BLOCK)
            .read_to_end(&mut buffer)
            .during("read", path)?
            == 0;
        let (mut lines, mut start) = (Vec::new(), 0);
        for end in memchr::memchr_iter(b'\n', &buffer)
            .map(|position| position + 1)
            .chain(at_end.then_some(buffer.len()))
        {
            number += 1;
            let line = Line {
                number,
                offset: offset + start as u64,
                bytes: bare(&buffer[start..end]),
                is_ended: buffer[start..end].ends_with(b"\n"),
            };
            lines.extend((!line.bytes.is_empty()).then_some(line));
            start = end;
        }
        lines
            .par_iter()
            .map(&examine)
            .collect::<Vec<T>>()
            .into_iter()
            .try_for_each(&mut take)?;
        if at_end {
            return Ok(());
        }
        buffer.drain(..start);
        offset += start as u64;
        limits::RECORD
            .check(buffer.len())
            .map_err(|error| error.about(path.display()))?;
    }
}

/// The last line before `end` that is not blank, with its line end if it has one, and where it begins.
pub(super) fn last_line(
    (mut file, path): (&File, &Path),
    end: u64,
) -> Result<Option<(u64, Vec<u8>)>> {
    let mut reach = 4 << 10;
    loop {
        let (start, mut tail) = (end.saturating_sub(reach), Vec::new());
        file.seek(SeekFrom::Start(start))
            .and_then(|_| file.take(end - start).read_to_end(&mut tail))
            .during("read", path)?;
        match memchr::memrchr(b'\n', tail.trim_ascii_end())
            .map(|position| position + 1)
            .or((start == 0).then_some(0))
        {
            Some(line) => {
                return Ok((!bare(&tail[line..]).is_empty())
                    .then(|| (start + line as u64, tail.split_off(line))));
            }
            None => limits::RECORD
                .check(reach)
                .map_err(|error| error.about(path.display()))?,
        }
        reach *= 8;
    }
}
