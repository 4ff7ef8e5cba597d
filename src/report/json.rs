//! A verdict, or any other result, as one line of JSON.

use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::ser::Formatter;

use super::Replayed;
use crate::messages::text;

pub(super) fn render(result: &Replayed, out: &mut dyn Write) -> io::Result<()> {
    let unread = match result {
        Ok(verdict) => return line(verdict, out),
        Err(unread) => unread,
    };
    let in_place_of_a_verdict = serde_json::json!({
        "format_version": crate::encoding::json::FORMAT_VERSION,
        "outcome": null,
        "bundle": { "path": unread.path },
        "error": { "cause": unread.error.cause(), "next_step": unread.error.next_step() },
    });
    line(&in_place_of_a_verdict, out)
}

pub(crate) fn line(value: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    value.serialize(&mut serde_json::Serializer::with_formatter(
        &mut *out, Inert,
    ))?;
    writeln!(out)
}

/// An array whose items are made one by one as they are written, so that they never fill the memory.
pub(super) struct Streamed<Items>(pub(super) Items);

impl<Items: Iterator<Item: Serialize> + Clone> Serialize for Streamed<Items> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}

/// Also escapes the characters that JSON allows raw and a terminal acts on.
struct Inert;

impl Formatter for Inert {
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        out: &mut W,
        fragment: &str,
    ) -> io::Result<()> {
        for piece in fragment.split_inclusive(text::is_active) {
            match piece
                .char_indices()
                .next_back()
                .filter(|(_, last)| text::is_active(*last))
            {
                Some((position, active)) => {
                    write!(out, "{}\\u{:04x}", &piece[..position], u32::from(active))?
                }
                None => out.write_all(piece.as_bytes())?,
            }
        }
        Ok(())
    }
}
