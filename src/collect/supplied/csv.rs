//! A table with the columns `path` and `sha256`, as programs and spreadsheets write it.

use csv::{ByteRecord, ByteRecordsIntoIter};

use super::list::List;
use super::row::{Field, Fields};
use super::{Place, distribution, mistake};
use crate::messages::error::{Error, Result};

/// How far down the header may stand, below titles.
const ROWS_BEFORE_HEADER: usize = 20;

pub(super) struct Table<'a> {
    header: ByteRecord,
    records: ByteRecordsIntoIter<&'a [u8]>,
}

impl<'a> Table<'a> {
    /// `None` unless one of the first rows names the columns `path` and `sha256`.
    pub(super) fn find(bytes: &'a [u8]) -> Option<Self> {
        let is_header = |record: &ByteRecord| {
            let has = |wanted: Field| record.iter().any(|name| Field::named(name) == Some(wanted));
            has(Field::Path) && has(Field::Sha256)
        };
        b",;\t|".iter().find_map(|delimiter| {
            let mut builder = csv::ReaderBuilder::new();
            builder
                .delimiter(*delimiter)
                .has_headers(false)
                .flexible(true)
                .trim(csv::Trim::All);
            let mut records = builder.from_reader(bytes).into_byte_records();
            let header = records
                .by_ref()
                .take(ROWS_BEFORE_HEADER)
                .flatten()
                .find(is_header)?;
            Some(Self { header, records })
        })
    }

    pub(super) fn read(self, list: &mut List) -> Result<()> {
        let columns: Vec<Option<Field>> = self.header.iter().map(Field::named).collect();
        for record in self.records {
            let record =
                record.map_err(|error| mistake(format!("it is not valid CSV: {error}")))?;
            // Tables that were joined repeat their header.
            if record == self.header {
                continue;
            }
            let line = record
                .position()
                .and_then(|position| usize::try_from(position.line()).ok());
            read_record(&columns, &record, list)
                .map_err(|error| error.about(Place::Line(line.unwrap_or_default())))?;
        }
        Ok(())
    }
}

fn read_record(columns: &[Option<Field>], record: &ByteRecord, list: &mut List) -> Result<()> {
    // A stray quotation mark would swallow the rows after it, and with them their files.
    if record.iter().any(|value| value.contains(&b'\n')) {
        return Err(Error::new(
            "a field runs on into the next line",
            "Close the quotation mark on that line; list a path that holds a line break in JSON.",
        ));
    }
    let first = record.get(0).unwrap_or_default();
    let is_comment =
        distribution::in_comment(first).is_some() || (record.len() == 1 && first.starts_with(b"#"));
    let is_blank = record.iter().all(<[u8]>::is_empty);
    if is_blank || (is_comment && record.iter().skip(1).all(<[u8]>::is_empty)) {
        return Ok(());
    }
    let fields = Fields::in_columns(columns, record);
    // A short row is an unhashed file only if it looks like one, and not like a total or a remark.
    if fields.get(Field::Sha256).is_none()
        && !fields
            .get(Field::Path)
            .is_some_and(|path| path.contains(&b'/'))
    {
        return Err(mistake("it has no sha256"));
    }
    list.add_fields(&fields)
}
