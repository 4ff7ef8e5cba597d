//! The output of `sha256sum` in its plain, `--tag` and `--zero` forms. Keylime's flat allow-list
//! has the plain form too.

use super::list::List;
use super::row::{Hash, Row};
use super::{Place, content_lines, is_hex, keylime, mistake};
use crate::encoding::checksum_line;
use crate::messages::error::{Error, Result};
use crate::resources::limits;

/// Whether a line begins with a SHA-256 and a path, so that it is no title above a table.
pub(super) fn recognises(line: &[u8]) -> bool {
    matches!(
        line_row(line),
        Ok(Row {
            hash: Hash::Sha256(_),
            ..
        })
    )
}

/// Whether the bytes hold a zero byte that is not part of UTF-16 text.
pub(super) fn is_zero_terminated(bytes: &[u8]) -> bool {
    !matches!(bytes, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) && bytes.contains(&0)
}

pub(super) fn read(bytes: &[u8], list: &mut List) -> Result<()> {
    // In a list made within a folder, a file can have one of the names that Keylime gives to other
    // things. So those rows wait until it is known whether any other path is relative.
    let mut perhaps_no_files = Vec::new();
    let (mut has_relative_path, mut has_sha256, mut first_other_algorithm) = (false, false, None);
    for (place, line) in content_lines(bytes) {
        let row = line_row(line).map_err(|error| error.about(place))?;
        match &row.hash {
            Hash::Sha256(_) => has_sha256 = true,
            Hash::OtherAlgorithm(name) => {
                _ = first_other_algorithm.get_or_insert((place, name.clone()))
            }
            Hash::Absent | Hash::Violation => {}
        }
        if keylime::is_no_file(&row.path) {
            limits::FILES.check(perhaps_no_files.len() + 1)?;
            perhaps_no_files.push((place, row));
        } else {
            has_relative_path |= !row.path.starts_with(b"/");
            list.add(row).map_err(|error| error.about(place))?;
        }
    }
    if let Some((place, name)) = first_other_algorithm
        && !has_sha256
        && perhaps_no_files.is_empty()
    {
        let cause = format!("{place}: its digest is {name}, and no line has a SHA-256");
        return Err(Error::new(cause, "Make the list with sha256sum."));
    }
    if has_relative_path {
        for (place, row) in perhaps_no_files {
            list.add(row).map_err(|error| error.about(place))?;
        }
    }
    Ok(())
}

/// With `--zero` nothing is escaped, so each path is taken byte for byte.
pub(super) fn read_zero_terminated(bytes: &[u8], list: &mut List) -> Result<()> {
    for (index, record) in bytes.split(|byte| *byte == 0).enumerate() {
        read_record(record, list).map_err(|error| error.about(Place::Entry(index + 1)))?;
    }
    Ok(())
}

fn read_record(mut record: &[u8], list: &mut List) -> Result<()> {
    record = record.trim_ascii_start();
    while record.starts_with(b"#") {
        let (comment, rest) =
            record.split_at(memchr::memchr(b'\n', record).unwrap_or(record.len()));
        list.read_comment(comment)?;
        record = rest.trim_ascii_start();
    }
    if record.is_empty() {
        return Ok(());
    }
    // Otherwise one stray zero byte would make a single path of many lines, and hide their files.
    if record
        .split(|byte| *byte == b'\n')
        .skip(1)
        .any(|line| line_row(line).is_ok_and(|row| !matches!(row.hash, Hash::Absent)))
    {
        return Err(Error::new(
            "some rows end in a line break and some in a zero byte",
            "Make the whole list with sha256sum --zero, or all of it without.",
        ));
    }
    let plain = || {
        let (digest, rest) = record.split_at(memchr::memchr(b' ', record)?);
        Some((
            digest,
            rest.strip_prefix(b"  ")
                .or(rest.strip_prefix(b" *"))
                .unwrap_or(&rest[1..]),
        ))
    };
    let (digest, path) = checksum_line::tagged(record)
        .or_else(plain)
        .ok_or_else(malformed)?;
    list.add(Row::new(
        path,
        Hash::parse(digest).map_err(|_| malformed())?,
    ))
}

fn line_row(whole_line: &[u8]) -> Result<Row> {
    let line = whole_line.trim_ascii_start();
    // A script that prints an empty hash leaves only the gap before the path.
    if line.starts_with(b"/") && line.len() < whole_line.len() {
        return Ok(Row::new(line.trim_ascii_end(), Hash::Absent));
    }
    let (digest, path) = checksum_line::split(line);
    let hash = Hash::parse_any(digest)
        .map_err(|error| if is_hex(digest) { error } else { malformed() })?;
    // Prose such as "Error reading files" must not pass for a row without a hash.
    let is_prose = matches!(hash, Hash::Absent) && !is_hex(digest) && !path.contains(&b'/');
    if path.is_empty() || is_prose {
        return Err(malformed());
    }
    Ok(Row::new(&path, hash))
}

fn malformed() -> Error {
    mistake("it is not a SHA-256 digest and a path")
}
