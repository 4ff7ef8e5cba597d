//! `Packages`, a hash table of Berkeley DB, as in RHEL up to 8. Its numbers are in the byte order of
//! the machine that wrote it.

use std::io;

use super::damaged;

const HASH_MAGIC: u32 = 0x0006_1561;

/// Offsets in the first page.
const MAGIC_AT: usize = 12;
const PAGE_SIZE_AT: usize = 20;

/// Offsets in the head of every other page.
const NEXT_PAGE_AT: usize = 16;
const ITEM_COUNT_AT: usize = 20;
const USED_LENGTH_AT: usize = 22;
const PAGE_KIND_AT: usize = 25;
const HEAD_SIZE: usize = 26;

const HASH_PAGES: [u8; 2] = [2, 13];
const OVERFLOW_PAGE: u8 = 7;

/// The first byte of an item says whether its bytes follow, or lie in a chain of overflow pages.
const ITEM_IN_PAGE: u8 = 1;
const ITEM_OFF_PAGE: u8 = 3;

struct Table<'a> {
    pages: Vec<&'a [u8]>,
    is_big_endian: bool,
    /// No byte belongs to two rows, so this bounds the work whatever the pages point to.
    unread: usize,
}

pub(crate) fn rows(file: &[u8]) -> io::Result<Vec<Vec<u8>>> {
    let mut table =
        Table::open(file).ok_or_else(|| damaged("Packages is no hash table of Berkeley DB"))?;
    let mut rows = Vec::new();
    for page in table.pages.clone().into_iter().skip(1) {
        if HASH_PAGES.contains(&page[PAGE_KIND_AT]) {
            table
                .read_page(page, &mut rows)
                .ok_or_else(|| damaged("a page leads to no row"))?;
        }
    }
    Ok(rows)
}

impl<'a> Table<'a> {
    fn open(file: &'a [u8]) -> Option<Self> {
        let mut table = Self {
            pages: Vec::new(),
            is_big_endian: file.get(MAGIC_AT..)?.starts_with(&HASH_MAGIC.to_be_bytes()),
            unread: file.len(),
        };
        let page_size = table
            .number::<4>(file, PAGE_SIZE_AT)
            .filter(|size| (512..=65_536).contains(size))?;
        table.pages = file.chunks_exact(page_size).collect();
        (table.number::<4>(file, MAGIC_AT)? == HASH_MAGIC as usize).then_some(table)
    }

    fn number<const WIDTH: usize>(&self, bytes: &[u8], offset: usize) -> Option<usize> {
        let mut bytes: [u8; WIDTH] = *bytes.get(offset..)?.first_chunk()?;
        if !self.is_big_endian {
            bytes.reverse();
        }
        Some(
            bytes
                .iter()
                .fold(0, |sum, byte| (sum << 8) | usize::from(*byte)),
        )
    }

    /// Items are keys and values in turn. They fill the page from its end, so each ends where the
    /// one before it begins.
    fn read_page(&mut self, page: &[u8], rows: &mut Vec<Vec<u8>>) -> Option<()> {
        let mut end = page.len();
        for pair in 0..self.number::<2>(page, ITEM_COUNT_AT)? / 2 {
            let key_at = self.number::<2>(page, HEAD_SIZE + 4 * pair)?;
            let value_at = self.number::<2>(page, HEAD_SIZE + 4 * pair + 2)?;
            let (key, value) = (page.get(key_at..end)?, page.get(value_at..key_at)?);
            end = value_at;
            // The row with the number 0 only counts the others.
            if key == [ITEM_IN_PAGE, 0, 0, 0, 0] {
                continue;
            }
            rows.push(match value.split_first()? {
                (&ITEM_IN_PAGE, bytes) => bytes.to_vec(),
                (&ITEM_OFF_PAGE, _) => self.read_overflow(self.number::<4>(value, 4)?)?,
                _ => return None,
            });
        }
        Some(())
    }

    fn read_overflow(&mut self, mut next: usize) -> Option<Vec<u8>> {
        let mut row = Vec::new();
        while next != 0 {
            let page = *self
                .pages
                .get(next)
                .filter(|page| page[PAGE_KIND_AT] == OVERFLOW_PAGE)?;
            self.unread = self.unread.checked_sub(page.len())?;
            row.extend(page[HEAD_SIZE..].get(..self.number::<2>(page, USED_LENGTH_AT)?)?);
            next = self.number::<4>(page, NEXT_PAGE_AT)?;
        }
        Some(row)
    }
}
