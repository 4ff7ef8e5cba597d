//! Another collector's list of paths and hashes, as an observation that says it was supplied.
//!
//! Each format has a file here, which turns bytes into rows. [`list::List`] takes the rows one by
//! one and holds every rule that the formats share.

mod checksums;
mod csv;
mod distribution;
mod hashdeep;
mod ima;
mod json;
mod keylime;
mod list;
mod row;

use self::list::List;
use crate::encoding::saved_text::{self, lines};
use crate::messages::error::{Error, Result};
use crate::verify::observation::Observation;

/// Whether the bytes mean to be an observation, sound or not.
pub(crate) fn is_observation(bytes: &[u8]) -> bool {
    let bytes = saved_text::decode(bytes);
    let has =
        |field: &str| memchr::memmem::find(&bytes, format!("\"{field}\"").as_bytes()).is_some();
    bytes.trim_ascii_start().starts_with(b"{")
        && has("format_version")
        && (has("collector") || !has("path"))
}

/// Reads a list in any of the formats. `distribution` overrides the one that the list names.
pub(crate) fn read_list(bytes: &[u8], distribution: Option<&str>) -> Result<Observation> {
    let mut list = List::new(distribution)?;
    let bytes = saved_text::decode(bytes);
    if checksums::is_zero_terminated(&bytes) {
        checksums::read_zero_terminated(&bytes, &mut list)?;
    } else {
        read_text(&saved_text::with_line_feeds(&bytes), &mut list)?;
    }
    list.finish()
}

fn read_text(bytes: &[u8], list: &mut List) -> Result<()> {
    let first_line = content_lines(bytes)
        .next()
        .map_or(&[][..], |(_, line)| line.trim_ascii());
    if matches!(bytes.trim_ascii_start().first(), Some(b'[' | b'{')) {
        return json::read(bytes, list);
    }
    for (index, line) in lines(bytes).enumerate() {
        list.read_comment(line)
            .map_err(|error| error.about(Place::Line(index + 1)))?;
    }
    if hashdeep::recognises(first_line) {
        hashdeep::read(bytes, list)
    } else if ima::recognises(first_line) {
        ima::read(bytes, list)
    } else if !checksums::recognises(first_line)
        && let Some(table) = csv::Table::find(bytes)
    {
        table.read(list)
    } else {
        checksums::read(bytes, list)
    }
}

/// Where a row stands, counted from 1.
#[derive(Clone, Copy)]
enum Place {
    Line(usize),
    Entry(usize),
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Line(number) => write!(f, "line {number}"),
            Self::Entry(number) => write!(f, "entry {number}"),
        }
    }
}

/// The lines that are neither blank nor comments, without their line feeds.
fn content_lines(bytes: &[u8]) -> impl Iterator<Item = (Place, &[u8])> {
    lines(bytes)
        .enumerate()
        .filter(|(_, line)| !matches!(line.trim_ascii_start().first(), None | Some(b'#')))
        .map(|(index, line)| {
            (
                Place::Line(index + 1),
                line.strip_suffix(b"\n").unwrap_or(line),
            )
        })
}

/// The first word, and what follows the white space after it.
fn split_word(text: &[u8]) -> (&[u8], &[u8]) {
    let text = text.trim_ascii_start();
    let (word, rest) = text.split_at(
        text.iter()
            .position(u8::is_ascii_whitespace)
            .unwrap_or(text.len()),
    );
    (word, rest.trim_ascii_start())
}

fn is_hex(word: &[u8]) -> bool {
    !word.is_empty() && word.iter().all(u8::is_ascii_hexdigit)
}

fn mistake(cause: impl Into<String>) -> Error {
    Error::new(
        cause,
        "Give an observation, the output of sha256sum or hashdeep, an IMA log, a Keylime \
         allow-list, or CSV or JSON with the fields path and sha256.",
    )
}
