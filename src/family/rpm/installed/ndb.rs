//! `Packages.db`, rpm's own format, which SUSE uses: a table of slots that point to blobs. All
//! numbers are little-endian.

use std::io;

use super::damaged;

const PAGE_SIZE: usize = 4096;
/// Of a slot, of a blob's head, and the unit in which slots count.
const BLOCK_SIZE: usize = 16;
/// The file's head takes the place of the first two slots.
const HEAD_SIZE: usize = 32;

pub(crate) fn rows(file: &[u8]) -> io::Result<Vec<Vec<u8>>> {
    let table = word(file, 3)
        .filter(|_| file.starts_with(b"RpmP"))
        .and_then(|pages| file.get(HEAD_SIZE..pages.checked_mul(PAGE_SIZE)?))
        .ok_or_else(|| damaged("Packages.db has no table of slots"))?;
    let (mut rows, mut unread) = (Vec::new(), file.len());
    for slot in table
        .chunks_exact(BLOCK_SIZE)
        .filter(|slot| word(slot, 1) != Some(0))
    {
        let blob = blob_of(slot, file).ok_or_else(|| damaged("a slot leads to no blob"))?;
        unread = unread
            .checked_sub(blob.len())
            .ok_or_else(|| damaged("its blobs overlap"))?;
        rows.push(blob.to_vec());
    }
    Ok(rows)
}

/// A slot has a magic, the package's number, the first block and the number of blocks. A blob's head
/// has a magic, the same number, a generation and the length.
fn blob_of<'a>(slot: &[u8], file: &'a [u8]) -> Option<&'a [u8]> {
    let blob = file.get(word(slot, 2)?.checked_mul(BLOCK_SIZE)?..)?;
    let is_its_own =
        slot.starts_with(b"Slot") && blob.starts_with(b"BlbS") && word(blob, 1) == word(slot, 1);
    blob.get(BLOCK_SIZE..)?
        .get(..word(blob, 3)?)
        .filter(|_| is_its_own)
}

fn word(bytes: &[u8], position: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.as_chunks().0.get(position)?) as usize)
}
