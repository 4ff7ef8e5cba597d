//! hashdeep's file format, version 1.0: a header that names the columns, then one file on each
//! line.

use super::list::List;
use super::row::{Field, Fields, letters_and_digits};
use super::{content_lines, mistake};
use crate::messages::error::{Error, Result};

const HEADER_MARK: &[u8] = b"%%%%";

pub(super) fn recognises(first_line: &[u8]) -> bool {
    first_line.starts_with(HEADER_MARK)
}

/// Lists that were joined have several headers; each holds for the lines after it.
pub(super) fn read(bytes: &[u8], list: &mut List) -> Result<()> {
    let mut columns = Vec::new();
    for (place, line) in content_lines(bytes) {
        let line = line.trim_ascii();
        let outcome = match line.strip_prefix(HEADER_MARK) {
            Some(header) if letters_and_digits(header).starts_with("hashdeep") => Ok(()),
            Some(header) => columns_of(header).map(|named| columns = named),
            None => fields_of(line, &columns).and_then(|fields| list.add_fields(&fields)),
        };
        outcome.map_err(|error| error.about(place))?;
    }
    Ok(())
}

fn columns_of(header: &[u8]) -> Result<Vec<Option<Field>>> {
    let mut names = header.split(|byte| *byte == b',');
    if names
        .next_back()
        .is_none_or(|last| letters_and_digits(last) != "filename")
    {
        return Err(mistake(
            "hashdeep's header does not end with the column filename",
        ));
    }
    let columns: Vec<Option<Field>> = names.map(Field::named).chain([Some(Field::Path)]).collect();
    if !columns.contains(&Some(Field::Sha256)) {
        return Err(Error::new(
            "hashdeep's header has no column sha256",
            "Make the list with hashdeep -c sha256.",
        ));
    }
    Ok(columns)
}

/// Nothing is quoted: the file name comes last, and any further commas belong to it.
fn fields_of(line: &[u8], columns: &[Option<Field>]) -> Result<Fields> {
    if columns.is_empty() {
        return Err(mistake("no header above it names hashdeep's columns"));
    }
    let values: Vec<&[u8]> = line.splitn(columns.len(), |byte| *byte == b',').collect();
    if values.len() < columns.len() {
        return Err(mistake(format!(
            "it lacks some of the {} columns of hashdeep's header",
            columns.len()
        )));
    }
    Ok(Fields::in_columns(columns, values))
}
